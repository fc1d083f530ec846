//! Batches of images as one picture.

use std::io::Cursor;

use base64::prelude::{BASE64_STANDARD, Engine};
use image::{ImageFormat, Rgb, RgbImage};
use ndarray::{Array3, ArrayD, ArrayView3, ArrayViewD, Axis, s};

use crate::{Error, Result};

const MOST_IMAGES: usize = 64;

/// The first images of `[N, H, W, C]` in a grid, with white lines between them.
pub(super) fn sheet(images: ArrayViewD<'_, f32>) -> Array3<f32> {
    let [count, height, width, channels] = [0, 1, 2, 3].map(|axis| images.shape()[axis]);
    let count = count.min(MOST_IMAGES);
    let across = (count as f32).sqrt().ceil() as usize;
    let mut sheet = Array3::ones((
        count.div_ceil(across) * (height + 1) - 1,
        across * (width + 1) - 1,
        channels,
    ));
    for (index, image) in images.outer_iter().take(count).enumerate() {
        let (top, left) = (index / across * (height + 1), index % across * (width + 1));
        sheet.slice_mut(s![top..top + height, left..left + width, ..]).assign(&image);
    }
    sheet
}

/// `[F, C, h, w]` weights as a sheet.
pub(super) fn filters(weights: &ArrayD<f32>) -> Array3<f32> {
    let mut images = weights.clone().permuted_axes(vec![0, 2, 3, 1]);
    for mut filter in images.axis_iter_mut(Axis(0)) {
        let largest = filter.fold(f32::MIN_POSITIVE, |most, weight| most.max(weight.abs()));
        filter.mapv_inplace(|weight| 0.5 + weight / largest / 2.0);
    }
    sheet(images.view())
}

/// An `img` element that holds `[H, W, C]` pixels. Unless they are colours, the first channel shows.
pub(super) fn tag(pixels: ArrayView3<'_, f32>) -> Result<String> {
    let (height, width, channels) = pixels.dim();
    let colour = |x: u32, y: u32| {
        Rgb([0, 1, 2].map(|channel| {
            (255.0 * pixels[[y as usize, x as usize, if channels == 3 { channel } else { 0 }]]
                + 0.5) as u8
        }))
    };
    let mut png = Cursor::new(Vec::new());
    let image = RgbImage::from_fn(width as u32, height as u32, colour);
    image.write_to(&mut png, ImageFormat::Png).map_err(|error| Error::Report(error.to_string()))?;
    Ok(format!(
        "<img alt=\"\" src=\"data:image/png;base64,{}\">",
        BASE64_STANDARD.encode(png.get_ref())
    ))
}
