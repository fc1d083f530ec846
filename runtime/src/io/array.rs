//! Arrays as they are stored: NumPy's `.npy` files, and IDX files, gzipped or not.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::ops::Range;
use std::path::Path;

use flate2::bufread::MultiGzDecoder;
use half::f16;
use ndarray::{Array2, ArrayBase, ArrayD, Axis, Data, Dimension, IxDyn, ShapeBuilder, Slice};
use npyz::{Deserialize, NpyFile, Order, WriteOptions, WriterBuilder};

use super::output::Failure;
use crate::{Error, Result};

pub(super) const NPY_MAGIC: &[u8] = b"\x93NUMPY";
pub(super) const GZIP_MAGIC: &[u8] = &[0x1F, 0x8B];
/// Two zeros, and the code for unsigned bytes.
pub(super) const IDX_MAGIC: &[u8] = &[0, 0, 8];
const MAX_VALUES: u64 = 1 << 32;

/// An array that takes no more memory than its values need.
#[derive(Debug)]
pub enum StoredArray {
    /// As pixels, 255 is white.
    Bytes(ArrayD<u8>),
    /// As pixels, 65,535 is white.
    Words(ArrayD<u16>),
    /// As pixels, 1 is white.
    Floats(ArrayD<f32>),
}

impl StoredArray {
    /// Reads a `.npy` file of any plain number type and order, or an IDX file of bytes.
    pub fn read(path: &Path) -> Result<Self> {
        let decode = || -> Result<Self, Failure> {
            let mut reader = BufReader::new(File::open(path)?);
            match reader.fill_buf()? {
                head if head.starts_with(GZIP_MAGIC) => idx(MultiGzDecoder::new(reader)),
                head if head.starts_with(IDX_MAGIC) => idx(reader),
                _ => npy(npy_header(reader)?, 0..usize::MAX),
            }
        };
        decode().map_err(|error| Error::read(path, error))
    }

    /// Reads those `items` of a `.npy` file's first axis that it has.
    pub(super) fn read_items(path: &Path, items: Range<usize>) -> Result<Self> {
        npy(open_npy(path)?, items).map_err(|error| Error::read(path, error))
    }

    /// The shape.
    pub fn shape(&self) -> &[usize] {
        match self {
            Self::Bytes(values) => values.shape(),
            Self::Words(values) => values.shape(),
            Self::Floats(values) => values.shape(),
        }
    }

    /// The values as they stand.
    pub fn into_numbers(self) -> ArrayD<f32> {
        match self {
            Self::Bytes(values) => values.mapv(f32::from),
            Self::Words(values) => values.mapv(f32::from),
            Self::Floats(values) => values,
        }
    }

    /// The values as they stand, with a row for each item of the first axis.
    pub fn into_rows(self) -> Array2<f32> {
        let (count, values) = (self.shape()[0], self.into_numbers());
        values.to_shape((count, values.len() / count)).expect("as many values").into_owned()
    }

    /// Some `items` of the first axis, as pixels for which 1 is white.
    pub fn pixels(&self, items: impl Into<Slice>) -> ArrayD<f32> {
        let items = items.into();
        match self {
            Self::Bytes(all) => all.slice_axis(Axis(0), items).mapv(|v| f32::from(v) / 255.0),
            Self::Words(all) => all.slice_axis(Axis(0), items).mapv(|v| f32::from(v) / 65_535.0),
            Self::Floats(all) => all.slice_axis(Axis(0), items).to_owned(),
        }
    }
}

/// Room for an array's values, if their number is within the limit.
fn room<T>(shape: &[usize]) -> Result<(Vec<T>, usize), Failure> {
    let count = shape.iter().fold(1, |count: usize, &side| count.saturating_mul(side));
    if shape.is_empty() || !(1..=MAX_VALUES).contains(&(count as u64)) {
        return Err(
            format!("expected an array of 1 to 2^32 values, found the shape {shape:?}").into()
        );
    }
    let mut values = Vec::new();
    values
        .try_reserve_exact(count)
        .map_err(|_| format!("not enough memory for the shape {shape:?}"))?;
    Ok((values, count))
}

fn cut_short(shape: &[usize]) -> Failure {
    format!("the file is shorter than its shape {shape:?} says").into()
}

fn idx(mut reader: impl Read) -> Result<StoredArray, Failure> {
    let mut word = || {
        let mut bytes = [0; 4];
        reader.read_exact(&mut bytes).map(|()| bytes)
    };
    let [0, 0, 8, rank] = word()? else { return Err("not an IDX file of bytes".into()) };
    let sides = (0..rank).map(|_| Ok(u32::from_be_bytes(word()?) as usize));
    let shape: Vec<usize> = sides.collect::<io::Result<_>>()?;
    let (mut values, count) = room(&shape)?;
    if reader.by_ref().take(count as u64).read_to_end(&mut values)? < count {
        return Err(cut_short(&shape));
    }
    // Reading to the end is also what checks gzip's sum.
    if reader.read(&mut [0])? > 0 {
        return Err(format!("the file is longer than its shape {shape:?} says").into());
    }
    Ok(StoredArray::Bytes(ArrayD::from_shape_vec(shape, values)?))
}

fn open_npy(path: &Path) -> Result<NpyFile<BufReader<File>>> {
    let file = File::open(path).and_then(|file| npy_header(BufReader::new(file)));
    file.map_err(|error| Error::read(path, error))
}

/// The library makes room for any length of header, and takes exponential time over nested brackets.
fn npy_header(mut reader: BufReader<File>) -> io::Result<NpyFile<BufReader<File>>> {
    let header = match reader.fill_buf()?.strip_prefix(NPY_MAGIC) {
        Some(&[1, _, low, high, ref rest @ ..] | &[2 | 3, _, low, high, 0, 0, ref rest @ ..]) => {
            rest.get(..u16::from_le_bytes([low, high]).into())
        }
        Some(_) => None,
        None => return Err(io::Error::other("not a .npy or IDX file")),
    };
    match header.map(|text| text.iter().filter(|byte| b"([{".contains(byte)).count()) {
        Some(..=2) => NpyFile::new(reader),
        Some(_) => Err(io::Error::other("expected integers or floats, found records with fields")),
        None => Err(io::Error::other("its header is damaged or cut short")),
    }
}

pub(super) fn npy_shape(path: &Path) -> Result<Vec<usize>> {
    Ok(open_npy(path)?.shape().iter().map(|&side| side as usize).collect())
}

fn npy(file: NpyFile<impl Read + Seek>, items: Range<usize>) -> Result<StoredArray, Failure> {
    let descriptor = file.dtype().descr();
    let floats = match descriptor.trim_matches(['\'', '<', '>', '|']) {
        "u1" => return values(file, &items, |v: u8| v).map(StoredArray::Bytes),
        "u2" => return values(file, &items, |v: u16| v).map(StoredArray::Words),
        "b1" => values(file, &items, |v: bool| f32::from(v))?,
        "f2" => values(file, &items, f16::to_f32)?,
        "f4" => values(file, &items, |v: f32| v)?,
        "f8" => values(file, &items, |v: f64| v as f32)?,
        "i1" => return values(file, &items, |v: i8| f32::from(v)).map(whole_numbers),
        "i2" => return values(file, &items, |v: i16| f32::from(v)).map(whole_numbers),
        "i4" => return values(file, &items, |v: i32| v as f32).map(whole_numbers),
        "u4" => return values(file, &items, |v: u32| v as f32).map(whole_numbers),
        "i8" => return values(file, &items, |v: i64| v as f32).map(whole_numbers),
        "u8" => return values(file, &items, |v: u64| v as f32).map(whole_numbers),
        _ => return Err(format!("expected integers or floats, found {descriptor}").into()),
    };
    match floats.iter().position(|value| !value.is_finite()) {
        None => Ok(StoredArray::Floats(floats)),
        Some(position) => {
            let item = items.start + position / (floats.len() / floats.shape()[0]);
            Err(format!("item {item} holds a value that is not finite").into())
        }
    }
}

/// NumPy widens bytes at the least arithmetic, and they are still pixels.
fn whole_numbers(values: ArrayD<f32>) -> StoredArray {
    if values.iter().all(|value| (0.0..=255.0).contains(value)) {
        StoredArray::Bytes(values.mapv(|value| value as u8))
    } else {
        StoredArray::Floats(values)
    }
}

fn values<S: Deserialize, T>(
    file: NpyFile<impl Read + Seek>,
    items: &Range<usize>,
    convert: impl Fn(S) -> T,
) -> Result<ArrayD<T>, Failure> {
    let stored: Vec<usize> = file.shape().iter().map(|&side| side as usize).collect();
    let mut shape = stored.clone();
    if let Some(length) = shape.first_mut() {
        *length = items.end.min(*length).saturating_sub(items.start);
    }
    let (is_fortran, (mut values, count)) = (file.order() == Order::Fortran, room(&shape)?);
    let each = count / shape[0];
    // In Fortran's order, each value of an item lies in another run of the file.
    let (runs, step) = if is_fortran { (each, 1) } else { (1, each) };
    let mut reader = file.data::<S>()?;
    for run in 0..runs {
        reader.seek_to((run * stored[0] + items.start * step) as u64)?;
        for value in reader.by_ref().take(count / runs) {
            values.push(convert(value.map_err(|_| cut_short(&stored))?));
        }
    }
    Ok(ArrayD::from_shape_vec(IxDyn(&shape).set_f(is_fortran), values)?)
}

/// Writes an array of `shape` from its `blocks` along the first axis.
pub(super) fn write(
    writer: impl Write,
    shape: &[usize],
    blocks: impl Iterator<Item = Result<ArrayBase<impl Data<Elem = f32>, impl Dimension>>>,
) -> Result<(), Failure> {
    let shape: Vec<u64> = shape.iter().map(|&side| side as u64).collect();
    let mut file =
        WriteOptions::<f32>::new().default_dtype().shape(&shape).writer(writer).begin_nd()?;
    for block in blocks {
        file.extend(block?.iter().copied())?;
    }
    Ok(file.finish()?)
}
