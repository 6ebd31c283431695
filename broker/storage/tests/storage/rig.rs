//! A store on a simulated disk, with ways to stop it and to look at its files.

use std::io::{self, IoSlice};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use klamm_host::memory::{self, MemoryDisk, SeededEntropy};
use klamm_host::{Disk, Host, OpenMode};
use klamm_protocol::PartitionId;
use klamm_protocol::batch::{self, Builder, Header};
use klamm_storage::{DataDirectory, Error, Log, LogOptions, Read, Store, StoreOptions};
use tokio::task::JoinHandle;
use uuid::Uuid;

pub const ROOT: &str = "/var/data";
pub const FIRST_SEGMENT: &str = "orders-0/00000000000000000000.log";
pub const ORDERS: PartitionId = partition(1, 0);

pub const fn partition(topic: u128, index: i32) -> PartitionId {
    PartitionId { topic: Uuid::from_u128(topic), index }
}

/// A disk, and the settings that a store is opened with.
pub struct Machine {
    pub disk: Arc<MemoryDisk>,
    pub host: Host,
    pub options: StoreOptions,
}

pub struct Running {
    pub store: Store,
    pub task: JoinHandle<Result<(), Error>>,
}

impl Machine {
    pub fn new(seed: u64) -> Self {
        let disk = MemoryDisk::new(seed);
        let options = StoreOptions {
            journal_bytes: 256 * 1024,
            memory_bytes: 1024 * 1024,
            reserve_bytes: 0,
            ..StoreOptions::default()
        };
        Self { host: memory::host(disk.clone(), seed), disk, options }
    }

    pub async fn try_start(&self) -> Result<Running, Error> {
        let directory = DataDirectory::open(&self.host, ROOT, 1).await?;
        let store = Store::open(&self.host, &directory, self.options.clone()).await?;
        let running = store.clone();
        Ok(Running { store, task: tokio::spawn(async move { running.run(|_| ()).await }) })
    }

    pub async fn start(&self) -> Running {
        self.try_start().await.unwrap()
    }

    /// Starts the store, with the disk sometimes dying during recovery first.
    pub async fn start_after_failures(&self, random: &SeededEntropy) -> Running {
        while random.chance(25) {
            self.disk.fail_after(random.below(60));
            if let Ok(running) = self.try_start().await {
                running.kill().await;
            }
            self.reboot(random);
        }
        self.start().await
    }

    pub fn reboot(&self, random: &SeededEntropy) {
        if random.chance(70) {
            self.disk.power_cut();
        } else {
            self.disk.restart();
        }
    }

    pub async fn refusal(&self) -> Error {
        self.try_start().await.err().expect("the store opened")
    }

    pub async fn power_cut(&self, running: Running) {
        running.kill().await;
        self.disk.power_cut();
    }

    pub fn list(&self, folder: &str) -> Vec<String> {
        self.disk.list(&Path::new(ROOT).join(folder)).unwrap()
    }

    pub fn strays(&self) -> Vec<String> {
        self.list("").into_iter().filter(|name| name.ends_with("-stray")).collect()
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        let file = self.disk.open(&Path::new(ROOT).join(name), OpenMode::Existing).unwrap();
        let mut bytes = vec![0; file.size().unwrap() as usize];
        file.read_at(&mut bytes, 0).unwrap();
        bytes
    }

    pub fn write(&self, name: &str, position: u64, bytes: &[u8]) {
        let path = Path::new(ROOT).join(name);
        self.disk.create_dir_all(path.parent().unwrap()).unwrap();
        let file = self.disk.open(&path, OpenMode::Create).unwrap();
        file.write_at(&[IoSlice::new(bytes)], position).unwrap();
    }

    pub fn flip(&self, name: &str, position: usize, bit: u64) {
        self.write(name, position as u64, &[self.read(name)[position] ^ 1 << bit]);
    }

    pub fn remove(&self, name: &str) {
        self.disk.remove_file(&Path::new(ROOT).join(name)).unwrap();
    }
}

impl Running {
    pub fn orders(&self) -> Log {
        self.store.create(ORDERS, "orders", LogOptions::default())
    }

    pub async fn stop(self) {
        self.store.close();
        let stopped = tokio::time::timeout(Duration::from_secs(600), self.task).await;
        stopped.expect("the store did not stop").unwrap().unwrap();
    }

    pub async fn kill(self) {
        self.task.abort();
        drop(self.task.await);
    }
}

/// `KLAMM_STORAGE_SEEDS=1000..5000` runs other seeds.
pub fn for_each_seed(count: u64, mut run: impl AsyncFnMut(u64)) {
    let seeds = std::env::var("KLAMM_STORAGE_SEEDS").unwrap_or(format!("0..{count}"));
    let (first, end) = seeds.split_once("..").unwrap();
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        println!("seed {seed}");
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        runtime.enable_time().start_paused(true).build().unwrap().block_on(run(seed));
    }
}

/// Long enough for the store to finish whatever it has to do.
pub async fn settle() {
    tokio::time::sleep(Duration::from_secs(5)).await;
}

/// Appends the batch at the end of the log, and returns it as stamped.
pub fn append_built(log: &Log, builder: Builder, epoch: i32) -> Bytes {
    append_batch(log, builder.finish(), epoch)
}

pub fn append_batch(log: &Log, mut batch: BytesMut, epoch: i32) -> Bytes {
    batch::stamp(&mut batch, log.offsets().end, epoch);
    let batch = batch.freeze();
    log.append(batch.clone()).unwrap();
    batch
}

pub fn append_at(log: &Log, timestamp: i64, value: &[u8]) -> Bytes {
    let mut builder = Builder::new();
    builder.push(timestamp, None, Some(value));
    append_built(log, builder, 0)
}

/// Appends one record and waits until it is synced.
pub async fn commit(log: &Log, value: &[u8]) -> Bytes {
    let batch = append_at(log, 0, value);
    settle().await;
    assert_eq!(log.offsets().synced_end, log.offsets().end);
    batch
}

pub fn header(batch: &[u8]) -> Header {
    Header::parse(batch).unwrap()
}

/// One read, from wherever it is served.
pub async fn read(
    log: &Log,
    offset: i64,
    below: i64,
    max_bytes: usize,
    at_least_one: bool,
) -> io::Result<(Vec<u8>, i64)> {
    finish_read(|| log.read(offset, below, max_bytes, at_least_one).unwrap()).await
}

async fn finish_read(begin: impl Fn() -> Read) -> io::Result<(Vec<u8>, i64)> {
    loop {
        match begin() {
            Read::Memory(records) => return Ok((records.chunks.concat(), records.next_offset)),
            Read::Disk(read) => match read.locate().await {
                Ok((range, next_offset)) => return Ok((range.read()?, next_offset)),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            },
        }
    }
}

/// Reads as a follower does.
pub async fn read_checked(log: &Log, offset: i64, max_bytes: usize) -> io::Result<(Vec<u8>, i64)> {
    finish_read(|| match log.read(offset, i64::MAX, max_bytes, true).unwrap() {
        Read::Disk(read) => Read::Disk(read.checked()),
        in_memory => in_memory,
    })
    .await
}

pub async fn read_all(log: &Log) -> Vec<Bytes> {
    let (mut offset, mut all) = (log.offsets().start, Vec::new());
    while offset < log.offsets().end {
        let (bytes, next_offset) = read_checked(log, offset, 50_000).await.unwrap();
        assert!(next_offset > offset);
        all.extend(batch::batches(&bytes).map(|batch| Bytes::copy_from_slice(batch.unwrap().1)));
        offset = next_offset;
    }
    all
}

/// Scrubs the whole log, and gives its flaw.
pub async fn scrub(log: &Log) -> Option<String> {
    let mut scrub = log.scrub();
    while scrub.step(30_000).await.is_some() {}
    log.flaw()
}
