//! The cluster's metadata: the records that are stored, the image they replay into, and the
//! controller's decisions, which turn an image and a request into records and a reply.
//!
//! Everything here is pure. It knows nothing of Raft, connections or time. Read `image.rs` first,
//! then `record.rs`, then `decide/election.rs`.

mod decide;
mod image;
mod record;
mod request;
mod state;

pub use decide::{
    Draft, MAX_PARTITIONS, MAX_PARTITIONS_PER_REQUEST, Policy, check_topic_name, is_internal_topic,
    unknown_topic,
};
pub use image::Image;
pub use record::{FEATURE_LEVEL, FormatError, Record, decode_records, encode_records};
pub use request::{
    ConfigChange, ConfigEdit, ConfigResource, CreatedTopic, IsrChange, NewPartitions, NewTopic,
    NodeIdInUse, Process, TopicDefaults,
};
pub use state::{Broker, Configs, Endpoint, LogEnd, Partition, Topic};
