//! Keeping the disks. Claims outlive their cluster but not their namespace, so volumes are set to
//! outlive their claims, and are bound again when the cluster returns.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{ObjectReference, PersistentVolume, PersistentVolumeClaim};
use klamm_api::DeletionPolicy;
use serde_json::{Value, json};

use super::identity::{self, Identity};
use super::layout::{CLUSTER_LABEL, NAMESPACE_LABEL, Pool};
use super::observed::annotation;
use super::{Action, Kind, Layout, Observed, Step, children};

/// When the volume's claim was made. Of several volumes that one claim name has had, the last counts.
const CLAIMED_AT: &str = "klamm.dev/claimed-at";
const FORMER_POLICY: &str = "klamm.dev/former-reclaim-policy";
const RETAIN: &str = "Retain";

/// A volume of ours that has lost its claim.
pub struct Stray<'a> {
    pub pool: Pool<'a>,
    pub claim: &'a str,
    pub volume: &'a PersistentVolume,
}

/// Only for pools that do not run: deleting the claim of a running pool asks for an empty disk.
pub fn strays<'a>(layout: Layout<'a>, observed: &'a Observed) -> Vec<Stray<'a>> {
    let mut volumes: Vec<_> = observed.volumes.iter().flat_map(BTreeMap::values).collect();
    volumes.retain(|volume| {
        layout.is_ours(Kind::Volume, &volume.metadata)
            && volume.metadata.deletion_timestamp.is_none()
    });
    volumes.sort_by_key(|volume| annotation(&volume.metadata, CLAIMED_AT));

    let absent =
        |pool: &Pool| observed.child(Kind::StatefulSet, &layout.stateful_set(*pool)).is_none();
    let stray = |volume| {
        let former =
            claim_of(volume).filter(|to| to.namespace.as_deref() == Some(layout.namespace()));
        let claim = former?.name.as_deref().filter(|name| !observed.claims.contains_key(*name))?;
        let mut pools = layout.pools().filter(absent);
        let pool = pools.find(|pool| layout.ordinal_of_claim(*pool, claim).is_some())?;
        Some((claim, Stray { pool, claim, volume }))
    };
    let latest: BTreeMap<_, _> = volumes.into_iter().filter_map(stray).collect();
    latest.into_values().collect()
}

/// The volume stays reserved for its claim's name throughout, so nobody else can bind it.
pub fn rebind(layout: Layout, identity: &Identity, stray: &Stray) -> [Step; 2] {
    let Stray { pool, claim, volume } = stray;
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
            "labels": layout.pool_labels(*pool),
            "annotations": {identity::ANNOTATION: identity.text()},
        },
        "spec": {
            "volumeName": volume.metadata.name,
            "storageClassName": spec.storage_class_name.unwrap_or_default(),
            "accessModes": spec.access_modes,
            "resources": {"requests": spec.capacity},
        },
    });
    [
        Step::patch(Kind::Volume, &volume.metadata, release),
        Step { kind: Kind::Claim, name: claim.to_string(), action: Action::Create(manifest) },
    ]
}

/// Brings each claim, and the volume bound to it, in line with its pool's deletion policy.
pub fn protect(layout: Layout, observed: &Observed, identity: &Identity) -> Vec<Step> {
    let mut steps = vec![];
    for (name, claim) in &observed.claims {
        let pool = layout.pools().find(|pool| layout.ordinal_of_claim(*pool, name).is_some());
        let Some(pool) = pool.filter(|_| layout.is_ours(Kind::Claim, &claim.metadata)) else {
            continue;
        };
        if annotation(&claim.metadata, identity::ANNOTATION) != Some(&identity.text()) {
            let patch =
                json!({"metadata": {"annotations": {identity::ANNOTATION: identity.text()}}});
            steps.push(Step::patch(Kind::Claim, &claim.metadata, patch));
        }
        let Some(volume) = bound_volume(observed, claim) else { continue };
        let patch = match pool.spec.storage.deletion_policy {
            DeletionPolicy::Retain => retention(layout, identity, claim, volume),
            DeletionPolicy::Delete => release(layout, volume),
        };
        steps.extend(patch.map(|patch| Step::patch(Kind::Volume, &volume.metadata, patch)));
    }
    steps
}

fn retention(
    layout: Layout,
    identity: &Identity,
    claim: &PersistentVolumeClaim,
    volume: &PersistentVolume,
) -> Option<Value> {
    let mut patch = json!({
        "metadata": {
            "labels": layout.volume_labels(),
            "annotations": {
                identity::ANNOTATION: identity.text(),
                CLAIMED_AT: claim.metadata.creation_timestamp,
            },
        },
        "spec": {"persistentVolumeReclaimPolicy": RETAIN},
    });
    if let Some(policy) = reclaim_policy(volume).filter(|policy| *policy != RETAIN) {
        patch["metadata"]["annotations"][FORMER_POLICY] = policy.into();
    }
    (!children::holds(&json!(volume), &patch)).then_some(patch)
}

/// Undoes `retention`, and nothing that somebody else has set.
fn release(layout: Layout, volume: &PersistentVolume) -> Option<Value> {
    let policy = annotation(&volume.metadata, FORMER_POLICY).or(reclaim_policy(volume));
    layout.is_ours(Kind::Volume, &volume.metadata).then(|| {
        json!({
            "metadata": {
                "labels": {CLUSTER_LABEL: null, NAMESPACE_LABEL: null},
                "annotations": {identity::ANNOTATION: null, CLAIMED_AT: null, FORMER_POLICY: null},
            },
            "spec": {"persistentVolumeReclaimPolicy": policy},
        })
    })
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
