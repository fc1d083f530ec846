//! Vectors as plain arrays.

use std::array::from_fn;

use super::Vector;

impl<const N: usize> Vector for [f32; N] {
    const LANES: usize = N;

    #[inline(always)]
    fn splat(value: f32) -> Self {
        [value; N]
    }

    /// Without the instruction, a fused one is a slow library call.
    #[inline(always)]
    fn mul_add(a: f32, b: f32, c: f32) -> f32 {
        a * b + c
    }

    #[inline(always)]
    unsafe fn load(source: *const f32) -> Self {
        // SAFETY: the caller vouches for N values, and an array is aligned like its elements.
        unsafe { source.cast::<Self>().read() }
    }

    #[inline(always)]
    unsafe fn store(self, target: *mut f32) {
        // SAFETY: as for `load`.
        unsafe { target.cast::<Self>().write(self) }
    }

    #[inline(always)]
    fn add_product(mut self, a: Self, b: Self) -> Self {
        for lane in 0..N {
            self[lane] += a[lane] * b[lane];
        }
        self
    }

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        from_fn(|lane| self[lane] + other[lane])
    }

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        from_fn(|lane| self[lane] - other[lane])
    }

    #[inline(always)]
    fn sums(vectors: [Self; 4]) -> [f32; 4] {
        vectors.map(|vector| vector.iter().sum())
    }

    unsafe fn narrow(values: &[f32], scale: f32, target: *mut u16) {
        for (index, value) in values.iter().enumerate() {
            // SAFETY: the caller vouches for it.
            unsafe { *target.add(index) = (value * scale).round_ties_even() as i16 as u16 };
        }
    }

    unsafe fn narrow_product<const PIXELS: usize>(
        rows: [*const u16; PIXELS],
        panel: &[u16],
    ) -> [[Self; 2]; PIXELS] {
        rows.map(|row| {
            let mut totals = [[0_i32; N]; 2];
            for (pair, weights) in panel.chunks_exact(4 * N).enumerate() {
                // SAFETY: the caller vouches for it.
                let values = unsafe { row.add(2 * pair).cast::<[i16; 2]>().read() };
                for (index, &weight) in weights.iter().enumerate() {
                    totals.as_flattened_mut()[index / 2] +=
                        i32::from(values[index % 2]) * i32::from(weight as i16);
                }
            }
            totals.map(|vector| vector.map(|total| total as f32))
        })
    }
}
