//! The reverse sweep.

use super::{Op, Value, Window, rules};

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
        let mut pieces: Vec<Vec<(Window, Self)>> = vec![Vec::new(); nodes.len()];
        for (index, node) in nodes.iter().enumerate().rev() {
            let joined = graph.value(index).joined(std::mem::take(&mut pieces[index]));
            gradients[index] = gradients[index].into_iter().chain(joined).reduce(|a, b| a + b);
            let Some(dy) = gradients[index] else { continue };
            for (position, &operand) in
                node.inputs.iter().enumerate().filter(|(_, o)| is_varied[**o])
            {
                let is_fixed = nodes[operand].shape.iter().all(|dim| dim.fixed().is_some());
                if let (Op::Window(window), true) = (&node.op, is_fixed) {
                    pieces[operand].push((*window, dy));
                } else if let Some(part) = rules::pull_back(graph.value(index), position, dy) {
                    gradients[operand] = Some(gradients[operand].map_or(part, |sum| sum + part));
                }
            }
        }
        let or_zero = |input: &Self| {
            gradients[input.index].unwrap_or_else(|| graph.scalar(0.0).expand(*input))
        };
        inputs.iter().map(or_zero).collect()
    }

    /// The gradient that reaches this value through windows on it. Where they cut it into parts,
    /// that is one join, and not a sum of as many padded copies.
    fn joined(self, mut pieces: Vec<(Window, Self)>) -> Option<Self> {
        pieces.sort_by_key(|(window, _)| window.start);
        let (&(Window { axis, .. }, first), shape) = (pieces.first()?, self.shape());
        let end = pieces.iter().try_fold(0, |start, (window, _)| {
            (*window == Window::run(axis, start, window.count)).then(|| window.end())
        });
        if end.is_some() && end == shape.get(axis)?.fixed() {
            return Some(
                first.concat(&Vec::from_iter(pieces[1..].iter().map(|piece| piece.1)), axis),
            );
        }
        let scattered = pieces
            .into_iter()
            .filter_map(|(window, dy)| Some(dy.scatter(window, shape.get(window.axis)?.fixed()?)));
        scattered.reduce(|sum, part| sum + part)
    }
}
