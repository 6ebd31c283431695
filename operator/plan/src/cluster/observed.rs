//! What a cluster's plan is made from.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim, Pod};
use klamm_api::KafkaBrokerConfig;
use klamm_client::Metadata;
use kube::api::{DynamicObject, ObjectMeta};

use super::Kind;

/// The objects that carry the cluster's labels, and any others that have one of its names.
#[derive(Clone, Debug)]
pub struct Observed {
    /// What `spec.configRef` names, if it exists.
    pub config: Option<KafkaBrokerConfig>,
    /// The kinds in [`Kind::CHILDREN`], by name.
    pub children: BTreeMap<(Kind, String), DynamicObject>,
    pub pods: BTreeMap<String, Pod>,
    pub claims: BTreeMap<String, PersistentVolumeClaim>,
    /// Those bound to the claims too. `None` if the operator may not read volumes.
    pub volumes: Option<BTreeMap<String, PersistentVolume>>,
    /// A broker's view, or why none answered.
    pub metadata: Result<Metadata, String>,
}

impl Observed {
    pub(super) fn child(&self, kind: Kind, name: &str) -> Option<&DynamicObject> {
        self.children.get(&(kind, name.to_owned()))
    }

    pub(super) fn in_namespace(&self) -> impl Iterator<Item = (Kind, &str, &ObjectMeta)> {
        let children = self.children.iter().map(|((kind, name), one)| (*kind, name, &one.metadata));
        let pods = self.pods.iter().map(|(name, one)| (Kind::Pod, name, &one.metadata));
        let claims = self.claims.iter().map(|(name, one)| (Kind::Claim, name, &one.metadata));
        children.chain(pods).chain(claims).map(|(kind, name, one)| (kind, name.as_str(), one))
    }
}

pub(super) fn annotation<'a>(object: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    object.annotations.as_ref()?.get(key).map(String::as_str)
}
