//! Image files as one stack.

use std::fs;
use std::path::{Path, PathBuf};

use deepframe_runtime::io::{FileKind, StoredArray, read_image, resized};
use deepframe_runtime::{Error as RuntimeError, Size};
use ndarray::{Array3, Array4, s};
use rayon::prelude::*;

use crate::{Error, Result};

/// Training time grows with the pixels, and ten photos hold little detail to learn past this.
const LONGEST_SIDE: usize = 64;
/// Photos are decoded this many at a time, so that only the stack itself grows with their number.
const AT_ONCE: usize = 256;

/// The images in a folder, in the order of their names. `notify` is told of what is left out.
pub fn list_images(folder: &Path, notify: &dyn Fn(&str)) -> Result<Vec<PathBuf>> {
    let failed = |error: std::io::Error| RuntimeError::Read {
        path: folder.into(),
        reason: error.to_string(),
    };
    let entries =
        fs::read_dir(folder).and_then(Iterator::collect::<Result<Vec<_>, _>>).map_err(failed)?;
    let (mut images, mut others) = (Vec::new(), Vec::new());
    // Hidden files include macOS's "._photo.jpg", which is no photo.
    for entry in
        entries.iter().filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))
    {
        let path = entry.path();
        let is_image = path.is_file() && FileKind::of(&path)? == FileKind::Image;
        if is_image { &mut images } else { &mut others }.push(path);
    }
    if images.is_empty() {
        return Err(Error::Data(format!(
            "the folder {} holds no PNG, JPEG, TIFF, BMP or WebP images",
            folder.display()
        )));
    }
    if let Some(first) = others.iter().min() {
        notify(&format!(
            "note: left out {} entries that are not images, such as {}",
            others.len(),
            first.display()
        ));
    }
    images.sort();
    Ok(images)
}

/// Reads photos of one size as `[N, H, W, C]`, at `size` or else small enough to learn quickly.
/// Their own size comes back too. If any has colour, all do.
pub fn read_photos(paths: &[PathBuf], size: Option<Size>) -> Result<(StoredArray, Size)> {
    let size_of = |pixels: &Array3<f32>| Size::new(pixels.dim().1, pixels.dim().0);
    let own = size_of(&read_image(&paths[0])?.pixels)?;
    let longest = own.width().max(own.height()).max(LONGEST_SIDE);
    let shrunk = |side: usize| ((side * LONGEST_SIDE + longest / 2) / longest).max(1);
    let size = size.map_or_else(|| Size::new(shrunk(own.width()), shrunk(own.height())), Ok)?;
    super::Stack::check_sides(size.height(), size.width())?;
    let read = |path: &PathBuf| {
        let pixels = read_image(path)?.pixels;
        match size_of(&pixels)? {
            found if found == own => {
                Ok(resized(pixels, size).mapv(|value| (value * 65_535.0 + 0.5) as u16))
            }
            found => Err(Error::Data(format!(
                "{} is {found}, but expected {own}, the size of {}",
                path.display(),
                paths[0].display()
            ))),
        }
    };
    let mut stack = Array4::zeros((paths.len(), size.height(), size.width(), 1));
    for (block, paths) in paths.chunks(AT_ONCE).enumerate() {
        let photos: Vec<Result<Array3<u16>>> = paths.par_iter().map(read).collect();
        for (index, photo) in (block * AT_ONCE..).zip(photos) {
            let (photo, (count, height, width, channels)) = (photo?, stack.dim());
            if photo.dim().2 > channels {
                stack = stack
                    .broadcast((count, height, width, 3))
                    .expect("one channel broadcasts")
                    .to_owned();
            }
            stack.slice_mut(s![index, .., .., ..]).assign(&photo);
        }
    }
    Ok((StoredArray::Words(stack.into_dyn()), own))
}
