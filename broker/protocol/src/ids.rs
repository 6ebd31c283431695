//! The names by which every part of the broker refers to nodes, topics and partitions.

use std::fmt;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

pub type NodeId = i32;
pub type TopicId = Uuid;

/// A partition, named by topic id so that a recreated topic is a different one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PartitionId {
    pub topic: TopicId,
    pub index: i32,
}

impl fmt::Display for PartitionId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}-{}", self.topic, self.index)
    }
}
