//! Version 1 of the replication channel: one stream from each follower to each of its leaders.
//!
//! Every message names its leader epoch, and one from any other epoch is discarded.

use klamm_protocol::PartitionId;
use serde::{Deserialize, Serialize};

use crate::{Divergence, Position};

/// A partition in one leader epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Term {
    pub partition: PartitionId,
    pub leader_epoch: i32,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Subscription {
    pub term: Term,
    /// Which start of the follower's process this is.
    pub broker_epoch: i64,
    /// Grows with each connection that the process makes.
    pub connection: u64,
    pub position: Position,
    pub synced_start: i64,
    pub synced_end: i64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum ToLeader {
    /// Asks for everything after a position, now and as it is written.
    Follow(Subscription),
    /// The follower's disk holds everything before `synced_end`, and a log start of `synced_start`.
    Ack { term: Term, synced_start: i64, synced_end: i64 },
    /// The leader sent batches that are damaged. The follower has stopped taking this partition's.
    Unusable { term: Term },
    /// The follower's disk is full. It wants no records until it subscribes again.
    Pause { term: Term },
    /// `has_room` says whether the follower's disks could take producers' writes, were it to lead.
    Ping { has_room: bool },
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum ToFollower {
    /// The next batches are attached; there may be none.
    Records {
        term: Term,
        log_start: i64,
        high_watermark: i64,
    },
    /// The follower must repair its log and ask again.
    Diverged {
        term: Term,
        divergence: Divergence,
    },
    Pong,
}
