//! DeepFRAME for textures: F(x) = Σ over layers, channels and positions of h · map.

use super::{Network, Parameter, Start};
use crate::graph::{Convolution, Dim, Padding, Value};

/// Filters, kernel and stride.
const LAYERS: [(usize, usize, usize); 3] = [(32, 3, 1), (32, 4, 2), (64, 4, 2)];
const LEAK: f32 = 0.1;
const GAIN: f32 = 4.0;

/// One level of a stationary texture model.
#[derive(Clone, Copy, Debug)]
pub struct Texture {
    /// The image's channels.
    pub channels: usize,
}

impl Texture {
    /// The batch's mean F for one pixel, from states of a fixed shape. Crops of a photo do not
    /// wrap around, so they take no `padding`, and only whole windows count.
    pub fn score_per_pixel<'g>(
        &self,
        x: Value<'g>,
        weights: &[Value<'g>],
        padding: Padding,
    ) -> Value<'g> {
        total(weighted_maps(x, weights, padding).map(|(map, _)| {
            let shape = map.shape();
            let positions: usize =
                [0, 2, 3].iter().filter_map(|&axis| shape[axis].fixed()).product();
            map.sum_all() * (GAIN / positions as f32)
        }))
    }
}

impl Network for Texture {
    fn state_shape(&self) -> Vec<Dim> {
        vec![Dim::free("N"), self.channels.into(), Dim::free("H"), Dim::free("W")]
    }

    fn parameters(&self) -> Vec<Parameter> {
        let mut channels = self.channels;
        let layer = |(index, (filters, kernel, _)): (usize, (usize, usize, usize))| {
            let depth = std::mem::replace(&mut channels, filters);
            let fan_in = Start::FanIn(depth * kernel * kernel);
            let parameter =
                |name, shape, start| Parameter { name: format!("{name}{index}"), shape, start };
            [
                parameter("filters", vec![filters, depth, kernel, kernel], fan_in),
                parameter("bias", vec![filters], fan_in),
                parameter("head", vec![1, filters, 1, 1], Start::Normal(0.05)),
            ]
        };
        LAYERS.into_iter().enumerate().flat_map(layer).collect()
    }

    fn score<'g>(&self, x: Value<'g>, weights: &[Value<'g>]) -> Value<'g> {
        let maps = weighted_maps(x, weights, Padding::Periodic(1));
        total(maps.map(|(map, pixels)| map.sum_items() * (GAIN * pixels as f32)))
    }
}

/// Each layer's h · map, and the pixels that one of its positions stands for.
fn weighted_maps<'g>(
    x: Value<'g>,
    weights: &[Value<'g>],
    padding: Padding,
) -> impl Iterator<Item = (Value<'g>, usize)> {
    let (mut map, mut pixels) = (x, 1);
    LAYERS.into_iter().zip(weights.as_chunks().0).map(
        move |((_, _, stride), &[filters, bias, head])| {
            map = map.conv(filters, Some(bias), Convolution { stride, padding }).leaky_relu(LEAK);
            pixels *= stride * stride;
            (map * head, pixels)
        },
    )
}

fn total<'g>(terms: impl Iterator<Item = Value<'g>>) -> Value<'g> {
    terms.reduce(|sum, term| sum + term).expect("there is a layer")
}
