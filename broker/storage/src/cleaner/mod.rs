//! Compaction. A pass notes the last offset of each key in the dirty part of a log, then rewrites
//! the log from its start, oldest segments first, without the records that those supersede.
//!
//! `plan.rs` decides whether and how far, and `sieve.rs` what stays. This file runs a pass, as many
//! short disk jobs, so that it never keeps a thread from spills and checkpoints for long.

mod keys;
mod plan;
mod sieve;

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::ops::Range;

use keys::KeyMap;
use klamm_host::Lane;
use klamm_protocol::batch::{self, BatchError, Header};
pub use plan::CompactionOptions;
pub(crate) use plan::Plan;
use sieve::Sieve;

use crate::files::Draft;
use crate::ledger::{Abort, Segment, Swap};
use crate::log::Pass;
use crate::{Class, Log, Read};

const CHUNK_BYTES: usize = 1 << 20;

/// The size of the segments that a pass rewrote.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Compacted {
    pub bytes_before: u64,
    pub bytes_after: u64,
}

/// A batch that matches its checksum.
struct Scanned<'a> {
    header: Header,
    bytes: &'a [u8],
    /// The aborted transaction that it is part of, or that it ends.
    abort: Option<Abort>,
}

/// Sees the batches of a range in order, on a disk thread.
trait Visitor: Send + 'static {
    fn visit(&mut self, batch: &Scanned<'_>) -> io::Result<()>;
    /// Called after each chunk. Returns whether to go on.
    fn pause(&mut self) -> io::Result<bool>;
}

struct Rewriting {
    sieve: Sieve,
    draft: Draft,
}

impl Visitor for Rewriting {
    fn visit(&mut self, batch: &Scanned<'_>) -> io::Result<()> {
        let abort = batch.abort.filter(|_| batch.header.is_control());
        let kept = self.sieve.sift(batch).map_err(damaged)?;
        kept.map_or(Ok(()), |kept| self.draft.push(&kept, abort))
    }

    fn pause(&mut self) -> io::Result<bool> {
        self.draft.write().map(|()| true)
    }
}

impl Log {
    /// Runs one pass, if one is due. It may be dropped at any point, and an error leaves the log
    /// whole. The error is `Interrupted` if the log changed in a way that the pass cannot follow.
    pub async fn compact(&self, options: &CompactionOptions) -> io::Result<Option<Compacted>> {
        let Some((pass, plan)) = self.begin_pass(options).await? else { return Ok(None) };
        self.check_all_aborts().await?;
        let files = &self.hub().files;
        let keys = KeyMap::new(options.key_map_bytes, plan.dirty.clone(), files.entropy.next_u64());
        let keys = self.scan(plan.dirty.clone(), keys).await?;
        let groups = plan.groups(keys.end());
        let mut sieve = Sieve::new(keys, &plan, options.delete_retention_ms);
        let mut compacted = Compacted::default();
        for sources in groups {
            let draft = Draft::new(files, self.folder(), sources, plan.log.index_interval_bytes);
            let discard = draft.discarder();
            let rewriting = Rewriting { sieve, draft };
            sieve = match self.rewrite(&pass, sources, rewriting, &mut compacted).await {
                Ok(sieve) => sieve,
                Err(error) => {
                    files.disk.run(Lane::Background, discard).await;
                    // The files of a log that was cut or deleted may fail in any way.
                    return self.check_pass(&pass).and(Err(error));
                }
            };
        }
        self.end_pass(pass, sieve.outcome())?;
        Ok(Some(compacted))
    }

    async fn rewrite(
        &self,
        pass: &Pass,
        sources: &[Segment],
        rewriting: Rewriting,
        compacted: &mut Compacted,
    ) -> io::Result<Sieve> {
        let offsets = (sources[0].base, sources[sources.len() - 1].end);
        let from = offsets.0.max(self.offsets().start);
        let Rewriting { mut sieve, draft } = self.scan(from..offsets.1, rewriting).await?;
        let cleaned = self.hub().files.disk.run(Lane::Background, || draft.finish()).await?;
        let relied_to = sieve.mapped_end().max(offsets.1);
        let swap = Swap { offsets, cleaned, relied_to, purged_to: sieve.take_purged_to() };
        self.swap(pass, sources, swap)?;
        compacted.bytes_before += plan::size_bytes(sources);
        compacted.bytes_after += plan::size_bytes(cleaned.as_slice());
        Ok(sieve)
    }

    async fn scan<V: Visitor>(&self, mut offsets: Range<i64>, mut visitor: V) -> io::Result<V> {
        let hub = self.hub();
        while !offsets.is_empty() {
            // A draft that filled the disk would make the next spill fail, and stop the store.
            let admitted = hub.budget.admit(Class::Replication).await;
            admitted.map_err(|full| io::Error::new(ErrorKind::StorageFull, full))?;
            let read = self.read(offsets.start, offsets.end, CHUNK_BYTES, true);
            let (in_memory, on_disk, next_offset) = match read.map_err(interrupted)? {
                Read::Memory(records) => (records.chunks, None, records.next_offset),
                Read::Disk(read) => {
                    let (range, next_offset) = read.checked().locate().await?;
                    (Vec::new(), Some(range), next_offset)
                }
            };
            if next_offset <= offsets.start {
                break;
            }
            let aborts = self.aborts(offsets.start, next_offset).await?;
            let job = move || {
                let chunk = on_disk.map_or_else(|| Ok(in_memory.concat()), |range| range.read())?;
                visit_chunk(&chunk, aborts, &mut visitor)?;
                io::Result::Ok((visitor.pause()?, chunk.len() as u64, visitor))
            };
            let (goes_on, bytes);
            (goes_on, bytes, visitor) = hub.files.disk.run(Lane::Background, job).await?;
            hub.budget.note_written(bytes);
            offsets.start = if goes_on { next_offset } else { offsets.end };
        }
        Ok(visitor)
    }
}

fn visit_chunk(chunk: &[u8], aborts: Vec<Abort>, visitor: &mut impl Visitor) -> io::Result<()> {
    let by_marker = |abort: Abort| ((abort.producer_id, abort.marker_offset), abort);
    let aborts: BTreeMap<_, _> = aborts.into_iter().map(by_marker).collect();
    for found in batch::batches(chunk) {
        let (header, bytes) = found.map_err(damaged)?;
        // Rewriting would give a damaged batch a sound checksum.
        batch::check_crc(bytes).map_err(damaged)?;
        let (id, offset) = (header.producer_id, header.base_offset);
        let next = aborts.range((id, offset)..=(id, i64::MAX)).next().map(|(_, &abort)| abort);
        let abort = next.filter(|abort| header.is_transactional() && abort.first_offset <= offset);
        visitor.visit(&Scanned { header, bytes, abort })?;
    }
    Ok(())
}

fn damaged(error: BatchError) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, error)
}

pub(crate) fn interrupted(cause: impl ToString) -> io::Error {
    io::Error::new(ErrorKind::Interrupted, cause.to_string())
}
