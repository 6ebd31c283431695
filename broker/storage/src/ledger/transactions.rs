//! The transactions that are open in a log, and those that a cut could open again.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use bytes::{Buf, BufMut};
use klamm_protocol::batch::Header;
use serde::{Deserialize, Serialize};

use super::segment::digest;

/// How many transactions are remembered once their markers are below the high watermark. Only an
/// unclean election cuts there.
const SETTLED_KEPT: usize = 256;
pub(crate) const ABORT_ENTRY_BYTES: usize = 34;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Transactions {
    /// By producer id.
    open: BTreeMap<i64, Open>,
    /// In the order of their markers. The first `settled` are below the high watermark.
    ended: VecDeque<Ended>,
    settled: usize,
    /// The first offsets of all that are open or not yet settled.
    unstable: BTreeSet<i64>,
    /// A cut below this would remove a marker whose transaction is forgotten.
    remembered_from: i64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Open {
    pub first_offset: i64,
    pub epoch: i16,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Ended {
    producer_id: i64,
    was: Open,
    marker_offset: i64,
}

/// An entry of a `.txnindex` file, which belongs to the segment that holds the marker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Abort {
    pub producer_id: i64,
    pub first_offset: i64,
    pub marker_offset: i64,
    /// No transaction that is aborted later starts below this.
    pub last_stable: i64,
}

impl Abort {
    pub fn encode(&self, out: &mut Vec<u8>) {
        out.put_i16(0);
        for field in [self.producer_id, self.first_offset, self.marker_offset, self.last_stable] {
            out.put_i64(field);
        }
    }

    pub fn digest(&self) -> u32 {
        digest([self.producer_id, self.first_offset, self.marker_offset, self.last_stable])
    }

    pub fn decode(mut entry: &[u8]) -> Self {
        let _version = entry.get_i16();
        Self {
            producer_id: entry.get_i64(),
            first_offset: entry.get_i64(),
            marker_offset: entry.get_i64(),
            last_stable: entry.get_i64(),
        }
    }
}

impl Transactions {
    pub fn of(&self, producer_id: i64) -> Option<Open> {
        self.open.get(&producer_id).copied()
    }

    pub fn open_producers(&self) -> impl ExactSizeIterator<Item = i64> {
        self.open.keys().copied()
    }

    pub fn first_unstable(&self) -> Option<i64> {
        self.unstable.first().copied()
    }

    pub fn remembered_from(&self) -> i64 {
        self.remembered_from
    }

    pub fn on_batch(&mut self, header: &Header) {
        self.open.entry(header.producer_id).or_insert_with(|| {
            self.unstable.insert(header.base_offset);
            Open { first_offset: header.base_offset, epoch: header.producer_epoch }
        });
    }

    /// Returns what the marker aborts, if it aborts anything.
    pub fn on_marker(&mut self, header: &Header, commit: bool) -> Option<Abort> {
        let (producer_id, marker_offset) = (header.producer_id, header.base_offset);
        let was = self.open.remove(&producer_id)?;
        self.ended.push_back(Ended { producer_id, was, marker_offset });
        (!commit).then(|| {
            let oldest_open = self.open.values().map(|open| open.first_offset).min();
            let last_stable = oldest_open.unwrap_or(header.next_offset());
            Abort { producer_id, first_offset: was.first_offset, marker_offset, last_stable }
        })
    }

    pub fn settle(&mut self, high_watermark: i64) {
        while let Some(next) = self.ended.get(self.settled)
            && next.marker_offset < high_watermark
        {
            self.unstable.remove(&next.was.first_offset);
            if self.settled < SETTLED_KEPT {
                self.settled += 1;
            } else if let Some(forgotten) = self.ended.pop_front() {
                self.remembered_from = forgotten.marker_offset + 1;
            }
        }
    }

    pub fn truncate(&mut self, offset: i64) {
        while let Some(cut) = self.ended.pop_back_if(|last| last.marker_offset >= offset) {
            self.open.insert(cut.producer_id, cut.was);
            self.unstable.insert(cut.was.first_offset);
        }
        self.settled = self.settled.min(self.ended.len());
        self.open.retain(|_, open| open.first_offset < offset);
        self.unstable.retain(|&first_offset| first_offset < offset);
    }
}
