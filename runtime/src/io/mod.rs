//! Images, arrays and tables on disk, told by their content on reading and extension on writing.

mod array;
mod image;
mod input;
mod maps;
mod output;
mod rows;
mod samples;
mod table;

pub use self::image::{Image, read_image, resized};
pub use array::StoredArray;
pub use input::{FileKind, read_data};
pub use maps::{SampleFiles, with_suffix};
pub use output::OutputFile;
pub use rows::RowFile;
pub use samples::DataFile;
pub use table::{Spelled, Table, TableFile};
