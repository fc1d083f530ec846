//! Output files: checked before the work starts, and replaced only by a complete new file.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::{Error, Result};

pub(super) type Failure = Box<dyn std::error::Error + Send + Sync>;

/// A path that was writable when it was reserved. Nothing is created until it is written.
#[derive(Clone, Debug)]
pub struct OutputFile {
    path: PathBuf,
    /// Where `path` leads, so that a symbolic link is written through and not replaced.
    target: PathBuf,
}

impl OutputFile {
    /// Refuses a path that cannot be written, or that is the same file as one of `inputs`.
    pub fn reserve(path: &Path, inputs: &[&Path]) -> Result<Self> {
        let target = fs::canonicalize(path).unwrap_or_else(|_| path.into());
        let file = Self { path: path.into(), target };
        file.check(inputs).map_err(|reason| file.error(reason))?;
        Ok(file)
    }

    /// Whether both would write one file, which need not exist yet.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.target.file_name() == other.target.file_name()
            && same_file::is_same_file(self.folder(), other.folder()).unwrap_or(false)
    }

    /// The path that was reserved.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Writes `bytes` atomically.
    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        self.write_with(|writer| Ok(writer.write_all(bytes)?))
    }

    pub(super) fn write_with(
        &self,
        fill: impl FnOnce(&mut BufWriter<&File>) -> Result<(), Failure>,
    ) -> Result<()> {
        let replace = || -> Result<(), Failure> {
            let temporary = self.temporary()?;
            if let Ok(old) = fs::metadata(&self.target) {
                temporary.as_file().set_permissions(old.permissions())?;
            }
            let mut writer = BufWriter::new(temporary.as_file());
            fill(&mut writer)?;
            writer.into_inner().map_err(|error| error.into_error())?.sync_all()?;
            temporary.persist(&self.target).map_err(|error| error.error)?;
            Ok(())
        };
        // A fault in what was being streamed is not this file's.
        replace()
            .map_err(|reason| reason.downcast().map_or_else(|other| self.error(other), |own| *own))
    }

    pub(super) fn error(&self, reason: impl Display) -> Error {
        Error::Write { path: self.path.clone(), reason: reason.to_string() }
    }

    fn check(&self, inputs: &[&Path]) -> Result<(), Failure> {
        match fs::metadata(&self.target) {
            Ok(old) if old.is_dir() => return Err("it is a folder".into()),
            Ok(old) if !old.is_file() => return Err("it is not a regular file".into()),
            Ok(old) => {
                // Comparing opens both files, and opening a pipe would wait for its writer.
                let is_same = |input: &&&Path| {
                    input.is_file() && same_file::is_same_file(input, &self.target).unwrap_or(false)
                };
                if let Some(input) = inputs.iter().find(is_same) {
                    return Err(format!("that would overwrite {}", input.display()).into());
                }
                if old.permissions().readonly() {
                    return Err("it is read-only".into());
                }
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => (),
            Err(error) => return Err(error.into()),
        }
        let text = self.path.to_string_lossy();
        if !self.path.file_name().is_some_and(|name| text.ends_with(&*name.to_string_lossy())) {
            return Err("it names a folder, not a file".into());
        }
        match self.temporary() {
            Ok(_) => Ok(()),
            Err(error) if error.kind() == io::ErrorKind::NotFound && !self.folder().is_dir() => {
                Err(format!("there is no folder {}", self.folder().display()).into())
            }
            Err(error) => {
                Err(format!("no file can be made in its folder ({})", error.kind()).into())
            }
        }
    }

    fn folder(&self) -> &Path {
        self.target
            .parent()
            .filter(|folder| !folder.as_os_str().is_empty())
            .unwrap_or(Path::new("."))
    }

    /// Made as any new file is, and not private to its owner as temporary files usually are.
    fn temporary(&self) -> io::Result<NamedTempFile> {
        tempfile::Builder::new()
            .prefix(".deepframe-")
            .make_in(self.folder(), |path| File::create_new(path))
    }
}
