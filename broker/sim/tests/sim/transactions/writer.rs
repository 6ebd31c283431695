//! A transactional producer, and its requests for the tests that send them by hand.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::time::Duration;

use kafka_protocol::protocol::Request;
use klamm_protocol::batch::Builder;
use klamm_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use klamm_protocol::messages::*;
use klamm_protocol::{PartitionId, ResponseError};
use klamm_sim::client::{self, Client, Refusal, produced};
use klamm_sim::{A, Acks, B, C, Cluster, Topic};
use tokio::time::{sleep, timeout};

/// The versions by which a client chooses its protocol.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Protocol {
    pub produce: i16,
    pub end: i16,
}

pub const FIRST: Protocol = Protocol { produce: 11, end: 4 };
pub const SECOND: Protocol = Protocol { produce: 13, end: 5 };
pub const BOTH: [Protocol; 2] = [FIRST, SECOND];

/// Tries each broker in turn, until one succeeds or refuses for good.
pub async fn insist<R: Request, T>(
    client: &Client,
    version: i16,
    request: &R,
    gist: impl Fn(R::Response) -> Result<T, Refusal>,
) -> Result<T, Refusal> {
    let concurrent = Refusal::Answered(ResponseError::ConcurrentTransactions);
    loop {
        for node in [A, B, C] {
            let answer = timeout(Duration::from_millis(1500), client.call(node, version, request));
            let answer = answer.await.unwrap_or(Err(ErrorKind::TimedOut.into()));
            match answer.map_err(Refusal::from).and_then(&gist) {
                Err(refusal) if refusal.is_retriable() || refusal == concurrent => {}
                outcome => return outcome,
            }
        }
        sleep(Duration::from_millis(20)).await;
    }
}

#[derive(Clone)]
pub struct Writer {
    client: Client,
    now_ms: i64,
    pub id: TransactionalId,
    pub protocol: Protocol,
    pub timeout_ms: i32,
    pub producer_id: ProducerId,
    pub epoch: i16,
    sequences: BTreeMap<PartitionId, i32>,
}

impl Writer {
    pub fn new(cluster: &Cluster, id: &'static str, protocol: Protocol) -> Self {
        Self {
            client: cluster.client(),
            now_ms: cluster.now_ms(),
            id: TransactionalId(id.into()),
            protocol,
            timeout_ms: 600_000,
            producer_id: ProducerId(-1),
            epoch: -1,
            sequences: BTreeMap::new(),
        }
    }

    pub fn init_request(&self) -> InitProducerIdRequest {
        InitProducerIdRequest::default()
            .with_transactional_id(Some(self.id.clone()))
            .with_transaction_timeout_ms(self.timeout_ms)
            .with_producer_id(self.producer_id)
            .with_producer_epoch(self.epoch)
    }

    pub fn add_request(&self, partitions: &[Topic]) -> AddPartitionsToTxnRequest {
        let topics = partitions.iter().map(|it| {
            let topic = AddPartitionsToTxnTopic::default().with_name(it.wire_name());
            topic.with_partitions(vec![it.index])
        });
        AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(self.id.clone())
            .with_v3_and_below_producer_id(self.producer_id)
            .with_v3_and_below_producer_epoch(self.epoch)
            .with_v3_and_below_topics(topics.collect())
    }

    /// Uses up a sequence number.
    pub fn produce_request(&mut self, topic: Topic, value: &str) -> ProduceRequest {
        let sequence = self.sequences.entry(topic.partition_id()).or_default();
        let builder = Builder::new().producer(self.producer_id.0, self.epoch, *sequence);
        *sequence += 1;
        let batch = client::fill(builder.transactional(), self.now_ms, [value]);
        client::produce(topic, batch, Acks::All).with_transactional_id(Some(self.id.clone()))
    }

    pub fn end_request(&self, commit: bool) -> EndTxnRequest {
        EndTxnRequest::default()
            .with_transactional_id(self.id.clone())
            .with_producer_id(self.producer_id)
            .with_producer_epoch(self.epoch)
            .with_committed(commit)
    }

    pub async fn init(&mut self) -> Result<(), Refusal> {
        let find = FindCoordinatorRequest::default().with_key_type(1).with_key(self.id.0.clone());
        insist(&self.client, 3, &find, |found| Refusal::check(found.error_code)).await?;
        let request = self.init_request();
        let granted = insist(&self.client, 5, &request, |it| {
            Refusal::check(it.error_code).map(|()| (it.producer_id, it.producer_epoch))
        });
        (self.producer_id, self.epoch) = granted.await?;
        self.sequences.clear();
        Ok(())
    }

    /// Does nothing in the second protocol, where writing adds the partition.
    pub async fn add(&self, topic: Topic) -> Result<(), Refusal> {
        if self.protocol == SECOND {
            return Ok(());
        }
        let request = self.add_request(&[topic]);
        let added = insist(&self.client, 3, &request, |response| {
            let topic = &response.results_by_topic_v3_and_below[0];
            Refusal::check(topic.results_by_partition[0].partition_error_code)
        });
        added.await
    }

    pub async fn write(&mut self, topic: Topic, value: &str) -> Result<i64, Refusal> {
        self.add(topic).await?;
        let request = self.produce_request(topic, value);
        self.send(&request).await
    }

    pub async fn send(&self, request: &ProduceRequest) -> Result<i64, Refusal> {
        insist(&self.client, self.protocol.produce, request, produced).await
    }

    pub async fn end(&mut self, commit: bool) -> Result<(), Refusal> {
        let request = self.end_request(commit);
        let ended = insist(&self.client, self.protocol.end, &request, |it| {
            Refusal::check(it.error_code).map(|()| (it.producer_id, it.producer_epoch))
        });
        let next = ended.await?;
        if self.protocol == SECOND {
            (self.producer_id, self.epoch) = next;
            self.sequences.clear();
        }
        Ok(())
    }

    /// One transaction that writes `value` to the topic's three partitions.
    pub async fn transact(
        &mut self,
        topic: Topic,
        value: &str,
        commit: bool,
    ) -> Result<(), Refusal> {
        for index in 0..3 {
            self.write(topic.partition(index), value).await?;
        }
        self.end(commit).await
    }
}
