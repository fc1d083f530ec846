//! Embeds the sampler with no optional feature: writes a 256x256 sample as a PGM or PPM picture.
//!
//! `cargo run --release --example embed -- models/bricks.onnx > bricks.ppm`

use std::error::Error;
use std::io::{Write, stdout};

use deepframe_runtime::{Model, Options, Sampler, Size, Synthesis};

fn main() -> Result<(), Box<dyn Error>> {
    let model = Model::load(std::env::args().nth(1).ok_or("usage: embed MODEL.onnx")?)?;
    let sampler = Sampler::new(&model, Options::default())?;
    let request = Synthesis { size: Some(Size::new(256, 256)?), seed: 1, ..Synthesis::default() };
    // [1, height, width, channels], in 0..1.
    let image = sampler.synthesize::<f32>(&request)?;

    let kind = if image.shape()[3] == 1 { "P5" } else { "P6" };
    let bytes: Vec<u8> = image.iter().map(|value| (value * 255.0).round() as u8).collect();
    writeln!(stdout(), "{kind} 256 256 255")?;
    Ok(stdout().write_all(&bytes)?)
}
