//! MALA, jumps and the uniform reference against exact answers, and the trainer's against the runtime's.

use deepframe_runtime::model::{Card, Reference};
use deepframe_runtime::sample::noise::Noise;
use deepframe_runtime::sample::{Bounds, Component, Mixture, Process, Settings, mala};
use deepframe_runtime::{Method, Options, Samples, Status, Synthesis};
use deepframe_trainer::export::model_file;
use deepframe_trainer::graph::{Dim, Value};
use deepframe_trainer::learn::{ChainRunner, step_graph, sweep_graph};
use deepframe_trainer::network::{Network, Parameter, batch_of};
use ndarray::{ArrayD, Axis, arr2};

use crate::support::{card, onnx_runtime, relative_error, sampler};

/// F(x) = formula(Σx), with no weights.
struct OfSum(usize, for<'g> fn(Value<'g>) -> Value<'g>);

impl Network for OfSum {
    fn state_shape(&self) -> Vec<Dim> {
        batch_of(&[self.0])
    }

    fn parameters(&self) -> Vec<Parameter> {
        Vec::new()
    }

    fn score<'g>(&self, x: Value<'g>, _: &[Value<'g>]) -> Value<'g> {
        self.1(x.sum_items())
    }
}

impl OfSum {
    fn file(&self, process: Process) -> Vec<u8> {
        let card = Card {
            reference: if process.bounds.is_some() {
                Reference::Uniform
            } else {
                Reference::Gaussian
            },
            bounds: process.bounds.cloned(),
            jumps: process.jumps.cloned(),
            ..card(self.0, vec![process.settings])
        };
        model_file(self, &[Vec::new()], &card).unwrap()
    }

    fn sample(&self, process: Process, method: Method, count: usize) -> Samples<f32> {
        let request = Synthesis {
            count,
            method: Some(method),
            steps: Some(process.settings.steps),
            ..Synthesis::default()
        };
        sampler(&self.file(process), Options::default()).sample(&request).unwrap()
    }
}

fn chain(step_size: f32, steps: u32) -> Process<'static> {
    Settings { sigma: 1.0, step_size, steps, start: 1.0 }.into()
}

/// N(−2, I) and N(2, I) in ten dimensions, weighted 1 to 3: e^F = e^(−2Σx) + 3·e^(2Σx).
const TWO_MODES: OfSum = OfSum(10, |sum| (sum * 4.0 + 3_f32.ln()).softplus() - sum * 2.0);

/// Its weights are the wrong way round, and its means and widths are off.
fn wrong_guess() -> Mixture {
    let component = |weight, centre| Component {
        weight,
        mean: vec![centre; 10],
        factor: (0..10).map(|row| [vec![0.02; row], vec![1.1]].concat()).collect(),
    };
    Mixture(vec![component(0.7, -1.9), component(0.3, 2.1)])
}

#[test]
fn mala_has_no_bias_and_tunes_a_step_that_is_far_off() {
    for step_size in [0.01, 1.9] {
        let Samples { data, diagnostics } =
            OfSum(8, |sum| sum * 0.5).sample(chain(step_size, 120), Method::Mala, 5000);
        let error = (data.len() as f32).sqrt().recip();
        assert!((data.mean().unwrap() - 0.5).abs() < 4.0 * error);
        assert!((data.var(1.0) - 1.0).abs() < 4.0 * 2_f32.sqrt() * error, "{}", data.var(1.0));
        let found = diagnostics[0];
        assert!(
            (found.acceptance.unwrap() - 0.574).abs() < 0.05 && found.r_hat.unwrap() < 1.15,
            "{found:?}"
        );
        assert!(
            (0.05..0.6).contains(&(found.effective_size.unwrap() / found.draws as f64)),
            "{found:?}"
        );
    }
}

#[test]
fn jumps_weight_separated_modes_by_the_energy_and_not_by_the_proposal() {
    let (jumps, count) = (wrong_guess(), 4000);
    let share = |samples: &Samples<f32>| {
        samples.data.sum_axis(Axis(1)).iter().filter(|&&sum| sum > 0.0).count() as f32
            / count as f32
    };
    let with =
        TWO_MODES.sample(Process { jumps: Some(&jumps), ..chain(0.5, 60) }, Method::Mala, count);
    assert!((share(&with) - 0.75).abs() < 0.025, "{}", share(&with));
    assert!(with.diagnostics[0].r_hat.unwrap() < 1.2, "{:?}", with.diagnostics);
    // Without them a chain keeps the mode that it falls into, and R-hat says so.
    let without = TWO_MODES.sample(chain(0.5, 60), Method::Mala, count);
    assert!(share(&without) < 0.6 && without.diagnostics[0].r_hat.unwrap() > 1.5);
}

#[test]
fn a_steep_score_holds_states_at_the_wall() {
    let bounds = Bounds { low: vec![0.0], high: vec![1.0] };
    // A step drifts by 0.4 and has noise of 0.01.
    let process = Process { bounds: Some(&bounds), ..chain(0.01, 10) };
    let rows = OfSum(1, |sum| sum * 8000.0).sample(process, Method::Langevin, 200).data;
    assert!(rows.iter().all(|x| (0.95..=1.0).contains(x)), "{rows}");
}

#[test]
fn a_linear_score_on_a_uniform_reference_is_a_cut_exponential() {
    let (network, bounds) =
        (OfSum(2, |sum| sum * 1.5), Bounds { low: vec![0.0, -1.0], high: vec![1.0, 1.0] });
    for (method, chain) in [(Method::Mala, chain(0.3, 200)), (Method::Langevin, chain(0.08, 1000))]
    {
        let rows = network.sample(Process { bounds: Some(&bounds), ..chain }, method, 4000).data;
        for (column, (low, high)) in rows.columns().into_iter().zip([(0.0_f32, 1.0), (-1.0, 1.0)]) {
            let expected = low + (high - low) / (1.0 - (-1.5 * (high - low)).exp()) - 1.0 / 1.5;
            assert!(column.iter().all(|x| (low..=high).contains(x)));
            assert!(
                (column.mean().unwrap() - expected).abs() < 4.0 * column.std(1.0) / 4000_f32.sqrt(),
                "{method:?}"
            );
        }
    }
    // The minimum is the corner, where the gradient is not zero.
    let sampler = sampler(
        &network.file(Process { bounds: Some(&bounds), ..chain(0.1, 1) }),
        Options::default(),
    );
    let inputs = arr2(&[[0.5_f32, 0.0], [-3.0, 0.0]]).into_dyn();
    let recalled = sampler.recall(inputs.view(), 100).unwrap();
    assert!(recalled.data.iter().all(|x| (x - 1.0).abs() < 1e-5));
    assert!(recalled.descents.iter().all(|descent| descent.status == Status::FixedPoint));
    let scores = sampler.score(inputs.view()).unwrap();
    assert_eq!(
        (scores[0].energy, scores[0].residual, scores[1].energy),
        (-0.75, None, f64::INFINITY)
    );
}

#[test]
fn a_row_is_the_same_whatever_the_count() {
    let jumps = wrong_guess();
    let rows = |count| {
        TWO_MODES
            .sample(Process { jumps: Some(&jumps), ..chain(0.5, 20) }, Method::Mala, count)
            .data
    };
    assert_eq!(rows(200).slice_axis(Axis(0), (..3).into()), rows(3));
}

#[test]
fn the_trainers_sweeps_and_reflections_are_the_runtimes() {
    let (jumps, bounds) = (wrong_guess(), Bounds { low: vec![-4.0; 10], high: vec![3.5; 10] });
    let (noise, mean) = (Noise { seed: 0, first_chain: 0, level: 0 }, ArrayD::zeros(vec![200, 10]));
    let trainers = |graph, process| {
        ChainRunner(onnx_runtime(&graph)).run(&[], None, &mean, process, noise).unwrap()
    };
    for bounds in [None, Some(&bounds)] {
        let process = Process { jumps: Some(&jumps), bounds, ..chain(0.8, 6) };
        let sampler = sampler(&TWO_MODES.file(process), Options::default());
        let energy = sampler.energy(0).unwrap();
        let mut chains = mala::Chains::start(&energy, mean.clone(), process, noise).unwrap();
        (0..6).for_each(|_| drop(chains.sweep().unwrap()));
        let end = trainers(sweep_graph(&TWO_MODES, process, &jumps).unwrap(), process);
        assert!(relative_error(&end.states.to_array().unwrap(), chains.states()) < 1e-5);
        assert!(relative_error(&process.start(&mean, noise).unwrap(), chains.states()) > 0.2);
    }
    let process = Process { bounds: Some(&bounds), ..chain(0.8, 6) };
    let end = trainers(step_graph(&TWO_MODES, process).unwrap(), process);
    assert!(
        relative_error(
            &end.states.to_array().unwrap(),
            &TWO_MODES.sample(process, Method::Langevin, 200).data
        ) < 1e-4
    );
}
