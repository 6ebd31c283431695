//! Whether the claims are fit to run on.

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use klamm_api::{DeletionPolicy, Storage};

use super::layout::Pool;
use super::volumes::Stray;
use super::{Kind, Layout, Observed};
use crate::refusal::Refusal;

/// A deleted claim lasts only while its pod does, so a restart would put that node on an empty disk.
pub fn none_is_deleted(layout: Layout, observed: &Observed) -> Result<(), Refusal> {
    let deleted = layout.ids().find(|id| {
        observed.claims.get(&layout.claim(*id)).is_some_and(|claim| {
            claim.metadata.deletion_timestamp.is_some()
                && layout.is_ours(Kind::Claim, &claim.metadata)
        })
    });
    let Some(id) = deleted else { return Ok(()) };
    let precaution = if observed.volumes.is_none() {
        "set the chart's retainVolumes to true and storage.deletionPolicy to Retain, then "
    } else if layout.pools().any(|pool| pool.spec.storage.deletion_policy != DeletionPolicy::Retain)
    {
        "set storage.deletionPolicy to Retain, then "
    } else {
        ""
    };
    Err(Refusal::ClaimDeleted { claim: layout.claim(id), pod: layout.pod(id), precaution })
}

/// A new StatefulSet takes any claim of the right name, whatever its template asks for.
pub fn fit(
    layout: Layout,
    observed: &Observed,
    strays: &[Stray],
    pool: Pool,
) -> Result<(), Refusal> {
    if observed.child(Kind::StatefulSet, &layout.stateful_set(pool)).is_some() {
        return Ok(());
    }
    let wanted = &pool.spec.storage;
    for name in pool.ids().map(|id| layout.claim(id)) {
        if let Some(claim) = observed.claims.get(&name) {
            let spec = claim.spec.clone().unwrap_or_default();
            let requested = spec.resources.and_then(|resources| resources.requests);
            let provided = claim.status.clone().and_then(|status| status.capacity);
            let sizes = requested.iter().chain(&provided).filter_map(|one| one.get("storage"));
            let size = sizes.max_by_key(|size| bytes(size));
            if let Some(difference) = difference(wanted, spec.storage_class_name, size) {
                let object = format!("{} {name}", Kind::Claim);
                return Err(match spec.volume_name {
                    Some(_) => Refusal::DiskDiffers { object, difference },
                    None => Refusal::UnboundClaimDiffers { claim: name, difference },
                });
            }
        } else if let Some(stray) = strays.iter().find(|stray| stray.claim == name) {
            let spec = stray.volume.spec.clone().unwrap_or_default();
            let size = spec.capacity.as_ref().and_then(|capacity| capacity.get("storage"));
            if let Some(difference) = difference(wanted, spec.storage_class_name, size) {
                let volume = stray.volume.metadata.name.as_deref().unwrap_or_default();
                let object = format!("{} {volume} of claim {name}", Kind::Volume);
                return Err(Refusal::DiskDiffers { object, difference });
            }
        }
    }
    Ok(())
}

/// A spec that names no class accepts any, since Kubernetes fills in the default of the day.
fn difference(wanted: &Storage, class: Option<String>, size: Option<&Quantity>) -> Option<String> {
    let class = class.unwrap_or_default();
    if let Some(asked) = wanted.class_name.as_ref().filter(|asked| **asked != class) {
        return Some(format!("has the class {class:?} where storage.className is {asked:?}"));
    }
    let size = size?;
    (bytes(size)? < bytes(&wanted.size)?)
        .then(|| format!("has the size {} where storage.size is {}", size.0, wanted.size.0))
}

/// Kubernetes respells quantities: 1.5Gi comes back as 1536Mi, and 1.1Gi in thousandths of a byte.
fn bytes(Quantity(text): &Quantity) -> Option<u64> {
    let number = text.trim_end_matches(char::is_alphabetic);
    let power = |letters: &str, unit: &str| Some(letters.find(unit)? as i32 + 1);
    let factor = match &text[number.len()..] {
        "" => 1.0,
        "m" => 0.001,
        unit => match unit.strip_suffix('i') {
            Some(unit) => 1024_f64.powi(power("KMGTPE", unit)?),
            None => 1000_f64.powi(power("kMGTPE", unit)?),
        },
    };
    Some((number.parse::<f64>().ok()? * factor).round() as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_size_reads_the_same() {
        let read = |text: &str| bytes(&Quantity(text.into())).unwrap();
        for (one, other) in [
            ("1.5Gi", "1536Mi"),
            ("1.1Gi", "1181116006400m"),
            ("1Ki", "1024"),
            ("2G", "2e9"),
            ("1M", "1000k"),
        ] {
            assert_eq!(read(one), read(other), "{one}");
        }
    }
}
