//! The rules of ISR replication for one partition: when the high watermark moves, who is in sync,
//! and where a follower's history leaves its leader's.
//!
//! Pure: time and disk completions come in as arguments, and sockets and files are the caller's.
//! Read `leader.rs` first.

mod follower;
mod history;
mod leader;
pub mod messages;
mod progress;
#[cfg(test)]
mod tests;

pub use follower::{Follower, Repair, StreamError};
pub use history::{Divergence, History, Position, compare};
pub use leader::{Assignment, Leader, Proposal, Refusal};
pub use progress::STALL_LIMIT;

/// Monotonic time since the process started.
pub type Time = std::time::Duration;
