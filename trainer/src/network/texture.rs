//! DeepFRAME for textures: F(x) = Σ over layers, channels and positions of h · map + q · map².

use super::{Activation, Architecture, Network, Parameter, Start, any_size, total};
use crate::graph::{Convolution, Dim, Padding, Value};

const GAIN: f32 = 12.0;
/// The squares let a layer set each channel's variance, and not only its mean. They learn more slowly.
const SQUARE_GAIN: f32 = 0.3;

/// One level of a stationary texture model.
#[derive(Clone, Copy, Debug)]
pub struct Texture {
    /// The image's channels.
    pub channels: usize,
    /// The layers.
    pub architecture: Architecture,
}

impl Texture {
    /// 32@3/1, 32@4/2 and 64@4/2, as filters@kernel/stride.
    pub const DEFAULT: Architecture =
        Architecture { depth: 3, width: 32, activation: Activation::LeakyRelu };

    /// 32@3/1, 64@4/2, 64@3/1 and 128@4/2: four times the work, for longer and cleaner edges.
    pub const DEEP: Architecture = Architecture { depth: 4, ..Self::DEFAULT };

    /// Filters, kernel and stride. More layers help only if they are wider too.
    fn layers(&self) -> impl Iterator<Item = (usize, usize, usize)> {
        let Architecture { depth, width, .. } = self.architecture;
        let first: &[_] = if depth < Self::DEEP.depth {
            &[(1, 3, 1), (1, 4, 2), (2, 4, 2)]
        } else {
            &[(1, 3, 1), (2, 4, 2), (2, 3, 1), (4, 4, 2)]
        };
        let layers = first.iter().copied().chain(std::iter::repeat((4, 3, 1))).take(depth);
        layers.map(move |(widths, kernel, stride)| (widths * width, kernel, stride))
    }

    /// Each layer's h · map + q · map², and the pixels that one of its positions stands for.
    fn weighted_maps<'g>(
        &self,
        x: Value<'g>,
        weights: &[Value<'g>],
        padding: Padding,
    ) -> impl Iterator<Item = (Value<'g>, usize)> {
        let (mut map, mut pixels) = (x, 1);
        self.layers().zip(weights.as_chunks().0).map(
            move |((_, _, stride), &[filters, bias, head, square])| {
                map = self.architecture.activation.of(map.conv(
                    filters,
                    Some(bias),
                    Convolution { stride, padding },
                ));
                pixels *= stride * stride;
                (map * map * (square * SQUARE_GAIN) + map * head, pixels)
            },
        )
    }

    fn score_per_pixel<'g>(
        &self,
        x: Value<'g>,
        weights: &[Value<'g>],
        padding: Padding,
    ) -> Value<'g> {
        total(self.weighted_maps(x, weights, padding).map(|(map, _)| {
            let shape = map.shape();
            let positions: usize =
                [0, 2, 3].iter().filter_map(|&axis| shape[axis].fixed()).product();
            map.sum_all() * (GAIN / positions as f32)
        }))
    }
}

impl Network for Texture {
    fn state_shape(&self) -> Vec<Dim> {
        any_size(self.channels)
    }

    fn parameters(&self) -> Vec<Parameter> {
        let mut channels = self.channels;
        let layer = |(index, (filters, kernel, _)): (usize, (usize, usize, usize))| {
            let depth = std::mem::replace(&mut channels, filters);
            let fan_in = Start::FanIn(depth * kernel * kernel);
            [
                Parameter::new("filters", index, &[filters, depth, kernel, kernel], fan_in.clone()),
                Parameter::new("bias", index, &[filters], fan_in),
                Parameter::new("head", index, &[1, filters, 1, 1], Start::Normal(0.05)),
                Parameter::new("square", index, &[1, filters, 1, 1], Start::Normal(0.0)),
            ]
        };
        self.layers().enumerate().flat_map(layer).collect()
    }

    fn score<'g>(&self, x: Value<'g>, weights: &[Value<'g>]) -> Value<'g> {
        let maps = self.weighted_maps(x, weights, Padding::Periodic(1));
        total(maps.map(|(map, pixels)| map.sum_items() * (GAIN * pixels as f32)))
    }

    fn mean_score<'g>(&self, x: Value<'g>, weights: &[Value<'g>]) -> Value<'g> {
        self.score_per_pixel(x, weights, Padding::Periodic(1))
    }

    fn crop_score<'g>(&self, x: Value<'g>, weights: &[Value<'g>]) -> Option<Value<'g>> {
        Some(self.score_per_pixel(x, weights, Padding::Zeros(0)))
    }
}
