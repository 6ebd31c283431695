//! What a KafkaCluster grants to the KafkaTopics of each namespace.

use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, KubeSchema)]
pub struct TopicPolicy {
    /// The cluster's own namespace may do anything unless it is listed. Others must be listed.
    #[serde(default)]
    #[schemars(length(max = 1000))]
    #[x_kube(merge_strategy = ListMerge::Map(vec!["name".into()]))]
    pub namespaces: Vec<NamespaceGrant>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NamespaceGrant {
    /// The namespace.
    #[schemars(length(max = 63), pattern(r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"))]
    pub name: String,

    /// Its topics' names must start with one of these. Absent, it may claim any topic.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(
        length(min = 1, max = 100),
        inner(length(max = 249), pattern(r"^[a-zA-Z0-9._-]+$"))
    )]
    pub prefixes: Option<Vec<String>>,

    /// The most partitions over all its topics, and over the unmanaged ones under its prefixes.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub max_partitions: Option<i32>,
}
