//! Damage that is found while a log is in use, and the scrub that looks for it. A log with a flaw
//! goes on working, but every read of its files is checked, and it is not compacted or moved.

use std::io::{self, ErrorKind};

use klamm_host::Lane;

use super::{Locked, Log};
use crate::files::{Expected, Files, SegmentReader, Verifier};
use crate::ledger::Segment;

pub(super) struct Flaw {
    extent: Extent,
    pub cause: String,
}

/// What a flaw makes unusable in its segment.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Extent {
    /// Some batches, which a checked read will notice.
    Batches,
    /// The `.txnindex`.
    Aborts,
    /// Any batch may be the one that is at a wrong offset.
    Offsets,
}

/// Reads what a log has on disk, a little at a time, so that damage is found while other replicas
/// are still whole.
pub struct Scrub {
    log: Log,
    /// The segments that end after this have yet to be checked.
    offset: i64,
    below: i64,
    /// The generation of the log, the segment being checked, and how far that has got.
    under_way: Option<(u64, Segment, Verifier)>,
}

impl Log {
    /// What is wrong with the log's files, if anything is known to be.
    pub fn flaw(&self) -> Option<String> {
        self.lock().flaws.values().next().map(|flaw| flaw.cause.clone())
    }

    pub fn scrub(&self) -> Scrub {
        Scrub { log: self.clone(), offset: i64::MIN, below: self.offsets().end, under_way: None }
    }

    /// Checks every `.txnindex`, as compaction must before it acts on one for good.
    pub(crate) async fn check_all_aborts(&self) -> io::Result<()> {
        let (generation, parts) = {
            let state = self.lock();
            let all = state.ledger.segments.iter();
            (state.generation, Vec::from_iter(all.filter_map(|all| state.tail.on_disk_only(all))))
        };
        for part in parts {
            self.check_aborts(generation, part).await?;
        }
        Ok(())
    }

    async fn check_aborts(&self, generation: u64, part: Segment) -> io::Result<()> {
        if part.abort_entries == 0 {
            return Ok(());
        }
        let check = move |files: &Files, folder: &str| {
            SegmentReader::open(files, folder, part)?.check_aborts()
        };
        self.read_files((generation, part.end - 1), (Lane::Background, Extent::Aborts), check).await
    }
}

impl Scrub {
    /// Checks about `bytes` more. Returns how much it read, or `None` when nothing is left.
    ///
    /// Damage becomes a flaw of the log. A segment that cannot be read for any other reason, as
    /// when it is cut or deleted meanwhile, is left for the next scrub.
    pub async fn step(&mut self, bytes: u64) -> Option<u64> {
        let (generation, part, mut verifier) = self.under_way.take().or_else(|| self.begin())?;
        let advance = move |files: &Files, _: &str| Ok((verifier.advance(files, bytes)?, verifier));
        let (at, how) = ((generation, part.end - 1), (Lane::Background, Extent::Batches));
        let Ok((read_bytes, verifier)) = self.log.read_files(at, how, advance).await else {
            return Some(bytes);
        };
        match verifier.verdict() {
            None => self.under_way = Some((generation, part, verifier)),
            Some(Ok(())) => drop(self.log.check_aborts(generation, part).await),
            Some(Err(error)) => {
                let mut state = self.log.lock();
                if state.generation == generation {
                    state.note_flaw(part.end - 1, Extent::Offsets, &error);
                }
            }
        }
        Some(read_bytes)
    }

    fn begin(&mut self) -> Option<(u64, Segment, Verifier)> {
        let state = self.log.lock();
        let left = state.ledger.segments_from(self.offset).take_while(|all| all.base < self.below);
        let mut parts = left.filter_map(|all| Some((all.end, state.tail.on_disk_only(all)?)));
        let (end, part) = parts.find(|(_, part)| part.bytes > 0 && !part.is_ragged)?;
        self.offset = if part.end < end { i64::MAX } else { end };
        let verifier = Verifier::new(self.log.folder(), part, Expected::of(&state.ledger));
        Some((state.generation, part, verifier))
    }
}

impl Locked<'_> {
    /// The segment that holds `offset` is damaged.
    pub(super) fn note_flaw(&mut self, offset: i64, extent: Extent, error: &io::Error) {
        let segment = self.ledger.segment_from(offset).filter(|_| offset >= self.ledger.start);
        let Some(base) = segment.map(|segment| segment.base) else { return };
        let is_new = |known: &Flaw| known.extent == Extent::Batches && extent != Extent::Batches;
        if self.flaws.get(&base).is_none_or(is_new) {
            let path = self.hub().files.root.join(self.log.folder());
            tracing::error!(
                "the log in {} is damaged: {error}. It will be set aside and copied again if another \
                 replica can lead, and until then only its intact batches are served; check the disk",
                path.display()
            );
            self.flaws.insert(base, Flaw { extent, cause: error.to_string() });
            self.hub().troubled.notify_one();
        }
    }

    /// Refuses a segment whose flaw has this extent.
    pub(super) fn check_trusted(&self, segment: &Segment, extent: Extent) -> io::Result<()> {
        match self.flaws.get(&segment.base).filter(|flaw| flaw.extent == extent) {
            Some(flaw) => Err(io::Error::new(ErrorKind::InvalidData, flaw.cause.clone())),
            None => Ok(()),
        }
    }

    pub(super) fn forget_removed_flaws(&mut self) {
        let state = &mut *self.state;
        let segments = &state.ledger.segments;
        state.flaws.retain(|base, _| segments.binary_search_by_key(base, |all| all.base).is_ok());
    }
}
