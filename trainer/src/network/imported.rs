//! The user's own network x ↦ f(x), from an ONNX file.

use std::path::Path;

use deepframe_runtime::model::{Card, FORMAT, Level, Reference, Units};

use super::{Network, Parameter, channel_names};
use crate::graph::{Dim, ForeignGraph, Graph, Value};
use crate::{Error, Result};

/// The card holds a square matrix over the channels or columns.
const MAX_CHANNELS: usize = 1024;

/// A network made elsewhere, with its weights fixed.
#[derive(Debug)]
pub struct Imported<'a> {
    graph: &'a ForeignGraph,
    level: Level,
}

impl<'a> Imported<'a> {
    /// Checks that every node has a gradient rule, and that each input gets one score.
    pub fn new(graph: &'a ForeignGraph, level: Level) -> Result<Self> {
        let imported = Self { graph, level };
        let trial = Graph::default();
        let refuse = |reason| Error::Import {
            path: graph.files().first().map_or(Path::new(""), |path| path).into(),
            reason,
        };
        imported.try_score(trial.input("x", imported.state_shape())).map_err(refuse)?;
        match imported.channels() {
            channels if channels > MAX_CHANNELS => Err(refuse(format!(
                "{channels} channels or columns is past the limit of {MAX_CHANNELS}"
            ))),
            _ => Ok(imported),
        }
    }

    /// A card under which the network sees the data as it is.
    pub fn card(&self) -> Card {
        let channels = self.channels();
        let columns = || (1..=channels).map(|column| format!("x{column}")).collect();
        Card {
            format: FORMAT,
            family: "imported".into(),
            rule: "none".into(),
            reference: Reference::Gaussian,
            channels: if self.state_shape().len() == 2 {
                columns()
            } else {
                channel_names(channels)
            },
            units: Units::identity(channels),
            levels: vec![self.level],
            training: None,
        }
    }

    fn channels(&self) -> usize {
        self.graph.input_shape()[1].fixed().expect("loading checked that the channels are fixed")
    }

    fn try_score<'g>(&self, x: Value<'g>) -> Result<Value<'g>, String> {
        let f = self.graph.apply(x)?;
        match &f.shape()[..] {
            [batch, rest @ ..]
                if *batch == x.shape()[0] && rest.iter().all(|dim| *dim == Dim::Fixed(1)) =>
            {
                Ok(f.sum_items() * self.level.sigma.powi(2))
            }
            shape => {
                Err(format!("expected one score for each input, [N] or [N, 1], found {shape:?}"))
            }
        }
    }
}

impl Network for Imported<'_> {
    fn state_shape(&self) -> Vec<Dim> {
        self.graph.input_shape().to_vec()
    }

    fn parameters(&self) -> Vec<Parameter> {
        Vec::new()
    }

    fn score<'g>(&self, x: Value<'g>, _: &[Value<'g>]) -> Value<'g> {
        self.try_score(x).expect("`new` has tried the same graph")
    }
}
