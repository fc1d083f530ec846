//! The user's own network x ↦ f(x), from an ONNX file.

use std::path::{Path, PathBuf};

use deepframe_runtime::Method;
use deepframe_runtime::io::Table;
use deepframe_runtime::model::{Card, FORMAT, Level, Reference, Units};
use ndarray::ArrayD;

use super::{Adapted, Network, Parameter, Start};
use crate::data::channel_names;
use crate::graph::{Dim, ForeignGraph, Graph, Value};
use crate::{Error, Result, export};

/// The card holds a square matrix over the channels or columns.
const MAX_CHANNELS: usize = 1024;

/// A network made elsewhere. Its score is the file's output, and its weights start as stored.
#[derive(Debug)]
pub struct Imported {
    graph: ForeignGraph,
    stored: Vec<ArrayD<f32>>,
}

impl Imported {
    /// Checks that every node has a gradient rule, and that each input gets one score.
    pub fn load(path: &Path) -> Result<Self> {
        let refuse = |reason| Error::Import { path: path.into(), reason };
        let (graph, trial) = (ForeignGraph::load(path)?, Graph::default());
        let x = trial.input("x", graph.input_shape().to_vec());
        let (f, stored) = graph.apply(x, &[]).map_err(refuse)?;
        let imported = Self { graph, stored };
        match (&f.shape()[..], imported.channels()) {
            (_, channels) if channels > MAX_CHANNELS => Err(refuse(format!(
                "{channels} channels or columns is past the limit of {MAX_CHANNELS}"
            ))),
            ([batch, rest @ ..], _)
                if *batch == x.shape()[0] && rest.iter().all(|dim| *dim == Dim::Fixed(1)) =>
            {
                Ok(imported)
            }
            (shape, _) => Err(refuse(format!(
                "expected one score for each input, [N] or [N, 1], found {shape:?}"
            ))),
        }
    }

    /// Every file that was read.
    pub fn files(&self) -> &[PathBuf] {
        self.graph.files()
    }

    /// The model in which f is the file's output for the data as it is.
    pub fn into_model(self, level: Level) -> Result<Vec<u8>> {
        let channels = self.channels();
        let card = Card {
            format: FORMAT,
            maps: Vec::new(),
            family: "imported".into(),
            rule: "none".into(),
            reference: Reference::Gaussian,
            bounds: None,
            channels: if self.state_shape().len() == 2 {
                Table::default_names(channels)
            } else {
                channel_names(channels)
            },
            units: Units::identity(channels),
            sampler: Method::Langevin,
            jumps: None,
            ica: None,
            levels: vec![level],
            training: None,
        };
        let weights = [self.stored.clone()];
        export::model_file(
            &Adapted { gain: level.sigma.powi(2), ..Adapted::new(self) },
            &weights,
            &card,
        )
    }

    fn channels(&self) -> usize {
        self.graph.input_shape()[1].fixed().expect("loading checked that the channels are fixed")
    }
}

impl Network for Imported {
    fn state_shape(&self) -> Vec<Dim> {
        self.graph.input_shape().to_vec()
    }

    fn parameters(&self) -> Vec<Parameter> {
        let parameter = |(index, values): (usize, &ArrayD<f32>)| {
            Parameter::new("tensor", index, values.shape(), Start::Given(values.clone()))
        };
        self.stored.iter().enumerate().map(parameter).collect()
    }

    fn score<'g>(&self, x: Value<'g>, weights: &[Value<'g>]) -> Value<'g> {
        match self.graph.apply(x, weights) {
            Ok((f, _)) => f.sum_items(),
            Err(reason) => {
                x.graph().fail(reason);
                x.sum_items()
            }
        }
    }
}
