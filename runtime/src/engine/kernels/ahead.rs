//! Fetches what a band will soon read and write, a few cache lines at a time, while its products run.
//!
//! Products leave the memory idle, and the passes around them would otherwise only wait for it.
#![allow(unsafe_code)]

use tract_onnx::prelude::TVec;

const LINE_BYTES: usize = 64;

/// Rows of bytes. They are never read, so they need not be valid.
#[derive(Clone, Copy, Debug)]
pub(super) struct Area {
    pub start: *const u8,
    pub length: usize,
    pub pitch: usize,
    pub rows: usize,
}

#[derive(Debug, Default)]
pub(super) struct Ahead {
    areas: TVec<Area>,
    /// The bytes of the last area's first row that are fetched already.
    done: usize,
    lines_a_tick: usize,
}

impl Ahead {
    pub fn new(areas: impl Iterator<Item = Area>) -> Self {
        Self { areas: areas.take(4).collect(), ..Self::default() }
    }

    /// Spreads the fetching over this many calls of [`tick`](Self::tick).
    pub fn pace(&mut self, ticks: usize) {
        let lines = self.areas.iter().map(|area| area.rows * area.length.div_ceil(LINE_BYTES));
        self.lines_a_tick = lines.sum::<usize>().div_ceil(ticks.max(1));
    }

    #[inline(always)]
    pub fn tick(&mut self) {
        let mut left = self.lines_a_tick;
        while left > 0
            && let Some(area) = self.areas.last_mut()
        {
            let lines = left.min((area.length - self.done).div_ceil(LINE_BYTES));
            for line in 0..lines {
                prefetch(area.start.wrapping_add(self.done + line * LINE_BYTES));
            }
            (left, self.done) = (left - lines, self.done + lines * LINE_BYTES);
            if self.done >= area.length {
                (self.done, area.start) = (0, area.start.wrapping_add(area.pitch));
                area.rows -= 1;
                if area.rows == 0 {
                    self.areas.pop();
                }
            }
        }
    }
}

/// Other CPUs go without, as no gain has been measured on them.
#[inline(always)]
fn prefetch(_line: *const u8) {
    // SAFETY: every x86-64 has the instruction, and it cannot fault.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(_line.cast());
    }
}
