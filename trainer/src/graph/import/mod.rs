//! Rewires a forward network from an ONNX file in our primitives, so that it can be differentiated.

mod arithmetic;
mod call;
mod integers;
mod layers;
mod pooling;
mod shapes;
mod source;
mod weights;

use std::collections::HashMap;

use ndarray::ArrayD;

use call::{Call, Item, Outcome};
pub use source::ForeignGraph;
use weights::Weights;

use super::{Dim, Value};

impl ForeignGraph {
    /// The network's output for `x` and the weights that the file stores, or what in it has no
    /// rule. Any `given` values take the place of those weights.
    pub fn apply<'g>(
        &self,
        x: Value<'g>,
        given: &[Value<'g>],
    ) -> Result<(Value<'g>, Vec<ArrayD<f32>>), String> {
        let weights = Weights::new(x.graph, given);
        let mut items: HashMap<&str, Item<'g>> =
            HashMap::from([(self.input.as_str(), Item::Tensor(x))]);
        items
            .extend(self.constants.iter().map(|(name, constant)| (name.as_str(), constant.into())));
        for node in &self.nodes {
            let name =
                if node.name.is_empty() { node.output.join(", ") } else { node.name.clone() };
            let call =
                Call { node, items: &items, graph: x.graph, source: self, weights: &weights };
            let item = translate(&call)
                .and_then(|item| x.graph.fault.get().cloned().map_or(Ok(item), Err));
            let item =
                item.map_err(|reason| format!("node {name:?} ({}): {reason}", node.op_type))?;
            items.extend(node.output.first().map(|output| (output.as_str(), item)));
        }
        let output = items.get(self.output.as_str()).ok_or("nothing computes the output")?;
        Ok((output.tensor(x.graph)?, weights.into_stored()))
    }
}

fn translate<'g>(call: &Call<'_, 'g>) -> Outcome<Item<'g>> {
    if !["", "ai.onnx"].contains(&call.node.domain.as_str()) {
        return Err(format!("ops of the domain {:?} have no gradient rule", call.node.domain));
    }
    if let Ok(values) = call.whole_numbers(0) {
        return integers::compute(call, values).map(Item::Integers);
    }
    let tensor = match call.node.op_type.as_str() {
        "Identity" => return call.item(0).cloned(),
        "Greater" => return Ok(Item::IsPositive(arithmetic::binary(call, |a, b| a - b)?)),
        "Shape" => return integers::shape(call).map(Item::Integers),
        "Gather" => return shapes::gather(call),
        "Slice" => return shapes::slice(call),
        "Concat" => return shapes::concat(call),
        "Pad" => return shapes::pad(call),
        "Unsqueeze" => shapes::unsqueeze(call)?,
        "Squeeze" => shapes::squeeze(call)?,
        "Reshape" => shapes::reshape(call)?,
        "Flatten" => shapes::flatten(call)?,
        "Transpose" => shapes::transpose(call)?,
        "Add" => arithmetic::binary(call, |a, b| a + b)?,
        "Sub" => arithmetic::binary(call, |a, b| a - b)?,
        "Mul" => arithmetic::binary(call, |a, b| a * b)?,
        "Div" => arithmetic::binary(call, |a, b| a / b)?,
        "Pow" => arithmetic::power(call)?,
        "Where" => arithmetic::choose(call)?,
        "Neg" => call.tensor(0)? * -1.0,
        "Sqrt" => call.tensor(0)?.sqrt(),
        "Exp" => call.tensor(0)?.exp(),
        "Erf" => call.tensor(0)?.erf(),
        "Tanh" => call.tensor(0)?.tanh(),
        "Sigmoid" => call.tensor(0)?.sigmoid(),
        "Softplus" => call.tensor(0)?.softplus(),
        "Relu" => call.tensor(0)?.leaky_relu(0.0),
        "LeakyRelu" => call.tensor(0)?.leaky_relu(call.float("alpha", 0.01)),
        "Gelu" => arithmetic::gelu(call)?,
        "Conv" => layers::conv(call)?,
        "Gemm" => layers::gemm(call)?,
        "MatMul" => layers::matmul(call)?,
        "BatchNormalization" => layers::batch_normalization(call)?,
        "ReduceSum" | "ReduceMean" => pooling::reduce(call)?,
        "GlobalAveragePool" => pooling::global_average(call)?,
        "AveragePool" | "MaxPool" => pooling::pool(call)?,
        _ => return Err("this op has no gradient rule".into()),
    };
    Ok(Item::Tensor(tensor))
}

/// The length of an axis that an op has to know now.
fn fixed_length(x: Value<'_>, axis: usize) -> Outcome<usize> {
    let shape = x.shape();
    shape.get(axis).and_then(Dim::fixed).ok_or_else(|| {
        format!("axis {axis} of {shape:?} must be of fixed length; only the batch may be free here, and it cannot be cut")
    })
}
