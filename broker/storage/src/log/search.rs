//! Finding records by timestamp.

use std::io::{self, ErrorKind};
use std::ops::Range;

use bytes::Bytes;
use klamm_protocol::batch::{check_crc, for_each_record};

use super::Log;
use super::read::BATCHES;
use crate::files::{Files, SegmentReader};
use crate::ledger::{Segment, header_of};

/// A record's offset, timestamp and leader epoch.
pub type Stamped = (i64, i64, i32);

/// Where the records in `offsets` were when a search began.
struct View {
    offsets: Range<i64>,
    on_disk: Vec<Segment>,
    in_memory: Vec<Bytes>,
}

impl Log {
    /// The first record before `below` whose timestamp is `timestamp` or later.
    pub async fn find_timestamp(&self, timestamp: i64, below: i64) -> io::Result<Option<Stamped>> {
        self.search(below, move |view, files, folder| view.first_from(timestamp, files, folder))
            .await
    }

    /// The first record with the largest timestamp before `below`.
    pub async fn find_max_timestamp(&self, below: i64) -> io::Result<Option<Stamped>> {
        self.search(below, |view, files, folder| match view.max_timestamp(files, folder)? {
            Some(timestamp) => view.first_from(timestamp, files, folder),
            None => Ok(None),
        })
        .await
    }

    async fn search(
        &self,
        below: i64,
        find: impl Fn(&View, &Files, &str) -> io::Result<Option<Stamped>> + Copy + Send + 'static,
    ) -> io::Result<Option<Stamped>> {
        let mut attempts_left = 3;
        loop {
            let (generation, view) = self.view(below);
            let start = view.offsets.start;
            let job = move |files: &Files, folder: &str| find(&view, files, folder);
            match self.read_files((generation, start), BATCHES, job).await {
                Err(error) if error.kind() == ErrorKind::Interrupted && attempts_left > 0 => {
                    attempts_left -= 1;
                }
                outcome => return outcome,
            }
        }
    }

    fn view(&self, below: i64) -> (u64, View) {
        let state = self.lock();
        let start = state.ledger.start;
        let on_disk = state.ledger.segments.iter().filter_map(|all| state.tail.on_disk_only(all));
        let in_memory = state.tail.from(start).take_while(|cached| cached.next_offset <= below);
        let view = View {
            offsets: start..below,
            on_disk: on_disk.filter(|part| part.bytes > 0 && part.base < below).collect(),
            in_memory: in_memory.map(|cached| cached.batch.clone()).collect(),
        };
        (state.generation, view)
    }
}

impl View {
    fn first_from(
        &self,
        timestamp: i64,
        files: &Files,
        folder: &str,
    ) -> io::Result<Option<Stamped>> {
        for segment in self.on_disk.iter().filter(|segment| segment.max_timestamp >= timestamp) {
            let mut reader = SegmentReader::open(files, folder, *segment)?;
            let mut position = reader.position_before_time(timestamp, self.offsets.start)?;
            while let Some(header) = reader.header_below(position, self.offsets.end)? {
                if header.max_timestamp >= timestamp
                    && let Some(found) =
                        self.first_in(&reader.batch(position, &header)?, timestamp)?
                {
                    return Ok(Some(found));
                }
                position += header.total_bytes as u64;
            }
        }
        let candidates = self.in_memory.iter().filter(|b| header_of(b).max_timestamp >= timestamp);
        candidates
            .filter_map(|batch| self.first_in(batch, timestamp).transpose())
            .next()
            .transpose()
    }

    fn first_in(&self, batch: &[u8], timestamp: i64) -> io::Result<Option<Stamped>> {
        let (mut found, epoch) = (None, header_of(batch).leader_epoch);
        for_each_record(batch, |record| {
            if record.timestamp >= timestamp && self.offsets.contains(&record.offset) {
                found = found.or(Some((record.offset, record.timestamp, epoch)));
            }
        })
        // Every replica has the same bytes as an intact batch, so each would be set aside in turn.
        .map_err(|error| match check_crc(batch) {
            Ok(()) => io::Error::other(error),
            Err(damage) => io::Error::new(ErrorKind::InvalidData, damage),
        })?;
        Ok(found)
    }

    fn max_timestamp(&self, files: &Files, folder: &str) -> io::Result<Option<i64>> {
        let headers = self.in_memory.iter().map(|batch| header_of(batch));
        let mut max = headers.filter(|all| all.record_count > 0).map(|all| all.max_timestamp).max();
        for segment in &self.on_disk {
            let is_summarised =
                !segment.is_ragged && self.offsets.contains(&segment.max_timestamp_offset);
            max = max.max(if is_summarised {
                Some(segment.max_timestamp)
            } else {
                SegmentReader::open(files, folder, *segment)?.max_timestamp_in(&self.offsets)?
            });
        }
        Ok(max)
    }
}
