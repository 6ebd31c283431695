//! Commits group offsets and reads them back.

use std::sync::Arc;
use std::time::Duration;

use klamm_checker::Place;
use klamm_protocol::StrBytes;
use klamm_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use klamm_protocol::messages::offset_fetch_request::OffsetFetchRequestTopic;
use klamm_protocol::messages::{
    FindCoordinatorRequest, GroupId, OffsetCommitRequest, OffsetFetchRequest,
};
use tokio::time::sleep;

use super::Shared;
use crate::Topic;
use crate::client::{Client, Connection, Refusal, patiently};

const PAUSE: Duration = Duration::from_millis(100);

pub async fn commit_and_check(client: Client, topic: Topic, shared: Arc<Shared>) {
    let name = |number: u64| StrBytes::from(format!("group-{number}"));
    let seen = |group: &str, offset| {
        shared
            .tell(|history| history.group_offset(group, Place { partition: topic.index, offset }));
    };
    let (mut newest, mut offset) = (0, 0);
    while !shared.stop_writing.is_cancelled() {
        offset += 1;
        match patiently(commit(&client, name(newest), topic, offset)).await {
            Ok(()) => seen(&name(newest), offset),
            // It may yet land, and would then rightly undo any later commit to this group.
            Err(_) => newest += 1,
        }
        let group = name(client.entropy.below(newest + 1));
        if let Ok(offset) = patiently(fetch(&client, group.clone(), topic)).await {
            seen(&group, offset);
        }
        sleep(PAUSE).await;
    }
    for group in (0..=newest).map(name) {
        loop {
            match patiently(fetch(&client, group.clone(), topic)).await {
                Ok(offset) => break seen(&group, offset),
                Err(_) => sleep(PAUSE).await,
            }
        }
    }
}

async fn coordinator(client: &Client, group: &StrBytes) -> Result<Connection, Refusal> {
    let request = FindCoordinatorRequest::default().with_key(group.clone());
    let found = client.call(client.any_broker(), 3, &request).await?;
    Refusal::check(found.error_code)?;
    Ok(client.connect(found.node_id.0).await?)
}

async fn commit(
    client: &Client,
    group: StrBytes,
    topic: Topic,
    offset: i64,
) -> Result<(), Refusal> {
    let partition = OffsetCommitRequestPartition::default().with_partition_index(topic.index);
    let offsets = OffsetCommitRequestTopic::default()
        .with_name(topic.wire_name())
        .with_partitions(vec![partition.with_committed_offset(offset)]);
    let mut connection = coordinator(client, &group).await?;
    let request = OffsetCommitRequest::default().with_group_id(GroupId(group));
    let response = connection.call(8, &request.with_topics(vec![offsets])).await?;
    Refusal::check(response.topics[0].partitions[0].error_code)
}

async fn fetch(client: &Client, group: StrBytes, topic: Topic) -> Result<i64, Refusal> {
    let wanted = OffsetFetchRequestTopic::default()
        .with_name(topic.wire_name())
        .with_partition_indexes(vec![topic.index]);
    let mut connection = coordinator(client, &group).await?;
    let request = OffsetFetchRequest::default().with_group_id(GroupId(group));
    let response = connection.call(7, &request.with_topics(Some(vec![wanted]))).await?;
    Refusal::check(response.error_code)?;
    let found = &response.topics[0].partitions[0];
    Refusal::check(found.error_code).map(|()| found.committed_offset)
}
