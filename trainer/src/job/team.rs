//! The processes that share a fit.

/// Where one process stands among them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// Its number, from 0. Only rank 0 writes files.
    pub rank: usize,
    /// How many there are.
    pub ranks: usize,
    /// Its number among those on its machine.
    pub local_rank: usize,
    /// How many are on its machine.
    pub local_ranks: usize,
}

/// Every rank makes the same calls in the same order, from the thread that runs the fit.
pub trait Team {
    /// Where this process stands.
    fn place(&self) -> Place;

    /// Replaces each value by its sum over the ranks.
    fn sum(&self, values: &mut [f32]);

    /// The bytes that rank `from` gave.
    fn broadcast(&self, from: usize, bytes: Vec<u8>) -> Vec<u8>;
}

/// A team of one.
#[derive(Clone, Copy, Debug)]
pub struct Alone;

impl Team for Alone {
    fn place(&self) -> Place {
        Place { rank: 0, ranks: 1, local_rank: 0, local_ranks: 1 }
    }

    fn sum(&self, _: &mut [f32]) {}

    fn broadcast(&self, _: usize, bytes: Vec<u8>) -> Vec<u8> {
        bytes
    }
}
