//! The part of a report that shows a table beside fresh rows.

use deepframe_runtime::{Model, Sampler};
use ndarray::{Array2, ArrayD, ArrayView1, Axis};

use super::chart::{self, Chart, Series};
use super::page::{LEGEND, figure, section};
use super::{Comparison, picture, statistics};
use crate::Result;

const MOST_COLUMNS_SHOWN: usize = 12;
const DENSITY_SIDE: usize = 192;

pub(super) fn sections(
    model: &Model,
    sampler: &Sampler,
    comparison: &Comparison,
) -> Result<String> {
    let (Comparison { data, fresh, .. }, names) = (comparison, &model.card().channels);
    let column = |rows: &ArrayD<f32>, index: usize| {
        rows.index_axis(Axis(1), index).into_iter().copied().collect::<Vec<f32>>()
    };
    let mut figures = Vec::new();
    for (index, name) in names.iter().enumerate().take(MOST_COLUMNS_SHOWN) {
        let values = [data, fresh].map(|rows| column(rows, index));
        let span = chart::span(values.iter().flatten().copied());
        let histograms = values
            .each_ref()
            .map(|values| Series::Line(statistics::histogram(ArrayView1::from(values), span)));
        figures.push(figure(&Chart::SMALL.draw(&histograms)?, name));
    }
    for index in (1..names.len().min(MOST_COLUMNS_SHOWN)).step_by(2) {
        let dots = [data, fresh].map(|rows| {
            Series::Dots(column(rows, index - 1).into_iter().zip(column(rows, index)).collect())
        });
        figures.push(figure(
            &Chart::SQUARE.draw(&dots)?,
            &format!("{} across, {} up", names[index - 1], names[index]),
        ));
    }
    let mut page = section("Data and fresh samples", LEGEND, figures);
    if let [across, up] = &names[..] {
        let spans = [0, 1].map(|index| chart::span(column(data, index).into_iter()));
        let caption = format!(
            "{across} from {:.3} to {:.3} across, {up} from {:.3} to {:.3} up",
            spans[0][0], spans[0][1], spans[1][0], spans[1][1]
        );
        page += &section(
            "Density",
            "Brightness is the square root of the model's density.",
            [figure(&density(sampler, spans)?, &caption)],
        );
    }
    Ok(page)
}

fn density(sampler: &Sampler, spans: [[f32; 2]; 2]) -> Result<String> {
    let grid = Array2::from_shape_fn((DENSITY_SIDE * DENSITY_SIDE, 2), |(cell, axis)| {
        let (index, [low, high]) =
            ([cell % DENSITY_SIDE, DENSITY_SIDE - 1 - cell / DENSITY_SIDE][axis], spans[axis]);
        low + (high - low) * (index as f32 + 0.5) / DENSITY_SIDE as f32
    });
    let scores = sampler.score(grid.into_dyn().view())?;
    let least = scores.iter().map(|score| score.energy).fold(f64::MAX, f64::min);
    let shape = (DENSITY_SIDE, DENSITY_SIDE, 1);
    let pixels = ndarray::Array3::from_shape_fn(shape, |(y, x, _)| {
        ((least - scores[y * DENSITY_SIDE + x].energy) / 2.0).exp() as f32
    });
    picture::tag(pixels.view())
}
