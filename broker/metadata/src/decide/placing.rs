//! Where new partitions go, whether the client or the controller chooses, and how they start.

use std::collections::BTreeSet;

use klamm_protocol::{Failure, NodeId, PartitionId, ResponseError, TopicId};

use super::{Draft, Policy};
use crate::{Broker, Partition, Record};

/// The most partitions that a cluster holds.
pub const MAX_PARTITIONS: usize = 200_000;

/// The most partitions that one request adds, which bounds an entry of the metadata log.
pub const MAX_PARTITIONS_PER_REQUEST: usize = 10_000;

impl Draft {
    /// Takes `added` partitions from what the request may still add.
    pub(super) fn check_room(&self, added: usize, budget: &mut usize) -> Result<(), Failure> {
        let held = self.image.partition_count();
        let message = if added > *budget {
            format!(
                "one request may add at most {MAX_PARTITIONS_PER_REQUEST} partitions; \
                 ask for fewer, then add more"
            )
        } else if held + added > MAX_PARTITIONS {
            format!(
                "the cluster has {held} partitions, and {added} more would pass its limit of \
                 {MAX_PARTITIONS}; delete topics first"
            )
        } else {
            *budget -= added;
            return Ok(());
        };
        Err(Failure::new(ResponseError::PolicyViolation, message))
    }

    /// Uses brokers that are not live only where the live ones are too few.
    pub(super) fn place(
        &self,
        existing: &[Partition],
        added: usize,
        replicas: usize,
    ) -> Result<Vec<Vec<NodeId>>, Failure> {
        let open = self.open_brokers().count();
        if open < replicas && open < self.image.brokers().count() {
            let message = format!(
                "{replicas} replica(s) are needed, but only {open} broker(s) are not cordoned; \
                 ask for fewer, or clear cordoned.log.dirs"
            );
            return Err(Failure::new(ResponseError::InvalidReplicationFactor, message));
        }
        let (mut usable, absent): (Vec<_>, Vec<_>) =
            self.open_brokers().partition(|broker| broker.is_live());
        if usable.is_empty() {
            let message = "every broker is fenced or stopping; try again when one is back";
            return Err(Failure::new(ResponseError::BrokerNotAvailable, message));
        }
        usable.extend(absent.into_iter().take(replicas.saturating_sub(usable.len())));
        let brokers = self.placeable(usable);
        let existing: Vec<_> = existing.iter().map(|known| known.replicas.as_slice()).collect();
        klamm_placement::assign(&brokers, &existing, added, replicas).map_err(|error| {
            Failure::new(ResponseError::InvalidReplicationFactor, error.to_string())
        })
    }

    /// The brokers that may be given new replicas.
    pub(super) fn open_brokers(&self) -> impl Iterator<Item = &Broker> {
        self.image.brokers().filter(|broker| !self.image.is_cordoned(broker.id))
    }

    pub(super) fn placeable<'a>(
        &'a self,
        brokers: impl IntoIterator<Item = &'a Broker>,
    ) -> Vec<klamm_placement::Broker<'a>> {
        let describe = |broker: &'a Broker| klamm_placement::Broker {
            id: broker.id,
            rack: self.image.rack_of(broker),
            load: self.image.load(broker.id),
        };
        brokers.into_iter().map(describe).collect()
    }

    /// Checks a client's own choice of `replicas` brokers for each new partition.
    pub(super) fn check_assignments(
        &self,
        assignments: &[Vec<NodeId>],
        replicas: usize,
    ) -> Result<(), Failure> {
        for brokers in assignments {
            self.check_brokers(brokers, &[])?;
            let problem = if brokers.len() != replicas {
                format!(
                    "differs in length from the other partitions; give each {replicas} replicas"
                )
            } else if !brokers.iter().any(|id| self.image.is_live(*id)) {
                "has only fenced or stopping brokers; include a running one".into()
            } else {
                continue;
            };
            return Err(bad_assignment(brokers, &problem));
        }
        Ok(())
    }

    /// Checks that these brokers can be the replicas of a partition that has these `holders` now.
    pub(super) fn check_brokers(
        &self,
        brokers: &[NodeId],
        holders: &[NodeId],
    ) -> Result<(), Failure> {
        let closed =
            brokers.iter().find(|id| !holders.contains(id) && self.image.is_cordoned(**id));
        let unknown = brokers.iter().find(|id| self.image.broker(**id).is_none());
        let problem = if brokers.is_empty() {
            "is empty; name at least one broker".into()
        } else if let Some(id) = unknown {
            format!("names broker {id}, which is not registered; name only known brokers")
        } else if let Some(id) = closed {
            format!(
                "names broker {id}, which is cordoned; leave it out, or clear cordoned.log.dirs"
            )
        } else if BTreeSet::from_iter(brokers).len() != brokers.len() {
            "names a broker twice; each replica needs its own broker".into()
        } else {
            return Ok(());
        };
        Err(bad_assignment(brokers, &problem))
    }

    /// `wanted_replicas` is a replication factor to grow to, if the assignments fall short of it.
    pub(super) fn add_partitions(
        &mut self,
        topic: TopicId,
        assignments: Vec<Vec<NodeId>>,
        wanted_replicas: Option<usize>,
    ) {
        for replicas in assignments {
            let Some(known) = self.image.topic_by_id(topic) else { return };
            let id = PartitionId { topic, index: known.partitions.len() as i32 };
            let policy = Policy::resolve(&self.image, &known.configs, &replicas, self.policy);
            let min_isr = policy.min_isr_among(replicas.len());
            // Nothing is committed yet, so absent replicas are as complete as the others.
            let (isr, absent): (Vec<_>, _) =
                replicas.iter().partition(|id| self.image.is_live(**id));
            let state = Partition {
                elr: if isr.len() < min_isr { absent } else { Vec::new() },
                leader: isr.first().copied(),
                wanted_replicas: wanted_replicas.filter(|wanted| *wanted > replicas.len()),
                replicas,
                isr,
                min_isr,
                ..Partition::default()
            };
            self.write(Record::partition(id, state));
        }
    }
}

fn bad_assignment(brokers: &[NodeId], problem: &str) -> Failure {
    let message = format!("the replica assignment {brokers:?} {problem}");
    Failure::new(ResponseError::InvalidReplicaAssignment, message)
}
