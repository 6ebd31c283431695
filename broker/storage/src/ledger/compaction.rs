//! What compaction has done to a log.

use klamm_protocol::batch::Header;
use serde::{Deserialize, Serialize};

use super::Segment;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Compaction {
    /// Records were dropped in favour of others below this, so a cut must not remove those.
    pub relied_to: i64,
    /// Tombstones or markers below this may be missing.
    pub purged_to: i64,
    pub last_pass: Outcome,
}

/// What a whole pass leaves for the next.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Outcome {
    /// No key has two records below this.
    pub dirty_from: i64,
    /// When the last of the tombstones and markers that wait only for time may go.
    pub horizon_ms: Option<i64>,
    /// The first of those that wait for a replica.
    pub held_from: Option<i64>,
}

/// Replaces whole segments with one whose files are already synced, or with none.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Swap {
    /// The base of the first segment, and the end of the last.
    pub offsets: (i64, i64),
    pub cleaned: Option<Segment>,
    pub relied_to: i64,
    pub purged_to: i64,
}

impl Compaction {
    /// What is missing from a leader's batches was compacted there, and may have been tombstones.
    pub fn on_append(&mut self, header: &Header, log_end: i64) {
        // Up to the end of this batch, because its epoch may have begun in the gap before it.
        if header.record_count <= header.last_offset_delta || header.base_offset > log_end {
            self.purged_to = header.next_offset();
        }
        self.relied_to = self.relied_to.max(self.purged_to);
    }

    pub fn on_swap(&mut self, swap: &Swap) {
        self.relied_to = self.relied_to.max(swap.relied_to);
        self.purged_to = self.purged_to.max(swap.purged_to);
    }
}
