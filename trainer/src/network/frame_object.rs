//! Non-stationary FRAME: F(x) = Σ over filters k and positions p of w(k, p) · max(0, filterₖ ∗ x at p).

use ndarray::{Array4, ArrayD, s};

use super::{Network, Parameter, Start, bank, batch_of};
use crate::graph::{Convolution, Dim, Padding, Value};

const SIDE: usize = 7;

/// A FRAME model of aligned images of one size.
#[derive(Clone, Debug)]
pub struct FrameObject {
    shape: [usize; 3],
    filters: ArrayD<f32>,
}

impl FrameObject {
    /// `shape` is channels, height and width. Brightness gets the whole bank. Each channel gets
    /// its intensity in both signs, which can undo the shift that a rectified response brings.
    pub fn new(shape: [usize; 3]) -> Self {
        let ([channels, ..], bank) = (shape, bank::full(SIDE));
        let mut filters = Array4::zeros((2 * channels + bank.len() - 1, channels, SIDE, SIDE));
        for channel in 0..channels {
            filters[[2 * channel, channel, SIDE / 2, SIDE / 2]] = 1.0;
            filters[[2 * channel + 1, channel, SIDE / 2, SIDE / 2]] = -1.0;
        }
        for (mut taps, filter) in
            filters.slice_mut(s![2 * channels.., .., .., ..]).outer_iter_mut().zip(&bank[1..])
        {
            taps.assign(&(&filter.taps / (channels as f32).sqrt()));
        }
        Self { shape, filters: filters.into_dyn() }
    }
}

impl Network for FrameObject {
    fn state_shape(&self) -> Vec<Dim> {
        batch_of(&self.shape)
    }

    fn parameters(&self) -> Vec<Parameter> {
        let shape = [1, self.filters.shape()[0], self.shape[1], self.shape[2]];
        vec![Parameter::new("head", 0, &shape, Start::Normal(0.0))]
    }

    fn score<'g>(&self, x: Value<'g>, weights: &[Value<'g>]) -> Value<'g> {
        let filters = x.graph().constant("bank", self.filters.clone());
        let responses =
            x.conv(filters, None, Convolution { stride: 1, padding: Padding::Zeros(SIDE / 2) });
        (responses.leaky_relu(0.0) * weights[0]).sum_items()
    }

    fn first_filters(&self, _: &[ArrayD<f32>]) -> Option<ArrayD<f32>> {
        Some(self.filters.clone())
    }
}
