//! Producers and consumers that keep going through faults, and tell the checker all they see.

mod groups;
mod scratch;

use std::sync::Arc;
use std::time::Duration;

use klamm_checker::{History, Place, Violation};
use parking_lot::Mutex;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::client::{Client, Cursor, LATEST, Producer};
use crate::{Acks, Cluster, Pending, Topic};

const PADDING: &str = ".";
/// Enough for a batch to bypass the simulator's small journal.
const LARGE_VALUE_BYTES: usize = 70_000;
/// Producers come and go, because a log treats one that it has never heard of differently.
const MOST_BURSTS_PER_PRODUCER: u64 = 60;

/// Two idempotent `acks=all` producers, a consumer and a watcher of the latest offset, on each
/// partition of a topic. Beside them, groups commit offsets and another topic comes and goes.
pub struct Traffic {
    shared: Arc<Shared>,
    partitions: Vec<Topic>,
    producers: Vec<Pending<()>>,
    /// Each ends with the offset that it has read up to.
    consumers: Vec<Pending<i64>>,
}

#[derive(Default)]
struct Shared {
    history: Mutex<History<String>>,
    stop_writing: CancellationToken,
    stop_reading: CancellationToken,
}

impl Shared {
    #[track_caller]
    fn tell(&self, news: impl FnOnce(&mut History<String>) -> Result<(), Violation<String>>) {
        if let Err(violation) = news(&mut self.history.lock()) {
            panic!("{violation}");
        }
    }
}

fn unpadded(value: &str) -> String {
    value.split(PADDING).next().unwrap_or_default().to_owned()
}

impl Traffic {
    pub fn start(cluster: &Cluster, topic: Topic) -> Self {
        let count = cluster.image().topic_by_id(topic.id).expect("it exists").partitions.len();
        let partitions: Vec<_> = (0..count as i32).map(|index| topic.partition(index)).collect();
        let (shared, mut producers, mut consumers) = (Arc::<Shared>::default(), vec![], vec![]);
        for &topic in &partitions {
            for _ in 0..2 {
                producers.push(cluster.spawn(write(cluster.client(), topic, shared.clone())));
            }
            consumers.push(cluster.spawn(read(cluster.client(), topic, shared.clone())));
            cluster.spawn(watch_latest(cluster.client(), topic, shared.clone()));
        }
        producers.push(cluster.spawn(groups::commit_and_check(
            cluster.client(),
            topic,
            shared.clone(),
        )));
        producers.push(cluster.spawn(scratch::churn(cluster.client(), shared.clone())));
        Self { shared, partitions, producers, consumers }
    }

    /// Runs until every partition has acknowledged a further write.
    #[track_caller]
    pub fn await_progress(&self, cluster: &mut Cluster) {
        let before = self.acknowledged_ends();
        cluster.run_until("every partition acknowledges writes", |_| {
            self.acknowledged_ends().iter().zip(&before).all(|(now, before)| now > before)
        });
    }

    /// Heals the cluster and lets the writes finish. Then judges what the running consumers read,
    /// what a new one reads, and the log of every replica.
    #[track_caller]
    pub fn finish(mut self, cluster: &mut Cluster) {
        cluster.recover();
        self.await_progress(cluster);
        self.shared.stop_writing.cancel();
        for producer in std::mem::take(&mut self.producers) {
            cluster.wait(producer);
        }
        scratch::clear_away(cluster);
        self.shared.stop_reading.cancel();
        let ends = self.acknowledged_ends();
        for ((consumer, topic), end) in self.consumers.into_iter().zip(self.partitions).zip(ends) {
            assert_eq!(cluster.wait(consumer), end, "every write was acknowledged in the end");
            let judge = |records: Vec<(i64, String)>| {
                let records = records.into_iter().map(|(at, value)| (at, unpadded(&value)));
                self.shared.tell(|history| history.read_partition(topic.index, records));
            };
            let client = cluster.client();
            judge(cluster.block_on(client.read_all(topic)));
            for replica in cluster.partition(topic).replicas.clone() {
                cluster.note(format_args!("judging partition {} on {replica}", topic.index));
                cluster.run_until("a replica is in sync", |c| c.isr(topic).contains(&replica));
                judge(cluster.records_on(replica, topic));
            }
        }
    }

    fn acknowledged_ends(&self) -> Vec<i64> {
        self.partitions.iter().map(|topic| acknowledged_end(&self.shared, *topic)).collect()
    }
}

fn acknowledged_end(shared: &Shared, topic: Topic) -> i64 {
    let history = shared.history.lock();
    history.acknowledged_in(topic.index).next_back().map_or(0, |(place, _)| place.offset + 1)
}

async fn write(client: Client, topic: Topic, shared: Arc<Shared>) {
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
                    let place = Place { partition: topic.index, offset };
                    shared.tell(|history| history.acknowledged(&unpadded(&value), place));
                }
            }
            if shared.stop_writing.is_cancelled() {
                return;
            }
            sleep(Duration::from_millis(entropy.below(300))).await;
        }
    }
}

async fn read(client: Client, topic: Topic, shared: Arc<Shared>) -> i64 {
    let (mut cursor, mut next_offset) = (Cursor::new(client, topic), 0);
    while !shared.stop_reading.is_cancelled() || next_offset < acknowledged_end(&shared, topic) {
        for (expected, (offset, value)) in
            (next_offset..).zip(cursor.records_from(&mut next_offset).await)
        {
            assert_eq!(offset, expected, "a consumer of {topic:?} skipped records");
            let place = Place { partition: topic.index, offset };
            shared.tell(|history| history.read(&unpadded(&value), place));
        }
    }
    next_offset
}

async fn watch_latest(client: Client, topic: Topic, shared: Arc<Shared>) {
    let mut cursor = Cursor::new(client, topic);
    while !shared.stop_reading.is_cancelled() {
        let place = Place { partition: topic.index, offset: cursor.offset_at(LATEST).await };
        shared.tell(|history| history.latest_offset(place));
        sleep(Duration::from_millis(100)).await;
    }
}
