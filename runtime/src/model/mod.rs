//! Reading and checking a model file.

mod card;
mod census;
mod contract;
mod ica;
mod map;
mod tensor;
mod units;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use prost::Message;
use tract_onnx::pb::{ModelProto, NodeProto};

pub use card::{CARD_KEY, Card, FORMAT, Level, Reference, Training};
pub use contract::{Domain, OPSET};
pub use ica::{Base, Ica};
pub use map::Map;
pub(crate) use tensor::Constant;
pub use units::Units;

use crate::{Error, Precision, Result};

/// The largest model file that is read.
pub const MAX_FILE_BYTES: u64 = 1 << 30;

/// A model file that keeps the contract: an energy graph, finite weights and a card.
#[derive(Clone, Debug)]
pub struct Model {
    card: Card,
    domain: Domain,
    storage: Precision,
    pub(crate) nodes: Vec<NodeProto>,
    pub(crate) constants: Vec<(String, Constant)>,
}

impl Model {
    /// Reads and checks a file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::from_bytes(&read_file(path)?).map_err(|error| Error::read(path, error))
    }

    /// Checks a file that is already in memory.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        check_size(bytes)?;
        let not_onnx = || Error::Model("not an ONNX model, or a truncated one".into());
        let proto = ModelProto::decode(bytes).map_err(|_| not_onnx())?;
        let graph = proto.graph.ok_or_else(not_onnx)?;
        let Some(entry) = proto.metadata_props.iter().find(|entry| entry.key == CARD_KEY) else {
            return Err(Error::Model(
                "an ONNX model without a deepframe card; `trainer fit` makes models".into(),
            ));
        };
        let card = Card::from_json(&entry.value)?;
        let domain = contract::check(&graph, &proto.opset_import, &card).map_err(Error::Model)?;
        let constants = graph
            .initializer
            .iter()
            .map(|tensor| Ok((tensor.name.clone(), Constant::decode(tensor)?)))
            .collect::<Result<_>>()?;
        let is_half = graph.initializer.iter().any(tensor::is_half);
        let storage = if is_half { Precision::F16 } else { Precision::F32 };
        Ok(Self { card, domain, storage, nodes: graph.node, constants })
    }

    /// The model's units, sampler settings and history.
    pub fn card(&self) -> &Card {
        &self.card
    }

    /// What one sample is.
    pub fn domain(&self) -> Domain {
        self.domain
    }

    /// How the file stores its weights.
    pub fn storage(&self) -> Precision {
        self.storage
    }

    /// The number of weights, over all levels.
    pub fn parameters(&self) -> usize {
        self.constants.iter().filter_map(|(_, constant)| constant.weights()).map(|w| w.len()).sum()
    }
}

/// Refuses an ONNX file of so many parts that decoding it could exhaust the memory.
pub fn check_size(bytes: &[u8]) -> Result<()> {
    if census::is_within_limit(bytes) {
        return Ok(());
    }
    Err(Error::Model(format!(
        "its graph is past the limit of {} nodes, names and attributes",
        census::MAX_PARTS
    )))
}

/// The bytes of a model file, unchecked but for their number.
pub fn read_file(path: &Path) -> Result<Vec<u8>> {
    let failed = |error| Error::read(path, error);
    let file = File::open(path).map_err(failed)?;
    let too_large = || Error::read(path, "a model file may be at most 1 GiB");
    if file.metadata().map_err(failed)?.len() > MAX_FILE_BYTES {
        return Err(too_large());
    }
    let mut bytes = Vec::new();
    // A pipe has no length to check beforehand.
    file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes).map_err(failed)?;
    if bytes.len() as u64 > MAX_FILE_BYTES { Err(too_large()) } else { Ok(bytes) }
}
