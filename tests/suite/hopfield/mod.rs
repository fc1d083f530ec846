//! Hopfield fixed points against energy minima, in both directions, over random networks that go
//! through the real export and the real runtime. The oracle alone says what is a minimum.

mod case;
mod claims;

use deepframe_runtime::Precision;
use proptest::prelude::any;
use proptest::test_runner::{Config, RngSeed, TestCaseError, TestRunner};

use case::{Case, Fault, Kind};
use claims::{Claim, Tally};

/// How often each assertion must be reached in each precision, lest it pass for want of cases.
const LEAST_REACHED: usize = 20;

/// Tries `claim` on random networks. Gives how often each assertion held, or the first that did not.
fn examine(
    kind: Kind,
    claim: Claim,
    precision: Precision,
    fault: Option<Fault>,
) -> Result<Tally, String> {
    let config = Config {
        // Few small nets have all their patterns clear of the kinks, and they are cheap.
        cases: if kind == Kind::Small { 320 } else { 96 },
        rng_seed: RngSeed::Fixed(2016),
        // A seed has no simpler neighbours to shrink to.
        max_shrink_iters: 0,
        failure_persistence: None,
        ..Config::default()
    };
    let tally = Tally::default();
    let outcome = TestRunner::new(config).run(&any::<u64>(), |seed| {
        claim(&mut Case::new(kind, seed, precision, fault), &tally).map_err(TestCaseError::fail)
    });
    outcome.map(|()| tally).map_err(|error| error.to_string())
}

/// The claim holds and reaches each of `assertions`, and no longer holds once the export is wrong.
fn establish(kind: Kind, claim: Claim, assertions: &[&str]) {
    for precision in [Precision::F32, Precision::F16] {
        let tally = examine(kind, claim, precision, None)
            .unwrap_or_else(|error| panic!("{precision}: {error}"));
        println!("{precision}: {tally:?}");
        assert_eq!(tally.assertions(), assertions.len(), "{precision}: {tally:?}");
        for assertion in assertions {
            assert!(tally.count(assertion) >= LEAST_REACHED, "{precision}: {tally:?}");
        }
        for fault in [Fault::Sigma, Fault::Gradient] {
            let Err(error) = examine(kind, claim, precision, Some(fault)) else {
                panic!("{precision}: a wrong {fault:?} went unnoticed");
            };
            assert!(
                error.contains("false that"),
                "it must be an assertion that fails, not {error}"
            );
        }
    }
}

#[test]
fn convex_fixed_points_are_minima() {
    establish(Kind::Convex, claims::fixed_points_are_minima, &["a fixed point is a minimum"]);
}

#[test]
fn convex_minima_are_fixed_points() {
    establish(
        Kind::Convex,
        claims::minima_are_fixed_points,
        &["a minimum is a fixed point", "a point beside it is not"],
    );
}

#[test]
fn convex_plain_iteration_descends_and_stops() {
    establish(
        Kind::Convex,
        claims::plain_iteration_descends,
        &["a step lowers the energy", "iteration stops", "recall stops"],
    );
}

#[test]
fn signed_fixed_points_off_the_kinks_are_minima() {
    establish(Kind::Signed, claims::fixed_points_are_minima, &["a fixed point is a minimum"]);
}

#[test]
fn signed_minima_off_the_kinks_are_fixed_points() {
    establish(
        Kind::Signed,
        claims::minima_are_fixed_points,
        &["a minimum is a fixed point", "a point beside it is not"],
    );
}

#[test]
fn signed_minima_on_a_kink_lie_between_two_outputs() {
    establish(
        Kind::Signed,
        claims::kink_minima_are_mixtures,
        &["it lies between the pieces' outputs", "recall stalls there"],
    );
}

#[test]
fn smooth_fixed_points_are_minima_unless_the_energy_curves_down() {
    let assertions = [
        "a fixed point is stationary",
        "upward curvature makes a minimum",
        "downward curvature does not",
    ];
    establish(Kind::Smooth, claims::curvature_decides, &assertions);
}

#[test]
fn smooth_minima_are_fixed_points() {
    establish(
        Kind::Smooth,
        claims::minima_are_fixed_points,
        &["a minimum is a fixed point", "a point beside it is not"],
    );
}

#[test]
fn small_nets_have_the_same_set_of_both() {
    let assertions = ["the sets are equal", "sets of several are equal", "recall ends in the set"];
    establish(Kind::Small, claims::whole_sets_match, &assertions);
}
