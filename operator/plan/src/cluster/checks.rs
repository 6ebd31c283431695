//! What keeps the operator from touching a cluster at all.

use klamm_api::Authentication;

use super::identity::Identity;
use super::layout::is_broker;
use super::volumes::Stray;
use super::{Kind, Layout, Observed, claims};
use crate::Verdict;
use crate::refusal::Refusal;

/// Whether the objects that have the cluster's names are this resource's to change.
pub fn is_in_charge(layout: Layout, observed: &Observed) -> Result<(), Verdict> {
    if layout.cluster.metadata.deletion_timestamp.is_some() {
        return Err(Verdict::reconciling("Deleting", "the cluster is being deleted"));
    }
    predecessor_is_gone(layout, observed)
}

/// Waits for the objects of a deleted cluster of this name to go. Taking them over would race the
/// garbage collector, and could carry the old identity onto new disks.
fn predecessor_is_gone(layout: Layout, observed: &Observed) -> Result<(), Verdict> {
    let runs = observed.children.keys().any(|(kind, _)| *kind == Kind::StatefulSet);
    let leaving = observed.in_namespace().find(|(kind, _, object)| {
        let mut owners = object.owner_references.iter().flatten();
        let is_deleted = object.deletion_timestamp.is_some();
        layout.is_ours(*kind, object)
            && match kind {
                Kind::Pod | Kind::Claim => {
                    !runs && (is_deleted || owners.any(|one| one.kind == "StatefulSet"))
                }
                _ => owners.any(|one| {
                    one.controller == Some(true)
                        && Some(&one.uid) != layout.cluster.metadata.uid.as_ref()
                }),
            }
    });
    leaving.map_or(Ok(()), |(kind, name, _)| {
        let message = format!("waiting for {kind} {name} of an earlier cluster to be deleted");
        Err(Verdict::reconciling("PredecessorLeaving", message))
    })
}

/// The CRD refuses some of this too, but not when a cluster is created over its old disks.
pub fn spec_fits(
    layout: Layout,
    observed: &Observed,
    identity: &Identity,
    strays: &[Stray],
) -> Result<(), Refusal> {
    let mut objects = observed.in_namespace();
    if let Some((kind, name, _)) = objects.find(|(kind, _, one)| !layout.is_ours(*kind, one)) {
        return Err(Refusal::NameTaken { object: format!("{kind} {name}") });
    }
    let mut listeners = layout.cluster.spec.listeners.iter();
    if let Some(secure) =
        listeners.find(|one| one.tls || one.authentication != Authentication::None)
    {
        return Err(Refusal::SecureListener { name: secure.name.clone() });
    }
    identity.check_quorum(layout)?;
    for pool in layout.pools() {
        let set = observed.child(Kind::StatefulSet, &layout.stateful_set(pool));
        let running = set.and_then(|set| set.data["spec"]["replicas"].as_i64());
        let claims = observed.claims.keys().map(String::as_str);
        let claims = claims.chain(strays.iter().map(|stray| stray.claim));
        let disks = claims.filter_map(|claim| layout.ordinal_of_claim(pool, claim));
        let voters =
            identity.voters.iter().filter(|id| is_broker(**id) == is_broker(pool.first_id));
        let ordinals = disks.chain(voters.map(|id| id - pool.first_id));
        let counts = ordinals.map(|ordinal| ordinal.saturating_add(1));
        let current = counts.chain(running.map(|count| count as i32)).max().unwrap_or(0);
        if pool.spec.replicas < current {
            return Err(Refusal::ScaleDown {
                pool: pool.name,
                wanted: pool.spec.replicas,
                current,
            });
        }
        claims::fit(layout, observed, strays, pool)?;
    }
    Ok(())
}
