//! A pool: nodes that share a StatefulSet.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::KubeSchema;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::PodTemplate;
use crate::DeletionPolicy;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodePool {
    /// How many nodes. Those with the highest ids leave first, once their data has moved.
    #[schemars(range(min = 0, max = 200))]
    pub replicas: i32,

    /// Each node's disk.
    pub storage: Storage,

    /// Each node's CPU and memory. One that is not named gets a request: 100m and 256Mi.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<Resources>,

    /// Additions to each pod. A change restarts the pool's pods, one at a time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_template: Option<PodTemplate>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, KubeSchema)]
#[serde(rename_all = "camelCase")]
pub struct BrokerPool {
    /// The pool's StatefulSet is CLUSTER-NAME.
    #[schemars(length(max = 11), pattern(r"^[a-z][a-z0-9]*$"))]
    #[x_kube(validation = Rule::new("!(self in ['broker', 'controller'])").message(
        "broker and controller name the cluster's own pools; choose another name"
    ))]
    pub name: String,

    /// The node id of the pool's pod 0. The others count up from it.
    #[schemars(range(min = 1, max = 999))]
    #[x_kube(validation = Rule::new("self == oldSelf").message(
        "a disk belongs to its node id; keep firstNodeId as it is, or add another pool"
    ))]
    pub first_node_id: i32,

    #[serde(flatten)]
    pub nodes: NodePool,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, KubeSchema)]
#[x_kube(validation = Rule::new(
    "has(self.className) ? has(oldSelf.className) && self.className == oldSelf.className \
     : !has(oldSelf.className)"
).message("a disk cannot change its storage class; add a pool of the new class, and empty this one"))]
#[serde(rename_all = "camelCase")]
pub struct Storage {
    /// The least size of each node's claim, such as `10Gi`. Claims grow to it, and never shrink.
    #[schemars(with = "String", length(max = 20), pattern(r"^[0-9]+(\.[0-9]+)?[MGTP]i?$"))]
    #[x_kube(
        validation = Rule::new("quantity(self).isGreaterThan(quantity('0'))")
            .message("the size must be above zero, such as 10Gi")
    )]
    pub size: Quantity,

    /// The StorageClass. Absent, the default one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    pub class_name: Option<String>,

    /// `Delete` deletes the claims, and so the data, along with the KafkaCluster.
    #[serde(default)]
    pub deletion_policy: DeletionPolicy,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Resources {
    /// As in a container.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "quantities")]
    pub requests: BTreeMap<String, Quantity>,

    /// As in a container. The broker sizes its buffers by the memory limit.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "quantities")]
    pub limits: BTreeMap<String, Quantity>,
}

fn quantities(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "object",
        "additionalProperties": {
            "x-kubernetes-int-or-string": true,
            "pattern": r"^[0-9]+(\.[0-9]+)?([KMGTPE]i|[mkMGTPE]|[eE][0-9]+)?$",
        },
    })
}
