//! What brokers ask of the controller. These types cross the peer protocol but are never stored.

use klamm_protocol::{NodeId, PartitionId, TopicId};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{Configs, Endpoint, LogEnd};

/// A broker process asking to be registered, and what it found on its disk.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Process {
    pub id: NodeId,
    pub incarnation: Uuid,
    pub disk_id: Uuid,
    pub rack: Option<String>,
    pub endpoints: Vec<Endpoint>,
    /// See `Policy::to_settings`.
    pub settings: Configs,
    pub logs: Vec<(PartitionId, LogEnd)>,
    pub damaged: Vec<PartitionId>,
}

/// A running process with another disk holds the node id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeIdInUse;

/// A leader's compare-and-set of a partition's ISR.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct IsrChange {
    pub partition: PartitionId,
    pub leader_epoch: i32,
    pub partition_epoch: i32,
    /// Each member with its broker epoch. The epochs of joining members are checked.
    pub isr: Vec<(NodeId, i64)>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct NewTopic {
    pub name: String,
    /// `None` is the wire's -1: the default, or whatever `assignments` implies.
    pub partitions: Option<i32>,
    /// As `partitions`. For an internal topic it is lowered to the cluster's size.
    pub replication_factor: Option<i16>,
    /// Replicas by partition index. Empty leaves placement to the controller.
    pub assignments: Vec<(i32, Vec<NodeId>)>,
    pub configs: Vec<(String, Option<String>)>,
}

/// The asking broker's settings for whatever a `NewTopic` leaves out.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct TopicDefaults {
    pub partitions: i32,
    /// `None` is three, or the cluster's size if that is smaller.
    pub replication_factor: Option<i16>,
    /// How many brokers the operator or the voter list says there will be.
    pub announced_brokers: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CreatedTopic {
    /// Nil if the request only validated.
    pub id: TopicId,
    pub partitions: i32,
    pub replication_factor: i16,
    pub configs: Configs,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NewPartitions {
    pub topic: String,
    /// The total wanted.
    pub count: i32,
    /// Replicas for each added partition. `None` leaves placement to the controller.
    pub assignments: Option<Vec<Vec<NodeId>>>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum ConfigResource {
    Topic(String),
    Broker(NodeId),
    /// The defaults for all brokers: an empty resource name on the wire.
    AllBrokers,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ConfigEdit {
    Set(String),
    Delete,
    /// Adds comma-separated items to a list, where it lacks them.
    Append(String),
    Subtract(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ConfigChange {
    pub resource: ConfigResource,
    /// Whether keys that `edits` does not name are removed, as AlterConfigs does.
    pub replace_all: bool,
    pub edits: Vec<(String, ConfigEdit)>,
}
