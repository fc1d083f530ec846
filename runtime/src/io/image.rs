//! Image files as `[H, W, C]` arrays in 0..1.

use std::fs::File;
use std::io::{BufReader, Seek, Write};
use std::path::Path;

use image::{
    DynamicImage, ExtendedColorType, ImageBuffer, ImageDecoder, ImageError, ImageFormat,
    ImageReader, Luma, imageops,
};
use ndarray::{Array3, ArrayView3, s};

use super::output::Failure;
use crate::{Error, Result, Size};

/// A decoded image, turned upright.
#[derive(Clone, Debug)]
pub struct Image {
    /// `[H, W, C]` in 0..1. C is 1 if every pixel is grey, however it was stored, and else 3.
    pub pixels: Array3<f32>,
    /// Whether some pixel was not opaque. The alpha channel itself is dropped.
    pub had_transparency: bool,
}

/// Reads a PNG, JPEG, TIFF, BMP or WebP file, whatever its extension says.
pub fn read_image(path: &Path) -> Result<Image> {
    decode(path).map_err(|error| Error::read(path, error))
}

fn decode(path: &Path) -> Result<Image, Failure> {
    let mut reader = ImageReader::new(BufReader::new(File::open(path)?)).with_guessed_format()?;
    let format = reader.format().ok_or("not a PNG, JPEG, TIFF, BMP or WebP image")?;
    // The limit on sides stands in for the library's lower one on bytes.
    reader.no_limits();
    let damaged = |error: ImageError| format!("damaged or unsupported image: {error}");
    let mut decoder = reader.into_decoder().map_err(damaged)?;
    let (width, height) = decoder.dimensions();
    Size::new(width as usize, height as usize)?;
    if format == ImageFormat::Jpeg && !has_jpeg_end(&std::fs::read(path)?) {
        return Err("damaged image: the JPEG data is cut short".into());
    }
    let orientation = decoder.orientation().map_err(damaged)?;
    let mut image = DynamicImage::from_decoder(decoder).map_err(damaged)?;
    image.apply_orientation(orientation);

    let shape = (image.height() as usize, image.width() as usize, 4);
    let rgba = Array3::from_shape_vec(shape, image.into_rgba16().into_raw())?;
    let is_grey = rgba.rows().into_iter().all(|pixel| pixel[0] == pixel[1] && pixel[0] == pixel[2]);
    let colours = rgba.slice(s![.., .., ..if is_grey { 1 } else { 3 }]);
    Ok(Image {
        pixels: colours.mapv(|value| f32::from(value) / f32::from(u16::MAX)),
        had_transparency: rgba.slice(s![.., .., 3]).iter().any(|&alpha| alpha != u16::MAX),
    })
}

/// `[H, W, C]` pixels in 0..1, filtered to another size.
pub fn resized(pixels: Array3<f32>, size: Size) -> Array3<f32> {
    let (height, width, channels) = pixels.dim();
    if (height, width) == (size.height(), size.width()) {
        return pixels;
    }
    let [across, down] = [size.width() as u32, size.height() as u32];
    let resize = |channel: usize| {
        let value = |x: u32, y: u32| Luma([pixels[[y as usize, x as usize, channel]]]);
        imageops::resize(
            &ImageBuffer::from_fn(width as u32, height as u32, value),
            across,
            down,
            imageops::CatmullRom,
        )
    };
    let planes: Vec<_> = (0..channels).map(resize).collect();
    Array3::from_shape_fn((size.height(), size.width(), channels), |(y, x, channel)| {
        planes[channel][(x as u32, y as u32)][0]
    })
}

/// The decoder fills what a cut JPEG lacks with grey, which would be learned as texture.
fn has_jpeg_end(mut bytes: &[u8]) -> bool {
    const START_OF_IMAGE: u8 = 0xD8;
    const START_OF_SCAN: u8 = 0xDA;
    const END_OF_IMAGE: [u8; 2] = [0xFF, 0xD9];
    // Segments before the scan are skipped whole, as a thumbnail in one has an end of its own.
    loop {
        let skip = match *bytes {
            [0xFF, START_OF_SCAN, ..] => return bytes.windows(2).any(|pair| pair == END_OF_IMAGE),
            [0xFF, 0 | 0xFF | START_OF_IMAGE, ..] => 1,
            [0xFF, _, high, low, ..] => 2 + usize::from(u16::from_be_bytes([high, low])),
            [_, ..] => 1,
            [] => return false,
        };
        bytes = bytes.get(skip..).unwrap_or_default();
    }
}

pub(super) fn format_of(path: &Path) -> Option<ImageFormat> {
    ImageFormat::from_path(path).ok().filter(ImageFormat::writing_enabled)
}

pub(super) fn write(
    writer: &mut (impl Write + Seek),
    pixels: ArrayView3<'_, f32>,
    format: ImageFormat,
) -> Result<(), Failure> {
    let (height, width, channels) = pixels.dim();
    let colour = match channels {
        1 => ExtendedColorType::L8,
        3 => ExtendedColorType::Rgb8,
        _ => return Err(format!("an image cannot hold {channels} channels").into()),
    };
    // The cast saturates, which clips to 0..1.
    let bytes: Vec<u8> = pixels.iter().map(|value| (value * 255.0 + 0.5) as u8).collect();
    Ok(image::write_buffer_with_format(
        writer,
        &bytes,
        width as u32,
        height as u32,
        colour,
        format,
    )?)
}
