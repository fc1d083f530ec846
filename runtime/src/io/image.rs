//! Image files as `[H, W, C]` arrays in 0..1.

use std::fs::File;
use std::io::{BufReader, Seek, Write};
use std::path::Path;

use image::{
    DynamicImage, ExtendedColorType, ImageBuffer, ImageDecoder, ImageError, ImageFormat,
    ImageReader, Limits, Luma, imageops,
};
use ndarray::{Array2, Array3, ArrayView3, Axis, s};

use super::output::Failure;
use crate::model::Map;
use crate::{Error, Result, Size};

pub(super) const EXTENSIONS: &str = "its extension must be png, jpg, tif, bmp, webp or npy";

/// A decoded image, turned upright.
#[derive(Clone, Debug)]
pub struct Image {
    /// `[H, W, C]` in 0..1. C is 1 if every pixel is grey, however it was stored, and else 3.
    pub pixels: Array3<f32>,
    /// `[H, W]` in 0..1, unless every pixel is opaque.
    pub alpha: Option<Array2<f32>>,
    /// 8, or 16 if it was stored with more than 8.
    pub bits: u8,
}

impl Image {
    /// Its pixels in a map's channels: grey is repeated, and a missing alpha is opaque.
    /// `None` if it is in colour and the map is grey.
    pub fn as_map(&self, map: &Map) -> Option<Array3<f32>> {
        let (height, width, _) = self.pixels.dim();
        let colours = self.pixels.broadcast((height, width, map.colours()))?;
        let mut pixels = Array3::ones((height, width, map.channels));
        pixels.slice_mut(s![.., .., ..map.colours()]).assign(&colours);
        if let Some(alpha) = self.alpha.as_ref().filter(|_| map.has_alpha()) {
            pixels.slice_mut(s![.., .., -1]).assign(alpha);
        }
        Some(pixels)
    }
}

/// Reads a PNG, JPEG, TIFF, BMP or WebP file, whatever its extension says.
pub fn read_image(path: &Path) -> Result<Image> {
    decode(path).map_err(|error| Error::read(path, error))
}

fn decode(path: &Path) -> Result<Image, Failure> {
    let reader = ImageReader::new(BufReader::new(File::open(path)?)).with_guessed_format()?;
    let format = reader.format().ok_or("not a PNG, JPEG, TIFF, BMP or WebP image")?;
    let damaged = |error: ImageError| match error {
        ImageError::Unsupported(_) => {
            format!("this kind of image must be saved as PNG first: {error}")
        }
        _ => format!("damaged image: {error}"),
    };
    let mut decoder = reader.into_decoder().map_err(damaged)?;
    let (width, height) = decoder.dimensions();
    Size::new(width as usize, height as usize)?;
    // The library's usual room stays for metadata, beside the pixels and one stored copy of them.
    let mut limits = Limits::default();
    limits.max_alloc = limits.max_alloc.map(|usual| usual + 2 * decoder.total_bytes());
    decoder.set_limits(limits).map_err(damaged)?;
    if format == ImageFormat::Jpeg && !has_jpeg_end(&std::fs::read(path)?) {
        return Err("damaged image: the JPEG data is cut short".into());
    }
    let orientation = decoder.orientation().map_err(damaged)?;
    let mut image = DynamicImage::from_decoder(decoder).map_err(damaged)?;
    image.apply_orientation(orientation);

    let bits = if image.color().bytes_per_pixel() > image.color().channel_count() { 16 } else { 8 };
    let shape = (image.height() as usize, image.width() as usize, 4);
    let rgba = Array3::from_shape_vec(shape, image.into_rgba16().into_raw())?;
    let is_grey = rgba.rows().into_iter().all(|pixel| pixel[0] == pixel[1] && pixel[0] == pixel[2]);
    let colours = rgba.slice(s![.., .., ..if is_grey { 1 } else { 3 }]);
    let (alpha, unit) =
        (rgba.slice(s![.., .., 3]), |value: u16| f32::from(value) / f32::from(u16::MAX));
    let alpha = alpha.iter().any(|&alpha| alpha != u16::MAX).then(|| alpha.mapv(unit));
    Ok(Image { pixels: colours.mapv(unit), alpha, bits })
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

pub(super) fn holds_16_bits(format: ImageFormat) -> bool {
    matches!(format, ImageFormat::Png | ImageFormat::Tiff)
}

/// Writes `bits` a value, or 8 if the format holds no more.
pub(super) fn write(
    writer: &mut (impl Write + Seek),
    pixels: ArrayView3<'_, f32>,
    format: ImageFormat,
    bits: u8,
) -> Result<(), Failure> {
    use ExtendedColorType::{L8, L16, La8, La16, Rgb8, Rgb16, Rgba8, Rgba16};
    let (height, width, channels) = pixels.dim();
    if channels == 2 && format != ImageFormat::Png {
        return write(writer, pixels.select(Axis(2), &[0, 0, 0, 1]).view(), format, bits);
    }
    // The casts saturate, which clips to 0..1.
    let (kinds, bytes): (_, Vec<u8>) = if bits == 16 && holds_16_bits(format) {
        let words = pixels.iter().map(|value| (value * 65_535.0 + 0.5) as u16);
        ([L16, La16, Rgb16, Rgba16], words.flat_map(u16::to_ne_bytes).collect())
    } else {
        ([L8, La8, Rgb8, Rgba8], pixels.iter().map(|value| (value * 255.0 + 0.5) as u8).collect())
    };
    let kind = kinds
        .get(channels.wrapping_sub(1))
        .ok_or_else(|| format!("an image cannot hold {channels} channels"))?;
    Ok(image::write_buffer_with_format(writer, &bytes, width as u32, height as u32, *kind, format)?)
}
