//! A partition's leader, for the length of one leader epoch.

use std::time::Duration;

use klamm_protocol::NodeId;

use crate::Time;
use crate::progress::{Progress, STALL_LIMIT};

/// A refused proposal would otherwise be made again on every acknowledgement.
const PROPOSAL_BACKOFF: Duration = Duration::from_millis(100);

/// What the controller has committed for the partition.
#[derive(Clone, Debug)]
pub struct Assignment {
    pub replicas: Vec<NodeId>,
    pub isr: Vec<NodeId>,
    pub partition_epoch: i32,
    pub min_isr: usize,
}

/// What the leader asks of the controller.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Proposal {
    /// Set the ISR, if the partition is still at this epoch. Each member comes with the broker
    /// epoch under which it followed, if it has.
    Isr { partition_epoch: i32, isr: Vec<(NodeId, Option<i64>)> },
    /// Choose another leader: this one cannot get writes acknowledged.
    Resign,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("the node holds no replica of the partition")]
    NotAReplica,
    #[error("the node is already following from a later process or connection")]
    Superseded,
    #[error("the node claims offsets that the leader never wrote")]
    PastTheEnd,
}

#[derive(Debug)]
pub struct Leader {
    us: NodeId,
    epoch: i32,
    epoch_start: i64,
    assignment: Assignment,
    /// The ISR we have asked for, until the answer comes.
    proposed: Option<Vec<NodeId>>,
    quiet_until: Time,
    unreached_since: Option<Time>,
    /// When a write was first refused for lack of space, if none has been stored since.
    full_since: Option<Time>,
    log_end: i64,
    high_watermark: i64,
    /// One for each replica, ours included: we too count only what we have synced.
    replicas: Vec<Progress>,
}

impl Leader {
    pub fn new(
        now: Time,
        us: NodeId,
        epoch: i32,
        assignment: Assignment,
        log_end: i64,
        high_watermark: i64,
    ) -> Self {
        let mut leader = Self {
            us,
            epoch,
            epoch_start: log_end,
            assignment: assignment.clone(),
            proposed: None,
            quiet_until: now,
            unreached_since: None,
            full_since: None,
            log_end,
            high_watermark,
            replicas: Vec::new(),
        };
        leader.on_assignment(now, assignment);
        leader
    }

    pub fn epoch(&self) -> i32 {
        self.epoch
    }

    pub fn epoch_start(&self) -> i64 {
        self.epoch_start
    }

    pub fn high_watermark(&self) -> i64 {
        self.high_watermark
    }

    pub fn assignment(&self) -> &Assignment {
        &self.assignment
    }

    /// Until then, an earlier leader may have shown a higher high watermark than ours.
    pub fn has_caught_up_with_predecessor(&self) -> bool {
        self.high_watermark >= self.epoch_start
    }

    pub fn has_min_isr(&self) -> bool {
        self.assignment.isr.len() >= self.min_isr()
    }

    /// The controller committed a change within this leader epoch.
    pub fn on_assignment(&mut self, now: Time, assignment: Assignment) {
        self.replicas.retain(|replica| assignment.replicas.contains(&replica.node));
        for &node in &assignment.replicas {
            if self.progress(node).is_none() {
                self.replicas.push(Progress::unknown(node, now, self.log_end));
            }
        }
        self.assignment = assignment;
        self.advance_high_watermark();
    }

    pub fn on_append(&mut self, now: Time, log_end: i64) {
        for replica in self.replicas.iter_mut().filter(|replica| replica.holds(self.log_end)) {
            replica.restart_clocks(now, log_end);
        }
        (self.log_end, self.full_since) = (log_end, None);
    }

    /// A follower whose log is a prefix of ours starts a stream.
    pub fn on_follow(
        &mut self,
        node: NodeId,
        broker_epoch: i64,
        connection: u64,
    ) -> Result<(), Refusal> {
        let us = self.us;
        let follower = self.progress(node).filter(|_| node != us).ok_or(Refusal::NotAReplica)?;
        if (follower.broker_epoch, follower.connection) > (Some(broker_epoch), connection) {
            return Err(Refusal::Superseded);
        }
        follower.connection = connection;
        if follower.broker_epoch != Some(broker_epoch) {
            // What an earlier process synced may be gone with its disk.
            (follower.broker_epoch, follower.synced_end) = (Some(broker_epoch), None);
        }
        Ok(())
    }

    /// A replica, perhaps ours, has synced everything before `synced_end`.
    pub fn on_synced(&mut self, now: Time, node: NodeId, synced_end: i64) -> Result<(), Refusal> {
        let log_end = self.log_end;
        if synced_end > log_end {
            return Err(Refusal::PastTheEnd);
        }
        self.progress(node).ok_or(Refusal::NotAReplica)?.advance(now, synced_end, log_end);
        self.advance_high_watermark();
        Ok(())
    }

    fn advance_high_watermark(&mut self) {
        // Replicas outside the ISR stay electable on the promise that it does not move now.
        if !self.has_min_isr() {
            return;
        }
        // Count proposed joiners: the controller may already consider them electable.
        let counted = self.replicas.iter().filter(|replica| {
            self.is_in_sync(replica.node)
                || self.proposed.as_ref().is_some_and(|isr| isr.contains(&replica.node))
        });
        if let Some(Some(held_by_all)) = counted.map(|replica| replica.synced_end).min() {
            assert!(held_by_all <= self.log_end, "replicated past our own log");
            self.high_watermark = self.high_watermark.max(held_by_all);
        }
    }

    /// Asks to add the followers that have caught up. `may_join` says whether a broker, in a
    /// broker epoch, is registered and neither fenced nor stopping.
    pub fn propose_joiners(
        &mut self,
        now: Time,
        may_join: impl Fn(NodeId, i64) -> bool,
    ) -> Option<Proposal> {
        if !self.may_propose(now) {
            return None;
        }
        let needed = self.high_watermark.max(self.epoch_start);
        let mut isr = self.assignment.isr.clone();
        for replica in &mut self.replicas {
            if !isr.contains(&replica.node)
                && replica.holds(needed)
                && !replica.is_stalled(now, self.log_end)
                && replica.broker_epoch.is_some_and(|epoch| may_join(replica.node, epoch))
            {
                replica.restart_clocks(now, self.log_end);
                isr.push(replica.node);
            }
        }
        (isr.len() > self.assignment.isr.len()).then(|| self.propose(isr))
    }

    /// Asks to drop the followers that hold writes up, or to be replaced if the fault is ours.
    /// `is_unreached` says that another replica's broker is live, and none has a stream from us.
    pub fn propose_leavers(
        &mut self,
        now: Time,
        lag_limit: Duration,
        is_unreached: bool,
    ) -> Option<Proposal> {
        self.unreached_since = is_unreached.then(|| self.unreached_since.unwrap_or(now));
        if !self.may_propose(now) {
            return None;
        }
        let (mut stalled, mut lagging) = (Vec::new(), Vec::new());
        for replica in self.replicas.iter().filter(|replica| self.is_in_sync(replica.node)) {
            if replica.is_stalled(now, self.log_end) {
                stalled.push(replica.node);
            }
            if replica.node != self.us && replica.lags_beyond(lag_limit, now, self.log_end) {
                lagging.push(replica.node);
            }
        }
        let without = |nodes: &[NodeId]| -> Vec<NodeId> {
            self.assignment.isr.iter().copied().filter(|node| !nodes.contains(node)).collect()
        };
        let is_cut_off = self.unreached_since.is_some_and(|since| now - since > STALL_LIMIT);
        let (moving, current) = (without(&stalled), without(&lagging));

        if !stalled.is_empty() && moving.contains(&self.us) && moving.len() >= self.min_isr() {
            Some(self.propose(moving))
        } else if !lagging.is_empty() {
            Some(self.propose(current))
        } else if stalled.contains(&self.us) || (is_cut_off && moving.len() < self.min_isr()) {
            self.quiet_until = now + STALL_LIMIT;
            Some(Proposal::Resign)
        } else {
            None
        }
    }

    /// A write was refused because our disk is full. If that lasts, asks to be replaced, but only
    /// by replicas that could take the write: disks often fill together.
    pub fn on_full(&mut self, now: Time, has_room: impl Fn(NodeId) -> bool) -> Option<Proposal> {
        let has_lasted = now - *self.full_since.get_or_insert(now) > STALL_LIMIT;
        let mut others = self.assignment.isr.iter().copied().filter(|node| *node != self.us);
        let others_suffice = others.clone().count() >= self.min_isr() && others.all(has_room);
        (has_lasted && others_suffice && self.may_propose(now)).then(|| {
            self.quiet_until = now + STALL_LIMIT;
            Proposal::Resign
        })
    }

    /// Whether writes are waiting for a replica that only the controller can remove.
    pub fn is_held_up(&self, now: Time) -> bool {
        (self.replicas.iter())
            .any(|replica| self.is_in_sync(replica.node) && replica.is_stalled(now, self.log_end))
    }

    /// The controller has decided on our ISR, and `on_assignment` has been told the outcome.
    pub fn on_answer(&mut self, now: Time, accepted: bool) {
        self.proposed = None;
        if !accepted {
            self.quiet_until = now + PROPOSAL_BACKOFF;
        }
        self.advance_high_watermark();
    }

    /// Whether time alone can change nothing, so that the partition needs no timer.
    pub fn is_at_rest(&self) -> bool {
        self.has_min_isr()
            && self.replicas.iter().all(|replica| {
                let is_in_sync = self.is_in_sync(replica.node);
                // An outsider that has caught up is waiting to join.
                is_in_sync == replica.holds(self.log_end)
            })
    }

    /// The in-sync follower among `nearby` that is furthest on, if it has reached `offset` and we
    /// are not nearby ourselves.
    pub fn nearest_holding(&self, nearby: &[NodeId], offset: i64) -> Option<NodeId> {
        let candidates = self.replicas.iter().filter(|replica| {
            nearby.contains(&replica.node) && self.is_in_sync(replica.node) && replica.holds(offset)
        });
        let furthest = candidates.max_by_key(|replica| replica.synced_end);
        furthest.map(|replica| replica.node).filter(|_| !nearby.contains(&self.us))
    }

    pub fn is_in_sync(&self, node: NodeId) -> bool {
        self.assignment.isr.contains(&node)
    }

    fn may_propose(&self, now: Time) -> bool {
        self.proposed.is_none() && now >= self.quiet_until
    }

    fn propose(&mut self, isr: Vec<NodeId>) -> Proposal {
        let members = self.replicas.iter().filter(|replica| isr.contains(&replica.node));
        let members = members.map(|replica| (replica.node, replica.broker_epoch)).collect();
        self.proposed = Some(isr);
        Proposal::Isr { partition_epoch: self.assignment.partition_epoch, isr: members }
    }

    fn min_isr(&self) -> usize {
        self.assignment.min_isr.min(self.assignment.replicas.len())
    }

    fn progress(&mut self, node: NodeId) -> Option<&mut Progress> {
        self.replicas.iter_mut().find(|replica| replica.node == node)
    }
}
