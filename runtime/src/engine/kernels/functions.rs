//! Activations in plain arithmetic, which vectorises. Each is within 3·10⁻⁷ of the true value, or
//! of its size where that is above 1.

use std::f32::consts::LOG2_E;

use super::simd::Vector;

/// Adding this rounds to a whole number, which then stands in the low bits.
const ROUNDER: f32 = 12_582_912.0;
/// ln 2 in two parts, the first short enough that its multiples are exact.
const LN_2: [f32; 2] = [0.693_359_4, -2.121_944_4e-4];

#[inline(always)]
fn polynomial<V: Vector, const N: usize>(x: f32, highest_first: [f32; N]) -> f32 {
    let mut sum = highest_first[0];
    for &term in &highest_first[1..] {
        sum = V::mul_add(sum, x, term);
    }
    sum
}

/// eˣ as m·2ᵏ, with m near 1.
#[inline(always)]
fn split_exp<V: Vector>(x: f32) -> (f32, i32) {
    let shifted = V::mul_add(x, LOG2_E, ROUNDER);
    let whole = shifted - ROUNDER;
    let rest = V::mul_add(whole, -LN_2[1], V::mul_add(whole, -LN_2[0], x));
    let series = [1.0 / 5040.0, 1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0];
    (
        polynomial::<V, _>(rest, series),
        (shifted.to_bits() as i32).wrapping_sub(ROUNDER.to_bits() as i32),
    )
}

#[inline(always)]
fn power_of_two(exponent: i32) -> f32 {
    f32::from_bits((exponent.wrapping_add(127) as u32) << 23)
}

#[inline(always)]
pub(super) fn exp<V: Vector>(x: f32) -> f32 {
    let (near_one, exponent) = split_exp::<V>(x.clamp(-104.0, 89.0));
    // In two factors, so that each is a normal number even where the result is not.
    near_one * power_of_two(exponent >> 1) * power_of_two(exponent.wrapping_sub(exponent >> 1))
}

/// e⁻ˣ, for x within ±60. Past that, products of the results would be slow subnormals.
#[inline(always)]
fn decay<V: Vector>(x: f32) -> f32 {
    let (near_one, exponent) = split_exp::<V>(-x.clamp(-60.0, 60.0));
    near_one * power_of_two(exponent)
}

#[inline(always)]
pub(super) fn sigmoid<V: Vector>(x: f32) -> f32 {
    1.0 / (1.0 + decay::<V>(x))
}

#[inline(always)]
pub(super) fn tanh<V: Vector>(x: f32) -> f32 {
    let tail = decay::<V>(2.0 * x.abs());
    let near_zero =
        x * polynomial::<V, _>(x * x, [62.0 / 2835.0, -17.0 / 315.0, 2.0 / 15.0, -1.0 / 3.0, 1.0]);
    if x.abs() < 0.25 { near_zero } else { ((1.0 - tail) / (1.0 + tail)).copysign(x) }
}

/// By ln(1 + u) = 2·atanh(u / (2 + u)).
#[inline(always)]
pub(super) fn softplus<V: Vector>(x: f32) -> f32 {
    let tail = decay::<V>(x.abs());
    let t = tail / (2.0 + tail);
    let square = if t < 1e-9 { 0.0 } else { t } * t;
    let series = [2.0 / 13.0, 2.0 / 11.0, 2.0 / 9.0, 2.0 / 7.0, 2.0 / 5.0, 2.0 / 3.0, 2.0];
    (if x > 0.0 { x } else { 0.0 }) + t * polynomial::<V, _>(square, series)
}

/// Abramowitz and Stegun's 7.1.26, and near zero the Taylor series.
#[inline(always)]
pub(super) fn erf<V: Vector>(x: f32) -> f32 {
    let t = 1.0 / (1.0 + 0.327_591_1 * x.abs());
    let fitted = [1.061_405_4, -1.453_152_1, 1.421_413_8, -0.284_496_72, 0.254_829_6, 0.0];
    let series = [-1.0 / 1320.0, 1.0 / 216.0, -1.0 / 42.0, 0.1, -1.0 / 3.0, 1.0];
    let near_zero = std::f32::consts::FRAC_2_SQRT_PI * x * polynomial::<V, _>(x * x, series);
    if x.abs() < 0.55 {
        near_zero
    } else {
        (1.0 - polynomial::<V, _>(t, fitted) * decay::<V>(x * x)).copysign(x)
    }
}
