//! ONNX Runtime, stock tract and tuned tract on one file, and the trainer's chain beside the runtime's.

use deepframe_runtime::sample::Energy;
use deepframe_runtime::sample::noise::{Noise, Stream};
use deepframe_runtime::sample::pyramid::coarse_to_fine;
use deepframe_runtime::{
    InstructionSet, Kernels, Model, Options, Precision, Sampler, Size, Synthesis,
};
use deepframe_trainer::export::{model_file, with_half_weights};
use deepframe_trainer::graph::{Convolution, Onnx, Padding};
use deepframe_trainer::learn::{Ascent, ChainRunner, Family, Rule, step_graph};
use deepframe_trainer::network::{Network, Texture};
use deepframe_trainer::session::Buffer;
use half::f16;
use ndarray::{ArrayD, Axis, s};

use crate::support::net::{Activation, Layer, Net};
use crate::support::workspace::shipped;
use crate::support::{Random, card, largest, level, onnx_runtime, relative_error, sampler};

fn every_kernel_path() -> impl Iterator<Item = Kernels> {
    InstructionSet::available().map(Kernels::Tuned).chain([Kernels::Stock])
}

/// Calls `compare(ours, ONNX Runtime's)` on each path's gradient, and checks its energy.
fn against_onnx_runtime(
    file: &[u8],
    level: usize,
    [x, mean]: [&ArrayD<f32>; 2],
    compare: impl Fn(&ArrayD<f32>, &ArrayD<f32>) -> bool,
) {
    let inputs = [x.clone().into(), mean.clone().into(), Buffer::index(level)];
    let outputs = onnx_runtime(&Onnx::from_bytes(file).unwrap()).run(&inputs).unwrap();
    let [energies, gradient] = [0, 1].map(|output| outputs[output].to_array().unwrap());
    for kernels in every_kernel_path() {
        let sampler = sampler(file, Options { kernels, ..Options::default() });
        let (ours, mut our_gradient) = (sampler.energy(level).unwrap(), x * f32::NAN);
        ours.gradient(x, mean, &mut our_gradient).unwrap();
        assert!(compare(&our_gradient, &gradient), "{kernels} gradient on {:?}", x.shape());
        let our_energies = ours.energy(x, mean).unwrap();
        assert_eq!(our_energies.len(), energies.len());
        for (ours, &theirs) in our_energies.iter().zip(&energies) {
            assert!(
                (ours / f64::from(theirs) - 1.0).abs() < 1e-4,
                "{kernels} on {:?}: {ours} for {theirs}",
                x.shape()
            );
        }
    }
}

/// On multiples of 1/4 each layer's sums lie on a grid, and its bias puts zero between two points
/// of that. So no engine rounds a unit across its kink, and every single value has to agree.
fn agree_everywhere(net: &Net, shape: &[usize]) {
    let mut random = Random::new(shape.iter().sum::<usize>() as u64);
    let coarse = |values: &ArrayD<f32>| (values * 4.0).round() / 4.0;
    let mut weights: Vec<_> = net.random_weights(&mut random).iter().map(coarse).collect();
    for (layer, bias) in (0..).zip(weights.iter_mut().skip(1).step_by(3)) {
        *bias += 0.5_f32.powi(5 + 4 * layer);
    }
    let [x, mean] = [1.0, 3.0].map(|deviation| coarse(&random.normals(shape, deviation)));
    let file = net.export(&weights, level(net.sigma));
    against_onnx_runtime(&file, 0, [&x, &mean], |ours, theirs| {
        largest(&(ours - theirs)) < 1e-5 * largest(theirs)
    });
}

pub fn conv_net(
    channels: usize,
    layers: &[(usize, [usize; 2], usize, Padding)],
    activation: Activation,
) -> Net {
    let layer = |&(units, kernel, stride, padding)| Layer {
        units,
        conv: Some((kernel, Convolution { stride, padding })),
    };
    Net {
        channels,
        sides: None,
        layers: layers.iter().map(layer).collect(),
        activation,
        sigma: 0.5,
    }
}

#[test]
fn tiles_give_what_the_whole_canvas_gives() {
    let wrap = Padding::Periodic(1);
    let net = conv_net(
        3,
        &[(16, [3, 3], 1, wrap), (32, [4, 4], 2, wrap), (7, [4, 4], 2, wrap)],
        Activation::Leaky(0.5),
    );
    // One tile, several, uneven ones, and sides that the stride does not divide.
    for shape in [
        [2, 3, 4, 8],
        [1, 3, 136, 260],
        [3, 3, 12, 520],
        [1, 3, 9, 11],
        [1, 3, 301, 22],
        [1, 3, 180, 275],
    ] {
        agree_everywhere(&net, &shape);
    }
}

#[test]
fn halos_follow_other_kernels_and_strides() {
    let layers = [
        (4, [5, 5], 1, Padding::Periodic(2)),
        (3, [5, 3], 3, Padding::Periodic(1)),
        (8, [1, 1], 1, Padding::Zeros(0)),
    ];
    for activation in [Activation::Leaky(0.0), Activation::Tanh] {
        for shape in [[1, 2, 141, 9], [1, 2, 10, 290]] {
            agree_everywhere(&conv_net(2, &layers, activation), &shape);
        }
    }
}

#[test]
fn graphs_that_cannot_be_tiled_run_whole() {
    let layers = [(9, [3, 5], 2, Padding::Zeros(2)), (2, [4, 2], 3, Padding::Zeros(0))];
    let zero_padded = conv_net(1, &layers, Activation::Leaky(0.5));
    agree_everywhere(&zero_padded, &[2, 1, 23, 150]);
    agree_everywhere(&Net { sides: Some([14, 9]), ..zero_padded }, &[3, 1, 14, 9]);
    agree_everywhere(
        &conv_net(2, &[(4, [2, 2], 1, Padding::Periodic(1))], Activation::Identity),
        &[1, 2, 6, 7],
    );
    agree_everywhere(&Net::dense(3, &[7, 4], Activation::Leaky(0.5), 2.0), &[5, 3]);
}

#[test]
fn every_level_of_a_trained_model_agrees() {
    let file = std::fs::read(shipped("bricks.onnx")).unwrap();
    let mut random = Random::new(1);
    for level in 0..Model::from_bytes(&file).unwrap().card().levels.len() {
        let [x, mean] = [(); 2].map(|()| random.normals(&[2, 3, 136, 200], 0.6));
        // Rounding may put a unit on the other side of its kink, which moves a few values.
        // The images are large enough that no single unit decides the result.
        against_onnx_runtime(&file, level, [&x, &mean], |ours, theirs| {
            relative_error(ours, theirs) < 2e-3
        });
    }
}

fn texture_chains(levels: usize) -> Vec<deepframe_runtime::sample::Settings> {
    let recipe = Family::Texture.recipe(Rule::ShortRun, Ascent::Adam);
    (0..levels).map(|level| recipe.chain_at(level)).collect()
}

fn untrained_texture(levels: usize) -> (Texture, Vec<Vec<ArrayD<f32>>>, Vec<u8>) {
    let network = Texture { channels: 3, architecture: Texture::DEFAULT };
    let draw = |level: u64| {
        (0..).zip(network.parameters()).map(|(i, p)| p.draw(Stream::new(level).split(i))).collect()
    };
    let weights: Vec<Vec<_>> = (0..levels as u64).map(draw).collect();
    let file = model_file(&network, &weights, &card(3, texture_chains(levels))).unwrap();
    (network, weights, file)
}

fn request(width: usize, height: usize) -> Synthesis {
    Synthesis { size: Some(Size::new(width, height).unwrap()), seed: 9, ..Synthesis::default() }
}

#[test]
fn the_trainers_chain_is_the_runtimes() {
    let (network, weights, file) = untrained_texture(3);
    let levels = texture_chains(3);
    let mut runner = ChainRunner(onnx_runtime(&step_graph(&network, levels[0].into()).unwrap()));
    let trainers = coarse_to_fine(&[2, 3, 32, 48], 3, |level, mean| {
        let weights: Vec<Buffer> = weights[level].iter().cloned().map(Buffer::from).collect();
        runner
            .run(
                &weights,
                None,
                &mean,
                levels[level].into(),
                Noise { seed: 9, first_chain: 5, level },
            )?
            .states
            .to_array()
    });
    let trainers = trainers.unwrap().permuted_axes(vec![0, 2, 3, 1]);
    let sampler = sampler(&file, Options { precision: Precision::F32, ..Options::default() });
    let runtimes = |first_chain| {
        sampler.synthesize(&Synthesis { count: 2, first_chain, ..request(48, 32) }).unwrap()
    };
    let (same, other) =
        (relative_error(&runtimes(5), &trainers), relative_error(&runtimes(6), &trainers));
    assert!(same < 5e-3 && other > 0.1, "{same} for the same chains, {other} for others");
}

/// Over the mean size. It is blind to the odd unit that crosses its kink.
fn median_error(actual: &ArrayD<f32>, expected: &ArrayD<f32>) -> f32 {
    let mut errors = (actual - expected).abs().into_flat().to_vec();
    errors.sort_by(f32::total_cmp);
    errors[errors.len() / 2] / expected.abs().mean().unwrap()
}

#[test]
fn f16_differs_from_f32_and_by_little() {
    let (_, _, file) = untrained_texture(1);
    let halved = with_half_weights(&file).unwrap();
    let [x, mean] = [1, 2].map(|seed| Random::new(seed).normals(&[1, 3, 32, 40], 0.5));
    let gradient = |file: &[u8], precision, kernels| {
        let (sampler, mut gradient) =
            (sampler(file, Options { precision, kernels, threads: 1 }), x.clone());
        sampler.energy(0).unwrap().gradient(&x, &mean, &mut gradient).unwrap();
        gradient
    };
    // Most values move by a few roundings. A unit in a few thousand crosses its kink as well,
    // which costs the square root of that share overall.
    let differs_by_little = |half: &ArrayD<f32>, single: &ArrayD<f32>| {
        let median = median_error(half, single);
        let overall = relative_error(half, single);
        assert!((1e-5..1e-3).contains(&median) && overall < 0.03, "{median}, {overall}");
    };
    // ARM's own f16 sums round more. `runtime/tests/sampling.rs` bounds those.
    for kernels in every_kernel_path().filter(|&path| path != Kernels::Tuned(InstructionSet::Neon))
    {
        let half = gradient(&file, Precision::F16, kernels);
        differs_by_little(&half, &gradient(&file, Precision::F32, kernels));
        // Weights are rounded just as the export rounds them, and activations are rounded too.
        assert_eq!(half, gradient(&halved, Precision::F16, kernels));
        differs_by_little(&half, &gradient(&halved, Precision::F32, kernels));
        // Both round at the same places, so they are far closer to each other than to f32.
        let stock = gradient(&file, Precision::F16, Kernels::Stock);
        let [median, overall] = [median_error, relative_error].map(|error| error(&half, &stock));
        assert!(median < 2e-5 && overall < 1e-2, "{kernels}: {median}, {overall}");
    }
}

#[test]
fn i16_differs_from_f32_by_little_and_auto_takes_it_only_for_langevin_steps() {
    let (_, _, file) = untrained_texture(1);
    let [x, mean] = [1, 2].map(|seed| Random::new(seed).normals(&[1, 3, 64, 72], 0.5));
    let model = Model::from_bytes(&file).unwrap();
    for kernels in every_kernel_path() {
        let options = |precision| Options { precision, kernels, threads: 1 };
        let results = |precision| {
            let (sampler, mut gradient) =
                (Sampler::new(&model, options(precision)).unwrap(), x.clone());
            sampler.energy(0).unwrap().gradient(&x, &mean, &mut gradient).unwrap();
            (gradient, sampler.synthesize::<f32>(&request(72, 64)).unwrap())
        };
        let [auto, single] = [Precision::Auto, Precision::F32].map(results);
        assert_eq!(auto.0, single.0);
        assert_eq!(auto.1, results(options(Precision::Auto).for_langevin().precision).1);
        if let Err(error) = Sampler::new(&model, options(Precision::I16)) {
            assert!(error.to_string().contains("have no i16 products") && auto.1 == single.1);
            continue;
        }
        let short = results(Precision::I16).0;
        let median = median_error(&short, &single.0);
        let overall = relative_error(&short, &single.0);
        assert!((1e-5..1e-3).contains(&median) && overall < 0.03, "{kernels}: {median}, {overall}");
    }
}

#[test]
fn one_seed_gives_the_same_bytes_at_any_thread_count() {
    let model = Model::load(shipped("gravel.onnx")).unwrap();
    for (precision, kernels) in [
        (Precision::Auto, Kernels::tuned()),
        (Precision::F32, Kernels::tuned()),
        (Precision::F16, Kernels::tuned()),
        (Precision::F32, Kernels::Stock),
    ] {
        let sample = |threads| {
            let sampler = Sampler::new(&model, Options { threads, precision, kernels }).unwrap();
            let sample = sampler.synthesize::<f32>(&request(400, 48)).unwrap();
            (sampler.score(sample.view()).unwrap(), sample)
        };
        assert!(sample(1) == sample(3));
    }
}

#[test]
fn a_sample_depends_on_its_number_and_not_on_its_batch_or_type() {
    let sampler = sampler(&untrained_texture(2).2, Options::default());
    let batch = sampler.synthesize::<f32>(&Synthesis { count: 3, ..request(24, 16) }).unwrap();
    let last = sampler.synthesize::<f16>(&Synthesis { first_chain: 2, ..request(24, 16) }).unwrap();
    assert_eq!(last.index_axis(Axis(0), 0), batch.index_axis(Axis(0), 2).mapv(f16::from_f32));
    let cut = sampler.synthesize::<f32>(&request(21, 9)).unwrap();
    assert_eq!(cut, batch.slice(s![..1, ..9, ..21, ..]).into_dyn());
}

#[test]
fn images_that_run_in_blocks_do_not_depend_on_their_batch_or_the_threads() {
    let layers = [(16, [3, 3], 1, Padding::Zeros(1)), (32, [4, 4], 2, Padding::Zeros(1))];
    let net = Net { sides: Some([20, 12]), ..conv_net(2, &layers, Activation::Tanh) };
    let chain = deepframe_runtime::sample::Settings { steps: 3, ..level(net.sigma) };
    let file = net.export(&net.random_weights(&mut Random::new(2)), chain);
    let sample = |threads, first_chain, count| {
        let request = Synthesis { first_chain, count, ..Synthesis::default() };
        sampler(&file, Options { threads, ..Options::default() })
            .synthesize::<f32>(&request)
            .unwrap()
    };
    let all = sample(1, 0, 21);
    assert_eq!(all, sample(3, 0, 21));
    assert_eq!(all.slice(s![17..18, .., .., ..]).into_dyn(), sample(3, 17, 1));
}

#[test]
fn weights_that_are_not_finite_are_never_exported() {
    let (network, mut weights, _) = untrained_texture(1);
    let card = card(3, vec![level(1.0)]);
    weights[0][1][[0]] = 1e6;
    let file = model_file(&network, &weights, &card).unwrap();
    assert_eq!(
        with_half_weights(&file).unwrap_err().to_string(),
        "the weights \"bias0\" are too large for f16"
    );
    for bad in [f32::NAN, f32::INFINITY] {
        weights[0][1][[0]] = bad;
        let error = model_file(&network, &weights, &card).unwrap_err();
        assert_eq!(error.to_string(), "tensor \"bias0\" holds values that are not finite");
    }
}
