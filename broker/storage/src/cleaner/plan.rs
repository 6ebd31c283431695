//! Whether a log is due for compaction, and which segments a pass may touch. Pure.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::LogOptions;
use crate::ledger::{Ledger, Outcome, Segment};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CompactionOptions {
    /// How long tombstones and markers stay, from the pass that first finds them spent.
    pub delete_retention_ms: i64,
    pub min_lag_ms: i64,
    pub max_lag_ms: i64,
    pub min_dirty_ratio: f64,
    /// A pass covers as much of the dirty range as has keys that fit in this.
    pub key_map_bytes: u64,
}

pub(crate) struct Plan {
    pub now_ms: i64,
    pub log: LogOptions,
    /// From the first on. All are closed and below the last stable offset.
    pub segments: Vec<Segment>,
    pub dirty: Range<i64>,
    pub dirty_ratio: f64,
    pub deletions_kept_from: i64,
    /// The last offsets of batches that stay even when empty.
    pub needed: BTreeSet<i64>,
}

impl Plan {
    /// `None` unless a pass is due.
    pub fn new(
        ledger: &Ledger,
        log: LogOptions,
        options: &CompactionOptions,
        deletions_kept_from: i64,
        now_ms: i64,
    ) -> Option<Self> {
        let Outcome { dirty_from, horizon_ms, held_from } = ledger.compaction.last_pass;
        let (dirty_from, last_stable) = (dirty_from.max(ledger.start), ledger.last_stable());
        let has_lasted = |segment: &Segment, ms| now_ms.saturating_sub(segment.created_ms) > ms;
        let last_base = ledger.segments.back()?.base;
        let is_cleanable = |segment: &&Segment| {
            let is_closed = segment.base < last_base
                || segment.revision != 0
                || has_lasted(segment, options.max_lag_ms.max(log.segment_ms));
            let is_ripe = options.min_lag_ms == 0
                || segment.end <= dirty_from
                || segment.age_ms(now_ms) >= options.min_lag_ms;
            is_closed && is_ripe && !segment.is_ragged && segment.end <= last_stable
        };
        let segments: Vec<_> = ledger.segments.iter().take_while(is_cleanable).copied().collect();
        let end = segments.last()?.end;
        let dirty = &segments[segments.partition_point(|segment| segment.end <= dirty_from)..];
        let dirty_ratio = size_bytes(dirty) as f64 / size_bytes(&segments).max(1) as f64;

        let is_dirty_enough = dirty.first().is_some_and(|oldest| {
            dirty_ratio >= options.min_dirty_ratio || has_lasted(oldest, options.max_lag_ms)
        });
        let has_spent_deletions = horizon_ms.is_some_and(|horizon_ms| horizon_ms <= now_ms)
            || held_from.is_some_and(|offset| offset < deletions_kept_from);
        if end < dirty_from || !(is_dirty_enough || has_spent_deletions) {
            return None;
        }
        // Without the last batch, a reader could not reach the end of a log that has no later one.
        let needed = ledger.producers.needed_offsets(ledger.high_watermark).chain([end - 1]);
        let (needed, dirty) = (needed.collect(), dirty_from..end);
        Some(Self { now_ms, log, segments, dirty, dirty_ratio, deletions_kept_from, needed })
    }

    /// The segments that start below `end`, in runs that each fit in one.
    pub fn groups(&self, end: i64) -> Vec<&[Segment]> {
        let mut rest = &self.segments[..self.segments.partition_point(|all| all.base < end)];
        let mut groups = Vec::new();
        while let Some(first) = rest.first() {
            let (mut bytes, mut index_bytes) = (0, 0);
            let fits = |next: &&Segment| {
                bytes += u64::from(next.bytes);
                index_bytes += next.offset_index_bytes().max(next.time_index_bytes());
                bytes <= self.log.segment_bytes.min(i32::MAX as u64)
                    && index_bytes <= self.log.index_max_bytes
                    && next.end - first.base <= i32::MAX.into()
            };
            let group;
            (group, rest) = rest.split_at(rest.iter().take_while(fits).count().max(1));
            groups.push(group);
        }
        groups
    }
}

pub(super) fn size_bytes(segments: &[Segment]) -> u64 {
    segments.iter().map(|segment| u64::from(segment.bytes)).sum()
}
