//! Reading a pod's state.

use k8s_openapi::api::core::v1::{ContainerStatus, PersistentVolumeClaim, Pod, PodCondition};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::observed::annotation;
use crate::Verdict;

pub const CONTAINER: &str = "klamm";
pub const CONFIG_VOLUME: &str = "config";
pub const REVISION: &str = "klamm.dev/revision";
pub const NOT_READY: &str = "PodNotReady";

const CRASH_LOOP_RESTARTS: i32 = 3;
const IMAGE_FAILURES: [&str; 3] = ["ErrImagePull", "ImagePullBackOff", "InvalidImageName"];
/// Time enough for a volume to be provisioned or a node to be added.
pub const SCHEDULING_PATIENCE: SignedDuration = SignedDuration::from_mins(5);
/// How long any other wait may last before somebody is asked to look.
pub const PATIENCE: SignedDuration = SignedDuration::from_mins(10);

pub fn is_ready(pod: &Pod) -> bool {
    !is_stopping(pod) && condition(pod, "Ready").is_some_and(|ready| ready.status == "True")
}

pub fn is_stopping(pod: &Pod) -> bool {
    pod.metadata.deletion_timestamp.is_some()
}

pub fn revision(pod: &Pod) -> Option<&str> {
    annotation(&pod.metadata, REVISION)
}

pub fn image(pod: &Pod) -> Option<&str> {
    pod.spec.as_ref()?.containers.iter().find(|one| one.name == CONTAINER)?.image.as_deref()
}

/// The name of the ConfigMap that has the pod's `server.properties`.
pub fn config_map(pod: &Pod) -> Option<&str> {
    let mut volumes = pod.spec.as_ref()?.volumes.iter().flatten();
    Some(&volumes.find(|volume| volume.name == CONFIG_VOLUME)?.config_map.as_ref()?.name)
}

pub fn cannot_pull(pod: &Pod) -> bool {
    let waiting = container(pod).and_then(|one| one.state.as_ref()?.waiting.as_ref());
    waiting.and_then(|one| one.reason.as_deref()).is_some_and(|one| IMAGE_FAILURES.contains(&one))
}

pub fn unschedulable(pod: &Pod) -> Option<&PodCondition> {
    condition(pod, "PodScheduled").filter(|one| one.status == "False")
}

/// When the pod stopped being ready, or was made.
pub fn unready_since(pod: &Pod) -> Option<&Time> {
    let since = condition(pod, "Ready").and_then(|ready| ready.last_transition_time.as_ref());
    since.or(pod.metadata.creation_timestamp.as_ref())
}

/// Whether no container can have run on the claim: it has no volume, or its first pod has yet to start.
pub fn has_never_run(pod: Option<&Pod>, claim: Option<&PersistentVolumeClaim>) -> bool {
    let bound =
        claim.filter(|claim| claim.spec.as_ref().is_some_and(|it| it.volume_name.is_some()));
    let Some(claim) = bound else { return true };
    pod.is_some_and(|pod| {
        let made = pod
            .metadata
            .creation_timestamp
            .as_ref()
            .zip(claim.metadata.creation_timestamp.as_ref());
        // A StatefulSet makes the two together, though a second may turn between them.
        made.is_some_and(|(pod, claim)| pod.0.duration_since(claim.0).as_secs() <= 1)
            && container(pod).is_none_or(|container| container.restart_count == 0)
            && (unschedulable(pod).is_some() || cannot_pull(pod))
    })
}

/// Whether the pod has never been ready, or keeps crashing. One that has served and is down for a
/// moment is not broken: it is likely to do better than its replacement.
pub fn is_broken(pod: &Pod) -> bool {
    let changed = |type_| Some(condition(pod, type_)?.last_transition_time.as_ref()?.0);
    // The kubelet first sets both together, though a second may turn between the two.
    let was_ready = (changed("Ready").zip(changed("Initialized")))
        .is_some_and(|(ready, started)| ready.duration_since(started).as_secs() > 1);
    !is_ready(pod) && (!was_ready || container(pod).is_some_and(keeps_crashing))
}

/// Why a pod is not ready. `excuse` is what it says itself.
pub fn trouble(name: &str, pod: &Pod, excuse: Option<&str>, now: Timestamp) -> Verdict {
    let is_overdue =
        |since: Option<&Time>| since.is_some_and(|time| now.duration_since(time.0) > PATIENCE);
    let describe = format!("`kubectl describe pod {name}`");
    if is_stopping(pod) {
        return if is_overdue(pod.metadata.deletion_timestamp.as_ref()) {
            let message = format!("pod {name} does not stop; see {describe}, and check its node");
            Verdict::stalled("PodStopping", message)
        } else {
            Verdict::reconciling("PodStopping", format!("pod {name} is stopping"))
        };
    }
    if let Some(refused) = unschedulable(pod) {
        let cause = refused.message.as_deref().unwrap_or_default();
        let message = format!("pod {name} cannot be scheduled: {cause}");
        let since = refused.last_transition_time.as_ref().map_or(now, |time| time.0);
        return if now.duration_since(since) > SCHEDULING_PATIENCE {
            Verdict::stalled("Unschedulable", message)
        } else {
            Verdict::reconciling("Unschedulable", message)
        };
    }
    if cannot_pull(pod) {
        let image = image(pod).unwrap_or_default();
        let remedy = "correct spec.image, or the chart's brokerImage or imagePullSecrets";
        let message = format!("pod {name} cannot pull the image {image}; {remedy}");
        return Verdict::stalled("ImageUnavailable", message);
    }
    if let Some(container) = container(pod).filter(|one| keeps_crashing(one)) {
        let message = format!("pod {name} keeps crashing: {}", last_words(container));
        return Verdict::stalled("PodCrashing", message);
    }
    let excuse = excuse.map(|excuse| format!(" ({excuse})")).unwrap_or_default();
    if is_overdue(unready_since(pod)) {
        let remedy = format!("see `kubectl logs {name}` and {describe}");
        return Verdict::stalled(
            NOT_READY,
            format!("pod {name} is still not ready{excuse}; {remedy}"),
        );
    }
    Verdict::reconciling(NOT_READY, format!("pod {name} is not ready yet{excuse}"))
}

pub fn has_process(pod: &Pod) -> bool {
    container(pod).is_some_and(is_running)
}

fn is_running(container: &ContainerStatus) -> bool {
    container.state.as_ref().is_some_and(|state| state.running.is_some())
}

fn keeps_crashing(container: &ContainerStatus) -> bool {
    container.restart_count >= CRASH_LOOP_RESTARTS && !is_running(container)
}

fn last_words(container: &ContainerStatus) -> &str {
    let states = container.state.iter().chain(&container.last_state);
    let end = states.filter_map(|state| state.terminated.as_ref()).next();
    let reason = end.and_then(|end| end.reason.as_deref());
    let logged = end.and_then(|end| end.message.as_deref()?.trim_end().lines().next_back());
    // A process that the kernel kills has said nothing about it.
    reason.filter(|reason| *reason != "Error").or(logged).unwrap_or("see its log")
}

fn container(pod: &Pod) -> Option<&ContainerStatus> {
    pod.status.as_ref()?.container_statuses.as_ref()?.iter().find(|one| one.name == CONTAINER)
}

fn condition<'a>(pod: &'a Pod, type_: &str) -> Option<&'a PodCondition> {
    pod.status.as_ref()?.conditions.as_ref()?.iter().find(|one| one.type_ == type_)
}
