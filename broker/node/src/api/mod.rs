//! Kafka's requests. `table.rs` lists them, and each has a file of its own.

mod api_versions;
mod fetch;
mod init_producer_id;
mod list_offsets;
mod offset_for_leader_epoch;
mod produce;

mod dispatch;
mod table;

pub use dispatch::{Call, Client, Close, Pending, Received};
pub use table::TABLE;
