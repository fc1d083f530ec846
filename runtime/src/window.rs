//! A part of a canvas that may be too large to make whole.

use crate::{Error, Result, Size};

/// A rectangle of a canvas. Its pixels are those of the whole canvas, bit for bit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    canvas: [usize; 2],
    corner: [usize; 2],
    size: Size,
}

impl Window {
    /// The longest side of a canvas.
    pub const MAX_CANVAS_SIDE: usize = 1_000_000_000;

    /// `canvas` is a width and a height, and `corner` the window's left and top, from 0.
    pub fn new(canvas: [usize; 2], corner: [usize; 2], size: Size) -> Result<Self> {
        let ([width, height], [x, y]) = (canvas, corner);
        if !canvas.iter().all(|side| (1..=Self::MAX_CANVAS_SIDE).contains(side)) {
            return Err(Error::Request(format!(
                "canvas {width}x{height} is out of range: each side must be from 1 to {}",
                Self::MAX_CANVAS_SIDE
            )));
        }
        if x.saturating_add(size.width()) > width || y.saturating_add(size.height()) > height {
            return Err(Error::Request(format!(
                "the window {x},{y},{size} does not lie inside the canvas of {width}x{height}"
            )));
        }
        Ok(Self { canvas, corner, size })
    }

    /// The canvas's width and height.
    pub fn canvas(self) -> [usize; 2] {
        self.canvas
    }

    /// The window's left and top.
    pub fn corner(self) -> [usize; 2] {
        self.corner
    }

    /// The window's size.
    pub fn size(self) -> Size {
        self.size
    }
}
