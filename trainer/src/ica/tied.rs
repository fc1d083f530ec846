//! The form that identifies sources: Gaussian clusters of z = g(x), with b = |det ∂g/∂x|.

use std::f32::consts::TAU;

use deepframe_runtime::sample::Mixture;
use deepframe_runtime::sample::noise::Stream;
use ndarray::{Array1, Array2, ArrayD, Axis};

use super::affines::{self, flattened};
use super::diagonal::common_axes;
use super::flow;
use super::form::Form;
use crate::data::{Affine, Gaussian, PRIOR_ROWS, mixture_of};
use crate::graph::Value;

/// The weight of the flow's bend in the objective is the larger of these, over √rows and over rows.
const BEND_PRICES: [f32; 2] = [0.5, 30.0];

/// The flow's weights, then each cluster's whitening map, and the clusters' logits `[K, 1]`.
pub(super) struct Tied {
    weights: Vec<ArrayD<f32>>,
    /// Whether the sources are held independent within each cluster.
    is_diagonal: bool,
}

type Parts<'a, T> = (&'a [T; flow::WEIGHTS], &'a [T; 3], &'a T);

fn parts<T>(weights: &[T]) -> Parts<'_, T> {
    let (flow, head) = weights.split_first_chunk().expect("a flow");
    (flow, head.first_chunk().expect("a head"), &head[3])
}

impl Tied {
    /// An untrained flow, with one cluster.
    pub fn new(columns: usize, depth: usize, stream: Stream) -> Self {
        let mut form =
            Self { weights: flow::untrained(columns, depth, stream), is_diagonal: false };
        form.set_gaussians(&[Gaussian {
            weight: 1.0,
            mean: Array1::zeros(columns),
            covariance: Array2::eye(columns),
        }]);
        form
    }

    pub fn of(weights: Vec<ArrayD<f32>>, is_diagonal: bool) -> Self {
        Self { weights, is_diagonal }
    }

    pub fn gaussians(&self) -> Vec<Gaussian> {
        let (_, whitenings, logits) = parts(&self.weights);
        let weights = logits.mapv(f64::from).exp();
        let clusters = affines::unstacked(whitenings).into_iter().zip(&weights);
        clusters
            .map(|(whitening, weight)| Gaussian::whitened_by(&whitening, weight / weights.sum()))
            .collect()
    }

    pub fn set_gaussians(&mut self, gaussians: &[Gaussian]) {
        let whitenings: Vec<Affine> = gaussians.iter().map(Gaussian::whitening).collect();
        let logits: Array1<f32> =
            gaussians.iter().map(|gaussian| gaussian.weight.ln() as f32).collect();
        self.weights.truncate(flow::WEIGHTS);
        self.weights.extend(affines::stacked(&whitenings));
        self.weights.push(logits.insert_axis(Axis(1)).into_dyn());
    }

    /// Passes the sources through `map`, and the clusters with them. The density stays the same.
    pub fn remix(&mut self, map: &Affine) {
        let gaussians: Vec<_> =
            self.gaussians().iter().map(|gaussian| gaussian.mapped(map)).collect();
        self.set_gaussians(&gaussians);
        let stack = self.weights.first_chunk_mut().expect("a flow");
        let mut maps = affines::unstacked(stack);
        let last = maps.last_mut().expect("a last layer");
        *last = last.then(map);
        *stack = affines::stacked(&maps);
    }

    /// Turns to the axes on which the clusters are most nearly independent, and holds them so.
    pub fn diagonalise(&mut self) {
        self.remix(&Affine::linear(common_axes(&self.gaussians())));
        let diagonal = |gaussian: Gaussian| Gaussian {
            covariance: Array2::from_diag(&gaussian.covariance.diag()),
            ..gaussian
        };
        self.set_gaussians(&Vec::from_iter(self.gaussians().into_iter().map(diagonal)));
        self.is_diagonal = true;
    }

    /// Gives the sources zero mean and unit variance, and puts first those that clusters narrow most.
    /// After the `named` clusters, the larger come first.
    pub fn standardise(&mut self, named: usize) {
        let mut gaussians = self.gaussians();
        gaussians[named..].sort_by(|a, b| b.weight.total_cmp(&a.weight));
        self.set_gaussians(&gaussians);
        let whole =
            gaussians[1..].iter().fold(gaussians[0].clone(), |whole, part| whole.merged(part));
        let variances = whole.covariance.diag();
        let width = |axis: usize| -> f64 {
            gaussians
                .iter()
                .map(|part| part.weight * (part.covariance[[axis, axis]] / variances[axis]).ln())
                .sum()
        };
        let mut order: Vec<usize> = (0..variances.len()).collect();
        order.sort_by(|&a, &b| width(a).total_cmp(&width(b)));
        let matrix = Array2::from_diag(&variances.sqrt().recip()).select(Axis(0), &order);
        self.remix(&Affine { offset: -matrix.dot(&whole.mean), matrix });
    }
}

impl Form for Tied {
    fn weights(&self) -> &[ArrayD<f32>] {
        &self.weights
    }

    fn set_weights(&mut self, weights: Vec<ArrayD<f32>>) {
        self.weights = weights;
    }

    fn clusters(&self) -> usize {
        parts(&self.weights).2.len()
    }

    fn moved<'g>(&self, weights: &[Value<'g>], changes: &[Value<'g>]) -> Vec<Value<'g>> {
        let (&[maps @ .., tau, rho], &whitenings, &logits) = parts(weights);
        let (&[of_maps @ .., of_tau, of_rho], &of_whitenings, &of_logits) = parts(changes);
        let flow = affines::moved(maps, of_maps, true);
        let head = affines::moved(whitenings, of_whitenings, !self.is_diagonal);
        [&flow[..], &[tau + of_tau, rho + of_rho], &head, &[logits + of_logits]].concat()
    }

    fn apply<'g>(&self, weights: &[Value<'g>], x: Value<'g>) -> [Value<'g>; 2] {
        let (&flow, &[matrices, log_scales, offsets], &logits) = parts(weights);
        let [sources, log_jacobian] = flow::forward(flow, x);
        let normals = flattened(matrices).matmul(sources) + flattened(offsets);
        let by_cluster = [&matrices.shape()[..2], &x.shape()[1..]].concat();
        let squares = (normals * normals).unsqueeze(&[1]).reshape(by_cluster).sum([1]);
        let log_weights = logits - logits.log_sum_exp(0).unsqueeze(&[0]);
        let peaks = log_weights + (log_scales - TAU.ln() / 2.0).sum([1]);
        [sources, squares * -0.5 + peaks + log_jacobian.unsqueeze(&[0])]
    }

    /// Each cluster must also explain a trace of every row, or it could shrink onto a few.
    fn penalty<'g>(&self, weights: &[Value<'g>], joint: Value<'g>, rows: usize) -> Value<'g> {
        let trace = PRIOR_ROWS * self.clusters() as f32 / rows as f32;
        let price = (BEND_PRICES[0] / (rows as f32).sqrt()).max(BEND_PRICES[1] / rows as f32);
        flow::bend(*parts(weights).0) * price - joint.mean_all() * trace
    }

    fn inverse<'g>(&self, drawn: Value<'g>) -> Option<(Mixture, Value<'g>)> {
        Some((mixture_of(&self.gaussians()), flow::inverse(parts(&self.weights).0, drawn)))
    }
}
