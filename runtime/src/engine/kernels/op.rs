//! The tuned kernels as tract ops.

use std::sync::Arc;

use half::f16;
use tract_onnx::tract_core::ops::element_wise::{ElementWiseMiniOp, ElementWiseOp};
use tract_onnx::tract_core::{as_op, not_out_of_plan, op_as_typed_op};
use tract_onnx::tract_hir::internal::*;

use super::layer::{Application, Layer, Scratch};
use super::map::{Layout, Map, MapMut, MapRef, Values};
use crate::engine::graph::round_to_half;

/// A convolution or its input gradient, with its bias and the pointwise work after it.
///
/// Its inputs are the map, then for a gradient the map whose sides it takes, then any gate.
#[derive(Clone, Debug)]
pub(crate) struct TunedConvolution {
    pub layer: Arc<Layer>,
    pub input: Layout,
    pub like: Option<Layout>,
    pub gate: Option<Layout>,
    pub output: Layout,
}

impl PartialEq for TunedConvolution {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.layer, &other.layer)
    }
}

impl Eq for TunedConvolution {}

impl TunedConvolution {
    fn output_shape(&self, inputs: &[&[usize]]) -> TractResult<[usize; 4]> {
        let cells = &self.layer.filter.cells;
        let (batch, channels, sides) = self.input.measure(inputs[0])?;
        let expected = cells.in_channels;
        ensure!(channels == expected, "expected {expected} channels, found {channels}");
        let sides = match self.like {
            None => cells.forward_sides(sides).context("the input is smaller than the kernel")?,
            Some(like) => {
                let (_, _, like_sides) = like.measure(inputs[1])?;
                ensure!(
                    cells.forward_sides(like_sides) == Some(sides),
                    "{sides:?} is not made from {like_sides:?}"
                );
                like_sides
            }
        };
        let output = (batch, cells.out_channels, sides);
        if let Some(gate) = self.gate {
            ensure!(gate.measure(inputs[2])? == output, "the gate is not shaped like the output");
        }
        Ok(match self.output {
            Layout::Planes => [batch, output.1, sides[0], sides[1]],
            Layout::Pixels | Layout::HalfPixels => [batch, sides[0], sides[1], output.1],
        })
    }
}

impl Layout {
    fn datum_type(self) -> DatumType {
        if self == Self::HalfPixels { DatumType::F16 } else { DatumType::F32 }
    }

    /// A tensor's batch, channels and sides.
    fn measure(self, shape: &[usize]) -> TractResult<(usize, usize, [usize; 2])> {
        ensure!(!shape.contains(&0), "a map of shape {shape:?} is empty");
        match (self, shape) {
            (Self::Planes, &[batch, channels, height, width])
            | (_, &[batch, height, width, channels]) => Ok((batch, channels, [height, width])),
            _ => bail!("expected a map of four axes, found {shape:?}"),
        }
    }

    fn image(self, tensor: &Tensor, index: usize) -> TractResult<MapRef<'_>> {
        let (batch, channels, sides) = self.measure(tensor.shape())?;
        let length = tensor.len() / batch;
        let (view, image) = (tensor.try_as_plain_ram()?, index * length..(index + 1) * length);
        let values = match self {
            Self::Planes => Values::Planes(&view.as_slice::<f32>()?[image]),
            Self::Pixels => Values::Pixels(&view.as_slice::<f32>()?[image]),
            Self::HalfPixels => Values::HalfPixels(&view.as_slice::<f16>()?[image]),
        };
        Ok(Map { values, channels, sides })
    }

    fn image_mut(self, tensor: &mut Tensor, index: usize) -> TractResult<MapMut<'_>> {
        fn part<T: Datum>(tensor: &mut Tensor, index: usize) -> TractResult<&mut [T]> {
            let image =
                tensor.to_plain_array_view_mut()?.index_axis_move(tract_ndarray::Axis(0), index);
            image.into_slice().context("a tensor is not contiguous")
        }
        let (_, channels, sides) = self.measure(tensor.shape())?;
        let values = match self {
            Self::Planes => Values::Planes(part(tensor, index)?),
            Self::Pixels => Values::Pixels(part(tensor, index)?),
            Self::HalfPixels => Values::HalfPixels(part(tensor, index)?),
        };
        Ok(Map { values, channels, sides })
    }
}

impl Expansion for TunedConvolution {
    fn name(&self) -> StaticName {
        "TunedConvolution".into()
    }

    fn rules<'r, 'p: 'r, 's: 'r>(
        &'s self,
        solver: &mut Solver<'r>,
        inputs: &'p [TensorProxy],
        outputs: &'p [TensorProxy],
    ) -> InferenceResult {
        solver.equals(&outputs[0].datum_type, self.output.datum_type())?;
        solver.given_all(inputs.iter().map(|input| &input.shape), move |solver, shapes| {
            let concrete =
                |shape: &TVec<TDim>| shape.iter().map(TDim::to_usize).collect::<Result<_, _>>();
            let shapes: Vec<Vec<usize>> = shapes.iter().map(concrete).collect::<Result<_, _>>()?;
            let shape = self.output_shape(&shapes.iter().map(Vec::as_slice).collect::<Vec<_>>())?;
            solver.equals(
                &outputs[0].shape,
                shape.iter().map(|side| side.to_dim()).collect::<TVec<_>>(),
            )
        })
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

impl Op for TunedConvolution {
    fn name(&self) -> StaticName {
        Expansion::name(self)
    }

    op_as_typed_op!();
}

impl TypedOp for TunedConvolution {
    fn output_facts(&self, inputs: &[&TypedFact]) -> TractResult<TVec<TypedFact>> {
        let shapes: Option<Vec<&[usize]>> =
            inputs.iter().map(|fact| fact.shape.as_concrete()).collect();
        let shape = self.output_shape(&shapes.context("a shape is not concrete")?)?;
        Ok(tvec![self.output.datum_type().fact(shape)])
    }

    as_op!();
}

impl EvalOp for TunedConvolution {
    fn state(&self, _: &EvalContext) -> TractResult<Option<Box<dyn OpState>>> {
        Ok(Some(Box::<Buffers>::default()))
    }

    not_out_of_plan!();
}

/// Kept from run to run: fresh maps of megabytes would each cost their page faults again.
#[derive(Debug, Default)]
struct Buffers {
    output: Option<Arc<Tensor>>,
    scratch: Scratch,
}

impl Clone for Buffers {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl OpState for Buffers {
    fn eval(
        &mut self,
        _: &EvalContext,
        op: &dyn Op,
        inputs: TVec<TValue>,
    ) -> TractResult<TVec<TValue>> {
        let op = op.downcast_ref::<TunedConvolution>().context("the state of another op")?;
        let shape =
            op.output_shape(&inputs.iter().map(|input| input.shape()).collect::<TVec<_>>())?;
        let mut output = match self.output.take().map(Arc::try_unwrap) {
            Some(Ok(unshared)) => unshared,
            _ => Tensor::zero_aligned_dt(op.output.datum_type(), &shape, 64)?,
        };
        for image in 0..shape[0] {
            op.layer.filter.set.dispatch(Application {
                layer: &op.layer,
                input: op.input.image(&inputs[0], image)?,
                gate: op.gate.map(|gate| gate.image(&inputs[2], image)).transpose()?,
                output: op.output.image_mut(&mut output, image)?,
                scratch: &mut self.scratch,
            });
        }
        Ok(tvec![TValue::from_const(self.output.insert(Arc::new(output)).clone())])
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
