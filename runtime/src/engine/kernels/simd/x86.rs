//! AVX2 and AVX-512.
//!
//! The vector types are private, so only `with_avx2` and `with_avx512` can run code on them.
//! That is why their safe methods may use the instructions.

use std::arch::asm;
use std::arch::x86_64::*;

use super::{Kernel, Vector};

#[target_feature(enable = "avx2,fma")]
pub fn with_avx2(kernel: impl Kernel) {
    kernel.run::<Avx2, 6>();
}

#[target_feature(enable = "avx512f,avx512dq,avx2,fma")]
pub fn with_avx512(kernel: impl Kernel) {
    kernel.run::<Avx512, 8>();
}

macro_rules! vector {
    ($name:ident($register:ty), $lanes:literal, $($method:ident: $with:path),+) => {
        vector!(@ $name($register), $lanes, $($with),+);
    };
    (@ $name:ident($register:ty), $lanes:literal, $splat:path, $load:path, $store:path,
     $store_first:path, $fma:path, $add:path, $sub:path, $mul:path, $sums:path, $store_integers:path,
     $splat_pair:path, $load_pairs:path, $add_pairs:path, $widen:path) => {
        #[derive(Clone, Copy)]
        struct $name($register);

        impl Vector for $name {
            const LANES: usize = $lanes;

            #[inline(always)]
            fn splat(value: f32) -> Self {
                // SAFETY: the CPU has the instruction; see the module's comment.
                Self(unsafe { $splat(value) })
            }

            #[inline(always)]
            unsafe fn load(source: *const f32) -> Self {
                // SAFETY: as for `splat`, and the caller vouches for the memory.
                Self(unsafe { $load(source) })
            }

            #[inline(always)]
            unsafe fn store(self, target: *mut f32) {
                // SAFETY: as for `load`.
                unsafe { $store(target, self.0) }
            }

            #[inline(always)]
            unsafe fn store_first(self, count: usize, target: *mut f32) {
                // SAFETY: as for `load`.
                unsafe { $store_first(target, count.min($lanes), self.0) }
            }

            #[inline(always)]
            fn add_product(self, a: Self, b: Self) -> Self {
                // SAFETY: as for `splat`.
                Self(unsafe { $fma(a.0, b.0, self.0) })
            }

            #[inline(always)]
            fn add(self, other: Self) -> Self {
                // SAFETY: as for `splat`.
                Self(unsafe { $add(self.0, other.0) })
            }

            #[inline(always)]
            fn sub(self, other: Self) -> Self {
                // SAFETY: as for `splat`.
                Self(unsafe { $sub(self.0, other.0) })
            }

            #[inline(always)]
            fn sums([a, b, c, d]: [Self; 4]) -> [f32; 4] {
                // SAFETY: as for `splat`.
                unsafe { $sums([a.0, b.0, c.0, d.0]) }
            }

            #[inline(always)]
            unsafe fn narrow(values: &[f32], scale: f32, target: *mut u16) {
                for (index, vector) in values.chunks_exact($lanes).enumerate() {
                    // SAFETY: as for `load`.
                    unsafe {
                        let scaled = $mul($load(vector.as_ptr()), $splat(scale));
                        $store_integers(target.add(index * $lanes), scaled);
                    }
                }
            }

            #[inline(always)]
            unsafe fn narrow_product<const PIXELS: usize>(
                rows: [*const u16; PIXELS],
                panel: &[u16],
            ) -> [[Self; 2]; PIXELS] {
                // SAFETY: the caller vouches for the instructions and the rows, and each chunk
                // holds two vectors of pairs.
                unsafe {
                    let mut totals = [[$splat_pair(0); 2]; PIXELS];
                    for (pair, weights) in panel.chunks_exact(4 * $lanes).enumerate() {
                        let low = $load_pairs(weights.as_ptr().cast());
                        let high = $load_pairs(weights.as_ptr().add(2 * $lanes).cast());
                        for (total, row) in totals.iter_mut().zip(rows) {
                            let values = $splat_pair(row.cast::<i32>().add(pair).read_unaligned());
                            *total =
                                [$add_pairs(total[0], values, low), $add_pairs(total[1], values, high)];
                        }
                    }
                    let mut sums = [[Self::splat(0.0); 2]; PIXELS];
                    for (sum, [low, high]) in sums.iter_mut().zip(totals) {
                        *sum = [Self($widen(low)), Self($widen(high))];
                    }
                    sums
                }
            }
        }
    };
}

vector!(Avx2(__m256), 8,
    splat: _mm256_set1_ps, load: _mm256_loadu_ps, store: _mm256_storeu_ps,
    store_first: store_first_of_8, fma: _mm256_fmadd_ps, add: _mm256_add_ps, sub: _mm256_sub_ps,
    mul: _mm256_mul_ps, sums: sums_of_8, store_integers: store_8_integers,
    splat_pair: _mm256_set1_epi32, load_pairs: _mm256_loadu_si256, add_pairs: add_8_pairs,
    widen: _mm256_cvtepi32_ps);
vector!(Avx512(__m512), 16,
    splat: _mm512_set1_ps, load: _mm512_loadu_ps, store: _mm512_storeu_ps,
    store_first: store_first_of_16, fma: _mm512_fmadd_ps, add: _mm512_add_ps, sub: _mm512_sub_ps,
    mul: _mm512_mul_ps, sums: sums_of_16, store_integers: store_16_integers,
    splat_pair: _mm512_set1_epi32, load_pairs: _mm512_loadu_si512, add_pairs: add_16_pairs,
    widen: _mm512_cvtepi32_ps);

#[inline]
#[target_feature(enable = "avx2")]
unsafe fn store_first_of_8(target: *mut f32, count: usize, values: __m256) {
    let lanes = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
    let mask = _mm256_cmpgt_epi32(_mm256_set1_epi32(count as i32), lanes);
    // SAFETY: the caller vouches for `count` values.
    unsafe { _mm256_maskstore_ps(target, mask, values) }
}

#[inline]
#[target_feature(enable = "avx512f")]
unsafe fn store_first_of_16(target: *mut f32, count: usize, values: __m512) {
    // SAFETY: the caller vouches for `count` values.
    unsafe { _mm512_mask_storeu_ps(target, ((1_u32 << count) - 1) as u16, values) }
}

#[inline]
#[target_feature(enable = "avx2")]
fn sums_of_8([a, b, c, d]: [__m256; 4]) -> [f32; 4] {
    let ab = _mm256_add_ps(_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b));
    let cd = _mm256_add_ps(_mm256_unpacklo_ps(c, d), _mm256_unpackhi_ps(c, d));
    sum_of_halves(_mm256_add_ps(
        _mm256_shuffle_ps::<0x44>(ab, cd),
        _mm256_shuffle_ps::<0xEE>(ab, cd),
    ))
}

#[inline]
#[target_feature(enable = "avx512f,avx512dq")]
fn sums_of_16([a, b, c, d]: [__m512; 4]) -> [f32; 4] {
    let ab = _mm512_add_ps(_mm512_unpacklo_ps(a, b), _mm512_unpackhi_ps(a, b));
    let cd = _mm512_add_ps(_mm512_unpacklo_ps(c, d), _mm512_unpackhi_ps(c, d));
    let all = _mm512_add_ps(_mm512_shuffle_ps::<0x44>(ab, cd), _mm512_shuffle_ps::<0xEE>(ab, cd));
    sum_of_halves(_mm256_add_ps(_mm512_castps512_ps256(all), _mm512_extractf32x8_ps::<1>(all)))
}

#[inline]
#[target_feature(enable = "avx2")]
fn sum_of_halves(both: __m256) -> [f32; 4] {
    let sum = _mm_add_ps(_mm256_castps256_ps128(both), _mm256_extractf128_ps::<1>(both));
    // SAFETY: both types are four floats.
    unsafe { std::mem::transmute(sum) }
}

#[inline]
#[target_feature(enable = "avx2")]
unsafe fn store_8_integers(target: *mut u16, values: __m256) {
    let whole = _mm256_cvtps_epi32(values);
    let short =
        _mm_packs_epi32(_mm256_castsi256_si128(whole), _mm256_extracti128_si256::<1>(whole));
    // SAFETY: the caller vouches for 8 numbers.
    unsafe { _mm_storeu_si128(target.cast(), short) }
}

#[inline]
#[target_feature(enable = "avx512f")]
unsafe fn store_16_integers(target: *mut u16, values: __m512) {
    let short = _mm512_cvtepi32_epi16(_mm512_cvtps_epi32(values));
    // SAFETY: the caller vouches for 16 numbers.
    unsafe { _mm256_storeu_si256(target.cast(), short) }
}

#[inline]
#[target_feature(enable = "avx2")]
fn add_8_pairs(totals: __m256i, a: __m256i, b: __m256i) -> __m256i {
    _mm256_add_epi32(totals, _mm256_madd_epi16(a, b))
}

/// The intrinsic would be inlined only if all the AVX-512 code were compiled to need VNNI.
#[inline]
#[target_feature(enable = "avx512f")]
unsafe fn add_16_pairs(mut totals: __m512i, a: __m512i, b: __m512i) -> __m512i {
    // SAFETY: the caller vouches for VNNI, and the instruction touches only these registers.
    unsafe {
        asm!("vpdpwssd {}, {}, {}", inout(zmm_reg) totals, in(zmm_reg) a, in(zmm_reg) b,
            options(pure, nomem, nostack, preserves_flags));
    }
    totals
}
