//! The newest batches of a log, in memory. Everything older is in the segment files.

use std::collections::VecDeque;

use bytes::Bytes;

use crate::ledger::Segment;

pub(super) struct Cached {
    /// The change that appended it.
    pub number: u64,
    pub batch: Bytes,
    /// Its segment as it was before, which is what a cut at this batch restores.
    pub before: Segment,
    pub next_offset: i64,
}

#[derive(Default)]
pub(super) struct Tail(VecDeque<Cached>);

impl Tail {
    pub fn push(&mut self, cached: Cached) {
        self.0.push_back(cached);
    }

    /// The batches that hold `offset` or later ones.
    pub fn from(&self, offset: i64) -> impl Iterator<Item = &Cached> {
        self.0.range(self.count_below(offset)..)
    }

    /// The part of `segment` that is only in its file, if there is any.
    pub fn on_disk_only(&self, segment: &Segment) -> Option<Segment> {
        match self.0.front() {
            Some(first) if first.before.base < segment.base => None,
            Some(first) if first.before.base == segment.base => Some(first.before),
            _ => Some(*segment),
        }
    }

    pub fn drop_from(&mut self, offset: i64) {
        self.0.truncate(self.count_below(offset));
    }

    /// Drops the batches of segments that hold nothing from `start` on.
    pub fn drop_below(&mut self, start: i64) {
        let kept_base = self.from(start).next().map_or(i64::MAX, |cached| cached.before.base);
        self.drop_oldest(self.0.partition_point(|cached| cached.before.base < kept_base));
    }

    pub fn evict(&mut self, number: u64) {
        self.drop_oldest(self.0.partition_point(|cached| cached.number <= number));
    }

    fn drop_oldest(&mut self, count: usize) {
        self.0.drain(..count);
        if self.0.len() <= self.0.capacity() / 4 {
            self.0.shrink_to(self.0.len() * 2);
        }
    }

    fn count_below(&self, offset: i64) -> usize {
        self.0.partition_point(|cached| cached.next_offset <= offset)
    }
}
