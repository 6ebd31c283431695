//! OffsetCommit: stores a group's positions, and answers once they are replicated.
//!
//! Versions 2 to 4 may give their own retention time. Version 10 names topics by id.

use klamm_coordinator::{Commit, MemberId};
use klamm_metadata::{Image, Topic};
use klamm_protocol::ResponseError;
use klamm_protocol::messages::offset_commit_request::OffsetCommitRequestTopic;
use klamm_protocol::messages::offset_commit_response::{
    OffsetCommitResponsePartition, OffsetCommitResponseTopic,
};
use klamm_protocol::messages::{OffsetCommitRequest, OffsetCommitResponse};

use super::Call;

pub async fn handle(call: &Call, request: OffsetCommitRequest) -> OffsetCommitResponse {
    let image = call.broker.cluster.image();
    let mut commits = Vec::new();
    for asked in &request.topics {
        for partition in &asked.partitions {
            let Ok(topic) = find(call, &image, asked, partition.partition_index) else { continue };
            commits.push(Commit {
                topic: &topic.name,
                topic_id: topic.id,
                partition: partition.partition_index,
                offset: partition.committed_offset,
                leader_epoch: partition.committed_leader_epoch,
                metadata: partition.committed_metadata.as_deref().unwrap_or_default(),
                retention_ms: Some(request.retention_time_ms).filter(|kept_ms| *kept_ms != -1),
            });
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
            let result = find(call, &image, asked, partition.partition_index)
                .and_then(|_| results.next().expect("each commit has a result"));
            OffsetCommitResponsePartition::default()
                .with_partition_index(partition.partition_index)
                .with_error_code(result.err().map_or(0, |error| error.code()))
        });
        OffsetCommitResponseTopic::default()
            .with_name(asked.name.clone())
            .with_topic_id(asked.topic_id)
            .with_partitions(partitions.collect())
    });
    OffsetCommitResponse::default().with_topics(topics.collect())
}

/// The topic, if it has a partition of that `index`.
fn find<'a>(
    call: &Call,
    image: &'a Image,
    asked: &OffsetCommitRequestTopic,
    index: i32,
) -> Result<&'a Topic, ResponseError> {
    let topic = match call.version {
        ..10 => image.topic(&asked.name).ok_or(ResponseError::UnknownTopicOrPartition)?,
        _ => image.topic_by_id(asked.topic_id).ok_or(ResponseError::UnknownTopicId)?,
    };
    topic.partition(index).map(|_| &**topic).ok_or(ResponseError::UnknownTopicOrPartition)
}

async fn commit(
    call: &Call,
    request: &OffsetCommitRequest,
    commits: &[Commit<'_>],
) -> Result<Vec<Result<(), ResponseError>>, ResponseError> {
    if commits.is_empty() {
        return Ok(Vec::new());
    }
    let member =
        MemberId { id: &request.member_id, instance_id: request.group_instance_id.as_deref() };
    let (group_id, generation) = (&request.group_id, request.generation_id_or_member_epoch);
    let coordinator = call.broker.groups.coordinator(group_id)?;
    coordinator
        .write(|shard, step| shard.commit(step, group_id, member, generation, commits))
        .await?
}
