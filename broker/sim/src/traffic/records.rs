//! Writing unique values to one partition, and reading them back.

use std::sync::Arc;
use std::time::Duration;

use klamm_checker::Place;
use tokio::time::sleep;

use super::{LARGE_VALUE_BYTES, Reading, Shared};
use crate::client::{Client, Consumed, Consumer, Cursor, Isolation, LATEST, Producer};
use crate::{Acks, Topic};

const PADDING: &str = ".";
/// Producers come and go, because a log treats one that it has never heard of differently.
const MOST_BURSTS_PER_PRODUCER: u64 = 60;

pub fn unpadded(value: &str) -> String {
    value.split(PADDING).next().unwrap_or_default().to_owned()
}

pub fn placed(topic: Topic, records: Vec<Consumed>) -> Reading {
    let place = |Consumed { offset, value, .. }| {
        (Place { partition: topic.index, offset }, unpadded(&value.unwrap_or_default()))
    };
    records.into_iter().map(place).collect()
}

pub async fn write(client: Client, topic: Topic, shared: Arc<Shared>) {
    while !shared.stop_writing.is_cancelled() {
        let mut producer = Producer::new(client.clone(), topic, Acks::All).await;
        let (id, entropy, mut count) = (producer.id(), &client.entropy, 0);
        let mut next_value = || {
            count += 1;
            let name = format!("{id}-{count}");
            shared.history.lock().sent(name.clone(), Some(id as u64));
            let is_large = entropy.below(200) == 0;
            name + &PADDING.repeat(if is_large { LARGE_VALUE_BYTES } else { count % 300 })
        };
        for _ in 0..=entropy.below(MOST_BURSTS_PER_PRODUCER) {
            for _ in 0..=entropy.below(3).pow(2) {
                producer.queue((0..=entropy.below(3)).map(|_| next_value()).collect());
            }
            while !producer.is_idle() {
                let (base_offset, values) = match producer.next_acknowledged().await {
                    Ok(acknowledged) => acknowledged,
                    Err(refusal) => panic!("producer {id} on {topic:?} got {refusal:?}"),
                };
                for (offset, value) in (base_offset..).zip(values) {
                    shared.acknowledged(&value, Place { partition: topic.index, offset });
                }
            }
            if shared.stop_writing.is_cancelled() {
                return;
            }
            client.idle(400).await;
        }
    }
}

/// Follows the partition until told to stop, and then reads to its latest offset. A transaction
/// that never ends keeps a `read_committed` consumer from getting there.
pub async fn read(
    client: Client,
    topic: Topic,
    isolation: Isolation,
    shared: Arc<Shared>,
) -> Reading {
    let max_bytes = client.pick(&[2000, 1 << 20]);
    let mut consumer = Consumer::new(client.clone(), topic, isolation, max_bytes);
    let mut reading = Reading::new();
    while !shared.stop_reading.is_cancelled() {
        for (place, value) in placed(topic, consumer.poll().await) {
            shared.tell(|history| match isolation {
                Isolation::Uncommitted => history.read(&value, place),
                Isolation::Committed => history.read_committed(&value, place),
            });
            reading.push((place, value));
        }
    }
    let end = Cursor::new(client, topic).offset_at(LATEST).await;
    reading.extend(placed(topic, consumer.read_to(end).await));
    reading
}

pub async fn watch_latest(client: Client, topic: Topic, shared: Arc<Shared>) {
    let mut cursor = Cursor::new(client, topic);
    while !shared.stop_writing.is_cancelled() {
        let place = Place { partition: topic.index, offset: cursor.offset_at(LATEST).await };
        shared.tell(|history| history.latest_offset(place));
        sleep(Duration::from_millis(100)).await;
    }
}
