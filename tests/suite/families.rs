//! Every family under every rule, optimiser and reference gives a model that every command runs.

use deepframe_runtime::sample::Energy;
use deepframe_runtime::{Kernels, Options};
use deepframe_trainer::graph::Onnx;
use deepframe_trainer::session::Buffer;
use serde_json::Value;

use crate::support::workspace::{Workspace, exported_by_pytorch};
use crate::support::{Random, onnx_runtime, relative_error, sampler};

fn workspace() -> Workspace {
    let workspace = Workspace::new();
    workspace.write_array("stack.npy", &(Random::new(1).normals(&[6, 7, 6, 3], 0.1) + 0.5));
    workspace.write_array("rows.npy", &Random::new(2).normals(&[60, 3], 5.0));
    workspace.image("photo.png").to_luma8().save(workspace.path("grey.png")).unwrap();
    workspace
}

/// Fits briefly, and checks what the fit leaves and that all three engines agree on the model.
fn fit_and_run(workspace: &Workspace, data: &str, flags: &str) -> Value {
    workspace.succeed(&format!("trainer fit {data} --updates 4 {flags}"));
    let card = workspace.succeed("runtime info model.onnx --json").json_lines().remove(0);
    let metrics: Vec<Value> = workspace
        .text("model.metrics.jsonl")
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert_eq!((metrics.len(), metrics[3]["update"].as_u64()), (4, Some(4)), "{flags}");
    assert!(
        metrics.iter().all(|line| ["gap", "drift", "cosine"].iter().all(|key| line[key].is_f64())),
        "{flags}"
    );
    let report = workspace.text("model.report.html");
    for part in
        ["Energy gap", "Drift size", "Cosine", "Data and fresh samples", "First-layer filters"]
    {
        assert!(report.contains(part), "{flags}: no {part}");
    }
    let is_uniform = card["reference"] == "uniform";
    let scores = workspace.succeed(&format!("runtime score model.onnx {data} --json")).json_lines();
    assert!(
        scores
            .iter()
            .all(|score| score["energy"].is_f64() && score["residual"].is_null() == is_uniform),
        "{flags}"
    );
    let recalled = workspace
        .succeed(&format!("runtime recall model.onnx {data} --steps 2 --json"))
        .json_lines();
    assert!(recalled[0]["energy"].as_f64() < scores[0]["energy"].as_f64(), "{flags}");

    let shape: &[usize] = match data {
        "stack.npy" => &[2, 3, 7, 6],
        "rows.npy" => &[70, 3],
        "grey.png" => &[1, 1, 20, 140],
        _ => &[1, 3, 20, 24],
    };
    let (file, x) = (workspace.read("model.onnx"), Random::new(3).normals(shape, 1.0));
    let inputs = [x.clone().into(), (&x * 0.5).into(), Buffer::index(0)];
    let expected = onnx_runtime(&Onnx::from_bytes(&file).unwrap()).run(&inputs).unwrap()[1]
        .to_array()
        .unwrap();
    for kernels in [Kernels::tuned(), Kernels::Stock] {
        let (sampler, mut gradient) =
            (sampler(&file, Options { kernels, ..Options::default() }), x.clone());
        sampler.energy(0).unwrap().gradient(&x, &(&x * 0.5), &mut gradient).unwrap();
        assert!(relative_error(&gradient, &expected) < 2e-3, "{flags} on {kernels}");
    }
    card
}

fn under_every_rule(data: &str, family: &str, flags: &str) -> Workspace {
    let workspace = workspace();
    let choices = [
        ("short-run", "adam", "uniform"),
        ("cd", "sgd", "gaussian"),
        ("persistent", "adam", "gaussian"),
    ];
    for (rule, optimiser, reference) in choices {
        let flags = format!(
            "--model {family} --rule {rule} --optimiser {optimiser} --reference {reference} {flags}"
        );
        let card = fit_and_run(&workspace, data, &flags);
        assert_eq!([&card["family"], &card["rule"], &card["reference"]], [family, rule, reference]);
    }
    workspace
}

#[test]
fn texture() {
    under_every_rule("photo.png", "texture", "--depth 2 --width 4 --activation silu --levels 2");
}

#[test]
fn frame() {
    let workspace = under_every_rule("grey.png", "frame", "--steps 2");
    let card = fit_and_run(&workspace, "photo.png", "--model frame --steps 2");
    assert_eq!(card["period"], 1, "FRAME runs in tiles");
    let report = workspace.text("model.report.html");
    assert!(
        report.contains("<h2>Potentials")
            && report.matches(" apart<").count() == 31
            && report.contains("The fit is poor")
    );
}

#[test]
fn frame_object() {
    under_every_rule("stack.npy", "frame-object", "--steps 3");
}

#[test]
fn object() {
    let workspace =
        under_every_rule("stack.npy", "object", "--depth 2 --width 5 --activation tanh");
    // 5@3x4, 10@4x3, a dense layer of 20 on 10 maps of 2x2, the head and the mean image.
    let weights = (5 * 3 * 12 + 5) + (10 * 5 * 12 + 10) + (40 * 20 + 20) + 20 + 3 * 7 * 6;
    assert_eq!(
        workspace.succeed("runtime info model.onnx --json").json_lines()[0]["parameters"],
        weights
    );
    workspace.refuse(
        "runtime recall model.onnx rows.npy",
        1,
        "rows.npy: expected shape [N, 7, 6, 3]",
    );
}

#[test]
fn many_grey_objects_on_black_take_the_uniform_reference() {
    let workspace = workspace();
    let noise = Random::new(1).normals(&[1000, 7, 6], 0.1);
    workspace.write_array("shaded.npy", &(&noise + 0.5));
    workspace.write_array("cut.npy", &noise.mapv(|x| x.max(0.0)));
    workspace.write_array("few.npy", &Random::new(1).normals(&[9, 7, 6], 0.1).mapv(|x| x.max(0.0)));
    for (flags, reference) in [
        ("few.npy", "gaussian"),
        ("cut.npy", "uniform"),
        ("shaded.npy", "gaussian"),
        ("cut.npy --rule cd", "gaussian"),
        ("cut.npy --sigma 0.1", "gaussian"),
        ("cut.npy --reference gaussian", "gaussian"),
    ] {
        workspace.succeed(&format!("trainer fit {flags} --updates 1"));
        let card = workspace.succeed("runtime info model.onnx --json").json_lines().remove(0);
        assert_eq!(card["reference"], reference, "{flags}");
    }
}

#[test]
fn an_image_past_a_uniform_reference_scores_as_the_nearest_inside() {
    let workspace = workspace();
    workspace.succeed("trainer fit stack.npy --updates 1 --reference uniform");
    let [far, farther] = [50.0, 90.0].map(|value| {
        workspace.write_array("bright.npy", &ndarray::ArrayD::from_elem(vec![1, 7, 6, 3], value));
        workspace.succeed("runtime score model.onnx bright.npy --json").json_lines()[0]["energy"]
            .as_f64()
    });
    assert!(far.is_some() && far == farther, "{far:?} and {farther:?}");
}

#[test]
fn mlp() {
    let workspace = under_every_rule("rows.npy", "mlp", "--width 8 --activation softplus");
    fit_and_run(&workspace, "rows.npy", "--noise gaussian --noise-ratio 0.5 --reference uniform");
    workspace.succeed("runtime synthesize model.onnx --count 500 -o fresh.npy");
    let range = |name| {
        workspace
            .array(name)
            .fold([f32::MAX, f32::MIN], |[low, high], &x| [low.min(x), high.max(x)])
    };
    assert!(
        range("fresh.npy")[0] >= range("rows.npy")[0] - 0.01
            && range("fresh.npy")[1] <= range("rows.npy")[1] + 0.01
    );
}

#[test]
fn the_users_own_networks() {
    let workspace = workspace();
    for name in ["residual.script.onnx", "periodic-free.script.onnx", "dense.dynamo.onnx"] {
        workspace.write(name, std::fs::read(exported_by_pytorch(name)).unwrap());
    }
    assert_eq!(
        fit_and_run(&workspace, "stack.npy", "--net residual.script.onnx --rule cd")["family"],
        "imported"
    );
    assert_eq!(
        fit_and_run(&workspace, "grey.png", "--net periodic-free.script.onnx --levels 2")["period"],
        4
    );
    fit_and_run(&workspace, "rows.npy", "--net dense.dynamo.onnx --rule persistent");
}

#[test]
fn a_flag_that_does_not_apply_is_wrong_usage() {
    let workspace = workspace();
    for (words, cause) in [
        ("photo.png --rule nce", "only to mlp"),
        ("photo.png --model frame --width 8", "--depth, --width and --activation apply only"),
        ("photo.png --depth 0", "only to mlp"),
        ("photo.png --size 8x8", "--size applies only"),
        ("photo.png grey.png", "give --model object"),
        ("stack.npy --levels 2", "only to texture"),
        ("rows.npy --rule cd --noise gaussian", "only to --rule nce"),
        ("rows.npy --steps 3", "does not apply to --rule nce"),
    ] {
        workspace.refuse(&format!("trainer fit {words}"), 2, cause);
    }
    workspace.refuse(
        "trainer fit photo.png --model mlp",
        1,
        "photo.png is one image, but this --model learns from a table",
    );
    workspace.refuse(
        "trainer fit stack.npy --model frame",
        1,
        "a stack of shape [6, 7, 6, 3], but this --model learns from photos of one surface",
    );
}

#[test]
fn another_sampler_gets_a_short_run_model_a_notice_and_diagnostics() {
    let workspace = Workspace::new();
    let said = workspace
        .succeed("runtime synthesize gravel.onnx --size 32x32 --sampler mala --steps 40")
        .stderr;
    assert!(
        said.contains("short-run")
            && said.matches("split R-hat").count() == 3
            && said.contains("acceptance 0."),
        "{said}"
    );
    assert_eq!(
        workspace.succeed("runtime synthesize gravel.onnx --size 32x32 --sampler langevin").stderr,
        ""
    );
}
