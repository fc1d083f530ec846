//! Stationary FRAME: F(x) = Σ over filters k and positions of λₖ(filterₖ ∗ x), with λₖ piecewise linear.

use ndarray::{Array1, Array2, Array4, ArrayD, ArrayView3, Axis, s};
use rayon::prelude::*;

use super::bank::{self, Filter};
use super::{Network, Parameter, Start, any_size, total};
use crate::graph::{Convolution, Dim, Padding, Value, Window};

/// Equal pieces between a photo's 0.5 and 99.5 percentiles.
const BINS: usize = 15;
/// One more piece at each end goes on for ever, so that a chain far outside still feels a pull.
const PIECES: usize = BINS + 2;
const BRIGHTNESS_SIDE: usize = 17;
const HUE_SIDE: usize = 11;
/// Responses that span less than this, in model units, are rounding.
const LEAST_SPAN: f32 = 0.1;

/// Filters that share one mix of the channels.
#[derive(Clone, Debug)]
struct Group {
    name: &'static str,
    mix: Array1<f32>,
    filters: Vec<Filter>,
    /// The span of each filter's bins.
    ranges: Vec<[f32; 2]>,
}

/// A FRAME model whose bins suit one photo.
#[derive(Clone, Debug)]
pub struct Frame {
    groups: Vec<Group>,
}

/// One filter of a trained model.
#[derive(Clone, Debug)]
pub struct Potential {
    /// The filter's name.
    pub name: String,
    /// The span of its bins.
    pub range: [f32; 2],
    /// λ at the edges of the bins.
    pub knots: Vec<f32>,
}

impl Frame {
    /// `photo` is `[C, H, W]` in model units, and `to_data` takes those to colours.
    pub fn new(photo: ArrayView3<'_, f32>, to_data: &[Vec<f32>]) -> Self {
        let group = |name, colour: &[f32], filters: Vec<Filter>| {
            let mix = Array1::from_shape_fn(colour.len(), |channel| {
                colour.iter().zip(to_data).map(|(part, row)| part * row[channel]).sum::<f32>()
            });
            let mut group =
                Group { name, mix: &mix / mix.dot(&mix).sqrt(), filters, ranges: Vec::new() };
            group.ranges = group.responses(photo).into_iter().map(central_range).collect();
            group
        };
        let mut groups = vec![group("", &[1.0; 3][..to_data.len()], bank::full(BRIGHTNESS_SIDE))];
        if to_data.len() == 3 {
            groups.push(group("red−blue ", &[1.0, 0.0, -1.0], bank::isotropic(HUE_SIDE)));
            groups.push(group("green−magenta ", &[-1.0, 2.0, -1.0], bank::isotropic(HUE_SIDE)));
        }
        Self { groups }
    }

    /// Each filter's share of responses in each bin. The outer bins take what lies beyond.
    pub fn histograms(&self, image: ArrayView3<'_, f32>) -> Vec<Vec<f32>> {
        let histogram = |(responses, &[low, high]): (Array2<f32>, &[f32; 2])| {
            let mut counts = [0_u32; BINS];
            responses.for_each(|r| {
                counts[(((r - low) / (high - low) * BINS as f32) as usize).min(BINS - 1)] += 1
            });
            counts.iter().map(|&count| count as f32 / responses.len() as f32).collect()
        };
        self.groups
            .iter()
            .flat_map(|group| group.responses(image).into_iter().zip(&group.ranges))
            .map(histogram)
            .collect()
    }

    /// Each filter's potential under `weights`.
    pub fn potentials(&self, weights: &[ArrayD<f32>]) -> Vec<Potential> {
        let mut potentials = Vec::new();
        for (group, knots) in self.groups.iter().zip(weights) {
            for ((filter, &range), knots) in
                group.filters.iter().zip(&group.ranges).zip(knots.outer_iter())
            {
                let knots = knots.iter().copied().skip(1).take(BINS + 1).collect();
                potentials.push(Potential {
                    name: format!("{}{}", group.name, filter.name),
                    range,
                    knots,
                });
            }
        }
        potentials
    }

    /// Each group's map of potentials.
    fn maps<'g>(
        &self,
        x: Value<'g>,
        weights: &[Value<'g>],
        wraps: bool,
    ) -> impl Iterator<Item = Value<'g>> {
        let groups = self.groups.iter().zip(weights).enumerate();
        groups.map(move |(index, (group, &knots))| {
            interpolate(knots, group.positions(x, index, wraps))
        })
    }

    fn score_per_pixel<'g>(&self, x: Value<'g>, weights: &[Value<'g>], wraps: bool) -> Value<'g> {
        total(self.maps(x, weights, wraps).map(|map| map.sum([1]).mean_all()))
    }
}

/// The line through `knots` `[K, PIECES + 1]`, which stand at t = 0, 1 and on.
fn interpolate<'g>(knots: Value<'g>, t: Value<'g>) -> Value<'g> {
    let [left, right] =
        [0, 1].map(|start| knots.window(Window { axis: 1, start, step: 1, count: PIECES }));
    let starts = t
        .graph()
        .constant("piece_starts", ArrayD::from_shape_fn(vec![1, PIECES], |at| at[1] as f32));
    let slopes = right - left;
    (left - slopes * starts).lookup(t) + slopes.lookup(t) * t
}

impl Group {
    fn side(&self) -> usize {
        self.filters[0].taps.nrows()
    }

    /// Responses, counted in pieces. The scale and shift are folded into the convolution.
    fn positions<'g>(&self, x: Value<'g>, index: usize, wraps: bool) -> Value<'g> {
        let constant =
            |name: &str, values: ArrayD<f32>| x.graph().constant(&format!("{name}{index}"), values);
        let scales: Vec<f32> =
            self.ranges.iter().map(|[low, high]| BINS as f32 / (high - low)).collect();
        let shifts = Array1::from_iter(
            self.ranges.iter().zip(&scales).map(|([low, _], scale)| 1.0 - low * scale),
        );
        let shape = (self.filters.len(), 1, self.side(), self.side());
        let taps =
            Array4::from_shape_fn(shape, |(k, _, y, x)| scales[k] * self.filters[k].taps[[y, x]]);
        let plane = match self.mix.len() {
            1 => x,
            channels => {
                let mix = ArrayD::from_shape_fn(vec![1, channels, 1, 1], |at| self.mix[at[1]]);
                x.conv(
                    constant("mix", mix),
                    None,
                    Convolution { stride: 1, padding: Padding::Zeros(0) },
                )
            }
        };
        let padding = if wraps { Padding::Periodic(self.side() / 2) } else { Padding::Zeros(0) };
        plane.conv(
            constant("bank", taps.into_dyn()),
            Some(constant("shift", shifts.into_dyn())),
            Convolution { stride: 1, padding },
        )
    }

    /// Periodic responses to a `[C, H, W]` image, on the host.
    fn responses(&self, image: ArrayView3<'_, f32>) -> Vec<Array2<f32>> {
        let (_, height, width) = image.dim();
        let wrapped =
            Array2::from_shape_fn((height + self.side(), width + self.side()), |(y, x)| {
                image.slice(s![.., y % height, x % width]).dot(&self.mix)
            });
        let respond = |filter: &Filter| {
            let mut sums = Array2::zeros((height, width));
            for ((y, x), &tap) in filter.taps.indexed_iter() {
                sums.scaled_add(tap, &wrapped.slice(s![y..y + height, x..x + width]));
            }
            sums
        };
        self.filters.par_iter().map(respond).collect()
    }
}

fn central_range(responses: Array2<f32>) -> [f32; 2] {
    let mut values = responses.into_flat().to_vec();
    let tail = values.len() / 200;
    let [low, high] = [tail, values.len() - 1 - tail]
        .map(|rank| *values.select_nth_unstable_by(rank, f32::total_cmp).1);
    let widening = (LEAST_SPAN - (high - low)).max(0.0) / 2.0;
    [low - widening, high + widening]
}

impl Network for Frame {
    fn state_shape(&self) -> Vec<Dim> {
        any_size(self.groups[0].mix.len())
    }

    fn parameters(&self) -> Vec<Parameter> {
        let knots = |(index, group): (usize, &Group)| {
            Parameter::new("knots", index, &[group.filters.len(), PIECES + 1], Start::Normal(0.0))
        };
        self.groups.iter().enumerate().map(knots).collect()
    }

    fn score<'g>(&self, x: Value<'g>, weights: &[Value<'g>]) -> Value<'g> {
        total(self.maps(x, weights, true).map(Value::sum_items))
    }

    fn mean_score<'g>(&self, x: Value<'g>, weights: &[Value<'g>]) -> Value<'g> {
        self.score_per_pixel(x, weights, true)
    }

    fn crop_score<'g>(&self, x: Value<'g>, weights: &[Value<'g>]) -> Option<Value<'g>> {
        Some(self.score_per_pixel(x, weights, false))
    }

    fn first_filters(&self, _: &[ArrayD<f32>]) -> Option<ArrayD<f32>> {
        let taps: Vec<_> = self.groups[0].filters.iter().map(|filter| filter.taps.view()).collect();
        Some(ndarray::stack(Axis(0), &taps).ok()?.insert_axis(Axis(1)).into_dyn())
    }
}
