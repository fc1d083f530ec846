//! The few vector operations that the kernels need, and the choice of an instruction set.
#![allow(unsafe_code)]

#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::fmt;

/// A path through the tuned kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum InstructionSet {
    /// x86-64 with AVX-512 F and DQ.
    Avx512,
    /// x86-64 with AVX2 and FMA.
    Avx2,
    /// 64-bit ARM.
    Neon,
    /// Plain Rust, for any CPU.
    Portable,
}

/// The 16-bit numbers that an instruction set can multiply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Narrow {
    Integers,
    Halves,
}

impl InstructionSet {
    /// The paths that this CPU can run, fastest first.
    pub fn available() -> impl Iterator<Item = Self> {
        let all = [Self::Avx512, Self::Avx2, Self::Neon, Self::Portable];
        all.into_iter().filter(|set| set.is_available())
    }

    pub(crate) fn best() -> Self {
        Self::available().next().unwrap_or(Self::Portable)
    }

    pub(crate) fn is_available(self) -> bool {
        match self {
            Self::Portable => true,
            Self::Neon => cfg!(target_arch = "aarch64"),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => {
                is_x86_feature_detected!("avx512f")
                    && is_x86_feature_detected!("avx512dq")
                    && Self::Avx2.is_available()
            }
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma"),
            #[cfg(not(target_arch = "x86_64"))]
            _ => false,
        }
    }

    /// What [`Vector::narrow_product`] multiplies, if this CPU can run it.
    pub(crate) fn narrow(self) -> Option<Narrow> {
        match self {
            Self::Avx2 | Self::Portable => Some(Narrow::Integers),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 if is_x86_feature_detected!("avx512vnni") => Some(Narrow::Integers),
            #[cfg(target_arch = "aarch64")]
            Self::Neon if std::arch::is_aarch64_feature_detected!("fp16") => Some(Narrow::Halves),
            _ => None,
        }
    }

    pub(crate) fn lanes(self) -> usize {
        match self {
            Self::Avx512 => 16,
            Self::Avx2 => 8,
            Self::Neon | Self::Portable => 4,
        }
    }

    /// Runs `kernel`, compiled for this set.
    ///
    /// # Panics
    /// If the CPU lacks it.
    pub(crate) fn dispatch(self, kernel: impl Kernel) {
        assert!(self.is_available(), "this CPU cannot run the {self} kernels");
        match self {
            // SAFETY: the CPU has the features, as just asserted.
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => unsafe { x86::with_avx512(kernel) },
            // SAFETY: as above.
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => unsafe { x86::with_avx2(kernel) },
            #[cfg(target_arch = "aarch64")]
            Self::Neon => kernel.run::<neon::Neon, 8>(),
            _ => kernel.run::<[f32; 4], 4>(),
        }
    }
}

impl fmt::Display for InstructionSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Avx512 => "avx512",
            Self::Avx2 => "avx2",
            Self::Neon => "neon",
            Self::Portable => "portable",
        })
    }
}

/// Work that is generic over the vector type. `run` must be `#[inline(always)]`, as must all
/// that it calls, or that code is compiled without the instruction set.
pub(crate) trait Kernel {
    /// `PIXELS` times two vectors of sums fit in the registers.
    fn run<V: Vector, const PIXELS: usize>(self);
}

pub(crate) trait Vector: Copy {
    const LANES: usize;

    fn splat(value: f32) -> Self;

    /// a·b + c, for loops that the compiler vectorises.
    #[inline(always)]
    fn mul_add(a: f32, b: f32, c: f32) -> f32 {
        a.mul_add(b, c)
    }

    /// # Safety
    /// `LANES` values can be read at `source`.
    unsafe fn load(source: *const f32) -> Self;

    /// # Safety
    /// `LANES` values can be written at `target`.
    unsafe fn store(self, target: *mut f32);

    /// Stores the first `count` lanes, or all if there are no more.
    ///
    /// # Safety
    /// That many values can be written at `target`.
    #[inline(always)]
    unsafe fn store_first(self, count: usize, target: *mut f32) {
        let mut lanes = [0.0; 16];
        // SAFETY: no vector has more lanes than the array, and the caller vouches for `target`.
        unsafe {
            self.store(lanes.as_mut_ptr());
            target.copy_from_nonoverlapping(lanes.as_ptr(), count.min(Self::LANES));
        }
    }

    /// `self` + `a`·`b`.
    fn add_product(self, a: Self, b: Self) -> Self;

    fn add(self, other: Self) -> Self;

    fn sub(self, other: Self) -> Self;

    /// The sum of each vector's lanes.
    fn sums(vectors: [Self; 4]) -> [f32; 4];

    /// Adds one run of taps to each pixel's `WIDTH` vectors of sums.
    ///
    /// # Safety
    /// From `offset` past each of `starts`, a value can be read for each `WIDTH` vectors of `weights`.
    #[inline(always)]
    unsafe fn accumulate<const PIXELS: usize, const WIDTH: usize>(
        totals: &mut [[Self; WIDTH]; PIXELS],
        starts: [*const f32; PIXELS],
        offset: usize,
        weights: &[f32],
    ) {
        // SAFETY: the caller vouches for it.
        unsafe { accumulate_by_broadcast(totals, starts, offset, weights) }
    }

    /// Rounds `scale` times each of whole vectors of values to this set's [`Narrow`] numbers.
    ///
    /// # Safety
    /// [`InstructionSet::narrow`] is `Some`, and as many numbers can be written at `target`.
    unsafe fn narrow(values: &[f32], scale: f32, target: *mut u16);

    /// Rows of narrow numbers times a panel of them, as [`Narrow::pack`] lays it out.
    ///
    /// # Safety
    /// [`InstructionSet::narrow`] is `Some`, and each row holds a number for each row of the panel.
    unsafe fn narrow_product<const PIXELS: usize>(
        rows: [*const u16; PIXELS],
        panel: &[u16],
    ) -> [[Self; 2]; PIXELS];
}

/// # Safety
/// As for [`Vector::accumulate`].
#[inline(always)]
unsafe fn accumulate_by_broadcast<V: Vector, const PIXELS: usize, const WIDTH: usize>(
    totals: &mut [[V; WIDTH]; PIXELS],
    starts: [*const f32; PIXELS],
    offset: usize,
    weights: &[f32],
) {
    for (tap, weights) in weights.chunks_exact(WIDTH * V::LANES).enumerate() {
        for (total, start) in totals.iter_mut().zip(starts) {
            // SAFETY: the caller vouches for the tap, and the chunk holds `WIDTH` vectors.
            unsafe {
                let value = V::splat(*start.add(offset + tap));
                for (vector, total) in total.iter_mut().enumerate() {
                    *total =
                        total.add_product(value, V::load(weights.as_ptr().add(vector * V::LANES)));
                }
            }
        }
    }
}
