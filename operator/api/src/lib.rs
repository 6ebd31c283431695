//! The custom resources of `klamm.dev/v1alpha1`, and the rules that Kubernetes checks at apply time.
//!
//! This crate holds types only: it decides nothing and talks to nobody. Doc comments on fields
//! become the text of `kubectl explain`. After a change, regenerate the CRDs with
//! `UPDATE_CRDS=1 cargo test -p klamm-api`. Read `cluster.rs` first.

mod broker_config;
mod cluster;
mod common;
mod definitions;
mod topic;

pub use broker_config::{
    KafkaBrokerConfig, KafkaBrokerConfigSpec, KafkaBrokerConfigStatus, NodeOverride,
};
pub use cluster::{
    Authentication, ConfigRef, KafkaCluster, KafkaClusterSpec, KafkaClusterStatus, Listener,
    ListenerStatus, NodePool, Resources, Storage,
};
pub use common::{DeletionPolicy, Progress, SettingValue, Settings};
pub use definitions::definitions;
pub use topic::{ClusterRef, KafkaTopic, KafkaTopicSpec, KafkaTopicStatus};
