//! Whether the cluster serves, whatever revision it runs.

use k8s_openapi::jiff::Timestamp;
use klamm_api::DeletionPolicy;

use super::layout::REPLICATION_PORT;
use super::{Layout, Observed, guard, pods};
use crate::verdict::has_outlasted;
use crate::{State, Verdict};

pub fn judge(layout: Layout, observed: &Observed, now: Timestamp) -> Verdict {
    let troubles = layout.pools().flat_map(|pool| {
        pool.ids().map(|id| layout.pod(id)).filter_map(move |name| match observed.pods.get(&name) {
            Some(pod) => (!pods::is_ready(pod)).then(|| pods::trouble(&name, pod, now)),
            None => {
                let set = layout.stateful_set(pool);
                let message = format!("StatefulSet {set} has yet to create pod {name}");
                let remedy = format!("see `kubectl describe statefulset {set}`");
                Some(waiting(layout, now, "PodMissing", message, &remedy))
            }
        })
    });
    // A pod that is merely not ready may be waiting for one with a problem of its own.
    let rank = |one: &Verdict| (one.reason == pods::NOT_READY, one.state != State::Stalled);
    if let Some(trouble) = troubles.min_by_key(rank) {
        return trouble;
    }
    match serving(layout, observed) {
        Ok(()) => Verdict::ready(format!("every broker is serving{}", caveat(layout, observed))),
        Err(problem) => {
            let remedy = format!(
                "see the brokers' logs, and check that the operator can reach their port {REPLICATION_PORT}"
            );
            waiting(layout, now, "NotServing", problem, &remedy)
        }
    }
}

/// Stalls once the status has given this reason for too long. Nothing else records since when.
fn waiting(
    layout: Layout,
    now: Timestamp,
    reason: &'static str,
    message: String,
    remedy: &str,
) -> Verdict {
    let status = layout.cluster.status.as_ref();
    if status.is_some_and(|status| has_outlasted(&status.progress, reason, pods::PATIENCE, now)) {
        Verdict::stalled(reason, format!("{message}; {remedy}"))
    } else {
        Verdict::reconciling(reason, message)
    }
}

fn serving(layout: Layout, observed: &Observed) -> Result<(), String> {
    let metadata = observed.metadata.as_ref()?;
    guard::all_registered(metadata, layout.ids())?;
    for topic in &metadata.topics {
        if let Some(offline) = topic.partitions.iter().find(|one| one.leader.is_none()) {
            return Err(format!("partition {}-{} has no leader", topic.name, offline.index));
        }
    }
    Ok(())
}

fn caveat(layout: Layout, observed: &Observed) -> &'static str {
    let mut policies = layout.pools().map(|pool| pool.spec.storage.deletion_policy);
    if observed.volumes.is_none() && policies.any(|policy| policy == DeletionPolicy::Retain) {
        ", but the operator may not manage PersistentVolumes, so deleting the namespace can \
         destroy the data; set the chart's retainVolumes to true"
    } else {
        ""
    }
}
