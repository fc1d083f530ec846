//! What is claimed of fixed points and minima, for one network.

use std::cell::RefCell;
use std::collections::BTreeMap;

use deepframe_runtime::Status;

use super::case::{Case, Kind};
use crate::support::oracle::{Point, least_eigenpair, norm, solve};

const STARTS: usize = 4;
/// A unit whose input is nearer zero than this counts as on its kink. f16 errs by a tenth of it.
const MARGIN: f64 = 0.02;

pub type Claim = fn(&mut Case, &Tally) -> Result<(), String>;

/// How often each assertion was reached and held.
#[derive(Debug, Default)]
pub struct Tally(RefCell<BTreeMap<&'static str, usize>>);

impl Tally {
    fn assert(&self, assertion: &'static str, holds: bool, at: &Point) -> Result<(), String> {
        *self.0.borrow_mut().entry(assertion).or_default() += 1;
        if holds { Ok(()) } else { Err(format!("false that {assertion}, at {at}")) }
    }

    pub fn count(&self, assertion: &str) -> usize {
        self.0.borrow().get(assertion).copied().unwrap_or(0)
    }

    pub fn assertions(&self) -> usize {
        self.0.borrow().len()
    }
}

fn kinks(case: &Case, x: &Point) -> Vec<usize> {
    let inputs = case.oracle.inputs(x);
    (0..inputs.len())
        .filter(|&unit| case.kind != Kind::Smooth && inputs[unit].abs() < MARGIN)
        .collect()
}

fn starts(case: &mut Case) -> Vec<Point> {
    (0..STARTS).map(|_| case.random_point()).collect()
}

pub fn fixed_points_are_minima(case: &mut Case, tally: &Tally) -> Result<(), String> {
    for start in starts(case) {
        let (x, status) = case.recall(&start);
        if status == Status::FixedPoint && kinks(case, &x).is_empty() {
            let minimum = case.oracle.descend(x.clone());
            let is_there = norm(&(&minimum - &x)) < case.tolerance(&x);
            tally.assert(
                "a fixed point is a minimum",
                is_there && case.oracle.is_minimum(&minimum, &mut case.random),
                &x,
            )?;
        }
    }
    Ok(())
}

pub fn minima_are_fixed_points(case: &mut Case, tally: &Tally) -> Result<(), String> {
    for start in starts(case) {
        let x = case.oracle.descend(start.clone());
        if !kinks(case, &x).is_empty() || !case.oracle.is_minimum(&x, &mut case.random) {
            continue;
        }
        tally.assert("a minimum is a fixed point", case.is_fixed_point(&x), &x)?;
        let beside = &x + (&start - &x) * 0.1;
        if kinks(case, &beside).is_empty()
            && norm(&case.oracle.residual(&beside)) > 2.0 * case.tolerance(&beside)
        {
            tally.assert("a point beside it is not", !case.is_fixed_point(&beside), &beside)?;
        }
    }
    Ok(())
}

pub fn plain_iteration_descends(case: &mut Case, tally: &Tally) -> Result<(), String> {
    for start in starts(case) {
        let (mut x, mut has_stopped) = (start.clone(), false);
        for _ in 0..50 {
            let next = case.output(&x);
            let step = norm(&(&next - &x));
            has_stopped = step < case.tolerance(&x);
            if has_stopped {
                break;
            }
            if kinks(case, &x).is_empty() {
                // A convex f lies above its tangent, which gives the least gain.
                let least_gain =
                    step * (step - 2.0 * case.tolerance(&next)) / (2.0 * case.oracle.variance);
                let gain = case.oracle.energy(&x) - case.oracle.energy(&next);
                tally.assert("a step lowers the energy", gain >= least_gain, &x)?;
            }
            x = next;
        }
        tally.assert("iteration stops", has_stopped, &start)?;
        tally.assert("recall stops", case.recall(&start).1 == Status::FixedPoint, &start)?;
    }
    Ok(())
}

pub fn kink_minima_are_mixtures(case: &mut Case, tally: &Tally) -> Result<(), String> {
    for start in starts(case) {
        let near = case.oracle.descend(start);
        let [unit] = kinks(case, &near)[..] else { continue };
        // Each piece's energy is least at its output, so on the kink it is least between the two.
        let mut pattern = case.oracle.inputs(&near);
        let [on, off] = [1.0, -1.0].map(|side| {
            pattern[unit] = side;
            case.oracle.output_for(&pattern)
        });
        let [at_on, at_off] =
            [&on, &off].map(|output| case.oracle.inputs_within(output, &pattern)[unit]);
        if at_on > -2.0 * MARGIN || at_off < 2.0 * MARGIN {
            continue;
        }
        let across = (&off - &on) / (at_off - at_on);
        let x = &on - &across * at_on;
        let sides = [&x + &across * (MARGIN / 2.0), &x - &across * (MARGIN / 2.0)];
        let is_alone = |x: &Point| kinks(case, x) == [unit];
        if !(is_alone(&x)
            && sides.iter().all(is_alone)
            && case.oracle.is_minimum(&x, &mut case.random))
        {
            continue;
        }
        let [a, b] = [case.output(&sides[0]), case.output(&sides[1])];
        let share = (&x - &a).dot(&(&b - &a)) / norm(&(&b - &a)).powi(2);
        let distance = norm(&(&a + (&b - &a) * share - &x));
        let tolerance = case.tolerance(&a).max(case.tolerance(&b));
        tally.assert(
            "it lies between the pieces' outputs",
            (0.0..=1.0).contains(&share) && distance < tolerance,
            &x,
        )?;
        if norm(&(&on - &x)).min(norm(&(&off - &x))) > 2.0 * tolerance {
            tally.assert("recall stalls there", case.recall(&x).1 == Status::Stalled, &x)?;
        }
    }
    Ok(())
}

/// Newton's method on the runtime's auto-encoder, which finds saddles as readily as minima.
fn newton_fixed_point(case: &Case, mut x: Point) -> Option<Point> {
    for _ in 0..25 {
        let residual = &x - case.output(&x);
        if norm(&residual) < case.tolerance(&x) / 4.0 {
            return Some(x);
        }
        let step = solve(case.oracle.hessian(&x), residual);
        x -= &(&step / norm(&step).max(1.0));
    }
    None
}

pub fn curvature_decides(case: &mut Case, tally: &Tally) -> Result<(), String> {
    let starts = starts(case);
    let recalled = starts.iter().map(|start| case.recall(start));
    let mut found: Vec<Point> =
        recalled.filter(|(_, status)| *status == Status::FixedPoint).map(|(x, _)| x).collect();
    // Saddles lie between minima.
    let between: Vec<Point> = found.windows(2).map(|pair| (&pair[0] + &pair[1]) / 2.0).collect();
    found.extend(
        between.into_iter().chain(starts).filter_map(|start| newton_fixed_point(case, start)),
    );
    for x in found {
        let oracle = &case.oracle;
        // Rounded activations err as a nudge to x would, which the curvature magnifies.
        let hessian = oracle.hessian(&x);
        let stiffness = -least_eigenpair(&-&hessian).0;
        let is_stationary = norm(&oracle.residual(&x)) < case.tolerance(&x) * stiffness.max(1.0);
        tally.assert("a fixed point is stationary", is_stationary, &x)?;
        if least_eigenpair(&hessian).0.abs() < 0.2 {
            continue;
        }
        let exact =
            (0..12).fold(x.clone(), |x, _| &x - solve(oracle.hessian(&x), oracle.residual(&x)));
        if norm(&oracle.residual(&exact)) > 1e-9 {
            continue;
        }
        let (curvature, direction) = least_eigenpair(&oracle.hessian(&exact));
        if curvature > 0.0 {
            tally.assert(
                "upward curvature makes a minimum",
                oracle.is_minimum(&exact, &mut case.random),
                &x,
            )?;
        } else {
            let falls = oracle.energy(&(&exact + direction * 1e-3)) < oracle.energy(&exact);
            tally.assert("downward curvature does not", falls, &x)?;
        }
    }
    Ok(())
}

/// Off the kinks, a fixed point or a minimum is the output of some activation pattern, and a
/// small net's patterns can all be listed.
pub fn whole_sets_match(case: &mut Case, tally: &Tally) -> Result<(), String> {
    let mean = case.oracle.mean.clone();
    let units = case.oracle.inputs(&mean).len();
    let pattern = |bits: usize| {
        (0..units).map(|unit| if bits >> unit & 1 == 1 { 1.0 } else { -1.0 }).collect()
    };
    let candidates: Vec<Point> =
        (0..1 << units).map(|bits| case.oracle.output_for(&pattern(bits))).collect();
    let is_clear = |x: &&Point| {
        let residual = norm(&case.oracle.residual(x));
        kinks(case, x).is_empty() && (residual == 0.0 || residual > 2.0 * case.tolerance(x))
    };
    let clear: Vec<&Point> = candidates.iter().filter(is_clear).collect();
    let fixed_points: Vec<&Point> =
        clear.iter().copied().filter(|x| case.is_fixed_point(x)).collect();
    let is_whole = clear.len() == candidates.len();
    let minima: Vec<&Point> =
        clear.into_iter().filter(|x| case.oracle.is_minimum(x, &mut case.random)).collect();
    if !is_whole {
        return if fixed_points == minima {
            Ok(())
        } else {
            Err("false that the clear parts of the sets are equal".into())
        };
    }
    tally.assert("the sets are equal", fixed_points == minima, &mean)?;
    if minima.len() > 1 {
        tally.assert("sets of several are equal", fixed_points == minima, &mean)?;
    }
    for start in starts(case) {
        if let (x, Status::FixedPoint) = case.recall(&start) {
            let is_listed =
                minima.iter().any(|minimum| norm(&(&x - *minimum)) < case.tolerance(&x));
            tally.assert("recall ends in the set", is_listed, &x)?;
        }
    }
    Ok(())
}
