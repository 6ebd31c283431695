//! What the quorum asks of its user, and what it reports.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use bytes::Bytes;
use klamm_protocol::NodeId;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{Address, Contact};

#[derive(Clone, Debug)]
pub struct QuorumOptions {
    pub node_id: NodeId,
    /// The id of the data directory. The same node with another disk is another voter.
    pub disk_id: Uuid,
    /// The folder for the store. It is created if it is missing.
    pub directory: PathBuf,
    /// The founders of a new cluster, if this node is among them. Afterwards, only addresses to try.
    pub voters: Vec<Contact>,
    /// When set, this node never helps to found a cluster, and joins only this one.
    pub expected_cluster_id: Option<Uuid>,
    /// Names a store, and a place in its log, from which to continue without the other voters.
    pub recover_from: Option<String>,
    /// How many entries are applied between snapshots.
    pub snapshot_interval_entries: u64,
}

impl QuorumOptions {
    /// Few enough entries to replay in a moment, and enough to make snapshots rare.
    pub const SNAPSHOT_INTERVAL_ENTRIES: u64 = 2000;
}

/// The state that the log builds. It lives in memory, and is rebuilt at each start.
///
/// Indexes rise but have gaps, where the quorum wrote entries of its own. An error, such as an entry
/// in a newer format, stops the quorum and is shown in `Status::failure`.
pub trait StateMachine: Send + 'static {
    fn apply(&mut self, index: u64, entry: &[u8]) -> Result<(), String>;
    fn snapshot(&self) -> Vec<u8>;
    /// Replaces the whole state with a snapshot taken after the entry at `index`.
    fn restore(&mut self, index: u64, snapshot: &[u8]) -> Result<(), String>;
    /// Later entries may have been committed and lost. The log goes on from `index`, beyond them all.
    fn recover(&mut self, index: u64);
}

/// Carries a request to another node's `Quorum::handle`, and its reply back.
///
/// Several calls to one node may run at once. The quorum sets each deadline by dropping the future.
pub trait Transport: Send + Sync + 'static {
    fn call(&self, to: &Contact, request: Bytes) -> impl Future<Output = io::Result<Bytes>> + Send;
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Status {
    /// Set once this node has founded or joined a cluster, before any entry of it is applied.
    pub cluster_id: Option<Uuid>,
    /// The node that this one follows, or itself. `None` while it knows of no live leader.
    pub leader: Option<NodeId>,
    /// The term, only while this node leads a majority and has applied every earlier entry.
    /// A term is named by the index of its first entry, so terms rise across the whole cluster, and
    /// a leader that loses its majority and regains it starts a new one.
    pub leading: Option<u64>,
    /// The nodes that vote, in order.
    pub voters: Vec<NodeId>,
    /// This node votes with its present disk, and has applied entries of the current leader.
    pub caught_up: bool,
    /// The cluster's voters are known, and this node is not among them.
    pub observes: bool,
    /// What stands in this node's way, and what would help. `None` if it is caught up or observes.
    pub blocker: Option<String>,
    /// Set for good when the quorum has stopped on an error. The process should exit.
    pub failure: Option<String>,
}

/// How far the log has reached each node, as the leader sees it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    pub leader: NodeId,
    /// Raft's term.
    pub epoch: u64,
    /// The index after the last committed entry.
    pub committed_end: u64,
    pub readers: Vec<Reader>,
    pub addresses: BTreeMap<NodeId, Address>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reader {
    pub node_id: NodeId,
    pub disk_id: Uuid,
    pub votes: bool,
    /// The index after the last entry that it is known to hold.
    pub end: Option<u64>,
    /// The time since it was last heard from.
    pub silence: Option<Duration>,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("cannot open the quorum's store in {}: {cause}", directory.display())]
    Store { directory: PathBuf, cause: io::Error },

    #[error(
        "the quorum's store belongs to cluster {found}, but this node must join cluster \
         {expected}; mount the right volume, or correct klamm.cluster.id"
    )]
    OtherCluster { found: String, expected: String },

    #[error("cannot start the quorum: {0}")]
    Raft(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProposeError {
    /// The entry was not written, and never will be.
    #[error("this node does not lead the quorum in that term; ask the active controller")]
    NotLeading,

    /// The entry may yet be committed. This node does not lead in that term again.
    #[error("leadership ended before the entry was committed; ask the active controller")]
    Unknown,
}
