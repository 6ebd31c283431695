//! Random keyed and transactional histories, compacted as they grow, with the disk dying at any
//! operation. A consumer must always end with the table that the whole history gives.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use klamm_host::memory::SeededEntropy;
use klamm_protocol::batch::{self, Builder, Marker};
use klamm_storage::{Class, Compacted, CompactionOptions, Log, LogOptions};
use tokio::task::JoinHandle;

use crate::keyed::{EAGER, Entry, commit_all, entries, read_committed};
use crate::rig::{self, Machine, ORDERS, Running, header, partition};

const TRANSACTIONAL_PRODUCERS: i64 = 3;

struct World {
    machine: Machine,
    random: Arc<SeededEntropy>,
    options: LogOptions,
    compaction: CompactionOptions,
    /// Every batch as it was appended, and the histories that cuts have ended since the last start.
    history: Vec<Bytes>,
    cut_histories: Vec<Vec<Bytes>>,
    synced_end: i64,
    /// Changes with each cut and each start, so that it tells the histories apart.
    epoch: i32,
    counter: i32,
    pass: Option<JoinHandle<io::Result<Option<Compacted>>>>,
    saved_bytes: u64,
}

/// The last stable offset, and the committed records below it.
fn expected(history: &[Bytes], start: i64, high_watermark: i64) -> (i64, Vec<Entry>) {
    let (mut open, mut committed) = (BTreeMap::<i64, Vec<Entry>>::new(), Vec::new());
    for batch in history.iter().take_while(|batch| header(batch).next_offset() <= high_watermark) {
        let id = header(batch).producer_id;
        match Marker::read(batch) {
            Some(marker) => {
                committed.extend(open.remove(&id).filter(|_| marker.commit).unwrap_or_default())
            }
            None if header(batch).is_transactional() => {
                open.entry(id).or_default().extend(entries(batch))
            }
            None => committed.extend(entries(batch)),
        }
    }
    let last_stable = open.values().map(|all| all[0].0.max(start)).min().unwrap_or(high_watermark);
    committed.retain(|entry| (start..last_stable).contains(&entry.0));
    committed.sort();
    (last_stable, committed)
}

fn table(entries: &[Entry]) -> BTreeMap<&str, &str> {
    let latest: BTreeMap<_, _> = entries.iter().map(|(_, key, value)| (key, value)).collect();
    latest.into_iter().filter_map(|(key, value)| Some((&**key, value.as_deref()?))).collect()
}

impl World {
    fn new(seed: u64) -> Self {
        let random = SeededEntropy::new(seed);
        let pick = |choices: &[u64]| choices[random.below(choices.len() as u64) as usize];
        let mut machine = Machine::new(seed);
        machine.options.memory_bytes = pick(&[64 << 10, 8 << 20]);
        machine.options.cache_bytes = pick(&[0, 1 << 20]);
        let options = LogOptions {
            segment_bytes: pick(&[300, 3000, 30_000]),
            segment_ms: pick(&[100, 1 << 40]) as i64,
            index_interval_bytes: pick(&[0, 500]),
            ..LogOptions::default()
        };
        let compaction = CompactionOptions {
            delete_retention_ms: pick(&[0, 300]) as i64,
            max_lag_ms: options.segment_ms,
            key_map_bytes: pick(&[1000, 1 << 20]),
            ..EAGER
        };
        Self {
            machine,
            random,
            options,
            compaction,
            history: Vec::new(),
            cut_histories: Vec::new(),
            synced_end: 0,
            epoch: 0,
            counter: 0,
            pass: None,
            saved_bytes: 0,
        }
    }

    fn below(&self, bound: i64) -> i64 {
        self.random.below(bound as u64) as i64
    }

    fn append(&mut self, log: &Log) {
        self.counter += 1;
        let id = self.below(TRANSACTIONAL_PRODUCERS + 3) - 1;
        let mut builder = Builder::new().producer(id, 0, self.counter * 10);
        let is_transactional = (0..TRANSACTIONAL_PRODUCERS).contains(&id);
        if is_transactional {
            builder = builder.transactional();
        }
        for _ in 0..=self.below(3) {
            let padding = ".".repeat(if self.random.chance(2) { 20_000 } else { 20 });
            let value = self.random.chance(75).then(|| format!("{}{padding}", self.counter));
            let key = self.below(40).to_string();
            builder.push(
                self.below(1000),
                Some(key.as_bytes()),
                value.as_deref().map(str::as_bytes),
            );
        }
        let mut batch = builder.finish();
        if is_transactional && self.random.chance(40) {
            batch = Marker { commit: self.random.chance(60), coordinator_epoch: 0 }.batch(id, 0, 0);
        }
        batch::stamp(&mut batch, log.offsets().end, self.epoch);
        let batch = batch.freeze();
        match log.append(batch.clone()) {
            Ok(()) => self.history.push(batch),
            Err(_) => assert!(self.machine.disk.has_failed()),
        }
    }

    async fn step(&mut self, running: &Running, log: &Log) {
        let offsets = log.offsets();
        let ends = self.history.iter().map(|batch| header(batch).next_offset());
        let unsettled: Vec<_> = ends.filter(|&end| end > offsets.high_watermark).collect();
        let chosen = unsettled.get(self.below(unsettled.len() as i64 + 1) as usize);
        let boundary = chosen.copied().unwrap_or(offsets.high_watermark);
        match self.below(200) {
            0 => log.advance_start(self.below(offsets.high_watermark / 2 + 1)),
            1..3 => log.expire_producers(self.machine.host.clock.now_ms(), 0),
            3..9 => {
                self.cut_histories.push(self.history.clone());
                self.history.retain(|batch| header(batch).next_offset() <= boundary);
                self.epoch += 1;
                log.truncate(boundary);
            }
            9..14 => self.check(log).await,
            14..40 => log.set_high_watermark(boundary),
            40..60 if self.pass.as_ref().is_none_or(JoinHandle::is_finished) => {
                self.finish_pass().await;
                let (log, options) = (log.clone(), self.compaction);
                self.pass = Some(tokio::spawn(async move { log.compact(&options).await }));
            }
            _ => {
                running.store.admit(Class::Client).await.unwrap();
                self.append(log);
            }
        }
        if self.random.chance(40) {
            tokio::time::sleep(Duration::from_millis(self.random.below(10))).await;
        }
    }

    async fn finish_pass(&mut self) {
        let Some(pass) = self.pass.take() else { return };
        match pass.await.unwrap() {
            Ok(Some(done)) => {
                self.saved_bytes += done.bytes_before.saturating_sub(done.bytes_after)
            }
            Ok(None) => {}
            Err(error) => {
                let is_excused =
                    error.kind() == ErrorKind::Interrupted || self.machine.disk.has_failed();
                assert!(is_excused, "{error}");
            }
        }
    }

    async fn check(&mut self, log: &Log) {
        // A consumer slower than `delete_retention_ms` may miss a tombstone, as in Kafka.
        self.finish_pass().await;
        let offsets = log.offsets();
        let (last_stable, committed) =
            expected(&self.history, offsets.start, offsets.high_watermark);
        assert_eq!(offsets.last_stable, last_stable);
        let found = match read_committed(log).await {
            Ok(found) => found,
            Err(error) => return assert!(self.machine.disk.has_failed(), "{error}"),
        };
        assert!(found.is_sorted() && found.iter().all(|one| committed.binary_search(one).is_ok()));
        assert!(table(&found) == table(&committed), "the table differs from the history's");
    }

    /// Finds the history that recovery has arrived at.
    async fn check_recovered(&mut self, log: &Log) {
        let end = log.offsets().end;
        assert!(end >= self.synced_end, "synced batches are lost");
        let is_last = |batch: &Bytes| {
            let header = header(batch);
            (header.next_offset(), Some(header.leader_epoch)) == (end, log.epoch_at(end - 1))
        };
        let mut cut_histories = std::mem::take(&mut self.cut_histories).into_iter();
        if end > log.offsets().start && !self.history.iter().any(is_last) {
            self.history = cut_histories.find(|history| history.iter().any(is_last)).unwrap();
        }
        self.history.retain(|batch| header(batch).next_offset() <= end);
        self.epoch += 1;
        self.check(log).await;
    }

    /// A new replica, which sees only what compaction has left, must come to the same.
    async fn check_copy(&mut self, running: &Running, log: &Log) {
        self.finish_pass().await;
        let copy = running.store.create(partition(1, 1), "orders", self.options);
        copy.append(rig::read_all(log).await.concat().into()).unwrap();
        commit_all(&copy);
        assert_eq!(copy.offsets().end, log.offsets().end);
        self.check(&copy).await;
        for known in log.producers().into_iter().filter(|known| known.last_sequence >= 0) {
            assert_eq!(copy.producer(known.id).unwrap().last_sequence, known.last_sequence);
        }
        running.store.delete(copy.id());
        rig::settle().await;
    }

    async fn live_once(&mut self) {
        let running = self.machine.start_after_failures(&self.random).await;
        assert_eq!((running.store.damaged(), self.machine.strays()), (vec![], vec![]));
        let log = running.store.create(ORDERS, "orders", self.options);
        self.check_recovered(&log).await;
        assert_eq!(rig::scrub(&log).await, None);
        let stops_cleanly = self.random.chance(20);
        if !stops_cleanly && self.random.chance(70) {
            self.machine.disk.fail_after(self.random.below(1500));
        }
        for _ in 0..self.below(300) {
            if !running.task.is_finished() {
                self.step(&running, &log).await;
            }
        }
        if stops_cleanly {
            if log.offsets().start == 0 {
                self.check_copy(&running, &log).await;
            }
            self.finish_pass().await;
            running.stop().await;
            let segments =
                self.machine.list("orders-0").into_iter().filter(|name| name.ends_with(".log"));
            let bytes = segments.map(|name| self.machine.read(&format!("orders-0/{name}")).len());
            assert_eq!(bytes.sum::<usize>() as u64, log.size_bytes(), "files are left over");
            let names = self.machine.list("orders-0");
            assert!(names.iter().all(|name| name.matches('.').count() == 1), "{names:?}");
        } else {
            running.kill().await;
            if let Some(pass) = self.pass.take() {
                pass.abort();
                drop(pass.await);
            }
        }
        self.synced_end = log.offsets().synced_end;
        self.machine.reboot(&self.random);
    }
}

#[test]
fn a_compacted_log_gives_the_same_table_after_any_crash() {
    let mut saved_bytes = 0;
    rig::for_each_seed(40, async |seed| {
        let mut world = World::new(seed);
        for _ in 0..6 {
            world.live_once().await;
        }
        saved_bytes += world.saved_bytes;
    });
    assert!(saved_bytes > 0);
}
