//! Growing, shrinking and moving the quorum, one voter at a time.

use std::collections::BTreeSet;

use klamm_client::VoterListener;
use klamm_protocol::NodeId;

use super::desired::Desired;
use super::pass::Pass;
use super::pool::{COMBINED_VOTERS, Pool, is_broker};
use super::properties::{CONTROLLER, Inputs};
use super::record::Identity;
use super::scene::Scene;
use super::text::listed;
use super::{Kafka, Request, guard};
use crate::Verdict;

const CHANGING: &str = "ChangingVoters";

/// The dedicated controllers, or else three brokers: first those that vote already.
pub fn wanted(pools: &[Pool], current: &BTreeSet<NodeId>) -> BTreeSet<NodeId> {
    let candidates = pools.iter().flat_map(|pool| {
        pool.staying().filter(|id| pool.candidates().contains(id) || current.contains(id))
    });
    let (mut brokers, controllers): (Vec<_>, Vec<_>) = candidates.partition(|id| is_broker(*id));
    brokers.sort_by_key(|id| !current.contains(id));
    brokers.truncate(COMBINED_VOTERS);
    BTreeSet::from_iter(if controllers.is_empty() { brokers } else { controllers })
}

/// Brings the record up to date. Brokers get the controller role before any of them votes, and
/// lose it only once none is seen to.
pub fn follow(scene: &Scene, identity: &mut Identity) {
    if identity.cluster_id.is_none() {
        return;
    }
    let seen = scene.kafka.as_ref().ok().map(|kafka| kafka.voters());
    if let Some(voters) = seen.filter(|voters| !voters.is_empty()) {
        identity.brokers_may_vote = voters.iter().any(|id| is_broker(*id));
        identity.voters = voters;
    }
    identity.brokers_may_vote |=
        wanted(&scene.pools, &identity.voters).iter().any(|id| is_broker(*id));
}

pub fn advance(desired: Desired, kafka: &Kafka, pass: &mut Pass) {
    let (scene, current) = (desired.scene, kafka.voters());
    let wanted = wanted(&scene.pools, &current);
    if wanted == current {
        return;
    }
    let change = if pass.is_disruptive {
        Err("another node goes first".into())
    } else if wanted.is_subset(&current) {
        removal(scene, kafka, pass, &wanted)
    } else {
        addition(scene, kafka, &(&wanted - &current))
    };
    let goal = format!("moving the quorum to nodes {}", listed(&wanted));
    match change {
        Ok(request) => {
            pass.report(Verdict::reconciling(CHANGING, goal));
            pass.is_disruptive = true;
            pass.send(kafka, [request]);
        }
        Err(cause) => pass.report(Verdict::reconciling(CHANGING, format!("{goal}: {cause}"))),
    }
}

/// A newcomer that is caught up adds to the live majority, so no other node has a say.
fn addition(scene: &Scene, kafka: &Kafka, missing: &BTreeSet<NodeId>) -> Result<Request, String> {
    let request = |id: &NodeId| {
        let node = scene.node(*id).filter(|node| node.is_ready())?;
        Inputs::of(scene, node.pod?).filter(|inputs| inputs.gives_role(node.pool, *id))?;
        let mut observers = kafka.quorum.observers.iter();
        let observer = observers.find(|one| one.id == *id && kafka.follows(one))?;
        let listener = VoterListener {
            name: CONTROLLER.0.to_uppercase(),
            host: scene.layout.host(&node.pod_name()),
            port: CONTROLLER.1 as u16,
        };
        Some(Request::AddVoter { id: *id, directory_id: observer.directory_id, listener })
    };
    let waiting = || format!("waiting for {} to follow it as a controller", listed(missing));
    missing.iter().find_map(request).ok_or_else(waiting)
}

fn removal(
    scene: &Scene,
    kafka: &Kafka,
    pass: &Pass,
    wanted: &BTreeSet<NodeId>,
) -> Result<Request, String> {
    let surplus = kafka.quorum.voters.iter().filter(|voter| !wanted.contains(&voter.id));
    // One that is down goes first, and the leader last, so that the quorum elects only once.
    let order = |voter: &&_| {
        let klamm_client::QuorumMember { id, .. } = voter;
        (kafka.follows(voter), Some(*id) == kafka.quorum.leader, -id)
    };
    let voter = surplus.clone().min_by_key(order).ok_or("no voter is left over")?;
    let id = voter.id;
    // A drain may take long, or be called off. Until it ends, the quorum keeps its strength.
    let is_weakened = kafka.quorum.voters.len() <= COMBINED_VOTERS;
    if is_weakened && scene.leaving().contains(&id) && kafka.holders().contains(&id) {
        return Err(format!("broker {id} votes until it has been drained"));
    }
    let down = surplus.filter(|other| !kafka.follows(other)).map(|other| other.id);
    // An empty leaver that is down may itself be waiting for this voter to go.
    let needed = &kafka.holders() | &kafka.voters();
    let idle = scene.leaving().into_iter().filter(|leaver| !needed.contains(leaver));
    guard::may_stop(scene, pass, &Vec::from_iter(down.chain(idle).chain([id])))?;
    Ok(Request::RemoveVoter { id, directory_id: voter.directory_id })
}
