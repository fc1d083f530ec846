//! Refuses a graph whose values would not fit in memory, before tract computes any of them.

use tract_onnx::prelude::{InferenceModel, OutletId, TVec, TractResult};
use tract_onnx::tract_hir::internal::{Factoid, InferenceFact, bail};

/// Any graph may have values of this many numbers, which is the most weights that are trained.
const LEAST_ROOM: usize = 1 << 27;
/// Past that, one may be this many times the size of the input, or as large as a stored tensor.
const MOST_GROWTH: usize = 4096;

/// Infers shapes in one sweep. tract's own analysis would compute a constant before its size is seen.
pub(super) fn check_values(model: &mut InferenceModel, input: &[usize]) -> TractResult<()> {
    let stored = model.nodes.iter().filter(|node| node.inputs.is_empty());
    let stored = stored.flat_map(|node| &node.outputs).filter_map(|output| length(&output.fact));
    let grown = input.iter().fold(MOST_GROWTH, |count, &side| count.saturating_mul(side));
    let limit = stored.fold(grown.max(LEAST_ROOM), usize::max);
    for id in model.eval_order()? {
        let (inputs, outputs) = model.node_facts(id)?;
        let [inputs, outputs]: [TVec<InferenceFact>; 2] =
            [inputs, outputs].map(|facts| facts.into_iter().cloned().collect());
        let node = model.node_mut(id);
        let named =
            |error: tract_onnx::prelude::TractError| error.context(format!("node {:?}", node.name));
        let (_, mut found, _) = node
            .op
            .infer_facts(inputs.iter().collect(), outputs.iter().collect(), TVec::new())
            .map_err(named)?;
        if let Some(count) = found.iter().filter_map(length).find(|&count| count > limit) {
            bail!("node {:?} would make {count} numbers, past the limit of {limit}", node.name);
        }
        if !inputs.is_empty() && inputs.iter().all(|input| input.value.is_concrete()) {
            (_, found, _) = node
                .op
                .infer(inputs.iter().collect(), found.iter().collect(), TVec::new())
                .map_err(named)?;
        }
        for (slot, fact) in found.into_iter().take(outputs.len()).enumerate() {
            model.set_outlet_fact(OutletId::new(id, slot), fact)?;
        }
    }
    Ok(())
}

/// A negative side counts as too long.
fn length(fact: &InferenceFact) -> Option<usize> {
    fact.shape.concretize()?.iter().try_fold(1_usize, |count, side| {
        Some(count.saturating_mul(side.as_i64()?.try_into().unwrap_or(usize::MAX)))
    })
}
