//! Walks a segment's batches, and checks each against its checksum and against the ledger, which
//! knows what the checksum leaves out: the batch's offset and its leader epoch.

use std::fmt::Display;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use crc_fast::{CrcAlgorithm, Digest};
use klamm_host::{BLOCK_BYTES, File, FileRange, OpenMode};
use klamm_protocol::batch::{CHECKSUMMED_FROM, HEADER_BYTES, Header};

use super::{Files, Kind, SegmentReader, damaged};
use crate::aligned::Aligned;
use crate::ledger::{Epochs, Ledger, Segment, place_digest};

const BLOCK: u64 = BLOCK_BYTES as u64;

/// What a log knows of its batches.
pub(crate) struct Expected {
    start: i64,
    /// A batch that starts later than this follows the one before without a gap.
    gaps_to: i64,
    epochs: Epochs,
}

impl Expected {
    pub fn of(ledger: &Ledger) -> Self {
        let gaps_to = ledger.compaction.relied_to.max(ledger.start);
        Self { start: ledger.start, gaps_to, epochs: ledger.epochs.clone() }
    }
}

pub(crate) struct Verifier {
    folder: String,
    segment: Segment,
    expected: Expected,
    position: u64,
    /// Unknown when the walk starts at an index entry, which vouches for that batch's offset.
    next_offset: Option<i64>,
    place_digest: u32,
}

/// Part of a file in a buffer of fixed size, whatever size a damaged batch claims to have.
struct Window<'a> {
    file: Arc<dyn File>,
    /// For reading the disk itself, and not what the page cache remembers of it.
    direct: Option<Arc<dyn File>>,
    buffer: &'a mut Aligned,
    loaded: Range<u64>,
    /// How far it pays to read ahead.
    wanted_to: u64,
}

impl Window<'_> {
    /// The start of `range`: all of it, or at least a header's worth.
    fn read(&mut self, range: Range<u64>) -> io::Result<&[u8]> {
        let needed_to = range.end.min(range.start + HEADER_BYTES as u64);
        if range.start < self.loaded.start || needed_to > self.loaded.end {
            let start = range.start / BLOCK * BLOCK;
            let end = range.end.max(self.wanted_to).min(start + self.buffer.len() as u64);
            let direct_bytes =
                if self.direct.is_some() { (end - start) / BLOCK * BLOCK } else { 0 };
            let (blocks, rest) =
                self.buffer[..(end - start) as usize].split_at_mut(direct_bytes as usize);
            self.direct.as_ref().map_or(Ok(()), |direct| direct.read_at(blocks, start))?;
            self.file.read_at(rest, start + direct_bytes)?;
            self.loaded = start..end;
        }
        let at = |position: u64| (position - self.loaded.start) as usize;
        Ok(&self.buffer[at(range.start)..at(range.end.min(self.loaded.end))])
    }
}

impl Verifier {
    pub fn new(folder: &str, segment: Segment, expected: Expected) -> Self {
        let (folder, next_offset) = (folder.to_owned(), Some(segment.base));
        Self { folder, segment, expected, position: 0, next_offset, place_digest: 0 }
    }

    /// As `SegmentReader::range`, up to the first damaged batch. If that leaves anything, the
    /// damage comes with it.
    pub fn range(
        mut self,
        files: &Files,
        offsets: Range<i64>,
        max_bytes: usize,
        at_least_one: bool,
    ) -> io::Result<(FileRange, i64, Option<io::Error>)> {
        self.position =
            SegmentReader::open(files, &self.folder, self.segment)?.near(offsets.start)?;
        self.next_offset = self.next_offset.filter(|_| self.position == 0);
        let file = files.open(&self.folder, self.segment.name(), Kind::Log, OpenMode::Existing)?;
        let mut range = FileRange { file: file.clone(), position: 0, bytes: 0 };
        let mut next_offset = offsets.start;
        let wanted_to = self.within(max_bytes as u64);
        let walked = files.with_stage(|buffer| {
            let mut window = Window { file, direct: None, buffer, loaded: 0..0, wanted_to };
            while let Some(header) = self.header(&mut window)? {
                if header.next_offset() > offsets.start {
                    let is_forced = at_least_one && range.bytes == 0;
                    let fits = is_forced || range.bytes + header.total_bytes <= max_bytes;
                    if !fits || header.next_offset() > offsets.end {
                        return Ok(());
                    }
                    self.check_body(&mut window, &header)?;
                    range.position = self.position - range.bytes as u64;
                    range.bytes += header.total_bytes;
                    next_offset = header.next_offset();
                }
                self.pass(&header);
            }
            // Offsets may be missing at the end of a segment, and a reader has to get past them.
            next_offset = offsets.end;
            Ok(())
        });
        match walked {
            Err(error) if range.bytes == 0 => Err(error),
            walked => Ok((range, next_offset, walked.err())),
        }
    }

    /// Checks the batches that start in the next `bytes`. Returns how much that read.
    pub fn advance(&mut self, files: &Files, bytes: u64) -> io::Result<u64> {
        let open = |mode| files.open(&self.folder, self.segment.name(), Kind::Log, mode);
        let (file, direct) = (open(OpenMode::Existing)?, Some(open(OpenMode::Direct)?));
        let (start, wanted_to) = (self.position, self.within(bytes));
        files.with_stage(|buffer| {
            let mut window = Window { file, direct, buffer, loaded: 0..0, wanted_to };
            while self.position < wanted_to
                && let Some(header) = self.header(&mut window)?
            {
                self.check_body(&mut window, &header)?;
                self.pass(&header);
            }
            Ok(self.position - start)
        })
    }

    /// `None` until `advance` has reached the end. Then, an error if some batch has moved within
    /// the room that compaction left around it.
    pub fn verdict(&self) -> Option<io::Result<()>> {
        let cause = "a batch is not at the offset that it was written at";
        let moved = || damaged(&self.folder, self.segment.name(), Kind::Log, cause);
        let is_sound = self.place_digest == self.segment.place_digest;
        (self.position == self.end()).then(|| is_sound.then_some(()).ok_or_else(moved))
    }

    /// The next header, if it has its place in the log.
    fn header(&self, window: &mut Window<'_>) -> io::Result<Option<Header>> {
        let Some(header) = self.header_at(window, self.position)? else { return Ok(None) };
        let Expected { start, gaps_to, ref epochs } = self.expected;
        let (first, next_offset) = (header.base_offset, header.next_offset());
        let expected_first = self.next_offset.unwrap_or(first);
        if self.segment.is_ragged && expected_first >= self.segment.end {
            return Ok(None);
        }
        let is_placed = first == expected_first
            || (expected_first..=gaps_to).contains(&first)
                && (self.header_at(window, self.position + header.total_bytes as u64)?)
                    .is_none_or(|following| following.base_offset >= next_offset);
        let is_inside = self.segment.is_ragged || next_offset <= self.segment.end;
        if !is_placed || !is_inside {
            return Err(self.bad_batch(format_args!("claims offset {first}")));
        }
        let last = header.last_offset();
        let is_kept = (start..self.segment.end).contains(&last);
        if is_kept && epochs.at(last).is_some_and(|epoch| epoch != header.leader_epoch) {
            return Err(self.bad_batch(format_args!("claims epoch {}", header.leader_epoch)));
        }
        Ok(Some(header))
    }

    fn header_at(&self, window: &mut Window<'_>, position: u64) -> io::Result<Option<Header>> {
        if position >= self.end() {
            return Ok(None);
        }
        match Header::parse(window.read(position..self.end().min(position + HEADER_BYTES as u64))?)
        {
            Ok(header) if position + header.total_bytes as u64 <= self.end() => Ok(Some(header)),
            _ => {
                let cause = format_args!("no batch starts at byte {position}");
                Err(damaged(&self.folder, self.segment.name(), Kind::Log, cause))
            }
        }
    }

    fn check_body(&self, window: &mut Window<'_>, header: &Header) -> io::Result<()> {
        let mut rest =
            self.position + CHECKSUMMED_FROM as u64..self.position + header.total_bytes as u64;
        let mut checksum = Digest::new(CrcAlgorithm::Crc32Iscsi);
        while !rest.is_empty() {
            let part = window.read(rest.clone())?;
            checksum.update(part);
            rest.start += part.len() as u64;
        }
        if checksum.finalize() != u64::from(header.crc) {
            let offset = header.base_offset;
            return Err(
                self.bad_batch(format_args!("(offset {offset}) does not match its checksum"))
            );
        }
        Ok(())
    }

    fn pass(&mut self, header: &Header) {
        self.position += header.total_bytes as u64;
        self.next_offset = Some(header.next_offset());
        self.place_digest = self.place_digest.wrapping_add(place_digest(header));
    }

    fn end(&self) -> u64 {
        self.segment.bytes.into()
    }

    fn within(&self, bytes: u64) -> u64 {
        self.position.saturating_add(bytes).min(self.end())
    }

    fn bad_batch(&self, fault: impl Display) -> io::Error {
        let cause = format_args!("the batch at byte {} {fault}", self.position);
        damaged(&self.folder, self.segment.name(), Kind::Log, cause)
    }
}
