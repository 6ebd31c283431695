//! The moments at which a move between directories takes the logs' locks. The work, and the
//! reasons why it is safe, are in `moving`.

use std::io;
use std::sync::atomic::Ordering;

use bytes::Bytes;
use tokio::sync::oneshot;

use super::{Locked, Log, Outbox, State, memory_cost_bytes};
use crate::cleaner::interrupted;
use crate::ledger::{Change, Ledger, Phase, Step};

/// How much of a log its future has received.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Copied {
    pub bytes: u64,
    /// The end of the last segment that is there.
    pub end: i64,
}

/// A log at one moment.
pub(crate) struct Snapshot {
    pub ledger: Ledger,
    /// The lowest offset that the log was cut at since the last snapshot.
    pub cut: i64,
    /// Whether every later change is being held back.
    pub is_held: bool,
    /// Resolves once the files match the ledger.
    pub flushed: oneshot::Receiver<()>,
}

impl Log {
    /// Of a future log.
    pub fn copied(&self) -> Copied {
        self.lock_own().copied
    }

    pub(crate) fn set_copied(&self, copied: Copied) {
        self.lock_own().copied = copied;
    }

    /// The epoch, the end and the start, by which the newer of two copies is told; and its moves.
    pub(crate) fn progress(&self) -> ((Option<i32>, i64, i64), u32) {
        let ledger = &self.lock_own().ledger;
        ((ledger.epochs.last(), ledger.end, ledger.start), ledger.moves)
    }

    pub(crate) fn flush(&self) -> oneshot::Receiver<()> {
        self.lock_own().flush()
    }

    /// What it gives is closed once the log's retirement is committed, or never can be.
    pub(crate) fn abandoned(&self) -> oneshot::Receiver<()> {
        let ((sender, receiver), mut state) = (oneshot::channel(), self.lock_own());
        if !state.is_abandoned {
            state.flushes.push((u64::MAX, sender));
        }
        receiver
    }

    /// Stops compaction until `end_move`. `holds` is given the ledger and the lowest cut.
    pub(crate) fn snapshot(
        &self,
        holds: impl FnOnce(&Ledger, i64) -> bool,
    ) -> io::Result<Snapshot> {
        let mut state = self.lock_own();
        if let Some(cause) = state.flaws.values().next().map(|flaw| flaw.cause.clone()) {
            return Err(io::Error::new(io::ErrorKind::InvalidData, cause));
        }
        // It may still be waiting for the directory that it came from.
        if state.ledger.phase != Phase::Live || state.unheld.is_some() {
            return Err(interrupted("the log is not at rest"));
        }
        state.pass = None;
        let cut = state.copied_cut.replace(i64::MAX).unwrap_or(i64::MAX);
        let (flushed, is_held) = (state.flush(), holds(&state.ledger, cut));
        if is_held {
            state.unheld = Some(std::mem::take(&mut state.outbox));
        }
        Ok(Snapshot { ledger: state.ledger.clone(), cut, is_held, flushed })
    }

    /// Whether the log has been cut since its snapshot, or has lost the records below `offset`.
    pub(crate) fn has_changed_below(&self, offset: i64) -> bool {
        let state = self.lock_own();
        state.ledger.start >= offset || state.copied_cut.is_some_and(|cut| cut < offset)
    }

    /// Lets held changes go on, here after all.
    pub(crate) fn release(&self) {
        let mut state = self.lock_own();
        // Otherwise it is the move that brought the log here that holds them.
        if state.copied_cut.is_some() {
            state.release();
        }
    }

    pub(crate) fn end_move(&self) {
        self.release();
        self.lock_own().copied_cut = None;
    }

    /// Makes a future log the copy that `ledger` describes. What it gives resolves once that is
    /// durable.
    pub(crate) fn arrive(&self, mut ledger: Ledger) -> oneshot::Receiver<()> {
        ledger.moves = ledger.moves.wrapping_add(1);
        let mut rest = Bytes::from(postcard::to_stdvec(&ledger).expect("a ledger is plain data"));
        let mut state = self.lock_own();
        while state.ledger.phase == Phase::Future {
            let part = rest.split_to(rest.len().min(state.hub().limits.bypass_bytes));
            state.record(Change::Arrive { part, is_last: rest.is_empty() });
        }
        state.flush()
    }

    /// Sends this held log's users on to its copy, with the changes that were held. Those stay
    /// held until this log's retirement, which must follow, is committed.
    pub(crate) fn hand_over_to(&self, copy: &Self) {
        let (mut old, mut new) = (self.lock_own(), copy.lock_own());
        let held_after = old.last_number - old.outbox.entries.len() as u64;
        let (arrived_at, moves) = (new.last_number, new.ledger.moves);
        std::mem::swap::<State>(&mut old, &mut new);
        old.last_number = held_after;

        let renumber = |number: u64| number - held_after + arrived_at;
        let state = &mut *new;
        state.last_number = renumber(state.last_number);
        state.tail.evict(held_after);
        state.tail.renumber(renumber);
        state.cuts.iter_mut().for_each(|(number, _)| *number = renumber(*number));
        state.outbox.entries.iter_mut().for_each(|entry| entry.serial = copy.0.serial);
        let mut cost_bytes = 0;
        for (number, step) in &mut state.outbox.steps {
            *number = renumber(*number);
            if let Step::Write(write) = step {
                cost_bytes += memory_cost_bytes(&write.batch);
            }
        }
        (state.ledger.moves, state.copied_cut) = (moves, None);
        state.generation += 1;
        copy.0.hub.budget.charge(cost_bytes);
        self.0.hub.budget.release(cost_bytes);
        copy.0.is_future.store(false, Ordering::SeqCst);
        self.0.successor.get_or_init(|| copy.clone());
    }

    /// Resumes a handover that a crash cut short, before anything uses either log. This one's
    /// retirement must follow.
    pub(crate) fn resume_handover_to(&self, copy: &Self) {
        copy.lock_own().unheld = Some(Outbox::default());
        self.0.successor.get_or_init(|| copy.clone());
    }

    /// This log's directory will never bring it back.
    pub(super) fn release_successor(&self) {
        if let Some(successor) = self.0.successor.get() {
            let mut state = successor.lock_own();
            // Otherwise it has been released already, and is held again for a move of its own.
            if state.copied_cut.is_none() {
                state.release();
            }
        }
    }
}

impl Locked<'_> {
    pub(super) fn release(&mut self) {
        let Some(Outbox { mut entries, mut steps, batch_bytes }) = self.unheld.take() else {
            return;
        };
        entries.append(&mut self.outbox.entries);
        steps.append(&mut self.outbox.steps);
        let batch_bytes = batch_bytes + self.outbox.batch_bytes;
        self.outbox = Outbox { entries, steps, batch_bytes };
        self.hub().list_changed(self.log.clone());
        self.hub().urgent.notify_one();
    }
}
