//! What a user may add to the pods. It has no field for anything that the operator owns.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{
    Affinity, EnvVar, LocalObjectReference, PodSecurityContext, Toleration,
    TopologySpreadConstraint,
};
use kube::KubeSchema;
use schemars::Schema;
use schemars::transform::{RecursiveTransform, transform_subschemas};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, KubeSchema)]
#[serde(rename_all = "camelCase")]
pub struct PodTemplate {
    /// For the pods only: claims and Services never get them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 64))]
    #[x_kube(validation = Rule::new(
        "self.all(key, !key.startsWith('klamm.dev/') && key != 'app.kubernetes.io/managed-by')"
    ).message("the operator sets app.kubernetes.io/managed-by and klamm.dev/ labels; remove them"))]
    pub labels: BTreeMap<String, String>,

    /// For the pods only.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 64))]
    #[x_kube(validation = Rule::new("self.all(key, !key.startsWith('klamm.dev/'))").message(
        "the operator sets a pod's klamm.dev/ annotations; remove them"
    ))]
    pub annotations: BTreeMap<String, String>,

    /// As in a pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = undocumented)]
    pub affinity: Option<Affinity>,

    /// As in a pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_selector: Option<BTreeMap<String, String>>,

    /// As in a pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = undocumented)]
    pub tolerations: Option<Vec<Toleration>>,

    /// Replaces the default, which spreads the pool over hosts and racks where it can.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = undocumented)]
    pub topology_spread_constraints: Option<Vec<TopologySpreadConstraint>>,

    /// As in a pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority_class_name: Option<String>,

    /// As in a pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runtime_class_name: Option<String>,

    /// As in a pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scheduler_name: Option<String>,

    /// As in a pod. Its token is not mounted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_account_name: Option<String>,

    /// Replaces those in the operator's chart.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = undocumented)]
    pub image_pull_secrets: Option<Vec<LocalObjectReference>>,

    /// Replaces the default, which runs as user and group 65532 and sets `fsGroup`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = undocumented)]
    pub security_context: Option<PodSecurityContext>,

    /// How long a broker has to hand over its partitions. The default is 60.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub termination_grace_period_seconds: Option<i64>,

    /// For the broker's container, such as `RUST_LOG`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), transform = undocumented)]
    #[x_kube(validation = Rule::new("self.all(one, !one.name.startsWith('KLAMM_'))").message(
        "the operator sets the variables that start with KLAMM_; remove them"
    ))]
    pub env: Vec<EnvVar>,
}

/// With Kubernetes' own descriptions, once for each kind of pool, the CRD would not fit the
/// annotation that client-side `kubectl apply` keeps it in.
fn undocumented(schema: &mut Schema) {
    let strip = |schema: &mut Schema| drop(schema.remove("description"));
    transform_subschemas(&mut RecursiveTransform(strip), schema);
}
