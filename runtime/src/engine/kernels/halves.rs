//! Runs of values between f32 and f16. On x86, `half`'s own loops take a call for every eight.
#![allow(unsafe_code)]

use half::f16;
use half::slice::HalfFloatSliceExt;

pub(super) fn widen(halves: &[f16], values: &mut [f32]) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("f16c") {
        // SAFETY: the CPU has the instructions.
        let done = unsafe { x86::widen(halves, values) };
        return halves[done..].convert_to_f32_slice(&mut values[done..]);
    }
    halves.convert_to_f32_slice(values);
}

pub(super) fn round(values: &[f32], halves: &mut [f16]) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("f16c") {
        // SAFETY: the CPU has the instructions.
        let done = unsafe { x86::round(values, halves) };
        return halves[done..].convert_from_f32_slice(&values[done..]);
    }
    halves.convert_from_f32_slice(values);
}

/// Each converts whole vectors, and says how many values that was.
#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use half::f16;

    #[target_feature(enable = "f16c")]
    pub fn widen(halves: &[f16], values: &mut [f32]) -> usize {
        for (from, to) in halves.chunks_exact(8).zip(values.chunks_exact_mut(8)) {
            // SAFETY: both chunks hold eight.
            unsafe {
                _mm256_storeu_ps(
                    to.as_mut_ptr(),
                    _mm256_cvtph_ps(_mm_loadu_si128(from.as_ptr().cast())),
                )
            }
        }
        values.len() / 8 * 8
    }

    #[target_feature(enable = "f16c")]
    pub fn round(values: &[f32], halves: &mut [f16]) -> usize {
        for (from, to) in values.chunks_exact(8).zip(halves.chunks_exact_mut(8)) {
            // SAFETY: both chunks hold eight.
            unsafe {
                let rounded =
                    _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(_mm256_loadu_ps(from.as_ptr()));
                _mm_storeu_si128(to.as_mut_ptr().cast(), rounded);
            }
        }
        values.len() / 8 * 8
    }
}
