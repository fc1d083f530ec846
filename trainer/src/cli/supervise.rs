//! Sees a fit through: its checkpoint is kept for as long as resuming could help, and no longer.

use std::time::Instant;

use anyhow::Result;
use clap::ValueEnum;
use deepframe_runtime::io::OutputFile;

use super::args;
use super::outputs::Outputs;
use super::team::notice;
use crate::Error;
use crate::job::{Checkpoints, Identity, Job, Team};
use crate::network::Architecture;

/// Past this many times the usual learning rate, a poor fit is blamed on the rate, and is a failure.
const RECKLESS_RATE: f32 = 10.0;

/// Runs `train`, and on rank 0 gives `write` its result.
pub(super) fn supervise<T>(
    args: &args::Fit,
    team: &dyn Team,
    identity: Identity,
    outputs: Option<Outputs<'_>>,
    train: impl FnOnce(&mut Job<'_>) -> crate::Result<T>,
    write: impl FnOnce(&Outputs<'_>, T) -> Result<()>,
) -> Result<()> {
    let args::Resuming { resume, checkpoint_every, .. } = args.resuming;
    let file: Option<OutputFile> = outputs.as_ref().map(|own| own.checkpoint.clone());
    let path = file.as_ref().map(|file| file.path().to_owned()).unwrap_or_default();
    let checkpoints = file.map(|file| Checkpoints::new(file, resume, checkpoint_every));
    let mut job =
        Job::new(team, identity, checkpoints, &|text| deepframe_runtime::cli::notice(text))?;
    match (resume, path.exists()) {
        (true, true) => notice(format_args!("resuming from {}", path.display())),
        (true, false) => {
            notice(format_args!("note: there is no {}, so the fit starts afresh", path.display()))
        }
        (false, _) => (),
    }

    let began = Instant::now();
    let result = train(&mut job).map_err(anyhow::Error::from).and_then(|trained| {
        if let ranks @ 2.. = team.place().ranks {
            let (talking, all) =
                (job.time_communicating().as_secs_f64(), began.elapsed().as_secs_f64());
            notice(format_args!(
                "{ranks} ranks; rank 0 spent {:.1}% of {all:.1} s communicating or waiting",
                100.0 * talking / all
            ));
        }
        outputs.map_or(Ok(()), |outputs| write(&outputs, trained))
    });
    match result {
        Err(error) if !is_divergence(&error) => {
            if path.exists() {
                notice(format_args!(
                    "note: {} is kept; add --resume to go on from it",
                    path.display()
                ));
            }
            Err(error)
        }
        result => result.and(job.close().map_err(Into::into)),
    }
}

pub(super) fn is_divergence(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(Error::Diverged(_)))
}

/// A fit can go astray without ever running away. It must not then replace a model.
/// `rates` are those of the updates that were not rolled back.
pub(super) fn refuse_reckless_fit(
    is_poor: bool,
    rates: impl Iterator<Item = f32>,
    usual: f32,
) -> Result<()> {
    let rate = rates.fold(0.0, f32::max);
    if is_poor && rate > RECKLESS_RATE * usual {
        let how =
            format!("to a poor model, at {:.0} times the usual rate of {usual}", rate / usual);
        return Err(Error::Diverged(how).into());
    }
    Ok(())
}

/// How the command line spells `value`.
pub(super) fn spelled(value: impl ValueEnum) -> Option<String> {
    value.to_possible_value().map(|own| own.get_name().into())
}

pub(super) fn with_layers(identity: Identity, layers: Option<Architecture>) -> Identity {
    identity
        .with("--depth", layers.map(|own| own.depth))
        .with("--width", layers.map(|own| own.width))
        .with("--activation", layers.and_then(|own| spelled(own.activation)))
}
