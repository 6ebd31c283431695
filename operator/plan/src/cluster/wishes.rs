//! What KafkaTopics ask of their replicas. The cluster's plan makes every move, so that drains and
//! topics share one throttle and never race.

use std::collections::BTreeMap;

use klamm_protocol::NodeId;

/// By topic name.
pub type Wishes = BTreeMap<String, Wish>;

#[derive(Clone, Debug, PartialEq)]
pub struct Wish {
    /// The KafkaTopic, as `namespace/name`.
    pub source: String,
    pub replicas: Replicas,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Replicas {
    /// This many, wherever they fit best.
    Count(usize),
    /// These brokers, by partition. Partitions beyond the list are free to move.
    Pinned(Vec<Vec<NodeId>>),
}
