//! Charts as SVG. They hold only numbers, so no text of the user's reaches them.

use plotters::prelude::{
    ChartBuilder, Circle, Color, HSLColor, IntoDrawingArea, LineSeries, RGBColor, SVGBackend,
};

use crate::{Error, Result};

const COLOURS: [RGBColor; 2] = [RGBColor(31, 119, 180), RGBColor(230, 120, 20)];
/// Steps of this share of the colour wheel keep any number of hues apart.
const HUE_STEP: f64 = 0.382;
const MOST_DOTS: usize = 1200;

pub(super) enum Series {
    Line(Vec<(f32, f32)>),
    Dots(Vec<(f32, f32)>),
}

/// A chart's width and height.
#[derive(Clone, Copy)]
pub(super) struct Chart(u32, u32);

impl Chart {
    pub const SMALL: Self = Self(260, 160);
    pub const WIDE: Self = Self(350, 220);
    pub const SQUARE: Self = Self(350, 330);

    /// The first series is blue, and the second orange.
    pub fn draw(self, all: &[Series]) -> Result<String> {
        let mut svg = String::new();
        self.draw_into(&mut svg, all).map_err(|error| Error::Report(error.to_string()))?;
        Ok(svg)
    }

    fn draw_into(self, svg: &mut String, all: &[Series]) -> Result<(), Box<dyn std::error::Error>> {
        let points = || all.iter().flat_map(|(Series::Line(points) | Series::Dots(points))| points);
        let ([left, right], [bottom, top]) =
            (span(points().map(|point| point.0)), span(points().map(|point| point.1)));
        let area = SVGBackend::with_string(svg, (self.0, self.1)).into_drawing_area();
        let mut builder = ChartBuilder::on(&area);
        let ranges =
            [(left, right), (bottom, top)].map(|(low, high)| f64::from(low)..f64::from(high));
        let [across, up] = ranges;
        let mut chart = builder
            .margin(6)
            .x_label_area_size(20)
            .y_label_area_size(44)
            .build_cartesian_2d(across, up)?;
        chart.configure_mesh().disable_mesh().x_labels(5).y_labels(5).draw()?;
        let widen = |&(x, y): &(f32, f32)| (f64::from(x), f64::from(y));
        let stride = points().count().div_ceil(MOST_DOTS).max(1);
        for (index, series) in all.iter().enumerate() {
            let other =
                HSLColor((index as f64 * HUE_STEP + 0.55).fract(), 0.7, [0.33, 0.55][index % 2]);
            let colour = COLOURS.get(index).map_or(other.to_rgba(), Color::to_rgba);
            match series {
                Series::Line(points) => chart.draw_series(LineSeries::new(
                    points.iter().map(widen),
                    colour.stroke_width(2),
                ))?,
                Series::Dots(points) => {
                    let dots = points.iter().step_by(stride).map(widen);
                    chart
                        .draw_series(dots.map(|at| Circle::new(at, 2, colour.mix(0.5).filled())))?
                }
            };
        }
        Ok(area.present()?)
    }
}

/// The range of the finite values, with a margin.
pub(super) fn span(values: impl Iterator<Item = f32>) -> [f32; 2] {
    let ends = values.filter(|value| value.is_finite()).map(|value| [value; 2]);
    let [low, high] = ends.reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])]).unwrap_or_default();
    let margin = ((high - low) / 20.0).max(1e-6 * high.abs()).max(1e-30);
    [low - margin, high + margin]
}
