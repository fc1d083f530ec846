//! Nonlinear ICA recovers sources and clusters, and its file is an exact density.

use deepframe_runtime::{Model, Options, Sampler, Synthesis};
use deepframe_trainer::graph::Onnx;
use deepframe_trainer::session::Buffer;
use ndarray::{Array1, Array2, ArrayD, ArrayView2, Axis, Ix2, arr2, s};

use crate::support::workspace::Workspace;
use crate::support::{Random, onnx_runtime, relative_error};

const QUICKLY: &str = "--updates 200 --depth 3 --restarts 1";

/// Clustered sources, and a bent mixture of them in awkward units.
struct Truth {
    rows: Array2<f32>,
    sources: Array2<f32>,
    clusters: Vec<usize>,
    log_density: Array1<f32>,
    /// Whether the true posterior's best guess is right.
    is_guessed: Vec<bool>,
}

fn matrix(values: ArrayD<f32>) -> Array2<f32> {
    values.into_dimensionality::<Ix2>().unwrap()
}

impl Truth {
    fn new(count: usize, columns: usize, size: usize) -> Self {
        let mut random = Random::new(1);
        let means = Array2::from_shape_simple_fn((size, columns), || random.between(-4.0, 4.0));
        let widths =
            Array2::from_shape_simple_fn((size, columns), || random.between(-1.4, 0.0).exp());
        let clusters: Vec<usize> =
            (0..count).map(|_| random.between(0.0, size as f32) as usize).collect();
        let normals = matrix(random.normals(&[count, columns], 1.0));
        let sources =
            means.select(Axis(0), &clusters) + widths.select(Axis(0), &clusters) * normals;
        // A reflection, which keeps volumes.
        let mut mirror = || {
            let normal = matrix(random.normals(&[columns, 1], 0.3)) + 1.0;
            Array2::eye(columns) - normal.dot(&normal.t()) * 2.0 / normal.powi(2).sum()
        };
        let turned = sources.dot(&mirror());
        let slopes = turned.mapv(|value| if value > 0.0 { 1.0_f32 } else { 0.3 });
        let scales = Array1::from_shape_fn(columns, |column| 0.2 * 30_f32.powi(column as i32));
        let rows = ((turned * &slopes).dot(&mirror()) + 20.0) * &scales;
        let truths = sources.outer_iter().zip(slopes.outer_iter()).zip(&clusters).map(
            |((source, slopes), &cluster)| {
                let each = ((&means - &source) / &widths).powi(2) / -2.0
                    - (&widths * std::f32::consts::TAU.sqrt()).ln();
                let shares = each.sum_axis(Axis(1)).exp() / size as f32;
                (
                    shares.sum().ln() - slopes.ln().sum() - scales.ln().sum(),
                    shares.iter().all(|&share| share <= shares[cluster]),
                )
            },
        );
        let (log_density, is_guessed): (Vec<f32>, _) = truths.unzip();
        Self { log_density: log_density.into(), is_guessed, rows, sources, clusters }
    }

    /// The rows as CSV under `a`, `b` and on, with a last column `kind`.
    fn csv(&self, kind: impl Fn(usize, usize) -> String) -> String {
        let header: String =
            ('a'..).take(self.rows.ncols()).map(|name| format!("{name},")).collect();
        let lines = self.rows.outer_iter().zip(&self.clusters).enumerate().map(
            |(index, (row, &cluster))| {
                row.iter().map(|value| format!("{value},")).collect::<String>()
                    + &kind(index, cluster)
                    + "\n"
            },
        );
        header + "kind\n" + &lines.collect::<String>()
    }
}

/// The worst true source's best absolute correlation with a found one.
fn worst_correlation(found: ArrayView2<'_, f32>, truth: ArrayView2<'_, f32>) -> f32 {
    let [found, truth] = [found.view(), truth.view()].map(|values| {
        (&values - values.mean_axis(Axis(0)).unwrap()) / values.std_axis(Axis(0), 0.0)
    });
    let correlations = truth.t().dot(&found).abs() / truth.nrows() as f32;
    correlations
        .fold_axis(Axis(1), 0.0_f32, |best, &value| best.max(value))
        .fold(1.0, |worst, &value| value.min(worst))
}

/// Fits 5,000 rows. On 1,000 more: the worst correlation, the density's error, and how far the
/// clusters' purity falls short of the true posterior's.
fn recover(workspace: &Workspace, flags: &str) -> [f32; 3] {
    let (truth, new) = (Truth::new(6000, 3, 8), 5000..6000);
    workspace.write_array("rows.npy", &truth.rows.slice(s![..5000, ..]).to_owned().into_dyn());
    workspace.write_array("new.npy", &truth.rows.slice(s![new.clone(), ..]).to_owned().into_dyn());
    workspace.succeed(&format!("trainer fit rows.npy --model ica --depth 8 --restarts 2 {flags}"));
    workspace.succeed("runtime unmix model.onnx new.npy -o found.npy");
    let found = matrix(workspace.array("found.npy"));
    let mut counts = Array2::<f32>::zeros((64, 8));
    for (&cluster, &truly) in found.column(3).iter().zip(&truth.clusters[new.clone()]) {
        counts[[cluster as usize, truly]] += 1.0;
    }
    let guessed: f32 = truth.is_guessed[new.clone()].iter().map(|&is| f32::from(is)).sum();
    [
        worst_correlation(found.slice(s![.., ..3]), truth.sources.slice(s![new.clone(), ..])),
        (&truth.log_density.slice(s![new]) - &found.column(4)).mean().unwrap(),
        (guessed - counts.fold_axis(Axis(1), 0.0_f32, |most, &count| most.max(count)).sum())
            / 1000.0,
    ]
}

fn is_recovered([correlation, error, shortfall]: [f32; 3]) -> bool {
    correlation > 0.97 && error.abs() < 0.15 && shortfall < 0.015
}

fn card(workspace: &Workspace) -> serde_json::Value {
    workspace.succeed("runtime info model.onnx --json").json_lines().remove(0)["ica"].clone()
}

#[test]
fn sources_and_their_number_of_clusters_are_recovered_and_not_without_training() {
    let workspace = Workspace::new();
    let untrained = recover(&workspace, "--clusters 8 --updates 4 --learning-rate 1e-9");
    assert!(untrained[0] < 0.93 && untrained[1] > 0.15, "{untrained:?}");
    let trained = recover(&workspace, "--updates 8000");
    assert!(is_recovered(trained), "{trained:?}");
    assert_eq!(card(&workspace)["clusters"].as_array().unwrap().len(), 8);
    let report = workspace.text("model.report.html");
    for part in [
        "Held-out likelihood",
        "Gaussian mixture",
        "Agreement between restarts",
        "Sources, coloured by cluster",
    ] {
        assert!(report.contains(part), "no {part}");
    }
    assert!(!report.contains("verdict poor"));
}

#[test]
fn nce_against_the_model_itself_recovers_them_and_learns_the_normaliser() {
    let workspace = Workspace::new();
    let trained = recover(&workspace, "--clusters 8 --rule nce --updates 8000");
    assert!(is_recovered(trained), "{trained:?}");
    let error = card(&workspace)["normaliser_error"].as_f64().unwrap();
    assert!(error != 0.0 && error.abs() < 0.05, "{error}");
}

#[test]
fn every_form_is_a_normalised_density_that_its_samples_follow() {
    let (workspace, truth) = (Workspace::new(), Truth::new(1500, 2, 3));
    workspace.write_array("rows.npy", &truth.rows.clone().into_dyn());
    let (centre, spread) =
        (truth.rows.mean_axis(Axis(0)).unwrap(), truth.rows.std_axis(Axis(0), 0.0));
    let grid = Array2::from_shape_fn((400 * 400, 2), |(cell, axis)| {
        centre[axis] + spread[axis] * ([cell % 400, cell / 400][axis] as f32 - 199.5) / 40.0
    });
    let quadrant = |row: ndarray::ArrayView1<'_, f32>| {
        usize::from(row[0] > centre[0]) * 2 + usize::from(row[1] > centre[1])
    };
    for flags in [
        "--depth 4",
        "--depth 4 --rule nce --noise gaussian --noise-ratio 3",
        "--base learned",
        "--base unit",
    ] {
        workspace.succeed(&format!(
            "trainer fit rows.npy --clusters 3 --restarts 1 --updates 1000 {flags}"
        ));
        let sampler =
            Sampler::new(&Model::load(workspace.path("model.onnx")).unwrap(), Options::default())
                .unwrap();
        let mut shares = [0.0; 4];
        for (row, score) in grid.outer_iter().zip(sampler.score(grid.view().into_dyn()).unwrap()) {
            shares[quadrant(row)] += (-score.energy).exp() * f64::from(spread.product()) / 1600.0;
        }
        assert!((shares.iter().sum::<f64>() - 1.0).abs() < 0.02, "{flags}: {shares:?}");
        let fresh =
            matrix(sampler.synthesize(&Synthesis { count: 4000, ..Synthesis::default() }).unwrap());
        fresh.outer_iter().for_each(|row| shares[quadrant(row)] -= 1.0 / 4000.0);
        assert!(shares.iter().all(|gap| gap.abs() < 0.03), "{flags}: {shares:?}");
        let own = sampler.score(truth.rows.view().into_dyn()).unwrap();
        let error = own.iter().map(|score| score.energy).sum::<f64>() / 1500.0
            + f64::from(truth.log_density.mean().unwrap());
        assert!(error.abs() < 0.25, "{flags}: {error}");
        if flags.contains("--base") {
            workspace.refuse("runtime unmix model.onnx rows.npy", 1, "they are not sources");
            assert!(!workspace.text("model.report.html").contains("coloured by cluster"));
        }
    }
}

#[test]
fn the_inverse_undoes_the_flow_and_both_engines_agree() {
    let (workspace, truth) = (Workspace::new(), Truth::new(1500, 3, 4));
    workspace.write_array("rows.npy", &truth.rows.clone().into_dyn());
    workspace.succeed("trainer fit rows.npy --clusters 4 --updates 400 --restarts 1");
    let model = Model::load(workspace.path("model.onnx")).unwrap();
    let found = Sampler::new(&model, Options::default()).unwrap().unmix(truth.rows.view()).unwrap();
    let (x, sources) = (
        model.card().units.encode(truth.rows.view().into_dyn()).unwrap(),
        found.sources.into_dyn(),
    );
    let inputs = [x.clone().into(), (&x * 0.0).into(), Buffer::index(0), sources.clone().into()];
    let outputs = onnx_runtime(&Onnx::from_bytes(&workspace.read("model.onnx")).unwrap())
        .run(&inputs)
        .unwrap();
    for (index, expected) in
        [(0, -found.log_density.into_dyn()), (2, x), (3, sources), (4, found.posterior.into_dyn())]
    {
        assert!(
            relative_error(&outputs[index].to_array().unwrap(), &expected) < 1e-3,
            "output {index}"
        );
    }
}

#[test]
fn labels_name_the_clusters_whether_all_or_few_are_known() {
    let (workspace, truth) = (Workspace::new(), Truth::new(900, 3, 4));
    let written = ["rest", "'=walk", "7", "-1"];
    let spelled = |row: usize, cluster: usize| {
        ["rest", "=walk", ["7", "7.0"][row % 2], "-1"][cluster].to_string()
    };
    workspace.write("all.csv", truth.csv(spelled));
    workspace.write(
        "few.csv",
        truth.csv(
            |row, cluster| {
                if row < 30 { spelled(row, cluster) } else { ["", "NA"][row % 2].into() }
            },
        ),
    );
    for (table, flags) in [
        ("all.csv", QUICKLY),
        ("few.csv", &format!("{QUICKLY} --clusters 4")),
        ("all.csv", "--base learned --restarts 1"),
    ] {
        let outcome = workspace.succeed(&format!("trainer fit {table} --labels KIND {flags}"));
        assert!(!outcome.stderr.contains("left out"), "{}", outcome.stderr);
        workspace.succeed(&format!("runtime unmix model.onnx {table}"));
        let text = workspace.text("sources.csv");
        let features = if flags.contains("--base") { "t1,t2,t3,t4,t5,t6" } else { "s1,s2,s3" };
        assert_eq!(text.lines().next().unwrap(), format!("{features},cluster,log_density"));
        let lines = text.lines().skip(1).zip(&truth.clusters);
        let right = lines
            .filter(|(line, cluster)| line.rsplit(',').nth(1) == Some(written[**cluster]))
            .count();
        assert!(right > 860, "{table} {flags}: {right}");
    }
}

#[test]
fn unmix_keeps_the_order_of_rows_through_every_block_and_format() {
    let (workspace, truth) = (Workspace::new(), Truth::new(17_000, 2, 3));
    workspace.write_array("few.npy", &truth.rows.slice(s![..300, ..]).to_owned().into_dyn());
    let outcome = workspace.succeed(&format!("trainer fit few.npy --clusters 3 {QUICKLY}"));
    assert!(
        outcome.stderr.contains("need at least 5 clusters")
            && outcome.stderr.contains("Two sources"),
        "{}",
        outcome.stderr
    );
    let sampler =
        Sampler::new(&Model::load(workspace.path("model.onnx")).unwrap(), Options::default())
            .unwrap();
    let expected = sampler.unmix(truth.rows.view()).unwrap();
    workspace.write("rows.csv", truth.csv(|_, _| "text".into()));
    workspace.write_array("rows.npy", &truth.rows.clone().into_dyn());
    let by_columns: Vec<u8> =
        truth.rows.t().iter().flat_map(|&value| f64::from(value).to_le_bytes()).collect();
    workspace.write_npy("fortran.npy", "<f8", true, &[17_000, 2], &by_columns);
    for input in ["rows.csv", "rows.npy --threads 1", "fortran.npy"] {
        workspace.succeed(&format!("runtime unmix model.onnx {input} -o out.npy"));
        let found = matrix(workspace.array("out.npy"));
        assert!(
            found.slice(s![.., ..2]) == expected.sources && found.column(3) == expected.log_density,
            "{input}"
        );
    }
    let mut wild = truth.rows.clone();
    wild[[9000, 0]] = 1e30;
    workspace.write_array("wild.npy", &wild.into_dyn());
    workspace.refuse(
        "runtime unmix model.onnx wild.npy -o out.npy",
        1,
        "wild.npy: row 9001 is too far",
    );
    workspace.write("gap.csv", "a,b\n1,2\n3,\n");
    workspace.refuse("runtime unmix model.onnx gap.csv", 1, "line 3, column \"b\"");
    workspace.write_array("wide.npy", &arr2(&[[1.0, 2.0, 3.0]]).into_dyn());
    workspace.refuse("runtime unmix model.onnx wide.npy", 1, "expected shape [N, 2]");
    workspace.refuse("runtime unmix model.onnx rows.csv -o rows.csv", 1, "would overwrite");
    workspace.refuse("runtime unmix model.onnx rows.csv --precision f16", 1, "runs only in f32");
    workspace.refuse("runtime synthesize model.onnx --steps 5", 1, "sampled exactly");
}

#[test]
fn a_table_that_has_no_sources_is_refused_by_column_or_row() {
    let (workspace, truth) = (Workspace::new(), Truth::new(200, 2, 3));
    let [a, b] = [0, 1].map(|column| truth.rows.column(column));
    let tables: [(&dyn Fn(usize) -> String, &str); 4] = [
        (&|_| "7".into(), "column \"kind\" is 7 in every row"),
        (&|row| (2.0 * a[row] + 1.0).to_string(), "column \"kind\" duplicates column \"a\""),
        (&|row| (a[row] - b[row] / 30.0).to_string(), "column \"kind\" is a weighted sum"),
        (
            &|row| if row == 40 { String::new() } else { (row % 7).to_string() },
            "line 42, column \"kind\"",
        ),
    ];
    for (third, cause) in tables {
        workspace.write("t.csv", truth.csv(|row, _| third(row)));
        workspace.refuse("trainer fit t.csv --model ica", 1, cause);
    }
    workspace.refuse(
        "trainer fit t.csv --labels kind --clusters 40",
        1,
        "at least 480 rows for 2 columns and 40 clusters, found 200",
    );
    workspace.refuse(
        "trainer fit t.csv --labels kind --clusters 3",
        1,
        "its labels name 7 clusters",
    );
    workspace.refuse("trainer fit t.csv --labels sort", 1, "expected a column called \"sort\"");
    workspace.refuse(
        "trainer fit t.csv --base unit --rule exact",
        2,
        "--rule exact needs --base tied",
    );
    workspace.refuse("trainer fit t.csv --model mlp --clusters 3", 2, "apply only to ica");
    for twin in ["Café", "café.", "cafe\u{301}"] {
        workspace.write("t.csv", truth.csv(|row, _| if row == 9 { twin } else { "café" }.into()));
        workspace.refuse("trainer fit t.csv --labels kind", 1, "could be one cluster or two");
    }
    workspace.refuse("trainer fit photo.png --model ica", 1, "ica learns from a table");
}
