//! Whether the cluster serves, whatever revision it runs.

use super::layout::REPLICATION_PORT;
use super::pass::Pass;
use super::scene::{Node, Scene};
use super::{guard, pods, recovery, replace};
use crate::{State, Verdict};

pub fn judge(scene: &Scene, pass: &mut Pass) {
    let troubles = scene.nodes().filter_map(|node| trouble(scene, pass, node));
    // A pod that is merely not ready may be waiting for one with a problem of its own.
    let rank = |one: &Verdict| (one.reason == pods::NOT_READY, one.state != State::Stalled);
    if let Some(trouble) = troubles.min_by_key(rank) {
        pass.report(trouble);
    } else if let Err(problem) = serving(scene) {
        let remedy = format!(
            "see the brokers' logs, and check that the operator can reach their port {REPLICATION_PORT}"
        );
        pass.report(scene.waiting("NotServing", problem, &remedy));
    }
}

/// For a cluster that has `spec.stopped`.
pub fn stopping(scene: &Scene) -> Verdict {
    let stopped = Verdict::ready("spec.stopped is set, so no pod runs; the disks are kept");
    match scene.observed.pods.keys().next() {
        Some(name) => {
            let remedy = format!("see `kubectl describe pod {name}`, and check its node");
            scene.waiting("Stopping", format!("waiting for pod {name} to stop"), &remedy)
        }
        None => Verdict { reason: "Stopped", ..stopped },
    }
}

fn trouble(scene: &Scene, pass: &Pass, node: Node) -> Option<Verdict> {
    let (name, set) = (node.pod_name(), &node.pool.set);
    let Some(pod) = node.pod else {
        let message = format!("StatefulSet {set} has yet to create pod {name}");
        let remedy = format!("see `kubectl describe statefulset {set}`");
        return Some(scene.waiting("PodMissing", message, &remedy));
    };
    let advice =
        || format!("if its disk is lost, {}", replace::advice(&pass.record.identity, node.id));
    if let Some(host) = scene.observed.failed_host(pod) {
        let message = format!("pod {name} is on node {host}, which is down; {}", advice());
        let since = pods::unready_since(pod).filter(|_| !node.is_ready());
        let waited = since.map(|since| scene.now.duration_since(since.0));
        let state = if waited > Some(pods::SCHEDULING_PATIENCE) {
            State::Stalled
        } else {
            State::Reconciling
        };
        return Some(Verdict { state, ..Verdict::reconciling("NodeDown", message) });
    }
    if node.is_ready() {
        return None;
    }
    let excuse = scene.observed.excuses.get(&name).map(|excuse| recovery::without_offer(excuse));
    let mut trouble = pods::trouble(&name, pod, excuse, scene.now);
    let is_pinned_by_its_disk = pods::unschedulable(pod)
        .and_then(|refusal| refusal.message.as_ref())
        .is_some_and(|cause| cause.contains("node affinity") && cause.contains("olume"));
    if is_pinned_by_its_disk || (pods::is_stopping(pod) && trouble.state == State::Stalled) {
        trouble.message = format!("{}; {}", trouble.message.trim_end_matches('.'), advice());
    }
    Some(trouble)
}

fn serving(scene: &Scene) -> Result<(), String> {
    let kafka = scene.kafka.clone()?;
    guard::all_serve(kafka, scene.nodes().map(|node| node.id))?;
    if let Some(silent) = scene.brokers().find(|node| !kafka.reports.contains_key(&node.id)) {
        return Err(format!("broker {} does not answer the operator", silent.id));
    }
    match kafka.partitions().find(|partition| partition.state.leader.is_none()) {
        Some(offline) => Err(format!("partition {} has no leader", offline.id())),
        None => Ok(()),
    }
}
