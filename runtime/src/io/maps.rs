//! Samples as one image file for each of a model's maps.

use std::path::{Path, PathBuf};

use ::image::ImageFormat;
use ndarray::{ArrayViewD, s};

use super::input::has_extension;
use super::{DataFile, OutputFile, image};
use crate::Result;
use crate::model::{Domain, Map};

/// The files that will hold samples: one, or for a material one for each map.
#[derive(Debug)]
pub struct SampleFiles {
    paths: Vec<PathBuf>,
    kind: Kind,
}

#[derive(Debug)]
enum Kind {
    Plain(DataFile),
    Maps(ImageFormat, Vec<(OutputFile, Map)>),
}

impl SampleFiles {
    /// As [`DataFile::reserve`]. With several `maps`, `out.png` stands for `out-NAME.png`. A `.npy`
    /// file holds all of them.
    pub fn reserve(
        path: &Path,
        inputs: &[&Path],
        domain: Domain,
        names: &[String],
        maps: &[Map],
    ) -> Result<Self> {
        if maps.is_empty() || has_extension(path, "npy") {
            let kind = Kind::Plain(DataFile::reserve(path, inputs, domain, names)?);
            return Ok(Self { paths: vec![path.into()], kind });
        }
        let own_path =
            |map: &Map| if maps.len() == 1 { path.into() } else { with_suffix(path, &map.name) };
        let paths: Vec<PathBuf> = maps.iter().map(own_path).collect();
        let reserve =
            |(path, map): (&PathBuf, &Map)| Ok((OutputFile::reserve(path, inputs)?, map.clone()));
        let files: Vec<(OutputFile, Map)> =
            paths.iter().zip(maps).map(reserve).collect::<Result<_>>()?;
        let format = image::format_of(path).ok_or_else(|| files[0].0.error(image::EXTENSIONS))?;
        match files.iter().find(|(_, map)| map.has_alpha() && format == ImageFormat::Jpeg) {
            Some((file, _)) => {
                Err(file.error("JPEG cannot hold transparency: use png, tif, webp or bmp"))
            }
            None => Ok(Self { paths, kind: Kind::Maps(format, files) }),
        }
    }

    /// Where they will be.
    pub fn paths(&self) -> &[PathBuf] {
        &self.paths
    }

    /// Whether they can hold more than one sample.
    pub fn holds_batches(&self) -> bool {
        matches!(&self.kind, Kind::Plain(file) if file.holds_batches())
    }

    /// Whether a 16-bit map goes to a format of 8 bits.
    pub fn drops_bits(&self) -> bool {
        matches!(&self.kind, Kind::Maps(format, files)
            if !image::holds_16_bits(*format) && files.iter().any(|(_, map)| map.bits == 16))
    }

    /// Whether the format changes pixels as it compresses them.
    pub fn is_lossy(&self) -> bool {
        image::format_of(&self.paths[0]) == Some(ImageFormat::Jpeg)
    }

    /// Writes a batch. Image files take a batch of one, clipped to 0..1.
    pub fn write(&self, data: ArrayViewD<'_, f32>) -> Result<()> {
        let (format, files) = match &self.kind {
            Kind::Plain(file) => return file.write(data),
            Kind::Maps(format, files) => (*format, files),
        };
        let channels: usize = files.iter().map(|(_, map)| map.channels).sum();
        if !matches!(*data.shape(), [1, _, _, found] if found == channels) {
            return Err(files[0].0.error(format!(
                "expected one image of {channels} channels, found {:?}",
                data.shape()
            )));
        }
        let mut first = 0;
        for (file, map) in files {
            let pixels = data.slice(s![0, .., .., first..first + map.channels]);
            file.write_with(|writer| image::write(writer, pixels, format, map.bits))?;
            first += map.channels;
        }
        Ok(())
    }
}

/// `out.png` becomes `out-SUFFIX.png`.
pub fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.file_stem().unwrap_or_default().to_owned();
    name.push(format!("-{suffix}."));
    name.push(path.extension().unwrap_or_default());
    path.with_file_name(name)
}
