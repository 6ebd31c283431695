//! The brokers themselves: who is registered, their disks and their settings.

use std::collections::BTreeMap;

use klamm_protocol::NodeId;
use klamm_protocol::messages::describe_log_dirs_response::DescribeLogDirsResult;
use klamm_protocol::messages::{
    BrokerId, DescribeClusterRequest, DescribeLogDirsRequest, UnregisterBrokerRequest,
};

use crate::admin::{Resource, address, node};
use crate::{Client, Error, ResponseError, TopicPartition};

const LISTS_FENCED_BROKERS_FROM: i16 = 2;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cluster {
    pub id: String,
    /// A broker that takes admin requests. [`Client::quorum`] names the active controller.
    pub controller: Option<NodeId>,
    pub brokers: BTreeMap<NodeId, Broker>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Broker {
    /// `host:port`, on the listener that was asked.
    pub address: String,
    pub rack: Option<String>,
    pub is_fenced: bool,
}

/// One data directory of a broker.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LogDir {
    pub path: String,
    pub is_offline: bool,
    /// Of its volume. Absent if it is offline, and before Kafka 3.3.
    pub total_bytes: Option<u64>,
    pub usable_bytes: Option<u64>,
    /// The size of each replica, in bytes.
    pub replicas: BTreeMap<TopicPartition, u64>,
}

impl Client {
    /// Every registered broker. Kafka before 4.0 leaves out those that are fenced.
    pub async fn cluster(&self) -> Result<Cluster, Error> {
        let request = |version| {
            DescribeClusterRequest::default()
                .with_include_fenced_brokers(version >= LISTS_FENCED_BROKERS_FROM)
        };
        let reply = self.send_for_version::<DescribeClusterRequest, _>(request).await?;
        Error::check(reply.error_code, reply.error_message.as_ref())?;
        let brokers = reply.brokers.iter().map(|it| {
            let rack = it.rack.as_ref().map(|rack| rack.to_string());
            let address = address(&it.host, it.port);
            (*it.broker_id, Broker { address, rack, is_fenced: it.is_fenced })
        });
        Ok(Cluster {
            id: reply.cluster_id.to_string(),
            controller: node(reply.controller_id),
            brokers: brokers.collect(),
        })
    }

    /// Forgets a broker that has stopped for good. It is no failure if it is not registered.
    pub async fn unregister_broker(&self, id: NodeId) -> Result<(), Error> {
        let request = UnregisterBrokerRequest::default().with_broker_id(BrokerId(id));
        let reply = self.send(&request).await?;
        if reply.error_code == ResponseError::BrokerIdNotRegistered.code() {
            return Ok(());
        }
        Error::check(reply.error_code, reply.error_message.as_ref())
    }

    /// The directories of the broker that answers, so ask through [`Client::at`].
    pub async fn log_dirs(&self) -> Result<Vec<LogDir>, Error> {
        self.describe_log_dirs(DescribeLogDirsRequest::default().with_topics(None)).await
    }

    /// Like [`Client::log_dirs`] without the replicas, and so cheap however many there are.
    pub async fn log_dir_space(&self) -> Result<Vec<LogDir>, Error> {
        self.describe_log_dirs(DescribeLogDirsRequest::default().with_topics(Some(vec![]))).await
    }

    async fn describe_log_dirs(
        &self,
        request: DescribeLogDirsRequest,
    ) -> Result<Vec<LogDir>, Error> {
        let reply = self.send(&request).await?;
        Error::check(reply.error_code, None)?;
        Ok(reply.results.iter().map(read_log_dir).collect())
    }

    /// The dynamic settings made for one broker, or with `None` for all of them, without those
    /// that are inherited or secret. Only a broker itself tells its own: ask through [`Client::at`].
    pub async fn broker_configs(
        &self,
        broker: Option<NodeId>,
    ) -> Result<BTreeMap<String, String>, Error> {
        self.own_configs(Resource::Broker(broker)).await
    }

    /// Sets each key that has a value, removes each that has none, and leaves the rest alone.
    /// Kafka has a broker check its own settings, so send those through [`Client::at`].
    pub async fn alter_broker_configs(
        &self,
        broker: Option<NodeId>,
        changes: &BTreeMap<String, Option<String>>,
    ) -> Result<(), Error> {
        self.alter_configs(Resource::Broker(broker), changes).await
    }
}

fn read_log_dir(dir: &DescribeLogDirsResult) -> LogDir {
    let replicas = dir.topics.iter().flat_map(|topic| {
        topic.partitions.iter().map(|replica| {
            let bytes = replica.partition_size.try_into().unwrap_or(0);
            (TopicPartition::new(&topic.name, replica.partition_index), bytes)
        })
    });
    LogDir {
        path: dir.log_dir.to_string(),
        is_offline: dir.error_code != 0,
        total_bytes: dir.total_bytes.try_into().ok(),
        usable_bytes: dir.usable_bytes.try_into().ok(),
        replicas: replicas.collect(),
    }
}
