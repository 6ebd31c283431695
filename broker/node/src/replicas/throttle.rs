//! Holding back the partitions that a follower is copying under a throttle, while the rest of its
//! stream flows. `Image::throttled` says which they are.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;
use std::time::Duration;

use klamm_metadata::{Image, Rates};
use klamm_protocol::{NodeId, PartitionId};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

/// Sending may run this far ahead of its rate, so that timers need not be exact.
const BURST: Duration = Duration::from_millis(100);

/// What has been sent and not yet paid for in time. It is kept in bytes, so that a new rate applies
/// to it at once.
#[derive(Default)]
pub(super) struct Debt {
    bytes: f64,
    as_of: Option<Instant>,
}

impl Debt {
    /// Adds `bytes`, and gives the time until more may be sent.
    fn charge(&mut self, now: Instant, rate: u64, bytes: usize) -> Duration {
        let elapsed = self.as_of.replace(now).map_or(Duration::ZERO, |as_of| now - as_of);
        self.bytes = (self.bytes - elapsed.as_secs_f64() * rate as f64).max(0.0) + bytes as f64;
        Duration::from_secs_f64(self.bytes / rate as f64).saturating_sub(BURST)
    }
}

/// The throttle on one follower's stream.
pub(super) struct Throttle<'a> {
    leader: NodeId,
    follower: NodeId,
    images: watch::Receiver<Arc<Image>>,
    rates: BTreeMap<PartitionId, Rates>,
    waiting: BTreeSet<PartitionId>,
    released: Vec<PartitionId>,
    /// Partitions take turns in order, and this one had the last.
    last: Option<PartitionId>,
    /// Shared with this broker's other streams.
    leader_debt: &'a Mutex<Debt>,
    follower_debt: Debt,
}

impl<'a> Throttle<'a> {
    pub fn new(
        (leader, follower): (NodeId, NodeId),
        mut images: watch::Receiver<Arc<Image>>,
        leader_debt: &'a Mutex<Debt>,
    ) -> Self {
        images.mark_changed();
        let (rates, waiting, released, last, follower_debt) = Default::default();
        Self {
            leader,
            follower,
            images,
            rates,
            waiting,
            released,
            last,
            leader_debt,
            follower_debt,
        }
    }

    /// Whether the partition has to wait for `next_turn`.
    pub fn holds(&mut self, id: PartitionId) -> bool {
        if self.images.has_changed().unwrap_or(false) {
            self.read_image();
        }
        let is_throttled = self.rates.contains_key(&id);
        if is_throttled {
            self.waiting.insert(id);
        }
        is_throttled
    }

    pub fn is_holding(&self) -> bool {
        !self.waiting.is_empty() || !self.released.is_empty()
    }

    /// A partition that may now be sent, and about how much of it. Safe to cancel.
    pub async fn next_turn(&mut self) -> (PartitionId, usize) {
        loop {
            if let Some(id) = self.released.pop() {
                return (id, usize::MAX);
            }
            let Some(id) = self.next_in_line() else { return std::future::pending().await };
            let delay = self.charge(id, 0);
            if delay.is_zero() {
                self.waiting.remove(&id);
                self.last = Some(id);
                let Rates { leader, follower } = self.rates[&id];
                let rate = leader.into_iter().chain(follower).min().unwrap_or(u64::MAX);
                return (id, (rate as f64 * BURST.as_secs_f64()) as usize);
            }
            tokio::select! {
                biased;
                Ok(()) = self.images.changed() => self.read_image(),
                () = sleep(delay) => {}
            }
        }
    }

    /// Counts what was sent in a turn, and gives the time until the partition's next.
    pub fn charge(&mut self, id: PartitionId, bytes: usize) -> Duration {
        let (rates, now) = (self.rates.get(&id).copied().unwrap_or_default(), Instant::now());
        let leader = rates.leader.map(|rate| self.leader_debt.lock().charge(now, rate, bytes));
        let follower = rates.follower.map(|rate| self.follower_debt.charge(now, rate, bytes));
        leader.max(follower).unwrap_or_default()
    }

    fn read_image(&mut self) {
        let image = self.images.borrow_and_update().clone();
        self.rates = image.throttled(self.leader, self.follower);
        // One that is no longer throttled may be in sync by now, and must not wait behind others.
        let released = self.waiting.iter().filter(|id| !self.rates.contains_key(id));
        self.released.extend(released);
        self.waiting.retain(|id| self.rates.contains_key(id));
    }

    fn next_in_line(&self) -> Option<PartitionId> {
        let after_last = self.last.map_or(Unbounded, Excluded);
        self.waiting.range((after_last, Unbounded)).next().or(self.waiting.first()).copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_debt_is_paid_at_the_present_rate_and_idleness_earns_no_credit() {
        let (mut debt, start, second) = (Debt::default(), Instant::now(), Duration::from_secs(1));
        assert_eq!(debt.charge(start, 100, 400), 4 * second - BURST);
        assert_eq!(debt.charge(start + second, 100, 0), 3 * second - BURST);
        assert_eq!(debt.charge(start + second, 300, 0), second - BURST);
        assert_eq!(debt.charge(start + 60 * second, 300, 600), 2 * second - BURST);
    }
}
