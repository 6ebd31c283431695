//! How one member moves towards its target: it gives up partitions first, and gets each new one
//! only when nobody else may still be reading it.

use std::collections::BTreeSet;

use klamm_protocol::PartitionId;

use super::TopicShape;
use super::member::{Held, Holding, Stage};

/// What the group and a heartbeat say about one member.
pub(super) struct Outlook<'a> {
    pub target_epoch: i32,
    pub target: &'a [PartitionId],
    /// What it subscribes to, in order. The target may be older than this.
    pub topics: &'a [TopicShape],
    /// What it says that it reads. `None` means the same as before.
    pub owned: Option<&'a BTreeSet<PartitionId>>,
    pub has_resubscribed: bool,
}

impl Outlook<'_> {
    fn subscribes_to(&self, partition: &PartitionId) -> bool {
        self.topics.binary_search_by_key(&partition.topic, |topic| topic.id).is_ok()
    }

    fn may_own_any(&self, partitions: &Held) -> bool {
        partitions.keys().any(|id| self.owned.is_none_or(|owned| owned.contains(id)))
    }
}

impl Holding {
    /// `is_taken` says whether another member has a partition.
    pub(super) fn reconcile(&mut self, outlook: &Outlook, is_taken: impl Fn(PartitionId) -> bool) {
        let is_held_back = self.stage == Stage::Revoking && outlook.may_own_any(&self.revoking);
        if !is_held_back && !self.has_reached(outlook.target_epoch) {
            self.advance(outlook, is_taken);
        } else if outlook.has_resubscribed {
            self.shed_unsubscribed(outlook);
        }
    }

    fn advance(&mut self, outlook: &Outlook, is_taken: impl Fn(PartitionId) -> bool) {
        let wanted: BTreeSet<_> =
            outlook.target.iter().copied().filter(|id| outlook.subscribes_to(id)).collect();
        self.previous_epoch = self.epoch;
        self.revoking = self.assigned.extract_if(.., |id, _| !wanted.contains(id)).collect();
        if outlook.may_own_any(&self.revoking) {
            self.stage = Stage::Revoking;
            return;
        }
        self.revoking.clear();
        self.epoch = outlook.target_epoch;
        for id in wanted.iter().filter(|id| !is_taken(**id)) {
            self.assigned.entry(*id).or_insert(self.epoch);
        }
        self.stage =
            if self.assigned.len() < wanted.len() { Stage::Waiting } else { Stage::Stable };
    }

    /// A member stops reading a topic that it has dropped without waiting for the next target.
    fn shed_unsubscribed(&mut self, outlook: &Outlook) {
        let shed: Held = self.assigned.extract_if(.., |id, _| !outlook.subscribes_to(id)).collect();
        if shed.is_empty() {
            return;
        }
        self.previous_epoch = self.epoch;
        if self.stage == Stage::Revoking || outlook.may_own_any(&shed) {
            self.stage = Stage::Revoking;
            self.revoking.extend(shed);
        }
    }
}
