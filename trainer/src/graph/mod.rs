//! A typed graph with reverse-mode autodiff, lowered to ONNX. It knows nothing of energies.
//!
//! Shapes are checked as nodes are wired. So that networks can read like formulas, wiring never
//! fails: the graph keeps its first fault, and [`Graph::to_onnx`] reports it.
//!
//! ```
//! use deepframe_trainer::graph::{Dim, Graph};
//!
//! let graph = Graph::default();
//! let x = graph.input("x", [Dim::free("N"), Dim::Fixed(2)]);
//! let y = (x * x).tanh().sum_items();
//! let [dx] = y.gradients(&[x])[..] else { unreachable!() };
//! let onnx = graph.to_onnx("example", &[("y", y), ("dx", dx)])?;
//! # Ok::<(), deepframe_trainer::Error>(())
//! ```

mod import;
mod lower;
mod onnx;
mod op;
mod reverse;
mod rules;
mod shape;
mod value;

use std::cell::{OnceCell, RefCell};

use ndarray::ArrayD;

pub use import::ForeignGraph;
pub use onnx::Onnx;
pub use op::{Convolution, Op, Padding, Window};
pub use shape::Dim;
pub use value::Value;

/// One operation, applied to earlier nodes.
#[derive(Clone, Debug)]
pub struct Node {
    /// What it computes.
    pub op: Op,
    /// The indices of its operands.
    pub inputs: Vec<usize>,
    /// The shape of its result.
    pub shape: Vec<Dim>,
}

/// Nodes, in the order in which they were wired.
#[derive(Debug, Default)]
pub struct Graph {
    nodes: RefCell<Vec<Node>>,
    fault: OnceCell<String>,
}

impl Graph {
    /// An `f32` input.
    pub fn input(&self, name: &str, shape: impl IntoIterator<Item = impl Into<Dim>>) -> Value<'_> {
        let shape = shape.into_iter().map(Into::into).collect();
        self.wire(Op::Input { name: name.into(), shape }, &[])
    }

    /// An `f32` input of rank 0.
    pub fn scalar_input(&self, name: &str) -> Value<'_> {
        self.input(name, [0; 0])
    }

    /// An `int64` input of rank 0, for [`Value::pick`].
    pub fn index_input(&self, name: &str) -> Value<'_> {
        self.wire(Op::Index { name: name.into() }, &[])
    }

    /// A constant of rank 0.
    pub fn scalar(&self, value: f32) -> Value<'_> {
        self.wire(Op::Scalar(value), &[])
    }

    /// A named constant. One name stands for one set of values.
    pub fn constant(&self, name: &str, values: ArrayD<f32>) -> Value<'_> {
        self.wire(Op::Constant { name: name.into(), values: values.into_shared() }, &[])
    }

    /// A copy of every node so far.
    pub fn nodes(&self) -> Vec<Node> {
        self.nodes.borrow().clone()
    }

    fn node(&self, index: usize) -> Node {
        self.nodes.borrow()[index].clone()
    }

    fn value(&self, index: usize) -> Value<'_> {
        Value { graph: self, index }
    }

    fn wire(&self, op: Op, inputs: &[Value<'_>]) -> Value<'_> {
        assert!(
            inputs.iter().all(|input| std::ptr::eq(input.graph, self)),
            "a value of another graph"
        );
        let operands: Vec<Node> = inputs.iter().map(|input| self.node(input.index)).collect();
        let shape = shape::infer(&op, &operands).unwrap_or_else(|reason| {
            self.fail(format!("{}: {reason}", op.name()));
            Vec::new()
        });
        let mut nodes = self.nodes.borrow_mut();
        nodes.push(Node { op, inputs: inputs.iter().map(|input| input.index).collect(), shape });
        self.value(nodes.len() - 1)
    }

    /// Keeps the first fault, for [`to_onnx`](Self::to_onnx) to report.
    pub(crate) fn fail(&self, reason: String) {
        self.fault.get_or_init(|| reason);
    }
}
