//! Requests about one partition that suit every version, and the gist of their replies.

use bytes::Bytes;
use klamm_protocol::NodeId;
use klamm_protocol::batch::{Builder, batches, check_crc, for_each_record};
use klamm_protocol::messages::alter_partition_reassignments_request::{
    ReassignablePartition, ReassignableTopic,
};
use klamm_protocol::messages::elect_leaders_request::TopicPartitions;
use klamm_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use klamm_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use klamm_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use klamm_protocol::messages::offset_fetch_request::OffsetFetchRequestTopic;
use klamm_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use klamm_protocol::messages::{
    AlterPartitionReassignmentsRequest, BrokerId, ElectLeadersRequest, FetchRequest, FetchResponse,
    GroupId, ListOffsetsRequest, OffsetCommitRequest, OffsetFetchRequest, OffsetFetchResponse,
    ProduceRequest, ProduceResponse,
};

use super::Refusal;
use crate::{Acks, Topic};

pub const PRODUCE_VERSION: i16 = 13;
pub const FETCH_VERSION: i16 = 17;
pub const LATEST: i64 = -1;
pub const EARLIEST: i64 = -2;

/// A batch with no producer id.
pub fn batch(timestamp: i64, values: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Bytes {
    fill(Builder::new(), timestamp, values)
}

pub fn fill(
    mut builder: Builder,
    timestamp: i64,
    values: impl IntoIterator<Item = impl AsRef<[u8]>>,
) -> Bytes {
    for value in values {
        builder.push(timestamp, None, Some(value.as_ref()));
    }
    builder.finish().freeze()
}

/// A batch of one record, which is a tombstone if it has no value.
pub fn keyed(mut builder: Builder, timestamp: i64, key: &str, value: Option<&str>) -> Bytes {
    builder.push(timestamp, Some(key.as_bytes()), value.map(str::as_bytes));
    builder.finish().freeze()
}

pub fn produce(topic: Topic, batch: Bytes, acks: Acks) -> ProduceRequest {
    let partition = PartitionProduceData::default().with_index(topic.index);
    let data = TopicProduceData::default()
        .with_name(topic.wire_name())
        .with_topic_id(topic.id)
        .with_partition_data(vec![partition.with_records(Some(batch))]);
    let request = ProduceRequest::default().with_acks(acks as i16).with_timeout_ms(30_000);
    request.with_topic_data(vec![data])
}

/// The base offset of the first partition's batch.
pub fn produced(response: ProduceResponse) -> Result<i64, Refusal> {
    let partition = &response.responses[0].partition_responses[0];
    assert_eq!(partition.error_code != 0, partition.base_offset == -1, "{partition:?}");
    Refusal::check(partition.error_code).map(|()| partition.base_offset)
}

/// A fetch that does not wait.
pub fn fetch(topic: Topic, offset: i64) -> FetchRequest {
    let partition = FetchPartition::default()
        .with_partition(topic.index)
        .with_fetch_offset(offset)
        .with_partition_max_bytes(1 << 20);
    let wanted = FetchTopic::default()
        .with_topic(topic.wire_name())
        .with_topic_id(topic.id)
        .with_partitions(vec![partition]);
    FetchRequest::default().with_topics(vec![wanted])
}

/// The offsets and values of the first partition's records.
pub fn fetched(response: &FetchResponse) -> Result<Vec<(i64, String)>, Refusal> {
    Refusal::check(response.error_code)?;
    let partition = &response.responses[0].partitions[0];
    let records = records_in(partition.records.as_ref().expect("records are never null"));
    let is_committed = records.last().is_none_or(|(last, _)| *last < partition.high_watermark);
    assert!(is_committed, "a consumer was given records above the high watermark");
    Refusal::check(partition.error_code).map(|()| records)
}

pub fn list_offsets(topic: Topic, timestamp: i64) -> ListOffsetsRequest {
    let partition = ListOffsetsPartition::default().with_partition_index(topic.index);
    let wanted = ListOffsetsTopic::default()
        .with_name(topic.wire_name())
        .with_partitions(vec![partition.with_timestamp(timestamp)]);
    ListOffsetsRequest::default().with_replica_id(BrokerId(-1)).with_topics(vec![wanted])
}

/// From outside the group, at version 8.
pub fn offset_commit(group: &str, topic: Topic, offset: i64) -> OffsetCommitRequest {
    let partition = OffsetCommitRequestPartition::default().with_partition_index(topic.index);
    let offsets = OffsetCommitRequestTopic::default()
        .with_name(topic.wire_name())
        .with_partitions(vec![partition.with_committed_offset(offset)]);
    OffsetCommitRequest::default()
        .with_group_id(GroupId(group.to_owned().into()))
        .with_topics(vec![offsets])
}

/// For an offset that no open transaction can change, at version 7.
pub fn offset_fetch(group: &str, topic: Topic) -> OffsetFetchRequest {
    let wanted = OffsetFetchRequestTopic::default()
        .with_name(topic.wire_name())
        .with_partition_indexes(vec![topic.index]);
    OffsetFetchRequest::default()
        .with_group_id(GroupId(group.to_owned().into()))
        .with_topics(Some(vec![wanted]))
        .with_require_stable(true)
}

pub fn offset_fetched(response: OffsetFetchResponse) -> Result<i64, Refusal> {
    Refusal::check(response.error_code)?;
    let found = &response.topics[0].partitions[0];
    Refusal::check(found.error_code).map(|()| found.committed_offset)
}

/// Each partition with its new replicas, or with none to cancel its move.
pub fn reassign(targets: &[(Topic, Option<Vec<NodeId>>)]) -> AlterPartitionReassignmentsRequest {
    let topics = targets.iter().map(|(topic, target)| {
        let partition = ReassignablePartition::default()
            .with_partition_index(topic.index)
            .with_replicas(target.as_ref().map(|ids| ids.iter().copied().map(BrokerId).collect()));
        ReassignableTopic::default().with_name(topic.wire_name()).with_partitions(vec![partition])
    });
    AlterPartitionReassignmentsRequest::default().with_topics(topics.collect())
}

/// Asks for the preferred leader of each partition.
pub fn elect(partitions: &[Topic]) -> ElectLeadersRequest {
    let topics = partitions.iter().map(|it| {
        TopicPartitions::default().with_topic(it.wire_name()).with_partitions(vec![it.index])
    });
    ElectLeadersRequest::default().with_topic_partitions(Some(topics.collect()))
}

/// The offsets and values in whole batches, whose checksums must be right.
pub fn records_in(bytes: &[u8]) -> Vec<(i64, String)> {
    let mut records = Vec::new();
    for batch in batches(bytes) {
        let (_, batch) = batch.expect("batches are whole");
        check_crc(batch).expect("batches are intact");
        for_each_record(batch, |record| {
            let value = String::from_utf8_lossy(record.value.unwrap_or_default());
            records.push((record.offset, value.into_owned()));
        })
        .expect("records are well formed");
    }
    records
}
