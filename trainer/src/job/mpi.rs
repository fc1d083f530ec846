//! The ranks that `mpirun` started.

use std::mem::ManuallyDrop;

use mpi::Threading;
use mpi::collective::SystemOperation;
use mpi::environment::Universe;
use mpi::traits::{Communicator, CommunicatorCollectives, Root};

use super::{Place, Team};
use crate::{Error, Result};

/// MPI counts a message's items in 32 bits.
const LONGEST_MESSAGE: usize = 1 << 30;

/// A rank that exits without [`leave`](Self::leave) ends the whole job. That is what a failed one
/// must do: the others may be waiting for its gradient.
pub struct Mpi {
    universe: ManuallyDrop<Universe>,
    place: Place,
}

impl Mpi {
    /// Starts MPI, which a process can do once.
    pub fn join() -> Result<Self> {
        let (universe, _) = mpi::initialize_with_threading(Threading::Funneled)
            .ok_or_else(|| Error::Library("MPI was started already".into()))?;
        let (world, machine) = (universe.world(), universe.world().split_shared(0));
        let [rank, ranks, local_rank, local_ranks] =
            [world.rank(), world.size(), machine.rank(), machine.size()].map(|n| n as usize);
        let place = Place { rank, ranks, local_rank, local_ranks };
        Ok(Self { universe: ManuallyDrop::new(universe), place })
    }

    /// Waits for the other ranks, and ends MPI.
    pub fn leave(self) {
        drop(ManuallyDrop::into_inner(self.universe));
    }
}

impl Team for Mpi {
    fn place(&self) -> Place {
        self.place
    }

    fn sum(&self, values: &mut [f32]) {
        for part in values.chunks_mut(LONGEST_MESSAGE) {
            let own = part.to_vec();
            self.universe.world().all_reduce_into(&own[..], part, SystemOperation::sum());
        }
    }

    fn broadcast(&self, from: usize, mut bytes: Vec<u8>) -> Vec<u8> {
        let (world, mut length) = (self.universe.world(), bytes.len() as u64);
        let sender = world.process_at_rank(from as i32);
        sender.broadcast_into(&mut length);
        bytes.resize(length as usize, 0);
        bytes.chunks_mut(LONGEST_MESSAGE).for_each(|part| sender.broadcast_into(part));
        bytes
    }
}
