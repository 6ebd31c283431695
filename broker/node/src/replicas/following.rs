//! A partition's follower at work: repairing its log, appending, and reporting what is synced.

use bytes::Bytes;
use klamm_protocol::batch::Header;
use klamm_protocol::{NodeId, PartitionId};
use klamm_replication::messages::{Subscription, Term, ToLeader};
use klamm_replication::{Divergence, Follower, History, Repair, StreamError};
use klamm_storage::{AppendError, Offsets};
use tokio::sync::mpsc;

use super::partition::{Epochs, Partition, Role};
use super::readers::Readers;

/// The sending half of the stream to one leader. It outlasts connections.
pub(super) type Upstream = mpsc::UnboundedSender<Errand>;

/// The message itself is made when it is sent, so that it is never out of date.
pub(super) enum Errand {
    Subscribe(PartitionId),
    Acknowledge(PartitionId),
    Complain(Term),
    Pause(Term),
}

pub(super) struct Following {
    leader: NodeId,
    follower: Follower,
    stream: Upstream,
    pub readers: Readers,
    /// Whether the leader has been sent our position on the present connection.
    is_subscribed: bool,
    /// Set when the leader sends something unusable, until the next connection.
    is_suspended: bool,
    /// Set when there was no room for records, until the next connection. Deletions go on.
    is_paused: bool,
    is_ack_queued: bool,
    leader_log_start: i64,
}

#[derive(Debug, thiserror::Error)]
enum Unusable {
    #[error(transparent)]
    Stream(#[from] StreamError),
    #[error(transparent)]
    Append(#[from] AppendError),
}

impl Following {
    pub fn begin(
        partition: &Partition,
        leader: NodeId,
        follower: Follower,
        stream: Upstream,
    ) -> Self {
        let mut following = Self {
            leader,
            follower,
            stream,
            readers: Readers::default(),
            is_subscribed: false,
            is_suspended: false,
            is_paused: false,
            is_ack_queued: false,
            leader_log_start: 0,
        };
        following.subscribe(partition);
        following
    }

    pub fn leader_epoch(&self) -> i32 {
        self.follower.leader_epoch()
    }

    pub fn is_halted(&self) -> bool {
        self.follower.is_halted()
    }

    pub fn on_synced(&mut self, partition: &Partition) {
        self.adopt_leaders_offsets(partition);
        if !self.is_ack_queued {
            self.is_ack_queued = self.stream.send(Errand::Acknowledge(partition.log.id())).is_ok();
        }
    }

    fn subscribe(&mut self, partition: &Partition) {
        self.is_subscribed = false;
        let _stopping = self.stream.send(Errand::Subscribe(partition.log.id()));
    }

    fn append(
        &mut self,
        partition: &Partition,
        high_watermark: i64,
        batches: Bytes,
    ) -> Result<(), Unusable> {
        let Offsets { start, end, .. } = partition.log.offsets();
        // The leader's log starts inside a batch, just where ours ends. Ours is all given up.
        let overlaps = |first: Header| first.base_offset < end;
        if start < end
            && end == self.leader_log_start
            && Header::parse(&batches).is_ok_and(overlaps)
        {
            partition.log.reset(end);
        }
        self.follower.on_records(&batches, high_watermark, &Epochs(&partition.log))?;
        // First, so that the journal entry for these batches carries the high watermark.
        self.adopt_leaders_offsets(partition);
        if !batches.is_empty() {
            partition.log.append(batches)?;
        }
        Ok(())
    }

    fn adopt_leaders_offsets(&mut self, partition: &Partition) {
        let offsets = partition.log.offsets();
        if let Some(committed) = self.follower.committed(offsets.synced_end) {
            if committed > offsets.high_watermark {
                partition.log.set_high_watermark(committed);
                self.readers.tell();
            }
            if self.leader_log_start > offsets.start {
                partition.log.advance_start(self.leader_log_start);
            }
        }
    }
}

/// What the stream to a leader asks of a follower.
impl Partition {
    fn following<T>(
        &self,
        leader: NodeId,
        act: impl FnOnce(&mut Following) -> Option<T>,
    ) -> Option<T> {
        match &mut *self.role.lock() {
            Role::Follower(following) if following.leader == leader && !following.is_halted() => {
                act(following)
            }
            _ => None,
        }
    }

    /// Acts on a message from the leader, unless it answers nothing that we have asked.
    fn hearing<T>(
        &self,
        leader: NodeId,
        term: Term,
        act: impl FnOnce(&mut Following) -> T,
    ) -> Option<T> {
        self.following(leader, |following| {
            let is_expected = following.is_subscribed
                && !following.is_suspended
                && following.leader_epoch() == term.leader_epoch;
            is_expected.then(|| act(following))
        })
    }

    pub(super) fn on_reconnected(&self, leader: NodeId) {
        self.following(leader, |following| {
            (following.is_ack_queued, following.is_suspended) = (false, false);
            following.is_paused = false;
            following.subscribe(self);
            Some(())
        });
    }

    pub(super) fn subscription(
        &self,
        leader: NodeId,
        broker_epoch: i64,
        connection: u64,
    ) -> Option<ToLeader> {
        self.following(leader, |following| {
            // Asking twice would have the leader send the same records twice.
            let is_due = !std::mem::replace(&mut following.is_subscribed, true);
            is_due.then(|| {
                ToLeader::Follow(Subscription {
                    term: self.term(following.leader_epoch()),
                    broker_epoch,
                    connection,
                    position: Epochs(&self.log).position(),
                    synced_start: self.log.synced_start(),
                    synced_end: self.log.offsets().synced_end,
                })
            })
        })
    }

    pub(super) fn acknowledgement(&self, leader: NodeId) -> Option<ToLeader> {
        self.following(leader, |following| {
            following.is_ack_queued = false;
            let (term, offsets) = (self.term(following.leader_epoch()), self.log.offsets());
            following.is_subscribed.then_some(ToLeader::Ack {
                term,
                synced_start: self.log.synced_start(),
                synced_end: offsets.synced_end,
            })
        })
    }

    /// `batches` is `None` if there is no room for them. Returns whether the partition has stopped
    /// copying, and needs a new connection to go on.
    pub(super) fn on_records(
        &self,
        leader: NodeId,
        term: Term,
        (log_start, high_watermark): (i64, i64),
        batches: Option<Bytes>,
    ) -> bool {
        // Only this partition stops. The others on the stream must go on.
        let has_stopped = self.hearing(leader, term, |following| {
            following.leader_log_start = log_start;
            if batches.is_none() && !std::mem::replace(&mut following.is_paused, true) {
                let _stopping = following.stream.send(Errand::Pause(term));
            }
            let batches = batches.filter(|_| !following.is_paused).unwrap_or_default();
            match following.append(self, high_watermark, batches) {
                Ok(()) => return following.is_paused,
                // Our own directory has failed, which is no fault of the leader's.
                Err(Unusable::Append(AppendError::Unavailable)) => {}
                Err(cause) => {
                    tracing::error!(partition = %self, leader, "cannot copy from the leader: {cause}");
                    let _stopping = following.stream.send(Errand::Complain(term));
                }
            }
            following.is_suspended = true;
            true
        });
        has_stopped.unwrap_or(false)
    }

    pub(super) fn on_diverged(&self, leader: NodeId, term: Term, divergence: Divergence) {
        self.hearing(leader, term, |following| {
            let (partition, end) = (self, self.log.offsets().end);
            match following.follower.on_diverged(divergence, &Epochs(&self.log)) {
                Repair::Truncate(offset) => {
                    tracing::info!(%partition, from = end, to = offset, "truncating to match the leader");
                    self.log.truncate(offset);
                }
                Repair::Restart(offset) => {
                    tracing::info!(%partition, from = end, to = offset, "copying the leader's log afresh");
                    self.log.reset(offset);
                }
                Repair::Halt(offset) => {
                    return tracing::error!(
                        %partition,
                        "broker {leader} leads without committed records that this replica holds, \
                         from offset {offset}; this copy is kept and no longer follows. Save it, \
                         then remove its folder while this broker is stopped to copy the leader's"
                    );
                }
            }
            following.subscribe(self);
        });
    }
}
