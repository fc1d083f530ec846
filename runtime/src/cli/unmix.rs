//! `runtime unmix`.

use anyhow::Result;
use ndarray::{Array1, Array2, Axis, concatenate};

use super::{args, notice};
use crate::io::{DataFile, RowFile, Spelled};
use crate::model::Domain;
use crate::{Error, Model, Options, Sampler};

const ROWS_IN_MEMORY: usize = 8192;

pub(super) fn unmix(args: &args::Unmix, options: Options) -> Result<()> {
    let model = Model::load(&args.model)?;
    let (sampler, columns) = (Sampler::new(&model, options)?, &model.card().channels);
    let ica = sampler.unmixer()?;
    let mut names = ica.source_names(columns.len());
    let clusters = Spelled { column: names.len(), words: &ica.clusters };
    names.extend(["cluster", "log_density"].map(String::from));
    let output = DataFile::reserve(&args.output, &[&args.model, &args.input], Domain::Row, &names)?;

    let input = RowFile::open(&args.input, columns)?;
    let unmix = |(block, rows): (usize, crate::Result<Array2<f32>>)| {
        let found = sampler.unmix(rows?.view()).map_err(|error| Error::read(&args.input, error))?;
        let is_lost = |row: &usize| {
            !(found.sources.row(*row).sum() + found.posterior.row(*row).sum()).is_finite()
        };
        if let Some(row) = (0..found.log_density.len()).find(is_lost) {
            let row = block * ROWS_IN_MEMORY + row + 1;
            return Err(Error::read(
                &args.input,
                format!("row {row} is too far from the model's data to unmix"),
            ));
        }
        let clusters: Array1<f32> =
            found.clusters().into_iter().map(|index| index as f32).collect();
        let [clusters, densities] =
            [&clusters, &found.log_density].map(|values| values.view().insert_axis(Axis(1)));
        Ok(concatenate![Axis(1), found.sources, clusters, densities])
    };
    let blocks = input.blocks(ROWS_IN_MEMORY, &|text| notice(text))?.enumerate().map(unmix);
    Ok(output.write_rows(input.count(), Some(clusters), blocks)?)
}
