//! Putting the cluster to the planner in `klamm-placement`.

use std::collections::BTreeMap;

use klamm_client::TopicPartition;
use klamm_placement::rebalance::{self, Broker, Cause, Goal, Partition, Standing, Wanted};
use klamm_protocol::NodeId;

use super::Ground;
use super::change::Move;
use crate::cluster::kafka::Placed;
use crate::cluster::pass::Pass;
use crate::cluster::{Replicas, live};

/// The setting that gives each internal topic's replica count.
const INTERNAL_FACTORS: [(&str, &str); 2] = [
    ("__consumer_offsets", "offsets.topic.replication.factor"),
    ("__transaction_state", "transaction.state.log.replication.factor"),
];
const DEFAULT_INTERNAL_FACTOR: usize = 3;

/// For the partitions that are not moving already.
pub struct Placement<'a> {
    pub moves: Vec<(Placed<'a>, Move)>,
    pub obstacles: Vec<(Option<Placed<'a>>, Cause)>,
}

impl<'a> Ground<'a> {
    /// What the partition's KafkaTopic asks of it.
    pub(super) fn wished(&self, topic: &str, index: i32) -> Wanted<'a> {
        match self.wishes.get(topic).map(|wish| &wish.replicas) {
            Some(Replicas::Count(count)) => Wanted::Count(*count),
            Some(Replicas::Pinned(pins)) => {
                pins.get(index as usize).map_or(Wanted::AsIs, |ids| Wanted::Pinned(ids))
            }
            None => Wanted::AsIs,
        }
    }

    /// Whether these replicas are what the partition's KafkaTopic asks for, or it asks for nothing.
    pub(super) fn satisfies(&self, topic: &str, index: i32, replicas: &[NodeId]) -> bool {
        match self.wished(topic, index) {
            Wanted::AsIs => true,
            Wanted::Count(count) => replicas.len() == count,
            Wanted::Pinned(ids) => replicas == ids,
        }
    }

    pub(super) fn is_granted(&self, Placed { topic, state, .. }: Placed) -> bool {
        self.satisfies(&topic.name, state.index, &state.replicas)
    }

    pub(super) fn place(&self, goal: Goal, pass: &mut Pass) -> Result<Placement<'a>, String> {
        let sizes = pass.sizes(self.kafka)?;
        let placed: Vec<_> = self.kafka.partitions().collect();
        let targets: Vec<_> = placed.iter().map(|it| it.moving.map(|it| it.target())).collect();
        let staying = self.scene.staying_brokers();
        let partitions = placed.iter().zip(&targets).map(|(one, target)| Partition {
            topic: &one.topic.name,
            replicas: target.as_ref().unwrap_or(&one.state.replicas),
            bytes: sizes.get(&one.id()).copied().unwrap_or(0),
            wanted: match target {
                Some(target) => Wanted::Pinned(target),
                None if one.topic.is_internal => self.internal(*one, staying.len(), goal),
                None => self.wished(&one.topic.name, one.state.index),
            },
        });
        let partitions: Vec<_> = partitions.collect();
        let plan = rebalance::plan(&self.brokers(&staying, sizes), &partitions, goal);

        let moves = plan.moves.into_iter().map(|planned| {
            let one = placed[planned.partition];
            let change = Move {
                topic: one.topic.name.clone(),
                partition: one.state.index,
                from: one.state.replicas.clone(),
                to: planned.replicas,
                bytes: planned.copied_bytes,
                is_wished: !self.is_granted(one),
            };
            (one, change)
        });
        let obstacles = plan.obstacles.into_iter();
        let obstacles = obstacles.map(|one| (one.partition.map(|at| placed[at]), one.cause));
        Ok(Placement {
            moves: moves.filter(|(one, _)| one.moving.is_none()).collect(),
            obstacles: obstacles
                .filter(|(one, _)| one.is_none_or(|it| it.moving.is_none()))
                .collect(),
        })
    }

    /// Fewer replicas if the brokers that remain are fewer, and its full count once they are back.
    fn internal(
        &self,
        Placed { topic, state, .. }: Placed,
        brokers: usize,
        goal: Goal,
    ) -> Wanted<'a> {
        let key = INTERNAL_FACTORS.iter().find(|(name, _)| *name == topic.name);
        let factor = key.filter(|_| goal == Goal::Even).map(|(_, key)| {
            let configured = self.settings.shared.get(*key).and_then(|value| value.parse().ok());
            configured.unwrap_or(DEFAULT_INTERNAL_FACTOR)
        });
        Wanted::Count(state.replicas.len().max(factor.unwrap_or(0)).min(brokers))
    }

    /// Those that stay. The planner takes any other for a leaver.
    fn brokers(
        &self,
        staying: &[NodeId],
        sizes: &BTreeMap<TopicPartition, u64>,
    ) -> Vec<Broker<'a>> {
        let kafka = self.kafka;
        let broker = |&id: &NodeId| {
            let report = kafka.reports.get(&id);
            let incoming = kafka.reassignments.iter().filter(|(_, it)| it.adding.contains(&id));
            let incoming: u64 = incoming.filter_map(|(partition, _)| sizes.get(partition)).sum();
            let mut disk = report.and_then(|report| report.disk);
            if let Some(disk) = &mut disk {
                disk.free_bytes = disk.free_bytes.saturating_sub(incoming);
            }
            let standing = match report {
                Some(report) if live::is_cordoned(report) => Standing::Cordoned,
                Some(_) => Standing::Active,
                None => Standing::Unavailable,
            };
            let rack = kafka.brokers.get(&id).and_then(|broker| broker.rack.as_deref());
            Broker { id, rack, disk, standing }
        };
        staying.iter().map(broker).collect()
    }
}
