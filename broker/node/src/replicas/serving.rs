//! What clients and coordinators ask of a partition's leader.

use std::cmp::Ordering;
use std::sync::Arc;

use bytes::BytesMut;
use klamm_protocol::batch::{self, Header};
use klamm_protocol::{Failure, ResponseError};
use klamm_storage::{Offsets, Read, Sequence, SequenceError};
use tokio::sync::Notify;

use super::leading::{Leading, Reached};
use super::partition::{Partition, Role};

/// What clients send in place of an epoch that they do not know.
const NO_EPOCH: i32 = -1;

/// Whose disks a write must reach before it is acknowledged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Acks {
    Leader,
    All,
}

pub struct Append {
    /// One valid batch.
    pub batch: BytesMut,
    pub header: Header,
    pub acks: Acks,
    /// If set, the append is refused in any other leader epoch.
    pub leader_epoch: Option<i32>,
    /// Whether a producer that the log does not know must start at sequence 0.
    pub expects_start: bool,
}

pub struct Appended {
    pub base_offset: i64,
    pub log_append_time: Option<i64>,
    pub log_start: i64,
    /// The write may be acknowledged once this succeeds.
    pub safe: Reached,
}

pub struct Fetch {
    pub leader_epoch: i32,
    pub offset: i64,
    pub last_fetched_epoch: i32,
    pub max_bytes: usize,
    pub at_least_one: bool,
}

pub enum Found {
    Records(Read),
    /// The reader has seen records that this log lacks, from `end` of `epoch` on.
    Diverged {
        epoch: i32,
        end: i64,
    },
}

pub struct Standing {
    pub leader_epoch: i32,
    pub offsets: Offsets,
    /// Whether the high watermark has reached the start of this epoch.
    pub is_current: bool,
}

impl Partition {
    pub fn append(&self, append: Append) -> Result<Appended, Failure> {
        let Append { mut batch, header, acks, leader_epoch, expects_start } = append;
        self.serving(leader_epoch.unwrap_or(NO_EPOCH), |leading| {
            if acks == Acks::All && !leading.leader.has_min_isr() {
                return Err(self.too_few_replicas(leading));
            }
            let offsets = self.log.offsets();
            let sequence = if expects_start {
                self.log.check_first_sequence(&header)
            } else {
                self.log.check_sequence(&header)
            };
            let (base_offset, end, timestamp) = match sequence.map_err(out_of_sequence)? {
                // A retry waits like the original, which may not be safe yet.
                Sequence::Duplicate { base_offset, last_offset, timestamp } => {
                    (base_offset, last_offset + 1, timestamp)
                }
                Sequence::New => {
                    batch::stamp(&mut batch, offsets.end, leading.leader.epoch());
                    self.log.append(batch.freeze()).map_err(|error| {
                        Failure::new(ResponseError::KafkaStorageError, error.to_string())
                    })?;
                    let end = offsets.end + i64::from(header.record_count);
                    leading.on_changed(self, end);
                    self.shared.metrics.produced_records.inc_by(header.record_count as u64);
                    self.shared.metrics.produced_bytes.inc_by(header.total_bytes as u64);
                    (offsets.end, end, header.max_timestamp)
                }
            };
            let safe = match acks {
                Acks::Leader => leading.awaiting_sync.wait_for(end, offsets.synced_end),
                Acks::All => leading.awaiting_commit.wait_for(end, offsets.high_watermark),
            };
            let log_append_time = header.has_log_append_time().then_some(timestamp);
            Ok(Appended { base_offset, log_append_time, log_start: offsets.start, safe })
        })
    }

    /// Reads committed records. `news` is told when there may be more.
    pub fn fetch(
        &self,
        fetch: &Fetch,
        news: &Arc<Notify>,
    ) -> Result<(Offsets, Found), ResponseError> {
        self.serving(fetch.leader_epoch, |leading| {
            let offsets = self.log.offsets();
            if fetch.last_fetched_epoch != NO_EPOCH {
                let ended = self.log.end_of_epoch(fetch.last_fetched_epoch);
                let ended = ended.filter(|_| fetch.offset >= offsets.start);
                let (epoch, end) = ended.ok_or(ResponseError::OffsetOutOfRange)?;
                if epoch < fetch.last_fetched_epoch || end < fetch.offset {
                    return Ok((offsets, Found::Diverged { epoch, end }));
                }
            }
            let below = offsets.high_watermark;
            let read = self.log.read(fetch.offset, below, fetch.max_bytes, fetch.at_least_one);
            let read = read.map_err(|_| ResponseError::OffsetOutOfRange)?;
            leading.add_reader(news);
            Ok((offsets, Found::Records(read)))
        })
    }

    /// `leader_epoch` is the one that the caller believes in, or -1.
    pub fn standing(&self, leader_epoch: i32) -> Result<Standing, ResponseError> {
        self.serving(leader_epoch, |Leading { leader, .. }| {
            let is_current = leader.has_caught_up_with_predecessor();
            Ok(Standing { leader_epoch: leader.epoch(), offsets: self.log.offsets(), is_current })
        })
    }

    /// Resolves once everything now in the log is committed, if we still lead in `leader_epoch`.
    pub fn all_committed(&self, leader_epoch: i32) -> Result<Reached, ResponseError> {
        self.serving(leader_epoch, |leading| {
            let offsets = self.log.offsets();
            Ok(leading.awaiting_commit.wait_for(offsets.end, offsets.high_watermark))
        })
    }

    pub fn end_of_epoch(
        &self,
        leader_epoch: i32,
        epoch: i32,
    ) -> Result<Option<(i32, i64)>, ResponseError> {
        self.serving(leader_epoch, |_| Ok(self.log.end_of_epoch(epoch)))
    }

    /// Acts as the leader, unless we are not or the caller has missed an election.
    fn serving<T, E: From<ResponseError>>(
        &self,
        their_epoch: i32,
        act: impl FnOnce(&mut Leading) -> Result<T, E>,
    ) -> Result<T, E> {
        let mut role = self.role.lock();
        let our_epoch = match &*role {
            Role::Leader(leading) => leading.leader.epoch(),
            Role::Follower(following) => following.leader_epoch(),
            Role::Idle => their_epoch,
        };
        let order =
            if their_epoch == NO_EPOCH { Ordering::Equal } else { their_epoch.cmp(&our_epoch) };
        match (order, &mut *role) {
            (Ordering::Less, _) => Err(ResponseError::FencedLeaderEpoch.into()),
            (Ordering::Greater, _) => Err(ResponseError::UnknownLeaderEpoch.into()),
            (Ordering::Equal, Role::Leader(leading)) => act(leading),
            (Ordering::Equal, _) => Err(ResponseError::NotLeaderOrFollower.into()),
        }
    }

    fn too_few_replicas(&self, leading: &Leading) -> Failure {
        let assignment = leading.leader.assignment();
        let message = format!(
            "{self} has {} replicas in sync and min.insync.replicas is {}; \
             writes resume when its other brokers are back",
            assignment.isr.len(),
            assignment.min_isr
        );
        Failure::new(ResponseError::NotEnoughReplicas, message)
    }
}

fn out_of_sequence(error: SequenceError) -> Failure {
    let code = match error {
        SequenceError::OutOfOrder { .. } => ResponseError::OutOfOrderSequenceNumber,
        SequenceError::StaleEpoch { .. } => ResponseError::InvalidProducerEpoch,
    };
    Failure::new(code, error.to_string())
}
