//! The types and the timing that openraft runs with.

use std::fmt;
use std::time::Duration;

use bytes::Bytes;
use klamm_protocol::{NodeId, id_text};
use openraft::type_config::alias;
use openraft::{ChangeMembers, Config, SnapshotPolicy, TokioRuntime};
use openraft_rt::deterministic_rng::DeterministicRng;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::Address;
use crate::store::Machine;

/// Raft's identity for a node. One that lost its store must not vote as its old self, since it has
/// forgotten whom it voted for and what it acknowledged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Voter {
    pub node_id: NodeId,
    pub disk_id: Uuid,
    /// Drawn when the store is created, so that deleting it alone also makes a new voter.
    pub store_id: u32,
}

impl fmt::Display for Voter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "node {} (disk {})", self.node_id, id_text(self.disk_id))
    }
}

/// An entry of the user's. Printing shows only its size, since it may hold secrets.
#[derive(Clone, Serialize, Deserialize)]
pub struct Opaque(pub Bytes);

impl fmt::Display for Opaque {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes", self.0.len())
    }
}

impl fmt::Debug for Opaque {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

pub type Runtime = DeterministicRng<TokioRuntime>;

openraft::declare_raft_types!(
    pub Types: D = Opaque, R = (), NodeId = Voter, Node = Address, AsyncRuntime = Runtime
);

pub type Raft = openraft::Raft<Types, Machine>;
pub type Metrics = openraft::RaftMetrics<Types>;
pub type Entry = alias::EntryOf<Types>;
pub type LeaderId = alias::CommittedLeaderIdOf<Types>;
pub type LogId = alias::LogIdOf<Types>;
pub type Snapshot = alias::SnapshotOf<Types, Bytes>;
pub type SnapshotMeta = alias::SnapshotMetaOf<Types>;
pub type Step = ChangeMembers<Voter, Address>;
pub type StoredMembership = alias::StoredMembershipOf<Types>;
pub type Vote = alias::VoteOf<Types>;

pub const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(100);

/// A follower refuses to vote for this long after hearing its leader. It campaigns after a further
/// random wait of between half and all of it, so 450 to 600 ms in all.
const LEASE_MS: u64 = 300;

/// After this much silence, the other side has given up on a leader.
pub const SILENCE_LIMIT: Duration = Duration::from_millis(2 * LEASE_MS);

pub const SNAPSHOT_DEADLINE: Duration = Duration::from_secs(30);

pub fn config(snapshot_interval_entries: u64) -> Config {
    Config {
        cluster_name: "klamm".to_owned(),
        heartbeat_interval: HEARTBEAT_INTERVAL.as_millis() as u64,
        election_timeout_min: LEASE_MS / 2,
        election_timeout_max: LEASE_MS,
        enable_pre_vote: Some(true),
        // Or a leader that restarts would campaign with no pre-vote, and depose its successor.
        enable_leader_restore: Some(false),
        backoff: Some("100ms 100ms 100ms".to_owned()),
        install_snapshot_timeout: SNAPSHOT_DEADLINE.as_millis() as u64,
        snapshot_policy: SnapshotPolicy::LogsSinceLast(snapshot_interval_entries),
        // Enough that a follower just behind a snapshot is not sent all of it.
        max_in_snapshot_log_to_keep: snapshot_interval_entries / 16,
        ..Config::default()
    }
}
