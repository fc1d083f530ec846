//! Whole samples on every kernel path of this CPU. These need no trainer, so they also run under emulation.

use deepframe_runtime::ndarray::{ArrayD, Axis, s};
use deepframe_runtime::sample::Energy;
use deepframe_runtime::sample::noise::Noise;
use deepframe_runtime::{
    InstructionSet, Kernels, Model, Options, Precision, Sampler, Size, Synthesis, Window,
};

fn bricks(options: Options) -> Option<Sampler> {
    Sampler::new(&Model::load("../models/bricks.onnx").unwrap(), options).ok()
}

fn normals(seed: u64, shape: &[usize]) -> ArrayD<f32> {
    let mut values = ArrayD::zeros(shape);
    Noise { seed, first_chain: 0, level: 0 }.add(0, 0.6, &mut values);
    values
}

/// Over the mean size. Unlike the mean error, it is blind to the odd unit that crosses its kink.
fn median_error(actual: &ArrayD<f32>, expected: &ArrayD<f32>) -> f32 {
    let mut errors = (actual - expected).abs().into_flat().to_vec();
    errors.sort_by(f32::total_cmp);
    errors[errors.len() / 2] / expected.abs().mean().unwrap()
}

#[test]
fn every_path_gives_stock_tracts_gradient_and_energy() {
    let [x, mean] = [1, 2].map(|seed| normals(seed, &[1, 3, 28, 36]));
    let results = |sampler: Sampler| {
        let (energy, mut gradient) = (sampler.energy(1).unwrap(), x.clone());
        energy.gradient(&x, &mean, &mut gradient).unwrap();
        (energy.energy(&x, &mean).unwrap()[0], gradient)
    };
    let stock = results(bricks(Options { kernels: Kernels::Stock, ..Options::default() }).unwrap());
    for set in InstructionSet::available() {
        for (precision, tolerance) in [
            (Precision::F32, 1e-5),
            (Precision::F16, if set == InstructionSet::Neon { 2e-2 } else { 1e-2 }),
            (Precision::I16, 1e-3),
        ] {
            let Some(sampler) =
                bricks(Options { kernels: Kernels::Tuned(set), precision, threads: 1 })
            else {
                assert_eq!(precision, Precision::I16);
                continue;
            };
            let (energy, gradient) = results(sampler);
            let errors = [median_error(&gradient, &stock.1), (energy / stock.0 - 1.0).abs() as f32];
            assert!(
                errors.iter().all(|&error| error < tolerance),
                "{set} in {precision}: {errors:?}"
            );
        }
    }
}

#[test]
fn a_sample_has_the_colour_and_contrast_of_stock_tracts_in_every_precision() {
    let request =
        Synthesis { size: Some(Size::new(32, 32).unwrap()), seed: 5, ..Synthesis::default() };
    let statistics = |options| {
        let pixels = bricks(options).unwrap().synthesize::<f32>(&request).unwrap();
        let pixels = pixels.into_shape_with_order([1024, 3]).unwrap();
        [pixels.mean_axis(Axis(0)).unwrap(), pixels.std_axis(Axis(0), 0.0)]
    };
    let stock = statistics(Options { kernels: Kernels::Stock, ..Options::default() });
    for precision in [Precision::Auto, Precision::F16] {
        for (ours, stock) in
            statistics(Options { precision, ..Options::default() }).iter().zip(&stock)
        {
            assert!(
                (ours - stock).iter().all(|gap| gap.abs() < 0.02),
                "{precision}: {ours} for {stock}"
            );
        }
    }
}

#[test]
fn threads_and_windows_change_no_bit() {
    let request = Synthesis {
        size: Some(Size::new(544, 32).unwrap()),
        steps: Some(1),
        ..Synthesis::default()
    };
    let sampler = |threads| {
        bricks(Options { threads, precision: Precision::F16, ..Options::default() }).unwrap()
    };
    let whole = sampler(1).synthesize::<f32>(&request).unwrap();
    let window = Window::new([544, 32], [150, 3], Size::new(20, 9).unwrap()).unwrap();
    let part = sampler(3).synthesize_window::<f32>(&request, window).unwrap();
    assert_eq!(part, whole.slice(s![.., 3..12, 150..170, ..]).into_dyn());
}

/// Each part of a canvas may come from another kind of machine.
#[test]
fn noise_has_the_same_bits_on_every_cpu() {
    let hash = normals(7, &[1, 2, 3, 301])
        .fold(0_u64, |hash, value| hash.wrapping_mul(31).wrapping_add(value.to_bits().into()));
    assert_eq!(hash, 11_358_353_349_081_563_723);
}
