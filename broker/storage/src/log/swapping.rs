//! The moments at which a compaction pass takes the log's lock. The work is in `cleaner`.

use std::io;
use std::time::Duration;

use tokio::time::timeout;

use super::{Locked, Log};
use crate::CompactionOptions;
use crate::cleaner::{Plan, interrupted};
use crate::ledger::{Change, Outcome, Phase, Segment, Swap};

const FLUSH_TIMEOUT: Duration = Duration::from_secs(60);

/// The number of the change that began a pass.
pub(crate) struct Pass(u64);

/// The one pass that may still swap. A cut below `end`, or another pass, ends it.
pub(super) struct Running {
    number: u64,
    pub end: i64,
}

impl Log {
    /// The share of the log that is new since it was last compacted, if a pass is due.
    pub fn compaction_due(&self, options: &CompactionOptions) -> Option<f64> {
        self.plan(&self.lock(), options).map(|plan| plan.dirty_ratio)
    }

    /// Returns once everything in the plan is committed and in the log's folder.
    pub(crate) async fn begin_pass(
        &self,
        options: &CompactionOptions,
    ) -> io::Result<Option<(Pass, Plan)>> {
        let (number, plan, is_flushed) = {
            let mut state = self.lock();
            let Some(plan) = self.plan(&state, options) else { return Ok(None) };
            let is_flushed = state.flush();
            let number = state.last_number;
            state.pass = Some(Running { number, end: plan.dirty.end });
            (number, plan, is_flushed)
        };
        timeout(FLUSH_TIMEOUT, is_flushed).await.map_err(interrupted)?.map_err(interrupted)?;
        Ok(Some((Pass(number), plan)))
    }

    pub(crate) fn check_pass(&self, pass: &Pass) -> io::Result<()> {
        self.check(&self.lock(), pass)
    }

    /// Readers find the new files at once. The old ones are removed when this is committed.
    pub(crate) fn swap(&self, pass: &Pass, sources: &[Segment], swap: Swap) -> io::Result<()> {
        let mut state = self.lock();
        self.check(&state, pass)?;
        if !state.ledger.segments_from(swap.offsets.0).take(sources.len()).eq(sources) {
            return Err(interrupted("its segments have changed"));
        }
        if swap.purged_to > state.deletions_kept_from.max(0) {
            return Err(interrupted("a replica needs the tombstones that it would drop"));
        }
        state.record(Change::Swap(swap));
        state.tail.drop_below(swap.offsets.1);
        state.generation += 1;
        Ok(())
    }

    pub(crate) fn end_pass(&self, pass: Pass, outcome: Outcome) -> io::Result<()> {
        let mut state = self.lock();
        self.check(&state, &pass)?;
        state.pass = None;
        state.record(Change::Cleaned(outcome));
        Ok(())
    }

    fn plan(&self, state: &Locked<'_>, options: &CompactionOptions) -> Option<Plan> {
        let is_left_alone = state.copied_cut.is_some() || !state.flaws.is_empty();
        if state.ledger.phase != Phase::Live || is_left_alone || state.hub().is_stopped() {
            return None;
        }
        let now_ms = self.hub().clock.now_ms();
        Plan::new(&state.ledger, state.options, options, state.deletions_kept_from, now_ms)
    }

    fn check(&self, state: &Locked<'_>, pass: &Pass) -> io::Result<()> {
        let is_current = state.pass.as_ref().is_some_and(|running| running.number == pass.0);
        if is_current && !self.hub().is_stopped() {
            Ok(())
        } else {
            Err(interrupted("the log was cut, moved, deleted or closed"))
        }
    }
}
