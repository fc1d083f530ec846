//! Looks for better clusters than gradient steps can reach, and for how many there are.

use deepframe_runtime::sample::noise::Stream;

use crate::data::{Gaussian, Patience, Points};

const FULLY: Patience = Patience { rounds: 100, least_gain: 1e-4 };
const ROUGHLY: Patience = Patience { rounds: 15, least_gain: 1e-3 };
const BRIEFLY: Patience = Patience { rounds: 4, least_gain: 1e-3 };
/// The flow has bent to suit the old clusters, so new ones that are only this much worse are taken.
const BENEFIT_OF_DOUBT: f64 = 0.005;
const MOST_SPARE: usize = 24;
const LEAST_TRIED: usize = 32;
const MOST_CHOSEN: usize = 64;

/// A search among `points`, of whose clusters the first `named` have labels.
pub(super) struct Search<'a> {
    pub points: Points<'a>,
    pub held_out: Points<'a>,
    pub named: usize,
    pub stream: Stream,
}

type Judged = (f64, Vec<Gaussian>);

impl Search<'_> {
    /// The likeliest `size` clusters that a few tries find, unless the `current` ones are better.
    pub fn of_size(&self, size: usize, current: Option<Vec<Gaussian>>) -> Vec<Gaussian> {
        // Seeds often miss a cluster. With some to spare they rarely do, and twins are merged again.
        let spare = size.min(MOST_SPARE).min(self.points.most_clusters().saturating_sub(size));
        let tries = (0..).zip([0, spare, spare]).map(|(index, spare)| {
            let seeds = self.points.seeded(size + spare, self.stream.split(index));
            let many = self.points.converge(seeds, ROUGHLY).1;
            self.points.converge((0..spare).fold(many, |many, _| self.one_fewer(many)), FULLY)
        });
        best(tries, current.map(|current| self.points.converge(current, FULLY)))
    }

    /// The clusters whose held-out likelihood is highest, after a `price` for each.
    pub fn of_any_size(&self, price: f64, current: Option<Vec<Gaussian>>) -> Vec<Gaussian> {
        let judged = |gaussians: Vec<Gaussian>| {
            (self.held_out.shares(&gaussians).0 - price * gaussians.len() as f64, gaussians)
        };
        let settled = |gaussians| judged(self.points.converge(gaussians, FULLY).1);
        let wanted = (2 * current.as_ref().map_or(0, Vec::len)).clamp(LEAST_TRIED, MOST_CHOSEN);
        let most =
            wanted.max(self.named + 4).min(self.points.most_clusters() / 2).max(self.named + 1);
        let tries = (0..2).map(|index| {
            let many =
                self.points.converge(self.points.seeded(most, self.stream.split(index)), ROUGHLY).1;
            let sizes = std::iter::successors(Some(many), |many| {
                (many.len() > self.named.max(1))
                    .then(|| self.points.converge(self.one_fewer(many.clone()), BRIEFLY).1)
            });
            settled(best(sizes.map(judged), None))
        });
        best(tries, current.map(settled))
    }

    /// Merges the pair that loses least by it, as Runnalls bounds the loss. Two labels never merge.
    fn one_fewer(&self, mut gaussians: Vec<Gaussian>) -> Vec<Gaussian> {
        let bulk = |gaussian: &Gaussian| gaussian.weight * gaussian.log_volume();
        let own: Vec<f64> = gaussians.iter().map(bulk).collect();
        let pairs =
            (self.named..gaussians.len()).flat_map(|gone| (0..gone).map(move |kept| (kept, gone)));
        let losses = pairs.map(|(kept, gone)| {
            (bulk(&gaussians[kept].merged(&gaussians[gone])) - own[kept] - own[gone], kept, gone)
        });
        let (_, kept, gone) = losses.min_by(|a, b| a.0.total_cmp(&b.0)).expect("there is a pair");
        let gone = gaussians.remove(gone);
        gaussians[kept] = gaussians[kept].merged(&gone);
        gaussians
    }
}

fn best(tries: impl Iterator<Item = Judged>, current: Option<Judged>) -> Vec<Gaussian> {
    let current = current.map(|(merit, gaussians)| (merit - BENEFIT_OF_DOUBT, gaussians));
    // A NaN would sort above every number.
    let merit = |judged: &Judged| judged.0.max(f64::MIN);
    tries.chain(current).max_by(|a, b| merit(a).total_cmp(&merit(b))).expect("there is a try").1
}
