//! Keeps creating, filling and deleting a topic whose records soon expire. Its writes are not
//! judged: it is there to put retention and deletion in the way of the faults.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use klamm_host::Disk;
use klamm_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use klamm_protocol::messages::{CreateTopicsRequest, DeleteTopicsRequest, TopicName};
use tokio::time::{sleep, timeout};

use super::Shared;
use crate::client::{Client, Producer, Refusal, patiently};
use crate::{Acks, Cluster, Topic};

const NAME: &str = "scratch";
const PAUSE: Duration = Duration::from_millis(100);

pub async fn churn(client: Client, shared: Arc<Shared>) {
    while !shared.stop_writing.is_cancelled() {
        if let Ok(topic) = patiently(create(&client)).await {
            let life = Duration::from_millis(client.entropy.below(6000));
            shared.stop_writing.run_until_cancelled(timeout(life, fill(&client, topic))).await;
        }
        let request = DeleteTopicsRequest::default().with_topic_names(vec![TopicName(NAME.into())]);
        let delete = async { Ok(client.call(client.any_broker(), 5, &request).await?) };
        patiently(delete).await.ok();
        client.idle(1000).await;
    }
}

/// Deletes the topic for the last time, and waits until no broker has a file of it.
#[track_caller]
pub fn clear_away(cluster: &mut Cluster) {
    if let Some(topic) = cluster.image().topic(NAME) {
        cluster.delete_topic(Topic { name: NAME, id: topic.id, index: 0 });
    }
    cluster.run_until("every folder of a deleted topic is gone", |cluster| {
        let names = |node| cluster.disk(node).list(Path::new(crate::DATA_FOLDER));
        let mut names = cluster.brokers().into_iter().flat_map(names).flatten();
        // A log that was damaged has been set aside, for good.
        names.all(|name| !name.contains(NAME) || name.ends_with("-stray"))
    });
}

async fn create(client: &Client) -> Result<Topic, Refusal> {
    let setting = |key: &'static str, value: &'static str| {
        CreatableTopicConfig::default().with_name(key.into()).with_value(Some(value.into()))
    };
    let topic = CreatableTopic::default()
        .with_name(TopicName(NAME.into()))
        .with_num_partitions(1)
        .with_replication_factor(-1)
        .with_configs(vec![setting("retention.ms", "400"), setting("segment.ms", "200")]);
    let request = CreateTopicsRequest::default().with_topics(vec![topic]);
    let created = client.call(client.any_broker(), 7, &request).await?.topics.remove(0);
    Refusal::check(created.error_code).map(|()| Topic {
        name: NAME,
        id: created.topic_id,
        index: 0,
    })
}

async fn fill(client: &Client, topic: Topic) -> Result<(), Refusal> {
    let mut producer = Producer::new(client.clone(), topic, Acks::Leader).await;
    loop {
        let bytes = if client.entropy.chance(5) { super::LARGE_VALUE_BYTES } else { 100 };
        producer.queue(vec!["x".repeat(bytes)]);
        producer.next_acknowledged().await?;
        sleep(PAUSE).await;
    }
}
