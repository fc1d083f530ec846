//! Chooses between the CUDA and CPU execution providers.

use ndarray::ArrayD;
use ort::environment::Environment;
use ort::ep::CUDA;
use ort::logging::LogLevel;
use ort::memory::{AllocationDevice, AllocatorType, MemoryInfo, MemoryType};
use ort::session::Session;

use super::wheel::Wheel;
use super::{Buffer, Program, failed, library};
use crate::graph::{Convolution, Graph, Onnx, Padding};
use crate::{Error, Result};

/// Where to train.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum DeviceChoice {
    /// CUDA if it works, and else the CPU
    Auto,
    /// The CPU
    Cpu,
    /// CUDA, or fail with the reason
    Cuda,
}

/// A loaded ONNX Runtime, and the execution provider that graphs run on.
#[derive(Clone)]
pub struct Device {
    environment: Environment,
    is_cuda: bool,
}

impl Device {
    /// Finds or fetches the library. `notify` is told of a fetch, and of which device was taken.
    pub fn open(choice: DeviceChoice, notify: &dyn Fn(&str)) -> Result<Self> {
        let (device, why) = match choice {
            DeviceChoice::Cpu => (Self::cpu(notify)?, String::new()),
            DeviceChoice::Cuda => (Self::cuda(notify)?, String::new()),
            DeviceChoice::Auto => match Self::cuda(notify) {
                Ok(device) => (device, String::new()),
                Err(reason) => (Self::cpu(notify)?, format!(" ({reason})")),
            },
        };
        notify(&format!("device: {}{why}", device.name()));
        Ok(device)
    }

    /// `cpu` or `cuda`.
    pub fn name(&self) -> &'static str {
        if self.is_cuda { "cuda" } else { "cpu" }
    }

    /// Prepares a graph to run here on `threads` CPU threads.
    pub fn compile(&self, onnx: &Onnx, threads: usize) -> Result<Program> {
        let build = || -> ort::Result<Program> {
            let mut builder = Session::builder(&self.environment)?
                .with_log_level(LogLevel::Fatal)?
                .with_intra_threads(threads)?
                // Idle workers would spin, and starve the other sessions' on a small machine.
                .with_intra_op_spinning(false)?;
            if self.is_cuda {
                // TF32 keeps ten bits, which would make these chains differ from the runtime's.
                let provider = CUDA::default().with_tf32(false).build().error_on_failure();
                builder = builder.with_execution_providers([provider])?;
            }
            Program::new(builder.commit_from_memory(&onnx.to_bytes())?, self.is_cuda)
        };
        build().map_err(failed)
    }

    fn cpu(notify: &dyn Fn(&str)) -> Result<Self> {
        Ok(Self { environment: library::environment(Wheel::cpu(), notify)?, is_cuda: false })
    }

    fn cuda(notify: &dyn Fn(&str)) -> Result<Self> {
        if library::named_by_user().is_none() && !library::has_nvidia_driver() {
            return Err(Error::Cuda("no NVIDIA driver was found".into()));
        }
        let device =
            Self { environment: library::environment(Wheel::cuda(), notify)?, is_cuda: true };
        match device.try_a_convolution() {
            Err(Error::Session(reason)) => {
                Err(Error::Cuda(format!("it needs onnxruntime-gpu, CUDA 13 and cuDNN 9: {reason}")))
            }
            result => result.map(|()| device),
        }
    }

    /// A provider can register and still fail at its first use of cuDNN.
    fn try_a_convolution(&self) -> Result<()> {
        const SHAPE: [usize; 4] = [1, 1, 3, 3];
        let graph = Graph::default();
        let x = graph.input("x", SHAPE);
        let y = x.conv(x, None, Convolution { stride: 1, padding: Padding::Zeros(1) });
        let mut program = self.compile(&graph.to_onnx("probe", &[("y", y)])?, 1)?;
        program.run([&Buffer::from(ArrayD::zeros(&SHAPE[..]))])?[0].to_array().map(drop)
    }
}

pub(super) fn memory(is_cuda: bool) -> ort::Result<MemoryInfo<'static>> {
    let device = if is_cuda { AllocationDevice::CUDA } else { AllocationDevice::CPU };
    MemoryInfo::new(device, 0, AllocatorType::Device, MemoryType::Default)
}
