//! Aligned images of one size. They stay as they were stored, and only batches become floats.

use deepframe_runtime::Size;
use deepframe_runtime::io::StoredArray;
use deepframe_runtime::model::Units;
use deepframe_runtime::sample::noise::Stream;
use ndarray::{Array2, Array3, ArrayD, Axis, Ix3, Zip, stack};

use super::{Data, Description, Scaling, channel_names, range_of};
use crate::{Error, Result};

const LONGEST_SIDE: usize = 256;
const MOST_CHANNELS: usize = 16;

/// Images, with the units in which they differ from their mean by 1.
#[derive(Debug)]
pub struct Stack {
    images: StoredArray,
    description: Description,
    /// `[1, C, H, W]` in model units.
    mean_image: ArrayD<f32>,
}

impl Stack {
    /// Prepares `[N, H, W]` or `[N, H, W, C]` pixels, which were shrunk from any `original` size.
    pub fn new(images: StoredArray, original: Option<Size>, scaling: Scaling) -> Result<Self> {
        let (count, height, width, channels) = match *images.shape() {
            [count, height, width] => (count, height, width, 1),
            [count, height, width, channels @ 1..=MOST_CHANNELS] => {
                (count, height, width, channels)
            }
            ref shape => {
                return Err(Error::Data(format!(
                    "expected images as [N, H, W], or [N, H, W, C] with at most {MOST_CHANNELS} channels, found {shape:?}"
                )));
            }
        };
        Self::check_sides(height, width)?;
        let shape = (height, width, channels);
        let (mut mean, mut squares) = (Array3::<f64>::zeros(shape), 0.0);
        let (mut least, mut most) =
            (Array3::from_elem(shape, f32::MAX), Array3::from_elem(shape, f32::MIN));
        for index in 0..count {
            Zip::from(&image(&images, index))
                .and(&mut mean)
                .and(&mut least)
                .and(&mut most)
                .for_each(|&value, mean, least, most| {
                    let before = f64::from(value) - *mean;
                    *mean += before / (index + 1) as f64;
                    squares += before * (f64::from(value) - *mean);
                    (*least, *most) = (value.min(*least), value.max(*most));
                });
        }
        if least == most {
            return Err(Error::Data("expected at least two images that differ".into()));
        }
        let deviation = (squares / (count * mean.len()) as f64).sqrt() as f32;
        let mean = mean.mapv(|value| value as f32);
        let offset = mean.axis_iter(Axis(2)).filter_map(|plane| plane.mean()).collect();
        let diagonal = |scale: f32| {
            (Array2::eye(channels) * scale).outer_iter().map(|row| row.to_vec()).collect()
        };
        let units = match scaling {
            Scaling::Raw => Units::identity(channels),
            _ => Units {
                offset,
                to_model: diagonal(deviation.recip()),
                to_data: diagonal(deviation),
            },
        };
        let original = original.unwrap_or(Size::new(width, height)?);
        let description = Description {
            maps: Vec::new(),
            channels: channel_names(channels),
            shape: vec![count, original.height(), original.width(), channels],
            range: range_of(units.encode(stack![Axis(0), least, most].into_dyn().view())?.view()),
            units,
        };
        let mean_image = description.units.encode(mean.insert_axis(Axis(0)).into_dyn().view())?;
        Ok(Self { images, description, mean_image })
    }

    /// Channels, height and width.
    pub fn item_shape(&self) -> [usize; 3] {
        [1, 2, 3].map(|axis| self.mean_image.shape()[axis])
    }

    /// `[1, C, H, W]` in model units.
    pub fn mean_image(&self) -> &ArrayD<f32> {
        &self.mean_image
    }

    /// Whether the images are grey, with a quarter of their pixels at the ends of their range.
    pub fn is_cut_out(&self) -> bool {
        let (range, [_, height, width]) = (&self.description.range, self.item_shape());
        let (&[low], &[high]) = (&range.low[..], &range.high[..]) else { return false };
        let pixels = self.batch(0, &[64, 1, height, width], Stream::new(0));
        let at_end = pixels.iter().filter(|&&x| (x - low).min(high - x) < 0.01 * (high - low));
        4 * at_end.count() >= pixels.len()
    }

    pub(super) fn check_sides(height: usize, width: usize) -> Result<()> {
        if height.max(width) > LONGEST_SIDE {
            return Err(Error::Data(format!(
                "{width}x{height} is past the limit of {LONGEST_SIDE} pixels a side for aligned images"
            )));
        }
        Ok(())
    }
}

fn image(images: &StoredArray, index: usize) -> Array3<f32> {
    let pixels = images.pixels(index..=index).index_axis_move(Axis(0), 0);
    let pixels = if pixels.ndim() == 2 { pixels.insert_axis(Axis(2)) } else { pixels };
    pixels.into_dimensionality::<Ix3>().expect("`new` checked the rank")
}

impl Data for Stack {
    fn description(&self) -> &Description {
        &self.description
    }

    fn batch(&self, _: usize, shape: &[usize], stream: Stream) -> ArrayD<f32> {
        let count = self.images.shape()[0];
        let mut pixels = ndarray::Array4::zeros((shape[0], shape[2], shape[3], shape[1]));
        for (item, mut slot) in pixels.outer_iter_mut().enumerate() {
            // A batch goes through a small set evenly, so that no image is favoured by chance.
            let index = if count <= 2 * shape[0] {
                (stream.below(0, count) + item) % count
            } else {
                stream.below(item as u64, count)
            };
            slot.assign(&image(&self.images, index));
        }
        self.description.units.encode(pixels.into_dyn().view()).expect("a batch fits in memory")
    }
}
