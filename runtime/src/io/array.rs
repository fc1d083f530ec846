//! NumPy's `.npy` files.

use std::io::{self, Write};
use std::path::Path;

use ndarray::{ArrayD, ArrayViewD, IxDyn, ShapeBuilder};
use npyz::{NpyFile, Order, WriteOptions, WriterBuilder};

use crate::{Error, Result};

/// Reads `float32` or `float64`, in either byte order and memory order.
pub(super) fn read(path: &Path) -> Result<ArrayD<f32>> {
    let bytes = std::fs::read(path).map_err(|error| Error::read(path, error))?;
    decode(&bytes).map_err(|error| Error::read(path, error))
}

fn decode(bytes: &[u8]) -> io::Result<ArrayD<f32>> {
    let file = NpyFile::new(bytes)?;
    if file.len() > bytes.len() as u64 {
        return Err(io::Error::other("the file is shorter than its shape says"));
    }
    let shape: Vec<usize> = file.shape().iter().map(|&side| side as usize).collect();
    let shape = IxDyn(&shape).set_f(file.order() == Order::Fortran);
    let values: io::Result<Vec<f32>> = match file.try_data::<f32>() {
        Ok(singles) => singles.collect(),
        Err(file) => match file.try_data::<f64>() {
            Ok(doubles) => doubles.map(|value| Ok(value? as f32)).collect(),
            Err(file) => {
                let found = file.dtype().descr();
                Err(io::Error::other(format!("expected float32 or float64 values, found {found}")))
            }
        },
    };
    ArrayD::from_shape_vec(shape, values?).map_err(io::Error::other)
}

pub(super) fn write(writer: impl Write, data: ArrayViewD<'_, f32>) -> io::Result<()> {
    let shape: Vec<u64> = data.shape().iter().map(|&side| side as u64).collect();
    let mut file =
        WriteOptions::<f32>::new().default_dtype().shape(&shape).writer(writer).begin_nd()?;
    file.extend(data.iter().copied())?;
    file.finish()
}
