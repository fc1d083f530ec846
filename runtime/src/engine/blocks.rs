//! Runs a batch in padded blocks of one size. So one plan serves every batch, and an item's result
//! does not depend on the batch that it came in.

use ndarray::{ArrayD, Axis};
use rayon::prelude::*;
use tract_onnx::prelude::{TValue, TVec, Tensor, TractResult};
use tract_onnx::tract_hir::internal::ensure;

/// Fills `outputs` with what `run` makes of each block of `inputs`, which has `shape`.
pub(super) fn by_blocks(
    shape: &[usize],
    inputs: &[&ArrayD<f32>],
    outputs: &mut [&mut ArrayD<f32>],
    run: impl Fn(TVec<TValue>) -> TractResult<TVec<TValue>> + Sync,
) -> TractResult<()> {
    let block = shape[0];
    let mut targets: Vec<Vec<_>> =
        (0..inputs[0].shape()[0].div_ceil(block)).map(|_| Vec::new()).collect();
    for output in outputs {
        for (targets, part) in targets.iter_mut().zip(output.axis_chunks_iter_mut(Axis(0), block)) {
            targets.push(part);
        }
    }
    targets.into_par_iter().enumerate().try_for_each(|(index, targets)| {
        let (start, count) = (index * block, targets[0].len_of(Axis(0)));
        let cut = |batch: &&ArrayD<f32>| {
            let mut tensor = Tensor::zero::<f32>(shape)?;
            tensor
                .to_plain_array_view_mut::<f32>()?
                .slice_axis_mut(Axis(0), (..count).into())
                .assign(&batch.slice_axis(Axis(0), (start..start + count).into()));
            Ok(tensor.into())
        };
        let results = run(inputs.iter().map(cut).collect::<TractResult<_>>()?)?;
        for (mut target, result) in targets.into_iter().zip(results) {
            let expected = [&[block], &target.shape()[1..]].concat();
            ensure!(
                result.shape() == expected,
                "an output has shape {:?}, not {expected:?}",
                result.shape()
            );
            target.assign(
                &result.to_plain_array_view::<f32>()?.slice_axis(Axis(0), (..count).into()),
            );
        }
        Ok(())
    })
}
