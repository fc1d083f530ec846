//! Tells a watcher how far a synthesis has come.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};

use ndarray::ArrayD;

use crate::Result;
use crate::sample::{Energy, Settings};

#[derive(Default)]
pub(super) struct Watcher(pub Option<Box<dyn Fn(f32) + Send + Sync>>);

impl fmt::Debug for Watcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Watcher")
    }
}

/// Counts the work of chains at every level. A step costs four times as much at each finer one.
pub(super) struct Meter<'a> {
    watcher: &'a Watcher,
    done: AtomicU64,
    total: u64,
}

impl<'a> Meter<'a> {
    /// Each step of `levels` comes `times` over.
    pub fn new(watcher: &'a Watcher, levels: &[Settings], times: usize) -> Self {
        let once: u64 = (0..)
            .zip(levels)
            .map(|(level, settings)| u64::from(settings.steps) << (2 * level))
            .sum();
        Self { watcher, done: AtomicU64::new(0), total: once.saturating_mul(times as u64).max(1) }
    }

    pub fn count_step(&self, level: usize) {
        if let Some(watch) = &self.watcher.0 {
            let done =
                self.done.fetch_add(1 << (2 * level), Ordering::Relaxed) + (1 << (2 * level));
            watch((done as f32 / self.total as f32).min(1.0));
        }
    }

    /// An energy each of whose gradients counts as a step.
    pub fn counting<E: Energy>(&'a self, level: usize, energy: E) -> impl Energy + use<'a, E> {
        Counted { energy, meter: self, level }
    }
}

struct Counted<'a, E> {
    energy: E,
    meter: &'a Meter<'a>,
    level: usize,
}

impl<E: Energy> Energy for Counted<'_, E> {
    fn energy(&self, x: &ArrayD<f32>, mean: &ArrayD<f32>) -> Result<Vec<f64>> {
        self.energy.energy(x, mean)
    }

    fn gradient(&self, x: &ArrayD<f32>, mean: &ArrayD<f32>, out: &mut ArrayD<f32>) -> Result<()> {
        self.energy.gradient(x, mean, out)?;
        self.meter.count_step(self.level);
        Ok(())
    }

    fn resolution(&self) -> f64 {
        self.energy.resolution()
    }
}
