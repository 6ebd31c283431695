//! Judges what became of writes during a fault run, for the simulator and the end-to-end tests.
//!
//! Every write has a unique value. A [`History`] is told of each write, its outcome, and what
//! readers saw, and reports the first [`Violation`]. It is pure, and knows neither the Kafka
//! protocol nor how faults are made. Read `history.rs` first.

mod history;
#[cfg(test)]
mod tests;
mod transactions;
mod violation;

pub use history::{History, Place};
pub use transactions::Outcome;
pub use violation::Violation;
