//! How far one replica has got, and how long it has been behind.

use std::time::Duration;

use klamm_protocol::NodeId;

use crate::Time;

/// A replica that has data to sync and syncs none of it for this long is holding everyone up.
pub const STALL_LIMIT: Duration = Duration::from_secs(3);

#[derive(Clone, Debug)]
pub(crate) struct Progress {
    pub node: NodeId,
    /// The process that `synced_end` speaks for, once one has asked to follow in this epoch.
    pub broker_epoch: Option<i64>,
    pub connection: u64,
    pub synced_end: Option<i64>,
    moved_at: Time,
    /// The last moment whose whole log this replica is known to hold.
    current_as_of: Time,
    /// Reaching this offset shows the replica to be current as of this time.
    milestone: (i64, Time),
}

impl Progress {
    pub fn unknown(node: NodeId, now: Time, log_end: i64) -> Self {
        Self {
            node,
            broker_epoch: None,
            connection: 0,
            synced_end: None,
            moved_at: now,
            current_as_of: now,
            milestone: (log_end, now),
        }
    }

    pub fn holds(&self, offset: i64) -> bool {
        self.synced_end.is_some_and(|synced_end| synced_end >= offset)
    }

    /// Counts being behind from `now`.
    pub fn restart_clocks(&mut self, now: Time, log_end: i64) {
        (self.moved_at, self.current_as_of, self.milestone) = (now, now, (log_end, now));
    }

    pub fn advance(&mut self, now: Time, synced_end: i64, log_end: i64) {
        if self.holds(synced_end) {
            return;
        }
        self.synced_end = Some(synced_end);
        self.moved_at = now;
        if synced_end >= self.milestone.0 {
            self.current_as_of = self.milestone.1;
            self.milestone = (log_end, now);
        }
    }

    pub fn is_stalled(&self, now: Time, log_end: i64) -> bool {
        !self.holds(log_end) && now.saturating_sub(self.moved_at) > STALL_LIMIT
    }

    pub fn lags_beyond(&self, limit: Duration, now: Time, log_end: i64) -> bool {
        !self.holds(log_end) && now.saturating_sub(self.current_as_of) > limit
    }
}
