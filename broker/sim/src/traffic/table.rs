//! A compacted partition, read as a table. Each key has one writer, which learns the outcome of
//! every change, so the table that a reader must arrive at is known exactly.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Shared;
use crate::client::{Client, Consumed, Consumer, Cursor, Isolation, LATEST, Producer};
use crate::{Acks, Topic};

/// The first two are also the keys of an abort marker and a commit marker.
const KEYS: [&str; 8] = ["\0\0\0\0", "\0\0\0\x01", "a", "b", "c", "d", "e", "f"];

/// A key, and its new value or a tombstone.
pub type Change = (String, Option<String>);

pub fn apply(table: &mut BTreeMap<String, String>, (key, value): Change) {
    match value {
        Some(value) => table.insert(key, value),
        None => table.remove(&key),
    };
}

pub async fn update(client: Client, topic: Topic, shared: Arc<Shared>) {
    let mut producer = Producer::new(client.clone(), topic, Acks::All).await;
    let mut count = 0;
    while !shared.stop_writing.is_cancelled() {
        count += 1;
        // Some keys are seldom written, so that a mistake about one stays to be found.
        let keys = if client.entropy.chance(15) { &KEYS[..] } else { &KEYS[6..] };
        let (key, value) =
            (client.pick(keys), client.entropy.chance(60).then(|| count.to_string()));
        producer.queue_keyed(key, value.as_deref());
        producer.next_acknowledged().await.expect("an idempotent write is never refused for good");
        apply(&mut shared.table.lock(), (key.to_owned(), value));
        shared.work.lock().acknowledged_records += 1;
        client.idle(400).await;
    }
}

pub async fn read(client: Client, topic: Topic) -> BTreeMap<String, String> {
    let end = Cursor::new(client.clone(), topic).offset_at(LATEST).await;
    let mut consumer = Consumer::new(client, topic, Isolation::Committed, 1 << 20);
    consumer.is_compacted = true;
    let mut table = BTreeMap::new();
    for Consumed { key, value, .. } in consumer.read_to(end).await {
        apply(&mut table, (key.expect("every record has a key"), value));
    }
    table
}
