//! A log moves between directories while it is written, cut and trimmed, and the disk dies at any
//! operation.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use klamm_host::Disk;
use klamm_host::memory::SeededEntropy;
use klamm_protocol::batch::Builder;
use klamm_storage::{Class, Directories, Error, Log, LogOptions, Stores};
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::rig::{self, Machine, ORDERS, header};

const DIRECTORIES: [&str; 3] = ["/a", "/b", "/c"];

fn options() -> LogOptions {
    LogOptions { segment_bytes: 40_000, index_interval_bytes: 500, ..LogOptions::default() }
}

struct World {
    machine: Machine,
    random: Arc<SeededEntropy>,
    /// The batches of the log at each moment since the last start.
    states: Vec<Vec<Bytes>>,
    synced: Vec<Bytes>,
    counter: i32,
    moves: Arc<AtomicU64>,
}

async fn open(machine: &Machine, names: &[&str]) -> Result<Stores, Error> {
    let paths: Vec<_> = names.iter().map(PathBuf::from).collect();
    let directories = Directories::open(&machine.host, &paths, 1, None).await?;
    Stores::open(&machine.host, &directories, machine.options.clone()).await
}

/// Runs the stores and their moves until it is dropped.
fn drive(stores: &Stores, moves: &Arc<AtomicU64>) -> JoinSet<()> {
    let (mut tasks, running) = (JoinSet::new(), stores.clone());
    let (stores, moves) = (stores.clone(), moves.clone());
    tasks.spawn(async move { drop(running.run(None, |_| ()).await) });
    tasks.spawn(async move {
        loop {
            if let Some(mut next) = stores.next_move() {
                let mut outcome = Ok(Some(0));
                while let Ok(Some(_)) = outcome {
                    outcome = next.step(20_000).await;
                }
                moves.fetch_add(outcome.is_ok().into(), Ordering::Relaxed);
            }
            sleep(Duration::from_millis(10)).await;
        }
    });
    tasks
}

/// Shorter than the rig's, since `drive` is never idle.
async fn settle() {
    sleep(Duration::from_millis(500)).await;
}

impl World {
    async fn step(&mut self, stores: &Stores, log: &Log) {
        let mut now = self.states.last().unwrap().clone();
        let back = self.random.below(now.len().max(1) as u64) as usize;
        match self.random.below(100) {
            0..4 if stores.each().all(|store| store.futures().is_empty())
                || self.random.chance(15) =>
            {
                let target = stores.each().nth(self.random.below(3) as usize).unwrap();
                assert!(
                    stores.begin_move(ORDERS, target).is_ok() || self.machine.disk.has_failed()
                );
            }
            4..7 if !now.is_empty() => {
                let kept = back.max(now.len().saturating_sub(8));
                log.truncate(header(&now[kept]).base_offset);
                now.truncate(kept);
            }
            7..9 if !now.is_empty() => {
                log.set_high_watermark(header(&now[back]).base_offset);
                log.advance_start(i64::MAX);
                now.retain(|batch| header(batch).base_offset >= log.offsets().start);
            }
            _ => {
                self.counter += 1;
                // Many producers make a ledger that takes several commits.
                let mut builder = Builder::new().producer(self.counter.into(), 0, 0);
                let bytes = if self.random.chance(5) { 20_000 } else { self.random.below(300) };
                builder.push(self.counter.into(), None, Some(&vec![7; bytes as usize]));
                let mut batch = builder.finish();
                klamm_protocol::batch::stamp(&mut batch, log.offsets().end, self.counter / 20);
                stores.admit(Class::Client).await.unwrap();
                if log.append(batch.clone().freeze()).is_ok() {
                    now.push(batch.freeze());
                }
            }
        }
        self.states.push(now);
        sleep(Duration::from_millis(self.random.below(4))).await;
    }

    async fn check(&mut self, log: &Log) {
        let found = rig::read_all(log).await;
        assert!(self.states.contains(&found), "the log is in a state that it never had");
        assert!(self.synced.iter().all(|batch| found.contains(batch)), "a synced batch is lost");
        assert_eq!(rig::scrub(log).await, None);
        let is_known = |batch: &Bytes| log.producer(header(batch).producer_id).is_some();
        assert!(found.iter().all(is_known));
        self.states = vec![found];
    }

    async fn live_once(&mut self) {
        let stores = open(&self.machine, &DIRECTORIES).await.unwrap();
        assert!(stores.damaged().is_empty() && stores.logs().len() <= 1);
        let log = stores.create(ORDERS, "orders", options(), |_| ());
        self.check(&log).await;
        let mut tasks = drive(&stores, &self.moves);
        self.machine.disk.fail_after(self.random.below(1200));
        for _ in 0..self.random.below(250) {
            if !self.machine.disk.has_failed() {
                self.step(&stores, &log).await;
            }
        }
        tasks.shutdown().await;
        let is_synced = |batch: &&Bytes| header(batch).next_offset() <= log.offsets().synced_end;
        self.synced = self.states.last().unwrap().iter().filter(is_synced).cloned().collect();
        self.machine.reboot(&self.random);
    }

    /// Were the other directories lost now, no outdated copy could pass for the log.
    async fn check_each_directory_alone(&mut self) {
        let states = self.states.clone();
        for name in DIRECTORIES {
            for log in open(&self.machine, &[name]).await.unwrap().logs() {
                self.check(&log).await;
                self.states = states.clone();
            }
            self.machine.disk.restart();
        }
    }
}

#[test]
fn a_move_loses_nothing_at_any_crash_point() {
    let moves = Arc::new(AtomicU64::new(0));
    rig::for_each_seed(16, async |seed| {
        let (mut machine, random) = (Machine::new(seed), SeededEntropy::new(seed));
        machine.options.cache_bytes = random.below(2) << 20;
        let (states, synced) = (vec![Vec::new()], Vec::new());
        let mut world = World { machine, random, states, synced, counter: 0, moves: moves.clone() };
        for _ in 0..5 {
            world.live_once().await;
            world.check_each_directory_alone().await;
        }
    });
    println!("{moves:?} moves");
    assert!(moves.load(Ordering::Relaxed) > 0);
}

#[tokio::test(start_paused = true)]
async fn a_move_that_is_cut_short_anywhere_ends_with_one_copy_in_the_new_directory() {
    let names = &DIRECTORIES[..2];
    for operations in 1.. {
        let (machine, moves) = (Machine::new(operations), Arc::default());
        let stores = open(&machine, names).await.unwrap();
        let mut tasks = drive(&stores, &moves);
        let log = stores.create(ORDERS, "orders", options(), |_| ());
        let batch = rig::append_at(&log, 0, b"paid");
        settle().await;
        machine.disk.fail_after(operations);
        stores.begin_move(ORDERS, stores.each().last().unwrap()).unwrap();
        settle().await;
        tasks.shutdown().await;
        if !machine.disk.has_failed() {
            return assert!(operations > 20);
        }
        machine.disk.power_cut();

        let stores = open(&machine, names).await.unwrap();
        let _tasks = drive(&stores, &moves);
        settle().await;
        assert_eq!(rig::read_all(&stores.holder(ORDERS).unwrap().1).await, [batch]);
        let folders = |name: &str| {
            let all = machine.disk.list(Path::new(name)).unwrap().into_iter();
            all.filter(|name| name.starts_with("orders")).collect::<Vec<_>>()
        };
        assert_eq!((folders("/a"), folders("/b")), (vec![], vec!["orders-0".into()]));
    }
}
