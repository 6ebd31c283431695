//! Comparing two logs by their leader epochs.

use serde::{Deserialize, Serialize};

/// What replication needs to know of a log.
pub trait History {
    fn start(&self) -> i64;
    fn end(&self) -> i64;
    fn high_watermark(&self) -> i64;
    /// The leader epoch of the record at `offset`.
    fn epoch_at(&self, offset: i64) -> Option<i32>;
    /// The largest epoch not above `epoch`, and the offset at which it ends.
    fn end_of_epoch(&self, epoch: i32) -> Option<(i32, i64)>;

    fn position(&self) -> Position {
        let end = self.end();
        Position { end, last_epoch: (end > self.start()).then(|| self.epoch_at(end - 1)).flatten() }
    }
}

/// Where a log ends, which is enough to identify all of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub end: i64,
    /// The epoch of the last record. `None` if the log is empty.
    pub last_epoch: Option<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Divergence {
    /// The leader's nearest epoch ends here, and nothing of the follower's after it is valid.
    After { epoch: i32, end: i64 },
    /// The logs have nothing in common. The leader's starts here.
    Disjoint { start: i64 },
    /// Compaction has dropped tombstones or markers that the follower never saw, so what it holds
    /// may have been deleted. The leader's log starts here.
    Outdated { start: i64 },
}

/// `None` if the log at `theirs` is a prefix of `ours`, and can be continued from it.
pub fn compare(ours: &impl History, theirs: Position) -> Option<Divergence> {
    let disjoint = Some(Divergence::Disjoint { start: ours.start() });
    if theirs.end < ours.start() {
        return disjoint;
    }
    let Some(last_epoch) = theirs.last_epoch else {
        return disjoint.filter(|_| theirs.end > ours.end());
    };
    match ours.end_of_epoch(last_epoch) {
        Some((epoch, end)) if epoch == last_epoch && theirs.end <= end => None,
        Some((epoch, end)) if end > ours.start() => Some(Divergence::After { epoch, end }),
        // The logs may have parted before our start, where we no longer know the epochs.
        _ => disjoint,
    }
}
