//! A learning rate far too high ends in a usable model or an error.

use crate::support::workspace::Workspace;

#[test]
fn a_rate_1000_times_too_high_is_rolled_back_to_a_model_that_passes() {
    for flags in [
        "photo.png --width 8 --updates 300 --learning-rate 2",
        "photo.png --width 8 --updates 300 --learning-rate 1e30",
        "rows.npy --updates 600 --learning-rate 5",
        "rows.npy --model ica --depth 4 --clusters 2 --restarts 1 --updates 800 --learning-rate 30",
    ] {
        let workspace = Workspace::new().with_arrays();
        let said = workspace.succeed(&format!("trainer fit {flags}")).stderr;
        assert!(
            said.contains("rollback 1 of 6") && said.contains("pass every check"),
            "{flags}: {said}"
        );
        let lines = workspace.text("model.metrics.jsonl");
        let update =
            |line| serde_json::from_str::<serde_json::Value>(line).unwrap()["update"].as_u64();
        assert!(
            lines.lines().map(update).is_sorted_by(|a, b| a < b),
            "the log holds no abandoned update"
        );
    }
}

#[test]
fn a_hopeless_fit_ends_and_leaves_the_old_model() {
    let workspace = Workspace::new().with_arrays();
    let before = workspace.files();
    for (flags, rollbacks, cause) in [
        // No learning rate can save a chain that is unstable by itself.
        ("rows.npy --rule short-run --step-size 1.99", 6, "after 6 rollbacks"),
        // Too few updates to run away.
        ("photo.png --levels 1 --updates 1 --learning-rate 2", 0, "diverged"),
        ("rows.npy --updates 1 --learning-rate 5", 0, "1000 times the usual rate"),
    ] {
        let outcome =
            workspace.run(&format!("trainer fit {flags} -o gravel.onnx --checkpoint-every 0"));
        let (said, last) = (&outcome.stderr, outcome.stderr.lines().last().unwrap());
        assert_eq!(
            (outcome.status, said.matches("going back").count()),
            (Some(1), rollbacks),
            "{said}"
        );
        assert!(last.starts_with("error: training diverged") && last.contains(cause), "{said}");
        assert!(workspace.files() == before, "{flags}");
    }
}

#[test]
fn a_level_that_ends_badly_is_learned_again() {
    let said =
        Workspace::new().succeed("trainer fit photo.png --updates 2 --learning-rate 2").stderr;
    assert!(said.contains("diverged at update 2; going back to update 0"), "{said}");
}
