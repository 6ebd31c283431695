//! One partition's log, as its users see it: every change takes effect in memory at once, and is
//! left in an outbox for the driver to make durable.

mod read;
mod search;
mod tail;

use std::sync::Arc;

use bytes::Bytes;
use klamm_protocol::PartitionId;
use klamm_protocol::batch::{self, BatchError, Header};
use parking_lot::{Mutex, MutexGuard};
pub use read::{DiskRead, OutOfRange, Read, Records};
pub use search::Stamped;
use tail::{Cached, Tail};

use crate::LogOptions;
use crate::hub::Hub;
use crate::ledger::{Change, Entry, Fate, Ledger, Phase, Segment, Sequence, SequenceError, Step};

/// Smaller appends are copied, so that they do not keep a large network buffer alive.
const SHARED_FROM_BYTES: usize = 64 * 1024;
const OUTBOX_CAPACITY: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Offsets {
    pub start: i64,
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
    synced_end: i64,
    /// Changes are numbered from 1 in each process.
    last_number: u64,
    /// For each uncommitted cut, its number and the offset that it left the log good up to.
    cuts: Vec<(u64, i64)>,
    /// Counts the changes that let files be cut or overwritten, so that a slow reader can notice one.
    generation: u64,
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
        Offsets { start, high_watermark, synced_end: state.synced_end, end }
    }

    pub fn size_bytes(&self) -> u64 {
        self.lock().ledger.size_bytes()
    }

    /// Applies Kafka's idempotence rules to a batch that a producer wants to append.
    pub fn check_sequence(&self, header: &Header) -> Result<Sequence, SequenceError> {
        let state = self.lock();
        state.ledger.producers.check(header, state.ledger.end == 0)
    }

    /// As `check_sequence`, for a producer whose first batch is known to be outstanding.
    pub fn check_first_sequence(&self, header: &Header) -> Result<Sequence, SequenceError> {
        self.lock().ledger.producers.check(header, true)
    }

    /// Appends all of `batches` or none. They must be whole and valid, and stamped with offsets
    /// that continue from the end of the log.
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
            if first != expected || last < first {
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
            self.record(
                &mut state,
                Change::Append { batch: batch.clone(), now_ms, rolls, indexed },
            );
            let number = state.last_number;
            state.tail.push(Cached { number, batch, before, next_offset: header.next_offset() });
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

    /// Forgets the producers that have appended nothing for `ttl_ms`.
    pub fn expire_producers(&self, now_ms: i64, ttl_ms: i64) {
        let idle_since_ms = now_ms.saturating_sub(ttl_ms);
        let mut state = self.lock();
        if state.ledger.producers.any_idle_since(idle_since_ms) {
            self.change(&mut state, Change::ExpireProducers { idle_since_ms });
        }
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
                synced_end: ledger.end,
                ledger,
                options,
                tail: Tail::default(),
                last_number: 0,
                cuts: Vec::new(),
                generation: 0,
                outbox: Outbox::default(),
            }),
        }))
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

    /// The changes up to `number`, which leave the log ending at `end`, are durable. Returns
    /// whether that moved `synced_end`.
    pub(crate) fn on_committed(&self, number: u64, end: i64) -> bool {
        let mut state = self.lock();
        state.cuts.retain(|&(cut, _)| cut > number);
        let end = state.cuts.iter().fold(end, |end, &(_, good_up_to)| end.min(good_up_to));
        std::mem::replace(&mut state.synced_end, end) != end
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
