//! Counter-based noise: each value is a function of seed, chain, level, step and position.
//!
//! Nothing is carried from one draw to the next, so any thread can draw any part. Words come
//! from SplitMix64, and normals from the Box–Muller transform. Its logarithm and sines are
//! polynomials in plain `f32` arithmetic, which vectorise and give the same bits on every CPU.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_PI_2, LN_2};

use ndarray::ArrayD;
use rayon::prelude::*;

use crate::InstructionSet;
use crate::engine::{Kernel, Vector};

const GOLDEN_GAMMA: u64 = 0x9E37_79B9_7F4A_7C15;
const PAIRS: usize = 64;
/// Less work than this is not worth handing to another thread.
const VALUES_PER_TASK: usize = 1 << 14;

/// An endless sequence of random words that can be read at any index, and split.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stream(u64);

impl Stream {
    /// The root stream of a seed.
    pub fn new(seed: u64) -> Self {
        Self(mix(seed ^ GOLDEN_GAMMA))
    }

    /// An independent stream for each `index`.
    pub fn split(self, index: u64) -> Self {
        Self(self.word(index))
    }

    /// The word at `index`.
    #[inline(always)]
    pub fn word(self, index: u64) -> u64 {
        mix(self.0.wrapping_add(index.wrapping_add(1).wrapping_mul(GOLDEN_GAMMA)))
    }

    /// The word at `index`, as a number in [0, 1).
    pub fn uniform(self, index: u64) -> f32 {
        (self.word(index) >> 40) as f32 / (1 << 24) as f32
    }

    /// The word at `index`, as a whole number below `bound`.
    pub fn below(self, index: u64, bound: usize) -> usize {
        ((u128::from(self.word(index)) * bound as u128) >> 64) as usize
    }

    /// Adds `scale` times a standard normal to each value.
    pub fn add_normals(self, scale: f32, values: &mut [f32]) {
        let row = std::iter::once(Row { stream: self, first: 0, values });
        InstructionSet::best().dispatch(Normals { rows: row, scale });
    }
}

/// Values, and where their normals are in a stream.
struct Row<'a> {
    stream: Stream,
    first: usize,
    values: &'a mut [f32],
}

/// Adds `scale` times their normals to rows. Short rows are transformed together, to fill vectors.
struct Normals<I> {
    rows: I,
    scale: f32,
}

impl<'a, I: Iterator<Item = Row<'a>>> Kernel for Normals<I> {
    #[inline(always)]
    fn run<V: Vector, const PIXELS: usize>(self) {
        let (mut words, mut normals) = ([0_u64; PAIRS], [[0.0; 2]; PAIRS]);
        // Each piece of a row that has its words, and where its first normal will be.
        let mut pieces: [(&mut [f32], usize); PAIRS] = std::array::from_fn(|_| Default::default());
        let (mut rows, mut current) = (self.rows, None);
        loop {
            let (mut pairs, mut count) = (0, 0);
            while pairs < PAIRS
                && let Some(Row { stream, first, values }) = current.take().or_else(|| rows.next())
            {
                let (own, rest) =
                    values.split_at_mut(values.len().min(2 * (PAIRS - pairs) - first % 2));
                let (length, more) = (own.len(), (first % 2 + own.len()).div_ceil(2));
                for (pair, word) in words[pairs..pairs + more].iter_mut().enumerate() {
                    *word = stream.word((first / 2 + pair) as u64);
                }
                pieces[count] = (own, 2 * pairs + first % 2);
                (pairs, count) = (pairs + more, count + usize::from(length > 0));
                current = (!rest.is_empty()).then_some(Row {
                    stream,
                    first: first + length,
                    values: rest,
                });
            }
            if pairs == 0 {
                return;
            }
            for (pair, &word) in normals.iter_mut().zip(&words[..pairs.next_multiple_of(16)]) {
                *pair = box_muller((word >> 32) as u32, word as u32);
            }
            for (values, start) in &mut pieces[..count] {
                for (value, normal) in values.iter_mut().zip(&normals.as_flattened()[*start..]) {
                    *value += self.scale * normal;
                }
            }
        }
    }
}

/// The noise of a batch of consecutive chains at one level.
#[derive(Clone, Copy, Debug)]
pub struct Noise {
    /// The run's seed.
    pub seed: u64,
    /// The number of the batch's first chain.
    pub first_chain: u64,
    /// The level, 0 being the coarsest.
    pub level: usize,
}

/// Where states lie on a larger periodic canvas. Both pairs are down and across.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Placement {
    pub origin: [isize; 2],
    pub sides: [usize; 2],
}

impl Noise {
    /// Adds `scale` times the normals of `step` to a batch of states. Step 0 is the start.
    ///
    /// # Panics
    /// If `states` is not in standard layout with at least two axes.
    pub fn add(self, step: u32, scale: f32, states: &mut ArrayD<f32>) {
        self.add_after(step, scale, states, None, |_, _| ());
    }

    /// The logarithms of the uniform numbers that the jump and the step of a MALA sweep must beat,
    /// for each of `count` chains.
    pub fn thresholds(self, step: u32, count: usize) -> [Vec<f32>; 2] {
        let threshold = |chain, index| (1.0 - self.jump(chain, step).uniform(index)).ln();
        [2, 3].map(|index| (0..count).map(|chain| threshold(chain, index)).collect())
    }

    /// The numbers of one chain's step other than its normals. No channel has the last index.
    pub(super) fn jump(self, chain: usize, step: u32) -> Stream {
        let path = [
            self.first_chain.wrapping_add(chain as u64),
            self.level as u64,
            step.into(),
            u32::MAX.into(),
        ];
        path.into_iter().fold(Stream::new(self.seed), Stream::split)
    }

    /// As [`add`](Self::add), first passing each run of rows and its offset to `update` while it is in cache.
    pub(crate) fn add_after(
        self,
        step: u32,
        scale: f32,
        states: &mut ArrayD<f32>,
        placement: Option<Placement>,
        update: impl Fn(usize, &mut [f32]) + Sync,
    ) {
        let (channels, height, width) = match states.shape() {
            &[_, channels, height, width] => (channels, height, width),
            shape => (1, 1, shape[1..].iter().product()),
        };
        let Placement { origin, sides } =
            placement.unwrap_or(Placement { origin: [0, 0], sides: [height, width] });
        let [top, left] = [0, 1].map(|axis| origin[axis].rem_euclid(sides[axis] as isize) as usize);
        let values = states.as_slice_mut().expect("states are in standard layout");
        let rows_a_task = VALUES_PER_TASK.div_ceil(width);
        values.par_chunks_mut(rows_a_task * width).enumerate().for_each(|(task, values)| {
            let first = task * rows_a_task;
            update(first * width, values);
            let (mut plane, mut y) = (first / height, first % height);
            let of_plane = |plane: usize| {
                let (chain, channel) =
                    if channels == 1 { (plane, 0) } else { (plane / channels, plane % channels) };
                let path = [
                    self.first_chain.wrapping_add(chain as u64),
                    self.level as u64,
                    step.into(),
                    channel as u64,
                ];
                path.into_iter().fold(Stream::new(self.seed), Stream::split)
            };
            let mut planes_stream = of_plane(plane);
            let rows = values.chunks_mut(width).flat_map(|row| {
                if y == height {
                    (plane, y) = (plane + 1, 0);
                    planes_stream = of_plane(plane);
                }
                let line = if top + y < sides[0] { top + y } else { top + y - sides[0] };
                let (stream, (head, wrapped)) = (
                    planes_stream.split(line as u64),
                    row.split_at_mut(width.min(sides[1] - left)),
                );
                y += 1;
                let wrapped =
                    (!wrapped.is_empty()).then_some(Row { stream, first: 0, values: wrapped });
                std::iter::once(Row { stream, first: left, values: head }).chain(wrapped)
            });
            InstructionSet::best().dispatch(Normals { rows, scale });
        });
    }
}

#[inline(always)]
fn mix(mut z: u64) -> u64 {
    z = (z ^ (z >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    z = (z ^ (z >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    z ^ (z >> 31)
}

/// Two independent standard normals, each within 1e-5 of the exact transform.
#[inline(always)]
fn box_muller(radius_bits: u32, angle_bits: u32) -> [f32; 2] {
    let uniform = ((radius_bits >> 1) as i32 as f32 + 0.5) / (1_u32 << 31) as f32;
    let radius = (-2.0 * ln(uniform)).sqrt();
    // An angle in the first quadrant; the two spare bits reflect it into the others.
    let angle = (angle_bits >> 2) as i32 as f32 * (FRAC_PI_2 / (1 << 30) as f32);
    let signed = |value: f32, bit: u32| f32::from_bits(value.to_bits() ^ (bit << 31));
    [
        signed(radius * sin(FRAC_PI_2 - angle), angle_bits),
        signed(radius * sin(angle), angle_bits >> 1),
    ]
}

/// Splits x into m·2ᵉ with m in [√½, √2), where the series for 2·atanh((m − 1)/(m + 1)) is short.
#[inline(always)]
fn ln(x: f32) -> f32 {
    let exponent = (x.to_bits() as i32 - FRAC_1_SQRT_2.to_bits() as i32) >> 23;
    let mantissa = f32::from_bits((x.to_bits() as i32 - (exponent << 23)) as u32);
    let t = (mantissa - 1.0) / (mantissa + 1.0);
    let s = t * t;
    exponent as f32 * LN_2 + t * (2.0 + s * (2.0 / 3.0 + s * (2.0 / 5.0 + s * (2.0 / 7.0))))
}

/// The Taylor series, good to 6e-8 on [0, π/2].
#[inline(always)]
fn sin(x: f32) -> f32 {
    let s = x * x;
    let tail = -1.0 / 5040.0 + s * (1.0 / 362_880.0 - s * (1.0 / 39_916_800.0));
    x * (1.0 + s * (-1.0 / 6.0 + s * (1.0 / 120.0 + s * tail)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn draw(noise: Noise, step: u32, shape: &[usize]) -> ArrayD<f32> {
        let mut values = ArrayD::zeros(shape);
        noise.add(step, 1.0, &mut values);
        values
    }

    const NOISE: Noise = Noise { seed: 1, first_chain: 0, level: 0 };

    #[test]
    fn polynomials_match_the_exact_transform() {
        let words = (0..100_000).map(|i| Stream::new(3).word(i));
        for word in words.chain([0, u64::MAX]) {
            let (radius_bits, angle_bits) = ((word >> 32) as u32, word as u32);
            let uniform = ((radius_bits >> 1) as f32 + 0.5) / 2_f32.powi(31);
            let radius = (-2.0 * f64::from(uniform).ln()).sqrt();
            let angle = f64::from(angle_bits >> 2) / 2_f64.powi(30) * std::f64::consts::FRAC_PI_2;
            let [a, b] = box_muller(radius_bits, angle_bits).map(|v| f64::from(v.abs()));
            assert!((a - radius * angle.cos()).abs() < 1e-5, "{word:x}");
            assert!((b - radius * angle.sin()).abs() < 1e-5, "{word:x}");
        }
    }

    #[test]
    fn moments_are_those_of_a_standard_normal() {
        let values = draw(NOISE, 0, &[1, 1, 1000, 1000]).mapv(f64::from);
        // The variance of zⁿ sets the Monte Carlo error.
        for (power, expected, variance) in
            [(1, 0.0, 1.0), (2, 1.0, 2.0), (3, 0.0, 15.0), (4, 3.0, 96.0)]
        {
            let moment = values.powi(power).mean().unwrap();
            assert!((moment - expected).abs() < 4e-3 * f64::sqrt(variance), "{power}: {moment}");
        }
    }

    #[test]
    fn every_coordinate_gives_independent_noise() {
        let shape = [1, 2, 200, 250];
        let base = draw(NOISE, 0, &shape).into_flat().to_vec();
        let shifted = |by: usize| [&base[by..], &base[..by]].concat();
        let others = [
            draw(Noise { seed: 2, ..NOISE }, 0, &shape).into_flat().to_vec(),
            draw(Noise { first_chain: 1, ..NOISE }, 0, &shape).into_flat().to_vec(),
            draw(Noise { level: 1, ..NOISE }, 0, &shape).into_flat().to_vec(),
            draw(NOISE, 1, &shape).into_flat().to_vec(),
            shifted(1),
            shifted(250),
            shifted(200 * 250),
        ];
        for (case, other) in others.iter().enumerate() {
            let dot: f32 = base.iter().zip(other).map(|(a, b)| a * b).sum();
            assert!(dot.abs() < 5.0 * (base.len() as f32).sqrt(), "case {case}: {dot}");
        }
    }

    #[test]
    fn a_position_has_one_value_whatever_the_canvas_and_batch() {
        let large = draw(NOISE, 4, &[3, 2, 9, 150]);
        let small = draw(Noise { first_chain: 2, ..NOISE }, 4, &[1, 2, 5, 67]);
        assert_eq!(large.slice(ndarray::s![2.., .., ..5, ..67]).into_dyn(), small);
    }
}
