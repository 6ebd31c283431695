//! Fetch: committed records, from memory or straight from a segment, waiting for them if need be.
//!
//! Followers do not use it, so every caller is a consumer. Fetch sessions are declined.

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use futures::FutureExt;
use klamm_host::Payload;
use klamm_metadata::Image;
use klamm_protocol::fetch::{FetchReply, FetchedPartition};
use klamm_protocol::messages::FetchRequest;
use klamm_protocol::messages::fetch_request::FetchPartition;
use klamm_protocol::{ResponseError, TopicRef};
use klamm_storage::Read;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use super::dispatch::Reply;
use super::produce::Producing;
use super::{Call, Close};
use crate::replicas::{Fetch, Found};

const FIRST_VERSION_WITH_IDS: i16 = 13;
const READ_COMMITTED: i8 = 1;

pub fn start(call: Call, body: BytesMut, _: &mut Producing) -> Result<Option<Reply>, Close> {
    let request: FetchRequest = call.decode(body)?;
    let reply =
        async move { Ok(fetch(&call, request).await.encode(call.version, call.correlation_id)) };
    Ok(Some(reply.boxed()))
}

async fn fetch(call: &Call, request: FetchRequest) -> FetchReply<Payload> {
    // Epochs 0 and -1 ask for everything; any other continues a session that we never granted.
    if !matches!(request.session_epoch, 0 | -1) {
        let error_code = ResponseError::FetchSessionIdNotFound.code();
        return FetchReply { error_code, topics: Vec::new() };
    }
    let deadline = Instant::now() + Duration::from_millis(request.max_wait_ms.max(0) as u64);
    let max_bytes = (request.max_bytes.max(0) as usize).min(call.broker.config.fetch_max_bytes);
    let min_bytes = (request.min_bytes.max(0) as usize).min(max_bytes.max(1));
    loop {
        let mut pass = Pass {
            call,
            image: call.broker.cluster.image(),
            is_read_committed: request.isolation_level == READ_COMMITTED,
            max_bytes,
            found_bytes: 0,
            is_final: request.topics.is_empty(),
            news: Arc::new(Notify::new()),
        };
        let reply = pass.read_all(&request).await;
        let is_enough = pass.is_final || pass.found_bytes >= min_bytes;
        if is_enough
            || Instant::now() >= deadline
            || timeout_at(deadline, pass.news.notified()).await.is_err()
        {
            call.broker.metrics.fetched_bytes.inc_by(pass.found_bytes as u64);
            return reply;
        }
    }
}

/// One attempt at a fetch.
struct Pass<'a> {
    call: &'a Call,
    image: Arc<Image>,
    is_read_committed: bool,
    max_bytes: usize,
    found_bytes: usize,
    /// Whether waiting would gain nothing: there is an error to report, or a backlog.
    is_final: bool,
    /// Told when a partition that was read has more, or has lost its leader.
    news: Arc<Notify>,
}

impl Pass<'_> {
    async fn read_all(&mut self, request: &FetchRequest) -> FetchReply<Payload> {
        let mut topics = Vec::with_capacity(request.topics.len());
        for wanted in &request.topics {
            let topic = if self.call.version >= FIRST_VERSION_WITH_IDS {
                TopicRef::Id(wanted.topic_id)
            } else {
                TopicRef::Name(wanted.topic.0.clone())
            };
            let mut partitions = Vec::with_capacity(wanted.partitions.len());
            for wanted in &wanted.partitions {
                let mut fetched = FetchedPartition {
                    index: wanted.partition,
                    error_code: 0,
                    high_watermark: -1,
                    last_stable_offset: -1,
                    log_start_offset: -1,
                    lists_aborted: false,
                    diverging: None,
                    records: None,
                };
                if let Err(error) = self.read(&topic, wanted, &mut fetched).await {
                    fetched.error_code = error.code();
                    self.is_final = true;
                }
                partitions.push(fetched);
            }
            topics.push((topic, partitions));
        }
        FetchReply { error_code: 0, topics }
    }

    async fn read(
        &mut self,
        topic: &TopicRef,
        wanted: &FetchPartition,
        fetched: &mut FetchedPartition<Payload>,
    ) -> Result<(), ResponseError> {
        let partition = self.call.broker.replicas.find(&self.image, topic, wanted.partition)?;
        let room_bytes = self.max_bytes.saturating_sub(self.found_bytes);
        let fetch = Fetch {
            leader_epoch: wanted.current_leader_epoch,
            offset: wanted.fetch_offset,
            last_fetched_epoch: wanted.last_fetched_epoch,
            max_bytes: room_bytes.min(wanted.partition_max_bytes.max(0) as usize),
            // Or a consumer whose limit is below one batch would never move.
            at_least_one: self.found_bytes == 0,
        };
        let (offsets, found) = partition.fetch(&fetch, &self.news)?;
        fetched.high_watermark = offsets.high_watermark;
        fetched.last_stable_offset = offsets.high_watermark;
        fetched.log_start_offset = offsets.start;
        fetched.lists_aborted = self.is_read_committed;

        let (records, next_offset) = match found {
            Found::Diverged { epoch, end } => {
                (fetched.diverging, self.is_final) = (Some((epoch, end)), true);
                return Ok(());
            }
            Found::Records(Read::Memory(records)) => {
                (Payload::Memory(records.chunks), records.next_offset)
            }
            Found::Records(Read::Disk(read)) => match read.locate().await {
                Ok((range, next_offset)) => (Payload::File(range), next_offset),
                // The log changed under the read. An empty reply has the client ask again.
                Err(error) if error.kind() == ErrorKind::Interrupted => {
                    (Payload::Memory(Vec::new()), fetch.offset)
                }
                Err(error) => return Err(partition.unreadable(&error)),
            },
        };
        self.is_final |= next_offset < offsets.high_watermark;
        let bytes = records.size_bytes();
        self.found_bytes += bytes;
        fetched.records = (bytes > 0).then_some((records, bytes));
        Ok(())
    }
}
