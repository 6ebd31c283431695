//! KafkaBrokerConfig: broker settings, which several clusters may share.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Progress, Settings};

#[derive(CustomResource, Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "klamm.dev",
    version = "v1alpha1",
    kind = "KafkaBrokerConfig",
    namespaced,
    doc = "Broker settings for the KafkaClusters that name it in spec.configRef.",
    status = "KafkaBrokerConfigStatus"
)]
pub struct KafkaBrokerConfigSpec {
    /// Keys of `server.properties`, for every node. Values are text, numbers or booleans.
    #[serde(default)]
    pub properties: Settings,

    /// Further keys for some nodes. A later entry wins over an earlier one.
    #[serde(default)]
    pub overrides: Vec<NodeOverride>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct NodeOverride {
    /// Node ids: brokers count from 0, dedicated controllers from 1000.
    #[schemars(length(min = 1), inner(range(min = 0, max = 1999)))]
    pub nodes: Vec<i32>,

    /// Keys that replace or add to `spec.properties` on those nodes.
    pub properties: Settings,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct KafkaBrokerConfigStatus {
    #[serde(flatten)]
    pub progress: Progress,

    /// Keys that are accepted but unknown or without effect.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}
