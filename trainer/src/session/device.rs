//! Chooses between the CUDA and CPU execution providers.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use ndarray::ArrayD;
use ort::ep::CUDA;
use ort::logging::LogLevel;
use ort::memory::{AllocationDevice, AllocatorType, MemoryInfo, MemoryType};
use ort::session::Session;

use super::library::{self, Library};
use super::wheel::Wheel;
use super::{Buffer, Program, failed, gpus};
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
    library: Library,
    gpu: Option<i32>,
    read_back: Arc<AtomicUsize>,
}

impl Device {
    /// Finds or fetches the library. `notify` is told of a fetch, and of which device was taken.
    pub fn open(choice: DeviceChoice, notify: &dyn Fn(&str)) -> Result<Self> {
        Self::open_as(0, choice, notify)
    }

    /// As [`open`](Self::open), for one of several processes on a machine, which take its GPUs in turn.
    pub fn open_as(process: usize, choice: DeviceChoice, notify: &dyn Fn(&str)) -> Result<Self> {
        let (device, why) = match choice {
            DeviceChoice::Cpu => (Self::cpu(notify)?, String::new()),
            DeviceChoice::Cuda => (Self::cuda(process, notify)?, String::new()),
            DeviceChoice::Auto => match Self::cuda(process, notify) {
                Ok(device) => (device, String::new()),
                Err(reason) => (Self::cpu(notify)?, format!(" ({reason})")),
            },
        };
        let number = device.gpu.map(|gpu| format!(":{gpu}")).unwrap_or_default();
        notify(&format!("device: {}{number}{why}", device.name()));
        Ok(device)
    }

    /// `cpu` or `cuda`.
    pub fn name(&self) -> &'static str {
        if self.gpu.is_some() { "cuda" } else { "cpu" }
    }

    /// The library's file, and its version.
    pub fn library(&self) -> (&Path, &str) {
        (&self.library.path, &self.library.version)
    }

    /// How many tensors, other than scalars, the host has read from this device.
    pub fn tensors_read_back(&self) -> usize {
        self.read_back.load(Ordering::Relaxed)
    }

    /// Prepares a graph to run here on `threads` CPU threads.
    pub fn compile(&self, onnx: &Onnx, threads: usize) -> Result<Program> {
        let build = || -> ort::Result<Program> {
            let mut builder = Session::builder(&self.library.environment)?
                .with_log_level(LogLevel::Fatal)?
                .with_intra_threads(threads)?
                // Idle workers would spin, and starve the other sessions' on a small machine.
                .with_intra_op_spinning(false)?;
            if let Some(gpu) = self.gpu {
                // TF32 keeps ten bits, which would make these chains differ from the runtime's.
                let provider =
                    CUDA::default().with_device_id(gpu).with_tf32(false).build().error_on_failure();
                builder = builder.with_execution_providers([provider])?;
            }
            Program::new(
                builder.commit_from_memory(&onnx.to_bytes())?,
                self.gpu,
                self.read_back.clone(),
            )
        };
        build().map_err(failed)
    }

    pub(crate) fn cpu(notify: &dyn Fn(&str)) -> Result<Self> {
        Ok(Self {
            library: library::loaded(Wheel::cpu(), notify)?,
            gpu: None,
            read_back: Arc::default(),
        })
    }

    pub(crate) fn cuda(process: usize, notify: &dyn Fn(&str)) -> Result<Self> {
        let gpus = gpus().map_err(Error::Cuda);
        // Without a GPU, the large CUDA build is not worth fetching.
        let library = match gpus {
            Err(reason) if library::named_by_user().is_none() => return Err(reason),
            _ => library::loaded(Wheel::cuda(), notify)?,
        };
        let device =
            Self { library, gpu: Some((process % gpus?.len()) as i32), read_back: Arc::default() };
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

pub(super) fn memory(gpu: Option<i32>) -> ort::Result<MemoryInfo<'static>> {
    let device = if gpu.is_some() { AllocationDevice::CUDA } else { AllocationDevice::CPU };
    MemoryInfo::new(device, gpu.unwrap_or(0), AllocatorType::Device, MemoryType::Default)
}
