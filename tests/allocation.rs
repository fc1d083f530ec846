//! Once it is under way, a Langevin step of any built-in family allocates nothing.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use deepframe_runtime::sample::langevin::Chains;
use deepframe_runtime::sample::noise::{Noise, Stream};
use deepframe_runtime::sample::{Bounds, Process, Settings};
use deepframe_runtime::{Options, Precision};
use deepframe_trainer::export::model_file;
use deepframe_trainer::network::{
    Activation, Adapted, Architecture, Frame, FrameObject, Mlp, Network, Object, Texture,
};
use ndarray::{Array3, ArrayD};

#[allow(dead_code)]
#[path = "suite/support/mod.rs"]
mod support;

static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);
/// Threads of other pools allocate as they start and end, whenever that is.
static WATCHED_POOL: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static POOL: Cell<usize> = const { Cell::new(usize::MAX) };
}

struct Counting;

// SAFETY: the system's allocator does all the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.fetch_add((POOL.get() == WATCHED_POOL.load(Relaxed)).into(), Relaxed);
        // SAFETY: the contract is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(memory, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// The allocations in each of `steps`.
fn allocations(
    network: &dyn Network,
    shape: &[usize],
    options: Options,
    steps: usize,
) -> Vec<usize> {
    let settings = Settings { sigma: 1.0, step_size: 0.01, steps: 1, start: 1.0 };
    let weights =
        network.parameters().iter().map(|parameter| parameter.draw(Stream::new(1))).collect();
    let file = model_file(network, &[weights], &support::card(shape[1], vec![settings])).unwrap();
    let (sampler, bounds) = (
        support::sampler(&file, options),
        Bounds { low: vec![-2.0; shape[1]], high: vec![2.0; shape[1]] },
    );
    let pool = rayon::ThreadPoolBuilder::new().num_threads(options.threads);
    let number = WATCHED_POOL.fetch_add(1, Relaxed) + 1;
    let pool = pool.start_handler(move |_| POOL.set(number)).build().unwrap();
    pool.install(|| {
        let (energy, process) =
            (sampler.energy(0).unwrap(), Process { bounds: Some(&bounds), ..settings.into() });
        let noise = Noise { seed: 0, first_chain: 0, level: 0 };
        let mut chains = Chains::start(ArrayD::zeros(shape), process, noise).unwrap();
        let step = |_| {
            let before = ALLOCATIONS.load(Relaxed);
            chains.step(&energy).unwrap();
            ALLOCATIONS.load(Relaxed) - before
        };
        (0..steps).map(step).collect()
    })
}

#[test]
fn a_step_allocates_nothing() {
    let photo = Array3::from_shape_fn([3, 40, 40], |(c, y, x)| ((c + y * x) as f32).sin());
    let object =
        Object { shape: [3, 12, 9], architecture: Architecture { depth: 2, ..Mlp::DEFAULT } };
    let centre = Some(ArrayD::ones(vec![1, 3, 12, 9]));
    let mut cases: Vec<(Box<dyn Network>, Vec<usize>)> = vec![
        (Box::new(Texture { channels: 3, architecture: Texture::DEFAULT }), vec![1, 3, 24, 140]),
        (
            Box::new(Frame::new(photo.view(), &support::card(3, Vec::new()).units.to_data)),
            vec![1, 3, 40, 40],
        ),
        (
            Box::new(Adapted { centre, moves_reference: true, ..Adapted::new(object) }),
            vec![20, 3, 12, 9],
        ),
        (Box::new(FrameObject::new([1, 9, 9])), vec![3, 1, 9, 9]),
    ];
    for activation in [Activation::Silu, Activation::Gelu, Activation::Tanh, Activation::Softplus] {
        let architecture = Architecture { activation, ..Mlp::DEFAULT };
        cases.push((Box::new(Mlp { columns: 5, architecture }), vec![200, 5]));
    }
    for (network, shape) in &cases {
        for precision in
            [Precision::F32, Precision::F16, Options::default().for_langevin().precision]
        {
            let counts = allocations(
                &**network,
                shape,
                Options { precision, threads: 1, ..Options::default() },
                4,
            );
            assert!(counts[0] > 0 && counts[1..] == [0; 3], "{shape:?} in {precision}: {counts:?}");
        }
        // Another thread gets its buffers in whichever steps it first helps with each layer.
        let counts =
            allocations(&**network, shape, Options { threads: 2, ..Options::default() }, 100);
        assert!(counts.iter().filter(|&&count| count > 0).count() < 20, "{shape:?}: {counts:?}");
    }
}
