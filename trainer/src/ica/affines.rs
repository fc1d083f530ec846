//! A stack of invertible affine maps as three weights: matrices `[B, D, D]`, terms that sum to each
//! one's ln|det| `[B, D, 1]`, and offsets `[B, D, 1]`.

use ndarray::{Array3, ArrayD, s};

use crate::data::Affine;
use crate::graph::{Value, Window};

/// The width at which the learning rate was measured. A wider matrix has more entries to move it.
const USUAL_COLUMNS: f32 = 5.0;

pub(super) fn stacked(maps: &[Affine]) -> [ArrayD<f32>; 3] {
    let (count, columns) = (maps.len(), maps[0].offset.len());
    let scales: Vec<_> = maps.iter().map(Affine::log_scales).collect();
    [
        Array3::from_shape_fn((count, columns, columns), |(map, i, j)| maps[map].matrix[[i, j]]),
        Array3::from_shape_fn((count, columns, 1), |(map, i, _)| scales[map][i]),
        Array3::from_shape_fn((count, columns, 1), |(map, i, _)| maps[map].offset[i]),
    ]
    .map(|values| values.mapv(|value| value as f32).into_dyn())
}

pub(super) fn unstacked([matrices, _, offsets]: &[ArrayD<f32>; 3]) -> Vec<Affine> {
    let map = |index: usize| Affine {
        matrix: matrices.slice(s![index, .., ..]).mapv(f64::from),
        offset: offsets.slice(s![index, .., 0]).mapv(f64::from),
    };
    (0..matrices.shape()[0]).map(map).collect()
}

/// Each map followed by L·U and a shift. L is unit lower and U is upper with a positive diagonal, so
/// the map stays invertible. Unless it `may_mix`, only that diagonal moves.
pub(super) fn moved<'g>(
    [matrices, log_scales, offsets]: [Value<'g>; 3],
    [entries, growth, shift]: [Value<'g>; 3],
    may_mix: bool,
) -> [Value<'g>; 3] {
    if !may_mix {
        return [matrices * growth.exp(), log_scales + growth, offsets * growth.exp() + shift];
    }
    let columns = matrices.shape()[1].fixed().unwrap_or(0);
    let pace = (USUAL_COLUMNS / columns as f32).sqrt().min(1.0);
    let mask = |name: &str, value: f32, holds: fn(&usize, &usize) -> bool| {
        let mask = ArrayD::from_shape_fn(vec![1, columns, columns], |at| {
            value * f32::from(holds(&at[1], &at[2]))
        });
        matrices.graph().constant(name, mask)
    };
    let identity = mask("identity", 1.0, usize::eq);
    let lower = entries * mask("below", pace, usize::gt) + identity;
    let change = lower.matmul(entries * mask("above", pace, usize::lt) + identity * growth.exp());
    [change.matmul(matrices), log_scales + growth, change.matmul(offsets) + shift]
}

/// A stack `[B, D, C]` as one matrix `[B·D, C]`.
pub(super) fn flattened(stack: Value<'_>) -> Value<'_> {
    let shape = stack.shape();
    let rows: usize = shape[..2].iter().filter_map(|dim| dim.fixed()).product();
    stack.reshape(vec![rows.into(), shape[2].clone()])
}

/// Each matrix of a stack.
pub(super) fn layers(stack: Value<'_>) -> Vec<Value<'_>> {
    let ([count, rows], all) =
        ([0, 1].map(|axis| stack.shape()[axis].fixed().unwrap_or(0)), flattened(stack));
    (0..count).map(|layer| all.window(Window::run(0, layer * rows, rows))).collect()
}
