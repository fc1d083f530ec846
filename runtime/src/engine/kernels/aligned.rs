//! A buffer that starts on a cache line, so that no vector load straddles two.

const LINE_BYTES: usize = 64;

#[derive(Debug, Default)]
pub(super) struct Aligned<T = f32> {
    values: Vec<T>,
    start: usize,
    length: usize,
}

impl<T: Copy + Default> Aligned<T> {
    pub fn copy_of(values: &[T]) -> Self {
        let mut aligned = Self::default();
        aligned.resized(values.len()).copy_from_slice(values);
        aligned
    }

    /// The buffer with `length` values, whose contents are unspecified.
    pub fn resized(&mut self, length: usize) -> &mut [T] {
        let slack = LINE_BYTES / size_of::<T>() - 1;
        if self.values.len() < length + slack {
            self.values = vec![T::default(); length + slack];
        }
        self.start = self.values.as_ptr().align_offset(LINE_BYTES).min(slack);
        self.length = length;
        &mut self.values[self.start..][..length]
    }

    pub fn values(&self) -> &[T] {
        &self.values[self.start..][..self.length]
    }
}
