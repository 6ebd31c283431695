//! Reading by offset.

use std::io;

use bytes::Bytes;
use klamm_host::{FileRange, Lane};

use super::Log;
use super::flaws::Extent;
use crate::files::{Expected, Files, SegmentReader, Verifier, is_damage};
use crate::ledger::Segment;

/// A read of batches that a client is waiting for.
pub(super) const BATCHES: (Lane, Extent) = (Lane::Foreground, Extent::Batches);

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("offset {offset} is outside the log, which runs from {start} to {end}")]
pub struct OutOfRange {
    pub offset: i64,
    pub start: i64,
    pub end: i64,
}

pub enum Read {
    Memory(Records),
    Disk(DiskRead),
}

/// Whole batches in order. With none, `next_offset` is the offset that was asked for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Records {
    pub chunks: Vec<Bytes>,
    pub next_offset: i64,
}

/// A read whose batches have to be found in a segment file.
pub struct DiskRead {
    log: Log,
    generation: u64,
    segment: Segment,
    offset: i64,
    below: i64,
    max_bytes: usize,
    at_least_one: bool,
    is_checked: bool,
}

impl Log {
    /// Reads whole batches, from the one that holds `offset` up to the last that ends by `below`.
    /// They fit in `max_bytes`, unless `at_least_one` lets the first exceed it. A read from the
    /// disk stops at the end of a segment, and where the batches in memory begin.
    pub fn read(
        &self,
        offset: i64,
        below: i64,
        max_bytes: usize,
        at_least_one: bool,
    ) -> Result<Read, OutOfRange> {
        let state = self.lock();
        let (start, end) = (state.ledger.start, state.ledger.end);
        if !(start..=end).contains(&offset) {
            return Err(OutOfRange { offset, start, end });
        }
        let mut records = Records { chunks: Vec::new(), next_offset: offset };
        if offset >= below.min(end) || (max_bytes == 0 && !at_least_one) {
            return Ok(Read::Memory(records));
        }
        let segment = state.ledger.segment_from(offset);
        let on_disk = segment.and_then(|segment| state.tail.on_disk_only(segment));
        if let Some(segment) = on_disk.filter(|segment| offset < segment.end && segment.bytes > 0) {
            let (log, generation) = (self.clone(), state.generation);
            let below = below.min(segment.end);
            let is_checked = !state.flaws.is_empty();
            let read = DiskRead {
                log,
                generation,
                segment,
                offset,
                below,
                max_bytes,
                at_least_one,
                is_checked,
            };
            return Ok(Read::Disk(read));
        }
        let mut bytes = 0;
        for cached in state.tail.from(offset).take_while(|cached| cached.next_offset <= below) {
            bytes += cached.batch.len();
            if bytes > max_bytes && !(at_least_one && records.chunks.is_empty()) {
                break;
            }
            records.chunks.push(cached.batch.clone());
            records.next_offset = cached.next_offset;
        }
        // A cut may leave the log ending in a gap, which a reader has to get past.
        if segment.is_none() {
            records.next_offset = below.min(end);
        }
        Ok(Read::Memory(records))
    }

    /// Runs `job`, which reads the files from `offset` on, on a disk thread. If they were cut or
    /// deleted since `generation`, its result means nothing and the error is `Interrupted`.
    /// Damage that it meets is noted.
    pub(super) async fn read_files<T: Send + 'static>(
        &self,
        (generation, offset): (u64, i64),
        (lane, extent): (Lane, Extent),
        job: impl FnOnce(&Files, &str) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let (log, files) = (self.clone(), self.hub().files.clone());
        let outcome = self.hub().files.disk.run(lane, move || job(&files, log.folder())).await;
        let mut state = self.lock();
        if state.generation != generation || (outcome.is_err() && state.ledger.start > offset) {
            return Err(io::Error::new(
                io::ErrorKind::Interrupted,
                "the log changed during a read",
            ));
        }
        outcome.inspect_err(|error| {
            if is_damage(error) {
                state.note_flaw(offset, extent, error);
            }
        })
    }
}

impl DiskRead {
    /// Has `locate` check every batch, and stop before one that is damaged. A log that is known to
    /// have a flaw is always read so.
    pub fn checked(self) -> Self {
        Self { is_checked: true, ..self }
    }

    /// Finds the batches and brings them into the page cache. Returns their range, which may be
    /// empty, and the offset after them.
    ///
    /// The error is `Interrupted` if the log was cut or its start moved meanwhile: read again.
    pub async fn locate(self) -> io::Result<(FileRange, i64)> {
        if self.is_checked {
            return self.locate_intact().await;
        }
        let Self { log, generation, segment, offset, below, max_bytes, at_least_one, .. } = self;
        log.read_files((generation, offset), BATCHES, move |files, folder| {
            let mut reader = SegmentReader::open(files, folder, segment)?;
            let (range, next_offset) = reader.range(offset, below, max_bytes, at_least_one)?;
            if range.bytes > 0 {
                range.file.prefetch(range.position, range.bytes as u64)?;
            }
            Ok((range, next_offset))
        })
        .await
    }

    async fn locate_intact(self) -> io::Result<(FileRange, i64)> {
        let Self { log, generation, segment, offset, below, max_bytes, at_least_one, .. } = self;
        let verifier = {
            let state = log.lock();
            state.check_trusted(&segment, Extent::Offsets)?;
            Verifier::new(log.folder(), segment, Expected::of(&state.ledger))
        };
        let read = move |files: &Files, _: &str| {
            verifier.range(files, offset..below, max_bytes, at_least_one)
        };
        let (range, next_offset, stopped) =
            log.read_files((generation, offset), BATCHES, read).await?;
        let mut state = log.lock();
        if let Some(error) =
            stopped.filter(|error| is_damage(error) && state.generation == generation)
        {
            state.note_flaw(offset, Extent::Batches, &error);
        }
        Ok((range, next_offset))
    }
}
