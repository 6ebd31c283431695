//! Producers and consumers that keep going through faults, and tell the checker all they see.

mod groups;
mod judging;
mod records;
mod scratch;
mod table;
mod transactions;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use klamm_checker::{History, Place, Violation};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::client::{BOTH, Isolation, Writer};
use crate::{Cluster, Pending, Topic};

/// Enough for a batch to bypass the simulator's small journal.
const LARGE_VALUE_BYTES: usize = 70_000;

/// Two idempotent `acks=all` producers, a consumer and a watcher of the latest offset, on each
/// partition of a topic. Beside them, groups commit offsets and another topic comes and goes.
pub struct Traffic {
    shared: Arc<Shared>,
    partitions: Vec<Topic>,
    table: Option<Topic>,
    writers: Vec<Pending<()>>,
    /// Each ends with all that it has read.
    consumers: Vec<(Isolation, Pending<Reading>)>,
}

type Reading = Vec<(Place, String)>;

/// What the clients were told had succeeded.
#[derive(Clone, Copy, Debug, Default)]
pub struct Work {
    pub acknowledged_records: u64,
    pub committed_transactions: u64,
    pub aborted_transactions: u64,
    pub committed_offsets: u64,
}

#[derive(Default)]
struct Shared {
    history: Mutex<History<String>>,
    /// The latest value of each key in the compacted topic.
    table: Mutex<BTreeMap<String, String>>,
    /// Those that have committed an offset.
    groups: Mutex<BTreeSet<String>>,
    work: Mutex<Work>,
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

    fn acknowledged(&self, value: &str, place: Place) {
        self.tell(|history| history.acknowledged(&records::unpadded(value), place));
        self.work.lock().acknowledged_records += 1;
    }
}

impl Traffic {
    pub fn start(cluster: &Cluster, topic: Topic) -> Self {
        let (shared, partitions) = (Arc::<Shared>::default(), cluster.partitions_of(topic));
        let mut writers = Vec::new();
        for &topic in &partitions {
            for _ in 0..2 {
                writers.push(cluster.spawn(records::write(
                    cluster.client(),
                    topic,
                    shared.clone(),
                )));
            }
            let watch = records::watch_latest(cluster.client(), topic, shared.clone());
            writers.push(cluster.spawn(watch));
        }
        let commit = groups::commit_and_check(cluster.client(), topic, shared.clone());
        writers.push(cluster.spawn(commit));
        writers.push(cluster.spawn(scratch::churn(cluster.client(), shared.clone())));
        let mut traffic = Self { shared, partitions, table: None, writers, consumers: Vec::new() };
        traffic.add_consumers(cluster, Isolation::Uncommitted);
        traffic
    }

    /// Adds a transactional producer of each protocol, and `read_committed` consumers. Their
    /// transactions also commit offsets, and change keys in `table`, a compacted partition to which
    /// an idempotent producer writes too.
    pub fn with_transactions(mut self, cluster: &Cluster, table: Topic) -> Self {
        for (number, (id, protocol)) in (1..).zip(["first", "second"].into_iter().zip(BOTH)) {
            let session = transactions::Session {
                number,
                client: cluster.client(),
                writer: Writer::new(cluster, id, protocol),
                partitions: self.partitions.clone(),
                table,
                shared: self.shared.clone(),
            };
            self.writers.push(cluster.spawn(session.run()));
        }
        let update = table::update(cluster.client(), table, self.shared.clone());
        self.writers.push(cluster.spawn(update));
        self.add_consumers(cluster, Isolation::Committed);
        Self { table: Some(table), ..self }
    }

    fn add_consumers(&mut self, cluster: &Cluster, isolation: Isolation) {
        for &topic in &self.partitions {
            let read = records::read(cluster.client(), topic, isolation, self.shared.clone());
            self.consumers.push((isolation, cluster.spawn(read)));
        }
    }

    pub fn work(&self) -> Work {
        *self.shared.work.lock()
    }

    /// Runs until every partition has acknowledged a further write.
    #[track_caller]
    pub fn await_progress(&self, cluster: &mut Cluster) {
        for (topic, before) in self.partitions.iter().zip(self.acknowledged_ends()) {
            cluster.run_until("every partition acknowledges writes", |_| {
                self.acknowledged_end(*topic) > before
            });
        }
    }

    fn acknowledged_ends(&self) -> Vec<i64> {
        self.partitions.iter().map(|topic| self.acknowledged_end(*topic)).collect()
    }

    fn acknowledged_end(&self, topic: Topic) -> i64 {
        let history = self.shared.history.lock();
        history.acknowledged_in(topic.index).next_back().map_or(0, |(place, _)| place.offset + 1)
    }
}
