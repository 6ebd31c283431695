//! Restarting the pods that run an old revision, one at a time.

use std::cmp::Reverse;

use k8s_openapi::api::core::v1::Pod;
use klamm_protocol::NodeId;

use super::{Kind, Layout, Observed, Step, claims, guard, pods};
use crate::Verdict;

pub enum Roll {
    Done,
    Restart(Step, Verdict),
    Wait(Verdict),
}

/// `revisions` has the revision that each node should run.
pub fn next(layout: Layout, observed: &Observed, revisions: &[(NodeId, String)]) -> Roll {
    let outdated = revisions.iter().filter_map(|(id, revision)| {
        let pod = observed.pods.get(&layout.pod(*id))?;
        (pods::revision(pod) != Some(revision) && !pods::is_stopping(pod)).then_some((*id, pod))
    });
    let controller = observed.metadata.as_ref().ok().and_then(|metadata| metadata.controller);
    // The active controller goes last, so that the quorum elects only once.
    let order = |(id, pod): &(NodeId, &Pod)| {
        (!pods::is_broken(pod), pods::is_ready(pod), Some(*id) == controller, Reverse(*id))
    };
    let Some((id, pod)) = outdated.min_by_key(order) else { return Roll::Done };
    let name = layout.pod(id);

    // A broken pod serves nobody, and waiting for it to heal would keep a revert from working.
    let allowed = if pods::is_broken(pod) {
        claims::none_is_deleted(layout, observed).map_err(|refusal| refusal.to_string())
    } else {
        guard::may_stop(layout, observed, id)
    };
    match allowed {
        Ok(()) => Roll::Restart(
            Step::delete(Kind::Pod, &pod.metadata),
            Verdict::reconciling("Rolling", format!("restarting pod {name} to apply the change")),
        ),
        Err(blocker) => Roll::Wait(Verdict::reconciling(
            "Rolling",
            format!("waiting to restart pod {name}: {blocker}"),
        )),
    }
}
