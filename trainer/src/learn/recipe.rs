//! The settings of a texture fit.

use deepframe_runtime::sample::langevin::Settings;

/// The settings of a texture fit. The defaults are meant never to need tuning.
#[derive(Clone, Copy, Debug)]
pub struct Recipe {
    /// The seed of the starting weights, the crops and the chains.
    pub seed: u64,
    /// Updates, shared evenly between the levels. The total is fixed so that the time is.
    pub updates: u32,
    /// Adam's peak learning rate.
    pub learning_rate: f32,
    /// Each level's chain. Level 0 has no coarser sample to keep, and starts at unit noise.
    pub(super) chain: Settings,
    /// The side of each chain's canvas.
    pub(super) chain_side: usize,
    /// The side of each crop of the photo. A crop costs one pass to a chain's ten, so it is larger.
    pub(super) crop_side: usize,
    /// Noise added to crops. It stays above the chain's own, which no model could remove.
    pub(super) data_noise: f32,
}

impl Default for Recipe {
    fn default() -> Self {
        Self {
            seed: 0,
            updates: 3000,
            learning_rate: 2e-3,
            // Each step goes δ²/2σ² = 0.3 of the way to the auto-encoder's output.
            chain: Settings {
                sigma: 1500_f32.sqrt().recip(),
                step_size: 0.02,
                steps: 10,
                start: 0.5,
            },
            chain_side: 64,
            crop_side: 96,
            data_noise: 0.04,
        }
    }
}

impl Recipe {
    /// The chain of each of `count` levels.
    pub fn levels(&self, count: usize) -> Vec<Settings> {
        (0..count)
            .map(
                |level| if level == 0 { Settings { start: 1.0, ..self.chain } } else { self.chain },
            )
            .collect()
    }

    /// The updates of `level`, out of `count` levels.
    pub(super) fn updates_of(&self, level: usize, count: usize) -> u32 {
        let before = |level: usize| (u64::from(self.updates) * level as u64 / count as u64) as u32;
        before(level + 1) - before(level)
    }

    /// The rate holds for the first half of a level, and then falls to a twentieth.
    pub(super) fn rate_at(&self, progress: f32) -> f32 {
        self.learning_rate * (2.0 * (1.0 - progress) + 0.05).min(1.0)
    }
}
