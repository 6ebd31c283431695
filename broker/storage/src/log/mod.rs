//! One partition's log, as its users see it: every change takes effect in memory at once, and is
//! left in an outbox for the driver to make durable.

mod aborted;
mod driven;
mod flaws;
mod handover;
mod producing;
mod read;
mod search;
mod swapping;
mod tail;

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use flaws::Flaw;
pub use flaws::Scrub;
pub use handover::Copied;
pub(crate) use handover::Snapshot;
use klamm_protocol::PartitionId;
use klamm_protocol::batch::{self, BatchError, Header, Marker};
use parking_lot::{Mutex, MutexGuard};
pub use read::{DiskRead, OutOfRange, Read, Records};
pub use search::Stamped;
pub(crate) use swapping::Pass;
use swapping::Running;
use tail::{Cached, Tail};
use tokio::sync::oneshot;

use crate::LogOptions;
use crate::hub::Hub;
use crate::ledger::{Change, Entry, Ledger, Phase, Step};

/// Smaller appends are copied, so that they do not keep a large network buffer alive.
const SHARED_FROM_BYTES: usize = 64 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Offsets {
    pub start: i64,
    /// Where the oldest transaction starts whose marker is not below the high watermark, or else
    /// the high watermark.
    pub last_stable: i64,
    pub high_watermark: i64,
    /// Records below this survive a power cut. It is below `start` until a `reset` is synced.
    pub synced_end: i64,
    pub end: i64,
}

/// Nothing was appended.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AppendError {
    #[error(transparent)]
    Malformed(#[from] BatchError),
    #[error("a batch holds offsets {first} to {last}, but the log continues at {expected}")]
    Offset { expected: i64, first: i64, last: i64 },
    #[error("the log is deleted or damaged, or its store has stopped")]
    Unavailable,
}

/// A cheap handle. Only the async methods do I/O, and none of the others blocks.
#[derive(Clone)]
pub struct Log(Arc<Inner>);

struct Inner {
    hub: Arc<Hub>,
    /// Names the log in the journal. A partition that is deleted and created again gets a new one.
    serial: u64,
    id: PartitionId,
    topic_name: String,
    folder: String,
    is_damaged: bool,
    is_future: AtomicBool,
    /// The log that this one has become, in another directory. Set under the lock on `state`.
    successor: OnceLock<Log>,
    /// Keeps a move's writes out of a folder that is being retired.
    folder_lock: Mutex<()>,
    state: Mutex<State>,
}

/// The state of a log, and the log whose it is.
struct Locked<'a> {
    log: &'a Log,
    state: MutexGuard<'a, State>,
}

struct State {
    ledger: Ledger,
    options: LogOptions,
    tail: Tail,
    synced_start: i64,
    synced_end: i64,
    deletions_kept_from: i64,
    /// Changes are numbered from 1 in each process.
    last_number: u64,
    /// For each uncommitted cut, its number and the offset that it left the log good up to.
    cuts: Vec<(u64, i64)>,
    /// Counts the changes that let files be cut or overwritten, so that a slow reader can notice one.
    generation: u64,
    pass: Option<Running>,
    /// Who waits for which change to be in the files.
    flushes: Vec<(u64, oneshot::Sender<()>)>,
    /// Its retirement is committed, or its driver has stopped.
    is_abandoned: bool,
    /// By the base of the segment.
    flaws: BTreeMap<i64, Flaw>,
    /// While the log is being copied to another directory: the lowest cut since that last looked.
    copied_cut: Option<i64>,
    /// A future log's progress.
    copied: Copied,
    outbox: Outbox,
    /// If set, the driver gets only what is in here, and the outbox is held back.
    unheld: Option<Outbox>,
}

/// Changes that the driver has not seen yet, and what they mean for the files.
#[derive(Default)]
pub(crate) struct Outbox {
    pub entries: Vec<Entry>,
    pub steps: Vec<(u64, Step)>,
    batch_bytes: usize,
}

impl Log {
    pub fn id(&self) -> PartitionId {
        self.0.id
    }

    pub fn topic_name(&self) -> &str {
        &self.0.topic_name
    }

    pub fn set_options(&self, options: LogOptions) {
        self.lock().options = options;
    }

    pub fn offsets(&self) -> Offsets {
        let state = self.lock();
        let Ledger { start, high_watermark, end, .. } = state.ledger;
        let last_stable = state.ledger.last_stable();
        Offsets { start, last_stable, high_watermark, synced_end: state.synced_end, end }
    }

    /// The start that a power cut would leave.
    pub fn synced_start(&self) -> i64 {
        self.lock().synced_start
    }

    pub fn size_bytes(&self) -> u64 {
        self.lock().ledger.size_bytes()
    }

    /// Appends all of `batches` or none. They must be whole and valid, and stamped with offsets
    /// from the end of the log on. A compacted leader may skip offsets and send empty batches, and
    /// the first batch of an empty log may hold its start.
    pub fn append(&self, batches: Bytes) -> Result<(), AppendError> {
        let is_small = batches.len() < SHARED_FROM_BYTES;
        let mut batches = if is_small { Bytes::copy_from_slice(&batches) } else { batches };
        let now_ms = self.0.hub.clock.now_ms();
        let mut state = self.lock();
        if state.ledger.phase != Phase::Live || state.hub().is_stopped() {
            return Err(AppendError::Unavailable);
        }
        let (mut expected, mut cost_bytes) = (state.ledger.end, 0);
        for batch in batch::batches(&batches) {
            let (header, bytes) = batch?;
            let (first, last) = (header.base_offset, header.last_offset());
            let holds_start =
                state.ledger.segments.is_empty() && cost_bytes == 0 && last >= expected;
            if (first < expected && !holds_start) || last < first {
                return Err(AppendError::Offset { expected, first, last });
            }
            expected = header.next_offset();
            cost_bytes += memory_cost_bytes(bytes);
        }
        state.hub().budget.charge(cost_bytes);
        while let Ok(header) = Header::parse(&batches) {
            let batch = batches.split_to(header.total_bytes);
            let (before, rolls) = state.ledger.segment_for(&header, now_ms, &state.options);
            let indexed = before.wants_index_entry(state.options.index_interval_bytes);
            state.outbox.batch_bytes += batch.len();
            let marker = header.is_control().then(|| Marker::read(&batch)).flatten();
            state.record(Change::Append { batch: batch.clone(), now_ms, rolls, indexed, marker });
            let abort = match state.outbox.steps.last() {
                Some((_, Step::Write(write))) => write.abort.as_deref().copied(),
                _ => None,
            };
            let (number, next_offset) = (state.last_number, header.next_offset());
            state.tail.push(Cached { number, batch, before, next_offset }, abort);
        }
        if state.outbox.batch_bytes >= state.hub().limits.bypass_bytes {
            state.hub().urgent.notify_one();
        }
        Ok(())
    }

    /// Records that `epoch` starts at the end of the log, even if nothing is ever written in it.
    pub fn begin_epoch(&self, epoch: i32) {
        let mut state = self.lock();
        if state.ledger.epochs.last().is_none_or(|last| last < epoch) {
            state.change(Change::BeginEpoch(epoch));
        }
    }

    pub fn last_epoch(&self) -> Option<i32> {
        self.lock().ledger.epochs.last()
    }

    /// The largest epoch not above `epoch`, and the offset where it ends. As in Kafka, an epoch
    /// before all known ones ends where the first starts, and one after all of them gives `None`.
    pub fn end_of_epoch(&self, epoch: i32) -> Option<(i32, i64)> {
        let state = self.lock();
        state.ledger.epochs.end_of(epoch, state.ledger.end)
    }

    pub fn epoch_at(&self, offset: i64) -> Option<i32> {
        self.lock().ledger.epochs.at(offset)
    }

    /// Raises the high watermark, no further than the end. Only a cut lowers it. It is saved with
    /// later changes and checkpoints, so a crash may bring back an older one.
    pub fn set_high_watermark(&self, offset: i64) {
        self.lock().ledger.raise_high_watermark(offset);
    }

    /// Drops the records and epochs from `offset` on, which should be where a batch starts.
    /// Appends may follow at once.
    ///
    /// A cut into what has been compacted, or across transactions that were settled long ago,
    /// empties the log instead, to be copied again. Only an unclean election asks for one.
    pub fn truncate(&self, offset: i64) {
        let mut state = self.lock();
        if offset > state.ledger.end || !state.ledger.reaches(offset) {
            return;
        }
        let first_cut = state.tail.from(offset).next().map(|cached| cached.before);
        let offset = first_cut.map_or(offset, |before| before.end.min(offset));
        if offset < state.ledger.start {
            return state.cut(offset, Change::Reset(offset));
        }
        if !state.ledger.can_cut_at(offset) {
            let start = state.ledger.start;
            return state.cut(start, Change::Reset(start));
        }
        let straddled = state.ledger.segment_from(offset).filter(|last| last.base < offset);
        let kept = straddled.map(|last| {
            first_cut.filter(|before| before.base == last.base).unwrap_or(*last).ending_at(offset)
        });
        state.cut(offset, Change::Truncate { offset, kept });
    }

    /// Empties the log, forgets its epochs and producers, and starts it again at `start_offset`.
    pub fn reset(&self, start_offset: i64) {
        let mut state = self.lock();
        let good_up_to = state.ledger.start.min(start_offset);
        state.cut(good_up_to, Change::Reset(start_offset));
    }

    /// Gives up the records below `offset`, or below the high watermark if that is less.
    pub fn advance_start(&self, offset: i64) {
        self.lock().advance(offset);
    }

    /// Deletes the oldest segments that are below the high watermark and past either limit.
    pub fn apply_retention(&self, now_ms: i64) {
        let mut state = self.lock();
        let start = state.ledger.retained_start(now_ms, &state.options);
        state.advance(start);
    }

    /// Stops compaction from dropping tombstones and markers at `offset` or later, which a replica
    /// has yet to copy. Returns the offset below which some may be gone already.
    pub fn keep_deletions_from(&self, offset: i64) -> i64 {
        let mut state = self.lock();
        state.deletions_kept_from = offset;
        state.ledger.compaction.purged_to
    }

    /// Locks the log wherever it lives now.
    fn lock(&self) -> Locked<'_> {
        let mut locked = self.lock_own();
        while let Some(successor) = locked.log.0.successor.get() {
            drop(locked);
            locked = successor.lock_own();
        }
        locked
    }

    /// Locks the log as its own store knows it, even if it has moved on.
    fn lock_own(&self) -> Locked<'_> {
        Locked { log: self, state: self.0.state.lock() }
    }
}

impl<'a> Locked<'a> {
    fn hub(&self) -> &'a Arc<Hub> {
        &self.log.0.hub
    }

    fn advance(&mut self, offset: i64) {
        let offset = offset.min(self.ledger.high_watermark);
        if offset > self.ledger.start {
            self.change(Change::AdvanceStart(offset));
            self.tail.drop_below(offset);
            self.forget_removed_flaws();
        }
    }

    fn cut(&mut self, good_up_to: i64, change: Change) {
        if self.ledger.phase != Phase::Live {
            return;
        }
        let is_reset = matches!(change, Change::Reset(_));
        self.tail.drop_from(if is_reset { i64::MIN } else { good_up_to });
        self.record(change);
        self.forget_removed_flaws();
        let state = &mut *self.state;
        state.synced_end = state.synced_end.min(good_up_to);
        state.copied_cut = state.copied_cut.map(|lowest| lowest.min(good_up_to));
        state.pass.take_if(|pass| good_up_to < pass.end);
        state.cuts.push((state.last_number, good_up_to));
        state.generation += 1;
    }

    fn change(&mut self, change: Change) {
        if self.ledger.phase == Phase::Live {
            self.record(change);
        }
    }

    fn record(&mut self, change: Change) {
        let State { ledger, outbox, last_number, .. } = &mut *self.state;
        *last_number += 1;
        let (serial, high_watermark) = (self.log.0.serial, ledger.high_watermark);
        let entry = Entry { serial, high_watermark, change };
        ledger.apply(&entry, |step| outbox.steps.push((*last_number, step)));
        outbox.entries.push(entry);
        if outbox.entries.len() == 1 {
            self.hub().list_changed(self.log.clone());
        }
    }

    /// What it gives resolves once every change so far is committed and in the files, and fails if
    /// the store stops first.
    fn flush(&mut self) -> oneshot::Receiver<()> {
        let (flushed, is_flushed) = oneshot::channel();
        if self.ledger.phase != Phase::Absent && !self.hub().is_stopped() {
            self.record(Change::Flush);
            let number = self.last_number;
            self.flushes.push((number, flushed));
        }
        is_flushed
    }
}

impl Deref for Locked<'_> {
    type Target = State;

    fn deref(&self) -> &State {
        &self.state
    }
}

impl DerefMut for Locked<'_> {
    fn deref_mut(&mut self) -> &mut State {
        &mut self.state
    }
}

/// What a batch takes from the budget, with the bookkeeping that is most of a small one's cost.
pub(crate) fn memory_cost_bytes(batch: &[u8]) -> u64 {
    (batch.len() + size_of::<Cached>() + size_of::<(u64, Step)>()) as u64
}
