//! The summary of one segment, and the entries of its indexes.

use klamm_protocol::batch::{Header, NO_TIMESTAMP};
use serde::{Deserialize, Serialize};

use super::{ABORT_ENTRY_BYTES, Abort};
use crate::LogOptions;

/// A batch's last offset relative to the segment's base, and its position: both 32 bits.
pub(crate) const OFFSET_ENTRY_BYTES: usize = 8;
/// The largest timestamp so far, and the relative last offset of the first batch that has it.
pub(crate) const TIME_ENTRY_BYTES: usize = 12;

/// Which files are a segment's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SegmentName {
    pub base: i64,
    pub revision: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Segment {
    pub base: i64,
    /// 0 as appended. Compaction draws another, which names its files until they are adopted.
    pub revision: u32,
    /// The offset after its last record.
    pub end: i64,
    pub bytes: u32,
    /// It was cut at a batch that only its file knows the position of. Until that is measured,
    /// `end` is right and the other fields still count what lies beyond.
    pub is_ragged: bool,
    pub max_timestamp: i64,
    pub max_timestamp_offset: i64,
    pub created_ms: i64,
    pub appended_ms: i64,
    pub offset_entries: u32,
    pub time_entries: u32,
    pub abort_entries: u32,
    /// From the last entry of each index.
    pub indexed_position: u32,
    pub indexed_timestamp: i64,
    /// Sums over what Kafka's formats leave without a checksum: each batch's offset and epoch, and
    /// the entries of the `.txnindex`. A cut subtracts what it removes.
    pub place_digest: u32,
    pub abort_digest: u32,
}

pub(crate) fn place_digest(header: &Header) -> u32 {
    digest([header.base_offset, header.leader_epoch.into()])
}

/// Multiplying by an odd number loses nothing, and carries every bit into the upper half.
pub(super) fn digest<const N: usize>(fields: [i64; N]) -> u32 {
    let mix = |sum: u64, field: i64| (sum ^ field as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    (fields.into_iter().fold(1_u64, |sum, field| mix(sum.rotate_left(32), field)) >> 32) as u32
}

/// Entries to append to the index files, in Kafka's format.
#[derive(Default)]
pub(crate) struct IndexEntries {
    pub offsets: Vec<u8>,
    pub times: Vec<u8>,
    pub aborts: Vec<u8>,
}

impl Segment {
    pub fn new(base: i64, now_ms: i64) -> Self {
        Self {
            base,
            revision: 0,
            end: base,
            bytes: 0,
            is_ragged: false,
            max_timestamp: NO_TIMESTAMP,
            max_timestamp_offset: base,
            created_ms: now_ms,
            appended_ms: now_ms,
            offset_entries: 0,
            time_entries: 0,
            abort_entries: 0,
            indexed_position: 0,
            indexed_timestamp: NO_TIMESTAMP,
            place_digest: 0,
            abort_digest: 0,
        }
    }

    /// The same segment with no batches.
    pub fn emptied(&self) -> Self {
        let Self { revision, appended_ms, .. } = *self;
        Self { revision, appended_ms, ..Self::new(self.base, self.created_ms) }
    }

    pub fn name(&self) -> SegmentName {
        SegmentName { base: self.base, revision: self.revision }
    }

    pub fn ending_at(self, offset: i64) -> Self {
        if offset < self.end { Self { end: offset, is_ragged: true, ..self } } else { self }
    }

    pub fn accepts(&self, header: &Header, now_ms: i64, options: &LogOptions) -> bool {
        let bytes = u64::from(self.bytes) + header.total_bytes as u64;
        let index_bytes = self.offset_index_bytes().max(self.time_index_bytes());
        !self.is_ragged
            && self.revision == 0
            && bytes <= options.segment_bytes.min(i32::MAX as u64)
            && index_bytes + TIME_ENTRY_BYTES as u64 <= options.index_max_bytes
            && header.last_offset() - self.base <= i32::MAX.into()
            && now_ms.saturating_sub(self.created_ms) <= options.segment_ms
    }

    pub fn wants_index_entry(&self, interval_bytes: u64) -> bool {
        u64::from(self.bytes - self.indexed_position) > interval_bytes
    }

    pub fn add(&mut self, header: &Header, indexed: bool) {
        if header.max_timestamp > self.max_timestamp && header.record_count > 0 {
            self.max_timestamp = header.max_timestamp;
            self.max_timestamp_offset = header.last_offset();
        }
        if indexed {
            self.offset_entries += 1;
            self.indexed_position = self.bytes;
            if self.max_timestamp > self.indexed_timestamp {
                self.time_entries += 1;
                self.indexed_timestamp = self.max_timestamp;
            }
        }
        self.bytes += header.total_bytes as u32;
        self.end = header.next_offset();
        self.place_digest = self.place_digest.wrapping_add(place_digest(header));
    }

    /// Adds a batch, and writes down the index entries that it brings.
    pub fn add_indexing(&mut self, header: &Header, indexed: bool, entries: &mut IndexEntries) {
        let before = *self;
        self.add(header, indexed);
        let relative = |offset: i64| ((offset - self.base) as u32).to_be_bytes();
        if indexed {
            entries.offsets.extend(relative(header.last_offset()));
            entries.offsets.extend(before.bytes.to_be_bytes());
        }
        if self.time_entries > before.time_entries {
            entries.times.extend(self.max_timestamp.to_be_bytes());
            entries.times.extend(relative(self.max_timestamp_offset));
        }
    }

    pub fn add_abort(&mut self, abort: Option<Abort>, entries: &mut IndexEntries) {
        if let Some(abort) = abort {
            self.count_abort(&abort);
            abort.encode(&mut entries.aborts);
        }
    }

    pub fn count_abort(&mut self, abort: &Abort) {
        self.abort_entries += 1;
        self.abort_digest = self.abort_digest.wrapping_add(abort.digest());
    }

    /// By its newest record, or by its last append if no record has a timestamp.
    pub fn age_ms(&self, now_ms: i64) -> i64 {
        let newest_ms = if self.max_timestamp < 0 { self.appended_ms } else { self.max_timestamp };
        now_ms.saturating_sub(newest_ms)
    }

    pub fn offset_index_bytes(&self) -> u64 {
        u64::from(self.offset_entries) * OFFSET_ENTRY_BYTES as u64
    }

    pub fn abort_index_bytes(&self) -> u64 {
        u64::from(self.abort_entries) * ABORT_ENTRY_BYTES as u64
    }

    pub fn time_index_bytes(&self) -> u64 {
        u64::from(self.time_entries) * TIME_ENTRY_BYTES as u64
    }
}
