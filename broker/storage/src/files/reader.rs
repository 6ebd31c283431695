//! Finds batches in one segment's file, with the help of its indexes.

use std::io::{self, ErrorKind};
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use bytes::Buf;
use klamm_host::{BLOCK_BYTES, File, FileRange, OpenMode};
use klamm_protocol::batch::{HEADER_BYTES, Header};

use super::{Files, Kind, damaged};
use crate::error::IoResult;
use crate::ledger::{
    ABORT_ENTRY_BYTES, Abort, IndexEntries, OFFSET_ENTRY_BYTES, Segment, TIME_ENTRY_BYTES,
    place_digest,
};

/// With the default index interval, one read holds every header between two index entries.
const WINDOW_BYTES: u64 = (BLOCK_BYTES + HEADER_BYTES) as u64;

pub(crate) struct SegmentReader<'a> {
    files: &'a Files,
    folder: &'a str,
    segment: Segment,
    file: Arc<dyn File>,
    window: Vec<u8>,
    window_position: u64,
}

/// A place in the segment: the entries of an index up to it, and the last of them.
#[derive(Clone, Copy, Default)]
struct Found<T> {
    entries: u32,
    last: T,
}

impl<'a> SegmentReader<'a> {
    pub fn open(files: &'a Files, folder: &'a str, segment: Segment) -> io::Result<Self> {
        let file = files.open(folder, segment.name(), Kind::Log, OpenMode::Existing)?;
        Ok(Self { files, folder, segment, file, window: Vec::new(), window_position: 0 })
    }

    /// The whole batches from the one that holds `offset`, and the offset after them.
    pub fn range(
        &mut self,
        offset: i64,
        below: i64,
        max_bytes: usize,
        at_least_one: bool,
    ) -> io::Result<(FileRange, i64)> {
        let start = self.position_of(offset)?;
        let limit = start.saturating_add(max_bytes as u64);
        // An indexed batch may itself end past the limit, so the walk starts at it, not after it.
        let near_end =
            self.seek(|last_offset, position| last_offset < below && position <= limit)?;
        let (mut end, mut next_offset) = (near_end.last.max(start), offset);
        while let Some(header) = self.header_below(end, below)? {
            let is_forced = at_least_one && end == start;
            if end + header.total_bytes as u64 > limit && !is_forced {
                next_offset = if end > start { header.base_offset } else { offset };
                break;
            }
            end += header.total_bytes as u64;
            next_offset = header.next_offset();
        }
        // Offsets may be missing at the end of a segment, and a reader has to get past them.
        if below == self.segment.end && self.header_below(end, below)?.is_none() {
            next_offset = below;
        }
        let bytes = (end - start) as usize;
        Ok((FileRange { file: self.file.clone(), position: start, bytes }, next_offset))
    }

    /// The position of a batch that starts at `offset` or shortly before.
    pub fn near(&mut self, offset: i64) -> io::Result<u64> {
        Ok(self.seek(|last_offset, _| last_offset <= offset)?.last)
    }

    /// The position of the first batch that holds `offset` or later ones.
    fn position_of(&mut self, offset: i64) -> io::Result<u64> {
        let mut position = self.near(offset)?;
        while let Some(header) = self.header_below(position, offset)? {
            position += header.total_bytes as u64;
        }
        Ok(position)
    }

    /// A position before which no record from `start` on has `timestamp` or a later one.
    pub fn position_before_time(&mut self, timestamp: i64, start: i64) -> io::Result<u64> {
        let earlier = self.seek_time(|indexed, _| indexed < timestamp)?;
        let offset = earlier.last.map_or(start, |(_, offset)| offset.max(start));
        self.near(offset)
    }

    pub fn max_timestamp_in(&mut self, offsets: &Range<i64>) -> io::Result<Option<i64>> {
        let known = self.seek_time_below(offsets.end)?.last.filter(|&(_, at)| at >= offsets.start);
        let offset = known.map_or(offsets.start, |(_, at)| at);
        let mut position = self.near(offset)?;
        let mut max = None;
        while let Some(header) = self.header_below(position, offsets.end)? {
            if header.last_offset() >= offsets.start && header.record_count > 0 {
                max = max.max(Some(header.max_timestamp));
            }
            position += header.total_bytes as u64;
        }
        Ok(max)
    }

    /// Visits the aborts whose markers are at `from` or later, until `visit` breaks.
    pub fn visit_aborts(
        &self,
        from: i64,
        mut visit: impl FnMut(Abort) -> ControlFlow<()>,
    ) -> io::Result<ControlFlow<()>> {
        let end = self.segment.end;
        self.visit_entries(self.aborts_below(from)?, |abort| {
            if abort.marker_offset < end { visit(abort) } else { ControlFlow::Continue(()) }
        })
    }

    pub fn check_aborts(&self) -> io::Result<()> {
        if self.abort_digest_from(0)? == self.segment.abort_digest {
            return Ok(());
        }
        let cause = "its entries are not those that were written";
        Err(damaged(self.folder, self.segment.name(), Kind::AbortIndex, cause))
    }

    fn abort_digest_from(&self, entry: u32) -> io::Result<u32> {
        let mut digest = 0_u32;
        if entry < self.segment.abort_entries {
            let _all = self.visit_entries(entry, |abort| {
                digest = digest.wrapping_add(abort.digest());
                ControlFlow::Continue(())
            })?;
        }
        Ok(digest)
    }

    fn visit_entries(
        &self,
        first: u32,
        mut visit: impl FnMut(Abort) -> ControlFlow<()>,
    ) -> io::Result<ControlFlow<()>> {
        let (name, index_bytes) = (self.segment.name(), self.segment.abort_index_bytes());
        let index = self.files.open(self.folder, name, Kind::AbortIndex, OpenMode::Existing)?;
        let mut block = [0; BLOCK_BYTES / ABORT_ENTRY_BYTES * ABORT_ENTRY_BYTES];
        let first = u64::from(first) * ABORT_ENTRY_BYTES as u64;
        for position in (first..index_bytes).step_by(block.len()) {
            let bytes = block.len().min((index_bytes - position) as usize);
            index.read_at(&mut block[..bytes], position)?;
            let mut aborts = block[..bytes].chunks(ABORT_ENTRY_BYTES).map(Abort::decode);
            if aborts.try_for_each(&mut visit).is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    fn aborts_below(&self, offset: i64) -> io::Result<u32> {
        let decode = |entry: &[u8]| (Abort::decode(entry).marker_offset, ());
        let is_before = |marker_offset, ()| marker_offset < offset;
        Ok(self.search(Kind::AbortIndex, ABORT_ENTRY_BYTES, decode, is_before)?.entries)
    }

    /// The summary of the batches that a ragged segment keeps.
    pub fn measure(&mut self) -> io::Result<Segment> {
        let end = self.segment.end;
        let mut measured = self.segment.emptied();
        let indexed = self.seek(|last_offset, _| last_offset < end)?;
        let timed = self.seek_time_below(end)?;
        if indexed.entries > 0 && (timed.entries > 0 || self.segment.time_entries == 0) {
            measured.bytes = indexed.last as u32;
            (measured.offset_entries, measured.indexed_position) =
                (indexed.entries, measured.bytes);
            measured.time_entries = timed.entries;
            if let Some((timestamp, offset)) = timed.last {
                (measured.max_timestamp, measured.max_timestamp_offset) = (timestamp, offset);
                measured.indexed_timestamp = timestamp;
            }
        }
        while let Some(header) = self.header_below(measured.bytes.into(), end)? {
            measured.add(&header, false);
        }
        let (mut position, mut kept_digest) = (measured.bytes.into(), self.segment.place_digest);
        while let Some(cut) = self.header(position)? {
            kept_digest = kept_digest.wrapping_sub(place_digest(&cut));
            position += cut.total_bytes as u64;
        }
        let abort_entries = self.aborts_below(end)?;
        let abort_digest =
            self.segment.abort_digest.wrapping_sub(self.abort_digest_from(abort_entries)?);
        Ok(Segment { end, abort_entries, abort_digest, place_digest: kept_digest, ..measured })
    }

    /// Fresh indexes for the whole file, and the summary that goes with them.
    pub fn index(&mut self, interval_bytes: u64) -> io::Result<(Segment, IndexEntries)> {
        let (mut indexed, mut entries) = (self.segment.emptied(), IndexEntries::default());
        while let Some(header) = self.header(indexed.bytes.into())? {
            indexed.add_indexing(&header, indexed.wants_index_entry(interval_bytes), &mut entries);
        }
        let Segment { end, is_ragged, abort_entries, place_digest, abort_digest, .. } =
            self.segment;
        Ok((
            Segment { end, is_ragged, abort_entries, place_digest, abort_digest, ..indexed },
            entries,
        ))
    }

    /// The header at `position`, if a batch of the segment is there and ends by `below`.
    pub fn header_below(&mut self, position: u64, below: i64) -> io::Result<Option<Header>> {
        let below = below.min(self.segment.end);
        Ok(self.header(position)?.filter(|header| header.next_offset() <= below))
    }

    pub fn batch(&self, position: u64, header: &Header) -> io::Result<Vec<u8>> {
        FileRange { file: self.file.clone(), position, bytes: header.total_bytes }.read()
    }

    fn header(&mut self, position: u64) -> io::Result<Option<Header>> {
        let left_bytes = u64::from(self.segment.bytes).saturating_sub(position);
        if left_bytes == 0 {
            return Ok(None);
        }
        let window_end = self.window_position + self.window.len() as u64;
        if position < self.window_position || position + HEADER_BYTES as u64 > window_end {
            self.window.resize(left_bytes.min(WINDOW_BYTES) as usize, 0);
            self.window_position = position;
            self.file.read_at(&mut self.window, position)?;
        }
        let Segment { base, end, is_ragged, .. } = self.segment;
        let fits = |header: &Header| {
            header.total_bytes as u64 <= left_bytes
                && header.base_offset >= base
                && (is_ragged || header.next_offset() <= end)
        };
        match Header::parse(&self.window[(position - self.window_position) as usize..]) {
            Ok(header) if fits(&header) => Ok(Some(header)),
            _ => {
                let cause = format_args!("no batch starts at byte {position}");
                Err(damaged(self.folder, self.segment.name(), Kind::Log, cause))
            }
        }
    }

    /// The position of the last indexed batch that `is_before` accepts, given its last offset and
    /// position. An entry that does not match the file gives the start instead: slow, but right.
    fn seek(&mut self, is_before: impl Fn(i64, u64) -> bool) -> io::Result<Found<u64>> {
        let base = self.segment.base;
        let decode =
            |mut entry: &[u8]| (base + i64::from(entry.get_u32()), u64::from(entry.get_u32()));
        let found = self.search(Kind::OffsetIndex, OFFSET_ENTRY_BYTES, decode, is_before)?;
        let Some((last_offset, position)) = found.last else { return Ok(Found::default()) };
        match self.header(position) {
            Ok(Some(header)) if header.last_offset() == last_offset => {
                Ok(Found { entries: found.entries, last: position })
            }
            Err(error) if error.kind() != ErrorKind::InvalidData => Err(error),
            _ => Ok(Found::default()),
        }
    }

    /// The last timestamp and offset in the time index that `is_before` accepts. An entry that does
    /// not match the file gives none.
    fn seek_time(
        &mut self,
        is_before: impl Fn(i64, i64) -> bool,
    ) -> io::Result<Found<Option<(i64, i64)>>> {
        let base = self.segment.base;
        let decode = |mut entry: &[u8]| (entry.get_i64(), base + i64::from(entry.get_u32()));
        let found = self.search(Kind::TimeIndex, TIME_ENTRY_BYTES, decode, is_before)?;
        let Some((_, offset)) = found.last else { return Ok(found) };
        let position = self.position_of(offset)?;
        let stored =
            self.header(position)?.map(|header| (header.max_timestamp, header.last_offset()));
        Ok(if stored == found.last { found } else { Found::default() })
    }

    fn seek_time_below(&mut self, below: i64) -> io::Result<Found<Option<(i64, i64)>>> {
        let below = below.min(self.segment.end);
        self.seek_time(|_, offset| offset < below)
    }

    /// Binary search, which reads single entries until what is left fits in a block.
    fn search<K: Copy, V: Copy>(
        &self,
        kind: Kind,
        entry_bytes: usize,
        decode: impl Fn(&[u8]) -> (K, V),
        is_before: impl Fn(K, V) -> bool,
    ) -> io::Result<Found<Option<(K, V)>>> {
        let mut found = Found { entries: 0, last: None };
        let index = self.files.open(self.folder, self.segment.name(), kind, OpenMode::Existing);
        let Some(index) = index.if_found()? else { return Ok(found) };
        let index_bytes = kind.size_in(&self.segment).min(index.size()?);
        let (mut low, mut high) = (0, index_bytes as usize / entry_bytes);
        let mut block = [0; BLOCK_BYTES];
        while low < high {
            let fits = (high - low) * entry_bytes <= BLOCK_BYTES;
            let (first, count) = if fits { (low, high - low) } else { (low.midpoint(high), 1) };
            let entries = &mut block[..count * entry_bytes];
            index.read_at(entries, (first * entry_bytes) as u64)?;
            for (number, (key, value)) in (first..).zip(entries.chunks(entry_bytes).map(&decode)) {
                if !is_before(key, value) {
                    high = number;
                    break;
                }
                low = number + 1;
                found = Found { entries: low as u32, last: Some((key, value)) };
            }
        }
        Ok(found)
    }
}
