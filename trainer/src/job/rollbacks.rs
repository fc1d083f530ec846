//! How often a fit has gone back after diverging. Each time it learns more gently.

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

const MOST: u8 = 6;
const GENTLER: f32 = 4.0;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Rollbacks(u8);

impl Rollbacks {
    /// What is left of the learning rate.
    pub fn share(self) -> f32 {
        GENTLER.powi(-i32::from(self.0))
    }

    /// Counts one more, to the state after `update`, and returns what to tell the user.
    /// Past the limit, the divergence `how` is final.
    pub fn add(&mut self, how: &str, update: u32) -> Result<String> {
        if self.0 >= MOST {
            return Err(Error::Diverged(format!(
                "{how}, even at 1/{} of the learning rate",
                self.share().recip()
            )));
        }
        self.0 += 1;
        Ok(format!(
            "warning: training diverged {how}; going back to update {update} with 1/{} of the learning rate (rollback {} of {MOST})",
            self.share().recip(),
            self.0
        ))
    }
}
