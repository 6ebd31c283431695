//! The way back from a lost quorum. The controllers that are stuck say which of them has the
//! longest log, and with what value it would carry on alone. That can lose metadata, so a person
//! has to ask for it.

use klamm_api::annotations::RECOVER_QUORUM;
use klamm_protocol::NodeId;

use super::pass::Pass;
use super::scene::Scene;
use super::{Kind, Manner, Step, claims, pods};
use crate::refusal::Refusal;

const SETTING: &str = "klamm.recover.from=";

pub fn recover(scene: &Scene, pass: &mut Pass) {
    let excuses = scene.observed.excuses.values().filter(|_| scene.kafka.is_err());
    let offers: Vec<_> = excuses.filter_map(|excuse| offer(excuse)).collect();
    let (identity, work) = (&mut pass.record.identity, &mut pass.record.work);

    let request =
        scene.request(RECOVER_QUORUM).filter(|it| identity.recovery.as_deref() != Some(it));
    let accepted = offers.iter().find(|(value, _)| Some(*value) == request);
    if let Some((value, id)) = accepted {
        identity.recovery = Some((*value).into());
        work.recovering = scene.node(*id).and_then(|node| node.pod?.metadata.uid.clone());
    }
    let mut nodes =
        scene.nodes().filter(|node| work.recovering.is_some() && !claims::is_deleted(node));
    let survivor =
        nodes.find_map(|node| node.pod.filter(|pod| pod.metadata.uid == work.recovering));
    let survivor = survivor.filter(|pod| !pods::is_stopping(pod));
    if survivor.is_none() {
        work.recovering = None;
    }

    let taken_up = identity.recovery.clone();
    if let Some(pod) = survivor {
        // With no quorum the guard cannot pass, and there is nothing left for it to protect.
        pass.disrupt(vec![Step::delete(Kind::Pod, &pod.metadata, Manner::Plain)]);
    }
    match offers.iter().find(|(value, _)| Some(*value) == taken_up.as_deref()).or(offers.first()) {
        Some((value, id)) if Some(*value) == taken_up.as_deref() => {
            let message = format!("recovering the quorum from node {id}");
            pass.report(scene.waiting("RecoveringQuorum", message, "see that node's log"));
        }
        Some((value, id)) if looks_lasting(scene, pass, *id) => {
            pass.report(Refusal::QuorumLost { id: *id, value: (*value).into() });
        }
        _ => {}
    }
}

/// A controller makes its offer in any outage of the majority, and most of those pass.
fn looks_lasting(scene: &Scene, pass: &Pass, survivor: NodeId) -> bool {
    let (observed, voters) = (scene.observed, &pass.record.identity.voters);
    let pod = |id: &NodeId| scene.node(*id)?.pod;
    let stranded = voters.iter().filter_map(pod).filter_map(|pod| observed.failed_host(pod));
    let since = pod(&survivor).and_then(pods::unready_since);
    observed.excuses.values().any(|excuse| excuse.contains("has lost its quorum"))
        || stranded.count() * 2 >= voters.len()
        || since.is_some_and(|since| scene.now.duration_since(since.0) > pods::PATIENCE)
}

/// The offer tells how to do by hand what the annotation does here.
pub fn without_offer(excuse: &str) -> &str {
    let before = excuse.split_once(SETTING).and_then(|(before, _)| before.rsplit_once(';'));
    before.map_or(excuse, |(rest, _)| rest)
}

/// Reads `... klamm.recover.from=VALUE on node ID ...`.
fn offer(excuse: &str) -> Option<(&str, NodeId)> {
    let (value, rest) = excuse.split_once(SETTING)?.1.split_once(" on node ")?;
    let id = rest.split(|letter: char| !letter.is_ascii_digit()).next()?.parse().ok()?;
    let is_plain =
        value.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_:".contains(letter));
    is_plain.then_some((value, id))
}
