//! What the brokers say of the cluster.

use std::collections::{BTreeMap, BTreeSet};

use klamm_client::{Broker, Partition, Quorum, QuorumMember, Reassignment, Topic, TopicPartition};
use klamm_config::Values;
use klamm_placement::rebalance::Disk;
use klamm_protocol::NodeId;

pub const MIN_ISR: &str = "min.insync.replicas";
pub const LEADER_LIST: &str = "leader.replication.throttled.replicas";
pub const FOLLOWER_LIST: &str = "follower.replication.throttled.replicas";
/// The keys that [`Question::TopicSettings`] asks for.
pub const TOPIC_KEYS: [&str; 3] = [MIN_ISR, LEADER_LIST, FOLLOWER_LIST];

/// A busy quorum always has a voter that is a few entries behind.
const MAX_VOTER_LAG: u64 = 100;
const MAX_VOTER_SILENCE_MS: i64 = 3000;

#[derive(Clone, Debug)]
pub struct Kafka {
    /// The addresses that were asked.
    pub servers: String,
    pub cluster_id: String,
    /// Every registered broker, fenced or not.
    pub brokers: BTreeMap<NodeId, Broker>,
    pub topics: BTreeMap<String, Topic>,
    /// Those under way at any time while `topics` was read, whose replicas they explain.
    pub reassignments: BTreeMap<TopicPartition, Reassignment>,
    pub quorum: Quorum,
    /// The dynamic settings for all brokers.
    pub shared_settings: Values,
    /// From each live broker that answered.
    pub reports: BTreeMap<NodeId, Report>,
    /// The answer to [`Question::Sizes`], once it has been asked.
    pub sizes: Option<Result<BTreeMap<TopicPartition, u64>, String>>,
    /// The answers to [`Question::TopicSettings`] so far.
    pub topic_settings: Result<BTreeMap<String, Values>, String>,
}

/// What only a broker itself can tell.
#[derive(Clone, Debug, Default)]
pub struct Report {
    /// Its own dynamic settings.
    pub settings: Values,
    pub disk: Option<Disk>,
}

/// What costs too much to observe in every pass. A plan that asks is made again with the answer.
#[derive(Clone, Debug, PartialEq)]
pub enum Question {
    /// The size of each partition's largest replica.
    Sizes,
    /// The topics' own values of [`TOPIC_KEYS`]. A topic that is gone has none.
    TopicSettings(Vec<String>),
}

/// One partition, with what is known about it.
#[derive(Clone, Copy)]
pub(super) struct Placed<'a> {
    pub topic: &'a Topic,
    pub state: &'a Partition,
    pub moving: Option<&'a Reassignment>,
}

impl Placed<'_> {
    pub fn id(&self) -> TopicPartition {
        TopicPartition::new(&self.topic.name, self.state.index)
    }

    /// Whether the broker has a replica, or is being given one.
    pub fn is_on(&self, id: NodeId) -> bool {
        self.state.replicas.contains(&id) || self.is_adding(id)
    }

    pub fn is_adding(&self, id: NodeId) -> bool {
        self.moving.is_some_and(|moving| moving.adding.contains(&id))
    }

    /// The replicas, without those that a move is still filling.
    pub fn established(&self) -> impl Iterator<Item = NodeId> {
        self.state.replicas.iter().copied().filter(|id| !self.is_adding(*id))
    }

    pub fn is_in_sync(&self, id: NodeId) -> bool {
        self.state.leader.is_some() && self.state.isr.contains(&id)
    }
}

impl Kafka {
    pub fn is_live(&self, id: NodeId) -> bool {
        self.brokers.get(&id).is_some_and(|broker| !broker.is_fenced)
    }

    pub(super) fn partitions(&self) -> impl Iterator<Item = Placed<'_>> {
        let topics = self.topics.values();
        topics.flat_map(|topic| topic.partitions.iter().map(|state| self.placed(topic, state)))
    }

    pub(super) fn partition(&self, topic: &str, index: i32) -> Option<Placed<'_>> {
        let topic = self.topics.get(topic)?;
        let position = topic.partitions.binary_search_by_key(&index, |one| one.index).ok()?;
        Some(self.placed(topic, &topic.partitions[position]))
    }

    fn placed<'a>(&'a self, topic: &'a Topic, state: &'a Partition) -> Placed<'a> {
        let id = || TopicPartition::new(&topic.name, state.index);
        let moving = (!self.reassignments.is_empty()).then(|| self.reassignments.get(&id()));
        Placed { topic, state, moving: moving.flatten() }
    }

    /// The brokers that have a replica, or are being given one.
    pub(super) fn holders(&self) -> BTreeSet<NodeId> {
        let partitions = self.topics.values().flat_map(|topic| &topic.partitions);
        let mut holders = BTreeSet::new();
        holders.extend(partitions.flat_map(|partition| &partition.replicas));
        holders.extend(self.reassignments.values().flat_map(|moving| &moving.replicas));
        holders
    }

    pub(super) fn voters(&self) -> BTreeSet<NodeId> {
        self.quorum.voters.iter().map(|voter| voter.id).collect()
    }

    /// Whether a voter or an observer has the metadata log, and is still heard from.
    pub(super) fn follows(&self, member: &QuorumMember) -> bool {
        // Times come from the brokers' clock, so they are compared only with each other.
        let newest = self.quorum.voters.iter().filter_map(|voter| voter.last_heard_ms).max();
        let silence_ms = newest.zip(member.last_heard_ms).map(|(newest, heard)| newest - heard);
        member.lag.is_some_and(|lag| lag <= MAX_VOTER_LAG)
            && silence_ms.is_some_and(|silence| silence <= MAX_VOTER_SILENCE_MS)
    }
}
