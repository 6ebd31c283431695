//! KafkaCluster: brokers, their disks and their listeners.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::{CustomResource, KubeSchema};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::{DeletionPolicy, Progress};

#[derive(CustomResource, Clone, Debug, PartialEq, Deserialize, Serialize, KubeSchema)]
#[kube(
    group = "klamm.dev",
    version = "v1alpha1",
    kind = "KafkaCluster",
    namespaced,
    doc = "A cluster of Klamm brokers.",
    status = "KafkaClusterStatus",
    printcolumn(name = "Brokers", type_ = "integer", json_path = ".spec.brokers.replicas"),
    printcolumn(name = "Available", type_ = "integer", json_path = ".status.readyBrokers"),
    validation = Rule::new(
        "size(self.metadata.name) <= 40 && self.metadata.name.matches('^[a-z][-a-z0-9]*$')"
    ).message(
        "the name becomes part of host names; use at most 40 of a-z, 0-9 and '-', a letter first"
    )
)]
#[x_kube(validation = Rule::new("has(self.controllers) == has(oldSelf.controllers)").message(
    "moving the quorum is not supported yet; keep spec.controllers as the cluster was created"
))]
#[serde(rename_all = "camelCase")]
pub struct KafkaClusterSpec {
    /// The nodes that hold the data, with ids from 0.
    #[x_kube(validation = Rule::new("self.replicas >= oldSelf.replicas").message(
        "removing brokers is not supported yet, because their data would have to move; \
         keep replicas as it is, or raise it"
    ))]
    pub brokers: NodePool,

    /// Dedicated controllers, with ids from 1000. Absent, the first three brokers hold the quorum.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[x_kube(validation = Rule::new("self.replicas == oldSelf.replicas").message(
        "changing the number of controllers is not supported yet; keep replicas as it is"
    ))]
    pub controllers: Option<NodePool>,

    /// The broker image. Absent, the cluster keeps the one it was founded with.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 512), pattern(r"^\S+$"))]
    pub image: Option<String>,

    /// A KafkaBrokerConfig in this namespace. The cluster waits for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_ref: Option<ConfigRef>,

    /// Where clients inside Kubernetes connect.
    #[schemars(length(min = 1, max = 16))]
    #[x_kube(
        merge_strategy = ListMerge::Map(vec!["name".into()]),
        validation = Rule::new("self.all(one, self.exists_one(other, other.port == one.port))")
            .message("two listeners have the same port; give each its own")
    )]
    pub listeners: Vec<Listener>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct NodePool {
    /// How many nodes.
    #[schemars(range(min = 1, max = 200))]
    pub replicas: i32,

    /// Each node's disk.
    pub storage: Storage,

    /// Each node's CPU and memory. One that is not named gets a request: 100m and 256Mi.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<Resources>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, KubeSchema)]
#[x_kube(validation = Rule::new(
    "has(self.className) ? has(oldSelf.className) && self.className == oldSelf.className \
     : !has(oldSelf.className)"
).message("a disk cannot change its storage class; keep className as it is"))]
#[serde(rename_all = "camelCase")]
pub struct Storage {
    /// The size of each node's claim, such as `10Gi`.
    #[schemars(with = "String", length(max = 20), pattern(r"^[0-9]+(\.[0-9]+)?[MGTP]i?$"))]
    #[x_kube(
        validation = Rule::new("quantity(self).isGreaterThan(quantity('0'))")
            .message("the size must be above zero, such as 10Gi"),
        validation = Rule::new("quantity(self).compareTo(quantity(oldSelf)) == 0").message(
            "changing the size is not supported yet; keep it, and edit the claims to grow the disks"
        )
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

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct ConfigRef {
    /// The KafkaBrokerConfig's name.
    #[schemars(length(max = 253), pattern(r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$"))]
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, KubeSchema)]
#[x_kube(validation = Rule::new("!self.tls && self.authentication == 'none'").message(
    "TLS and authentication are not supported yet; set tls: false and authentication: none \
     to accept that any pod can read, write and delete topics"
))]
pub struct Listener {
    /// Also the name of its port in the Services.
    #[schemars(length(max = 15), pattern(r"^[a-z][a-z0-9]*(-[a-z0-9]+)*$"))]
    #[x_kube(validation = Rule::new("!(self in ['controller', 'replication', 'http'])").message(
        "controller, replication and http name the cluster's own ports; choose another name"
    ))]
    pub name: String,

    /// The port, in the pods and in the Services.
    #[schemars(range(min = 1024, max = 65535))]
    #[x_kube(validation = Rule::new("!(self in [9090, 9091, 9404])").message(
        "9090, 9091 and 9404 are the cluster's own ports; choose another, such as 9092"
    ))]
    pub port: i32,

    /// For now it must be set to false.
    #[serde(default = "secure_by_default")]
    pub tls: bool,

    /// For now it must be set to `none`.
    #[serde(default)]
    pub authentication: Authentication,
}

fn secure_by_default() -> bool {
    true
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub enum Authentication {
    #[serde(rename = "none")]
    None,
    #[default]
    #[serde(rename = "scram-sha-512")]
    ScramSha512,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct KafkaClusterStatus {
    #[serde(flatten)]
    pub progress: Progress,

    /// The id that the cluster chose when it was founded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_id: Option<String>,

    /// The image that the pods run, or are being moved to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,

    /// How many broker pods are Ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready_brokers: Option<i32>,

    /// The ids of the nodes that hold the metadata quorum.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub voters: Vec<i32>,

    /// How to reach each listener.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub listeners: Vec<ListenerStatus>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ListenerStatus {
    /// The listener's name in the spec.
    pub name: String,

    /// The value for a client's `bootstrap.servers`.
    pub bootstrap_servers: String,
}
