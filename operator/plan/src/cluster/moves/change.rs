//! One partition's move, and how far it has got by what the brokers show.

use klamm_client::TopicPartition;
use klamm_protocol::NodeId;
use serde::{Deserialize, Serialize};

use crate::cluster::Kafka;

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Move {
    pub topic: String,
    pub partition: i32,
    pub from: Vec<NodeId>,
    /// The preferred leader first.
    pub to: Vec<NodeId>,
    /// The size of its new replicas together.
    pub bytes: u64,
    /// Whether a KafkaTopic asks for it, and not the cluster's plan.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_wished: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    Waiting,
    Running,
    /// It is done, or the partition has gone some other way.
    Over,
}

impl Move {
    pub fn id(&self) -> TopicPartition {
        TopicPartition::new(&self.topic, self.partition)
    }

    pub fn key(&self) -> (&str, i32) {
        (&self.topic, self.partition)
    }

    pub fn added(&self) -> impl Iterator<Item = NodeId> {
        self.to.iter().copied().filter(|id| !self.from.contains(id))
    }

    pub fn bytes_per_replica(&self) -> u64 {
        self.bytes.checked_div(self.added().count() as u64).unwrap_or(0)
    }

    pub fn stage(&self, kafka: &Kafka) -> Stage {
        let Some(partition) = kafka.partition(&self.topic, self.partition) else {
            return Stage::Over;
        };
        let replicas = &partition.state.replicas;
        match partition.moving {
            Some(moving) if same_brokers(&moving.target(), &self.to) => Stage::Running,
            None if *replicas != self.to && same_brokers(replicas, &self.from) => Stage::Waiting,
            _ => Stage::Over,
        }
    }

    /// What keeps it from finishing, if anything does.
    pub fn blocker(&self, kafka: &Kafka) -> Option<String> {
        let partition = kafka.partition(&self.topic, self.partition)?;
        if same_brokers(&self.from, &self.to) {
            return None;
        }
        if partition.state.leader.is_none() {
            return Some(format!("{} has no leader to copy from", self.id()));
        }
        let down = self.to.iter().find(|id| !kafka.is_live(**id))?;
        Some(format!("{} needs broker {down}, which is not serving", self.id()))
    }
}

pub fn same_brokers(one: &[NodeId], other: &[NodeId]) -> bool {
    one.len() == other.len() && one.iter().all(|id| other.contains(id))
}
