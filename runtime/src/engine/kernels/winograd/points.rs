//! Toom–Cook in one dimension: `n` products give `n − taps + 1` outputs of a correlation.
//!
//! With M(x) = ∏(x − p) over the finite points p, an input line is weighted by the coefficients of
//! M(x)/(x − p), and for the point at infinity by those of M(x).

use crate::engine::kernels::simd::Vector;

pub(super) const MOST_POINTS: usize = 8;
/// `n` points are the first `n − 1` of these, and infinity.
const FINITE: [f32; MOST_POINTS - 1] = [0.0, 1.0, -1.0, 2.0, -2.0, 0.5, -0.5];

/// The share of one of a kernel's `taps` in its value at `point`, of `n`.
pub(super) fn kernel_share(n: usize, point: usize, taps: usize, tap: usize) -> f32 {
    if point == n - 1 {
        return f32::from(tap == taps - 1);
    }
    let at = FINITE[point];
    let slope: f32 = FINITE[..n - 1].iter().filter(|&&p| p != at).map(|p| at - p).product();
    at.powi(tap as i32) / slope
}

#[inline(always)]
fn plus<V: Vector>(a: V, factor: f32, b: V) -> V {
    a.add_product(V::splat(factor), b)
}

/// The first `N` inputs of a line, at `N` points.
#[inline(always)]
pub(super) fn to_points<V: Vector, const N: usize>(line: [V; N]) -> [V; N] {
    let mut d = [line[0]; MOST_POINTS];
    d[..N].copy_from_slice(&line);
    let mut at = d;
    match N {
        4 => at[..4].copy_from_slice(&[
            d[2].sub(d[0]),
            d[1].add(d[2]),
            d[2].sub(d[1]),
            d[3].sub(d[1]),
        ]),
        5 => {
            at[3] = d[3].sub(d[1]);
            at[0] = plus(at[3], 2.0, d[0].sub(d[2]));
            at[1] = plus(d[3].sub(d[2]), -2.0, d[1]);
            at[2] = plus(plus(d[3], -3.0, d[2]), 2.0, d[1]);
            at[4] = plus(d[4].sub(d[2]), -2.0, at[3]);
        }
        6 => {
            at[0] = plus(plus(d[4], -5.0, d[2]), 4.0, d[0]);
            let (even, odd) = (plus(d[4], -4.0, d[2]), plus(d[3], -4.0, d[1]));
            (at[1], at[2]) = (even.add(odd), even.sub(odd));
            let (even, odd) = (d[4].sub(d[2]), d[3].sub(d[1]));
            (at[3], at[4]) = (plus(even, 2.0, odd), plus(even, -2.0, odd));
            at[5] = plus(plus(d[5], -5.0, d[3]), 4.0, d[1]);
        }
        _ => {
            at[0] = plus(d[6].sub(d[0]), 5.25, d[2].sub(d[4]));
            let even = plus(d[6].add(d[2]), -4.25, d[4]);
            let odd = plus(d[5].add(d[1]), -4.25, d[3]);
            (at[1], at[2]) = (even.add(odd), even.sub(odd));
            let even = plus(plus(d[6], -1.25, d[4]), 0.25, d[2]);
            let odd = plus(plus(d[5], -1.25, d[3]), 0.25, d[1]);
            (at[3], at[4]) = (plus(even, 2.0, odd), plus(even, -2.0, odd));
            let even = plus(plus(d[6], -5.0, d[4]), 4.0, d[2]);
            let odd = plus(plus(d[5], -5.0, d[3]), 4.0, d[1]);
            (at[5], at[6]) = (plus(even, 0.5, odd), plus(even, -0.5, odd));
            at[7] = plus(d[7].sub(d[1]), 5.25, d[3].sub(d[5]));
        }
    }
    let mut points = line;
    points.copy_from_slice(&at[..N]);
    points
}

/// Output j is Σ pʲ · product(p). The last output also has the product at infinity.
#[inline(always)]
pub(super) fn from_points<V: Vector, const N: usize, const M: usize>(products: [V; N]) -> [V; M] {
    // Opposite points share their even powers, and their odd ones but for the sign.
    let mut parts = [[products[N - 2]; 2]; MOST_POINTS / 2];
    for pair in 0..(N - 2) / 2 {
        let (a, b) = (products[2 * pair + 1], products[2 * pair + 2]);
        parts[pair] = [a.add(b), a.sub(b)];
    }
    let mut outputs = [products[0]; M];
    let mut powers = [1.0; MOST_POINTS / 2];
    for (j, output) in outputs.iter_mut().enumerate() {
        *output = if j == 0 { output.add(parts[0][0]) } else { parts[0][j % 2] };
        for pair in 1..(N - 1) / 2 {
            *output = plus(*output, powers[pair], parts[pair][j % 2]);
            powers[pair] *= FINITE[2 * pair + 1];
        }
    }
    outputs[M - 1] = outputs[M - 1].add(products[N - 1]);
    outputs
}
