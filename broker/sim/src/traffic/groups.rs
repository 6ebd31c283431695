//! Commits group offsets and reads them back.

use std::sync::Arc;

use klamm_checker::Place;
use klamm_protocol::messages::FindCoordinatorRequest;

use super::Shared;
use crate::Topic;
use crate::client::{self, Client, Connection, Refusal, Seeker, insist, patiently};

pub async fn commit_and_check(client: Client, topic: Topic, shared: Arc<Shared>) {
    let name = |number: u64| format!("group-{number}");
    let (mut newest, mut offset) = (0, 0);
    while !shared.stop_writing.is_cancelled() {
        let group = name(newest);
        if let Ok(connection) = patiently(coordinator(&client, &group)).await {
            offset += 1;
            match patiently(commit(connection, &group, topic, offset)).await {
                Ok(()) => {
                    seen(&shared, &group, topic, offset);
                    shared.work.lock().committed_offsets += 1;
                }
                // It may yet land, and would then rightly undo any later commit to this group.
                Err(_) => newest += 1,
            }
        }
        let group = name(newest.saturating_sub(client.entropy.below(3)));
        if let Ok(offset) = patiently(fetch(&client, &group, topic)).await {
            seen(&shared, &group, topic, offset);
        }
        client.idle(400).await;
    }
}

pub fn seen(shared: &Shared, group: &str, topic: Topic, offset: i64) {
    shared.tell(|history| history.group_offset(group, Place { partition: topic.index, offset }));
    if offset >= 0 {
        shared.groups.lock().insert(group.to_owned());
    }
}

/// Reads the offset of every group that has one.
pub async fn check_all(client: &Client, topic: Topic, shared: &Shared) {
    let (groups, mut seeker) = (shared.groups.lock().clone(), Seeker::default());
    for group in groups {
        seen(shared, &group, topic, read(client, &mut seeker, &group, topic).await);
    }
}

/// Retries until a coordinator gives an offset that no open transaction can change.
pub async fn read(client: &Client, seeker: &mut Seeker, group: &str, topic: Topic) -> i64 {
    let request = client::offset_fetch(group, topic);
    let asking = seeker.insist(client, 7, &request, client::offset_fetched);
    asking.await.expect("OffsetFetch is never refused for good")
}

/// Asking for a coordinator creates the topic that holds offsets.
pub async fn await_coordinator(client: &Client, group: &str) {
    let request = find(group);
    let asking = insist(client, 3, &request, |found| Refusal::check(found.error_code));
    asking.await.expect("FindCoordinator is never refused for good");
}

fn find(group: &str) -> FindCoordinatorRequest {
    FindCoordinatorRequest::default().with_key(group.to_owned().into())
}

async fn coordinator(client: &Client, group: &str) -> Result<Connection, Refusal> {
    let found = client.call(client.any_broker(), 3, &find(group)).await?;
    Refusal::check(found.error_code)?;
    Ok(client.connect(found.node_id.0).await?)
}

async fn commit(
    mut connection: Connection,
    group: &str,
    topic: Topic,
    offset: i64,
) -> Result<(), Refusal> {
    let response = connection.call(8, &client::offset_commit(group, topic, offset)).await?;
    Refusal::check(response.topics[0].partitions[0].error_code)
}

async fn fetch(client: &Client, group: &str, topic: Topic) -> Result<i64, Refusal> {
    let mut connection = coordinator(client, group).await?;
    client::offset_fetched(connection.call(7, &client::offset_fetch(group, topic)).await?)
}
