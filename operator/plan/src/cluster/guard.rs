//! The one check that every disruption has to pass. What is not known counts against it.

use klamm_client::TopicPartition;
use klamm_protocol::NodeId;

use super::observed::is_seen;
use super::pass::Pass;
use super::pool::is_broker;
use super::scene::{Node, Scene};
use super::{Kafka, Kind, Manner, Step, claims};

/// Whether the cluster can do without the nodes `leaving`, and if not, what it waits for.
pub fn may_stop<'a>(
    scene: &Scene<'a>,
    pass: &Pass,
    leaving: &[NodeId],
) -> Result<&'a Kafka, String> {
    nothing_else_stops(scene, pass)?;
    let others = || scene.nodes().filter(|node| !leaving.contains(&node.id));
    if let Some(node) = others().find(|node| !node.is_ready()) {
        return Err(format!("pod {} is not ready", node.pod_name()));
    }
    let kafka = scene.kafka.clone()?;
    all_serve(kafka, others().map(|node| node.id))?;
    other_voters_follow(kafka, leaving)?;
    for partition in kafka.partitions() {
        let mut needed = partition.established().filter(|id| !leaving.contains(id));
        if let Some(id) = needed.find(|id| !partition.is_in_sync(*id)) {
            return Err(format!("broker {id} is not in sync for {}", partition.id()));
        }
    }
    Ok(kafka)
}

/// All that has to hold in order to stop a node that serves nobody.
pub fn nothing_else_stops(scene: &Scene, pass: &Pass) -> Result<(), String> {
    claims::none_is_deleted(scene, &pass.record).map_err(|refusal| refusal.to_string())?;
    if pass.is_disruptive { Err("another node goes first".into()) } else { Ok(()) }
}

/// The step that stops a node which has passed [`may_stop`]. A drain of a Kubernetes node may have
/// got there in the meantime, so it goes through the disruption budget.
pub fn evict(scene: &Scene, node: Node) -> Result<Step, String> {
    let pod = node.pod.ok_or_else(|| format!("pod {} is missing", node.pod_name()))?;
    let name = scene.layout.budget();
    let budget = scene.observed.child(Kind::Budget, &name).filter(|budget| is_seen(budget));
    // An eviction that was cut short has taken the budget for this pod, and keeps it for two minutes.
    if budget.is_some_and(|it| it.data["status"]["disruptedPods"].get(node.pod_name()).is_some()) {
        return Ok(Step::delete(Kind::Pod, &pod.metadata, Manner::Plain));
    }
    let allowed = budget.and_then(|budget| budget.data["status"]["disruptionsAllowed"].as_i64());
    if allowed < Some(node.is_ready().into()) {
        return Err(format!("PodDisruptionBudget {name} allows no disruption yet"));
    }
    Ok(Step::delete(Kind::Pod, &pod.metadata, Manner::Evict))
}

pub fn all_serve(kafka: &Kafka, mut ids: impl Iterator<Item = NodeId>) -> Result<(), String> {
    match ids.find(|id| is_broker(*id) && !kafka.is_live(*id)) {
        Some(id) => Err(format!("broker {id} is not serving in the cluster")),
        None => Ok(()),
    }
}

pub fn other_voters_follow(kafka: &Kafka, leaving: &[NodeId]) -> Result<(), String> {
    kafka.quorum.leader.ok_or("the quorum has no leader")?;
    let mut others = kafka.quorum.voters.iter().filter(|voter| !leaving.contains(&voter.id));
    match others.find(|voter| !kafka.follows(voter)) {
        Some(voter) => Err(format!("voter {} is not caught up with the quorum", voter.id)),
        None => Ok(()),
    }
}

/// Whether a majority of the voters has the metadata log without node `id`.
pub fn quorum_outlives(kafka: &Kafka, id: NodeId) -> bool {
    let voters = &kafka.quorum.voters;
    let others = voters.iter().filter(|voter| voter.id != id && kafka.follows(voter));
    others.count() * 2 > voters.len()
}

/// The partitions whose acknowledged records may be on broker `id` alone.
pub fn only_copies(kafka: &Kafka, id: NodeId) -> Vec<TopicPartition> {
    let held = kafka.partitions().filter(|partition| partition.is_on(id));
    let alone = held.filter(|partition| {
        let mut others = partition.state.replicas.iter().filter(|other| **other != id);
        !others.any(|other| partition.is_in_sync(*other))
    });
    alone.map(|partition| partition.id()).collect()
}
