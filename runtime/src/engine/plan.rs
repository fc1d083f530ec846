//! Hands a graph to tract for one input shape, and runs it.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use ndarray::ArrayViewMutD;
use tract_onnx::pb::tensor_proto::DataType;
use tract_onnx::pb::{
    GraphProto, ModelProto, NodeProto, OperatorSetIdProto, TensorProto, TypeProto, ValueInfoProto,
    type_proto,
};
use tract_onnx::prelude::{
    DatumExt, Framework, InferenceModel, InferenceModelExt, TValue, TVec, Tensor, TractResult,
    TypedSimplePlan, TypedSimpleState,
};
use tract_onnx::tract_hir::internal::expand;

use super::facts::Facts;
use super::fusion::fusions;
use super::graph::Graph;
use super::kernels::{Tuned, Turn, round_to_half_op};
use super::limits::check_values;
use super::locality::Locality;
use super::rewrite::{Rewritten, Target, is_own};
use super::{guarded, lock};
use crate::model::{Constant, OPSET};
use crate::{Kernels, Options};

/// What a plan is to compute.
pub(super) struct Request<'a> {
    pub graph: &'a Graph,
    pub options: Options,
    pub inputs: &'a [&'a str],
    pub outputs: &'a [String],
    /// The graph's locality, when the input is a tile that keeps its centre.
    pub aligned_tile: Option<&'a Locality>,
}

#[derive(Debug)]
pub(super) struct Plan {
    /// That of every input.
    pub shape: Vec<usize>,
    /// Whether tract has no op of its own in it. Then no item's result depends on its place in the batch.
    pub is_all_tuned: bool,
    tract: Arc<TypedSimplePlan>,
    nodes: Vec<NodeProto>,
    tuned: HashMap<String, Tuned>,
}

impl Request<'_> {
    /// A plan for inputs of `shape`. Its batch is `tuned_batch` instead, if it is all tuned ops.
    pub fn plan(&self, mut shape: Vec<usize>, tuned_batch: usize) -> TractResult<Plan> {
        let mut rewritten = Rewritten::new(self.graph, self.outputs, self.options.precision);
        if let Kernels::Tuned(set) = self.options.kernels {
            let batch = std::mem::replace(&mut shape[0], tuned_batch);
            let mut whole = self.parse(&rewritten, &shape)?;
            check_values(&mut whole, &shape)?;
            let facts = Facts::of(self.graph, whole)?;
            let fusions = fusions(self.graph, &facts, self.outputs, self.aligned_tile.is_some());
            rewritten.make_room(&fusions, self.outputs, &facts);
            if batch != tuned_batch && !rewritten.is_all_tuned() {
                shape[0] = batch;
                return self.plan(shape, batch);
            }
            let machine = self.options.machine(set);
            let target = Target { facts: &facts, set, machine, aligned_tile: self.aligned_tile };
            rewritten.tune(fusions, self.outputs, target);
        } else {
            check_values(&mut self.parse(&rewritten, &shape)?, &shape)?;
        }
        rewritten.round();
        let mut model = self.parse(&rewritten, &shape)?;
        for node in rewritten.nodes.iter().filter(|node| is_own(node)) {
            let op = rewritten.tuned.get(&node.name).cloned();
            model.node_by_name_mut(&node.name)?.op = op.map_or_else(round_to_half_op, expand);
        }
        let (is_all_tuned, Rewritten { nodes, tuned, .. }) = (rewritten.is_all_tuned(), rewritten);
        Ok(Plan {
            shape,
            is_all_tuned,
            tract: TypedSimplePlan::new(model.into_optimized()?)?,
            nodes,
            tuned,
        })
    }

    fn parse(&self, rewritten: &Rewritten, shape: &[usize]) -> TractResult<InferenceModel> {
        let read: BTreeSet<&String> = rewritten.nodes.iter().flat_map(|node| &node.input).collect();
        let constants = read.into_iter().filter_map(|name| {
            Some(tensor(name, self.graph.constants.get(name).or(rewritten.constants.get(name))?))
        });
        let proto = ModelProto {
            opset_import: vec![OperatorSetIdProto { domain: String::new(), version: OPSET }],
            graph: Some(GraphProto {
                initializer: constants.collect(),
                input: self.inputs.iter().map(|name| float_value(name)).collect(),
                output: self.outputs.iter().map(|name| float_value(name)).collect(),
                node: rewritten.nodes.clone(),
                ..GraphProto::default()
            }),
            ..ModelProto::default()
        };
        let mut model =
            tract_onnx::onnx().with_ignore_output_shapes(true).model_for_proto_model(&proto)?;
        for input in 0..self.inputs.len() {
            model.set_input_fact(input, f32::fact(shape).into())?;
        }
        Ok(model)
    }
}

impl Plan {
    fn spawn(&self) -> TractResult<Run> {
        let blank = |_| Ok(Tensor::zero::<f32>(&self.shape)?.into());
        let inputs = self.tract.model().inputs.iter().map(blank).collect::<TractResult<_>>()?;
        Ok(Run { state: self.tract.spawn()?, inputs, is_all_tuned: self.is_all_tuned })
    }

    /// For an aligned tile on tuned kernels: the part of `x` on which even the rounding of `kept`
    /// depends.
    pub fn reads(&self, axis: usize, kept: Range<usize>) -> Range<usize> {
        let mut needed = HashMap::from([("gradient", kept.clone())]);
        for node in self.nodes.iter().rev() {
            let Some(own) = needed.get(node.output[0].as_str()).cloned() else { continue };
            // tract's own ops in such a plan are pointwise.
            let op = self.tuned.get(&node.name);
            for (index, input) in node.input.iter().enumerate() {
                let read = op.filter(|_| index == 0).map_or(own.clone(), |op| op.reads(axis, &own));
                let all = needed.entry(input).or_insert(read.clone());
                *all = all.start.min(read.start)..all.end.max(read.end);
            }
        }
        needed.remove("x").unwrap_or(kept)
    }
}

/// A plan's buffers, which one thread uses at a time.
#[derive(Debug)]
pub(super) struct Run {
    state: TypedSimpleState,
    inputs: Vec<Arc<Tensor>>,
    is_all_tuned: bool,
}

impl Run {
    /// `fill` writes each input, which is as the last run left it.
    pub fn run(
        &mut self,
        turn: Turn,
        mut fill: impl FnMut(usize, ArrayViewMutD<'_, f32>),
    ) -> TractResult<TVec<TValue>> {
        for (index, input) in self.inputs.iter_mut().enumerate() {
            fill(index, Arc::make_mut(input).to_plain_array_view_mut()?);
        }
        // tract's ops may have moved the batch to another axis.
        let turn = if self.is_all_tuned { turn } else { Turn { items: usize::MAX, ..turn } };
        *self.state.turn_state.shared.entry().or_insert(turn) = turn;
        guarded(|| self.state.run(self.inputs.iter().cloned().map(TValue::from_const).collect()))
    }
}

/// A plan in use, and its buffers: one set for each busy thread.
#[derive(Debug)]
pub(super) struct Runs {
    pub plan: Arc<Plan>,
    idle: Mutex<Vec<Run>>,
}

impl Runs {
    pub fn new(plan: Arc<Plan>) -> Self {
        Self { plan, idle: Mutex::default() }
    }

    pub fn with<R>(&self, work: impl FnOnce(&mut Run) -> TractResult<R>) -> TractResult<R> {
        let idle = lock(&self.idle).pop();
        let mut run = idle.map_or_else(|| self.plan.spawn(), Ok)?;
        let result = work(&mut run)?;
        lock(&self.idle).push(run);
        Ok(result)
    }
}

fn float_value(name: &str) -> ValueInfoProto {
    let tensor = type_proto::Tensor { elem_type: DataType::Float as i32, shape: None };
    let r#type =
        TypeProto { value: Some(type_proto::Value::TensorType(tensor)), ..TypeProto::default() };
    ValueInfoProto { name: name.into(), r#type: Some(r#type), ..ValueInfoProto::default() }
}

fn tensor(name: &str, constant: &Constant) -> TensorProto {
    let (data_type, shape, raw_data) = match constant {
        Constant::Floats(values) => {
            (DataType::Float, values.shape(), values.iter().flat_map(|v| v.to_le_bytes()).collect())
        }
        Constant::Integers(values) => {
            (DataType::Int64, values.shape(), values.iter().flat_map(|v| v.to_le_bytes()).collect())
        }
    };
    let dims = shape.iter().map(|&side| side as i64).collect();
    TensorProto {
        name: name.into(),
        data_type: data_type as i32,
        dims,
        raw_data,
        ..TensorProto::default()
    }
}
