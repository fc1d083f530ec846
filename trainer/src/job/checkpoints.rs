//! The file from which a fit resumes, and what it must have in common with that fit.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use deepframe_runtime::Error as RuntimeError;
use deepframe_runtime::io::OutputFile;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Record;
use crate::{Error, Result};

const FORMAT: u64 = 1;
const USUAL_PERIOD: Duration = Duration::from_secs(5);
/// A large model or a slow disk lengthens that, to this many times what one checkpoint took.
const WORK_PER_SAVE: u32 = 30;

/// The data and settings of a fit, by the names that its user knows.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity(BTreeMap<String, String>);

impl Identity {
    /// Adds a setting, unless it is `None`.
    pub fn with(mut self, name: &str, value: Option<impl ToString>) -> Self {
        self.0.extend(value.map(|value| (name.into(), value.to_string())));
        self
    }

    /// Adds the contents of `files`, in their order. They may be moved or renamed.
    pub fn with_files(self, name: &str, files: &[PathBuf]) -> Result<Self> {
        let mut all = Sha256::new();
        for path in files {
            let mut one = Sha256::new();
            File::open(path).and_then(|mut file| io::copy(&mut file, &mut one)).map_err(
                |error| RuntimeError::Read { path: path.clone(), reason: error.to_string() },
            )?;
            all.update(one.finalize());
        }
        Ok(self.with(name, (!files.is_empty()).then(|| format!("{:.16x}", all.finalize()))))
    }

    pub(super) fn differences_from(&self, other: &Self) -> Option<String> {
        let names = BTreeSet::from_iter(self.0.keys().chain(other.0.keys()));
        let differences = names.into_iter().filter_map(|name| {
            let [here, there] =
                [self, other].map(|own| own.0.get(name).map_or("not given", String::as_str));
            (here != there).then(|| format!("{name} is {there} there, and {here} here"))
        });
        Some(Vec::from_iter(differences).join("; ")).filter(|text| !text.is_empty())
    }
}

/// One file, which each checkpoint replaces whole.
#[derive(Debug)]
pub struct Checkpoints {
    file: OutputFile,
    resumes: bool,
    period: Option<Duration>,
    saved: Instant,
    cost: Duration,
}

impl Checkpoints {
    /// If it `resumes`, the fit goes on from what `file` holds. Without a `period`, checkpoints
    /// come every few seconds, but take no more than a thirtieth of the time.
    pub fn new(file: OutputFile, resumes: bool, period: Option<Duration>) -> Self {
        Self { file, resumes, period, saved: Instant::now(), cost: Duration::ZERO }
    }

    pub(super) fn load(&self, identity: &Identity) -> Result<Option<Record>> {
        let path = self.file.path();
        if !(self.resumes && path.exists()) {
            return Ok(None);
        }
        let read = || {
            let record = Record::from_bytes(
                &fs::read(path).map_err(|error| Error::Checkpoint(error.to_string()))?,
            )?;
            let refusal = match record.get("format")? {
                FORMAT => identity
                    .differences_from(&record.get("identity")?)
                    .map(|differences| format!("it is of another fit: {differences}")),
                other => Some(format!(
                    "its format {other} is unknown; this release reads format {FORMAT}"
                )),
            };
            refusal.map_or(Ok(Some(record)), |reason| Err(Error::Checkpoint(reason)))
        };
        read().map_err(|error| {
            Error::Checkpoint(format!("cannot resume from {}: {error}", path.display()))
        })
    }

    pub(super) fn is_due(&self) -> bool {
        self.saved.elapsed() >= self.period.unwrap_or(USUAL_PERIOD.max(self.cost * WORK_PER_SAVE))
    }

    pub(super) fn save(
        &mut self,
        mut record: Record,
        identity: &Identity,
        began: Instant,
    ) -> Result<()> {
        record.put("format", &FORMAT);
        record.put("identity", identity);
        self.file.write(&record.to_bytes()?)?;
        (self.saved, self.cost) = (Instant::now(), began.elapsed());
        Ok(())
    }

    pub(super) fn remove(self) -> Result<()> {
        // Where the name is a link, the checkpoint is what it leads to.
        match self.file.path().canonicalize().and_then(fs::remove_file) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(Error::Checkpoint(format!(
                "cannot remove {}: {error}",
                self.file.path().display()
            ))),
            _ => Ok(()),
        }
    }
}
