//! Networks from both of PyTorch's exporters, against the gradients that PyTorch gave for them.

use std::fs;

use deepframe_runtime::model::Level;
use deepframe_runtime::sample::Energy;
use deepframe_runtime::sample::noise::Stream;
use deepframe_runtime::{Kernels, Options, Precision};
use deepframe_trainer::export::with_half_weights;
use deepframe_trainer::graph::{Graph, Onnx};
use deepframe_trainer::network::{Imported, Network};
use deepframe_trainer::session::Buffer;
use ndarray::{ArrayD, Axis};
use prost::Message;
use serde_json::{Value, from_value};
use tract_onnx::pb::ModelProto;

use crate::support::workspace::{Workspace, exported_by_pytorch};
use crate::support::{Random, largest, onnx_runtime, relative_error, sampler};

const SIGMA: f32 = 2.0;

fn import(path: &std::path::Path) -> deepframe_trainer::Result<Vec<u8>> {
    Imported::load(path)?.into_model(Level {
        sigma: SIGMA,
        step_size: None,
        steps: None,
        start: 1.0,
    })
}

/// The norm of the gradient of Σf for each tensor that training would change.
fn weight_slope_norms(path: &std::path::Path, x: &ArrayD<f32>) -> Vec<f32> {
    let (network, graph) = (Imported::load(path).unwrap(), Graph::default());
    let (states, parameters) = (graph.input("x", network.state_shape()), network.parameters());
    let weights: Vec<_> =
        parameters.iter().map(|p| graph.input(&p.name, p.shape.clone())).collect();
    let slopes = network.score(states, &weights).gradients(&weights);
    let named: Vec<_> =
        slopes.into_iter().enumerate().map(|(i, slope)| (format!("out{i}"), slope)).collect();
    let stored = parameters.iter().map(|p| p.draw(Stream::new(0)));
    let inputs: Vec<Buffer> = [x.clone()].into_iter().chain(stored).map(Buffer::from).collect();
    let outputs = onnx_runtime(&graph.to_onnx("test", &named).unwrap()).run(&inputs).unwrap();
    outputs.iter().map(|slope| slope.to_array().unwrap().powi(2).sum().sqrt()).collect()
}

/// The energy and gradient around a zero mean, by the runtime.
fn run(file: &[u8], x: &ArrayD<f32>, options: Options) -> [ArrayD<f32>; 2] {
    let (sampler, mean, mut gradient) = (sampler(file, options), x * 0.0, x.clone());
    let level = sampler.energy(0).unwrap();
    level.gradient(x, &mean, &mut gradient).unwrap();
    let energy = ndarray::Array1::from(level.energy(x, &mean).unwrap());
    [energy.mapv(|energy| energy as f32).into_dyn(), gradient]
}

#[test]
fn scores_and_gradients_match_pytorch_in_every_engine() {
    let mut compared = 0;
    for line in fs::read_to_string(exported_by_pytorch("answers.jsonl")).unwrap().lines() {
        let answer: Value = serde_json::from_str(line).unwrap();
        let shape: Vec<usize> = from_value(answer["shape"].clone()).unwrap();
        let array = |key: &str, shape: &[usize]| {
            ArrayD::<f32>::from_shape_vec(shape, from_value(answer[key].clone()).unwrap()).unwrap()
        };
        let (x, f, slope) = (array("x", &shape), array("f", &shape[..1]), array("slope", &shape));
        let squares = (1..shape.len()).fold(x.powi(2), |sums, _| sums.sum_axis(Axis(1)));
        for exporter in ["dynamo", "script", "opset12"] {
            let path = exported_by_pytorch(&format!(
                "{}.{exporter}.onnx",
                answer["name"].as_str().unwrap()
            ));
            if !path.exists() {
                continue;
            }
            let file = import(&path).unwrap_or_else(|error| panic!("{error}"));
            let inputs = [x.clone().into(), (&x * 0.0).into(), Buffer::index(0)];
            let outputs = onnx_runtime(&Onnx::from_bytes(&file).unwrap()).run(&inputs).unwrap();
            let results = [
                ("ONNX Runtime", [0, 1].map(|output| outputs[output].to_array().unwrap())),
                ("tuned", run(&file, &x, Options::default())),
                (
                    "stock",
                    run(&file, &x, Options { kernels: Kernels::Stock, ..Options::default() }),
                ),
            ];
            for (engine, [energy, gradient]) in results {
                let f_error = largest(&(&squares / (2.0 * SIGMA * SIGMA) - energy - &f))
                    / largest(&f).max(1.0);
                let slope_error =
                    largest(&(&x / (SIGMA * SIGMA) - gradient - &slope)) / largest(&slope);
                assert!(
                    f_error < 1e-4 && slope_error < 1e-4,
                    "{} by {engine}: {f_error}, {slope_error}",
                    path.display()
                );
            }
            let [_, half] = run(
                &with_half_weights(&file).unwrap(),
                &x,
                Options { precision: Precision::F16, ..Options::default() },
            );
            assert!(
                relative_error(&(&x / (SIGMA * SIGMA) - half), &slope) < 0.03,
                "{} in f16",
                path.display()
            );
            let ours = weight_slope_norms(&path, &x);
            for norm in from_value::<Vec<f32>>(answer["weight_slope_norms"].clone()).unwrap() {
                assert!(
                    ours.iter().any(|ours| (ours / norm - 1.0).abs() < 1e-4),
                    "{}: {norm} is not in {ours:?}",
                    path.display()
                );
            }
            compared += 1;
        }
    }
    assert_eq!(compared, 17);
}

#[test]
fn a_circular_network_tiles_like_a_texture() {
    for exporter in ["dynamo", "script"] {
        let file = import(&exported_by_pytorch(&format!("periodic-free.{exporter}.onnx"))).unwrap();
        assert_eq!(sampler(&file, Options::default()).period(), Some(2), "{exporter}");
    }
}

fn workspace_with(names: &[&str]) -> Workspace {
    let workspace = Workspace::new();
    names
        .iter()
        .for_each(|name| workspace.write(name, fs::read(exported_by_pytorch(name)).unwrap()));
    workspace
}

#[test]
fn an_imported_model_samples_once_it_has_a_chain() {
    let workspace = workspace_with(&["dense.script.onnx", "residual.script.onnx"]);
    assert!(
        workspace
            .succeed("trainer import dense.script.onnx")
            .stderr
            .contains("give --steps and --step-size")
    );
    workspace.refuse("runtime synthesize model.onnx --steps 5", 1, "both --steps and --step-size");
    workspace
        .succeed("runtime synthesize model.onnx --steps 5 --step-size 0.1 --count 7 -o out.npy");
    assert_eq!(workspace.succeed("runtime score model.onnx out.npy --json").json_lines().len(), 7);
    workspace.succeed("runtime bench model.onnx --count 4");
    workspace.succeed("trainer import dense.script.onnx --steps 5 --step-size 0.1");
    workspace.succeed("runtime synthesize model.onnx --count 7 -o own.npy");
    assert!(workspace.read("own.npy") == workspace.read("out.npy"));

    workspace.succeed("trainer import residual.script.onnx --sigma 0.5 --steps 3 --step-size 0.1");
    workspace.succeed("runtime synthesize model.onnx");
    assert_eq!((workspace.image("out.png").width(), workspace.image("out.png").height()), (6, 7));
    workspace.refuse("runtime synthesize model.onnx --size 8x8", 1, "makes only 6x7");
    workspace.refuse(
        "runtime score model.onnx photo.png",
        1,
        "photo.png: expected shape [N, 7, 6, 3], found [1, 70, 99, 3]",
    );
}

#[test]
fn what_cannot_be_differentiated_is_refused_by_name() {
    let refused = [
        "refused-sine.script.onnx",
        "refused-vector.script.onnx",
        "refused-batch-mean.script.onnx",
    ];
    let causes = [
        "node \"/Sin\" (Sin): this op has no gradient rule",
        "one score for each input, [N] or [N, 1], found [N, 3]",
        "(ReduceMean): it mixes the items of a batch",
    ];
    let workspace = workspace_with(&refused);
    for (name, cause) in refused.into_iter().zip(causes) {
        workspace.refuse(&format!("trainer import {name}"), 1, cause);
    }
    workspace.refuse("trainer import photo.png", 1, "not an ONNX model");
    workspace.refuse("trainer import gravel.onnx", 1, "a deepframe model already");
    workspace.refuse("trainer import refused-sine.script.onnx --step-size 2", 1, "unstable");
}

#[test]
fn weights_are_read_only_from_beside_the_network_and_never_overwritten() {
    let workspace = workspace_with(&["residual.dynamo.onnx", "residual.dynamo.onnx.data"]);
    workspace.refuse(
        "trainer import residual.dynamo.onnx -o residual.dynamo.onnx.data",
        1,
        "would overwrite",
    );
    fs::create_dir(workspace.path("inner")).unwrap();
    for location in [
        "none.data".into(),
        "../residual.dynamo.onnx.data".into(),
        workspace.path("residual.dynamo.onnx.data").display().to_string(),
    ] {
        let mut model = ModelProto::decode(&workspace.read("residual.dynamo.onnx")[..]).unwrap();
        let entries = model
            .graph
            .as_mut()
            .unwrap()
            .initializer
            .iter_mut()
            .flat_map(|tensor| &mut tensor.external_data);
        entries
            .filter(|entry| entry.key == "location")
            .for_each(|entry| entry.value.clone_from(&location));
        workspace.write("inner/net.onnx", model.encode_to_vec());
        workspace.refuse("trainer import inner/net.onnx", 1, "not a file beside the network");
    }
}

#[test]
fn a_damaged_network_is_imported_or_refused_but_never_panics() {
    let workspace = Workspace::new();
    let mut refusals = 0;
    for seed in 0..2000 {
        let mut random = Random::new(seed);
        let name = random.pick(&[
            "dense.script.onnx",
            "residual-free.script.onnx",
            "pooling.script.onnx",
            "periodic-free.script.onnx",
        ]);
        let mut model =
            ModelProto::decode(&fs::read(exported_by_pytorch(name)).unwrap()[..]).unwrap();
        crate::support::damage(&mut model, &mut random);
        workspace.write("net.onnx", model.encode_to_vec());
        refusals += usize::from(import(&workspace.path("net.onnx")).is_err());
    }
    assert!((500..1900).contains(&refusals), "{refusals}");
}
