//! Compiled graphs, and the tensors that pass between them without leaving the device.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use ndarray::{ArrayD, arr0};
use ort::memory::AllocationDevice;
use ort::session::{IoBinding, Session};
use ort::value::{DynTensor, Tensor};

use super::device::memory;
use super::failed;
use crate::{Error, Result};

/// A tensor that a [`Program`] takes or gives. One made from an array is on the host, and is
/// copied to the device whenever a run takes it. It never changes, so clones share it.
#[derive(Clone, Debug)]
pub struct Buffer(Arc<Storage>);

/// Host values are kept out of ort's types, which panic if the library is not loaded yet.
#[derive(Debug)]
enum Storage {
    Floats(ArrayD<f32>),
    Index(i64),
    /// With its device's count of what has been read back.
    Output(DynTensor, Arc<AtomicUsize>),
}

impl From<ArrayD<f32>> for Buffer {
    fn from(array: ArrayD<f32>) -> Self {
        Self(Storage::Floats(array).into())
    }
}

impl Buffer {
    /// An `f32` of rank 0.
    pub fn scalar(value: f32) -> Self {
        arr0(value).into_dyn().into()
    }

    /// An `int64` of rank 0.
    pub fn index(value: usize) -> Self {
        Self(Storage::Index(value as i64).into())
    }

    /// Copies the values to the host.
    pub fn to_array(&self) -> Result<ArrayD<f32>> {
        match &*self.0 {
            Storage::Floats(array) => Ok(array.clone()),
            Storage::Index(index) => Ok(arr0(*index as f32).into_dyn()),
            Storage::Output(tensor, read_back) => {
                let array = if tensor.memory_info().is_cpu_accessible() {
                    host_array(tensor)?
                } else {
                    host_array(&tensor.to(AllocationDevice::CPU, 0).map_err(failed)?)?
                };
                read_back.fetch_add(usize::from(array.ndim() > 0), Ordering::Relaxed);
                Ok(array)
            }
        }
    }

    /// The value of a tensor of rank 0.
    pub fn to_scalar(&self) -> Result<f32> {
        Ok(self.to_array()?.sum())
    }

    fn bind(&self, name: &str, binding: &mut IoBinding) -> ort::Result<()> {
        match &*self.0 {
            Storage::Floats(array) => {
                let values: Vec<f32> = array.iter().copied().collect();
                binding.bind_input(name, &Tensor::from_array((array.shape(), values))?)
            }
            Storage::Index(index) => {
                binding.bind_input(name, &Tensor::from_array(((), vec![*index]))?)
            }
            Storage::Output(tensor, _) => binding.bind_input(name, tensor),
        }
    }
}

fn host_array(tensor: &DynTensor) -> Result<ArrayD<f32>> {
    let (shape, values) = tensor.try_extract_tensor::<f32>().map_err(failed)?;
    let shape: Vec<usize> = shape.iter().map(|&side| side as usize).collect();
    ArrayD::from_shape_vec(shape, values.to_vec())
        .map_err(|error| Error::Session(error.to_string()))
}

/// A graph that is ready to run.
#[derive(Debug)]
pub struct Program {
    binding: IoBinding,
    session: Session,
    gpu: Option<i32>,
    read_back: Arc<AtomicUsize>,
}

impl Program {
    pub(super) fn new(
        session: Session,
        gpu: Option<i32>,
        read_back: Arc<AtomicUsize>,
    ) -> ort::Result<Self> {
        Ok(Self { binding: session.create_binding()?, session, gpu, read_back })
    }

    /// Takes and gives tensors in the order in which the graph declares them. Outputs stay on
    /// the device, but for scalars, which are there for the host to read.
    pub fn run<'a>(&mut self, inputs: impl IntoIterator<Item = &'a Buffer>) -> Result<Vec<Buffer>> {
        let inputs: Vec<&Buffer> = inputs.into_iter().collect();
        match self.session.inputs().len() {
            expected if expected == inputs.len() => self.bind_and_run(&inputs).map_err(failed),
            expected => {
                Err(Error::Session(format!("expected {expected} inputs, found {}", inputs.len())))
            }
        }
    }

    fn bind_and_run(&mut self, inputs: &[&Buffer]) -> ort::Result<Vec<Buffer>> {
        // Outputs that stayed bound would be overwritten while the caller still holds them.
        self.binding.clear();
        for (input, buffer) in self.session.inputs().iter().zip(inputs) {
            buffer.bind(input.name(), &mut self.binding)?;
        }
        for output in self.session.outputs() {
            let is_scalar = output.dtype().tensor_shape().is_some_and(|shape| shape.is_empty());
            self.binding
                .bind_output_to_device(output.name(), &memory(self.gpu.filter(|_| !is_scalar))?)?;
        }
        let outputs = self.session.run_binding(&self.binding)?;
        // Another session, on another stream, may read them next.
        self.binding.synchronize_outputs()?;
        outputs
            .into_iter()
            .map(|(_, value)| {
                Ok(Buffer(Storage::Output(value.downcast()?, self.read_back.clone()).into()))
            })
            .collect()
    }
}
