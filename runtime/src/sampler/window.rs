//! Sampling one window of a canvas.

use std::ops::Range;

use ndarray::{ArrayD, Axis};

use super::progress::Meter;
use super::{MAX_VALUES, Sampler, Synthesis};
use crate::element::zeros;
use crate::engine::Stretch;
use crate::sample::langevin::Chains;
use crate::sample::noise::{Noise, Placement};
use crate::sample::{Method, pyramid};
use crate::{Element, Error, Result, Size, Window};

/// The longest that a window and its margins may be.
const MAX_HELD_SIDE: usize = 3 * Size::MAX_SIDE / 2;

impl Sampler {
    /// As [`synthesize`](Self::synthesize), but only one window of each canvas, in time and memory
    /// that the window sets. The request's own size is not used.
    ///
    /// The model must have a [`period`](Self::period), and the sampler must be Langevin's.
    pub fn synthesize_window<T: Element>(
        &self,
        request: &Synthesis,
        window: Window,
    ) -> Result<ArrayD<T>> {
        let Some(period) = self.period() else {
            return Err(Error::Request("only a model whose samples tile can make a window".into()));
        };
        if request.method.unwrap_or(self.card.sampler) != Method::Langevin {
            return Err(Error::Request(
                "a window needs the langevin sampler, as MALA accepts or rejects the whole canvas"
                    .into(),
            ));
        }
        let (shape, _) = self.shapes(&Synthesis { size: Some(window.size()), ..*request })?;
        let levels = self.settings(request, Method::Langevin)?;
        let ([width, height], [x, y]) = (window.canvas(), window.corner());
        let wanted = [(y, shape[2]), (x, shape[3])]
            .map(|(start, length)| start as isize..(start + length) as isize);
        let too_wide = || {
            Error::Request("this window's margins are too wide: ask for fewer steps, or a smaller window or count".into())
        };

        let states = self.engine.install(|| {
            let (mut parts, mut needed) = (Vec::new(), wanted.clone());
            for (halvings, (level, settings)) in levels.iter().enumerate().rev().enumerate() {
                let sides = [height, width].map(|side| side.next_multiple_of(period) >> halvings);
                let energy = self.engine.drift(level);
                let part = energy
                    .part(shape[1], sides, needed, settings.steps, MAX_HELD_SIDE)?
                    .ok_or_else(too_wide)?;
                let [rows, columns] = part.stretches.each_ref().map(|stretch| stretch.held.len());
                if shape[0] * shape[1] * rows * columns > 2 * MAX_VALUES {
                    return Err(too_wide());
                }
                needed =
                    part.stretches.each_ref().map(|stretch| pyramid::doubled_from(&stretch.needed));
                parts.push(part);
            }
            let meter = Meter::new(&self.watcher, &levels, 1);
            let mut coarser: Option<(ArrayD<f32>, [isize; 2])> = None;
            for (level, settings) in levels.iter().enumerate() {
                let part = parts.pop().expect("one for each level");
                let held = part.stretches.each_ref().map(|stretch| stretch.held.clone());
                let mean = match coarser.take() {
                    None => zeros(&[shape[0], shape[1], held[0].len(), held[1].len()])?,
                    Some((states, origin)) => cut(
                        &pyramid::double(&states)?,
                        origin.map(|at| 2 * at),
                        &held,
                        &part.stretches,
                    )?,
                };
                let origin = held.map(|held| held.start);
                let placement = Placement {
                    origin,
                    sides: part.stretches.each_ref().map(|stretch| stretch.side),
                };
                let noise = Noise { seed: request.seed, first_chain: request.first_chain, level };
                let mut chains =
                    Chains::start_at(mean, self.process(*settings), noise, Some(placement))?;
                for later in (0..settings.steps).rev() {
                    chains.step_by(|x, mean, out| part.gradient(later, x, mean, out))?;
                    meter.count_step(level);
                }
                let states = chains.into_states()?;
                if parts.is_empty() {
                    return cut(&states, origin, &wanted, &part.stretches);
                }
                coarser = Some((states, origin));
            }
            unreachable!("a model has a level")
        })?;
        self.card.units.decode(states.view())
    }
}

/// The positions `wanted` of states that start at `origin`. Any that they lack do not matter.
fn cut(
    states: &ArrayD<f32>,
    origin: [isize; 2],
    wanted: &[Range<isize>; 2],
    stretches: &[Stretch; 2],
) -> Result<ArrayD<f32>> {
    let [rows, columns] = [0, 1].map(|axis| -> Vec<usize> {
        let (side, last) = (stretches[axis].side as isize, states.len_of(Axis(2 + axis)) - 1);
        wanted[axis]
            .clone()
            .map(|at| ((at - origin[axis]).rem_euclid(side) as usize).min(last))
            .collect()
    });
    let &[count, channels, height, width] = states.shape() else {
        unreachable!("states are images")
    };
    let mut part = zeros(&[count, channels, rows.len(), columns.len()])?;
    let values = states.as_slice().expect("allocated in standard layout");
    let targets = part.as_slice_mut().expect("as above").chunks_exact_mut(columns.len());
    for (index, target) in targets.enumerate() {
        let source = &values[(index / rows.len() * height + rows[index % rows.len()]) * width..];
        target.iter_mut().zip(&columns).for_each(|(value, &column)| *value = source[column]);
    }
    Ok(part)
}
