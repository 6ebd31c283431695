//! What a voter keeps on disk: its identity, its cluster, its vote, the log and one snapshot.

mod backend;
mod database;
mod log;
mod machine;

pub use database::{Charter, Contents, Database, Founders};
pub use log::LogStore;
pub use machine::Machine;

#[cfg(test)]
mod tests;
