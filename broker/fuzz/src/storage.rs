//! Opening and reading a data directory that the input has altered: the identity file, the
//! checkpoint, the journal, segments and their indexes.
//!
//! Checksums are made right again if the first byte is odd. Each part after it is one edit.

use std::io::IoSlice;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use bytes::BytesMut;
use crc_fast::crc32_iscsi;
use klamm_host::memory::{self, MemoryDisk};
use klamm_host::{BLOCK_BYTES, Disk, FileRange, OpenMode};
use klamm_protocol::PartitionId;
use klamm_protocol::batch::{self, Builder, Marker};
use klamm_storage::{DataDirectory, Error, Log, LogOptions, Read, Store, StoreOptions};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use uuid::Uuid;

use crate::batches::{repair_checksums, sample};
use crate::{SEPARATOR, block_on, parts};

const ROOT: &str = "/data";
const ORDERS: PartitionId = PartitionId { topic: Uuid::from_u128(1), index: 0 };
const SETTLING: Duration = Duration::from_millis(50);
/// Files that are larger, the journal apart, hold nothing that is read.
const MOST_FILE_BYTES: u64 = 1 << 20;

type Files = Vec<(PathBuf, Vec<u8>)>;

/// A directory after a crash, with segments under a checkpoint and more changes in the journal.
static ORIGINAL: LazyLock<Files> = LazyLock::new(|| {
    block_on(async {
        let disk = MemoryDisk::new(1);
        for epoch in [0, 1] {
            let (store, running) = open(&disk).await.expect("the directory is sound");
            let options =
                LogOptions { segment_bytes: 600, index_interval_bytes: 100, ..Default::default() };
            let log = store.logs().pop().unwrap_or_else(|| store.create(ORDERS, "orders", options));
            log.set_options(options);
            write(&log, epoch).await;
            if epoch == 0 {
                store.close();
            } else {
                running.abort();
            }
            let _ended = running.await;
            disk.restart();
        }
        files_under(&*disk, Path::new(ROOT))
    })
});

async fn open(disk: &Arc<MemoryDisk>) -> Result<(Store, JoinHandle<Result<(), Error>>), Error> {
    let host = memory::host(disk.clone(), 1);
    let (journal_bytes, memory_bytes) = (256 << 10, 1 << 20);
    let options =
        StoreOptions { journal_bytes, memory_bytes, reserve_bytes: 0, ..Default::default() };
    let store = Store::open(&host, &DataDirectory::open(&host, ROOT, 1).await?, options).await?;
    let driven = store.clone();
    Ok((store, tokio::spawn(async move { driven.run(|_| ()).await })))
}

fn append(log: &Log, mut batch: BytesMut) -> bool {
    batch::stamp(&mut batch, log.offsets().end, log.last_epoch().unwrap_or(0));
    log.append(batch.freeze()).is_ok()
}

async fn write(log: &Log, epoch: i32) {
    log.begin_epoch(epoch);
    for (producer, commit) in [(1, false), (2, true), (3, false)] {
        let producer = producer + 10 * i64::from(epoch);
        assert!(append(log, sample(Builder::new().producer(producer, 0, 0).transactional())));
        assert!(append(log, Marker { commit, coordinator_epoch: 0 }.batch(producer, 0, 3000)));
        sleep(SETTLING).await;
    }
    let end = log.offsets().end;
    log.set_high_watermark(end);
    assert!(append(log, sample(Builder::new())));
    log.truncate(end);
    log.advance_start(epoch.into());
    sleep(SETTLING).await;
}

fn files_under(disk: &dyn Disk, path: &Path) -> Files {
    if let Ok(names) = disk.list(path) {
        return names.iter().flat_map(|name| files_under(disk, &path.join(name))).collect();
    }
    let file = disk.open(path, OpenMode::Existing).expect("it was listed");
    let bytes = file.size().expect("it is open").min(MOST_FILE_BYTES) as usize;
    vec![(path.into(), FileRange { file, position: 0, bytes }.read().expect("it is open"))]
}

pub fn run(input: &[u8]) {
    try_reading(input);
}

/// The offset up to which the log could be read, if the store opened and has the log.
fn try_reading(input: &[u8]) -> Option<i64> {
    let (mode, edits) = input.split_first()?;
    let mut files = ORIGINAL.clone();
    parts(edits).for_each(|part| edit(&mut files, part));
    let disk = MemoryDisk::new(1);
    disk.set_capacity(Some(256 << 20));
    for ((path, mut bytes), (_, original)) in files.into_iter().zip(&*ORIGINAL) {
        if mode % 2 == 1 && bytes != *original {
            repair(&path, &mut bytes, original);
        }
        disk.create_dir_all(path.parent()?).ok()?;
        disk.open(&path, OpenMode::Create).ok()?.write_at(&[IoSlice::new(&bytes)], 0).ok()?;
    }
    block_on(async {
        let (store, running) = open(&disk).await.ok()?;
        let mut reached = None;
        for log in store.logs() {
            reached = Some(read(&log).await);
            append(&log, sample(Builder::new()));
        }
        store.close();
        let stopped = timeout(Duration::from_secs(600), running).await;
        let _failed = stopped.expect("a store can always stop").expect("it does not panic");
        reached
    })
}

/// An edit is a file, a block in it, a place in what that block holds, and what to write there.
/// With nothing to write, the file is cut there.
fn edit(files: &mut Files, part: &[u8]) {
    let [file, block, high, low, new @ ..] = part else { return };
    let count = files.len();
    let bytes = &mut files[usize::from(*file) % count].1;
    let is_blank = |block: &[u8]| block.iter().take(64).all(|&byte| byte == 0);
    let blocks = bytes.chunks(BLOCK_BYTES).take_while(|block| !is_blank(block)).count().max(1);
    let start = usize::from(*block) % blocks * BLOCK_BYTES;
    let block = &bytes[start..bytes.len().min(start + BLOCK_BYTES)];
    let used_bytes = block.iter().rposition(|&byte| byte != 0).map_or(1, |last| last + 2);
    let position = start + usize::from(u16::from_be_bytes([*high, *low])) % used_bytes;
    let end = position + new.len();
    bytes.resize(if new.is_empty() { end } else { end.max(bytes.len()) }, 0);
    bytes[position..end].copy_from_slice(new);
}

fn repair(path: &Path, bytes: &mut [u8], original: &[u8]) {
    if path.ends_with("checkpoint") && bytes.len() >= 16 {
        let checksum = crc32_iscsi(&bytes[16..]);
        bytes[12..16].copy_from_slice(&checksum.to_be_bytes());
    } else if path.ends_with("journal") {
        repair_commits(bytes, original);
    } else {
        repair_checksums(bytes);
    }
}

/// A commit's header ends with four numbers: the checksum of the header before, the size and the
/// checksum of its body, and its own checksum.
fn repair_commits(journal: &mut [u8], original: &[u8]) {
    // The last header's checksum, as it was and as it is.
    let mut last = ([0; 4], [0; 4]);
    for (block, old) in journal.chunks_exact_mut(BLOCK_BYTES).zip(original.chunks(BLOCK_BYTES)) {
        if old[28..32] != crc32_iscsi(&old[..28]).to_be_bytes() {
            continue;
        }
        let (header, rest) = block.split_at_mut(32);
        if header[16..20] == last.0 {
            header[16..20].copy_from_slice(&last.1);
        }
        let body_bytes = u32::from_be_bytes([header[20], header[21], header[22], header[23]]);
        if let Some(body) = rest.get(..body_bytes as usize) {
            header[24..28].copy_from_slice(&crc32_iscsi(body).to_be_bytes());
        }
        last = ([old[28], old[29], old[30], old[31]], crc32_iscsi(&header[..28]).to_be_bytes());
        header[28..].copy_from_slice(&last.1);
    }
}

async fn read(log: &Log) -> i64 {
    let (start, end) = (log.offsets().start, log.offsets().end);
    let _ = (log.producers(), log.epoch_at(start), log.end_of_epoch(0));
    let _ = (log.find_timestamp(2500, end).await, log.find_max_timestamp(end).await);
    let _ = log.aborted(start, end).await;
    let mut offset = start;
    // More than the log has batches.
    for _ in 0..20 {
        offset = match log.read(offset, end, 200, true) {
            Ok(Read::Memory(records)) => records.next_offset,
            Ok(Read::Disk(read)) => match read.locate().await {
                Ok((range, next_offset)) if range.read().is_ok() => next_offset,
                _ => break,
            },
            Err(_) => break,
        };
    }
    offset
}

pub fn seeds() -> Vec<Vec<u8>> {
    assert_eq!(try_reading(&[1]), Some(24), "the unaltered directory is whole");
    let mut seeds = Vec::new();
    for (file, (path, original)) in (0..).zip(&*ORIGINAL) {
        let mut repaired = original.clone();
        repair(path, &mut repaired, original);
        assert!(repaired == *original, "the format of {} has changed", path.display());
        for block in 0..if path.ends_with("journal") { 4 } else { 1 } {
            let edit = [file, block, 0, 40, 1];
            seeds.extend([0, 1].map(|mode| [&[mode], &edit[..], SEPARATOR].concat()));
        }
    }
    seeds
}

#[test]
fn a_journal_entry_that_holds_no_batch_is_refused_despite_its_checksum() {
    let (file, (_, journal)) =
        (0..).zip(&*ORIGINAL).find(|(_, it)| it.0.ends_with("journal")).unwrap();
    // A batch's format follows its length and leader epoch.
    let position = journal.windows(5).position(|bytes| bytes == [0, 0, 0, 1, 2]).unwrap() + 4;
    let [high, low] = ((position % BLOCK_BYTES) as u16).to_be_bytes();
    let block = (position / BLOCK_BYTES) as u8;
    assert_eq!(try_reading(&[1, file, block, high, low, 2]), Some(24));
    assert_eq!(try_reading(&[1, file, block, high, low, 9]), None);
}
