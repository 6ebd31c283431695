//! Produce: validate and append at once, and answer when the batches are safe.
//!
//! `acks=1` waits for the leader's sync, and `acks=all` for that of every in-sync replica.

use std::time::Duration;

use bytes::BytesMut;
use futures::FutureExt;
use klamm_config::{TimestampType, TopicConfig};
use klamm_metadata::Image;
use klamm_protocol::batch::{self, Header, Rejection, Rules};
use klamm_protocol::messages::produce_response::{
    BatchIndexAndErrorMessage, PartitionProduceResponse, TopicProduceResponse,
};
use klamm_protocol::messages::{ProduceResponse, TopicName};
use klamm_protocol::produce::Produce;
use klamm_protocol::{Failure, ResponseError, TopicRef};
use klamm_storage::Full;
use tokio::time::{Instant, timeout_at};

use super::dispatch::Reply;
use super::{Call, Close};
use crate::replicas::{Acks, Append, Appended};

const FIRST_VERSION_WITH_ZSTD: i16 = 7;
/// Longer than a producer's pipeline takes to drain.
const PIPELINE_DRAIN: Duration = Duration::from_secs(30);

/// What a connection remembers between produces.
#[derive(Default)]
pub struct Producing {
    /// Set if the disk has no room for the request at hand.
    pub refusal: Option<Full>,
    /// A producer whose first batch to a partition was refused here, and when. Its second may be
    /// close behind, and a log that has never heard of the producer would take that for the first.
    refused_start: Option<(i64, Instant)>,
}

struct Request<'a> {
    call: &'a Call,
    image: &'a Image,
    acks: Result<Acks, Failure>,
    now_ms: i64,
    producing: &'a mut Producing,
}

pub fn start(
    call: Call,
    body: BytesMut,
    producing: &mut Producing,
) -> Result<Option<Reply>, Close> {
    let produce = Produce::read(body, call.version).map_err(|cause| call.malformed(cause))?;
    let acks = acks(&produce, producing.refusal);
    let (image, now_ms) = (call.broker.cluster.image(), call.broker.host.clock.now_ms());
    let mut request = Request { call: &call, image: &image, acks, now_ms, producing };

    let mut topics = Vec::with_capacity(produce.topics.len());
    for batches in produce.topics {
        let append = |(index, batch)| (index, request.append(&batches.topic, index, batch));
        let outcomes: Vec<_> = batches.partitions.into_iter().map(append).collect();
        topics.push((batches.topic, outcomes));
    }
    if produce.acks == 0 {
        let mut outcomes = topics.into_iter().flat_map(|(_, outcomes)| outcomes);
        return match outcomes.find_map(|(_, outcome)| outcome.err()) {
            Some(rejection) => Err(Close::Unacknowledged(rejection.failure)),
            None => Ok(None),
        };
    }

    let deadline = Instant::now() + Duration::from_millis(produce.timeout_ms.max(0) as u64);
    // As in Kafka, the timeout bounds replication, and not the leader's own write.
    let deadline = (produce.acks == -1).then_some(deadline);
    let reply = async move {
        let mut responses = Vec::with_capacity(topics.len());
        for (topic, outcomes) in topics {
            let mut partitions = Vec::with_capacity(outcomes.len());
            for (index, outcome) in outcomes {
                let response = settle(outcome, deadline).await.unwrap_or_else(|rejection| {
                    call.broker.metrics.refused_batches.inc();
                    refused(rejection)
                });
                partitions.push(response.with_index(index));
            }
            let response = TopicProduceResponse::default().with_partition_responses(partitions);
            responses.push(match topic {
                TopicRef::Name(name) => response.with_name(TopicName(name)),
                TopicRef::Id(id) => response.with_topic_id(id),
            });
        }
        call.encode(&ProduceResponse::default().with_responses(responses))
    };
    Ok(Some(reply.boxed()))
}

fn acks(produce: &Produce, refusal: Option<Full>) -> Result<Acks, Failure> {
    if produce.is_transactional {
        return Err(no_transactions());
    }
    if let Some(full) = refusal {
        return Err(Failure::new(ResponseError::KafkaStorageError, full.to_string()));
    }
    match produce.acks {
        0 | 1 => Ok(Acks::Leader),
        -1 => Ok(Acks::All),
        _ => Err(Failure::new(ResponseError::InvalidRequiredAcks, "acks must be 0, 1 or all")),
    }
}

fn no_transactions() -> Failure {
    let message = "this broker does not support transactions; unset transactional.id";
    Failure::new(ResponseError::InvalidRequest, message)
}

impl Request<'_> {
    fn append(
        &mut self,
        topic: &TopicRef,
        index: i32,
        batch: BytesMut,
    ) -> Result<Appended, Rejection> {
        let first_of = Header::parse(&batch).ok().filter(|header| header.base_sequence == 0);
        let outcome = self.try_append(topic, index, batch);
        if let (Err(_), Some(header)) = (&outcome, first_of) {
            self.producing.refused_start = Some((header.producer_id, Instant::now()));
        }
        outcome
    }

    fn try_append(
        &self,
        topic: &TopicRef,
        index: i32,
        mut batch: BytesMut,
    ) -> Result<Appended, Rejection> {
        let (broker, acks) = (&self.call.broker, self.acks.clone()?);
        let partition = broker.replicas.find(self.image, topic, index).map_err(Failure::from)?;
        if klamm_metadata::is_internal_topic(partition.log().topic_name()) {
            let message = "only brokers write to internal topics";
            return Err(Failure::new(ResponseError::InvalidTopicException, message).into());
        }
        let config = partition.config();
        let header = batch::validate(&mut batch, &self.rules(&config))?;
        if header.total_bytes as u64 > config.segment_bytes {
            let message = "the batch is larger than segment.bytes; raise that, or send less";
            return Err(Failure::new(ResponseError::RecordListTooLarge, message).into());
        }
        if header.is_transactional() {
            return Err(no_transactions().into());
        }
        let expects_start = self.producing.refused_start.is_some_and(|(producer, at)| {
            producer == header.producer_id && at.elapsed() < PIPELINE_DRAIN
        });
        let append = Append { batch, header, acks, leader_epoch: None, expects_start };
        Ok(partition.append(append)?)
    }

    fn rules(&self, config: &TopicConfig) -> Rules {
        let earliest = self.now_ms.saturating_sub(config.message_timestamp_before_max_ms);
        let latest = self.now_ms.saturating_add(config.message_timestamp_after_max_ms);
        let stamps_time = config.message_timestamp_type == TimestampType::LogAppendTime;
        Rules {
            max_bytes: config.max_message_bytes,
            max_decompressed_record_bytes: config.max_decompressed_message_bytes,
            allows_zstd: self.call.version >= FIRST_VERSION_WITH_ZSTD,
            needs_keys: config.cleanup_policy.compact,
            timestamps: earliest..=latest,
            log_append_time: stamps_time.then_some(self.now_ms),
        }
    }
}

async fn settle(
    outcome: Result<Appended, Rejection>,
    deadline: Option<Instant>,
) -> Result<PartitionProduceResponse, Rejection> {
    let Appended { base_offset, log_append_time, log_start, safe } = outcome?;
    let verdict = match deadline {
        Some(deadline) => timeout_at(deadline, safe).await,
        None => Ok(safe.await),
    };
    verdict.unwrap_or(Err(ResponseError::RequestTimedOut)).map_err(Failure::from)?;
    Ok(PartitionProduceResponse::default()
        .with_base_offset(base_offset)
        .with_log_append_time_ms(log_append_time.unwrap_or(-1))
        .with_log_start_offset(log_start))
}

fn refused(Rejection { failure, record_index }: Rejection) -> PartitionProduceResponse {
    let blame = |index| {
        BatchIndexAndErrorMessage::default()
            .with_batch_index(index)
            .with_batch_index_error_message(Some(failure.text()))
    };
    PartitionProduceResponse::default()
        .with_error_code(failure.code.code())
        .with_base_offset(-1)
        .with_record_errors(record_index.map(blame).into_iter().collect())
        .with_error_message(Some(failure.text()))
}
