//! Joins the ranks that `mpirun` started, if it did.

use std::env;
use std::fmt::Display;
use std::num::NonZero;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use rayon::ThreadPoolBuilder;

use super::supervise::is_divergence;
use crate::job::{Alone, Place, Team};
use crate::session::{Device, DeviceChoice};

static IS_FOLLOWER: AtomicBool = AtomicBool::new(false);

/// Runs `fit` on `threads`, or else on this rank's share of the machine's cores.
pub(super) fn run(threads: Option<usize>, fit: impl FnOnce(&dyn Team) -> Result<()>) -> Result<()> {
    with_team(|team| {
        let Place { rank, local_ranks, .. } = team.place();
        IS_FOLLOWER.store(rank > 0, Ordering::Relaxed);
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        let share = (local_ranks > 1).then_some((cores / local_ranks).max(1));
        ThreadPoolBuilder::new().num_threads(threads.or(share).unwrap_or(0)).build_global()?;
        match fit(team) {
            // Rank 0 has diverged too, and must be left to say so and to clear up.
            Err(error) if rank > 0 && is_divergence(&error) => Ok(()),
            result => result,
        }
    })
}

#[cfg(feature = "mpi")]
fn with_team(work: impl FnOnce(&dyn Team) -> Result<()>) -> Result<()> {
    // Starting MPI with no launcher is slow, and can fail on a machine that never uses it.
    if ["OMPI_COMM_WORLD_SIZE", "PMIX_RANK", "PMI_RANK"]
        .iter()
        .all(|name| env::var_os(name).is_none())
    {
        return work(&Alone);
    }
    let team = crate::job::Mpi::join()?;
    work(&team).map(|()| team.leave())
}

#[cfg(not(feature = "mpi"))]
fn with_team(work: impl FnOnce(&dyn Team) -> Result<()>) -> Result<()> {
    anyhow::ensure!(
        env::var_os("OMPI_COMM_WORLD_SIZE").is_none_or(|ranks| ranks == "1"),
        "this trainer has no MPI, so each rank would do the whole fit; build it with `--features mpi`"
    );
    work(&Alone)
}

/// A notice that every rank would give, so only the first does.
pub(super) fn notice(text: impl Display) {
    if !is_follower() {
        deepframe_runtime::cli::notice(text);
    }
}

pub(super) fn is_follower() -> bool {
    IS_FOLLOWER.load(Ordering::Relaxed)
}

/// Each rank says which device it took.
pub(super) fn open_device(choice: DeviceChoice, place: Place) -> Result<Device> {
    let who = if place.ranks > 1 { format!("rank {}: ", place.rank) } else { String::new() };
    let notify = |text: &str| deepframe_runtime::cli::notice(format_args!("{who}{text}"));
    Ok(Device::open_as(place.local_rank, choice, &notify)?)
}
