//! The number types that cross the API.

use half::f16;
use ndarray::ArrayD;

use crate::{Error, Result};

/// A number type for samples and inputs: `f32`, or `f16` for half the memory.
///
/// It is independent of [`Precision`](crate::Precision), which governs the network's inside.
pub trait Element: Copy + Default + Send + Sync + Into<f32> {
    /// The nearest value of this type.
    fn from_f32(value: f32) -> Self;
}

impl Element for f32 {
    fn from_f32(value: f32) -> Self {
        value
    }
}

impl Element for f16 {
    fn from_f32(value: f32) -> Self {
        f16::from_f32(value)
    }
}

/// An array of zeros, or an error where the allocator would abort.
pub(crate) fn zeros<T: Element>(shape: &[usize]) -> Result<ArrayD<T>> {
    let too_large = || Error::Request(format!("not enough memory for an array of shape {shape:?}"));
    let length = shape.iter().try_fold(1_usize, |n, &side| n.checked_mul(side));
    let length = length.ok_or_else(too_large)?;
    let mut values = Vec::new();
    values.try_reserve_exact(length).map_err(|_| too_large())?;
    values.resize(length, T::default());
    ArrayD::from_shape_vec(shape, values).map_err(|_| too_large())
}
