//! Groups primitives so that few maps are stored: each group is at most one product, and then a formula.
//!
//! Pointwise work that two groups need is done in both, which costs less than a trip to memory.

use std::collections::{BTreeSet, HashMap, HashSet};

use tract_onnx::pb::NodeProto;

use super::facts::Facts;
use super::graph::Graph;
use super::kernels::{Formula, Operand, Operation};
use super::primitive::{Primitive, Weighted, per_channel};

/// tract passes an op this many inputs without allocating.
const MOST_INPUTS: usize = 4;
const LONGEST_CHAIN: usize = 64;

/// What one tuned op computes.
#[derive(Debug)]
pub(super) struct Fusion<'g> {
    pub output: &'g str,
    /// It reads the first input.
    pub product: Option<Weighted<'g>>,
    pub formula: Formula,
    /// Maps, and constants that vary with position.
    pub inputs: Vec<&'g str>,
    /// Whether the one input is read in the graph's order, as if it had the output's shape.
    pub reshapes: bool,
}

struct Fuser<'g, 'f> {
    facts: &'f Facts<'f>,
    primitives: HashMap<&'g str, Primitive<'g>>,
    /// The values that get a tensor of their own.
    stored: HashSet<&'g str>,
}

/// The fusions that compute what they can of `outputs`, in an order in which they can run.
pub(super) fn fusions<'g>(
    graph: &'g Graph,
    facts: &Facts,
    outputs: &'g [String],
    is_aligned: bool,
) -> Vec<Fusion<'g>> {
    let primitive = |node: &'g NodeProto| {
        Some((&*node.output[0], Primitive::of(node, graph, facts, is_aligned)?))
    };
    let mut fuser = Fuser {
        facts,
        primitives: graph.nodes.iter().filter_map(primitive).collect(),
        stored: outputs.iter().map(String::as_str).collect(),
    };
    let readers = fuser.count_readers(graph);
    let order: Vec<&str> = graph.nodes.iter().map(|node| &*node.output[0]).collect();
    let order: Vec<&str> = order.into_iter().filter(|value| readers.contains_key(value)).collect();
    order.iter().for_each(|value| fuser.absorb_bias(value, &readers));
    fuser.store_where_large(&order);

    let formulas = order
        .iter()
        .filter(|value| fuser.stored.contains(*value) && fuser.operands(value).is_some());
    let leaves: HashMap<&str, BTreeSet<&str>> =
        formulas.map(|&value| (value, fuser.leaves(value))).collect();
    let mut uses: HashMap<&str, usize> = HashMap::new();
    leaves.values().flatten().for_each(|leaf| *uses.entry(leaf).or_default() += 1);
    let mut heads = HashMap::new();
    for (value, leaves) in &leaves {
        let can_lead = |leaf: &&&str| {
            uses[**leaf] == 1 && !fuser.stored.contains(**leaf) && fuser.product(leaf).is_some()
        };
        let head = leaves.iter().find(can_lead).copied();
        fuser.stored.extend(leaves.iter().filter(|&&leaf| Some(leaf) != head));
        heads.insert(*value, head);
    }
    let stored = order.into_iter().filter(|value| fuser.stored.contains(value));
    stored.filter_map(|value| fuser.fuse(value, heads.get(value).copied().flatten())).collect()
}

impl<'g> Fuser<'g, '_> {
    /// How often each needed value is read. What anything but a formula reads must be stored.
    fn count_readers(&mut self, graph: &'g Graph) -> HashMap<&'g str, usize> {
        let mut readers: HashMap<&str, usize> =
            self.stored.iter().map(|&output| (output, 1)).collect();
        for node in graph.nodes.iter().rev() {
            if !node.output.iter().any(|output| readers.contains_key(output.as_str())) {
                continue;
            }
            let primitive = self.primitives.get(node.output[0].as_str());
            let operands = primitive.map_or_else(
                || node.input.iter().map(String::as_str).collect(),
                Primitive::operands,
            );
            operands.iter().for_each(|operand| *readers.entry(operand).or_default() += 1);
            if !matches!(primitive, Some(Primitive::Pointwise(..))) {
                self.stored.extend(operands);
            }
        }
        readers
    }

    fn product(&self, value: &str) -> Option<&Weighted<'g>> {
        match self.primitives.get(value)? {
            Primitive::Weighted(product) => Some(product),
            _ => None,
        }
    }

    fn operands(&self, value: &str) -> Option<[&'g str; 2]> {
        match self.primitives.get(value)? {
            Primitive::Pointwise(_, operands) => Some(*operands),
            _ => None,
        }
    }

    /// The values of a constant `operand` that is the same at every position of `value`.
    fn flat(&self, operand: &str, value: &str) -> Option<Vec<f32>> {
        per_channel(&self.facts.constant(operand)?, self.facts.dims(value)?.len())
    }

    /// Makes a product plus a constant into a product.
    fn absorb_bias(&mut self, value: &'g str, readers: &HashMap<&str, usize>) {
        let Some(&Primitive::Pointwise(Operation::Add, [a, b])) = self.primitives.get(value) else {
            return;
        };
        let biased = [(a, b), (b, a)].into_iter().find_map(|(sums, addend)| {
            let addend = self.flat(addend, value)?;
            let mut product = self.product(sums).filter(|_| readers[sums] == 1)?.clone();
            product
                .bias
                .iter_mut()
                .zip(addend.iter().cycle())
                .for_each(|(bias, addend)| *bias += addend);
            Some(product)
        });
        self.primitives.extend(biased.map(|product| (value, Primitive::Weighted(product))));
    }

    /// Stores the operands of a formula that would read too many maps, or run too deep.
    fn store_where_large(&mut self, order: &[&'g str]) {
        let mut depths: HashMap<&str, usize> = HashMap::new();
        for value in order {
            let Some(operands) = self.operands(value) else { continue };
            let depth_of = |operand: &&str| {
                depths.get(operand).filter(|_| !self.stored.contains(operand)).copied()
            };
            let mut depth = 1 + operands.iter().filter_map(depth_of).max().unwrap_or(0);
            if depth > LONGEST_CHAIN || self.leaves(value).len() > MOST_INPUTS {
                self.stored.extend(operands);
                depth = 1;
            }
            depths.insert(value, depth);
        }
    }

    /// The maps that the formula for `value` reads.
    fn leaves(&self, value: &'g str) -> BTreeSet<&'g str> {
        let (mut leaves, mut seen) = (BTreeSet::new(), HashSet::new());
        let mut pending: Vec<&str> = self.operands(value).into_iter().flatten().collect();
        while let Some(operand) = pending.pop() {
            match self.operands(operand) {
                _ if !seen.insert(operand) => (),
                Some(operands) if !self.stored.contains(operand) => pending.extend(operands),
                _ => leaves.extend(self.flat(operand, value).is_none().then_some(operand)),
            }
        }
        leaves
    }

    /// `head` is the product that the formula for `value` starts from.
    fn fuse(&self, value: &'g str, head: Option<&'g str>) -> Option<Fusion<'g>> {
        let primitive = self.primitives.get(value)?;
        let mut fusion = Fusion {
            output: value,
            product: self.product(head.unwrap_or(value)).cloned(),
            formula: Formula::new(self.facts.dims(value)?[1]),
            inputs: Vec::new(),
            reshapes: matches!(primitive, Primitive::Reshaped(_)),
        };
        if let Primitive::Pointwise(..) = primitive {
            fusion.inputs.extend(fusion.product.iter().map(|product| product.input));
            let mut known = head.map(|head| (head, Operand::Input(0))).into_iter().collect();
            self.emit(value, &mut fusion, &mut known);
        } else {
            fusion.inputs = primitive.operands();
        }
        Some(fusion)
    }

    fn emit(
        &self,
        value: &'g str,
        fusion: &mut Fusion<'g>,
        known: &mut HashMap<&'g str, Operand>,
    ) -> Operand {
        if let Some(&operand) = known.get(value) {
            return operand;
        }
        let is_inside = value == fusion.output || !self.stored.contains(value);
        let operand = match (self.primitives.get(value), self.flat(value, fusion.output)) {
            (_, Some(values)) => fusion.formula.constant(&values),
            (Some(Primitive::Pointwise(operation, operands)), _) if is_inside => {
                let operands = operands.map(|operand| self.emit(operand, fusion, known));
                fusion.formula.step(operation.clone(), operands)
            }
            _ => {
                fusion.inputs.push(value);
                Operand::Input(fusion.inputs.len() - 1)
            }
        };
        known.insert(value, operand);
        operand
    }
}
