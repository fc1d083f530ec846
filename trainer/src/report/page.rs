//! The HTML of a report.

use html_escape::encode_text;

use super::Verdict;
use super::chart::Series;

const STYLE: &str = "body{font:16px/1.4 sans-serif;max-width:1120px;margin:2em auto;padding:0 1em}\
figure{display:inline-block;margin:0 1em 1em 0;vertical-align:top}figcaption{font-size:14px}\
img{width:512px;max-width:100%;image-rendering:pixelated}.verdict{padding:1em;background:#e6f2e6}.poor{background:#fbdcdc}\
th,td{padding:0 1.5em 0 0;text-align:left}";
pub(super) const LEGEND: &str = "Data in blue, fresh samples in orange.";
/// A curve is averaged down to this many points.
const CURVE_POINTS: usize = 300;

pub(super) fn page(title: &str, summary: &str, verdict: &Verdict, body: &str) -> String {
    let (title, class) = (encode_text(title), if verdict.is_poor { " poor" } else { "" });
    format!(
        "<!doctype html>\n<html lang=\"en\"><meta charset=\"utf-8\"><title>{title}</title><style>{STYLE}</style>\n\
         <h1>{title}</h1><p>Learned {}.</p><p class=\"verdict{class}\">{}</p>\n{body}</html>\n",
        encode_text(summary),
        encode_text(&verdict.text)
    )
}

pub(super) fn section(
    heading: &str,
    note: &str,
    figures: impl IntoIterator<Item = String>,
) -> String {
    format!("<h2>{heading}</h2><p>{note}</p>\n{}", String::from_iter(figures))
}

pub(super) fn figure(markup: &str, caption: &str) -> String {
    format!("<figure>{markup}<figcaption>{}</figcaption></figure>\n", encode_text(caption))
}

pub(super) fn table<const N: usize>(
    heads: [&str; N],
    lines: impl IntoIterator<Item = [String; N]>,
) -> String {
    let line = |tag: &str, cells: [String; N]| {
        format!(
            "<tr>{}</tr>\n",
            cells.map(|cell| format!("<{tag}>{}</{tag}>", encode_text(&cell))).concat()
        )
    };
    let lines: String = lines.into_iter().map(|cells| line("td", cells)).collect();
    format!("<table>{}{lines}</table>\n", line("th", heads.map(String::from)))
}

pub(super) fn curve(points: &[(f32, f32)]) -> Series {
    let mean = |stretch: &[(f32, f32)]| {
        (stretch[0].0, stretch.iter().map(|point| point.1).sum::<f32>() / stretch.len() as f32)
    };
    Series::Line(points.chunks(points.len().div_ceil(CURVE_POINTS).max(1)).map(mean).collect())
}
