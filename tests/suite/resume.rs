//! A fit that is stopped in any way resumes to the same bytes.

use std::fs;
use std::path::Path;
use std::time::Duration;

use crate::support::workspace::Workspace;

const SMALL_TEXTURE: &str = "photo.png --width 4 --steps 2";

fn results(workspace: &Workspace) -> [Vec<u8>; 2] {
    assert!(!workspace.path("model.checkpoint").exists());
    let results = ["model.onnx", "model.metrics.jsonl"].map(|name| workspace.read(name));
    workspace.write("model.onnx", "an earlier model");
    results
}

/// Kills the fit again and again, each time a little later after a checkpoint.
fn survives_kills(flags: &str) {
    let (workspace, fit) =
        (Workspace::new().with_arrays(), format!("trainer fit {flags} --device cpu"));
    workspace.succeed(&fit);
    let unbroken = results(&workspace);
    for delay in [0, 1, 5, 20] {
        let mut fit =
            workspace.start_until_checkpoint(&format!("{fit} --resume --checkpoint-every 0"));
        std::thread::sleep(Duration::from_millis(delay));
        fit.kill().unwrap();
        fit.wait().unwrap();
        let model = workspace.read("model.onnx");
        assert!(model == b"an earlier model" || model == unbroken[0], "{flags}");
        assert!(delay > 0 || workspace.path("model.checkpoint").exists(), "{flags}");
    }
    workspace.succeed(&format!("{fit} --resume"));
    assert!(results(&workspace) == unbroken, "{flags}");
}

#[test]
fn a_killed_texture() {
    survives_kills(&format!("{SMALL_TEXTURE} --updates 120"));
    survives_kills(&format!("{SMALL_TEXTURE} --updates 120 --rule persistent --reference uniform"));
}

#[test]
fn a_killed_object_or_table() {
    survives_kills("stack.npy --width 4 --batch 4 --updates 200 --optimiser sgd");
    survives_kills("rows.npy --updates 300");
    survives_kills("rows.npy --updates 300 --rule persistent");
}

#[test]
fn a_killed_ica() {
    survives_kills("rows.npy --model ica --depth 2 --restarts 3 --updates 100");
    survives_kills("rows.npy --base learned --clusters 2 --width 8 --restarts 1 --updates 200");
}

#[test]
fn a_fit_killed_after_a_rollback() {
    survives_kills("rows.npy --updates 600 --learning-rate 5");
}

#[test]
fn ctrl_c_and_then_a_full_disk() {
    let (workspace, fit) = (Workspace::new(), format!("trainer fit {SMALL_TEXTURE} --updates 200"));
    assert!(workspace.succeed(&format!("{fit} --resume")).stderr.contains("starts afresh"));
    let unbroken = results(&workspace);
    // A test run in the background would hand down an ignored SIGINT.
    let mut running = workspace
        .start_until_checkpoint(&format!("env --default-signal {fit} --checkpoint-every 0"));
    workspace.succeed(&format!("bash -c kill${{IFS}}-INT${{IFS}}{}", running.id()));
    assert_eq!(running.wait().unwrap().code(), None);

    // With no room for a checkpoint; and then with room for that and the model, but not the sample.
    for room in [1000, 200_000] {
        let before = workspace.files();
        let full = workspace
            .run(&format!("env --ignore-signal=XFSZ prlimit --fsize={room} {fit} --resume"));
        assert_eq!(full.status, Some(1));
        assert!(
            full.stderr.contains("error: cannot write model.")
                && full.stderr.contains("add --resume"),
            "{}",
            full.stderr
        );
        assert_eq!(workspace.files() == before, room == 1000);
    }
    assert!(
        workspace
            .succeed(&format!("{fit} --resume"))
            .stderr
            .contains("resuming from model.checkpoint")
    );
    assert!(results(&workspace) == unbroken);
}

#[test]
fn a_checkpoint_is_not_lost_to_another_fit() {
    let workspace = Workspace::new().with_arrays();
    let fit = "trainer fit rows.npy --updates 100000 --checkpoint-every 0";
    let mut running = workspace.start_until_checkpoint(fit);
    running.kill().unwrap();
    running.wait().unwrap();
    workspace.refuse(fit, 1, "add --resume to go on with it, or --start-over");
    workspace.refuse(
        "trainer fit rows.npy -o other.checkpoint",
        1,
        "both the model and its checkpoint",
    );
    workspace.write("input.checkpoint", workspace.read("rows.npy"));
    workspace.refuse(
        "trainer fit input.checkpoint -o input.onnx --start-over",
        1,
        "would overwrite",
    );

    let refuse = |line: &str, cause: &str| {
        let before = workspace.files();
        let outcome = workspace.run(&format!("{line} --resume"));
        assert!(
            outcome.status == Some(1) && outcome.stderr.contains(cause),
            "{line}: {}",
            outcome.stderr
        );
        assert!(workspace.files() == before);
    };
    workspace.write_array("other.npy", &(workspace.array("rows.npy") * 2.0));
    refuse(&fit.replace("rows", "other"), "the data's checksum is");
    refuse(&format!("{fit} --seed 3"), "another fit: --seed is 0 there, and 3 here");
    refuse(&format!("{fit} --width 8"), "and 8 here");
    refuse(&format!("{fit} --sigma 2"), "--sigma is not given there, and 2 here");
    refuse(&format!("{fit} --model ica"), "--model is mlp there, and ica here");
    refuse("trainer fit rows.npy", "--updates is 100000 there, and 6000 here");
    let mut damaged = workspace.read("model.checkpoint");
    let middle = damaged.len() / 2;
    damaged[middle..][..300].fill(7);
    workspace.write("model.checkpoint", damaged);
    refuse(fit, "cannot resume from model.checkpoint: the checkpoint is damaged");

    workspace.succeed("trainer fit rows.npy --updates 2 --start-over");
    assert!(!workspace.path("model.checkpoint").exists());
}

#[test]
fn stored_checkpoints_resume() {
    let (workspace, stored) =
        (Workspace::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("stored"));
    for (name, flags, lines) in [
        ("mlp", "--rule persistent --width 8 --batch 8 --updates 2000", 2000),
        ("ica", "--model ica --depth 2 --restarts 1 --updates 1600", 32),
    ] {
        fs::copy(stored.join("rows.npy"), workspace.path("rows.npy")).unwrap();
        fs::copy(stored.join(format!("{name}-1.checkpoint")), workspace.path("model.checkpoint"))
            .unwrap();
        let said = workspace.succeed(&format!("trainer fit rows.npy {flags} --resume")).stderr;
        assert!(said.contains("resuming from") && said.contains("pass every check"), "{said}");
        assert_eq!(workspace.text("model.metrics.jsonl").lines().count(), lines);
    }
}
