//! Keeping the disks. Claims outlive their cluster but not their namespace, so volumes are set to
//! outlive their claims, and are bound again when the cluster returns.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{ObjectReference, PersistentVolume, PersistentVolumeClaim};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use klamm_api::DeletionPolicy;
use kube::api::{DynamicObject, ObjectMeta};
use serde_json::{Value, json};

use super::layout::{CLUSTER_LABEL, NAMESPACE_LABEL};
use super::observed::annotation;
use super::pool::Pool;
use super::record::{self, Identity};
use super::{Action, Kind, Layout, Observed, Step, children, pods};

const FORMER_POLICY: &str = "klamm.dev/former-reclaim-policy";
const RETAIN: &str = "Retain";

/// A volume of ours that has lost its claim.
pub struct Stray<'a> {
    pub claim: &'a str,
    pub volume: &'a PersistentVolume,
}

/// Only for a pool that does not run: deleting the claim of a running pool asks for an empty disk.
pub fn strays<'a>(layout: Layout<'a>, observed: &'a Observed, pool: &Pool) -> Vec<Stray<'a>> {
    if observed.child(Kind::StatefulSet, &pool.set).is_some() {
        return vec![];
    }
    let is_stray = |claim: &str| {
        !observed.claims.contains_key(claim) && pool.ids().any(|id| pool.claim(id) == claim)
    };
    let strays = ours(layout, observed).filter(|(claim, _)| is_stray(claim));
    strays.map(|(claim, volume)| Stray { claim, volume }).collect()
}

/// The claims and volumes that may carry a copy of the cluster's record.
pub fn disks<'a>(
    layout: Layout<'a>,
    observed: &'a Observed,
) -> impl Iterator<Item = (Kind, &'a ObjectMeta)> {
    let claims = observed.claims.values().map(|claim| (Kind::Claim, &claim.metadata));
    let unclaimed =
        ours(layout, observed).filter(|(claim, _)| !observed.claims.contains_key(*claim));
    let volumes = unclaimed.map(|(_, volume)| (Kind::Volume, &volume.metadata));
    claims.chain(volumes).filter(move |(kind, disk)| layout.is_ours(*kind, disk))
}

/// The cluster's volumes, each with the name of the claim that it has or had.
fn ours<'a>(
    layout: Layout<'a>,
    observed: &'a Observed,
) -> impl Iterator<Item = (&'a str, &'a PersistentVolume)> {
    observed.volumes.iter().flat_map(BTreeMap::values).filter_map(move |volume| {
        let claim = claim_of(volume)?;
        let is_ours = layout.is_ours(Kind::Volume, &volume.metadata)
            && claim.namespace.as_deref() == Some(layout.namespace())
            && volume.metadata.deletion_timestamp.is_none();
        Some((claim.name.as_deref()?, volume)).filter(|_| is_ours)
    })
}

/// The volume stays reserved for its claim's name throughout, so nobody else can bind it.
pub fn rebind(layout: Layout, identity: &Identity, pool: &Pool, stray: &Stray) -> Vec<Step> {
    let Stray { claim, volume } = stray;
    let release = json!({
        "metadata": {"resourceVersion": volume.metadata.resource_version},
        "spec": {"claimRef": {"uid": null, "resourceVersion": null}},
    });
    let spec = volume.spec.clone().unwrap_or_default();
    let manifest = json!({
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {
            "name": claim,
            "labels": layout.pool_labels(&pool.name),
            "annotations": {record::ANNOTATION: identity.text()},
        },
        "spec": {
            "volumeName": volume.metadata.name,
            "storageClassName": spec.storage_class_name.unwrap_or_default(),
            "accessModes": spec.access_modes,
            "resources": {"requests": spec.capacity},
        },
    });
    let is_held = claim_of(volume).is_some_and(|claim| claim.uid.is_some());
    let release = is_held.then(|| Step::patch(Kind::Volume, &volume.metadata, release));
    let (name, action) = (claim.to_string(), Action::Create(manifest));
    release.into_iter().chain([Step::Object { kind: Kind::Claim, name, action }]).collect()
}

/// Takes back `deletionPolicy: Delete` at once, even while the rest of the spec cannot be applied.
pub fn keep_claims(layout: Layout, observed: &Observed) -> Vec<Vec<Step>> {
    let mut chains = vec![];
    for pool in layout.pools() {
        let set = observed.child(Kind::StatefulSet, &pool.set);
        let Some(set) = set.filter(|set| layout.is_ours(Kind::StatefulSet, &set.metadata)) else {
            continue;
        };
        if pool.spec.storage.deletion_policy == DeletionPolicy::Retain {
            let owned = observed.claims.values().filter_map(|claim| disinherit(set, claim));
            chains.push(retain_claims(set).into_iter().chain(owned).collect::<Vec<_>>());
        }
    }
    chains.retain(|chain| !chain.is_empty());
    chains
}

/// Nothing if deleting the StatefulSet is set to leave its claims.
pub fn retain_claims(set: &DynamicObject) -> Option<Step> {
    let keep = json!({"spec": {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": RETAIN}}});
    (!children::holds(&set.data, &keep))
        .then(|| Step::patch(Kind::StatefulSet, &set.metadata, keep))
}

/// A StatefulSet lets go only of the claims that have a pod.
fn disinherit(set: &DynamicObject, claim: &PersistentVolumeClaim) -> Option<Step> {
    let owners = claim.metadata.owner_references.as_ref()?;
    let is_other = |owner: &&OwnerReference| Some(&owner.uid) != set.metadata.uid.as_ref();
    let others: Vec<_> = owners.iter().filter(is_other).collect();
    let patch = json!({"metadata": {"ownerReferences": others}});
    (others.len() < owners.len()).then(|| Step::patch(Kind::Claim, &claim.metadata, patch))
}

/// Brings each claim, and the volume bound to it, in line with its pool's deletion policy.
pub fn protect(
    layout: Layout,
    observed: &Observed,
    pools: &[Pool],
    identity: &Identity,
) -> Vec<Vec<Step>> {
    let mut chains = vec![];
    for (name, claim) in &observed.claims {
        let place = pools.iter().find_map(|pool| Some((pool, pool.ordinal_of_claim(name)?)));
        let Some((pool, ordinal)) = place else {
            continue;
        };
        if !layout.is_ours(Kind::Claim, &claim.metadata)
            || foreign_owner(observed, identity, claim).is_some()
        {
            continue;
        }
        if annotation(&claim.metadata, record::ANNOTATION) != Some(&identity.text()) {
            let patch = json!({"metadata": {"annotations": {record::ANNOTATION: identity.text()}}});
            chains.push(vec![Step::patch(Kind::Claim, &claim.metadata, patch)]);
        }
        let Some(volume) = bound_volume(observed, claim) else {
            continue;
        };

        // A replaced volume keeps its data. It is the one to bind again until the node has caught
        // up on the new volume, and never after that.
        let replaced = ours(layout, observed)
            .filter(|(claim, other)| claim == name && other.metadata.name != volume.metadata.name);
        let disown =
            |other: &PersistentVolume| Step::patch(Kind::Volume, &other.metadata, disowned());
        let mut chain: Vec<_> = replaced.map(|(_, other)| disown(other)).collect();
        let pod = observed.pods.get(&pool.pod(pool.first_id + ordinal));
        let is_on_trial = !chain.is_empty() && !pod.is_some_and(pods::is_ready);
        if is_on_trial {
            chain.clear();
        }
        let patch = match pool.spec.storage.deletion_policy {
            DeletionPolicy::Retain => retention(layout, identity, volume, is_on_trial),
            DeletionPolicy::Delete => release(layout, volume),
        };
        chain.extend(patch.map(|patch| Step::patch(Kind::Volume, &volume.metadata, patch)));
        chains.push(chain);
    }
    chains.retain(|chain| !chain.is_empty());
    chains
}

/// The id of the other cluster that the claim or its volume is marked with, if either is.
pub fn foreign_owner(
    observed: &Observed,
    identity: &Identity,
    claim: &PersistentVolumeClaim,
) -> Option<String> {
    let volume = bound_volume(observed, claim).map(|volume| &volume.metadata);
    volume.into_iter().chain([&claim.metadata]).find_map(|disk| identity.foreign_owner(disk))
}

/// A volume on trial gets no labels, so that a claim never has two volumes to return to.
fn retention(
    layout: Layout,
    identity: &Identity,
    volume: &PersistentVolume,
    is_on_trial: bool,
) -> Option<Value> {
    let mut patch = json!({
        "metadata": {"annotations": {record::ANNOTATION: identity.text()}},
        "spec": {"persistentVolumeReclaimPolicy": RETAIN},
    });
    if !is_on_trial {
        patch["metadata"]["labels"] = json!(layout.volume_labels());
    }
    if let Some(policy) = reclaim_policy(volume).filter(|policy| *policy != RETAIN) {
        patch["metadata"]["annotations"][FORMER_POLICY] = policy.into();
    }
    (!children::holds(&json!(volume), &patch)).then_some(patch)
}

/// Undoes `retention`, and nothing that somebody else has set.
fn release(layout: Layout, volume: &PersistentVolume) -> Option<Value> {
    let mut patch = disowned();
    patch["metadata"]["annotations"] = json!({record::ANNOTATION: null, FORMER_POLICY: null});
    if let Some(policy) = annotation(&volume.metadata, FORMER_POLICY) {
        patch["spec"]["persistentVolumeReclaimPolicy"] = policy.into();
    }
    let is_marked = annotation(&volume.metadata, record::ANNOTATION).is_some();
    (is_marked || layout.is_ours(Kind::Volume, &volume.metadata)).then_some(patch)
}

fn disowned() -> Value {
    json!({"metadata": {"labels": {CLUSTER_LABEL: null, NAMESPACE_LABEL: null}}})
}

/// A claim can name any volume, so it counts only if the volume names the claim in return.
fn bound_volume<'a>(
    observed: &'a Observed,
    claim: &PersistentVolumeClaim,
) -> Option<&'a PersistentVolume> {
    let volume = observed.volumes.as_ref()?.get(claim.spec.as_ref()?.volume_name.as_ref()?)?;
    (claim_of(volume)?.uid == claim.metadata.uid).then_some(volume)
}

fn claim_of(volume: &PersistentVolume) -> Option<&ObjectReference> {
    volume.spec.as_ref()?.claim_ref.as_ref()
}

fn reclaim_policy(volume: &PersistentVolume) -> Option<&str> {
    volume.spec.as_ref()?.persistent_volume_reclaim_policy.as_deref()
}
