//! How often a fit has gone back after diverging. Each time it learns more gently.

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

const MOST: u8 = 6;
const GENTLER: f32 = 4.0;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Rollbacks {
    count: u8,
    lowered_rate: Option<f32>,
}

impl Rollbacks {
    /// The peak learning rate now, of a fit that was `given` another.
    pub fn rate(self, given: f32) -> f32 {
        self.lowered_rate.unwrap_or(given)
    }

    /// Counts one more, to the state after `update`, and returns what to tell the user. Past the
    /// limit, the divergence `how` is final.
    ///
    /// The rate falls at least to the `usual` one: the first that merely stays finite learns badly.
    pub fn add(&mut self, how: &str, update: u32, [given, usual]: [f32; 2]) -> Result<String> {
        if self.count >= MOST {
            return Err(Error::Diverged(format!("{how}, after {MOST} rollbacks")));
        }
        let rate = (self.rate(given) / GENTLER).min(usual);
        *self = Self { count: self.count + 1, lowered_rate: Some(rate) };
        Ok(format!(
            "warning: training diverged {how}; going back to update {update} with a learning rate of {rate:.2e} (rollback {} of {MOST})",
            self.count
        ))
    }
}
