//! A partition's follower, for the length of one leader epoch.

use klamm_protocol::batch::{self, BatchError};

use crate::{Divergence, History};

/// What a follower must do to its log before it asks again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Repair {
    Truncate(i64),
    /// Empty the log, and continue from this offset.
    Restart(i64),
    /// Keep the log as it is and stop following: the leader lacks committed records from here on.
    Halt(i64),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StreamError {
    #[error(transparent)]
    Batch(#[from] BatchError),
    #[error("a batch at offset {offset} of epoch {epoch} does not continue the log")]
    OutOfPlace { offset: i64, epoch: i32 },
}

#[derive(Debug)]
pub struct Follower {
    leader_epoch: i32,
    last_unclean_epoch: Option<i32>,
    /// Only ever heard after the leader has agreed with our log.
    leader_high_watermark: Option<i64>,
    is_halted: bool,
}

impl Follower {
    pub fn new(leader_epoch: i32, last_unclean_epoch: Option<i32>) -> Self {
        Self { leader_epoch, last_unclean_epoch, leader_high_watermark: None, is_halted: false }
    }

    pub fn leader_epoch(&self) -> i32 {
        self.leader_epoch
    }

    pub fn is_halted(&self) -> bool {
        self.is_halted
    }

    pub fn on_diverged(&mut self, divergence: Divergence, log: &impl History) -> Repair {
        let (repair, kept_below) = match divergence {
            Divergence::Disjoint { start } => (Repair::Restart(start), start),
            // Only a replica that lacks committed records can be this far behind.
            Divergence::Outdated { start } => return Repair::Restart(start),
            Divergence::After { epoch, end } => {
                // With no epoch that old, all we hold was written after the logs parted.
                let our_end = log.end_of_epoch(epoch).map_or(log.start(), |(_, end)| end);
                let cut = end.min(our_end);
                (if cut < log.start() { Repair::Restart(cut) } else { Repair::Truncate(cut) }, cut)
            }
        };
        let loses_committed = log.position().last_epoch.is_some_and(|last_epoch| {
            kept_below < log.high_watermark() && self.last_unclean_epoch <= Some(last_epoch)
        });
        self.is_halted |= loses_committed;
        if self.is_halted { Repair::Halt(kept_below) } else { repair }
    }

    /// Checks that `batches` are sound and continue `log`, before the caller appends them.
    pub fn on_records(
        &mut self,
        batches: &[u8],
        leader_high_watermark: i64,
        log: &impl History,
    ) -> Result<(), StreamError> {
        let position = log.position();
        let (mut next_offset, mut least_epoch) = (position.end, position.last_epoch.unwrap_or(0));
        for found in batch::batches(batches) {
            let (header, bytes) = found?;
            batch::check_crc(bytes)?;
            let (offset, epoch) = (header.base_offset, header.leader_epoch);
            // Compaction leaves gaps, and DeleteRecords may start a log inside a batch.
            let may_straddle = position.end == log.start() && next_offset == position.end;
            let first_new = if may_straddle { header.last_offset() } else { offset };
            if first_new < next_offset
                || header.last_offset_delta < 0
                || !(least_epoch..=self.leader_epoch).contains(&epoch)
            {
                return Err(StreamError::OutOfPlace { offset, epoch });
            }
            (next_offset, least_epoch) = (header.next_offset(), epoch);
        }
        self.leader_high_watermark = self.leader_high_watermark.max(Some(leader_high_watermark));
        Ok(())
    }

    /// How much of our synced log is known to be committed.
    pub fn committed(&self, synced_end: i64) -> Option<i64> {
        self.leader_high_watermark.map(|high_watermark| high_watermark.min(synced_end))
    }
}
