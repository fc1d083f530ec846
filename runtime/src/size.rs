//! Image sizes and their limits.

use std::fmt;
use std::str::FromStr;

use crate::{Error, Result};

/// A width and a height, each from 1 to [`Size::MAX_SIDE`]. Parses from and prints as `WxH`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size {
    width: usize,
    height: usize,
}

impl Size {
    /// The longest side of any image that is read or made.
    pub const MAX_SIDE: usize = 16_384;

    /// Checks the sides against the limits.
    pub fn new(width: usize, height: usize) -> Result<Self> {
        if [width, height].iter().all(|side| (1..=Self::MAX_SIDE).contains(side)) {
            Ok(Self { width, height })
        } else {
            Err(Error::Request(format!(
                "size {width}x{height} is out of range: each side must be from 1 to {}",
                Self::MAX_SIDE
            )))
        }
    }

    /// Pixels across.
    pub fn width(self) -> usize {
        self.width
    }

    /// Pixels down.
    pub fn height(self) -> usize {
        self.height
    }

    /// The nearest smaller and larger sizes whose sides are multiples of `period`.
    /// It is just this size when its sides already are.
    pub fn nearest_multiples(self, period: usize) -> Vec<Self> {
        let down = |side: usize| (side / period).max(1) * period;
        let up = |side: usize| side.next_multiple_of(period);
        let below = Self::new(down(self.width), down(self.height));
        let above = Self::new(up(self.width), up(self.height));
        let mut sizes: Vec<Self> = [below, above].into_iter().flatten().collect();
        sizes.dedup();
        sizes
    }
}

impl Default for Size {
    fn default() -> Self {
        Self { width: 512, height: 512 }
    }
}

impl FromStr for Size {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let [width, height] = parse_sides(text)?;
        Self::new(width, height)
    }
}

/// The width and height in `WxH`, whatever their range.
pub(crate) fn parse_sides(text: &str) -> Result<[usize; 2]> {
    let sides = text.split_once(['x', 'X', '×']);
    match sides.map(|(width, height)| (width.trim().parse(), height.trim().parse())) {
        Some((Ok(width), Ok(height))) => Ok([width, height]),
        _ => Err(Error::Request(format!(
            "expected WIDTHxHEIGHT with sides from 1 to {}, such as 1024x512",
            Size::MAX_SIDE
        ))),
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}", self.width, self.height)
    }
}
