//! A Kafka client inside the simulation. It knows only what the protocol tells it.

mod connection;
mod producer;
mod requests;

use std::io;
use std::sync::Arc;
use std::time::Duration;

pub use connection::Connection;
use kafka_protocol::protocol::Request;
use klamm_host::memory::SeededEntropy;
use klamm_host::{Net, SocketOptions};
use klamm_protocol::messages::MetadataRequest;
use klamm_protocol::messages::metadata_request::MetadataRequestTopic;
use klamm_protocol::{NodeId, ResponseError};
pub use producer::Producer;
pub use requests::*;
use tokio::time::{sleep, timeout};

use crate::builder::CLIENT_PORT;
use crate::network::{Interface, host_name};
use crate::trace::Trace;
use crate::{CLIENTS, Topic};

/// How long a retrying client waits for one attempt.
const PATIENCE: Duration = Duration::from_millis(1500);
const BACKOFF: Duration = Duration::from_millis(50);

/// Why an attempt did not succeed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    Answered(ResponseError),
    Unanswered(io::ErrorKind),
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        Self::Unanswered(error.kind())
    }
}

impl Refusal {
    pub fn check(error_code: i16) -> Result<(), Self> {
        ResponseError::try_from_code(error_code).map_or(Ok(()), |error| Err(Self::Answered(error)))
    }

    pub fn is_retriable(self) -> bool {
        !matches!(self, Self::Answered(error) if !error.is_retriable())
    }
}

/// Gives up on one attempt, as a real client does.
pub(crate) async fn patiently<T>(
    attempt: impl Future<Output = Result<T, Refusal>>,
) -> Result<T, Refusal> {
    timeout(PATIENCE, attempt).await.unwrap_or(Err(Refusal::Unanswered(io::ErrorKind::TimedOut)))
}

#[derive(Clone)]
pub struct Client {
    interface: Interface,
    brokers: Vec<NodeId>,
    pub(crate) trace: Arc<Trace>,
    pub(crate) entropy: Arc<SeededEntropy>,
}

impl Client {
    pub(crate) fn new(
        interface: Interface,
        brokers: Vec<NodeId>,
        trace: Arc<Trace>,
        seed: u64,
    ) -> Self {
        Self { interface, brokers, trace, entropy: SeededEntropy::new(seed) }
    }

    pub async fn connect(&self, node: NodeId) -> io::Result<Connection> {
        self.connect_to_port(node, CLIENT_PORT).await
    }

    pub async fn connect_to_port(&self, node: NodeId, port: u16) -> io::Result<Connection> {
        let (host, options) = (host_name(node), SocketOptions::default());
        self.interface.connect(&host, port, options).await.map(Connection::new)
    }

    /// One request on a connection of its own.
    pub async fn call<R: Request>(
        &self,
        node: NodeId,
        version: i16,
        request: &R,
    ) -> io::Result<R::Response> {
        self.connect(node).await?.call(version, request).await
    }

    /// The records from the start of a partition to its latest offset.
    pub async fn read_all(&self, topic: Topic) -> Vec<(i64, String)> {
        let mut cursor = Cursor::new(self.clone(), topic);
        let (mut offset, end) = (cursor.offset_at(EARLIEST).await, cursor.offset_at(LATEST).await);
        let mut records = Vec::new();
        while offset < end {
            records.extend(cursor.records_from(&mut offset).await);
        }
        records
    }

    pub(crate) fn any_broker(&self) -> NodeId {
        self.brokers[self.entropy.below(self.brokers.len() as u64) as usize]
    }
}

/// A connection to whichever broker leads a partition.
pub struct Cursor {
    client: Client,
    topic: Topic,
    /// The newest that this client has heard of. Older metadata is ignored.
    leader_epoch: i32,
    connection: Option<Connection>,
}

impl Cursor {
    pub fn new(client: Client, topic: Topic) -> Self {
        Self { client, topic, leader_epoch: -1, connection: None }
    }

    /// Retries ListOffsets until it succeeds.
    pub async fn offset_at(&mut self, timestamp: i64) -> i64 {
        loop {
            match patiently(self.try_offset_at(timestamp)).await {
                Ok(offset) => return offset,
                Err(refusal) => self.retry_after("ListOffsets", refusal).await,
            }
        }
    }

    /// Retries Fetch until it succeeds, perhaps with nothing, and moves `offset` on.
    pub async fn records_from(&mut self, offset: &mut i64) -> Vec<(i64, String)> {
        loop {
            match patiently(self.try_records_from(*offset)).await {
                Ok(records) => {
                    *offset = records.last().map_or(*offset, |(last, _)| last + 1);
                    return records;
                }
                Err(refusal) => self.retry_after("Fetch", refusal).await,
            }
        }
    }

    async fn try_offset_at(&mut self, timestamp: i64) -> Result<i64, Refusal> {
        self.leader().await?;
        let mut request = list_offsets(self.topic, timestamp);
        request.topics[0].partitions[0].current_leader_epoch = self.leader_epoch;
        let response = self.leader().await?.call(7, &request).await?;
        let found = &response.topics[0].partitions[0];
        Refusal::check(found.error_code).map(|()| found.offset)
    }

    async fn try_records_from(&mut self, offset: i64) -> Result<Vec<(i64, String)>, Refusal> {
        self.leader().await?;
        let mut request = fetch(self.topic, offset).with_max_wait_ms(200).with_min_bytes(1);
        request.topics[0].partitions[0].current_leader_epoch = self.leader_epoch;
        let response = self.leader().await?.call(FETCH_VERSION, &request).await?;
        let mut records = fetched(&response)?;
        records.retain(|(at, _)| *at >= offset);
        Ok(records)
    }

    async fn leader(&mut self) -> Result<&mut Connection, Refusal> {
        let connection = match self.connection.take() {
            Some(connection) => connection,
            None => self.find_leader().await?,
        };
        Ok(self.connection.insert(connection))
    }

    async fn find_leader(&mut self) -> Result<Connection, Refusal> {
        let wanted = MetadataRequestTopic::default().with_name(Some(self.topic.wire_name()));
        let request = MetadataRequest::default()
            .with_topics(Some(vec![wanted]))
            .with_allow_auto_topic_creation(false);
        let response = self.client.call(self.client.any_broker(), 12, &request).await?;
        Refusal::check(response.topics[0].error_code)?;
        let mut partitions = response.topics[0].partitions.iter();
        let partition = partitions.find(|partition| partition.partition_index == self.topic.index);
        let partition = partition
            .filter(|found| found.leader_id.0 >= 0 && found.leader_epoch >= self.leader_epoch)
            .ok_or(Refusal::Answered(ResponseError::LeaderNotAvailable))?;
        self.leader_epoch = partition.leader_epoch;
        Ok(self.client.connect(partition.leader_id.0).await?)
    }

    async fn retry_after(&mut self, request: &str, refusal: Refusal) {
        let Topic { name, index, .. } = self.topic;
        assert!(refusal.is_retriable(), "{request} on {name}-{index} got {refusal:?}");
        if self.connection.take().is_some() {
            self.client.trace.note(CLIENTS, format_args!("{request} {name}-{index}: {refusal:?}"));
        }
        sleep(BACKOFF).await;
    }
}
