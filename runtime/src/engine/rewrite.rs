//! Puts tuned ops in place of the patterns that they compute, and rounds activations for f16.
//!
//! A tuned op stands in the ONNX graph as a node of our own domain, until the plan swaps it in.

use std::collections::{HashMap, HashSet};

use tract_onnx::pb::NodeProto;
use tract_onnx::tract_hir::internal::{InferenceOp, expand};

use super::graph::{Graph, prune};
use super::kernels::{Filter, Finish, Layer, Layout, TunedConvolution, round_to_half_op};
use super::locality::Locality;
use super::patterns::{self, Convolution};
use crate::{InstructionSet, Kernels, Options, Precision};

const PRODUCTS: [&str; 4] = ["Conv", "ConvTranspose", "MatMul", "Gemm"];

/// A graph for tract to parse, and the ops for its nodes of our own domain, by node name.
pub(super) struct Rewritten {
    pub nodes: Vec<NodeProto>,
    pub ops: Vec<(String, Box<dyn InferenceOp>)>,
}

/// A convolution and the pointwise work after it, ending at the value `output`.
struct Fusion<'g> {
    conv: Convolution<'g>,
    bias: Vec<f32>,
    finish: Finish,
    gate: Option<&'g str>,
    output: &'g str,
}

/// `aligned_tile` is the graph's locality when the input is a tile that keeps its centre.
pub(super) fn rewrite(
    graph: &Graph,
    outputs: &[String],
    options: Options,
    aligned_tile: Option<&Locality>,
) -> Rewritten {
    let mut nodes = graph.nodes.clone();
    // Nodes are found again by name, and ONNX makes only the names of values unique.
    nodes.iter_mut().for_each(|node| node.name.clone_from(&node.output[0]));
    prune(&mut nodes, outputs);
    let mut halves = match options.precision {
        Precision::F16 => activations(graph),
        Precision::F32 => HashSet::new(),
    };
    let mut rewritten = Rewritten { nodes, ops: Vec::new() };
    if let Kernels::Tuned(set) = options.kernels {
        let fusions = fusions(graph, &rewritten.nodes, outputs, aligned_tile.is_some());
        rewritten.tune(fusions, outputs, set, &mut halves, aligned_tile);
    }
    rewritten.round(&halves);
    rewritten
}

impl Rewritten {
    /// Takes out of `halves` the values that a tuned op stores as f16 itself.
    fn tune(
        &mut self,
        mut fusions: Vec<Fusion<'_>>,
        outputs: &[String],
        set: InstructionSet,
        halves: &mut HashSet<&str>,
        aligned_tile: Option<&Locality>,
    ) {
        for node in &mut self.nodes {
            if let Some(fusion) = fusions.iter().find(|fusion| fusion.output == node.name) {
                let inputs = [Some(fusion.conv.input), fusion.conv.gradient_of, fusion.gate];
                *node = own_node("TunedConvolution", inputs.into_iter().flatten(), fusion.output);
            }
        }
        prune(&mut self.nodes, outputs);
        // A match inside a larger one has just been pruned.
        fusions.retain(|fusion| self.nodes.iter().any(|node| node.name == fusion.output));
        // Maps stay channels-last for as long as only tuned ops read them.
        let stock_nodes = self.nodes.iter().filter(|node| node.domain != OWN_DOMAIN);
        let planar: HashSet<&String> =
            stock_nodes.flat_map(|node| &node.input).chain(outputs).collect();
        let mut layouts = HashMap::new();
        for fusion in fusions.iter().filter(|fusion| !planar.contains(&fusion.output.to_string())) {
            let layout =
                if halves.remove(fusion.output) { Layout::HalfPixels } else { Layout::Pixels };
            layouts.insert(fusion.output, layout);
        }
        let layout = |value: &str| layouts.get(value).copied().unwrap_or(Layout::Planes);
        for Fusion { conv, bias, finish, gate, output } in fusions {
            let is_gradient = conv.gradient_of.is_some();
            let layer = Layer {
                filter: Filter::new(conv.weights, conv.geometry, is_gradient, &bias, set),
                finish,
                unused_border: aligned_tile
                    .and_then(|tile| tile.unused_border(output))
                    .unwrap_or([0, 0]),
            };
            let op = TunedConvolution {
                layer: layer.into(),
                input: layout(conv.input),
                like: conv.gradient_of.map(layout),
                gate: gate.map(layout),
                output: layout(output),
            };
            self.ops.push((output.into(), expand(op)));
        }
    }

    /// Rounds values to half precision but keeps them as f32, off tract's emulated f16 path.
    fn round(&mut self, halves: &HashSet<&str>) {
        for mut node in std::mem::take(&mut self.nodes) {
            let value = node.output[0].clone();
            if halves.contains(value.as_str()) {
                let exact = format!("{value} before rounding");
                let mut rounding = own_node("RoundToHalf", [exact.as_str()], &value);
                rounding.name = format!("{value} rounded");
                node.output[0] = exact;
                self.ops.push((rounding.name.clone(), round_to_half_op()));
                self.nodes.extend([node, rounding]);
            } else {
                self.nodes.push(node);
            }
        }
    }
}

const OWN_DOMAIN: &str = "deepframe";

fn own_node<'a>(
    op_type: &str,
    inputs: impl IntoIterator<Item = &'a str>,
    output: &str,
) -> NodeProto {
    NodeProto {
        name: output.into(),
        op_type: op_type.into(),
        domain: OWN_DOMAIN.into(),
        input: inputs.into_iter().map(String::from).collect(),
        output: vec![output.into()],
        ..NodeProto::default()
    }
}

/// What f16 holds in half precision besides weights: each computed operand of a product.
fn activations(graph: &Graph) -> HashSet<&str> {
    let products = graph.nodes.iter().filter(|node| PRODUCTS.contains(&node.op_type.as_str()));
    products
        .flat_map(|node| &node.input)
        .map(|operand| patterns::unwrapped(graph, operand).map_or(operand.as_str(), |(map, _)| map))
        .filter(|operand| graph.producer(operand).is_some())
        .collect()
}

fn fusions<'g>(
    graph: &'g Graph,
    nodes: &[NodeProto],
    outputs: &[String],
    is_aligned: bool,
) -> Vec<Fusion<'g>> {
    let live: HashSet<&str> = nodes.iter().map(|node| node.name.as_str()).collect();
    let live_nodes = || graph.nodes.iter().filter(|node| live.contains(node.output[0].as_str()));
    let mut readers: HashMap<&str, Vec<&'g str>> = HashMap::new();
    for node in live_nodes() {
        node.input.iter().for_each(|input| readers.entry(input).or_default().push(&node.output[0]));
    }
    let sole_reader = |value: &str| match readers.get(value)?[..] {
        [reader] if !outputs.iter().any(|output| output == value) => Some(reader),
        _ => None,
    };
    live_nodes()
        .filter_map(|node| {
            let conv = patterns::convolution(graph, &node.output[0])?;
            // Wrapping dy stands for folding dx only where the stride divides the side.
            let needs_alignment = conv.gradient_of.is_some() && conv.geometry.periodic;
            (is_aligned || !needs_alignment)
                .then(|| fuse(graph, conv, &node.output[0], &sole_reader))
        })
        .collect()
}

/// Follows a convolution's result through a bias, and then a rectifier or a rectifier's gradient.
fn fuse<'g>(
    graph: &'g Graph,
    conv: Convolution<'g>,
    mut output: &'g str,
    sole_reader: &impl Fn(&str) -> Option<&'g str>,
) -> Fusion<'g> {
    let channels = conv.out_channels();
    // What the only reader of `value` combines it with by `op_type`, and the result.
    let partner = |value: &str, op_type: &str| {
        let result = sole_reader(value)?;
        let (_, other) =
            patterns::operands(graph, result, op_type).find(|(own, _)| *own == value)?;
        Some((other, result))
    };
    let constant_partner = |value: &str, op_type: &str| {
        let (other, result) = partner(value, op_type)?;
        let values =
            graph.per_channel(other).filter(|values| [1, channels].contains(&values.len()))?;
        Some((values.iter().copied().cycle().take(channels).collect::<Vec<f32>>(), result))
    };
    let mut bias = conv.bias.map_or_else(|| vec![0.0; channels], <[f32]>::to_vec);
    while let Some((addend, sum)) = constant_partner(output, "Add") {
        bias.iter_mut().zip(addend).for_each(|(bias, addend)| *bias += addend);
        output = sum;
    }
    let rectified = || {
        let y = sole_reader(output)?;
        let (_, leak) = patterns::rectifier(graph, y)?;
        let slope = || {
            let slope = sole_reader(sole_reader(y)?)?;
            let (of, slope_leak) = patterns::rectifier_slope(graph, slope)?;
            let (scale, product) =
                constant_partner(slope, "Mul").filter(|_| of == y && leak >= 0.0)?;
            Some((Finish::ScaledSlope { scale, leak: slope_leak }, None, product))
        };
        slope().or(Some((Finish::Rectify { leak }, None, y)))
    };
    let gated = || {
        let (slope, product) = partner(output, "Mul")?;
        let (y, leak) = patterns::rectifier_slope(graph, slope)?;
        // Any other map might broadcast.
        (conv.gradient_of == Some(y)).then_some((Finish::Gate { leak }, Some(y), product))
    };
    let (finish, gate, output) =
        rectified().or_else(gated).unwrap_or((Finish::Nothing, None, output));
    Fusion { conv, bias, finish, gate, output }
}
