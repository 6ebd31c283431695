//! The transaction coordinator's rules, for one partition of `__transaction_state`.
//!
//! `transaction.rs` has the states of one transactional id, `shard.rs` the table of them with its
//! timers, and `records.rs` the stored form.

mod records;
mod shard;
#[cfg(test)]
mod tests;
mod transaction;

pub use shard::{Decided, TransactionShard};
pub use transaction::{Partitions, Producer, Protocol, State, Transaction};

/// The topic that holds each transactional id's producer and its current transaction.
pub const TRANSACTIONS_TOPIC: &str = "__transaction_state";
