//! Fits under `mpirun`.

use ndarray::ArrayD;
use prost::Message;
use tract_onnx::pb::ModelProto;
use tract_onnx::pb::tensor_proto::DataType;

use crate::support::relative_error;
use crate::support::workspace::Workspace;

fn mpirun(ranks: usize) -> String {
    format!(
        "mpirun --allow-run-as-root --oversubscribe --bind-to none --mca mpi_yield_when_idle 1 -n {ranks}"
    )
}

fn weights(workspace: &Workspace) -> ArrayD<f32> {
    let graph = ModelProto::decode(&workspace.read("model.onnx")[..]).unwrap().graph.unwrap();
    let floats =
        graph.initializer.iter().filter(|tensor| tensor.data_type == DataType::Float as i32);
    let words = floats.flat_map(|tensor| tensor.raw_data.as_chunks().0);
    ndarray::Array1::from_iter(words.copied().map(f32::from_le_bytes)).into_dyn()
}

/// Under plain ascent the change in the weights is the gradient, scale and all.
#[test]
fn any_ranks_make_the_step_that_one_makes() {
    let workspace = Workspace::new().with_arrays();
    for (data, ranks) in [
        ("photo.png --levels 1 --width 8 --updates 1", &[2, 3, 4][..]),
        ("photo.png --levels 2 --width 8 --updates 2", &[4]),
        ("stack.npy --updates 1", &[2, 4]),
        ("rows.npy --updates 1", &[2, 3]),
        ("rows.npy --updates 9 --rule persistent", &[4]),
    ] {
        let fit = format!("trainer fit {data} --batch 12 --optimiser sgd --threads 1");
        workspace.succeed(&format!("{fit} --learning-rate 1e-30"));
        let start = weights(&workspace);
        workspace.succeed(&fit);
        let alone = weights(&workspace) - &start;
        for &ranks in ranks {
            let said = workspace.succeed(&format!("{} {fit}", mpirun(ranks))).stderr;
            assert!(
                said.contains("s communicating") && said.matches("wrote").count() == 1,
                "{said}"
            );
            let error = relative_error(&(weights(&workspace) - &start), &alone);
            assert!(error < 1e-3, "{data} on {ranks}: {error}");
        }
    }
}

#[test]
fn ranks_share_out_the_restarts_of_ica() {
    let workspace = Workspace::new().with_arrays();
    let fit = "trainer fit rows.npy --model ica --depth 2 --restarts 3 --updates 40";
    workspace.succeed(fit);
    let alone = workspace.read("model.onnx");
    workspace.succeed(&format!("{} {fit}", mpirun(2)));
    assert!(workspace.read("model.onnx") == alone);
}

#[test]
fn a_killed_rank_ends_the_job_with_a_checkpoint_that_any_team_resumes() {
    let workspace = Workspace::new();
    let fit =
        "trainer fit photo.png --width 4 --steps 2 --updates 400 --rule persistent --threads 1";
    let team = format!("{} {fit} --checkpoint-every 0", mpirun(2));
    workspace.succeed(&team);
    let unbroken = workspace.read("model.onnx");
    for (victim, resumer) in [("--newest", &team[..]), ("--oldest", fit)] {
        std::fs::remove_file(workspace.path("model.onnx")).unwrap();
        let mut job = workspace.start_until_checkpoint(&team);
        workspace.succeed(&format!("pkill -KILL {victim} --parent {}", job.id()));
        assert!(!job.wait().unwrap().success() && !workspace.path("model.onnx").exists());
        assert!(workspace.succeed(&format!("{resumer} --resume")).stderr.contains("resuming from"));
        assert!(workspace.read("model.onnx") == unbroken, "{resumer}");
    }
}

#[test]
fn a_failure_on_one_rank_ends_them_all() {
    let workspace = Workspace::new().with_arrays();
    let (one, before) = (mpirun(1), workspace.files());
    for (line, cause) in [
        (format!("{one} trainer fit rows.npy : -n 1 trainer fit none.npy"), "cannot read none.npy"),
        (
            format!("{one} trainer fit rows.npy : -n 1 trainer fit rows.npy --seed 1"),
            "rank 0 has another fit: --seed",
        ),
        (
            format!(
                "{} trainer fit rows.npy --rule short-run --step-size 1.99 --checkpoint-every 0",
                mpirun(2)
            ),
            "after 6 rollbacks",
        ),
    ] {
        let outcome = workspace.run(&line);
        assert!(
            outcome.status != Some(0) && outcome.stderr.matches(cause).count() == 1,
            "{}",
            outcome.stderr
        );
        assert!(workspace.files() == before);
    }
}
