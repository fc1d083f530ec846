//! The reverse sweep.

use super::{Value, rules};

impl<'g> Value<'g> {
    /// The gradient of the sum of this value, for each of `inputs`.
    pub fn gradients(self, inputs: &[Self]) -> Vec<Self> {
        let graph = self.graph;
        let nodes = graph.nodes();
        let mut is_varied = vec![false; nodes.len()];
        for (index, node) in nodes.iter().enumerate() {
            is_varied[index] = inputs.iter().any(|input| input.index == index)
                || node.inputs.iter().any(|&operand| is_varied[operand]);
        }
        let mut gradients: Vec<Option<Self>> = vec![None; nodes.len()];
        gradients[self.index] = Some(graph.scalar(1.0).expand(self));
        for (index, node) in nodes.iter().enumerate().rev() {
            let Some(dy) = gradients[index] else { continue };
            for (position, &operand) in
                node.inputs.iter().enumerate().filter(|(_, o)| is_varied[**o])
            {
                if let Some(part) = rules::pull_back(graph.value(index), position, dy) {
                    gradients[operand] = Some(gradients[operand].map_or(part, |sum| sum + part));
                }
            }
        }
        let or_zero = |input: &Self| {
            gradients[input.index].unwrap_or_else(|| graph.scalar(0.0).expand(*input))
        };
        inputs.iter().map(or_zero).collect()
    }
}
