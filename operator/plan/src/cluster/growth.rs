//! Growing claims to `storage.size`, and warning of disks that fill up.

use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use serde_json::json;

use super::pass::Pass;
use super::quantity::bytes;
use super::scene::{Node, Scene};
use super::text::listed;
use super::{Kind, Step, claims, volumes};
use crate::refusal::Refusal;

const WARNING_PERCENT: u128 = 80;

/// Needs no broker, since full disks may be why none answers.
pub fn grow(scene: &Scene, pass: &mut Pass) {
    warn_of_full_disks(scene, pass);
    let (mut growing, mut refusal) = (vec![], None);
    for node in scene.nodes().filter(|node| !claims::is_deleted(node)) {
        let Some(claim) = node.claim else { continue };
        if volumes::foreign_owner(scene.observed, &pass.record.identity, claim).is_some() {
            continue;
        }
        match progress(scene, node, claim) {
            Ok(Growth::Done) => continue,
            Ok(Growth::Asked) => {}
            Ok(Growth::Due(step)) => pass.chains.push(vec![step]),
            Err(cause) => {
                refusal.get_or_insert(cause);
                continue;
            }
        }
        growing.push(node.pool.claim(node.id));
    }
    refusal.into_iter().for_each(|refusal| pass.report(refusal));
    // A file system grows only under a pod.
    if !growing.is_empty() && !scene.spec().stopped {
        let remedy = "see `kubectl describe pvc`; if the volume grows only while detached, \
                      annotate its pod with klamm.dev/restart";
        pass.report(scene.waiting("GrowingClaims", format!("growing {}", listed(growing)), remedy));
    }
}

enum Growth {
    Done,
    Due(Step),
    Asked,
}

fn progress(scene: &Scene, node: Node, claim: &PersistentVolumeClaim) -> Result<Growth, Refusal> {
    let size = &node.pool.spec.storage.size;
    let (spec, status) = (claim.spec.clone().unwrap_or_default(), claim.status.as_ref());
    // Only a claim that is bound has a capacity, and only such a claim can be changed.
    let capacity = status.and_then(|status| status.capacity.as_ref()?.get("storage"));
    let Some(capacity) = capacity.filter(|capacity| bytes(capacity) < bytes(size)) else {
        return Ok(Growth::Done);
    };
    let class = spec.storage_class_name.unwrap_or_default();
    let refuse = |cause: String| Refusal::CannotExpand {
        claim: node.pool.claim(node.id),
        capacity: capacity.0.clone(),
        size: size.0.clone(),
        cause,
    };
    let mut resizes = status.iter().flat_map(|it| it.allocated_resource_statuses.iter().flatten());
    let requested = spec.resources.and_then(|resources| resources.requests?.remove("storage"));
    if requested.is_some_and(|requested| bytes(&requested) >= bytes(size)) {
        return match resizes.find(|(_, state)| state.ends_with("Infeasible")) {
            Some((_, state)) => Err(refuse(format!("its driver reports {state}"))),
            None => Ok(Growth::Asked),
        };
    }
    if class.is_empty() || scene.observed.expandable.get(&class) == Some(&false) {
        return Err(refuse(format!("its storage class {class:?} does not allow volume expansion")));
    }
    let patch = json!({"spec": {"resources": {"requests": {"storage": size}}}});
    Ok(Growth::Due(Step::patch(Kind::Claim, &claim.metadata, patch)))
}

/// Gives no figures, or the status would be written with every change in them.
fn warn_of_full_disks(scene: &Scene, pass: &mut Pass) {
    let Ok(kafka) = scene.kafka else { return };
    let full = scene.brokers().filter(|node| {
        kafka.reports.get(&node.id).and_then(|report| report.disk).is_some_and(|disk| {
            let used = u128::from(disk.total_bytes.saturating_sub(disk.free_bytes));
            used > 0 && used * 100 >= u128::from(disk.total_bytes) * WARNING_PERCENT
        })
    });
    let full: Vec<_> = full.map(|node| node.pool.claim(node.id)).collect();
    if !full.is_empty() {
        pass.status.warnings.push(format!(
            "the disk is over {WARNING_PERCENT}% full on {}; raise storage.size, add brokers or \
             shorten retention",
            listed(full)
        ));
    }
}
