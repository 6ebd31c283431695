//! OffsetCommit: stores a group's positions, and answers once they are replicated.
//!
//! Versions 2 to 4 may give their own retention time. Version 10 names topics by id.

use klamm_coordinator::{Commit, Committer, MemberId, Outcomes};
use klamm_metadata::{Image, Topic};
use klamm_protocol::messages::offset_commit_request::OffsetCommitRequestTopic;
use klamm_protocol::messages::offset_commit_response::{
    OffsetCommitResponsePartition, OffsetCommitResponseTopic,
};
use klamm_protocol::messages::{OffsetCommitRequest, OffsetCommitResponse};
use klamm_protocol::{ResponseError, TopicId};

use super::Call;

pub async fn handle(call: &Call, request: OffsetCommitRequest) -> OffsetCommitResponse {
    let image = call.broker.cluster.image();
    let mut commits = Vec::new();
    let retention_ms = Some(request.retention_time_ms).filter(|kept_ms| *kept_ms != -1);
    for asked in &request.topics {
        for partition in &asked.partitions {
            let index = partition.partition_index;
            let Ok(topic) = named(call, asked).find(&image, index) else { continue };
            let position = (partition.committed_offset, partition.committed_leader_epoch);
            let metadata = partition.committed_metadata.as_deref().unwrap_or_default();
            let commit = Commit::new(&topic.name, topic.id, index, position, metadata);
            commits.push(Commit { retention_ms, ..commit });
        }
    }
    let results = match commit(call, &request, &commits).await {
        Ok(results) => results,
        Err(ResponseError::GroupIdNotFound) if call.version < 9 => {
            vec![Err(ResponseError::IllegalGeneration); commits.len()]
        }
        Err(error) => vec![Err(error); commits.len()],
    };

    let mut results = results.into_iter();
    let topics = request.topics.iter().map(|asked| {
        let partitions = asked.partitions.iter().map(|partition| {
            let found = named(call, asked).find(&image, partition.partition_index);
            OffsetCommitResponsePartition::default()
                .with_partition_index(partition.partition_index)
                .with_error_code(next_code(found, &mut results))
        });
        OffsetCommitResponseTopic::default()
            .with_name(asked.name.clone())
            .with_topic_id(asked.topic_id)
            .with_partitions(partitions.collect())
    });
    OffsetCommitResponse::default().with_topics(topics.collect())
}

fn named<'a>(call: &Call, asked: &'a OffsetCommitRequestTopic) -> Named<'a> {
    if call.version < 10 { Named::By(&asked.name) } else { Named::ById(asked.topic_id) }
}

/// How a request names a topic.
pub(super) enum Named<'a> {
    By(&'a str),
    ById(TopicId),
}

impl Named<'_> {
    /// The topic, if it has a partition of that `index`.
    pub fn find(self, image: &Image, index: i32) -> Result<&Topic, ResponseError> {
        let topic = match self {
            Self::By(name) => image.topic(name).ok_or(ResponseError::UnknownTopicOrPartition)?,
            Self::ById(id) => image.topic_by_id(id).ok_or(ResponseError::UnknownTopicId)?,
        };
        topic.partition(index).map(|_| &**topic).ok_or(ResponseError::UnknownTopicOrPartition)
    }
}

/// A partition's error code. Only those that were found went to the coordinator, in order.
pub(super) fn next_code(
    found: Result<&Topic, ResponseError>,
    outcomes: &mut impl Iterator<Item = Result<(), ResponseError>>,
) -> i16 {
    let outcome = found.and_then(|_| outcomes.next().expect("each partition has an outcome"));
    outcome.err().map_or(0, |error| error.code())
}

async fn commit(call: &Call, request: &OffsetCommitRequest, commits: &[Commit<'_>]) -> Outcomes {
    if commits.is_empty() {
        return Ok(Vec::new());
    }
    let member =
        MemberId { id: &request.member_id, instance_id: request.group_instance_id.as_deref() };
    let epoch = request.generation_id_or_member_epoch;
    let by = Committer { member, epoch, version: call.version, producer_id: None };
    let coordinator = call.broker.groups.coordinator(&request.group_id)?;
    coordinator.write(|shard, step| shard.commit(step, &request.group_id, &by, commits)).await?
}
