//! Shows how far training has come: a bar on a terminal, and plain lines elsewhere.

use deepframe_runtime::cli::notice;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::learn::Progress;

const PLAIN_LINES: u64 = 20;

pub(super) struct ProgressDisplay {
    bar: ProgressBar,
    updates: u64,
    levels: usize,
}

impl ProgressDisplay {
    pub fn new(updates: u32, levels: usize) -> Self {
        let template = "{wide_bar} {msg}{pos}/{len}, {eta} left";
        let style = ProgressStyle::with_template(template).expect("the template is valid");
        let bar = ProgressBar::new(updates.into())
            .with_style(style)
            .with_finish(ProgressFinish::AndClear);
        Self { bar, updates: updates.into(), levels }
    }

    pub fn advance(&mut self, Progress { level, gap, cosine, .. }: Progress) {
        self.bar.inc(1);
        let (done, updates) = (self.bar.position(), self.updates);
        let level = if self.levels > 1 {
            format!("level {}/{}, ", level + 1, self.levels)
        } else {
            String::new()
        };
        if !self.bar.is_hidden() {
            self.bar.set_message(level);
        } else if done.is_multiple_of(updates.div_ceil(PLAIN_LINES)) || done == updates {
            let left = self.bar.elapsed().as_secs_f64() * (updates - done) as f64 / done as f64;
            notice(format_args!(
                "{level}update {done}/{updates}, gap {gap:+.3}, cosine {cosine:.2}, {left:.0} s left"
            ));
        }
    }
}
