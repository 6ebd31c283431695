//! Keyed and transactional writes, and a `read_committed` consumer.

use std::collections::BTreeSet;

use bytes::Bytes;
use klamm_protocol::batch::{self, Builder, Marker};
use klamm_storage::{CompactionOptions, Log};

use crate::rig::{self, append_batch};

/// An offset, a key, and a value unless it is a tombstone.
pub type Entry = (i64, String, Option<String>);

/// Compacts whenever anything is dirty, and keeps tombstones for a minute.
pub const EAGER: CompactionOptions = CompactionOptions {
    delete_retention_ms: 60_000,
    min_lag_ms: 0,
    max_lag_ms: i64::MAX,
    min_dirty_ratio: 0.0,
    key_map_bytes: 1 << 20,
};

/// Appends one batch: `a=1` is a record, and `a` a tombstone.
pub fn put_with(log: &Log, mut builder: Builder, records: &str) -> Bytes {
    for record in records.split(' ') {
        let (key, value) = record.split_once('=').map_or((record, None), |(k, v)| (k, Some(v)));
        builder.push(1000, Some(key.as_bytes()), value.map(str::as_bytes));
    }
    rig::append_built(log, builder, 0)
}

pub fn put(log: &Log, records: &str) {
    put_with(log, Builder::new(), records);
}

pub fn transactional(producer_id: i64, sequence: i32) -> Builder {
    Builder::new().producer(producer_id, 0, sequence).transactional()
}

pub fn end(log: &Log, producer_id: i64, epoch: i16, commit: bool) {
    append_batch(log, Marker { commit, coordinator_epoch: 3 }.batch(producer_id, epoch, 1000), 0);
}

pub fn commit_all(log: &Log) {
    log.set_high_watermark(log.offsets().end);
}

pub fn entries(batch: &[u8]) -> Vec<Entry> {
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let mut all = Vec::new();
    batch::check_crc(batch).unwrap();
    batch::for_each_record(batch, |one| {
        all.push((one.offset, text(one.key.unwrap()), one.value.map(text)))
    })
    .unwrap();
    all
}

/// Drops aborted records as Kafka's consumers do, a few batches at a time.
pub async fn read_committed(log: &Log) -> std::io::Result<Vec<Entry>> {
    let (offsets, mut all) = (log.offsets(), Vec::new());
    let mut offset = offsets.start;
    while offset < offsets.last_stable {
        let (bytes, next_offset) = rig::read(log, offset, offsets.last_stable, 700, true).await?;
        assert!(!bytes.is_empty(), "a consumer is stuck at {offset}");
        let mut upcoming = match log.aborted(offset, next_offset).await {
            Err(error) if error.kind() == std::io::ErrorKind::Interrupted => continue,
            found => found?.into_iter().peekable(),
        };
        let mut aborting = BTreeSet::new();
        for (header, batch) in batch::batches(&bytes).map(Result::unwrap) {
            while let Some((id, _)) = upcoming.next_if(|&(_, first)| first <= header.last_offset())
            {
                aborting.insert(id);
            }
            if let Some(marker) = Marker::read(batch) {
                aborting.retain(|&id| marker.commit || id != header.producer_id);
            } else if !(header.is_transactional() && aborting.contains(&header.producer_id)) {
                all.extend(entries(batch).into_iter().filter(|entry| entry.0 >= offset));
            }
        }
        offset = next_offset;
    }
    Ok(all)
}

/// Every stored batch: `3:a=1`, `4:a` for a tombstone, `5:commit`, or `6:empty`.
pub async fn stored(log: &Log) -> String {
    let mut words = Vec::new();
    for batch in rig::read_all(log).await {
        let header = rig::header(&batch);
        match Marker::read(&batch) {
            Some(Marker { commit: true, .. }) => {
                words.push(format!("{}:commit", header.base_offset))
            }
            Some(_) => words.push(format!("{}:abort", header.base_offset)),
            None if header.record_count == 0 => {
                words.push(format!("{}:empty", header.last_offset()))
            }
            None => words.extend(entries(&batch).into_iter().map(|(offset, key, value)| {
                format!(
                    "{offset}:{key}{}",
                    value.map(|value| format!("={value}")).unwrap_or_default()
                )
            })),
        }
    }
    words.join(" ")
}
