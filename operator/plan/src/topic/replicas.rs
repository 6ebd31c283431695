//! `replicas` and `assignments`. The cluster's plan makes the moves; here they are asked for and
//! followed.

use klamm_api::{KafkaTopic, KafkaTopicStatus};
use klamm_client::{Partition, Reassignment};
use klamm_protocol::NodeId;

use super::claims::{self, Claims};
use super::refusal::Refusal;
use super::{Found, Site};
use crate::Verdict;
use crate::cluster::{Replicas, Wish, Wishes};

/// The reason of a topic that waits for its cluster's plan.
pub const MOVING: &str = "Moving";

/// Of the resources that manage their topic.
pub fn wishes(site: &Site, claims: &Claims) -> Wishes {
    let wish = |(name, claims): (&String, &Vec<_>)| {
        let owner = claims::owner(site, claims).filter(|owner| claims::holds_topic(owner))?;
        let replicas = match &owner.spec.assignments[..] {
            // A count that cannot be reached must not keep the topic from being drained.
            [] => check(owner, site)
                .ok()
                .and(owner.spec.replicas)
                .map(|count| Replicas::Count(count as usize))?,
            pins => Replicas::Pinned(pins.to_vec()),
        };
        Some((name.clone(), Wish { source: owner.full_name(), replicas }))
    };
    claims.iter().filter_map(wish).collect()
}

/// Whether the cluster has the brokers that the spec needs.
pub(super) fn check(resource: &KafkaTopic, site: &Site) -> Result<(), Refusal> {
    let pins = &resource.spec.assignments;
    let repeats = |ids: &Vec<NodeId>| (1..ids.len()).any(|at| ids[..at].contains(&ids[at]));
    if let Some(partition) = pins.iter().position(repeats) {
        return Err(Refusal::RepeatedBroker { partition });
    }
    let Some(brokers) = &site.brokers else { return Ok(()) };
    if let Some(&broker) = pins.iter().flatten().find(|id| !brokers.contains(id)) {
        return Err(Refusal::UnknownBroker { broker });
    }
    match resource.spec.replicas.map(|count| count as usize) {
        Some(replicas) if replicas > brokers.len() => {
            Err(Refusal::TooFewBrokers { replicas, brokers: brokers.len() })
        }
        _ => Ok(()),
    }
}

/// The fewest complete replicas that a partition has.
pub(super) fn fewest(found: &Found) -> Option<i32> {
    let count = |partition: &Partition| {
        let adding = found.moves.get(&partition.index).map(Reassignment::origin);
        adding.map_or(partition.replicas.len(), |origin| origin.len()) as i32
    };
    found.topic.partitions.iter().map(count).min()
}

/// Fails until every partition is where the spec wants it.
pub(super) fn follow(
    resource: &KafkaTopic,
    site: &Site,
    found: &Found,
    status: &mut KafkaTopicStatus,
) -> Result<(), Verdict> {
    let fits = |index: i32, replicas: &[NodeId]| match resource.spec.assignments.get(index as usize)
    {
        Some(pinned) => pinned == replicas,
        None => resource.spec.replicas.is_none_or(|count| count as usize == replicas.len()),
    };
    // A rebalance adds a replica for a while, which is nothing to the topic.
    let is_in_place = |partition: &&Partition| match found.moves.get(&partition.index) {
        Some(moving) => {
            [moving.origin(), moving.target()].iter().all(|it| fits(partition.index, it))
        }
        None => fits(partition.index, &partition.replicas),
    };
    let total = found.topic.partitions.len();
    let done = found.topic.partitions.iter().filter(is_in_place).count();
    if done == total {
        return Ok(());
    }
    status.partitions_to_move = Some((total - done) as i32);
    check(resource, site)?;
    if site.is_external() {
        return Err(Refusal::ExternalMove { partitions: total - done }.into());
    }
    if let Some(obstacle) = site.obstacle(resource) {
        return Err(Refusal::CannotMove { obstacle: obstacle.into() }.into());
    }
    let message = format!("{done} of {total} partitions have the replicas that the spec asks for");
    Err(Verdict::reconciling(MOVING, message))
}
