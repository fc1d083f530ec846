//! Shows how far a long synthesis has come. A short one says nothing.

use std::io::{IsTerminal, Write, stderr};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

const QUIET: Duration = Duration::from_secs(2);
const ON_A_TERMINAL: Duration = Duration::from_millis(250);
const IN_A_LOG: Duration = Duration::from_secs(10);
const WIDTH: usize = 40;

pub(super) struct Progress {
    began: Instant,
    state: Mutex<State>,
}

struct State {
    /// The files that are done, of how many.
    files: [usize; 2],
    next: Duration,
    is_on_screen: bool,
}

impl Progress {
    pub fn new() -> Self {
        Self {
            began: Instant::now(),
            state: Mutex::new(State {
                files: [0, 1],
                next: if stderr().is_terminal() { QUIET } else { IN_A_LOG },
                is_on_screen: false,
            }),
        }
    }

    /// `share` is of the file that is being made.
    pub fn show(&self, share: f32) {
        let (mut state, elapsed) =
            (self.state.lock().unwrap_or_else(PoisonError::into_inner), self.began.elapsed());
        if elapsed < state.next {
            return;
        }
        let share = (state.files[0] as f32 + share) / state.files[1] as f32;
        let line = format!(
            "sampling: {:.0}%, {:.0} s left",
            100.0 * share,
            elapsed.as_secs_f32() * (1.0 / share - 1.0)
        );
        state.is_on_screen = stderr().is_terminal();
        state.next = elapsed + if state.is_on_screen { ON_A_TERMINAL } else { IN_A_LOG };
        // Work must not be lost because nobody reads this.
        let _ = if state.is_on_screen {
            write!(stderr(), "\r{line:WIDTH$}")
        } else {
            writeln!(stderr(), "{line}")
        };
    }

    /// Clears the line, so that notices can follow, and moves on to after `done` of `count` files.
    pub fn reach(&self, done: usize, count: usize) {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        if std::mem::take(&mut state.is_on_screen) {
            let _ = write!(stderr(), "\r{:WIDTH$}\r", "");
        }
        state.files = [done, count];
    }
}
