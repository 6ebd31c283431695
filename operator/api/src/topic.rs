//! KafkaTopic: one topic in one cluster.

use kube::{CustomResource, KubeSchema, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{DeletionPolicy, Progress, Settings};

#[derive(CustomResource, Clone, Debug, PartialEq, Deserialize, Serialize, KubeSchema)]
#[kube(
    group = "klamm.dev",
    version = "v1alpha1",
    kind = "KafkaTopic",
    namespaced,
    doc = "A topic in a KafkaCluster. An existing topic of that name is adopted.",
    status = "KafkaTopicStatus",
    printcolumn(name = "Cluster", type_ = "string", json_path = ".spec.clusterRef.name"),
    printcolumn(name = "Partitions", type_ = "integer", json_path = ".status.partitions"),
    printcolumn(name = "Replicas", type_ = "integer", json_path = ".status.replicas"),
    validation = Rule::new(
        "(has(self.spec.topicName) ? self.spec.topicName : self.metadata.name) == \
         (has(oldSelf.spec.topicName) ? oldSelf.spec.topicName : self.metadata.name)"
    ).message("a topic cannot be renamed; create another KafkaTopic").field_path(".spec.topicName"),
    // These two compare with the status, so that a count that never took effect can be corrected.
    validation = Rule::new(
        "!has(self.spec.partitions) || !has(oldSelf.status) || !has(oldSelf.status.partitions) || \
         self.spec.partitions >= oldSelf.status.partitions || \
         (has(oldSelf.spec.partitions) && self.spec.partitions >= oldSelf.spec.partitions)"
    ).message(
        "a topic cannot shrink; keep at least status.partitions, or copy the data to a new topic"
    ).field_path(".spec.partitions"),
    validation = Rule::new(
        "!has(self.spec.replicas) || !has(oldSelf.status) || !has(oldSelf.status.replicas) || \
         self.spec.replicas == oldSelf.status.replicas || \
         (has(oldSelf.spec.replicas) && self.spec.replicas == oldSelf.spec.replicas)"
    ).message(
        "changing a topic's replicas is not supported yet; keep the number in status.replicas"
    ).field_path(".spec.replicas")
)]
#[serde(rename_all = "camelCase")]
pub struct KafkaTopicSpec {
    /// The KafkaCluster that holds the topic.
    pub cluster_ref: ClusterRef,

    /// The topic's name, where it differs from `metadata.name`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 249), pattern(r"^[a-zA-Z0-9._-]+$"))]
    #[x_kube(
        validation = Rule::new("!self.startsWith('__')").message(
            "names that start with two underscores are kept for internal topics; choose another"
        ),
        validation = Rule::new("!(self in ['.', '..'])")
            .message("a topic cannot be named '.' or '..'; choose another name")
    )]
    pub topic_name: Option<String>,

    /// It can only grow. Absent, a new topic gets the brokers' `num.partitions`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1_000_000))]
    pub partitions: Option<i32>,

    /// Copies of each partition. Absent, a new topic gets the brokers' default.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1000))]
    pub replicas: Option<i32>,

    /// Topic settings, such as `retention.ms`. Keys that were never listed here are left alone.
    #[serde(default)]
    pub config: Settings,

    /// `Delete` deletes the topic and its records along with this resource.
    #[serde(default)]
    pub deletion_policy: DeletionPolicy,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, KubeSchema)]
#[x_kube(validation = Rule::new("self.name == oldSelf.name").message(
    "a topic cannot move to another cluster; create another KafkaTopic"
))]
pub struct ClusterRef {
    /// The KafkaCluster's name.
    #[schemars(length(max = 40), pattern(r"^[a-z]([-a-z0-9]*[a-z0-9])?$"))]
    pub name: String,

    /// The KafkaCluster's namespace. For now it must be the KafkaTopic's own, which is the default.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub namespace: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct KafkaTopicStatus {
    #[serde(flatten)]
    pub progress: Progress,

    /// The id of the topic that this resource manages. `deletionPolicy: Delete` deletes no other.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topic_id: Option<String>,

    /// How many partitions the topic has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partitions: Option<i32>,

    /// How many replicas its first partition has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i32>,

    /// The settings that the operator has made, and removes when `spec.config` drops them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub managed_config_keys: Vec<String>,
}

impl KafkaTopic {
    /// The topic's name in the cluster.
    pub fn topic_name(&self) -> &str {
        self.spec.topic_name.as_deref().or(self.metadata.name.as_deref()).unwrap_or_default()
    }

    /// Whether `spec.clusterRef` points outside this resource's namespace.
    pub fn crosses_namespaces(&self) -> bool {
        let named = &self.spec.cluster_ref.namespace;
        named.is_some() && *named != self.namespace()
    }
}
