//! A leader's end of the stream to one follower, for all the partitions that the two share.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use klamm_host::Payload;
use klamm_peer::{Error, Link, Receiver, Sender};
use klamm_protocol::{NodeId, PartitionId};
use klamm_replication::messages::{Subscription, ToFollower, ToLeader};
use klamm_storage::Read;
use tokio::sync::mpsc;

use super::Replicas;
use super::follower_stream::Pulse;
use super::leading::{Downstream, Task};
use super::throttle::Throttle;

/// A follower that is catching up is sent this much at a time.
pub(super) const FLUSH_BYTES: usize = 1 << 20;
/// Followers send nothing but positions.
const MAX_MESSAGE_BYTES: usize = 1024;
/// A follower that asks this much without reading the answers loses its stream.
const MAX_UNANSWERED: usize = 2 * klamm_metadata::MAX_PARTITIONS;
/// How long an unreadable segment is left before it is tried again.
const UNREADABLE_BACKOFF: Duration = Duration::from_secs(5);

/// Subscriptions for leader epochs that this broker has yet to hear of.
type Parked = BTreeMap<PartitionId, Subscription>;

impl Replicas {
    pub async fn serve_follower(&self, link: Link) {
        let node = link.peer.identity.node_id;
        let (sender, receiver) = link.split();
        let (stream, tasks) = mpsc::unbounded_channel();
        let (pulse, unanswered) = (Pulse::new(&self.config), AtomicUsize::new(0));
        let Err(error) = tokio::select! {
            biased;
            ended = self.hear_follower(node, receiver.limited_to(MAX_MESSAGE_BYTES), &stream, &pulse, &unanswered) => ended,
            ended = self.feed_follower(node, sender, tasks, &stream, &unanswered) => ended,
            ended = pulse.stopped() => ended,
        };
        tracing::debug!(node, %error, "a follower's stream ended");
    }

    async fn hear_follower(
        &self,
        node: NodeId,
        mut receiver: Receiver,
        stream: &Downstream,
        pulse: &Pulse,
        unanswered: &AtomicUsize,
    ) -> Result<std::convert::Infallible, Error> {
        let (mut parked, mut applied) = (Parked::new(), self.applied());
        loop {
            let message = tokio::select! {
                biased;
                _ = applied.changed(), if !parked.is_empty() => {
                    parked.retain(|_, asked| !self.settle(node, *asked, stream));
                    continue;
                }
                message = receiver.receive() => message?,
            };
            pulse.beat();
            if matches!(message, ToLeader::Ping { .. } | ToLeader::Follow(_))
                && unanswered.fetch_add(1, Relaxed) > MAX_UNANSWERED
            {
                return Err(Error::Closed);
            }
            match message {
                ToLeader::Ack { term, synced_start, synced_end } => {
                    // The follower will not say it again unless more is written.
                    if let Some(asked) =
                        parked.get_mut(&term.partition).filter(|it| it.term == term)
                    {
                        (asked.synced_start, asked.synced_end) = (synced_start, synced_end);
                    }
                    self.get(term.partition)
                        .inspect(|found| found.on_ack(term, synced_start..synced_end, stream));
                }
                ToLeader::Follow(asked) => {
                    parked.remove(&asked.term.partition);
                    if !self.settle(node, asked, stream)
                        && parked.len() < klamm_metadata::MAX_PARTITIONS
                    {
                        parked.insert(asked.term.partition, asked);
                    }
                }
                ToLeader::Unusable { term } => {
                    self.get(term.partition).inspect(|found| found.on_unusable(term, stream));
                }
                ToLeader::Pause { term } => {
                    self.get(term.partition).inspect(|found| found.on_pause(term, stream));
                }
                ToLeader::Ping { has_room } => {
                    self.shared.note_room(node, has_room);
                    drop(stream.send(Task::Say(ToFollower::Pong)));
                }
            }
        }
    }

    /// Answers a subscription, or finds it out of date. False if it has to wait for newer metadata.
    fn settle(&self, node: NodeId, asked: Subscription, stream: &Downstream) -> bool {
        let (id, image) = (asked.term.partition, self.applied.borrow().clone());
        self.get(id).is_some_and(|partition| partition.on_follow(node, asked, stream))
            || image.was_deleted(id.topic)
            || image.partition(id).is_some_and(|known| known.leader_epoch > asked.term.leader_epoch)
    }

    async fn feed_follower(
        &self,
        node: NodeId,
        mut sender: Sender,
        mut tasks: mpsc::UnboundedReceiver<Task>,
        stream: &Downstream,
        unanswered: &AtomicUsize,
    ) -> Result<std::convert::Infallible, Error> {
        let (ends, max_bytes) = ((self.shared.node_id, node), self.config.replica_fetch_max_bytes);
        let mut throttle = Throttle::new(ends, self.cluster().images(), &self.throttle_debt);
        loop {
            tokio::select! {
                biased;
                task = tasks.recv() => match task.ok_or(Error::Closed)? {
                    Task::Say(message) => sender.queue(&message, None),
                    Task::Feed(id) if throttle.holds(id) => {}
                    Task::Feed(id) => self.feed(id, max_bytes, &mut sender, stream).await,
                },
                (id, allowed_bytes) = throttle.next_turn(), if throttle.is_holding() => {
                    let queued_bytes = sender.queued_bytes();
                    self.feed(id, max_bytes.min(allowed_bytes), &mut sender, stream).await;
                    throttle.charge(id, sender.queued_bytes() - queued_bytes);
                }
            }
            if tasks.is_empty() || sender.queued_bytes() >= FLUSH_BYTES {
                sender.flush().await?;
                unanswered.fetch_min(tasks.len(), Relaxed);
            }
        }
    }

    async fn feed(
        &self,
        id: PartitionId,
        max_bytes: usize,
        sender: &mut Sender,
        stream: &Downstream,
    ) {
        let Some(partition) = self.get(id) else { return };
        let next = partition.next_for(stream, max_bytes);
        let Some((message, records)) = next else { return };
        let Some((term, read)) = records else { return sender.queue(&message, None) };
        let (records, next_offset) = match read {
            Read::Memory(records) => (Payload::Memory(records.chunks), records.next_offset),
            // A batch's checksum leaves out its offset, so a follower could not notice all damage.
            Read::Disk(read) => match read.checked().locate().await {
                Ok((range, next_offset)) => (Payload::File(range), next_offset),
                Err(error) if error.kind() == ErrorKind::Interrupted => {
                    return partition.on_fed(term, None, stream);
                }
                Err(error) => {
                    partition.unreadable(&error);
                    let stream = stream.clone();
                    return drop(tokio::spawn(async move {
                        tokio::time::sleep(UNREADABLE_BACKOFF).await;
                        partition.on_fed(term, None, &stream);
                    }));
                }
            },
        };
        sender.queue(&message, Some(records));
        partition.on_fed(term, Some(next_offset), stream);
    }
}
