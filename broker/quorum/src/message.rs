//! What voters say to each other, in postcard. The peer protocol's version covers these types.

use std::collections::BTreeSet;

use bytes::Bytes;
use klamm_protocol::{NodeId, id_text};
use openraft::raft::{
    AppendEntriesRequest, AppendError, AppendResult, ConflictHint, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::Roster;
use crate::raft::{LogId, SnapshotMeta, StoredMembership, Types, Vote, Voter};

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Asks who is there. It changes nothing, so any node is answered.
    Probe,
    Raft {
        cluster_id: Uuid,
        to: Voter,
        call: Box<Call>,
    },
}

#[derive(Serialize, Deserialize)]
pub enum Call {
    Append(AppendEntriesRequest<Types>),
    PreVote(VoteRequest<Types>),
    Vote(VoteRequest<Types>),
    Snapshot { vote: Vote, meta: SnapshotMeta, data: Bytes },
    Transfer(TransferLeaderRequest<Types>),
}

pub type Reply = Result<Answer, Refusal>;

#[derive(Serialize, Deserialize)]
pub enum Answer {
    Presence(Box<Presence>),
    Append(Appended),
    Vote(VoteResponse<Types>),
    Snapshot(Vote),
    Transfer(TransferLeaderResponse<Types>),
}

/// A node's account of itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Presence {
    pub voter: Voter,
    /// The cluster that it belongs to, or else the one that it must join. `None` if it is free.
    pub cluster_id: Option<Uuid>,
    /// The nodes with which its file would have it found a cluster.
    pub listed: BTreeSet<NodeId>,
    /// The voters according to its log, and the entry that named them.
    pub voters: BTreeSet<Voter>,
    pub voters_since: Option<LogId>,
    /// The last entry of its log.
    pub last: Option<LogId>,
    pub leads: bool,
    pub roster: Roster,
}

impl Presence {
    /// As much as the log says.
    pub fn new(voter: Voter, membership: &StoredMembership, last: Option<LogId>) -> Self {
        // During a replacement there are two sets, and the last is the one that will remain.
        let voters = membership.membership().get_joint_config().last().cloned();
        Self {
            voter,
            cluster_id: None,
            listed: BTreeSet::new(),
            voters: voters.unwrap_or_default(),
            voters_since: *membership.log_id(),
            last,
            leads: false,
            roster: Roster::default(),
        }
    }

    /// The value of `klamm.recover.from` that names this store. Any new leader outdates it.
    pub fn recovery_point(&self) -> Option<String> {
        Some(format!("{}:{}", id_text(self.voter.disk_id), self.last?.index))
    }
}

#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
pub enum Refusal {
    #[error(
        "the node belongs to cluster {}, but was called from cluster {}; \
         correct controller.quorum.voters", id_text(*ours), id_text(*theirs)
    )]
    OtherCluster { ours: Uuid, theirs: Uuid },

    #[error("the call was for {wanted}, but reached another voter, {found}")]
    OtherVoter { wanted: Voter, found: Voter },

    #[error("the request is malformed; check that only Klamm nodes use the controller listener")]
    Malformed,

    #[error("the node's quorum has stopped: {0}")]
    Stopped(String),
}

/// `AppendResult`, which openraft leaves each transport to encode.
#[derive(Serialize, Deserialize)]
pub enum Appended {
    Through(Option<LogId>),
    Conflict { log_id: LogId, hint: Option<Vec<LogId>> },
    HigherVote(Vote),
}

impl From<AppendResult<Types>> for Appended {
    fn from(result: AppendResult<Types>) -> Self {
        match result {
            Ok(last) => Self::Through(last),
            Err(AppendError::Conflict { log_id, hint }) => {
                Self::Conflict { log_id, hint: hint.map(|hint| hint.log_ids) }
            }
            Err(AppendError::HigherVote(vote)) => Self::HigherVote(vote),
        }
    }
}

impl From<Appended> for AppendResult<Types> {
    fn from(appended: Appended) -> Self {
        match appended {
            Appended::Through(last) => Ok(last),
            Appended::Conflict { log_id, hint } => {
                Err(AppendError::Conflict { log_id, hint: hint.map(ConflictHint::new) })
            }
            Appended::HigherVote(vote) => Err(AppendError::HigherVote(vote)),
        }
    }
}

pub fn encode(message: &impl Serialize) -> Bytes {
    postcard::to_stdvec(message).expect("postcard encodes every message type").into()
}
