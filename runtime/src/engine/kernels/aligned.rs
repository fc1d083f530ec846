//! A buffer that starts on a cache line, so that no vector load straddles two.

/// One less than the values in a cache line.
const SLACK: usize = 15;

#[derive(Debug, Default)]
pub(super) struct Aligned {
    values: Vec<f32>,
    start: usize,
    length: usize,
}

impl Aligned {
    pub fn copy_of(values: &[f32]) -> Self {
        let mut aligned = Self::default();
        aligned.resized(values.len()).copy_from_slice(values);
        aligned
    }

    /// The buffer with `length` values, whose contents are unspecified.
    pub fn resized(&mut self, length: usize) -> &mut [f32] {
        if self.values.len() < length + SLACK {
            self.values.resize(length + SLACK, 0.0);
        }
        self.start = self.values.as_ptr().align_offset(64).min(SLACK);
        self.length = length;
        &mut self.values[self.start..][..length]
    }

    pub fn values(&self) -> &[f32] {
        &self.values[self.start..][..self.length]
    }
}
