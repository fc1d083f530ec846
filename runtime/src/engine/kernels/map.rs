//! Reads and writes one image's map in any layout, as channels-last pixels.

use std::ops::Range;

use half::f16;
use half::slice::HalfFloatSliceExt;

use super::aligned::Aligned;

/// How a tensor holds its maps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Layout {
    /// `[N, C, H, W]` f32, as the ONNX graph has it.
    Planes,
    /// `[N, H, W, C]` f32.
    Pixels,
    /// `[N, H, W, C]` f16.
    HalfPixels,
}

/// A map's values, borrowed as `F` if they are f32 and as `H` if they are f16.
#[derive(Debug)]
pub(super) enum Values<F, H> {
    Planes(F),
    Pixels(F),
    HalfPixels(H),
}

#[derive(Debug)]
pub(super) struct Map<F, H> {
    pub values: Values<F, H>,
    pub channels: usize,
    /// Height and width.
    pub sides: [usize; 2],
}

pub(super) type MapRef<'a> = Map<&'a [f32], &'a [f16]>;
pub(super) type MapMut<'a> = Map<&'a mut [f32], &'a mut [f16]>;

impl MapRef<'_> {
    /// Some rows and columns as channels-last f32, and the values from one row to the next.
    /// The last pixel can be read in whole vectors of `lanes`.
    #[inline(always)]
    pub fn window<'s>(
        &'s self,
        [rows, columns]: [Range<isize>; 2],
        periodic: bool,
        lanes: usize,
        buffer: &'s mut Aligned,
    ) -> (&'s [f32], usize) {
        let [height, width] = self.sides.map(|side| side as isize);
        let is_inside =
            rows.start >= 0 && rows.end <= height && columns.start >= 0 && columns.end <= width;
        if let Values::Pixels(values) = self.values
            && is_inside
            && self.channels.is_multiple_of(lanes)
        {
            let first = (rows.start * width + columns.start) as usize * self.channels;
            return (&values[first..], self.sides[1] * self.channels);
        }
        let pitch = columns.len() * self.channels;
        let window = buffer.resized(rows.len() * pitch + lanes);
        let (pixels, slack) = window.split_at_mut(rows.len() * pitch);
        slack.fill(0.0);
        for (y, row) in rows.zip(pixels.chunks_exact_mut(pitch)) {
            self.read_padded(y, columns.start, periodic, row);
        }
        (window, pitch)
    }

    /// Fills `pixels` from row `y`, starting at column `x`.
    #[inline(always)]
    fn read(&self, y: usize, x: usize, pixels: &mut [f32]) {
        let (channels, first) = (self.channels, y * self.sides[1] + x);
        let run = first * channels..first * channels + pixels.len();
        match self.values {
            Values::Pixels(values) => pixels.copy_from_slice(&values[run]),
            Values::HalfPixels(values) => values[run].convert_to_f32_slice(pixels),
            Values::Planes(values) => {
                for (channel, plane) in
                    values.chunks_exact(self.sides[0] * self.sides[1]).enumerate()
                {
                    for (pixel, &value) in pixels.chunks_exact_mut(channels).zip(&plane[first..]) {
                        pixel[channel] = value;
                    }
                }
            }
        }
    }

    /// As [`read`](Self::read), but outside the map it wraps around or gives zeros.
    #[inline(always)]
    fn read_padded(&self, y: isize, mut x: isize, periodic: bool, mut pixels: &mut [f32]) {
        let [height, width] = self.sides.map(|side| side as isize);
        while !pixels.is_empty() {
            let (row, column) = (y.rem_euclid(height), x.rem_euclid(width));
            let count = pixels.len().min((width - column) as usize * self.channels);
            let (piece, rest) = pixels.split_at_mut(count);
            if periodic || (row, column) == (y, x) {
                self.read(row as usize, column as usize, piece);
            } else {
                piece.fill(0.0);
            }
            (pixels, x) = (rest, x + width - column);
        }
    }
}

impl MapMut<'_> {
    /// Stores `pixels` in row `y`, starting at column `x`.
    #[inline(always)]
    pub fn write(&mut self, y: usize, x: usize, pixels: &[f32]) {
        let (channels, first) = (self.channels, y * self.sides[1] + x);
        let run = first * channels..first * channels + pixels.len();
        match &mut self.values {
            Values::Pixels(values) => values[run].copy_from_slice(pixels),
            Values::HalfPixels(values) => values[run].convert_from_f32_slice(pixels),
            Values::Planes(values) => {
                for (channel, plane) in
                    values.chunks_exact_mut(self.sides[0] * self.sides[1]).enumerate()
                {
                    for (pixel, value) in pixels.chunks_exact(channels).zip(&mut plane[first..]) {
                        *value = pixel[channel];
                    }
                }
            }
        }
    }
}
