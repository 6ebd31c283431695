//! Why a spec is not acted on.

use crate::Verdict;

/// Shown unchanged in the resource's status: what is wrong, then what to do.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("{place}: {problem}")]
    InvalidSetting { place: String, problem: String },

    #[error(
        "listener {name} asks for TLS or authentication, which are not supported yet; \
         set tls: false and authentication: none"
    )]
    SecureListener { name: String },

    #[error(
        "spec.{pool}s.replicas is {wanted}, but the cluster's disks are those of {current} nodes, \
         and removing nodes is not supported yet; set it to {current}"
    )]
    ScaleDown { pool: &'static str, wanted: i32, current: i32 },

    #[error(
        "the cluster's disks were founded with nodes {voters:?} as voters, and moving the quorum \
         is not supported yet; {remedy}"
    )]
    QuorumChanged { voters: Vec<i32>, remedy: String },

    #[error(
        "{object} exists but was not made for this cluster, and is left alone; \
         give the cluster another name, or remove that object"
    )]
    NameTaken { object: String },

    #[error(
        "claim {claim} has been deleted and goes when its pod stops, so no pod is restarted; \
         to keep the data, {precaution}delete the KafkaCluster and apply it again, which binds \
         the volumes again; or, if the other nodes are in sync, delete pod {pod} to rebuild it on \
         an empty disk"
    )]
    ClaimDeleted { claim: String, pod: String, precaution: &'static str },

    #[error(
        "{object} is kept from an earlier cluster, and {difference}; create the KafkaCluster \
         again with storage to match, or delete that disk to give up its data"
    )]
    DiskDiffers { object: String, difference: String },

    #[error(
        "claim {claim} is left from an earlier cluster, and {difference}; it was never bound and \
         holds no data, so delete it"
    )]
    UnboundClaimDiffers { claim: String, difference: String },

    #[error("the cluster's record on {object} cannot be read ({cause}); run a newer operator")]
    UnreadableIdentity { object: String, cause: String },

    #[error(
        "spec.clusterRef.namespace names another namespace, which is not supported yet; \
         create the KafkaTopic in its cluster's namespace"
    )]
    OtherNamespace,

    #[error("{topic} is an internal topic, which the cluster manages; remove this KafkaTopic")]
    InternalTopic { topic: String },

    #[error(
        "KafkaTopic {owner} already manages the topic {topic}; \
         remove one of the two, which leaves the topic alone"
    )]
    Conflict { owner: String, topic: String },

    #[error(
        "spec.replicas is {replicas}, but the cluster has {brokers} brokers; \
         set it to {brokers} or fewer, or add brokers first"
    )]
    TooFewBrokers { replicas: i32, brokers: i32 },

    #[error(
        "spec.partitions is {wanted}, but the topic has {current} and cannot shrink; \
         set it to {current}, or copy the data to a new topic"
    )]
    PartitionsReduced { wanted: i32, current: i32 },

    #[error(
        "spec.replicas is {wanted}, but the topic has {current}, and changing that is not \
         supported yet; set it to {current}"
    )]
    ReplicasChanged { wanted: i32, current: i32 },
}

impl From<Refusal> for Verdict {
    fn from(refusal: Refusal) -> Self {
        let reason = match refusal {
            Refusal::InvalidSetting { .. } => "InvalidSetting",
            Refusal::SecureListener { .. } => "SecureListener",
            Refusal::ScaleDown { .. } => "ScaleDown",
            Refusal::QuorumChanged { .. } => "QuorumChanged",
            Refusal::NameTaken { .. } => "NameTaken",
            Refusal::ClaimDeleted { .. } => "ClaimDeleted",
            Refusal::DiskDiffers { .. } | Refusal::UnboundClaimDiffers { .. } => "StorageDiffers",
            Refusal::UnreadableIdentity { .. } => "UnreadableIdentity",
            Refusal::OtherNamespace => "Forbidden",
            Refusal::InternalTopic { .. } => "InternalTopic",
            Refusal::Conflict { .. } => "Conflict",
            Refusal::TooFewBrokers { .. } => "TooFewBrokers",
            Refusal::PartitionsReduced { .. } => "PartitionsReduced",
            Refusal::ReplicasChanged { .. } => "ReplicasChanged",
        };
        Self::stalled(reason, refusal.to_string())
    }
}
