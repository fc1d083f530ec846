//! The shape of every value for one input shape, and the values that are constant, as tract infers them.

use std::collections::HashMap;

use ndarray::ArrayViewD;
use tract_onnx::prelude::{DatumType, InferenceModel, InferenceModelExt, TractResult};
use tract_onnx::tract_hir::internal::{Factoid, GenericFactoid, InferenceFact};

use super::graph::Graph;

pub(super) struct Facts<'g> {
    graph: &'g Graph,
    inferred: HashMap<String, InferenceFact>,
}

impl<'g> Facts<'g> {
    /// Each of the model's nodes has the name of its first output.
    pub fn of(graph: &'g Graph, mut model: InferenceModel) -> TractResult<Self> {
        model.analyse(false)?;
        let firsts = model
            .nodes
            .into_iter()
            .filter_map(|node| Some((node.name, node.outputs.into_iter().next()?.fact)));
        Ok(Self { graph, inferred: firsts.collect() })
    }

    /// The shape of a batch of f32 maps or rows that is not empty.
    pub fn dims(&self, value: &str) -> Option<Vec<usize>> {
        let fact = self.inferred.get(value)?;
        let dims = fact.shape.as_concrete_finite().ok()??;
        let is_batch = matches!(dims.len(), 2 | 4) && !dims.contains(&0);
        (is_batch && fact.datum_type.concretize()? == DatumType::F32).then(|| dims.to_vec())
    }

    pub fn constant(&self, value: &str) -> Option<ArrayViewD<'_, f32>> {
        // tract keeps only one name of equal constants.
        if let Some(values) = self.graph.floats(value) {
            return Some(values.view());
        }
        match &self.inferred.get(value)?.value {
            GenericFactoid::Only(tensor) => tensor.to_plain_array_view().ok(),
            GenericFactoid::Any => None,
        }
    }
}
