//! Partition logs on one data directory: a shared journal, tails in memory, segments in Kafka's
//! format, checkpoints and recovery. `docs/storage.md` describes the design.
//!
//! This crate knows nothing of leaders, replicas or metadata, and reaches the machine only through
//! `klamm_host`. Read `ledger/mod.rs` first: every change to a log is an entry that the same
//! function applies in memory, when it is committed, and in recovery.

mod aligned;
mod budget;
mod checkpoint;
mod directory;
mod driver;
mod error;
mod files;
mod hub;
mod journal;
mod ledger;
mod log;
mod options;
mod recovery;
mod store;

pub use budget::{Class, Full};
pub use directory::DataDirectory;
pub use error::Error;
pub use ledger::{Sequence, SequenceError};
pub use log::{AppendError, DiskRead, Log, Offsets, OutOfRange, Read, Records, Stamped};
pub use options::{LogOptions, StoreOptions};
pub use store::{Stats, Store};

/// The version of the identity file, the journal and the checkpoint.
const FORMAT_VERSION: u32 = 1;
