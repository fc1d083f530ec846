//! The few vector operations that the kernels need, for each instruction set.
#![allow(unsafe_code)]

use std::fmt;

/// A path through the tuned kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum InstructionSet {
    /// x86-64 with AVX-512F.
    Avx512,
    /// x86-64 with AVX2 and FMA.
    Avx2,
    /// Plain Rust, for any CPU.
    Portable,
}

impl InstructionSet {
    /// The paths that this CPU can run, fastest first.
    pub fn available() -> impl Iterator<Item = Self> {
        [Self::Avx512, Self::Avx2, Self::Portable].into_iter().filter(|set| set.is_available())
    }

    pub(crate) fn is_available(self) -> bool {
        match self {
            Self::Portable => true,
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => is_x86_feature_detected!("avx512f") && Self::Avx2.is_available(),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma"),
            #[cfg(not(target_arch = "x86_64"))]
            _ => false,
        }
    }

    pub(super) fn lanes(self) -> usize {
        match self {
            Self::Avx512 => 16,
            Self::Avx2 => 8,
            Self::Portable => 4,
        }
    }

    /// Runs `kernel`, compiled for this set.
    ///
    /// # Panics
    /// If the CPU lacks it.
    pub(super) fn dispatch(self, kernel: impl Kernel) {
        assert!(self.is_available(), "this CPU cannot run the {self} kernels");
        match self {
            // SAFETY: the CPU has the features, as just asserted.
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => unsafe { x86::with_avx512(kernel) },
            // SAFETY: as above.
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => unsafe { x86::with_avx2(kernel) },
            _ => kernel.run::<[f32; 4], 4>(),
        }
    }
}

impl fmt::Display for InstructionSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Avx512 => "avx512",
            Self::Avx2 => "avx2",
            Self::Portable => "portable",
        })
    }
}

/// Work that is generic over the vector type. `run` must be `#[inline(always)]`, as must all
/// that it calls, or that code is compiled without the instruction set.
pub(super) trait Kernel {
    /// `PIXELS` times two vectors of sums fit in the registers.
    fn run<V: Vector, const PIXELS: usize>(self);
}

pub(super) trait Vector: Copy {
    const LANES: usize;

    fn splat(value: f32) -> Self;

    /// # Safety
    /// `LANES` values can be read at `source`.
    unsafe fn load(source: *const f32) -> Self;

    /// # Safety
    /// `LANES` values can be written at `target`.
    unsafe fn store(self, target: *mut f32);

    /// `self` + `a`·`b`.
    fn add_product(self, a: Self, b: Self) -> Self;

    fn add(self, other: Self) -> Self;

    fn sub(self, other: Self) -> Self;

    fn sum(self) -> f32;
}

impl<const N: usize> Vector for [f32; N] {
    const LANES: usize = N;

    #[inline(always)]
    fn splat(value: f32) -> Self {
        [value; N]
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
            // Without the instruction, `mul_add` is a slow library call.
            self[lane] = if cfg!(target_arch = "aarch64") {
                a[lane].mul_add(b[lane], self[lane])
            } else {
                a[lane] * b[lane] + self[lane]
            };
        }
        self
    }

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        std::array::from_fn(|lane| self[lane] + other[lane])
    }

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        std::array::from_fn(|lane| self[lane] - other[lane])
    }

    #[inline(always)]
    fn sum(self) -> f32 {
        self.iter().sum()
    }
}

/// The vector types are private, so only `with_avx2` and `with_avx512` can run code on them.
/// That is why their safe methods may use the instructions.
#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::{
        __m256, __m512, _mm_add_ps, _mm_add_ss, _mm_cvtss_f32, _mm_movehdup_ps, _mm_movehl_ps,
        _mm256_add_ps, _mm256_castps256_ps128, _mm256_extractf128_ps, _mm256_fmadd_ps,
        _mm256_loadu_ps, _mm256_set1_ps, _mm256_storeu_ps, _mm256_sub_ps, _mm512_add_ps,
        _mm512_fmadd_ps, _mm512_loadu_ps, _mm512_reduce_add_ps, _mm512_set1_ps, _mm512_storeu_ps,
        _mm512_sub_ps,
    };

    use super::{Kernel, Vector};

    #[target_feature(enable = "avx2,fma")]
    pub fn with_avx2(kernel: impl Kernel) {
        kernel.run::<Avx2, 6>();
    }

    #[target_feature(enable = "avx512f,avx2,fma")]
    pub fn with_avx512(kernel: impl Kernel) {
        kernel.run::<Avx512, 8>();
    }

    macro_rules! vector {
        ($name:ident($register:ty), $lanes:literal, $splat:path, $load:path, $store:path, $fma:path, $add:path, $sub:path, $sum:path) => {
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
                fn sum(self) -> f32 {
                    // SAFETY: as for `splat`.
                    unsafe { $sum(self.0) }
                }
            }
        };
    }

    vector!(
        Avx2(__m256),
        8,
        _mm256_set1_ps,
        _mm256_loadu_ps,
        _mm256_storeu_ps,
        _mm256_fmadd_ps,
        _mm256_add_ps,
        _mm256_sub_ps,
        sum_of_eight
    );
    vector!(
        Avx512(__m512),
        16,
        _mm512_set1_ps,
        _mm512_loadu_ps,
        _mm512_storeu_ps,
        _mm512_fmadd_ps,
        _mm512_add_ps,
        _mm512_sub_ps,
        _mm512_reduce_add_ps
    );

    #[inline]
    #[target_feature(enable = "avx2")]
    fn sum_of_eight(eight: __m256) -> f32 {
        let four = _mm_add_ps(_mm256_castps256_ps128(eight), _mm256_extractf128_ps::<1>(eight));
        let two = _mm_add_ps(four, _mm_movehl_ps(four, four));
        _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)))
    }
}
