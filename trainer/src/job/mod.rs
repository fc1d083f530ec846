//! What surrounds a fit: the processes that share it, and the checkpoints that outlive them.

mod checkpoints;
#[cfg(feature = "mpi")]
mod mpi;
mod record;
mod rollbacks;
mod team;

use std::time::{Duration, Instant};

pub use self::checkpoints::{Checkpoints, Identity};
#[cfg(feature = "mpi")]
pub use self::mpi::Mpi;
pub(crate) use self::record::Record;
pub(crate) use self::rollbacks::Rollbacks;
pub use self::team::{Alone, Place, Team};
use crate::{Error, Result};

/// Where a fit runs. The default is one process that keeps no checkpoints and says nothing.
pub struct Job<'a> {
    pub(crate) notify: &'a (dyn Fn(&str) + Sync),
    team: &'a dyn Team,
    identity: Identity,
    checkpoints: Option<Checkpoints>,
    resumed: Option<Record>,
    talking: Duration,
}

impl Default for Job<'_> {
    fn default() -> Self {
        Self {
            notify: &|_| (),
            team: &Alone,
            identity: Identity::default(),
            checkpoints: None,
            resumed: None,
            talking: Duration::ZERO,
        }
    }
}

impl<'a> Job<'a> {
    /// Every rank calls this with the same `identity`, and only rank 0 with `checkpoints`.
    /// `notify` is told of each rollback.
    pub fn new(
        team: &'a dyn Team,
        identity: Identity,
        checkpoints: Option<Checkpoints>,
        notify: &'a (dyn Fn(&str) + Sync),
    ) -> Result<Self> {
        let mut job = Self { notify, team, identity, checkpoints, ..Self::default() };
        let mut own = Record::default();
        own.put("identity", &job.identity);
        let first: Identity = job.share(0, own)?.get("identity")?;
        if let Some(differences) = job.identity.differences_from(&first) {
            return Err(Error::Data(format!("rank 0 has another fit: {differences}")));
        }
        let stored = job.checkpoints.as_ref().map(|own| own.load(&job.identity)).transpose()?;
        let stored = job.share(0, stored.flatten().unwrap_or_default())?;
        job.resumed = Some(stored).filter(|record| !record.is_empty());
        job.talking = Duration::ZERO;
        Ok(job)
    }

    /// The time that this rank has spent exchanging values, or waiting for the others to.
    pub fn time_communicating(&self) -> Duration {
        self.talking
    }

    /// Removes the checkpoint, once the fit's results are safe or it has failed for good.
    pub fn close(self) -> Result<()> {
        self.checkpoints.map_or(Ok(()), Checkpoints::remove)
    }

    pub(crate) fn place(&self) -> Place {
        self.team.place()
    }

    /// The checkpoint to go on from.
    pub(crate) fn take_resumed(&mut self) -> Option<Record> {
        self.resumed.take()
    }

    /// Replaces each value by its sum over the ranks.
    pub(crate) fn sum(&mut self, values: &mut [f32]) {
        let began = Instant::now();
        self.team.sum(values);
        self.talking += began.elapsed();
    }

    /// The record that rank `from` gave.
    pub(crate) fn share(&mut self, from: usize, record: Record) -> Result<Record> {
        let Place { rank, ranks, .. } = self.place();
        if ranks == 1 {
            return Ok(record);
        }
        let began = Instant::now();
        let bytes =
            self.team.broadcast(from, if rank == from { record.to_bytes()? } else { Vec::new() });
        self.talking += began.elapsed();
        Record::from_bytes(&bytes)
    }

    /// Writes a checkpoint if one is due, or if this is the `last` chance. Every rank makes its
    /// `record` then, as that may gather from all of them.
    pub(crate) fn keep(
        &mut self,
        is_last: bool,
        record: impl FnOnce(&mut Self) -> Result<Record>,
    ) -> Result<()> {
        let mut is_due =
            [f32::from(self.checkpoints.as_ref().is_some_and(|own| is_last || own.is_due()))];
        self.sum(&mut is_due);
        if is_due == [0.0] {
            return Ok(());
        }
        let (began, record) = (Instant::now(), record(self)?);
        self.checkpoints.as_mut().map_or(Ok(()), |own| own.save(record, &self.identity, began))
    }
}
