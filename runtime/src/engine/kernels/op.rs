//! The tuned kernels as tract ops.

use std::ops::Range;
use std::sync::Arc;

use half::f16;
use tract_onnx::tract_core::ops::element_wise::{ElementWiseMiniOp, ElementWiseOp};
use tract_onnx::tract_core::{as_op, not_out_of_plan, op_as_typed_op};
use tract_onnx::tract_hir::internal::*;

use super::layer::Layer;
use super::map::{Layout, Map, Shape, Target, Values};
use crate::engine::graph::round_to_half;

/// What varies from one run of a plan to the next. It reaches the ops in tract's shared state.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Turn {
    /// The items of the batch that matter.
    pub items: usize,
    /// Whether other threads are free to help.
    pub is_shared: bool,
}

/// A [`Layer`], and how its tensors are laid out.
#[derive(Clone, Debug)]
pub(crate) struct Tuned {
    pub layer: Arc<Layer>,
    pub inputs: Vec<(Layout, Shape)>,
    pub output: Layout,
    /// The output's shape in the graph, whatever its layout: `[N, C, H, W]` or `[N, D]`.
    pub dims: Vec<usize>,
}

impl Tuned {
    /// The part of the first input on which even the rounding of `outputs` depends.
    pub fn reads(&self, axis: usize, outputs: &Range<usize>) -> Range<usize> {
        let (reads, side) = (self.layer.reads(axis, outputs), self.inputs[0].1.sides[axis]);
        let wraps = reads.start < 0 || reads.end > side as isize;
        if wraps { 0..side } else { reads.start as usize..reads.end as usize }
    }
}

impl PartialEq for Tuned {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.layer, &other.layer)
    }
}

impl Eq for Tuned {}

impl Layout {
    fn datum_type(self) -> DatumType {
        if self == Self::HalfPixels { DatumType::F16 } else { DatumType::F32 }
    }

    fn map(self, tensor: &Tensor, shape: Shape) -> TractResult<Map<'_>> {
        ensure!(tensor.len() == shape.length(), "expected {shape:?}, found {:?}", tensor.shape());
        let view = tensor.try_as_plain_ram()?;
        let values = match self {
            Self::Planes => Values::Planes(view.as_slice::<f32>()?),
            Self::Pixels => Values::Pixels(view.as_slice::<f32>()?),
            Self::HalfPixels => Values::HalfPixels(view.as_slice::<f16>()?),
        };
        Ok(Map { values, shape })
    }

    fn target(self, tensor: &mut Tensor, shape: Shape) -> TractResult<Target<'_>> {
        let values = match self {
            Self::Planes => Values::Planes(values_of(tensor)?),
            Self::Pixels => Values::Pixels(values_of(tensor)?),
            Self::HalfPixels => Values::HalfPixels(values_of(tensor)?),
        };
        Ok(Target::new(values, shape))
    }
}

fn values_of<T: Datum>(tensor: &mut Tensor) -> TractResult<&mut [T]> {
    tensor.to_plain_array_view_mut()?.into_slice().context("a tensor is not contiguous")
}

impl Expansion for Tuned {
    fn name(&self) -> StaticName {
        "Tuned".into()
    }

    fn rules<'r, 'p: 'r, 's: 'r>(
        &'s self,
        solver: &mut Solver<'r>,
        _: &'p [TensorProxy],
        outputs: &'p [TensorProxy],
    ) -> InferenceResult {
        solver.equals(&outputs[0].datum_type, self.output.datum_type())?;
        solver.equals(
            &outputs[0].shape,
            self.dims.iter().map(|side| side.to_dim()).collect::<TVec<_>>(),
        )
    }

    fn wire(
        &self,
        name: &str,
        model: &mut TypedModel,
        inputs: &[OutletId],
    ) -> TractResult<TVec<OutletId>> {
        model.wire_node(name, self.clone(), inputs)
    }

    fn runs_out_of_plan(&self) -> bool {
        false
    }
}

impl Op for Tuned {
    fn name(&self) -> StaticName {
        Expansion::name(self)
    }

    op_as_typed_op!();
}

impl TypedOp for Tuned {
    fn output_facts(&self, _: &[&TypedFact]) -> TractResult<TVec<TypedFact>> {
        Ok(tvec![self.output.datum_type().fact(&self.dims)])
    }

    as_op!();
}

impl EvalOp for Tuned {
    fn state(&self, _: &EvalContext) -> TractResult<Option<Box<dyn OpState>>> {
        Ok(Some(Box::<KeptOutput>::default()))
    }

    not_out_of_plan!();
}

/// Kept from run to run, so that a step allocates nothing.
#[derive(Clone, Debug, Default)]
struct KeptOutput(Option<Arc<Tensor>>);

impl OpState for KeptOutput {
    fn eval(
        &mut self,
        context: &EvalContext,
        op: &dyn Op,
        inputs: TVec<TValue>,
    ) -> TractResult<TVec<TValue>> {
        let op = op.downcast_ref::<Tuned>().context("the state of another op")?;
        let turn =
            context.shared.and_then(|shared| shared.get::<Turn>()).context("no turn is set")?;
        let output = match &mut self.0 {
            Some(output) => output,
            none => {
                none.insert(Tensor::zero_aligned_dt(op.output.datum_type(), &op.dims, 64)?.into())
            }
        };
        let maps =
            inputs.iter().zip(&op.inputs).map(|(input, &(layout, shape))| layout.map(input, shape));
        let (maps, shape) = (maps.collect::<TractResult<TVec<_>>>()?, op.layer.shape);
        let items = turn.items.min(op.dims[0]);
        let extent = if op.dims.len() == 2 { [1, items] } else { [items, shape.sides[1]] };
        op.layer.apply(
            &maps,
            &op.output.target(Arc::make_mut(output), shape)?,
            extent,
            turn.is_shared,
        );
        Ok(tvec![TValue::from_const(output.clone())])
    }

    fn reset_lanes(&mut self, _: &[LaneId]) -> TractResult<()> {
        Ok(())
    }
}

/// Rounds each f32 to the nearest f16.
pub(crate) fn round_to_half_op() -> Box<dyn InferenceOp> {
    ElementWiseOp(Box::new(RoundToHalf), None).into_hir()
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct RoundToHalf;

impl ElementWiseMiniOp for RoundToHalf {
    fn name(&self) -> String {
        "RoundToHalf".into()
    }

    fn eval_in_place(&self, tensor: &mut Tensor, _: Option<DatumType>) -> TractResult<()> {
        tensor.to_plain_array_view_mut::<f32>()?.mapv_inplace(round_to_half);
        Ok(())
    }
}
