//! Which transactions were aborted: the newest from the tail, and the rest from `.txnindex` files.

use std::io::{self, ErrorKind};
use std::ops::ControlFlow;

use super::Log;
use super::flaws::Extent;
use super::read::BATCHES;
use crate::files::{Files, SegmentReader};
use crate::ledger::{Abort, Segment};

impl Log {
    /// The producer id and the first offset of each aborted transaction that overlaps `from..to`,
    /// by first offset. Call it after reading those offsets. It does I/O only if an abort from
    /// `from` on has left memory.
    ///
    /// The error is `Interrupted` if the log was cut or its start passed `from`: read again.
    pub async fn aborted(&self, from: i64, to: i64) -> io::Result<Vec<(i64, i64)>> {
        let mut aborts = self.aborts(from, to).await?;
        aborts.sort_unstable_by_key(|abort| abort.first_offset);
        Ok(aborts.iter().map(|abort| (abort.producer_id, abort.first_offset)).collect())
    }

    pub(crate) async fn aborts(&self, from: i64, to: i64) -> io::Result<Vec<Abort>> {
        let (generation, on_disk, in_memory) = {
            let state = self.lock();
            if from < state.ledger.start {
                return Err(io::Error::new(ErrorKind::Interrupted, "the log's start has moved"));
            }
            let later = state.ledger.segments_from(from).filter(|all| all.abort_entries > 0);
            let on_disk = later.filter_map(|segment| state.tail.on_disk_only(segment));
            let on_disk: Vec<Segment> =
                on_disk.filter(|part| part.abort_entries > 0 && part.end > from).collect();
            on_disk.iter().try_for_each(|part| state.check_trusted(part, Extent::Aborts))?;
            let mut in_memory = Vec::new();
            let _ =
                state.tail.aborts_from(from).try_for_each(|one| gather(one, to, &mut in_memory));
            (state.generation, on_disk, in_memory)
        };
        if on_disk.is_empty() {
            return Ok(in_memory);
        }
        let read = move |files: &Files, folder: &str| {
            let mut found = Vec::new();
            for segment in on_disk {
                let reader = SegmentReader::open(files, folder, segment)?;
                if reader.visit_aborts(from, |abort| gather(abort, to, &mut found))?.is_break() {
                    return Ok(found);
                }
            }
            found.extend(in_memory);
            Ok(found)
        };
        self.read_files((generation, from), BATCHES, read).await
    }
}

/// Keeps an abort that starts before `to`, and breaks when no later one can.
fn gather(abort: Abort, to: i64, found: &mut Vec<Abort>) -> ControlFlow<()> {
    if abort.first_offset < to {
        found.push(abort);
    }
    if abort.last_stable >= to { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
}
