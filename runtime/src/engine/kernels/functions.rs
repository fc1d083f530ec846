//! Activations in plain arithmetic, which vectorises. Each is within 3·10⁻⁷ of the true value, or
//! of its size where that is above 1.

use std::f32::consts::LOG2_E;

/// Adding this rounds to a whole number, which then stands in the low bits.
const ROUNDER: f32 = 12_582_912.0;
/// ln 2 in two parts, the first short enough that its multiples are exact.
const LN_2: [f32; 2] = [0.693_359_4, -2.121_944_4e-4];

#[inline(always)]
fn polynomial<const N: usize>(x: f32, highest_first: [f32; N]) -> f32 {
    highest_first[1..].iter().fold(highest_first[0], |sum, term| sum * x + term)
}

#[inline(always)]
pub(super) fn exp(x: f32) -> f32 {
    let x = x.clamp(-104.0, 89.0);
    let shifted = x * LOG2_E + ROUNDER;
    let (whole, exponent) =
        (shifted - ROUNDER, (shifted.to_bits() as i32).wrapping_sub(ROUNDER.to_bits() as i32));
    let rest = x - whole * LN_2[0] - whole * LN_2[1];
    let series = [1.0 / 5040.0, 1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0];
    // In two factors, so that each is a normal number even where the result is not.
    let power = |exponent: i32| f32::from_bits((exponent.wrapping_add(127) as u32) << 23);
    polynomial(rest, series) * power(exponent >> 1) * power(exponent.wrapping_sub(exponent >> 1))
}

/// e⁻ˣ for x ≥ 0. It stops at 10⁻²⁶, as products of smaller values would be slow subnormals.
#[inline(always)]
fn decay(x: f32) -> f32 {
    exp(if x > 60.0 { -60.0 } else { -x })
}

#[inline(always)]
pub(super) fn sigmoid(x: f32) -> f32 {
    let tail = decay(x.abs());
    (if x > 0.0 { 1.0 } else { tail }) / (1.0 + tail)
}

#[inline(always)]
pub(super) fn tanh(x: f32) -> f32 {
    let tail = decay(2.0 * x.abs());
    let near_zero =
        x * polynomial(x * x, [62.0 / 2835.0, -17.0 / 315.0, 2.0 / 15.0, -1.0 / 3.0, 1.0]);
    if x.abs() < 0.25 { near_zero } else { ((1.0 - tail) / (1.0 + tail)).copysign(x) }
}

/// By ln(1 + u) = 2·atanh(u / (2 + u)).
#[inline(always)]
pub(super) fn softplus(x: f32) -> f32 {
    let tail = decay(x.abs());
    let t = tail / (2.0 + tail);
    let square = if t < 1e-9 { 0.0 } else { t } * t;
    let series = [2.0 / 13.0, 2.0 / 11.0, 2.0 / 9.0, 2.0 / 7.0, 2.0 / 5.0, 2.0 / 3.0, 2.0];
    (if x > 0.0 { x } else { 0.0 }) + t * polynomial(square, series)
}

/// Abramowitz and Stegun's 7.1.26, and near zero the Taylor series.
#[inline(always)]
pub(super) fn erf(x: f32) -> f32 {
    let t = 1.0 / (1.0 + 0.327_591_1 * x.abs());
    let fitted = [1.061_405_4, -1.453_152_1, 1.421_413_8, -0.284_496_72, 0.254_829_6, 0.0];
    let series = [-1.0 / 1320.0, 1.0 / 216.0, -1.0 / 42.0, 0.1, -1.0 / 3.0, 1.0];
    let near_zero = std::f32::consts::FRAC_2_SQRT_PI * x * polynomial(x * x, series);
    if x.abs() < 0.55 {
        near_zero
    } else {
        (1.0 - polynomial(t, fitted) * decay(x * x)).copysign(x)
    }
}
