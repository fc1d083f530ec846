//! Each rule learns what it should, through both commands.

use ndarray::{ArrayD, Axis, arr1, arr2};

use crate::support::workspace::{Workspace, exported_by_pytorch};
use crate::support::{Random, largest};

fn energies(workspace: &Workspace, points: &ArrayD<f32>) -> Vec<f64> {
    workspace.write_array("points.npy", points);
    let lines = workspace.succeed("runtime score model.onnx points.npy --json").json_lines();
    lines.iter().map(|line| line["energy"].as_f64().unwrap()).collect()
}

#[test]
fn every_rule_learns_the_tilt_that_shifts_a_gaussian() {
    let (workspace, sigma, shift) = (Workspace::new(), 0.8_f32, arr1(&[1.0, -0.5]));
    workspace.write_array("rows.npy", &(Random::new(1).normals(&[20_000, 2], sigma) + &shift));
    for rule in ["persistent", "cd", "short-run", "nce"] {
        for optimiser in ["adam --learning-rate 0.01", "sgd"] {
            let flags = format!("--rule {rule} --optimiser {optimiser} --updates 500");
            workspace.succeed(&format!(
                "trainer fit rows.npy --depth 0 --raw-units --sigma {sigma} {flags}"
            ));
            // E(−e) − E(e) = 2w for a unit vector e, and the mean is σ²w.
            let energy = energies(
                &workspace,
                &arr2(&[[-1.0, 0.0], [1.0, 0.0], [0.0, -1.0], [0.0, 1.0], [0.0, 0.0]]).into_dyn(),
            );
            let learned =
                arr1(&[0, 2].map(|i| (energy[i] - energy[i + 1]) as f32 / 2.0 * sigma * sigma));
            assert!(largest(&(&learned - &shift).into_dyn()) < 0.04, "{flags}: {learned}");
            workspace.succeed("runtime synthesize model.onnx --count 4000 -o fresh.npy");
            let fresh = workspace.array("fresh.npy").mean_axis(Axis(0)).unwrap();
            assert!(largest(&(&fresh - &shift)) < 0.07, "{flags}: {fresh}");
            if rule == "nce" {
                let variance = f64::from(sigma * sigma);
                let exact = f64::from(shift.dot(&shift)) / (2.0 * variance)
                    + (std::f64::consts::TAU * variance).ln();
                assert!(
                    (energy[4] - exact).abs() < 0.08,
                    "the normaliser makes the energy −ln p: {} for {exact}",
                    energy[4]
                );
            }
        }
    }
}

#[test]
fn a_table_comes_back_with_its_modes_names_and_units() {
    let workspace = Workspace::new();
    let normals = Random::new(2).normals(&[2000, 2], 1.0);
    let lines = normals.outer_iter().enumerate().map(|(index, z)| {
        let centre = if index % 5 == 0 { [900.0, -0.02] } else { [1100.0, 0.02] };
        format!("{},{}\n", centre[0] + 10.0 * z[0], centre[1] + 0.004 * z[1])
    });
    workspace
        .write("rows.csv", String::from("pressure (hPa),<b>tilt\n") + &String::from_iter(lines));
    let said = workspace.succeed("trainer fit rows.csv --updates 800").stderr;
    assert!(said.contains("mlp by nce") && said.contains("pass every check"), "{said}");
    let mixing =
        &workspace.succeed("runtime synthesize model.onnx --count 4000 --json").json_lines()[0];
    assert!(
        mixing["r_hat"].as_f64().unwrap() < 1.1
            && mixing["effective_size"].as_f64().unwrap() > 300.0,
        "{mixing}"
    );
    let fresh = workspace.text("out.csv");
    assert!(fresh.starts_with("pressure (hPa),<b>tilt\n"));
    let pressures =
        fresh.lines().skip(1).map(|line| line.split(',').next().unwrap().parse::<f32>().unwrap());
    let near = |centre: f32| {
        pressures.clone().filter(|value| (value - centre).abs() < 40.0).count() as f32 / 4000.0
    };
    assert!(
        (near(900.0) - 0.2).abs() < 0.03 && (near(1100.0) - 0.8).abs() < 0.03,
        "{} {}",
        near(900.0),
        near(1100.0)
    );
    let report = workspace.text("model.report.html");
    assert!(
        report.contains("<h2>Density")
            && report.contains("&lt;b&gt;tilt")
            && !report.contains("<b>")
    );

    // A tilted Gaussian cannot make two modes.
    let said = workspace.succeed("trainer fit rows.csv --updates 100 --depth 0").stderr;
    assert!(
        said.contains("warning: The fit is poor")
            && workspace.text("model.report.html").contains("The fit is poor"),
        "{said}"
    );
}

#[test]
fn cd_makes_a_memory_and_an_untrained_model_is_none() {
    let workspace = Workspace::new();
    let patterns =
        Random::new(3).normals(&[4, 12, 12], 1.0).mapv(|z| if z > 0.0 { 0.9 } else { 0.1 });
    let mut random = Random::new(4);
    let corrupted = patterns.mapv(|value| {
        if random.between(0.0, 1.0) < 0.25 { random.between(0.0, 1.0) } else { value }
    });
    workspace.write_array("patterns.npy", &patterns);
    workspace.write_array("corrupted.npy", &corrupted);
    let error_left = |flags: &str| {
        workspace.succeed(&format!("trainer fit patterns.npy --rule cd {flags}"));
        workspace.succeed("runtime recall model.onnx corrupted.npy -o recalled.npy");
        let recalled = workspace.array("recalled.npy").remove_axis(Axis(3));
        ((recalled - &patterns).powi(2).sum() / (&corrupted - &patterns).powi(2).sum()).sqrt()
    };
    let (trained, untrained) =
        (error_left("--updates 300 --batch 8"), error_left("--updates 1 --learning-rate 1e-9"));
    assert!(trained < 0.4 && untrained > 1.0, "{trained}, {untrained}");
}

#[test]
fn the_users_own_network_learns() {
    let workspace = Workspace::new();
    for (name, exported) in
        [("net.onnx", "table.dynamo.onnx"), ("table.dynamo.onnx.data", "table.dynamo.onnx.data")]
    {
        workspace.write(name, std::fs::read(exported_by_pytorch(exported)).unwrap());
    }
    let mut rows = Random::new(5).normals(&[2000, 2], 0.3);
    rows.outer_iter_mut()
        .enumerate()
        .for_each(|(index, mut row)| row[0] += if index % 2 == 0 { 2.0 } else { -2.0 });
    workspace.write_array("rows.npy", &rows);
    let valley = |updates: u32| {
        workspace.succeed(&format!("trainer fit rows.npy --net net.onnx --updates {updates}"));
        let energy = energies(&workspace, &arr2(&[[0.0, 0.0], [2.0, 0.0], [-2.0, 0.0]]).into_dyn());
        energy[0] - energy[1].max(energy[2])
    };
    let (trained, untrained) = (valley(600), valley(1));
    assert!(trained > 4.0 && untrained < 0.0, "{trained}, {untrained}");
    workspace.refuse("trainer fit rows.npy --net net.onnx -o net.onnx", 1, "would overwrite");
    workspace.refuse(
        "trainer fit photo.png --net net.onnx",
        1,
        "net.onnx takes [N, 2], but photo.png needs a network that takes [N, 3, H, W]",
    );
}
