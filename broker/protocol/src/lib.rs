//! Kafka's wire format: framing, record batches and their compression, and the names of things.
//!
//! Messages come from `kafka-protocol`, except Produce requests and Fetch replies, which carry the
//! records and so are read and written here without copying. This crate keeps no broker state.
//! Read `batch/mod.rs` first.

pub mod batch;
pub mod call;
pub mod decode;
mod failure;
pub mod fetch;
pub mod frame;
mod ids;
pub mod produce;
mod wire;

pub use failure::Failure;
pub use ids::{NodeId, PartitionId, TopicId, TopicRef, id_text, parse_id_text};
pub use kafka_protocol::protocol::StrBytes;
pub use kafka_protocol::{ResponseError, messages};
pub use wire::Malformed;
