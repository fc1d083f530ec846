//! FRAME's fixed filters: intensity, Laplacians of Gaussians, Gabors and differences. Each has unit norm.

use std::f32::consts::TAU;

use ndarray::{Array2, arr2, s};

/// A square filter with an odd side.
#[derive(Clone, Debug)]
pub(super) struct Filter {
    pub name: String,
    pub taps: Array2<f32>,
}

/// Twenty-three filters.
pub(super) fn full(side: usize) -> Vec<Filter> {
    let mut filters = isotropic(side);
    for wavelength in [4.0, 8.0] {
        for degrees in [0.0_f32, 45.0, 90.0, 135.0] {
            let (down, across) = degrees.to_radians().sin_cos();
            for (parity, phase) in [("even", 0.0), ("odd", TAU / 4.0)] {
                let wave =
                    |y: f32, x: f32| (TAU * (x * across + y * down) / wavelength - phase).cos();
                filters.push(windowed(
                    format!("Gabor {wavelength}, {degrees}°, {parity}"),
                    side,
                    0.4 * wavelength,
                    wave,
                ));
            }
        }
    }
    // Nothing else sees the finest stripes and checks, and the reference is full of them.
    let differences = [
        ("step across", [[-1.0, 1.0], [0.0, 0.0]]),
        ("step down", [[-1.0, 0.0], [1.0, 0.0]]),
        ("check", [[1.0, -1.0], [-1.0, 1.0]]),
    ];
    filters.extend(differences.map(|(name, corner)| {
        let (mut taps, corner) = (Array2::zeros((side, side)), arr2::<f32, 2>(&corner));
        let centre = side / 2..side / 2 + 2;
        taps.slice_mut(s![centre.clone(), centre]).assign(&(&corner / corner.powi(2).sum().sqrt()));
        Filter { name: name.into(), taps }
    }));
    filters
}

/// The first four, which have no direction.
pub(super) fn isotropic(side: usize) -> Vec<Filter> {
    let taps = Array2::from_shape_fn((side, side), |at| f32::from(at == (side / 2, side / 2)));
    let laplacian = |scale: f32| {
        windowed(format!("Laplacian {scale}"), side, scale, |y, x| {
            2.0 - (x * x + y * y) / (scale * scale)
        })
    };
    [Filter { name: "intensity".into(), taps }]
        .into_iter()
        .chain([0.7, 1.4, 2.5].map(laplacian))
        .collect()
}

/// `wave` under a Gaussian window of deviation `scale`, made blind to a constant image.
fn windowed(name: String, side: usize, scale: f32, wave: impl Fn(f32, f32) -> f32) -> Filter {
    let offset = |index: usize| index as f32 - (side / 2) as f32;
    let grid = |value: &dyn Fn(f32, f32) -> f32| {
        Array2::from_shape_fn((side, side), |(y, x)| value(offset(y), offset(x)))
    };
    let window = grid(&|y, x| (-(x * x + y * y) / (2.0 * scale * scale)).exp());
    let taps = grid(&wave) * &window;
    let taps = &taps - &window * (taps.sum() / window.sum());
    Filter { name, taps: &taps / taps.powi(2).sum().sqrt() }
}
