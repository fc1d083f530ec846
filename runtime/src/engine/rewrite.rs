//! Puts tuned ops in place of the values that they compute, and rounds activations for f16.
//!
//! A tuned op stands in the ONNX graph as a node of our own domain, until the plan swaps it in.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use ndarray::ArrayD;
use rayon::prelude::*;
use tract_onnx::pb::NodeProto;

use super::facts::Facts;
use super::fusion::Fusion;
use super::graph::{Graph, prune};
use super::kernels::{Layer, Layout, Linear, Machine, Shape, Tuned};
use super::locality::Locality;
use super::patterns;
use crate::model::Constant;
use crate::{InstructionSet, Precision};

const PRODUCTS: [&str; 4] = ["Conv", "ConvTranspose", "MatMul", "Gemm"];
const OWN_DOMAIN: &str = "deepframe";

/// A graph for tract to parse. Each node has the name of the value that it computes.
pub(super) struct Rewritten {
    pub nodes: Vec<NodeProto>,
    /// The ops of nodes of our own domain. Its other nodes round to f16.
    pub tuned: HashMap<String, Tuned>,
    /// Constants besides the graph's.
    pub constants: HashMap<String, Constant>,
    /// The values that are yet to be held in half precision.
    halves: HashSet<String>,
}

/// What tuned ops are made for.
#[derive(Clone, Copy)]
pub(super) struct Target<'a> {
    pub facts: &'a Facts<'a>,
    pub set: InstructionSet,
    pub machine: Machine,
    /// The graph's locality, when the input is a tile that keeps its centre.
    pub aligned_tile: Option<&'a Locality>,
}

impl Rewritten {
    /// The nodes that `outputs` need, as they are.
    pub fn new(graph: &Graph, outputs: &[String], precision: Precision) -> Self {
        let mut nodes = graph.nodes.clone();
        // Nodes are found again by name, and ONNX makes only the names of values unique.
        nodes.iter_mut().for_each(|node| node.name.clone_from(&node.output[0]));
        prune(&mut nodes, outputs);
        let halves = if precision == Precision::F16 { activations(graph) } else { HashSet::new() };
        Self { nodes, tuned: HashMap::new(), constants: HashMap::new(), halves }
    }

    /// Puts a node in each fusion's place. Constants come with the ops, so it reads none.
    pub fn make_room(&mut self, fusions: &[Fusion<'_>], outputs: &[String], facts: &Facts) {
        let inputs: HashMap<&str, _> =
            fusions.iter().map(|fusion| (fusion.output, &fusion.inputs)).collect();
        for node in &mut self.nodes {
            if let Some(inputs) = inputs.get(node.name.as_str()) {
                *node = own_node(
                    inputs.iter().copied().filter(|input| facts.constant(input).is_none()),
                    &node.name,
                );
            }
        }
        prune(&mut self.nodes, outputs);
    }

    /// Whether nothing is left for tract's own ops.
    pub fn is_all_tuned(&self) -> bool {
        self.nodes.iter().all(is_own)
    }

    /// Makes the ops for the nodes of [`make_room`](Self::make_room).
    pub fn tune(&mut self, fusions: Vec<Fusion<'_>>, outputs: &[String], target: Target<'_>) {
        // Maps stay channels-last for as long as only tuned ops read them.
        let stock_reads =
            self.nodes.iter().filter(|node| !is_own(node)).flat_map(|node| &node.input);
        let reshaped =
            fusions.iter().filter(|fusion| fusion.reshapes).map(|fusion| fusion.inputs[0]);
        let planar: HashSet<&str> =
            stock_reads.chain(outputs).map(String::as_str).chain(reshaped).collect();
        let mut layouts = HashMap::new();
        for fusion in fusions.iter().filter(|fusion| !planar.contains(fusion.output)) {
            let is_half = self.halves.remove(fusion.output);
            layouts
                .insert(fusion.output, if is_half { Layout::HalfPixels } else { Layout::Pixels });
        }
        let made =
            fusions.into_par_iter().map(|fusion| (fusion.output, target.make(fusion, &layouts)));
        let mut made: HashMap<&str, Made> = made.collect();
        for node in std::mem::take(&mut self.nodes) {
            let Some(Made { ops, constants }) = made.remove(node.name.as_str()) else {
                self.nodes.push(node);
                continue;
            };
            for (node, op) in ops {
                self.tuned.insert(node.name.clone(), op);
                self.nodes.push(node);
            }
            self.constants.extend(constants);
        }
    }

    /// Rounds values to half precision but keeps them as f32, off tract's emulated f16 path.
    pub fn round(&mut self) {
        for mut node in std::mem::take(&mut self.nodes) {
            let value = node.output[0].clone();
            if self.halves.remove(&value) {
                let exact = format!("{value} before rounding");
                let mut rounding = own_node([exact.as_str()], &value);
                rounding.name = format!("{value} rounded");
                node.output[0] = exact;
                self.nodes.extend([node, rounding]);
            } else {
                self.nodes.push(node);
            }
        }
    }
}

/// One fusion's nodes with their ops, and the constants that they read.
#[derive(Default)]
struct Made {
    ops: Vec<(NodeProto, Tuned)>,
    constants: Vec<(String, Constant)>,
}

impl Target<'_> {
    fn make(self, fusion: Fusion<'_>, layouts: &HashMap<&str, Layout>) -> Made {
        let Fusion { output, product, formula, inputs, reshapes } = fusion;
        let dims_of = |value| self.facts.dims(value).expect("a primitive's maps have shapes");
        let (dims, mut made) = (dims_of(output), Made::default());
        let shape = shape_of(&dims);
        let held = |value: &str, dims: &[usize]| match layouts.get(value) {
            Some(&layout) => layout,
            // One plane, or planes of one pixel, are channels-last already.
            None if dims[1] == 1 || dims[2..].iter().all(|&side| side == 1) => Layout::Pixels,
            None => Layout::Planes,
        };
        let mut read = |input: &str| match self.facts.constant(input) {
            Some(values) => {
                let one = values
                    .broadcast([&[1], &dims[1..]].concat())
                    .expect("tract checked the shapes");
                let pixels: ArrayD<f32> =
                    one.permuted_axes(vec![0, 2, 3, 1]).as_standard_layout().into_owned();
                let name = format!("{input} for {output}");
                made.constants.push((name.clone(), Constant::Floats(pixels)));
                (name, (Layout::Pixels, Shape { images: 1, ..shape }))
            }
            None => {
                let dims =
                    if reshapes { dims.clone() } else { self.facts.dims(input).expect("as above") };
                (input.to_string(), (held(input, &dims), shape_of(&dims)))
            }
        };
        let (mut names, mut inputs): (Vec<String>, Vec<_>) =
            inputs.into_iter().map(&mut read).unzip();
        let [before, after] =
            self.aligned_tile.and_then(|tile| tile.unused_border(output)).unwrap_or([0, 0]);
        let used: [Range<usize>; 2] = shape.sides.map(|side| before..side - after);
        let filter = product.map(|product| {
            let (weights, geometry, is_gradient) =
                (product.weights.view(), product.geometry, product.is_gradient);
            let linear = Linear { weights, bias: &product.bias, geometry, is_gradient };
            let (first, filter) = linear.filters(shape.images, &used, self.machine);
            if let Some((first, more)) = first {
                let layer = Layer::before(first, more, self.set, shape, &used);
                let (shape, name) = (layer.shape, format!("{output} halfway"));
                let op = Tuned {
                    layer: layer.into(),
                    inputs: vec![std::mem::replace(&mut inputs[0], (Layout::Pixels, shape))],
                    output: Layout::Pixels,
                    dims: vec![shape.images, shape.channels, shape.sides[0], shape.sides[1]],
                };
                made.ops.push((own_node([names[0].as_str()], &name), op));
                names[0] = name;
            }
            filter
        });
        let layer = Layer { set: self.set, filter, formula, shape, used }.into();
        let op = Tuned { layer, inputs, output: held(output, &dims), dims };
        made.ops.push((own_node(names.iter().map(String::as_str), output), op));
        made
    }
}

fn shape_of(dims: &[usize]) -> Shape {
    match *dims {
        [images, channels, height, width] => Shape { images, channels, sides: [height, width] },
        _ => Shape { images: 1, channels: dims[1], sides: [1, dims[0]] },
    }
}

pub(super) fn is_own(node: &NodeProto) -> bool {
    node.domain == OWN_DOMAIN
}

fn own_node<'a>(inputs: impl IntoIterator<Item = &'a str>, output: &str) -> NodeProto {
    NodeProto {
        name: output.into(),
        op_type: "Own".into(),
        domain: OWN_DOMAIN.into(),
        input: inputs.into_iter().map(String::from).collect(),
        output: vec![output.into()],
        ..NodeProto::default()
    }
}

/// What f16 holds in half precision besides weights: each computed operand of a product.
fn activations(graph: &Graph) -> HashSet<String> {
    let products = graph.nodes.iter().filter(|node| PRODUCTS.contains(&node.op_type.as_str()));
    products
        .flat_map(|node| &node.input)
        .map(|operand| patterns::unwrapped(graph, operand).map_or(operand.as_str(), |(map, _)| map))
        .filter(|operand| graph.producer(operand).is_some())
        .map(String::from)
        .collect()
}
