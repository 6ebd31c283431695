//! One partition's log, as its users see it: every change takes effect in memory at once, and is
//! left in an outbox for the driver to make durable.

mod aborted;
mod producing;
mod read;
mod search;
mod swapping;
mod tail;

use std::sync::Arc;

use bytes::Bytes;
use klamm_protocol::PartitionId;
use klamm_protocol::batch::{self, BatchError, Header, Marker};
use parking_lot::{Mutex, MutexGuard};
pub use read::{DiskRead, OutOfRange, Read, Records};
pub use search::Stamped;
pub(crate) use swapping::Pass;
use swapping::Running;
use tail::{Cached, Tail};

use crate::LogOptions;
use crate::hub::Hub;
use crate::ledger::{Change, Entry, Fate, Ledger, Phase, Segment, Step};

/// Smaller appends are copied, so that they do not keep a large network buffer alive.
const SHARED_FROM_BYTES: usize = 64 * 1024;
const OUTBOX_CAPACITY: usize = 8;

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
    state: Mutex<State>,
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
    outbox: Outbox,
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
        if state.ledger.phase != Phase::Live || self.0.hub.is_stopped() {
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
        self.0.hub.budget.charge(cost_bytes);
        while let Ok(header) = Header::parse(&batches) {
            let batch = batches.split_to(header.total_bytes);
            let (before, rolls) = state.ledger.segment_for(&header, now_ms, &state.options);
            let indexed = before.wants_index_entry(state.options.index_interval_bytes);
            state.outbox.batch_bytes += batch.len();
            let marker = header.is_control().then(|| Marker::read(&batch)).flatten();
            self.record(
                &mut state,
                Change::Append { batch: batch.clone(), now_ms, rolls, indexed, marker },
            );
            let abort = match state.outbox.steps.last() {
                Some((_, Step::Write(write))) => write.abort.as_deref().copied(),
                _ => None,
            };
            let (number, next_offset) = (state.last_number, header.next_offset());
            state.tail.push(Cached { number, batch, before, next_offset }, abort);
        }
        if state.outbox.batch_bytes >= self.0.hub.limits.bypass_bytes {
            self.0.hub.urgent.notify_one();
        }
        Ok(())
    }

    /// Records that `epoch` starts at the end of the log, even if nothing is ever written in it.
    pub fn begin_epoch(&self, epoch: i32) {
        let mut state = self.lock();
        if state.ledger.epochs.last().is_none_or(|last| last < epoch) {
            self.change(&mut state, Change::BeginEpoch(epoch));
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
            return self.cut(&mut state, offset, Change::Reset(offset));
        }
        if !state.ledger.can_cut_at(offset) {
            let start = state.ledger.start;
            return self.cut(&mut state, start, Change::Reset(start));
        }
        let straddled = state.ledger.segment_from(offset).filter(|last| last.base < offset);
        let kept = straddled.map(|last| {
            first_cut.filter(|before| before.base == last.base).unwrap_or(*last).ending_at(offset)
        });
        self.cut(&mut state, offset, Change::Truncate { offset, kept });
    }

    /// Empties the log, forgets its epochs and producers, and starts it again at `start_offset`.
    pub fn reset(&self, start_offset: i64) {
        let mut state = self.lock();
        let good_up_to = state.ledger.start.min(start_offset);
        self.cut(&mut state, good_up_to, Change::Reset(start_offset));
    }

    /// Gives up the records below `offset`, or below the high watermark if that is less.
    pub fn advance_start(&self, offset: i64) {
        self.advance(&mut self.lock(), offset);
    }

    /// Deletes the oldest segments that are below the high watermark and past either limit.
    pub fn apply_retention(&self, now_ms: i64) {
        let mut state = self.lock();
        let start = state.ledger.retained_start(now_ms, &state.options);
        self.advance(&mut state, start);
    }

    /// Stops compaction from dropping tombstones and markers at `offset` or later, which a replica
    /// has yet to copy. Returns the offset below which some may be gone already.
    pub fn keep_deletions_from(&self, offset: i64) -> i64 {
        let mut state = self.lock();
        state.deletions_kept_from = offset;
        state.ledger.compaction.purged_to
    }

    fn advance(&self, state: &mut State, offset: i64) {
        let offset = offset.min(state.ledger.high_watermark);
        if offset > state.ledger.start {
            self.change(state, Change::AdvanceStart(offset));
            state.tail.drop_below(offset);
        }
    }

    fn cut(&self, state: &mut State, good_up_to: i64, change: Change) {
        if state.ledger.phase != Phase::Live {
            return;
        }
        state.tail.drop_from(if matches!(change, Change::Reset(_)) {
            i64::MIN
        } else {
            good_up_to
        });
        self.record(state, change);
        state.synced_end = state.synced_end.min(good_up_to);
        state.pass.take_if(|pass| good_up_to < pass.end);
        state.cuts.push((state.last_number, good_up_to));
        state.generation += 1;
    }

    fn change(&self, state: &mut State, change: Change) {
        if state.ledger.phase == Phase::Live {
            self.record(state, change);
        }
    }

    fn record(&self, state: &mut State, change: Change) {
        let State { ledger, outbox, last_number, .. } = state;
        *last_number += 1;
        let entry = Entry { serial: self.0.serial, high_watermark: ledger.high_watermark, change };
        ledger.apply(&entry, |step| outbox.steps.push((*last_number, step)));
        outbox.entries.push(entry);
        if outbox.entries.len() == 1 {
            self.0.hub.list_changed(self.clone());
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.state.lock()
    }
}

/// What the store and the driver do with a log.
impl Log {
    pub(crate) fn new(hub: Arc<Hub>, serial: u64, ledger: &Ledger, options: LogOptions) -> Self {
        let is_damaged = matches!(ledger.phase, Phase::Damaged { .. });
        let ledger =
            if is_damaged { Ledger::new(ledger.id, &ledger.topic_name) } else { ledger.clone() };
        Self(Arc::new(Inner {
            hub,
            serial,
            id: ledger.id,
            topic_name: ledger.topic_name.clone(),
            folder: ledger.folder(),
            is_damaged,
            state: Mutex::new(State {
                synced_start: ledger.start,
                synced_end: ledger.end,
                deletions_kept_from: i64::MAX,
                ledger,
                options,
                tail: Tail::default(),
                last_number: 0,
                cuts: Vec::new(),
                generation: 0,
                pass: None,
                outbox: Outbox::default(),
            }),
        }))
    }

    pub(crate) fn hub(&self) -> &Hub {
        &self.0.hub
    }

    pub(crate) fn serial(&self) -> u64 {
        self.0.serial
    }

    pub(crate) fn folder(&self) -> &str {
        &self.0.folder
    }

    pub(crate) fn is_damaged(&self) -> bool {
        self.0.is_damaged
    }

    pub(crate) fn announce(&self) {
        let change = Change::Create { id: self.0.id, topic_name: self.0.topic_name.clone() };
        self.record(&mut self.lock(), change);
    }

    pub(crate) fn retire(&self, fate: Fate) {
        let mut state = self.lock();
        self.record(&mut state, Change::Retire(fate));
        state.tail = Tail::default();
        state.pass = None;
        state.generation += 1;
    }

    /// Trades the outbox for an empty one.
    pub(crate) fn take_outbox(&self, empty: &mut Outbox) {
        // Otherwise the room of one burst would stay with some log for good.
        empty.entries.shrink_to(OUTBOX_CAPACITY);
        empty.steps.shrink_to(OUTBOX_CAPACITY);
        empty.batch_bytes = 0;
        std::mem::swap(&mut self.lock().outbox, empty);
    }

    /// The changes up to `number`, which leave the log from `start` to `end`, are durable. Returns
    /// whether that moved `synced_start` or `synced_end`.
    pub(crate) fn on_committed(&self, number: u64, start: i64, end: i64) -> bool {
        let mut state = self.lock();
        state.cuts.retain(|&(cut, _)| cut > number);
        let end = state.cuts.iter().fold(end, |end, &(_, good_up_to)| end.min(good_up_to));
        let before = (state.synced_start, state.synced_end);
        (state.synced_start, state.synced_end) = (start, end);
        before != (start, end)
    }

    /// The true extent of a ragged segment has been read from its file.
    pub(crate) fn on_measured(&self, ragged: Segment, measured: Segment) {
        let mut state = self.lock();
        if state.ledger.segment_from(ragged.base) == Some(&ragged) {
            self.change(&mut state, Change::Resize(measured));
            state.generation += 1;
        }
    }

    /// Drops from memory the batches up to change `number`, which must be in their segments.
    pub(crate) fn evict(&self, number: u64) {
        self.lock().tail.evict(number);
    }

    /// The high watermark, if no change has been made since change `number`.
    pub(crate) fn high_watermark_after(&self, number: u64) -> Option<i64> {
        let state = self.lock();
        (state.last_number == number).then_some(state.ledger.high_watermark)
    }
}

/// What a batch takes from the budget, with the bookkeeping that is most of a small one's cost.
pub(crate) fn memory_cost_bytes(batch: &[u8]) -> u64 {
    (batch.len() + size_of::<Cached>() + size_of::<(u64, Step)>()) as u64
}
