//! Where a foreign network's weights come from: the file, or the values that training gives.

use std::cell::RefCell;

use ndarray::ArrayD;

use super::call::constant;
use crate::graph::{Graph, Op, Value};

/// Hands out each tensor of weights, in the form that our primitives take.
pub(super) struct Weights<'a, 'g> {
    graph: &'g Graph,
    /// In the order of first use. If there are none, the file's values stand.
    given: &'a [Value<'g>],
    seen: RefCell<Vec<(String, ArrayD<f32>)>>,
}

impl<'a, 'g> Weights<'a, 'g> {
    pub fn new(graph: &'g Graph, given: &'a [Value<'g>]) -> Self {
        Self { graph, given, seen: RefCell::default() }
    }

    /// Nodes that read one `name` share its weights. Scalars are settings, and are not learned.
    pub fn value(&self, name: &str, stored: ArrayD<f32>) -> Value<'g> {
        if stored.ndim() == 0 {
            return constant(self.graph, stored);
        }
        let mut seen = self.seen.borrow_mut();
        let known = seen.iter().position(|(other, values)| other == name && *values == stored);
        let index = known.unwrap_or(seen.len());
        let value =
            self.given.get(index).copied().unwrap_or_else(|| constant(self.graph, stored.clone()));
        if known.is_none() {
            seen.push((name.into(), stored));
        }
        value
    }

    /// Keeps learned weights at zero where `mask` is. Constants are so already, and stay plain
    /// for the runtime's patterns.
    pub fn masked(&self, weights: Value<'g>, mask: ArrayD<f32>) -> Value<'g> {
        let is_learned = matches!(self.graph.node(weights.index).op, Op::Input { .. });
        if is_learned && mask.iter().any(|&kept| kept == 0.0) {
            weights * constant(self.graph, mask)
        } else {
            weights
        }
    }

    pub fn into_stored(self) -> Vec<ArrayD<f32>> {
        self.seen.into_inner().into_iter().map(|(_, values)| values).collect()
    }
}
