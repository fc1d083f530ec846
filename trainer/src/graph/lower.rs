//! Spells each primitive in standard ONNX ops.
//!
//! The runtime's tuned kernels recognise these spellings in stored models. A change to one needs
//! a new pattern there, beside the old.

use tract_onnx::pb::tensor_proto::DataType;

use super::onnx::{Writer, float, int, ints, signed, text};
use super::{Convolution, Dim, Graph, Node, Onnx, Op, Padding, Value, Window};
use crate::{Error, Result};

const END: i64 = i64::MAX;

impl Graph {
    /// A file with every input of this graph, and whatever the named `outputs` need.
    pub fn to_onnx(&self, name: &str, outputs: &[(impl AsRef<str>, Value<'_>)]) -> Result<Onnx> {
        if let Some(fault) = self.fault.get() {
            return Err(Error::Graph(fault.clone()));
        }
        let nodes = self.nodes();
        let mut is_needed: Vec<bool> = nodes
            .iter()
            .map(|node| matches!(node.op, Op::Input { .. } | Op::Index { .. }))
            .collect();
        outputs.iter().for_each(|(_, value)| is_needed[value.index] = true);
        for (index, node) in nodes.iter().enumerate().rev() {
            if is_needed[index] {
                node.inputs.iter().for_each(|&operand| is_needed[operand] = true);
            }
        }
        let mut writer = Writer::default();
        let mut names: Vec<String> = Vec::new();
        for (node, is_needed) in nodes.iter().zip(is_needed) {
            let operands: Vec<&str> =
                node.inputs.iter().map(|&index| names[index].as_str()).collect();
            names.push(if is_needed {
                writer.lower(node, &operands, &nodes)
            } else {
                String::new()
            });
        }
        for (name, value) in outputs {
            writer.output(name.as_ref(), &names[value.index], &nodes[value.index].shape);
        }
        Ok(writer.finish(name))
    }
}

impl Writer {
    fn lower(&mut self, node: &Node, operands: &[&str], nodes: &[Node]) -> String {
        match &node.op {
            Op::Input { name, shape } => self.input(name, DataType::Float, shape),
            Op::Index { name } => self.input(name, DataType::Int64, &[]),
            Op::Scalar(value) => self.scalar(*value),
            Op::Constant { name, values } => {
                self.floats(name, values.shape(), values.iter().copied())
            }
            Op::Pick => self.op("Gather", operands, vec![]),
            Op::Add
            | Op::Sub
            | Op::Mul
            | Op::Div
            | Op::Sqrt
            | Op::Tanh
            | Op::Exp
            | Op::Log
            | Op::Erf
            | Op::Sigmoid
            | Op::MatMul => self.op(&node.op.name(), operands, vec![]),
            // As max(x, 0) + softplus(−|x|), since eˣ overflows in an engine that takes it plainly.
            Op::Softplus => {
                let tail = ["Abs", "Neg", "Softplus"]
                    .into_iter()
                    .fold(operands[0].into(), |x: String, op| self.op(op, &[&x], vec![]));
                let ramp = self.op("Relu", operands, vec![]);
                self.op("Add", &[&ramp, &tail], vec![])
            }
            Op::LeakyRelu(0.0) => self.op("Relu", operands, vec![]),
            Op::LeakyRelu(leak) => self.op("LeakyRelu", operands, vec![float("alpha", *leak)]),
            Op::LeakySlope(leak) => {
                let [zero, one, leak] = [0.0, 1.0, *leak].map(|value| self.scalar(value));
                let is_positive = self.op("Greater", &[operands[0], &zero], vec![]);
                self.op("Where", &[&is_positive, &one, &leak], vec![])
            }
            Op::Sum(axes) => {
                let axes = self.integers(&signed(axes));
                self.op("ReduceSum", &[operands[0], &axes], vec![int("keepdims", 0)])
            }
            Op::LogSumExp(axis) => self.log_sum_exp(operands[0], *axis),
            Op::Concat(axis) => self.op("Concat", operands, vec![int("axis", *axis as i64)]),
            Op::Lookup => {
                let (table, entries) = (
                    self.flatten(operands[0]),
                    self.entries(operands[1], &nodes[node.inputs[0]].shape),
                );
                self.op("Gather", &[&table, &entries], vec![])
            }
            Op::Tally => self.tally(operands[0], operands[1], &node.shape),
            Op::Unsqueeze(axes) => {
                let axes = self.integers(&signed(axes));
                self.op("Unsqueeze", &[operands[0], &axes], vec![])
            }
            Op::Expand => {
                let shape = self.op("Shape", &[operands[1]], vec![]);
                self.op("Expand", &[operands[0], &shape], vec![])
            }
            Op::Permute(order) => self.op("Transpose", operands, vec![ints("perm", order)]),
            Op::Reshape(shape) => self.reshape(operands[0], shape),
            Op::Window(window) => {
                let [start, end, axis, step] =
                    [window.start, window.end(), window.axis, window.step]
                        .map(|n| self.integers(&[n as i64]));
                self.op("Slice", &[operands[0], &start, &end, &axis, &step], vec![])
            }
            Op::Scatter(window, length) => self.scatter(operands[0], *window, *length, &node.shape),
            Op::Conv(conv) => {
                let (x, pad) = self.padded(operands[0], conv.padding);
                let attributes = vec![ints("strides", &[conv.stride; 2]), ints("pads", &[pad; 4])];
                self.op("Conv", &[&[x.as_str()], &operands[1..]].concat(), attributes)
            }
            Op::ConvInputGradient(conv) => {
                self.input_gradient(*conv, operands[0], operands[1], operands[2])
            }
            Op::ConvWeightGradient(conv) => {
                self.weight_gradient(*conv, operands[0], operands[1], &node.shape)
            }
        }
    }

    /// tract's own `ReduceLogSumExp` overflows, as it does not take the largest term out first.
    fn log_sum_exp(&mut self, x: &str, axis: usize) -> String {
        let axes = self.integers(&[axis as i64]);
        let most = self.op("ReduceMax", &[x], vec![ints("axes", &[axis])]);
        let below = self.op("Sub", &[x, &most], vec![]);
        let shares = self.op("Exp", &[&below], vec![]);
        let sum = self.op("ReduceSum", &[&shares, &axes], vec![]);
        let log = self.op("Log", &[&sum], vec![]);
        let total = self.op("Add", &[&log, &most], vec![]);
        self.op("Squeeze", &[&total, &axes], vec![])
    }

    /// In ONNX, a length of 0 copies the operand's.
    fn reshape(&mut self, x: &str, shape: &[Dim]) -> String {
        let lengths: Vec<usize> = shape.iter().map(|dim| dim.fixed().unwrap_or(0)).collect();
        let lengths = self.integers(&signed(&lengths));
        self.op("Reshape", &[x, &lengths], vec![])
    }

    fn flatten(&mut self, x: &str) -> String {
        let rest = self.integers(&[-1]);
        self.op("Reshape", &[x, &rest], vec![])
    }

    /// Indices into a flattened table. They are int32, as tract takes int64 for symbolic lengths.
    /// Each row's number is exact in f16, where its offset might not be.
    fn entries(&mut self, t: &str, table: &[Dim]) -> String {
        let [rows, length] = [0, 1].map(|axis| table[axis].fixed().unwrap_or(0));
        let [first, last, step] =
            [0.0, length as f32 - 0.5, length as f32].map(|value| self.scalar(value));
        let numbers =
            self.floats(&format!("rows{rows}"), &[1, rows, 1, 1], (0..rows).map(|row| row as f32));
        let offsets = self.op("Mul", &[&numbers, &step], vec![]);
        let clipped = self.op("Clip", &[t, &first, &last], vec![]);
        let entries = self.op("Add", &[&clipped, &offsets], vec![]);
        self.op("Cast", &[&entries], vec![int("to", DataType::Int32 as i64)])
    }

    fn tally(&mut self, values: &str, t: &str, table: &[Dim]) -> String {
        let length = table.iter().filter_map(Dim::fixed).product();
        let zeros = self.floats(&format!("zeros{length}"), &[length], (0..length).map(|_| 0.0));
        let entries = self.entries(t, table);
        let [entries, values] = [&entries, values].map(|map| self.flatten(map));
        let sums = self.op(
            "ScatterElements",
            &[&zeros, &entries, &values],
            vec![text("reduction", "add")],
        );
        self.reshape(&sums, table)
    }

    /// The gaps are zeros padded onto a new axis, which is then merged with the old.
    fn scatter(&mut self, x: &str, window: Window, length: usize, shape: &[Dim]) -> String {
        let (Window { axis, start, step, count }, mut x) = (window, x.to_string());
        if step > 1 {
            let new_axis = self.integers(&[axis as i64 + 1]);
            x = self.op("Unsqueeze", &[&x, &new_axis], vec![]);
            x = self.pad(&x, shape.len() + 1, axis + 1, [0, step - 1]);
            let mut merged = shape.to_vec();
            merged[axis] = (count * step).into();
            x = self.reshape(&x, &merged);
            x = self.slice(&x, axis as i64, 0, (window.end() - start) as i64);
        }
        self.pad(&x, shape.len(), axis, [start, length - window.end()])
    }

    fn pad(&mut self, x: &str, rank: usize, axis: usize, [before, after]: [usize; 2]) -> String {
        if before + after == 0 {
            return x.into();
        }
        let mut pads = vec![0; 2 * rank];
        (pads[axis], pads[rank + axis]) = (before, after);
        let pads = self.integers(&signed(&pads));
        self.op("Pad", &[x, &pads], vec![])
    }

    /// The transposed convolution is made long enough for any side, and then cut to the input's.
    fn input_gradient(&mut self, conv: Convolution, dy: &str, weights: &str, like: &str) -> String {
        let (like, pad) = self.padded(like, conv.padding);
        let attributes = vec![
            ints("strides", &[conv.stride; 2]),
            ints("pads", &[pad, pad, 0, 0]),
            ints("output_padding", &[conv.stride - 1; 2]),
        ];
        let full = self.op("ConvTranspose", &[dy, weights], attributes);
        let sides = self.op("Shape", &[&like], vec![int("start", 2)]);
        let cut = self.crop(&full, &sides);
        match conv.padding {
            Padding::Periodic(pad @ 1..) => {
                [3, 2].into_iter().fold(cut, |g, axis| self.fold(&g, axis, pad as i64))
            }
            _ => cut,
        }
    }

    /// With batch and channels exchanged, dy is a filter over x, dilated by the stride.
    fn weight_gradient(&mut self, conv: Convolution, x: &str, dy: &str, shape: &[Dim]) -> String {
        let (x, pad) = self.padded(x, conv.padding);
        let exchange = |writer: &mut Self, value: &str| {
            writer.op("Transpose", &[value], vec![ints("perm", &[1, 0, 2, 3])])
        };
        let (x, dy) = (exchange(self, &x), exchange(self, dy));
        let attributes = vec![ints("dilations", &[conv.stride; 2]), ints("pads", &[pad; 4])];
        let product = self.op("Conv", &[&x, &dy], attributes);
        let kernel: Vec<usize> = shape[2..].iter().filter_map(Dim::fixed).collect();
        let (product, kernel) = (exchange(self, &product), self.integers(&signed(&kernel)));
        self.crop(&product, &kernel)
    }

    /// `x` with any periodic border, and the zero padding that is left for `Conv` to add.
    fn padded(&mut self, x: &str, padding: Padding) -> (String, usize) {
        match padding {
            Padding::Periodic(pad @ 1..) => (
                [2, 3]
                    .into_iter()
                    .fold(x.into(), |x: String, axis| self.wrap(&x, axis, pad as i64)),
                0,
            ),
            _ => (x.into(), padding.width()),
        }
    }

    fn wrap(&mut self, x: &str, axis: i64, pad: i64) -> String {
        let (before, after) = (self.slice(x, axis, -pad, END), self.slice(x, axis, 0, pad));
        self.op("Concat", &[&before, x, &after], vec![int("axis", axis)])
    }

    /// The adjoint of `wrap`: each border is added to the pixels that it was copied from.
    fn fold(&mut self, g: &str, axis: i64, pad: i64) -> String {
        let bounds = [(0, pad), (pad, 2 * pad), (2 * pad, -2 * pad), (-2 * pad, -pad), (-pad, END)];
        let [before, first, middle, last, after] =
            bounds.map(|(start, end)| self.slice(g, axis, start, end));
        let head = self.op("Add", &[&first, &after], vec![]);
        let tail = self.op("Add", &[&last, &before], vec![]);
        self.op("Concat", &[&head, &middle, &tail], vec![int("axis", axis)])
    }

    fn slice(&mut self, x: &str, axis: i64, start: i64, end: i64) -> String {
        let [start, end, axis] = [start, end, axis].map(|value| self.integers(&[value]));
        self.op("Slice", &[x, &start, &end, &axis], vec![])
    }

    fn crop(&mut self, map: &str, sides: &str) -> String {
        let (starts, axes) = (self.integers(&[0, 0]), self.integers(&[2, 3]));
        self.op("Slice", &[map, &starts, sides, &axes], vec![])
    }
}
