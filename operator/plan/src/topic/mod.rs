//! The plan for a KafkaTopic.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use klamm_api::{DeletionPolicy, KafkaCluster, KafkaTopic, KafkaTopicStatus};
use klamm_client::{NewTopic, Topic};
use klamm_config::Values;
use klamm_protocol::{ResponseError, TopicId, id_text, parse_id_text};
use kube::ResourceExt;

use crate::refusal::Refusal;
use crate::settings::read_topic_settings;
use crate::{Plan, Verdict};

/// Only under `deletionPolicy: Delete`, so that a retained topic needs no operator to let go of it.
pub const FINALIZER: &str = "klamm.dev/delete-topic";

#[derive(Clone, Debug)]
pub struct Observed {
    /// The KafkaCluster of that name in the topic's namespace.
    pub cluster: Option<KafkaCluster>,
    /// Other KafkaTopics for which [`are_rivals`] holds.
    pub rivals: Vec<Arc<KafkaTopic>>,
    /// The topic if it exists, or why the cluster did not say.
    pub found: Result<Option<Found>, String>,
}

#[derive(Clone, Debug)]
pub struct Found {
    pub topic: Topic,
    /// The settings made on the topic itself.
    pub configs: Values,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    AddFinalizer,
    RemoveFinalizer,
    Create(NewTopic),
    Grow {
        partitions: i32,
    },
    /// A key with no value is removed.
    Configure(BTreeMap<String, Option<String>>),
    Delete(TopicId),
}

impl fmt::Display for Step {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::AddFinalizer => "add the finalizer",
            Self::RemoveFinalizer => "remove the finalizer",
            Self::Create(_) => "create the topic",
            Self::Grow { .. } => "add partitions",
            Self::Configure(_) => "change the topic's settings",
            Self::Delete(_) => "delete the topic",
        })
    }
}

/// Whether two resources ask for the same topic.
pub fn are_rivals(one: &KafkaTopic, other: &KafkaTopic) -> bool {
    one.topic_name() == other.topic_name()
        && one.metadata.name != other.metadata.name
        && one.metadata.namespace == other.metadata.namespace
        && one.spec.cluster_ref.name == other.spec.cluster_ref.name
        && !other.crosses_namespaces()
}

/// Whether asking again is of no use until somebody changes the topic's spec or its cluster.
pub fn is_final(code: ResponseError, cluster: Option<&KafkaCluster>) -> bool {
    match code {
        ResponseError::InvalidConfig
        | ResponseError::InvalidRequest
        | ResponseError::InvalidTopicException
        | ResponseError::PolicyViolation
        | ResponseError::TopicDeletionDisabled => true,
        // This is also the answer while brokers are still starting.
        ResponseError::InvalidReplicationFactor => cluster.is_some_and(|cluster| {
            let ready = cluster.status.as_ref().and_then(|status| status.ready_brokers);
            ready >= Some(cluster.spec.brokers.replicas)
        }),
        _ => false,
    }
}

pub fn plan(resource: &KafkaTopic, observed: &Observed) -> Plan<Step, KafkaTopicStatus> {
    let mut status = resource.status.clone().unwrap_or_default();
    let has_finalizer = resource.finalizers().iter().any(|name| name == FINALIZER);
    let entitled = check_claim(resource, observed);
    let deletes = entitled.is_ok() && resource.spec.deletion_policy == DeletionPolicy::Delete;

    if resource.metadata.deletion_timestamp.is_some() {
        let doomed = status.topic_id.as_deref().and_then(parse_id_text).filter(|_| deletes);
        let (steps, verdict) = match removal(doomed, observed) {
            Ok(steps) => (steps, Verdict::reconciling("Deleting", "the resource is being deleted")),
            Err(blocker) => (vec![], blocker),
        };
        return Plan {
            chains: has_finalizer.then_some(steps).into_iter().collect(),
            status,
            verdict,
        };
    }

    let mut chains = match (has_finalizer, deletes) {
        (false, true) => vec![vec![Step::AddFinalizer]],
        (true, false) => vec![vec![Step::RemoveFinalizer]],
        _ => vec![],
    };
    let verdict = match entitled {
        Ok(()) => match converge(resource, observed, &mut status) {
            Ok(steps) if steps.is_empty() => Verdict::ready("the topic is as the spec says"),
            Ok(steps) => {
                chains.extend(steps.into_iter().map(|step| vec![step]));
                Verdict::reconciling("Applying", "applying the spec")
            }
            Err(blocker) => blocker,
        },
        Err(refusal) => {
            status = KafkaTopicStatus::default();
            refusal.into()
        }
    };
    Plan { chains, status, verdict }
}

/// Whether this resource may manage its topic at all.
fn check_claim(resource: &KafkaTopic, observed: &Observed) -> Result<(), Refusal> {
    let topic = resource.topic_name().to_owned();
    if resource.crosses_namespaces() {
        return Err(Refusal::OtherNamespace);
    }
    let found = observed.found.as_ref().ok().and_then(Option::as_ref);
    if topic.starts_with("__") || found.is_some_and(|found| found.topic.is_internal) {
        return Err(Refusal::InternalTopic { topic });
    }
    // Creation times are whole seconds, so whoever already has the topic comes first.
    let rank = |one: &KafkaTopic| {
        let has_topic = one.status.as_ref().is_some_and(|status| status.topic_id.is_some());
        (!has_topic, one.creation_timestamp(), one.name_any())
    };
    match observed.rivals.iter().min_by_key(|rival| rank(rival)) {
        Some(rival) if rank(rival) < rank(resource) => {
            Err(Refusal::Conflict { owner: rival.name_any(), topic })
        }
        _ => Ok(()),
    }
}

/// The topic stays if another resource still asks for it, or if its cluster goes too.
fn removal(doomed: Option<TopicId>, observed: &Observed) -> Result<Vec<Step>, Verdict> {
    let cluster = observed.cluster.as_ref();
    let cluster_stays = cluster.is_some_and(|one| one.metadata.deletion_timestamp.is_none());
    let Some(id) = doomed.filter(|_| cluster_stays && observed.rivals.is_empty()) else {
        return Ok(vec![Step::RemoveFinalizer]);
    };
    if let Err(cause) = &observed.found {
        let remedy = "set deletionPolicy to Retain to keep it and let the resource go";
        let message = format!("the topic cannot be deleted yet: {cause}; {remedy}");
        return Err(Verdict::reconciling("ClusterUnavailable", message));
    }
    Ok(vec![Step::Delete(id), Step::RemoveFinalizer])
}

fn converge(
    resource: &KafkaTopic,
    observed: &Observed,
    status: &mut KafkaTopicStatus,
) -> Result<Vec<Step>, Verdict> {
    let spec = &resource.spec;
    let configs = read_topic_settings(&spec.config)?;
    let cluster = observed.cluster.as_ref().ok_or_else(|| {
        let message = format!("waiting for KafkaCluster {}", spec.cluster_ref.name);
        Verdict::reconciling("ClusterMissing", message)
    })?;
    let found = observed.found.as_ref().map_err(|cause| {
        let message = format!("waiting for KafkaCluster {}: {cause}", spec.cluster_ref.name);
        Verdict::reconciling("ClusterUnavailable", message)
    })?;

    let Some(found) = found else {
        (status.partitions, status.replicas) = (None, None);
        let brokers = cluster.spec.brokers.replicas;
        if let Some(replicas) = spec.replicas.filter(|replicas| *replicas > brokers) {
            return Err(Refusal::TooFewBrokers { replicas, brokers }.into());
        }
        remember(status, configs.keys());
        let (name, replicas) =
            (resource.topic_name().into(), spec.replicas.map(|count| count as i16));
        let topic = NewTopic { name, partitions: spec.partitions, replicas, configs };
        return Ok(vec![Step::Create(topic)]);
    };

    let partitions = found.topic.partitions.len() as i32;
    let replicas = found.topic.partitions.first().map_or(0, |first| first.replicas.len() as i32);
    (status.partitions, status.replicas) = (Some(partitions), Some(replicas));
    if let Some(wanted) = spec.partitions.filter(|wanted| *wanted < partitions) {
        return Err(Refusal::PartitionsReduced { wanted, current: partitions }.into());
    }
    if let Some(wanted) = spec.replicas.filter(|wanted| *wanted != replicas) {
        return Err(Refusal::ReplicasChanged { wanted, current: replicas }.into());
    }
    status.topic_id = Some(id_text(found.topic.id));

    // A dropped key is forgotten only once the topic is seen without it.
    status.managed_config_keys.retain(|key| found.configs.contains_key(key));
    remember(status, configs.keys());
    let changes: BTreeMap<_, _> = (status.managed_config_keys.iter())
        .filter(|key| configs.get(*key) != found.configs.get(*key))
        .map(|key| (key.clone(), configs.get(key).cloned()))
        .collect();

    let grown = spec.partitions.filter(|wanted| *wanted > partitions);
    let grow = grown.map(|partitions| Step::Grow { partitions });
    Ok(grow.into_iter().chain((!changes.is_empty()).then_some(Step::Configure(changes))).collect())
}

fn remember<'a>(status: &mut KafkaTopicStatus, keys: impl Iterator<Item = &'a String>) {
    let all: BTreeSet<_> = status.managed_config_keys.drain(..).chain(keys.cloned()).collect();
    status.managed_config_keys = all.into_iter().collect();
}
