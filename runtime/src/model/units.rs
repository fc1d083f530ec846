//! The affine map between data units (channels last) and model units (channels first).

use ndarray::{ArrayD, ArrayViewD, Axis, Zip};
use serde::{Deserialize, Serialize};

use crate::element::zeros;
use crate::{Element, Result};

/// For each pixel or row: model = `to_model` · (data − `offset`), and
/// data = `to_data` · model + `offset`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Units {
    /// The data's mean for each channel.
    pub offset: Vec<f32>,
    /// A square matrix, by rows.
    pub to_model: Vec<Vec<f32>>,
    /// The inverse of `to_model`.
    pub to_data: Vec<Vec<f32>>,
}

impl Units {
    /// The map that changes nothing.
    pub fn identity(channels: usize) -> Self {
        let row = |i| (0..channels).map(|j| f32::from(i == j)).collect();
        let matrix: Vec<Vec<f32>> = (0..channels).map(row).collect();
        Self { offset: vec![0.0; channels], to_model: matrix.clone(), to_data: matrix }
    }

    /// Maps `[N, ..., C]` data to `[N, C, ...]` states.
    pub fn encode<T: Element>(&self, data: ArrayViewD<'_, T>) -> Result<ArrayD<f32>> {
        let last = Axis(data.ndim() - 1);
        let mut shape = data.shape().to_vec();
        shape[1..].rotate_right(1);
        let mut states = zeros::<f32>(&shape)?;
        for (mut plane, row) in states.axis_iter_mut(Axis(1)).zip(&self.to_model) {
            for ((source, weight), offset) in data.axis_iter(last).zip(row).zip(&self.offset) {
                plane.zip_mut_with(&source, |sum, &value| *sum += weight * (value.into() - offset));
            }
        }
        Ok(states)
    }

    /// Maps `[N, C, ...]` states to `[N, ..., C]` data.
    pub fn decode<T: Element>(&self, states: ArrayViewD<'_, f32>) -> Result<ArrayD<T>> {
        let last = Axis(states.ndim() - 1);
        let mut shape = states.shape().to_vec();
        shape[1..].rotate_left(1);
        let mut data = zeros::<T>(&shape)?;
        let mut sums = zeros::<f32>(&shape[..last.0])?;
        for (channel, plane) in data.axis_iter_mut(last).enumerate() {
            sums.fill(self.offset[channel]);
            for (source, &weight) in states.axis_iter(Axis(1)).zip(&self.to_data[channel]) {
                sums.scaled_add(weight, &source);
            }
            Zip::from(plane).and(&sums).for_each(|value, &sum| *value = T::from_f32(sum));
        }
        Ok(data)
    }

    pub(super) fn check(&self, channels: usize) -> Result<(), String> {
        let fits = |row: &Vec<f32>| row.len() == channels && row.iter().all(|v| v.is_finite());
        let square = |matrix: &Vec<Vec<f32>>| matrix.len() == channels && matrix.iter().all(fits);
        if channels > 0 && fits(&self.offset) && square(&self.to_model) && square(&self.to_data) {
            Ok(())
        } else {
            Err(format!("its units are not a finite map of {channels} channels"))
        }
    }
}
