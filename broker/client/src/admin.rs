//! Typed admin calls. Each turns the broker's error code into [`Error::Refused`].

use std::collections::BTreeMap;

use klamm_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use klamm_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use klamm_protocol::messages::delete_topics_request::DeleteTopicState;
use klamm_protocol::messages::describe_configs_request::DescribeConfigsResource;
use klamm_protocol::messages::incremental_alter_configs_request::{
    AlterConfigsResource, AlterableConfig,
};
use klamm_protocol::messages::metadata_request::MetadataRequestTopic;
use klamm_protocol::messages::metadata_response::MetadataResponseTopic;
use klamm_protocol::messages::{
    BrokerId, CreatePartitionsRequest, CreateTopicsRequest, DeleteTopicsRequest,
    DescribeConfigsRequest, IncrementalAlterConfigsRequest, MetadataRequest, TopicName,
};
use klamm_protocol::{NodeId, ResponseError, StrBytes, TopicId};

use crate::{Client, Error};

const TOPIC_RESOURCE: i8 = 2;
const SET_ON_THE_TOPIC: i8 = 1;
const SET: i8 = 0;
const DELETE: i8 = 1;

/// One broker's view of the cluster.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Metadata {
    pub cluster_id: Option<String>,
    pub controller: Option<NodeId>,
    /// The `host:port` of each unfenced broker, on the listener that was asked.
    pub brokers: BTreeMap<NodeId, String>,
    pub topics: Vec<Topic>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Topic {
    pub name: String,
    pub id: TopicId,
    pub is_internal: bool,
    /// In order of index.
    pub partitions: Vec<Partition>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Partition {
    pub index: i32,
    pub leader: Option<NodeId>,
    pub replicas: Vec<NodeId>,
    pub isr: Vec<NodeId>,
}

/// A count left out takes the broker's default.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NewTopic {
    pub name: String,
    pub partitions: Option<i32>,
    pub replicas: Option<i16>,
    pub configs: BTreeMap<String, String>,
}

impl Client {
    /// The brokers and every topic.
    pub async fn metadata(&self) -> Result<Metadata, Error> {
        self.metadata_of(None).await
    }

    /// `None` if there is no such topic. Asking never creates it.
    pub async fn topic(&self, name: &str) -> Result<Option<Topic>, Error> {
        let wanted = MetadataRequestTopic::default().with_name(Some(TopicName(text(name))));
        match self.metadata_of(Some(vec![wanted])).await {
            Ok(metadata) => only(metadata.topics).map(Some),
            Err(error) if error.code() == Some(ResponseError::UnknownTopicOrPartition) => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub async fn create_topic(&self, topic: &NewTopic) -> Result<TopicId, Error> {
        let configs = topic.configs.iter().map(|(key, value)| {
            CreatableTopicConfig::default().with_name(text(key)).with_value(Some(text(value)))
        });
        let topic = CreatableTopic::default()
            .with_name(TopicName(text(&topic.name)))
            .with_num_partitions(topic.partitions.unwrap_or(-1))
            .with_replication_factor(topic.replicas.unwrap_or(-1))
            .with_configs(configs.collect());
        let request = CreateTopicsRequest::default()
            .with_topics(vec![topic])
            .with_timeout_ms(self.broker_timeout_ms());
        let result = only(self.send(&request).await?.topics)?;
        Error::check(result.error_code, result.error_message.as_ref())?;
        Ok(result.topic_id)
    }

    /// Adds partitions until the topic has `total`.
    pub async fn grow_topic(&self, name: &str, total: i32) -> Result<(), Error> {
        let topic = CreatePartitionsTopic::default()
            .with_name(TopicName(text(name)))
            .with_count(total)
            .with_assignments(None);
        let request = CreatePartitionsRequest::default()
            .with_topics(vec![topic])
            .with_timeout_ms(self.broker_timeout_ms());
        let result = only(self.send(&request).await?.results)?;
        Error::check(result.error_code, result.error_message.as_ref())
    }

    /// By id, so that a newer topic of the same name is safe.
    pub async fn delete_topic(&self, id: TopicId) -> Result<(), Error> {
        let topic = DeleteTopicState::default().with_name(None).with_topic_id(id);
        let request = DeleteTopicsRequest::default()
            .with_topics(vec![topic])
            .with_timeout_ms(self.broker_timeout_ms());
        let result = only(self.send(&request).await?.responses)?;
        Error::check(result.error_code, result.error_message.as_ref())
    }

    /// The settings made on the topic itself, without those that it inherits.
    pub async fn topic_configs(&self, name: &str) -> Result<BTreeMap<String, String>, Error> {
        let resource = DescribeConfigsResource::default()
            .with_resource_type(TOPIC_RESOURCE)
            .with_resource_name(text(name))
            .with_configuration_keys(None);
        let request = DescribeConfigsRequest::default().with_resources(vec![resource]);
        let result = only(self.send(&request).await?.results)?;
        Error::check(result.error_code, result.error_message.as_ref())?;
        let own = result.configs.into_iter().filter(|one| one.config_source == SET_ON_THE_TOPIC);
        Ok(own.filter_map(|one| Some((one.name.to_string(), one.value?.to_string()))).collect())
    }

    /// Sets each key that has a value, removes each that has none, and leaves the rest alone.
    pub async fn alter_topic_configs(
        &self,
        name: &str,
        changes: &BTreeMap<String, Option<String>>,
    ) -> Result<(), Error> {
        let configs = changes.iter().map(|(key, value)| {
            AlterableConfig::default()
                .with_name(text(key))
                .with_config_operation(if value.is_some() { SET } else { DELETE })
                .with_value(value.as_deref().map(text))
        });
        let resource = AlterConfigsResource::default()
            .with_resource_type(TOPIC_RESOURCE)
            .with_resource_name(text(name))
            .with_configs(configs.collect());
        let request = IncrementalAlterConfigsRequest::default().with_resources(vec![resource]);
        let result = only(self.send(&request).await?.responses)?;
        Error::check(result.error_code, result.error_message.as_ref())
    }

    async fn metadata_of(
        &self,
        topics: Option<Vec<MetadataRequestTopic>>,
    ) -> Result<Metadata, Error> {
        let request =
            MetadataRequest::default().with_topics(topics).with_allow_auto_topic_creation(false);
        let reply = self.send(&request).await?;
        Error::check(reply.error_code, None)?;
        let brokers = reply.brokers.iter();
        Ok(Metadata {
            cluster_id: reply.cluster_id.map(|id| id.to_string()),
            controller: node(reply.controller_id),
            brokers: brokers.map(|one| (*one.node_id, address(&one.host, one.port))).collect(),
            topics: reply.topics.into_iter().map(read_topic).collect::<Result<_, _>>()?,
        })
    }
}

fn read_topic(topic: MetadataResponseTopic) -> Result<Topic, Error> {
    Error::check(topic.error_code, None)?;
    let ids = |nodes: &[BrokerId]| nodes.iter().map(|id| id.0).collect();
    let partitions = topic.partitions.iter().map(|partition| Partition {
        index: partition.partition_index,
        leader: node(partition.leader_id),
        replicas: ids(&partition.replica_nodes),
        isr: ids(&partition.isr_nodes),
    });
    let mut partitions: Vec<_> = partitions.collect();
    partitions.sort_by_key(|partition| partition.index);
    let name = topic.name.ok_or(Error::Mismatched)?.to_string();
    Ok(Topic { name, id: topic.topic_id, is_internal: topic.is_internal, partitions })
}

fn node(id: BrokerId) -> Option<NodeId> {
    (id.0 >= 0).then_some(id.0)
}

fn address(host: &str, port: i32) -> String {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

fn text(value: &str) -> StrBytes {
    value.to_owned().into()
}

fn only<T>(results: Vec<T>) -> Result<T, Error> {
    <[T; 1]>::try_from(results).map(|[result]| result).map_err(|_| Error::Mismatched)
}
