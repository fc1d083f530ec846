//! Runs a batch in blocks of one size. So one plan serves every batch, and an item's result does
//! not depend on the batch that it came in.

use std::sync::Mutex;

use ndarray::{ArrayD, Axis, Slice};
use rayon::prelude::*;
use tract_onnx::prelude::TractResult;
use tract_onnx::tract_hir::internal::ensure;

use super::kernels::Turn;
use super::lock;
use super::plan::Runs;

/// Fills `outputs` with what the plan makes of `inputs`.
pub(super) fn by_blocks(
    runs: &Runs,
    inputs: &[&ArrayD<f32>],
    outputs: &mut [&mut ArrayD<f32>],
) -> TractResult<()> {
    let (room, count, threads) =
        (runs.plan.shape[0], inputs[0].shape()[0], rayon::current_num_threads());
    let block = if runs.plan.is_all_tuned { room.min(count.div_ceil(threads)) } else { room };
    let (blocks, outputs) = (count.div_ceil(block), Mutex::new(outputs));
    (0..blocks).into_par_iter().try_for_each(|index| {
        let items = Slice::from(index * block..count.min((index + 1) * block));
        let turn = Turn { items: block.min(count - index * block), is_shared: blocks < threads };
        runs.with(|run| {
            let results = run.run(turn, |input, block| {
                let (mut own, mut padding) = block.split_at(Axis(0), turn.items);
                own.assign(&inputs[input].slice_axis(Axis(0), items));
                padding.fill(0.0);
            })?;
            for (output, result) in lock(&outputs).iter_mut().zip(results) {
                let (found, item) = (result.shape(), &output.shape()[1..]);
                ensure!(
                    found.split_first() == Some((&room, item)),
                    "an output has shape {found:?}, not {room} of {item:?}"
                );
                let result = result.to_plain_array_view::<f32>()?;
                output
                    .slice_axis_mut(Axis(0), items)
                    .assign(&result.slice_axis(Axis(0), (..turn.items).into()));
            }
            Ok(())
        })
    })
}
