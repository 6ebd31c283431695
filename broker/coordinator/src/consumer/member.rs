//! One member of a group on the consumer protocol, in the three parts that have a record each.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;
use klamm_protocol::{PartitionId, ResponseError};

use super::NAME_BYTES;

/// About what a member costs in memory, besides its text and its partitions.
const MEMBER_BYTES: usize = 768;

#[derive(Debug, Default)]
pub(super) struct Member {
    pub profile: Profile,
    /// What the assignor wants it to have, in order.
    pub target: Vec<PartitionId>,
    pub holding: Holding,
    pub expires_at_ms: u64,
    /// When it is evicted if it still has partitions that it was told to give up, or as a guest
    /// still owes a join or a sync.
    pub due_by_ms: Option<u64>,
}

/// What a member says about itself.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Profile {
    pub instance_id: Option<String>,
    pub rack_id: Option<String>,
    pub client_id: String,
    pub client_host: String,
    pub subscription: Arc<Subscription>,
    pub rebalance_timeout_ms: i32,
    pub assignor: Option<String>,
    /// Set for a guest: a member that speaks the classic protocol.
    pub classic: Option<ClassicTerms>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ClassicTerms {
    pub session_timeout_ms: i32,
    /// The guest's own assignors, the preferred first, each with its subscription.
    pub protocols: Vec<(String, Bytes)>,
}

impl ClassicTerms {
    pub(super) fn subscription(&self, protocol: &str) -> Option<&Bytes> {
        self.protocols.iter().find(|(name, _)| name == protocol).map(|(_, bytes)| bytes)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Subscription {
    pub names: BTreeSet<String>,
    /// Empty when there is none.
    pub pattern: String,
}

/// Partitions, each with the member epoch in which it was handed over.
pub(crate) type Held = BTreeMap<PartitionId, i32>;

/// What a member has been told.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Holding {
    pub epoch: i32,
    pub previous_epoch: i32,
    pub stage: Stage,
    pub assigned: Held,
    /// What it must give up, and may still be reading.
    pub revoking: Held,
}

/// The numbers are those in the records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Stage {
    /// It has all that its epoch's target gives it.
    #[default]
    Stable = 0,
    /// It stays in its epoch until it has given up some partitions.
    Revoking = 1,
    /// Others have yet to give up some of its target.
    Waiting = 2,
}

impl Member {
    /// How its protocol refuses a request from another epoch.
    pub fn staleness(&self) -> ResponseError {
        match self.profile.classic {
            Some(_) => ResponseError::IllegalGeneration,
            None => ResponseError::StaleMemberEpoch,
        }
    }

    pub fn deadline_ms(&self) -> u64 {
        self.due_by_ms.map_or(self.expires_at_ms, |by_ms| by_ms.min(self.expires_at_ms))
    }
}

impl Profile {
    /// About the size of the member's record, and of its part of a description.
    pub(super) fn size_bytes(&self, member_id: &str) -> usize {
        let Subscription { names, pattern } = &*self.subscription;
        let texts = [&self.client_id, &self.client_host, pattern].into_iter();
        let texts = texts.chain(&self.instance_id).chain(&self.rack_id).chain(names);
        let protocols = self.classic.iter().flat_map(|terms| &terms.protocols);
        let protocols = protocols.map(|(name, bytes)| NAME_BYTES + name.len() + bytes.len());
        let sizes = texts.map(|text| text.len() + 2).chain(protocols);
        MEMBER_BYTES + 2 * member_id.len() + sizes.sum::<usize>()
    }
}

impl Holding {
    pub(super) fn partitions(&self) -> impl Iterator<Item = PartitionId> {
        self.assigned.keys().chain(self.revoking.keys()).copied()
    }

    pub(super) fn has_reached(&self, target_epoch: i32) -> bool {
        self.stage == Stage::Stable && self.epoch == target_epoch
    }
}
