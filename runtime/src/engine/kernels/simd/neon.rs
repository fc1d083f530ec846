//! NEON, which every 64-bit ARM has, and its half-precision products, which later ones have.

use std::arch::aarch64::*;

use super::{Vector, accumulate_by_broadcast};

/// Products that are summed in f16 before the sum joins an f32 one.
const HALF_RUN: usize = 64;

#[derive(Clone, Copy)]
pub struct Neon(float32x4_t);

impl Vector for Neon {
    const LANES: usize = 4;

    #[inline(always)]
    fn splat(value: f32) -> Self {
        // SAFETY: the CPU has NEON.
        Self(unsafe { vdupq_n_f32(value) })
    }

    #[inline(always)]
    unsafe fn load(source: *const f32) -> Self {
        // SAFETY: the caller vouches for the memory.
        Self(unsafe { vld1q_f32(source) })
    }

    #[inline(always)]
    unsafe fn store(self, target: *mut f32) {
        // SAFETY: as for `load`.
        unsafe { vst1q_f32(target, self.0) }
    }

    #[inline(always)]
    fn add_product(self, a: Self, b: Self) -> Self {
        // SAFETY: as for `splat`.
        Self(unsafe { vfmaq_f32(self.0, a.0, b.0) })
    }

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        // SAFETY: as for `splat`.
        Self(unsafe { vaddq_f32(self.0, other.0) })
    }

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        // SAFETY: as for `splat`.
        Self(unsafe { vsubq_f32(self.0, other.0) })
    }

    #[inline(always)]
    fn sums([a, b, c, d]: [Self; 4]) -> [f32; 4] {
        // SAFETY: as for `splat`, and both types are four floats.
        unsafe { std::mem::transmute(vpaddq_f32(vpaddq_f32(a.0, b.0), vpaddq_f32(c.0, d.0))) }
    }

    /// Four taps come in one load, and each multiplies from its own lane.
    #[inline(always)]
    unsafe fn accumulate<const PIXELS: usize, const WIDTH: usize>(
        totals: &mut [[Self; WIDTH]; PIXELS],
        starts: [*const f32; PIXELS],
        mut offset: usize,
        weights: &[f32],
    ) {
        let mut fours = weights.chunks_exact(4 * WIDTH * Self::LANES);
        // SAFETY: the caller vouches for the taps, and each chunk holds four taps' weights.
        unsafe {
            for four in &mut fours {
                let taps = starts.map(|start| vld1q_f32(start.add(offset)));
                macro_rules! add_lanes {
                    ($($lane:literal)+) => {$(
                        for vector in 0..WIDTH {
                            let weights = vld1q_f32(four.as_ptr().add(($lane * WIDTH + vector) * 4));
                            for (total, taps) in totals.iter_mut().zip(taps) {
                                total[vector].0 = vfmaq_laneq_f32::<$lane>(total[vector].0, weights, taps);
                            }
                        }
                    )+};
                }
                add_lanes!(0 1 2 3);
                offset += 4;
            }
            accumulate_by_broadcast(totals, starts, offset, fours.remainder());
        }
    }

    #[target_feature(enable = "fp16")]
    unsafe fn narrow(values: &[f32], scale: f32, target: *mut u16) {
        for (index, vector) in values.chunks_exact(Self::LANES).enumerate() {
            // SAFETY: the chunk is one vector, and the caller vouches for `target`.
            unsafe {
                let halves = vcvt_f16_f32(vmulq_n_f32(vld1q_f32(vector.as_ptr()), scale));
                vst1_u16(target.add(index * Self::LANES), vreinterpret_u16_f16(halves));
            }
        }
    }

    #[target_feature(enable = "fp16")]
    unsafe fn narrow_product<const PIXELS: usize>(
        rows: [*const u16; PIXELS],
        panel: &[u16],
    ) -> [[Self; 2]; PIXELS] {
        let mut totals = [[Self::splat(0.0); 2]; PIXELS];
        for (run, weights) in panel.chunks(HALF_RUN * 8).enumerate() {
            let mut sums = [vreinterpretq_f16_u16(vdupq_n_u16(0)); PIXELS];
            for (four, weights) in weights.chunks_exact(4 * 8).enumerate() {
                // SAFETY: the caller vouches for the rows, and the chunk holds four taps' weights.
                unsafe {
                    let first = run * HALF_RUN + 4 * four;
                    let taps = rows.map(|row| vreinterpret_f16_u16(vld1_u16(row.add(first))));
                    macro_rules! add_lanes {
                        ($($lane:literal)+) => {$(
                            let row = vreinterpretq_f16_u16(vld1q_u16(weights[$lane * 8..].as_ptr()));
                            for (sum, taps) in sums.iter_mut().zip(taps) {
                                *sum = vfmaq_lane_f16::<$lane>(*sum, row, taps);
                            }
                        )+};
                    }
                    add_lanes!(0 1 2 3);
                }
            }
            for ([low, high], sum) in totals.iter_mut().zip(sums) {
                *low = low.add(Self(vcvt_f32_f16(vget_low_f16(sum))));
                *high = high.add(Self(vcvt_f32_f16(vget_high_f16(sum))));
            }
        }
        totals
    }
}
