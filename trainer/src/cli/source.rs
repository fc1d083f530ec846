//! Reads the data of a fit, whose kind picks the family unless the user did.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use deepframe_runtime::Size;
use deepframe_runtime::cli::WrongUsage;
use deepframe_runtime::io::{FileKind, StoredArray, Table, TableFile};
use deepframe_runtime::model::Reference;

use super::args;
use super::plan::refuse_misfits;
use super::team::notice;
use crate::data::{Data, Exemplar, Rows, Scaling, Stack, Surface, list_images, read_photos};
use crate::graph::Dim;
use crate::learn::Family;

/// Updates are shared between levels, so more than these come out softer.
const MOST_SHARP_LEVELS: usize = 5;

/// Data that is ready to learn from.
pub(super) enum Source {
    Photo(Exemplar),
    Images(Stack),
    Table(Rows),
}

/// What a family learns from.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Photo,
    Images,
    Table,
}

impl From<Family> for Kind {
    fn from(family: Family) -> Self {
        match family {
            Family::Texture | Family::Frame => Self::Photo,
            Family::Object | Family::FrameObject => Self::Images,
            Family::Mlp | Family::Ica => Self::Table,
        }
    }
}

/// The files that the arguments name, with each folder's images in its place.
pub(super) fn files(args: &args::Fit) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in &args.data {
        files.extend(if path.is_dir() {
            list_images(path, &|text| notice(text))?
        } else {
            vec![path.clone()]
        });
    }
    Ok(files)
}

impl Source {
    /// `net` is the input shape of the user's own network.
    pub fn read(args: &args::Fit, files: &[PathBuf], net: Option<&[Dim]>) -> Result<Self> {
        let scaling = match args.network.reference {
            _ if args.network.raw_units => Scaling::Raw,
            Some(Reference::Uniform) => Scaling::Standardised,
            _ => Scaling::Whitened,
        };
        let net_size = match net {
            Some(&[_, _, Dim::Fixed(height), Dim::Fixed(width)]) => Some(Size::new(width, height)?),
            _ => None,
        };
        let (path, wanted) = (&files[0], args.model.map(Kind::from));
        let is_wanted = |kind: Kind, found: &str| {
            let expected = match wanted {
                Some(Kind::Photo) => "photos of one surface",
                Some(Kind::Images) => "several images, or a stack in a .npy or IDX file",
                _ => "a table",
            };
            ensure!(
                wanted.is_none_or(|wanted| wanted == kind),
                "{} is {found}, but this --model learns from {expected}",
                path.display()
            );
            Ok(())
        };
        let (is_several, texture) = (files.len() > 1, &args.texture);
        let file_kind = if is_several { FileKind::Image } else { FileKind::of(path)? };
        let is_surface = file_kind == FileKind::Image
            && (!is_several || texture.maps || wanted == Some(Kind::Photo));
        refuse_misfits([
            (
                args.network.size.is_some() && (is_surface || !is_several),
                "--size applies only to several photos of objects",
            ),
            (
                texture.scale.is_some() && !is_surface,
                "--scale applies only to the photos of a texture",
            ),
            (
                texture.maps
                    && (!is_surface || args.model.is_some_and(|family| family != Family::Texture)),
                "--maps applies only to images, and makes a texture model",
            ),
        ])?;
        let source = match file_kind {
            FileKind::Image if is_surface => {
                is_wanted(Kind::Photo, "one image")?;
                let read = if texture.maps { Surface::of_maps } else { Surface::of_photos };
                let (mut surface, is_frame) =
                    (read(files, texture.scale.unwrap_or(1.0))?, args.model == Some(Family::Frame));
                let takes_only_colours =
                    is_frame || matches!(net, Some([_, Dim::Fixed(1 | 3), ..]));
                let dropped_alpha = takes_only_colours && surface.drop_alpha();
                let levels = if is_frame { Some(1) } else { args.network.levels };
                let exemplar =
                    Exemplar::new(surface, levels, scaling, !is_frame && scaling != Scaling::Raw);
                if dropped_alpha && exemplar.is_ok() {
                    notice(
                        "note: this model has no transparency; the colours beneath it are learned",
                    );
                }
                if exemplar
                    .as_ref()
                    .is_ok_and(|photo| levels.is_none() && photo.levels() > MOST_SHARP_LEVELS)
                {
                    notice(
                        "note: the photo's features are large; --scale 0.5 or less would learn them better",
                    );
                }
                exemplar.map(Self::Photo)
            }
            FileKind::Image => {
                if wanted.is_none() && net.is_none() {
                    bail!(WrongUsage(
                        "several images could be of objects, of one surface or of one material: give --model object, --model texture or --maps".into()
                    ));
                }
                is_wanted(Kind::Images, "one of several files")?;
                let (images, original) = read_photos(files, args.network.size.or(net_size))?;
                Stack::new(images, Some(original), scaling).map(Self::Images)
            }
            FileKind::Table if wanted.is_some_and(|kind| kind != Kind::Table) => {
                bail!(
                    "{} is not a PNG, JPEG, TIFF, BMP or WebP image, nor a .npy or IDX file",
                    path.display()
                )
            }
            FileKind::Table => {
                let table = TableFile::open(path)?.without_ids().read(&|text| notice(text))?;
                Rows::new(table, scaling).map(Self::Table)
            }
            FileKind::Array => match StoredArray::read(path)? {
                array if array.shape().len() > 2 => {
                    is_wanted(Kind::Images, &format!("a stack of shape {:?}", array.shape()))?;
                    Stack::new(array, None, scaling).map(Self::Images)
                }
                array => {
                    is_wanted(Kind::Table, &format!("a table of shape {:?}", array.shape()))?;
                    Rows::new(Table::unnamed(array.into_rows()), scaling).map(Self::Table)
                }
            },
        };
        source.with_context(|| args.data[0].display().to_string())
    }

    pub fn data(&self) -> &dyn Data {
        match self {
            Self::Photo(exemplar) => exemplar,
            Self::Images(stack) => stack,
            Self::Table(rows) => rows,
        }
    }

    pub fn default_family(&self) -> Family {
        match self {
            Self::Photo(_) => Family::Texture,
            Self::Images(_) => Family::Object,
            Self::Table(_) => Family::Mlp,
        }
    }

    /// What was read, in a few words.
    pub fn summary(&self) -> String {
        let description = self.data().description();
        let shape = &description.shape;
        let colour = match description.channels.len() {
            1 => "grey".into(),
            3 => "colour".into(),
            channels => format!("{channels}-channel"),
        };
        match self {
            Self::Photo(photo) => {
                let size = format!("{}x{}", shape[1], shape[0]);
                let what = match (description.maps.len(), photo.count()) {
                    (maps @ 2.., _) => format!("{maps} maps of {size}"),
                    (_, 1) => format!("a {size} {colour} photo"),
                    (_, count) => format!("{count} {colour} photos"),
                };
                format!("{what}; levels: {}", photo.levels())
            }
            Self::Images(stack) => {
                let [_, height, width] = stack.item_shape();
                let shrunk = if shape[1..3] == [height, width] {
                    String::new()
                } else {
                    format!(", resized from {}x{}", shape[2], shape[1])
                };
                format!("{} {colour} images of {width}x{height}{shrunk}", shape[0])
            }
            Self::Table(_) => format!("{} rows of {} columns", shape[0], shape[1]),
        }
    }
}
