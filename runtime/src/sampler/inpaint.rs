//! Resamples a part of a photo, while the rest holds the chain in place.

use std::f32::consts::TAU;
use std::ops::Range;

use ndarray::{Array2, Array4, ArrayD, ArrayView2, ArrayView3, ArrayView4, Axis, Zip, s};

use super::steer::Steering;
use super::{Sampler, Synthesis};
use crate::sample::pyramid::{double_to, halve};
use crate::{Error, Result, Size};

/// In pixels of the coarsest level: the photo that is shown around a hole, the free gap that keeps
/// its opposite edges apart, and the band on each side of a seam.
const CONTEXT: usize = 24;
const GAP: usize = 12;
const BAND: usize = 5;
/// What varies only past this many halvings of the coarsest level is lighting, and not texture.
const LIGHTING_HALVINGS: usize = 4;
/// How much known area the coarser estimate of a local mean counts for.
const COARSER_TRUST: f32 = 0.15;
/// A coarse pixel is known when this share of what it covers is.
const KNOWN_SHARE: f32 = 0.6;
/// Known pixels go this share of the way to the photo at each step. Held fast from the start, they
/// would be sharp beside a hole that is still noise, which no network has seen.
const PULL: f32 = 0.6;
const SWEEPS: usize = 4;

impl Sampler {
    /// Resamples the pixels of an `[H, W, C]` photo where `hole` is true, and leaves the others
    /// exactly as they are. It gives `[N, H, W, C]`, and the request's size is not used.
    pub fn inpaint(
        &self,
        request: &Synthesis,
        photo: ArrayView3<'_, f32>,
        hole: ArrayView2<'_, bool>,
    ) -> Result<ArrayD<f32>> {
        let (steering, (height, width, _)) = (Steering::new(self, request, photo, 1)?, photo.dim());
        if hole.dim() != (height, width) {
            return Err(Error::Request(format!(
                "the mask is {}x{}, but the photo is {width}x{height}",
                hole.ncols(),
                hole.nrows()
            )));
        }
        if hole.iter().all(|&is_hole| is_hole) {
            return self
                .synthesize(&Synthesis { size: Some(Size::new(width, height)?), ..*request });
        }
        steering.batch(|index| {
            let mut photo = photo.insert_axis(Axis(0)).to_owned();
            steering.fill([index, 0], &mut photo, hole, [0, 0])?;
            Ok(photo.into_dyn())
        })
    }

    /// Resamples a band along the edges of an `[H, W, C]` photo, so that it tiles at its own size.
    pub fn make_tile(
        &self,
        request: &Synthesis,
        photo: ArrayView3<'_, f32>,
    ) -> Result<ArrayD<f32>> {
        let (steering, (height, width, _)) = (Steering::new(self, request, photo, 3)?, photo.dim());
        if height.min(width) < 8 {
            return Err(Error::Request(format!(
                "{width}x{height} is too small to make a tile of: each side needs 8 pixels"
            )));
        }
        let band = (BAND << (steering.levels.len() - 1)).min(height.min(width) / 4);
        // A ragged band hides better than a straight one. Whole waves keep its ends in step.
        let is_edge = |at: usize, side: usize, along: usize, length: usize| {
            let wave = |bands: usize| {
                (TAU * (length / (bands * band)).max(1) as f32 * along as f32 / length as f32).sin()
            };
            let [early, late] = [wave(2) + wave(5), wave(3) - wave(7)]
                .map(|swell| (band as f32 * (1.0 + 0.2 * swell)) as usize);
            at < early || at >= side - late
        };
        // Each pass turns one seam to the middle. The second spoils the first where they cross.
        let passes = [[false, true], [true, false], [true, true]];
        steering.batch(|index| {
            let mut photo = photo.insert_axis(Axis(0)).to_owned();
            for (pass, [down, across]) in (0..).zip(passes) {
                let hole = Array2::from_shape_fn((height, width), |(y, x)| {
                    (!down || is_edge(y, height, x, width))
                        && (!across || is_edge(x, width, y, height))
                });
                let turn = [usize::from(down) * height / 2, usize::from(across) * width / 2];
                steering.fill([index, pass], &mut photo, hole.view(), turn)?;
            }
            Ok(photo.into_dyn())
        })
    }
}

impl Steering<'_> {
    /// Fills the hole of a `[1, H, W, C]` photo, which is seen as if it began at the pixel `turn`.
    fn fill(
        &self,
        place: [u64; 2],
        photo: &mut Array4<f32>,
        hole: ArrayView2<'_, bool>,
        turn: [usize; 2],
    ) -> Result<()> {
        let (scale, units) = (1 << (self.levels.len() - 1), &self.sampler.card.units);
        let [Some(rows), Some(columns)] =
            [0, 1].map(|axis| around(hole, axis, turn[axis], CONTEXT * scale))
        else {
            return Ok(());
        };
        let (_, height, width, channels) = photo.dim();
        let at = |y: usize, x: usize| [(rows.start + y) % height, (columns.start + x) % width];
        let sides =
            [&rows, &columns].map(|part| self.sampler.canvas_side(part.len() + GAP * scale));
        let is_known = |y: usize, x: usize| y < rows.len() && x < columns.len() && !hole[at(y, x)];
        let known = Array4::from_shape_fn((1, 1, sides[0], sides[1]), |(_, _, y, x)| {
            f32::from(is_known(y, x))
        })
        .into_dyn();
        let shown =
            Array4::from_shape_fn((1, sides[0], sides[1], channels), |(_, y, x, channel)| {
                let [y, x] = at(y, x);
                photo[[0, y, x, channel]]
            });
        let values = units.encode(shown.into_dyn().view())?;
        let lighting =
            local_mean(&(&values * &known), &known, self.levels.len() - 1 + LIGHTING_HALVINGS)?;

        // Weighted by what is known, so that nothing from inside the hole reaches a coarser level.
        let mut pyramid = vec![((values - &lighting) * &known, known)];
        for finer in 0..self.levels.len() - 1 {
            pyramid.push((halve(&pyramid[finer].0)?, halve(&pyramid[finer].1)?));
        }
        pyramid.reverse();
        let states = self.run(place, sides, |level, later, x| {
            let ((sums, known), pull) = (&pyramid[level], if later == 0 { 1.0 } else { PULL });
            let held = known.mapv(|known| f32::from(known >= KNOWN_SHARE));
            let gaps =
                Zip::from(&*x).and(sums).and_broadcast(known).map_collect(|x, sum, &known| {
                    if known >= KNOWN_SHARE { sum / known - x } else { 0.0 }
                });
            // The hole's rim moves with its neighbours, or each pull would leave a step there.
            x.scaled_add(pull, &carried(&gaps, &held)?);
            Ok(())
        })?;
        let made = units.decode::<f32>((states + lighting).view())?;
        let made: ArrayView4<'_, f32> = made.slice(s![.., ..rows.len(), ..columns.len(), ..]);
        for ((_, y, x, channel), &value) in made.indexed_iter() {
            let [y, x] = at(y, x);
            if hole[[y, x]] {
                photo[[0, y, x, channel]] = value;
            }
        }
        Ok(())
    }
}

/// The lines of `axis` that hold any of the hole, and `context` more, within a side that begins at `turn`.
fn around(
    hole: ArrayView2<'_, bool>,
    axis: usize,
    turn: usize,
    context: usize,
) -> Option<Range<usize>> {
    let side = hole.len_of(Axis(axis));
    let has_hole = |line: &usize| {
        hole.index_axis(Axis(axis), (turn + line) % side).iter().any(|&is_hole| is_hole)
    };
    let (first, last) = ((0..side).find(has_hole)?, (0..side).rfind(has_hole)?);
    Some(turn + first.saturating_sub(context)..turn + side.min(last + 1 + context))
}

/// `[1, C, H, W]` values where they are `held`, continued over the rest as a membrane would be.
fn carried(values: &ArrayD<f32>, held: &ArrayD<f32>) -> Result<ArrayD<f32>> {
    let mut carried = local_mean(values, held, 0)?.as_standard_layout().into_owned();
    Zip::from(&mut carried).and(values).and_broadcast(held).for_each(|carried, &value, &held| {
        if held > 0.0 {
            *carried = value;
        }
    });
    let (height, width, held) =
        (values.shape()[2], values.shape()[3], Vec::from_iter(held.iter().map(|&held| held > 0.0)));
    let neighbours = |at: usize| {
        let (y, x) = (at / width, at % width);
        [(y + height - 1, x), (y + 1, x), (y, x + width - 1), (y, x + 1)]
            .map(|(y, x)| y % height * width + x % width)
    };
    let free = (0..held.len()).filter(|&at| !held[at]).map(|at| (at, neighbours(at)));
    let (rim, inside): (Vec<_>, Vec<_>) =
        free.partition(|(_, around)| around.iter().any(|&at| held[at]));
    for plane in carried.as_slice_mut().expect("in standard layout").chunks_exact_mut(held.len()) {
        // The rim takes its neighbours' values whole, so that no step is added across the border.
        for (at, around) in &rim {
            let (sum, count) = around
                .iter()
                .filter(|&&at| held[at])
                .fold((0.0, 0.0), |(sum, count), &at| (sum + plane[at], count + 1.0));
            plane[*at] = sum / count;
        }
        // Coarser levels gave the broad shape, so a few sweeps are enough.
        for (at, around) in std::iter::repeat_n(&inside, SWEEPS).flatten() {
            plane[*at] = around.iter().map(|&at| plane[at]).sum::<f32>() / 4.0;
        }
    }
    Ok(carried)
}

/// The local mean of the known pixels, carried smoothly over the rest. `sums` are zero where
/// `known` is, and detail within `halvings` is dropped.
fn local_mean(sums: &ArrayD<f32>, known: &ArrayD<f32>, halvings: usize) -> Result<ArrayD<f32>> {
    if sums.shape()[2..] == [1, 1] {
        return Ok(sums / known.sum().max(1e-9));
    }
    let coarser = local_mean(&halve(sums)?, &halve(known)?, halvings.saturating_sub(1))?;
    let mut mean = double_to(&coarser, sums.shape())?;
    if halvings == 0 {
        Zip::from(&mut mean).and(sums).and_broadcast(known).for_each(|mean, &sum, &known| {
            // Halving rings a little below zero.
            if known > 0.0 {
                *mean = (sum + COARSER_TRUST * *mean) / (known + COARSER_TRUST);
            }
        });
    }
    Ok(mean)
}
