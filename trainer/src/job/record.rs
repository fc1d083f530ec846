//! Named arrays and JSON values, as a zip file that NumPy opens. Zip's sums catch any damage.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::{self, Cursor, Read, Write};

use ndarray::ArrayD;
use npyz::{NpyFile, WriteOptions, WriterBuilder};
use serde::Serialize;
use serde::de::DeserializeOwned;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::session::Buffer;
use crate::{Error, Result};

/// Each file's bytes, by name.
#[derive(Clone, Debug, Default)]
pub(crate) struct Record(BTreeMap<String, Vec<u8>>);

impl Record {
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let mut archive = ZipArchive::new(Cursor::new(bytes)).map_err(damaged)?;
        // Nothing is compressed, so no more can come out than went in.
        let (mut files, mut room) = (BTreeMap::new(), bytes.len() as u64);
        for index in 0..archive.len() {
            let (mut file, mut content) = (archive.by_index(index).map_err(damaged)?, Vec::new());
            room -= file.by_ref().take(room).read_to_end(&mut content).map_err(damaged)? as u64;
            if room == 0 {
                return Err(damaged("it holds more than its size"));
            }
            files.insert(file.name().into(), content);
        }
        Ok(Self(files))
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
        let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
        for (name, content) in &self.0 {
            archive.start_file(name, options).map_err(damaged)?;
            archive.write_all(content).map_err(damaged)?;
        }
        Ok(archive.finish().map_err(damaged)?.into_inner())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Takes over `other`'s entries, in place of any of the same names.
    pub fn merge(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub fn put(&mut self, name: &str, value: &impl Serialize) {
        self.0
            .insert(format!("{name}.json"), serde_json::to_vec(value).expect("its keys are text"));
    }

    pub fn get<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        serde_json::from_slice(self.file(&format!("{name}.json"))?)
            .map_err(|error| damaged(format!("{name}: {error}")))
    }

    pub fn put_arrays(&mut self, name: &str, arrays: &[ArrayD<f32>]) {
        self.put(name, &arrays.len());
        for (index, array) in arrays.iter().enumerate() {
            self.0.insert(
                format!("{name}/{index}.npy"),
                encode(array).expect("memory takes any bytes"),
            );
        }
    }

    pub fn arrays(&self, name: &str) -> Result<Vec<ArrayD<f32>>> {
        let array =
            |index: usize| decode(self.file(&format!("{name}/{index}.npy"))?).map_err(damaged);
        (0..self.get(name)?).map(array).collect()
    }

    pub fn put_buffers(&mut self, name: &str, buffers: &[Buffer]) -> Result<()> {
        self.put_arrays(name, &buffers.iter().map(Buffer::to_array).collect::<Result<Vec<_>>>()?);
        Ok(())
    }

    /// Arrays that must be of these `shapes`.
    pub fn arrays_of(&self, name: &str, shapes: &[Vec<usize>]) -> Result<Vec<ArrayD<f32>>> {
        let arrays = self.arrays(name)?;
        if !arrays.iter().map(ArrayD::shape).eq(shapes) {
            return Err(damaged(format!("{name} does not fit this network")));
        }
        Ok(arrays)
    }

    pub fn buffers(&self, name: &str, shapes: &[Vec<usize>]) -> Result<Vec<Buffer>> {
        Ok(self.arrays_of(name, shapes)?.into_iter().map(Buffer::from).collect())
    }

    fn file(&self, name: &str) -> Result<&[u8]> {
        self.0.get(name).map(Vec::as_slice).ok_or_else(|| damaged(format!("it has no {name}")))
    }
}

fn encode(array: &ArrayD<f32>) -> io::Result<Vec<u8>> {
    let (shape, mut bytes) =
        (Vec::from_iter(array.shape().iter().map(|&side| side as u64)), Vec::new());
    let mut file =
        WriteOptions::<f32>::new().default_dtype().shape(&shape).writer(&mut bytes).begin_nd()?;
    file.extend(array.iter().copied())?;
    file.finish()?;
    Ok(bytes)
}

fn decode(bytes: &[u8]) -> io::Result<ArrayD<f32>> {
    let file = NpyFile::new(bytes)?;
    let shape = Vec::from_iter(file.shape().iter().map(|&side| side as usize));
    ArrayD::from_shape_vec(
        shape,
        file.data().map_err(io::Error::other)?.collect::<io::Result<_>>()?,
    )
    .map_err(io::Error::other)
}

fn damaged(reason: impl Display) -> Error {
    Error::Checkpoint(format!("the checkpoint is damaged ({reason})"))
}

#[cfg(test)]
mod tests {
    use ndarray::{arr0, arr2};

    use super::*;

    #[test]
    fn damage_to_any_byte_is_noticed_or_changes_nothing() {
        let arrays = [
            arr2(&[[1.5, -0.0], [f32::MIN_POSITIVE, 3e38]]).reversed_axes().into_dyn(),
            arr0(0.1).into_dyn(),
        ];
        let mut record = Record::default();
        record.put("rate", &0.1_f32);
        record.put_arrays("weights", &arrays);
        let read = |bytes: &[u8]| -> Result<(f32, Vec<ArrayD<f32>>)> {
            let record = Record::from_bytes(bytes)?;
            Ok((record.get("rate")?, record.arrays("weights")?))
        };
        let (bytes, expected) = (record.to_bytes().unwrap(), (0.1, arrays.to_vec()));
        assert_eq!(read(&bytes).unwrap(), expected);
        for at in 0..bytes.len() {
            assert!(read(&bytes[..at]).is_err());
            for flip in [1, 8, 0xFF] {
                let mut bytes = bytes.clone();
                bytes[at] ^= flip;
                assert!(read(&bytes).ok().is_none_or(|found| found == expected), "{at} {flip}");
            }
        }
    }
}
