//! The one code path that lowers a pool's size. A node goes only once it has neither a replica nor
//! a vote: `live.rs` cordons it, `moves` drains it, and `voters.rs` takes it out of the quorum.

use std::collections::BTreeSet;

use klamm_protocol::NodeId;

use super::pass::Pass;
use super::pool::{DATA_VOLUME, is_broker};
use super::record::{Identity, Members};
use super::scene::Scene;
use super::text::listed;
use super::{Kafka, Kind, Layout, Observed, Replicas, Request, guard, live, pods, volumes, voters};
use crate::Verdict;
use crate::refusal::Refusal;

const REMOVING: &str = "RemovingNodes";

/// Founding takes every founder. While one has never run, there is neither data nor a quorum, and no
/// broker could ever say so. Then the cluster starts over from its spec.
pub fn start_over_if_unfounded(layout: Layout, observed: &Observed, identity: &mut Identity) {
    let has_never_run = |(name, members): (&String, &Members)| {
        let founders = identity.voters.range(members.first_id..members.first_id + members.size);
        let mut pods =
            founders.map(|id| format!("{}-{name}-{}", layout.name(), id - members.first_id));
        pods.any(|pod| {
            let claim = observed.claims.get(&format!("{DATA_VOLUME}-{pod}"));
            pods::has_never_run(observed.pods.get(&pod), claim)
        })
    };
    if identity.cluster_id.is_some()
        || volumes::disks(layout, observed).any(|(kind, _)| kind == Kind::Volume)
        || !identity.pools.iter().any(has_never_run)
    {
        return;
    }
    let pools = layout.pools();
    let has_new_founders = voters::wanted(&pools, &BTreeSet::new()) != identity.voters;
    for (name, members) in &mut identity.pools {
        let wanted = pools.iter().find(|pool| pool.name == *name).filter(|_| !has_new_founders);
        members.size = members.size.min(wanted.map_or(0, |pool| pool.wanted));
    }
    if has_new_founders {
        identity.voters.clear();
        identity.false_starts += 1;
    }
}

/// Brokers that cannot all be drained stay as they are: not cordoned, and with their votes.
pub fn hold_if_impossible(scene: &mut Scene, pass: &mut Pass) {
    let Ok(kafka) = scene.kafka else { return };
    if !scene.leaving().into_iter().any(is_broker) {
        return;
    }
    let brokers = scene.staying_brokers().len();
    // An internal topic has no spec, so it is given fewer replicas.
    let too_wide = kafka.partitions().filter(|it| !it.topic.is_internal).filter(|partition| {
        let wish = scene.observed.wishes.as_ref().and_then(|all| all.get(&partition.topic.name));
        let wished = match wish.map(|wish| &wish.replicas) {
            Some(Replicas::Count(count)) => Some(*count),
            Some(Replicas::Pinned(pins)) => pins.get(partition.state.index as usize).map(Vec::len),
            None => None,
        };
        let current =
            partition.moving.map_or(partition.state.replicas.len(), |it| it.target().len());
        wished.map_or(current, |wished| wished.min(current)) > brokers
    });
    let mut topics: Vec<_> = too_wide.map(|partition| &partition.topic.name).collect();
    topics.dedup();
    if !topics.is_empty() {
        pass.report(Refusal::TopicsTooWide { topics: listed(topics), brokers });
        for pool in scene.pools.iter_mut().filter(|pool| pool.has_brokers()) {
            pool.wanted = pool.wanted.max(pool.size);
        }
    }
}

pub fn advance(scene: &Scene, pass: &mut Pass) {
    if let Ok(kafka) = scene.kafka {
        unregister(scene, kafka, pass);
    }
    let leaving = scene.leaving();
    if leaving.is_empty() {
        return;
    }
    let waiting = |cause| {
        let message = format!("waiting to remove nodes {}: {cause}", listed(&leaving));
        Verdict::reconciling(REMOVING, message)
    };
    let kafka = match &scene.kafka {
        Ok(kafka) => kafka,
        Err(cause) => return pass.report(waiting(cause.clone())),
    };
    let (holders, voters) = (kafka.holders(), kafka.voters());
    // A live broker that is not cordoned could be given a partition on its way out.
    let is_closed =
        |id| !kafka.is_live(id) || kafka.reports.get(&id).is_some_and(live::is_cordoned);
    let is_free = |id: &NodeId| !holders.contains(id) && !voters.contains(id) && is_closed(*id);
    let going: Vec<_> =
        scene.pools.iter().flat_map(|pool| pool.leaving().rev().take_while(is_free)).collect();
    if going.is_empty() {
        // The drain and the change of voters speak for themselves.
        if !leaving.iter().any(|id| holders.contains(id) || voters.contains(id)) {
            pass.report(waiting("they are not cordoned yet".into()));
        }
        return;
    }
    // One that is empty need not be ready, though it has to wait for its turn.
    let idle: Vec<_> = leaving.iter().copied().filter(is_free).collect();
    if let Err(cause) = guard::may_stop(scene, pass, &idle) {
        return pass.report(waiting(cause));
    }
    let identity = &mut pass.record.identity;
    for pool in &scene.pools {
        let gone = pool.leaving().filter(|id| going.contains(id)).count() as i32;
        identity.pools.entry(pool.name.clone()).and_modify(|members| members.size -= gone);
    }
    identity.evened.retain(|id| !going.contains(id));
    identity.departed.extend(going.iter().filter(|id| is_broker(**id)));
    pass.is_disruptive = true;
    pass.report(Verdict::reconciling(REMOVING, format!("removing nodes {}", listed(&going))));
}

/// Only once its process has ended: a running one would exit, be started, and register again.
fn unregister(scene: &Scene, kafka: &Kafka, pass: &mut Pass) {
    let members: Vec<_> = scene.nodes().map(|node| node.pod_name()).collect();
    let stray = scene.observed.pods.keys().find(|name| !members.contains(name));
    if let Some(name) = stray {
        let remedy = format!("if its node is gone, run `kubectl delete pod {name} --force`");
        pass.report(scene.waiting(REMOVING, format!("waiting for pod {name} to stop"), &remedy));
    }
    let departed = &mut pass.record.identity.departed;
    if departed.is_empty() {
        return;
    }
    // One that was given a replica at the last moment is drained like any leaver.
    let holders = kafka.holders();
    departed.retain(|id| stray.is_some() || kafka.brokers.contains_key(id) || holders.contains(id));
    let registered = departed.iter().filter(|id| kafka.brokers.contains_key(id));
    let registered: Vec<_> = registered.filter(|id| !holders.contains(id)).copied().collect();
    if !registered.is_empty() && stray.is_none() {
        let message = format!("unregistering brokers {}", listed(&registered));
        pass.report(Verdict::reconciling(REMOVING, message));
        let ended = registered.into_iter().filter(|id| !kafka.is_live(*id));
        pass.send(kafka, ended.map(Request::Unregister));
    }
}
