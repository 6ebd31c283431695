//! One write to Kubernetes.

use std::fmt;

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{
    ConfigMap, PersistentVolume, PersistentVolumeClaim, Pod, Service,
};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::{ApiResource, ObjectMeta};
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    ConfigMap,
    Service,
    StatefulSet,
    Budget,
    Pod,
    Claim,
    Volume,
}

impl Kind {
    /// The kinds that a KafkaCluster owns, and that go when it goes.
    pub const CHILDREN: [Self; 4] =
        [Self::ConfigMap, Self::Service, Self::StatefulSet, Self::Budget];

    pub fn resource(self) -> ApiResource {
        match self {
            Self::ConfigMap => ApiResource::erase::<ConfigMap>(&()),
            Self::Service => ApiResource::erase::<Service>(&()),
            Self::StatefulSet => ApiResource::erase::<StatefulSet>(&()),
            Self::Budget => ApiResource::erase::<PodDisruptionBudget>(&()),
            Self::Pod => ApiResource::erase::<Pod>(&()),
            Self::Claim => ApiResource::erase::<PersistentVolumeClaim>(&()),
            Self::Volume => ApiResource::erase::<PersistentVolume>(&()),
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.resource().kind)
    }
}

/// A step on an existing object carries the UID that it was planned from, so a stale one fails.
#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub kind: Kind,
    pub name: String,
    pub action: Action,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Fails if the name is taken.
    Create(Value),
    /// A server-side apply, which overrules other managers only if `force` is set.
    Apply {
        manifest: Value,
        force: bool,
    },
    /// A JSON merge patch.
    Patch(Value),
    Delete {
        uid: Option<String>,
    },
}

impl Step {
    pub(super) fn patch(kind: Kind, object: &ObjectMeta, mut patch: Value) -> Self {
        patch["metadata"]["uid"] = object.uid.clone().into();
        Self { kind, name: object.name.clone().unwrap_or_default(), action: Action::Patch(patch) }
    }

    pub(super) fn delete(kind: Kind, object: &ObjectMeta) -> Self {
        let action = Action::Delete { uid: object.uid.clone() };
        Self { kind, name: object.name.clone().unwrap_or_default(), action }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = match self.action {
            Action::Create(_) | Action::Apply { force: false, .. } => "create",
            Action::Apply { force: true, .. } | Action::Patch(_) => "update",
            Action::Delete { .. } => "delete",
        };
        write!(formatter, "{verb} {} {}", self.kind, self.name)
    }
}
