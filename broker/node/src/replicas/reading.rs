//! What consumers ask of a replica.

use std::sync::Arc;

use klamm_protocol::{NodeId, ResponseError};
use klamm_storage::{Offsets, Read};

use super::partition::{NO_EPOCH, Partition, Role};
use super::readers::Interest;

pub struct Fetch<'a> {
    pub leader_epoch: i32,
    pub offset: i64,
    pub last_fetched_epoch: i32,
    pub is_read_committed: bool,
    pub max_bytes: usize,
    pub at_least_one: bool,
    /// Whether the consumer's version lets it read from a follower.
    pub accepts_follower: bool,
    /// The brokers in the consumer's rack.
    pub nearby: &'a [NodeId],
}

pub enum Found {
    Records(Read),
    /// The reader has seen records that this log lacks, from `end` of `epoch` on.
    Diverged {
        epoch: i32,
        end: i64,
    },
    /// The reader should ask this follower.
    Nearer(NodeId),
}

pub struct Standing {
    pub leader_epoch: i32,
    pub offsets: Offsets,
    /// Whether the high watermark has reached the start of this epoch.
    pub is_current: bool,
}

/// The offset below which a consumer may read.
pub fn readable_end(offsets: &Offsets, is_read_committed: bool) -> i64 {
    if is_read_committed { offsets.last_stable } else { offsets.high_watermark }
}

impl Partition {
    /// Reads committed records. `interest` is told when there may be more.
    pub fn fetch(
        &self,
        fetch: &Fetch<'_>,
        interest: &Arc<Interest>,
    ) -> Result<(Offsets, Found), ResponseError> {
        let mut role = self.role_in(fetch.leader_epoch)?;
        let offsets = self.log.offsets();
        let readers = match &mut *role {
            Role::Leader(leading) => {
                if let Some(follower) = leading.leader.nearest_holding(fetch.nearby, fetch.offset) {
                    return Ok((offsets, Found::Nearer(follower)));
                }
                if let Some(diverged) = self.divergence(fetch, &offsets)? {
                    return Ok((offsets, diverged));
                }
                &mut leading.readers
            }
            Role::Follower(following)
                if fetch.accepts_follower
                    && self.shared.followers_serve
                    && !following.is_halted() =>
            {
                &mut following.readers
            }
            _ => return Err(ResponseError::NotLeaderOrFollower),
        };
        let below = readable_end(&offsets, fetch.is_read_committed);
        let read = self.log.read(fetch.offset, below, fetch.max_bytes, fetch.at_least_one);
        let read = read.map_err(|_| ResponseError::OffsetOutOfRange)?;
        readers.add(interest);
        Ok((offsets, Found::Records(read)))
    }

    fn divergence(
        &self,
        fetch: &Fetch<'_>,
        offsets: &Offsets,
    ) -> Result<Option<Found>, ResponseError> {
        if fetch.last_fetched_epoch == NO_EPOCH {
            return Ok(None);
        }
        let ended = self.log.end_of_epoch(fetch.last_fetched_epoch);
        let ended = ended.filter(|_| fetch.offset >= offsets.start);
        let (epoch, end) = ended.ok_or(ResponseError::OffsetOutOfRange)?;
        let has_diverged = epoch < fetch.last_fetched_epoch || end < fetch.offset;
        Ok(has_diverged.then_some(Found::Diverged { epoch, end }))
    }

    /// `leader_epoch` is the one that the caller believes in, or -1.
    pub fn standing(&self, leader_epoch: i32) -> Result<Standing, ResponseError> {
        self.serving(leader_epoch, |leading| {
            let (leader, offsets) = (&leading.leader, self.log.offsets());
            let is_current = leader.has_caught_up_with_predecessor();
            Ok(Standing { leader_epoch: leader.epoch(), offsets, is_current })
        })
    }

    pub fn end_of_epoch(
        &self,
        leader_epoch: i32,
        epoch: i32,
    ) -> Result<Option<(i32, i64)>, ResponseError> {
        self.serving(leader_epoch, |_| Ok(self.log.end_of_epoch(epoch)))
    }
}
