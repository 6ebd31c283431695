//! The promises that a run can break.

use crate::Place;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Violation<V> {
    #[error("{value:?} was acknowledged at {place}, but is not there")]
    Lost { value: V, place: Place },

    #[error("{place} showed {first:?}, and later {second:?}")]
    Replaced { place: Place, first: V, second: V },

    #[error("{value:?} was written idempotently, but is at {first} and at {second}")]
    Repeated { value: V, first: Place, second: Place },

    #[error("{earlier:?} was sent before {later:?}, but follows it in partition {partition}")]
    Reordered { earlier: V, later: V, partition: i32 },

    #[error("{value:?} was refused, but is at {place}")]
    RefusedYetStored { value: V, place: Place },

    #[error("{value:?} is at {place}, but nobody sent it")]
    Invented { value: V, place: Place },

    #[error("{value:?} was read at {place} before, but is no longer there")]
    Vanished { value: V, place: Place },

    #[error("a reader was given {place} after offset {previous}")]
    ReadBackwards { place: Place, previous: i64 },

    #[error("read_committed showed {value:?} at {place}, but its transaction did not commit")]
    Uncommitted { value: V, place: Place },

    #[error("transaction {transaction} committed, but read_committed does not show {missing:?}")]
    Torn { transaction: u64, missing: V },

    #[error("transaction {transaction} both committed and aborted")]
    Undecided { transaction: u64 },

    #[error("the {what} of partition {partition} went down from {before} to {after}")]
    WentDown { what: String, partition: i32, before: i64, after: i64 },
}
