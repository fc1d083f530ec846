//! A window of a canvas beside the whole canvas.

use deepframe_runtime::model::Reference;
use deepframe_runtime::sample::{Bounds, Settings};
use deepframe_runtime::{
    Kernels, Method, Model, Options, Precision, Sampler, Size, Synthesis, Window,
};
use deepframe_trainer::export::model_file;
use deepframe_trainer::graph::Padding;
use ndarray::{ArrayD, s};

use crate::engines::conv_net;
use crate::support::net::Activation;
use crate::support::workspace::{Workspace, shipped};
use crate::support::{Random, card, sampler};

fn window(canvas: [usize; 2], [x, y, width, height]: [usize; 4]) -> Window {
    Window::new(canvas, [x, y], Size::new(width, height).unwrap()).unwrap()
}

fn windows_match(
    sampler: &Sampler,
    request: Synthesis,
    canvas: [usize; 2],
    windows: &[[usize; 4]],
) {
    let size = Some(Size::new(canvas[0], canvas[1]).unwrap());
    let whole = sampler.synthesize::<f32>(&Synthesis { size, ..request }).unwrap();
    for &[x, y, width, height] in windows {
        let part = sampler
            .synthesize_window::<f32>(&request, window(canvas, [x, y, width, height]))
            .unwrap();
        assert!(
            part == whole.slice(s![.., y..y + height, x..x + width, ..]).into_dyn(),
            "{x},{y} of {canvas:?}"
        );
    }
}

#[test]
fn a_window_holds_the_very_pixels_of_the_whole() {
    let model = Model::load(shipped("bricks.onnx")).unwrap();
    let request = Synthesis { seed: 3, first_chain: 2, ..Synthesis::default() };
    let sampler = Sampler::new(&model, Options::default()).unwrap();
    // So wide that even the coarsest level is cut, and with a side that does not tile.
    windows_match(
        &sampler,
        request,
        [15_990, 32],
        &[[0, 0, 9, 32], [7001, 5, 300, 7], [15_989, 31, 1, 1]],
    );
    let request = Synthesis { steps: Some(2), ..request };
    windows_match(
        &sampler,
        request,
        [1200, 1100],
        &[[1100, 0, 100, 50], [511, 513, 130, 3], [0, 0, 1200, 1100]],
    );
    for (precision, kernels) in [
        (Precision::F32, Kernels::tuned()),
        (Precision::F16, Kernels::tuned()),
        (Precision::F32, Kernels::Stock),
    ] {
        let sampler = Sampler::new(&model, Options { precision, kernels, threads: 0 }).unwrap();
        windows_match(&sampler, request, [32, 2000], &[[3, 1, 20, 40], [0, 1021, 32, 9]]);
    }
}

#[test]
fn windows_follow_large_kernels_walls_and_batches() {
    let layers = [(20, [11, 11], 1, Padding::Periodic(5)), (16, [5, 5], 1, Padding::Periodic(2))];
    let net = conv_net(1, &layers, Activation::Leaky(0.1));
    let mut card = card(1, vec![Settings { sigma: 0.5, step_size: 0.2, steps: 4, start: 1.0 }]);
    (card.reference, card.bounds) =
        (Reference::Uniform, Some(Bounds { low: vec![-1.0], high: vec![1.5] }));
    let file = model_file(&net, &[net.random_weights(&mut Random::new(4))], &card).unwrap();
    let sampler = sampler(&file, Options::default());
    let windows: Vec<_> = (0..12).map(|index| [index * 131, index, 60, 9]).collect();
    for steps in [None, Some(0)] {
        windows_match(
            &sampler,
            Synthesis { count: 2, steps, ..Synthesis::default() },
            [1501, 24],
            &windows,
        );
    }
}

#[test]
fn neighbours_on_a_huge_canvas_agree_where_they_overlap() {
    let sampler =
        Sampler::new(&Model::load(shipped("gravel.onnx")).unwrap(), Options::default()).unwrap();
    let request = Synthesis { steps: Some(2), ..Synthesis::default() };
    let part = |x, y| -> ArrayD<f32> {
        sampler.synthesize_window(&request, window([1_000_000_000; 2], [x, y, 200, 40])).unwrap()
    };
    let (left, right) = (part(999_999_650, 123_456_789), part(999_999_800, 123_456_799));
    assert_eq!(left.slice(s![.., 10.., 150.., ..]), right.slice(s![.., ..30, ..50, ..]));
    assert_ne!(left, right);

    let small = window([1_000_000; 2], [0, 0, 8, 8]);
    for (request, reason) in [
        (Synthesis { method: Some(Method::Mala), ..request }, "needs the langevin sampler"),
        (Synthesis { steps: Some(1_000_000), ..request }, "margins are too wide"),
    ] {
        assert!(
            sampler
                .synthesize_window::<f32>(&request, small)
                .unwrap_err()
                .to_string()
                .contains(reason)
        );
    }
}

#[test]
fn the_command_makes_a_window_and_refuses_a_bad_one() {
    let workspace = Workspace::new();
    let synthesize = |flags: &str| format!("runtime synthesize gravel.onnx --steps 1 {flags}");
    workspace.succeed(&synthesize("-o whole.png"));
    workspace.succeed(&synthesize("--window 500,7,12x30 -o part.png"));
    assert_eq!(workspace.image("part.png"), workspace.image("whole.png").crop_imm(500, 7, 12, 30));
    workspace.succeed(&synthesize("--size 1000001x99 --window 999990,0,11x99"));
    assert_eq!((workspace.image("out.png").width(), workspace.image("out.png").height()), (11, 99));
    for (flags, cause) in [
        ("--window 500,0,13x30", "does not lie inside the canvas of 512x512"),
        ("--window 18446744073709551615,0,8x8", "does not lie inside"),
        ("--window 0,0", "LEFT,TOP,WIDTHxHEIGHT"),
        ("--window=-1,0,8x8", "LEFT,TOP,WIDTHxHEIGHT"),
        ("--size 99999x99999 --window 0,0,16385x1", "from 1 to 16384"),
        ("--size 1000000001x8 --window 0,0,8x8", "from 1 to 1000000000"),
    ] {
        workspace.refuse(&synthesize(flags), 2, cause);
    }
}
