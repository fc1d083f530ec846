//! Training data, in model units.

mod clustering;
mod exemplar;
mod folder;
mod gaussian;
mod labels;
mod mend;
mod rows;
mod seamless;
mod stack;
mod surface;
mod whitening;

use deepframe_runtime::model::{Map, Units};
use deepframe_runtime::sample::noise::Stream;
use deepframe_runtime::sample::{Bounds, Mixture};
use ndarray::{ArrayD, ArrayViewD, Axis};

pub(crate) use clustering::{PRIOR_ROWS, Patience, Points};
pub use exemplar::Exemplar;
pub use folder::{list_images, read_photos};
pub(crate) use gaussian::{Affine, Gaussian, mixture_of};
pub use labels::Labels;
pub(crate) use rows::refuse_constant_columns;
pub use rows::{NoiseKind, Rows};
pub use stack::Stack;
pub use surface::Surface;
pub(crate) use whitening::{Moments, cholesky};

use crate::Result;

/// Examples to learn from.
pub trait Data: Sync {
    /// What a model's card says of them.
    fn description(&self) -> &Description;

    /// The number of pyramid levels.
    fn levels(&self) -> usize {
        1
    }

    /// Random examples, or crops of a photo's `level`, in a batch of `shape`.
    fn batch(&self, level: usize, shape: &[usize], stream: Stream) -> ArrayD<f32>;

    /// Examples as a chain could hold them, and their reference means.
    fn states(&self, level: usize, shape: &[usize], stream: Stream) -> Result<[ArrayD<f32>; 2]> {
        Ok([self.batch(level, shape, stream), ArrayD::zeros(shape)])
    }

    /// The data as it is, for a report: a batch of `shape`, or fewer if that is all there is.
    fn examples(&self, shape: &[usize], stream: Stream) -> ArrayD<f32> {
        self.batch(self.levels() - 1, shape, stream)
    }

    /// A density that covers the data and is easy to draw from, if there is one.
    fn cover(&self, _kind: NoiseKind) -> Option<Mixture> {
        None
    }
}

/// The data's names, units and extent.
#[derive(Clone, Debug)]
pub struct Description {
    /// A name for each channel or column.
    pub channels: Vec<String>,
    /// The image files that the channels came from, unless they were one of 8 bits with no alpha.
    pub maps: Vec<Map>,
    /// The map to model units.
    pub units: Units,
    /// The shape in which the data came, channels last.
    pub shape: Vec<usize>,
    /// Its range in model units.
    pub range: Bounds,
}

/// How data units become model units.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scaling {
    /// Centred, scaled and decorrelated.
    Whitened,
    /// Centred and scaled. The data's range stays a box, as a uniform reference needs.
    Standardised,
    /// Unchanged.
    Raw,
}

/// The names of an image's channels.
pub(crate) fn channel_names(channels: usize) -> Vec<String> {
    match channels {
        1 => vec!["grey".into()],
        3 => ["red", "green", "blue"].map(String::from).into(),
        _ => (1..=channels).map(|channel| format!("channel{channel}")).collect(),
    }
}

/// The range of a batch of states. A channel that never varies still gets some room.
fn range_of(states: ArrayViewD<'_, f32>) -> Bounds {
    let extremes = states.axis_iter(Axis(1)).map(|plane| {
        let (low, high) =
            plane.fold((f32::MAX, f32::MIN), |(low, high), &x| (x.min(low), x.max(high)));
        if low < high { (low, high) } else { (low - 0.01, high + 0.01) }
    });
    let (low, high) = extremes.unzip();
    Bounds { low, high }
}
