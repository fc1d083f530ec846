//! Derives from the graph whether it can run in tiles, and how wide their halos must be.
//!
//! It can if the gradient, and each map that the energy sums, is made only of circular
//! convolutions and pointwise operations.

use std::collections::HashMap;

use super::graph::{Graph, int};
use super::kernels::Geometry;
use super::patterns::{self, Convolution};

const POINTWISE: [&str; 20] = [
    "Add",
    "Sub",
    "Mul",
    "Div",
    "Neg",
    "Abs",
    "Erf",
    "Sqrt",
    "Exp",
    "Log",
    "Relu",
    "LeakyRelu",
    "Tanh",
    "Sigmoid",
    "Softplus",
    "Greater",
    "Where",
    "Identity",
    "Clip",
    "Cast",
];
/// A graph that reaches further than this gains nothing from tiles.
const MAX_REACH: usize = 1024;

/// One term of the energy: `weight` times the sum of `map`.
#[derive(Clone, Debug)]
pub(super) struct Term {
    pub map: String,
    pub weight: f64,
    /// Canvas pixels to one of the map's, on each axis.
    pub scale: usize,
}

/// How far past a tile a map is needed, in the map's own pixels.
#[derive(Clone, Copy, Debug, Default)]
struct Margin {
    before: usize,
    after: usize,
}

#[derive(Debug)]
pub(super) struct Locality {
    /// Tiles start at multiples of this.
    pub stride: usize,
    /// The pixels that a tile needs on each side: a multiple of `stride`.
    pub halo: usize,
    pub energy_terms: Vec<Term>,
    scales: HashMap<String, usize>,
    margins: HashMap<String, Margin>,
}

impl Locality {
    pub fn of(graph: &Graph) -> Option<Self> {
        let scales = scales(graph);
        (scales.get("gradient") == Some(&1)).then_some(())?;
        let energy_terms = energy_terms(graph, &scales)?;
        let outputs = energy_terms.iter().map(|term| term.map.as_str()).chain(["gradient"]);
        let margins = margins(graph, outputs)?;
        let stride = margins.keys().map(|map| scales[map]).max()?;
        margins.keys().all(|map| stride.is_multiple_of(scales[map])).then_some(())?;
        let reach = margins.iter().map(|(map, m)| m.before.max(m.after) * scales[map]).max()?;
        let halo = reach.next_multiple_of(stride);
        (halo <= MAX_REACH).then_some(Self { stride, halo, energy_terms, scales, margins })
    }

    /// The pixels of a tile's `map` that nothing reads: so many before, and so many after.
    pub fn unused_border(&self, map: &str) -> Option<[usize; 2]> {
        let (halo, margin) = (self.halo / self.scales.get(map)?, self.margins.get(map)?);
        Some([halo - margin.before, halo - margin.after])
    }
}

/// The scale of every value that is a local function of `x` and `mean`.
fn scales(graph: &Graph) -> HashMap<String, usize> {
    let mut scales = HashMap::from([("x".to_string(), 1), ("mean".to_string(), 1)]);
    for node in &graph.nodes {
        let value = &node.output[0];
        let scale = || {
            if let Some(conv) = patterns::convolution(graph, value) {
                let (input, stride) = (*scales.get(conv.input)?, conv.geometry.stride);
                return match conv.gradient_of {
                    _ if !conv.is_circular() => None,
                    None => Some(input * stride).filter(|&scale| scale <= MAX_REACH),
                    Some(like) => scales.get(like).copied().filter(|scale| scale * stride == input),
                };
            }
            if let Some((_, [table, indices])) = graph.op(value, "Gather") {
                return scales.get(indices).copied().filter(|_| !graph.is_varied(table));
            }
            POINTWISE.contains(&node.op_type.as_str()).then_some(())?;
            let mut maps = node.input.iter().filter(|input| graph.per_channel(input).is_none());
            let scale = scales.get(maps.next()?)?;
            maps.all(|map| scales.get(map) == Some(scale)).then_some(*scale)
        };
        if let Some(scale) = scale() {
            scales.insert(value.clone(), scale);
        }
    }
    scales
}

/// The energy as a weighted sum of maps, so that tiles can each add their part.
fn energy_terms(graph: &Graph, scales: &HashMap<String, usize>) -> Option<Vec<Term>> {
    let mut weights = HashMap::from([("energy", 1.0)]);
    let mut terms = Vec::new();
    for node in graph.nodes.iter().rev() {
        let Some(weight) = weights.remove(node.output[0].as_str()) else { continue };
        let parts = match (node.op_type.as_str(), &node.input[..]) {
            ("Identity", [a]) => vec![(a.as_str(), 1.0)],
            ("Add", [a, b]) => vec![(a.as_str(), 1.0), (b.as_str(), 1.0)],
            ("Sub", [a, b]) => vec![(a.as_str(), 1.0), (b.as_str(), -1.0)],
            ("Mul", _) => {
                let mut orders = patterns::operands(graph, &node.output[0], "Mul");
                vec![orders.find_map(|(sum, factor)| Some((sum, graph.scalar(factor)?.into())))?]
            }
            ("ReduceSum", [map, axes])
                if graph.integers(axes)? == [1, 2, 3] && int(node, "keepdims") == Some(0) =>
            {
                terms.push(Term { map: map.clone(), weight, scale: *scales.get(map)? });
                continue;
            }
            _ => return None,
        };
        for (part, factor) in parts {
            *weights.entry(part).or_default() += weight * factor;
        }
    }
    weights.is_empty().then_some(terms)
}

/// Sweeps back from `outputs`, which are needed on the tile itself.
fn margins<'a>(
    graph: &Graph,
    outputs: impl Iterator<Item = &'a str>,
) -> Option<HashMap<String, Margin>> {
    let mut margins: HashMap<String, Margin> =
        outputs.map(|map| (map.into(), Margin::default())).collect();
    for node in graph.nodes.iter().rev() {
        let Some(&margin) = margins.get(&node.output[0]) else { continue };
        let (inputs, needed) = match patterns::convolution(graph, &node.output[0]) {
            Some(conv) => (vec![conv.input], input_margin(&conv, margin)),
            None => (node.input.iter().map(String::as_str).collect(), margin),
        };
        (needed.before.max(needed.after) <= MAX_REACH).then_some(())?;
        for input in inputs.into_iter().filter(|input| graph.is_varied(input)) {
            let margin = margins.entry(input.into()).or_default();
            margin.before = margin.before.max(needed.before);
            margin.after = margin.after.max(needed.after);
        }
    }
    Some(margins)
}

/// Output j of a forward convolution reads inputs j·stride − pad and the `side` − 1 after it.
fn input_margin(conv: &Convolution<'_>, Margin { before, after }: Margin) -> Margin {
    let Geometry { stride, pad, .. } = conv.geometry;
    let side = conv.weights.dim().2.max(conv.weights.dim().3);
    match conv.gradient_of {
        None => Margin {
            before: before * stride + pad,
            after: (after * stride + side).saturating_sub(stride + pad),
        },
        Some(_) => Margin {
            before: (before + side - 1 - pad) / stride,
            after: (after + pad).div_ceil(stride),
        },
    }
}
