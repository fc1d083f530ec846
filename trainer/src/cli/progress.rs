//! Shows how far training has come: a bar on a terminal, and plain lines elsewhere.

use std::fmt::Display;

use deepframe_runtime::cli::notice;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

const PLAIN_LINES: u64 = 20;

pub(super) struct ProgressDisplay {
    bar: ProgressBar,
    updates: u64,
}

impl ProgressDisplay {
    pub fn new(updates: u64) -> Self {
        let template = "{wide_bar} {msg}{pos}/{len}, {eta} left";
        let style = ProgressStyle::with_template(template).expect("the template is valid");
        let bar = ProgressBar::new(updates).with_style(style).with_finish(ProgressFinish::AndClear);
        Self { bar, updates }
    }

    /// `stage` goes before the count. Only plain lines have room for `state`.
    pub fn advance(&self, by: u64, stage: String, state: impl Display) {
        self.bar.inc(by);
        let (done, updates) = (self.bar.position(), self.updates);
        if !self.bar.is_hidden() {
            self.bar.set_message(stage);
        } else if done % updates.div_ceil(PLAIN_LINES) < by || done == updates {
            let left = self.bar.elapsed().as_secs_f64() * (updates - done) as f64 / done as f64;
            notice(format_args!("{stage}update {done}/{updates}, {state}, {left:.0} s left"));
        }
    }
}
