//! Reads and writes a batch of maps in any layout, as channels-last pixels.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::Range;

use half::f16;

use super::ahead::Area;
use super::aligned::Aligned;
use super::cells::Pitch;
use super::halves;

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

/// A batch of maps. A batch of rows `[N, D]` is one map of 1 × N pixels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Shape {
    pub images: usize,
    pub channels: usize,
    /// Height and width.
    pub sides: [usize; 2],
}

impl Shape {
    pub fn length(self) -> usize {
        self.images * self.channels * self.pixels()
    }

    fn pixels(self) -> usize {
        self.sides[0] * self.sides[1]
    }

    /// Where a pixel starts in a channels-last map.
    fn pixel(self, [image, y, x]: [usize; 3]) -> usize {
        (image * self.pixels() + y * self.sides[1] + x) * self.channels
    }

    /// What a rectangle covers of one channels-last image.
    fn area<T>(
        self,
        values: *const T,
        image: usize,
        [rows, columns]: &[Range<usize>; 2],
    ) -> Option<Area> {
        let height = rows.end.min(self.sides[0]).saturating_sub(rows.start);
        let width = columns.end.min(self.sides[1]).saturating_sub(columns.start);
        (image < self.images && height * width > 0).then(|| Area {
            start: values.wrapping_add(self.pixel([image, rows.start, columns.start])).cast(),
            length: width * self.channels * size_of::<T>(),
            pitch: self.pixel([0, 1, 0]) * size_of::<T>(),
            rows: height,
        })
    }

    /// Where a pixel is in one of the planes.
    fn in_plane(self, [image, y, x]: [usize; 3], channel: usize) -> usize {
        (image * self.channels + channel) * self.pixels() + y * self.sides[1] + x
    }
}

/// A map's values, held as `F` if they are f32 and as `H` if they are f16.
#[derive(Clone, Copy, Debug)]
pub(super) enum Values<F, H> {
    Planes(F),
    Pixels(F),
    HalfPixels(H),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Map<'a> {
    pub values: Values<&'a [f32], &'a [f16]>,
    pub shape: Shape,
}

impl Map<'_> {
    /// Some images' rows and columns as channels-last f32. The last pixel of each row can be read
    /// in whole vectors of `lanes`.
    #[inline(always)]
    pub fn window<'s>(
        &'s self,
        images: Range<usize>,
        [rows, columns]: [Range<isize>; 2],
        periodic: bool,
        lanes: usize,
        buffer: &'s mut Aligned,
    ) -> (&'s [f32], Pitch) {
        let (shape, [height, width]) = (self.shape, self.shape.sides.map(|side| side as isize));
        let is_inside =
            rows.start >= 0 && rows.end <= height && columns.start >= 0 && columns.end <= width;
        if let Values::Pixels(values) = self.values
            && is_inside
            && shape.channels.is_multiple_of(lanes)
        {
            let first = shape.pixel([images.start, rows.start as usize, columns.start as usize]);
            return (
                &values[first..],
                Pitch { image: shape.pixel([1, 0, 0]), row: shape.pixel([0, 1, 0]) },
            );
        }
        let row = columns.len() * shape.channels;
        let slack = if shape.channels.is_multiple_of(lanes) { 0 } else { lanes };
        let pitch = Pitch { image: rows.len() * row + slack, row };
        let window = buffer.resized(images.len() * pitch.image);
        for (image, part) in images.zip(window.chunks_exact_mut(pitch.image)) {
            let (pixels, slack) = part.split_at_mut(rows.len() * row);
            slack.fill(0.0);
            for (y, row) in rows.clone().zip(pixels.chunks_exact_mut(row)) {
                self.read_padded(image, y, columns.start, periodic, row);
            }
        }
        (window, pitch)
    }

    /// The memory of a rectangle of one image, unless it is spread over planes.
    pub fn area(&self, image: usize, rectangle: &[Range<usize>; 2]) -> Option<Area> {
        match self.values {
            Values::Planes(_) => None,
            Values::Pixels(values) => self.shape.area(values.as_ptr(), image, rectangle),
            Values::HalfPixels(values) => self.shape.area(values.as_ptr(), image, rectangle),
        }
    }

    /// `length` values of one row, from the pixel `at`.
    #[inline(always)]
    pub fn run<'s>(&'s self, at: [usize; 3], length: usize, buffer: &'s mut Aligned) -> &'s [f32] {
        if let Values::Pixels(values) = self.values {
            return &values[self.shape.pixel(at)..][..length];
        }
        let pixels = buffer.resized(length);
        self.read(at, pixels);
        pixels
    }

    #[inline(always)]
    fn read(&self, at: [usize; 3], pixels: &mut [f32]) {
        let (shape, length) = (self.shape, pixels.len());
        match self.values {
            Values::Pixels(values) => pixels.copy_from_slice(&values[shape.pixel(at)..][..length]),
            Values::HalfPixels(values) => {
                halves::widen(&values[shape.pixel(at)..][..length], pixels)
            }
            // A count of channels that is known to the compiler lets it shuffle whole vectors.
            Values::Planes(values) if shape.channels == 3 => {
                let [a, b, c] =
                    [0, 1, 2].map(|channel| &values[shape.in_plane(at, channel)..][..length / 3]);
                for (pixel, ((a, b), c)) in
                    pixels.as_chunks_mut().0.iter_mut().zip(a.iter().zip(b).zip(c))
                {
                    *pixel = [*a, *b, *c];
                }
            }
            Values::Planes(values) => {
                for channel in 0..shape.channels {
                    let plane = &values[shape.in_plane(at, channel)..];
                    for (pixel, &value) in pixels.chunks_exact_mut(shape.channels).zip(plane) {
                        pixel[channel] = value;
                    }
                }
            }
        }
    }

    /// As [`read`](Self::read), but outside the map it wraps around or gives zeros.
    #[inline(always)]
    fn read_padded(
        &self,
        image: usize,
        y: isize,
        mut x: isize,
        periodic: bool,
        mut pixels: &mut [f32],
    ) {
        let [height, width] = self.shape.sides.map(|side| side as isize);
        while !pixels.is_empty() {
            let (row, column) = (y.rem_euclid(height), x.rem_euclid(width));
            let count = pixels.len().min((width - column) as usize * self.shape.channels);
            let (piece, rest) = pixels.split_at_mut(count);
            if periodic || (row, column) == (y, x) {
                self.read([image, row as usize, column as usize], piece);
            } else {
                piece.fill(0.0);
            }
            (pixels, x) = (rest, x + width - column);
        }
    }
}

/// A map that several threads write, each its own pixels.
#[derive(Debug)]
pub(super) struct Target<'a> {
    values: Values<*mut f32, *mut f16>,
    shape: Shape,
    borrowed: PhantomData<&'a mut [f32]>,
}

// SAFETY: it borrows its values exclusively, and every write is `unsafe` and asks for its own pixels.
unsafe impl Sync for Target<'_> {}

impl<'a> Target<'a> {
    pub fn new(values: Values<&'a mut [f32], &'a mut [f16]>, shape: Shape) -> Self {
        let whole = ..shape.length();
        let values = match values {
            Values::Planes(values) => Values::Planes(values[whole].as_mut_ptr()),
            Values::Pixels(values) => Values::Pixels(values[whole].as_mut_ptr()),
            Values::HalfPixels(values) => Values::HalfPixels(values[whole].as_mut_ptr()),
        };
        Self { values, shape, borrowed: PhantomData }
    }

    /// As [`Map::area`].
    pub fn area(&self, image: usize, rectangle: &[Range<usize>; 2]) -> Option<Area> {
        match self.values {
            Values::Planes(_) => None,
            Values::Pixels(values) => self.shape.area(values.cast_const(), image, rectangle),
            Values::HalfPixels(values) => self.shape.area(values.cast_const(), image, rectangle),
        }
    }

    /// Room for `count` pixels of one row, from `at`. Then [`finish`](Self::finish) stores them.
    ///
    /// # Safety
    /// Nothing else uses those pixels until then.
    #[inline(always)]
    pub unsafe fn begin<'s>(
        &'s self,
        at: [usize; 3],
        count: usize,
        buffer: &'s mut Aligned,
    ) -> &'s mut [f32] {
        let (shape, length) = (self.shape, count * self.shape.channels);
        self.check(at, count);
        match self.values {
            // SAFETY: the run is inside the map, and the caller vouches that it is theirs.
            Values::Pixels(values) => unsafe {
                std::slice::from_raw_parts_mut(values.add(shape.pixel(at)), length)
            },
            _ => buffer.resized(length),
        }
    }

    /// # Safety
    /// As for [`begin`](Self::begin).
    #[inline(always)]
    pub unsafe fn finish(&self, at: [usize; 3], count: usize, buffer: &Aligned) {
        let (shape, pixels) = (self.shape, buffer.values());
        self.check(at, count);
        // SAFETY: as in `begin`.
        unsafe {
            match self.values {
                Values::Pixels(_) => (),
                Values::HalfPixels(values) => {
                    let length = count * shape.channels;
                    halves::round(
                        pixels,
                        std::slice::from_raw_parts_mut(values.add(shape.pixel(at)), length),
                    );
                }
                Values::Planes(values) => {
                    let plane = |channel| {
                        std::slice::from_raw_parts_mut(
                            values.add(shape.in_plane(at, channel)),
                            count,
                        )
                    };
                    if shape.channels == 3 {
                        let planes = plane(0).iter_mut().zip(plane(1)).zip(plane(2));
                        for (((a, b), c), pixel) in planes.zip(pixels.as_chunks().0) {
                            [*a, *b, *c] = *pixel;
                        }
                        return;
                    }
                    for channel in 0..shape.channels {
                        for (value, pixel) in
                            plane(channel).iter_mut().zip(pixels.chunks_exact(shape.channels))
                        {
                            *value = pixel[channel];
                        }
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn check(&self, [image, y, x]: [usize; 3], count: usize) {
        assert!(
            image < self.shape.images
                && y < self.shape.sides[0]
                && x + count <= self.shape.sides[1]
        );
    }
}
