//! Which examples and chains of an update each shard takes.
//!
//! An update is two halves, each with random numbers of its own. Ranks cut the halves into pieces,
//! and each example or chain keeps its number, so any team draws the same batch.

use std::ops::Range;

/// In one process each half has sessions of its own. Batches this small keep two cores busier side
/// by side than shared.
pub(super) const HALVES: usize = 2;

/// How a batch is cut.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cut {
    pub ranks: usize,
    /// Of each half.
    pieces: usize,
    /// The items of one piece.
    pub count: usize,
}

/// One shard's part of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Share {
    pub half: usize,
    pub piece: usize,
}

impl Cut {
    /// `batch` is rounded up, so that every rank gets as many equal pieces.
    pub fn new(batch: usize, ranks: usize) -> Self {
        let pieces = if ranks.is_multiple_of(HALVES) { ranks / HALVES } else { ranks };
        Self { ranks, pieces, count: batch.div_ceil(HALVES * pieces) }
    }

    pub fn batch(self) -> usize {
        HALVES * self.pieces * self.count
    }

    pub fn shares_of(self, rank: usize) -> Vec<Share> {
        let each = HALVES * self.pieces / self.ranks;
        let share = |index| Share { half: index / self.pieces, piece: index % self.pieces };
        (rank * each..(rank + 1) * each).map(share).collect()
    }

    /// A share's items within its half.
    pub fn in_half(self, share: Share) -> Range<usize> {
        share.piece * self.count..(share.piece + 1) * self.count
    }

    /// The same within the whole batch.
    pub fn in_batch(self, share: Share) -> Range<usize> {
        self.in_half(Share { half: 0, piece: share.half * self.pieces + share.piece })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_team_takes_each_item_once() {
        for (ranks, batch) in [(1, 26), (2, 26), (3, 30), (4, 28), (5, 30), (8, 32)] {
            let cut = Cut::new(25, ranks);
            let items = (0..ranks)
                .flat_map(|rank| cut.shares_of(rank))
                .flat_map(|share| cut.in_batch(share));
            assert_eq!((cut.batch(), Vec::from_iter(items)), (batch, Vec::from_iter(0..batch)));
        }
    }
}
