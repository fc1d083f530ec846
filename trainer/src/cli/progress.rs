//! Shows how far training has come: a bar on a terminal, and plain lines elsewhere.

use std::fmt::Display;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::team::{is_follower, notice};

const PLAIN_LINES: u64 = 20;

pub(super) struct ProgressDisplay {
    bar: ProgressBar,
    updates: u64,
    /// The updates that this process has made, which are what its time was spent on.
    made: u64,
}

impl ProgressDisplay {
    pub fn new(updates: u64) -> Self {
        let template = "{wide_bar} {msg}{pos}/{len}, {prefix} s left";
        let style = ProgressStyle::with_template(template).expect("the template is valid");
        let bar = if is_follower() { ProgressBar::hidden() } else { ProgressBar::new(updates) };
        Self {
            bar: bar.with_style(style).with_prefix("?").with_finish(ProgressFinish::AndClear),
            updates,
            made: 0,
        }
    }

    /// The fit stands at `done`, after `made` more updates. `stage` goes before the count. Only
    /// plain lines have room for `state`.
    pub fn reach(&mut self, done: u64, made: u64, stage: String, state: impl Display) {
        let (updates, line) = (self.updates, self.updates.div_ceil(PLAIN_LINES));
        // A resumed fit does not start from 0.
        let before = if self.made == 0 { done.saturating_sub(made) } else { self.bar.position() };
        self.made += made;
        self.bar.set_position(done);
        if self.made == 0 {
            return;
        }
        let left = self.bar.elapsed().as_secs_f64() * (updates - done) as f64 / self.made as f64;
        if !self.bar.is_hidden() {
            self.bar.set_prefix(format!("{left:.0}"));
            self.bar.set_message(stage);
        } else if done > before && (done / line > before / line || done == updates) {
            notice(format_args!("{stage}update {done}/{updates}, {state}, {left:.0} s left"));
        }
    }
}
