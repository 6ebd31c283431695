//! A connection to whichever broker leads a partition.

use kafka_protocol::protocol::Request;
use klamm_protocol::ResponseError;
use klamm_protocol::messages::MetadataRequest;
use klamm_protocol::messages::fetch_response::PartitionData;
use klamm_protocol::messages::metadata_request::MetadataRequestTopic;

use super::{
    Backoff, Client, Connection, FETCH_VERSION, Isolation, Refusal, fetch, list_offsets, patiently,
    records_in,
};
use crate::{CLIENTS, Topic};

const FETCH_WAIT_MS: i32 = 500;

pub struct Cursor {
    pub(super) client: Client,
    pub(super) topic: Topic,
    pub(super) isolation: Isolation,
    pub(super) max_bytes: i32,
    /// The newest that this client has heard of. Older metadata is ignored.
    pub(super) leader_epoch: i32,
    pub(super) connection: Option<Connection>,
}

impl Cursor {
    pub fn new(client: Client, topic: Topic) -> Self {
        let (isolation, max_bytes) = (Isolation::Uncommitted, 1 << 20);
        Self { client, topic, isolation, max_bytes, leader_epoch: -1, connection: None }
    }

    /// Retries ListOffsets until it succeeds.
    pub async fn offset_at(&mut self, timestamp: i64) -> i64 {
        let asked = list_offsets(self.topic, timestamp).with_isolation_level(self.isolation as i8);
        let request = |leader_epoch| {
            let mut request = asked.clone();
            request.topics[0].partitions[0].current_leader_epoch = leader_epoch;
            request
        };
        let asking = self.ask("ListOffsets", 7, request, |response| {
            let found = &response.topics[0].partitions[0];
            Refusal::check(found.error_code).map(|()| found.offset)
        });
        asking.await
    }

    /// Retries Fetch until it succeeds, perhaps with nothing, and moves `offset` on.
    pub async fn records_from(&mut self, offset: &mut i64) -> Vec<(i64, String)> {
        let found = self.fetch_from(*offset).await;
        let mut records = records_in(&found.records.expect("records are never null"));
        records.retain(|(at, _)| *at >= *offset);
        if let Some((last, _)) = records.last() {
            assert!(*last < found.high_watermark, "a consumer was given uncommitted records");
            *offset = last + 1;
        }
        records
    }

    pub(super) async fn fetch_from(&mut self, offset: i64) -> PartitionData {
        let asked = fetch(self.topic, offset).with_isolation_level(self.isolation as i8);
        let mut asked = asked.with_max_wait_ms(FETCH_WAIT_MS).with_min_bytes(1);
        asked.topics[0].partitions[0].partition_max_bytes = self.max_bytes;
        let request = |leader_epoch| {
            let mut request = asked.clone();
            request.topics[0].partitions[0].current_leader_epoch = leader_epoch;
            request
        };
        let asking = self.ask("Fetch", FETCH_VERSION, request, |mut response| {
            Refusal::check(response.error_code)?;
            let found = response.responses[0].partitions.remove(0);
            Refusal::check(found.error_code).map(|()| found)
        });
        asking.await
    }

    async fn ask<R: Request, T>(
        &mut self,
        name: &str,
        version: i16,
        request: impl Fn(i32) -> R,
        gist: impl Fn(R::Response) -> Result<T, Refusal>,
    ) -> T {
        let mut backoff = Backoff::default();
        loop {
            let attempt = async {
                self.leader().await?;
                let request = request(self.leader_epoch);
                Ok(self.leader().await?.call(version, &request).await?)
            };
            match patiently(attempt).await.and_then(&gist) {
                Ok(answer) => return answer,
                Err(refusal) => self.give_up_on_leader(name, refusal),
            }
            backoff.wait().await;
        }
    }

    pub(super) async fn leader(&mut self) -> Result<&mut Connection, Refusal> {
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

    pub(super) fn give_up_on_leader(&mut self, request: &str, refusal: Refusal) {
        let Topic { name, index, .. } = self.topic;
        assert!(refusal.is_retriable(), "{request} on {name}-{index} got {refusal:?}");
        if self.connection.take().is_some() {
            self.client.trace.note(CLIENTS, format_args!("{request} {name}-{index}: {refusal:?}"));
        }
    }
}
