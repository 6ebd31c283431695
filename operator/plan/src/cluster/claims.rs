//! Whether the claims are fit to run on.

use klamm_api::DeletionPolicy;

use super::pool::Pool;
use super::record::Record;
use super::scene::{Node, Scene};
use super::{Kind, volumes};
use crate::refusal::Refusal;

pub fn is_deleted(node: &Node) -> bool {
    node.claim.is_some_and(|claim| claim.metadata.deletion_timestamp.is_some())
}

/// A deleted claim lasts only while its pod does, so a restart would put that node on an empty
/// disk. That is what a replacement is for.
pub fn none_is_deleted(scene: &Scene, record: &Record) -> Result<(), Refusal> {
    let replaced = record.work.replacement.as_ref().map(|replacement| replacement.node);
    let is_ours = |node: &Node| {
        node.claim.is_some_and(|claim| scene.layout.is_ours(Kind::Claim, &claim.metadata))
    };
    let mut deleted = scene.nodes().filter(|node| is_deleted(node) && is_ours(node));
    let Some(node) = deleted.find(|node| Some(node.id) != replaced) else {
        return Ok(());
    };
    let precaution = if scene.observed.volumes.is_none() {
        "set the chart's retainVolumes to true and storage.deletionPolicy to Retain, then "
    } else if scene.pools.iter().any(|it| it.spec.storage.deletion_policy != DeletionPolicy::Retain)
    {
        "set storage.deletionPolicy to Retain, then "
    } else {
        ""
    };
    let replace = super::replace::advice(&record.identity, node.id);
    Err(Refusal::ClaimDeleted { claim: node.pool.claim(node.id), precaution, replace })
}

/// The broker refuses such a disk too. This names it, also where the pod cannot say so.
pub fn none_is_foreign(scene: &Scene, record: &Record) -> Result<(), Refusal> {
    for node in scene.nodes().filter(|node| !node.is_ready()) {
        let Some(claim) = node.claim else { continue };
        if let Some(owner) = volumes::foreign_owner(scene.observed, &record.identity, claim) {
            return Err(Refusal::ForeignDisk { claim: node.pool.claim(node.id), owner });
        }
    }
    Ok(())
}

/// A new StatefulSet takes any claim of the right name, whatever class its template asks for.
/// A spec that names no class accepts any, since Kubernetes fills in the default of the day.
pub fn fit(scene: &Scene, pool: &Pool) -> Result<(), Refusal> {
    let runs = scene.observed.child(Kind::StatefulSet, &pool.set).is_some()
        || scene.nodes_of(pool).any(|node| node.pod.is_some());
    let Some(asked) = pool.spec.storage.class_name.as_ref().filter(|_| !runs) else {
        return Ok(());
    };
    let difference = |class: Option<String>| {
        let class = class.unwrap_or_default();
        (class != *asked)
            .then(|| format!("has the class {class:?} where storage.className is {asked:?}"))
    };
    let strays = volumes::strays(scene.layout, scene.observed, pool);
    for node in scene.nodes_of(pool) {
        let name = pool.claim(node.id);
        if let Some(claim) = node.claim {
            let spec = claim.spec.clone().unwrap_or_default();
            if let Some(difference) = difference(spec.storage_class_name) {
                let object = format!("{} {name}", Kind::Claim);
                return Err(match spec.volume_name {
                    Some(_) => Refusal::DiskDiffers { object, difference },
                    None => Refusal::UnboundClaimDiffers { claim: name, difference },
                });
            }
        } else if let Some(stray) = strays.iter().find(|stray| stray.claim == name) {
            let spec = stray.volume.spec.clone().unwrap_or_default();
            if let Some(difference) = difference(spec.storage_class_name) {
                let volume = stray.volume.metadata.name.as_deref().unwrap_or_default();
                let object = format!("{} {volume} of claim {name}", Kind::Volume);
                return Err(Refusal::DiskDiffers { object, difference });
            }
        }
    }
    Ok(())
}
