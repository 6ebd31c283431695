//! Moving a partition to other brokers: the new replicas join, catch up, and only then do the old
//! ones go.

use klamm_protocol::{Failure, NodeId, PartitionId, ResponseError};

use super::Draft;
use super::election::{Edit, Patience};
use super::topics::{INTERNAL_TOPICS, unknown_partition};
use crate::state::without;
use crate::{Partition, Reassignment};

impl Draft {
    /// Starts a reassignment, gives one in progress a new target, or cancels it.
    ///
    /// `is_retry` says that an earlier copy of this request may have been carried out.
    pub fn reassign(&mut self, request: &Reassignment, is_retry: bool) -> Result<(), Failure> {
        let id = request.partition;
        let partition = self.image.partition(id).ok_or_else(unknown_partition)?;
        let Some(target) = &request.target else {
            if !partition.is_reassigning() && !is_retry {
                let message = "the partition is not being reassigned; there is nothing to cancel";
                return Err(Failure::new(ResponseError::NoReassignmentInProgress, message));
            }
            let mut outcome = Ok(());
            self.update(id, |edit| outcome = edit.cancel_reassignment());
            return outcome;
        };
        self.check_brokers(target, &partition.replicas)?;
        let (before, after) = (partition.target_replicas().len(), target.len());
        if before != after && !request.may_change_replication_factor {
            let message = format!(
                "the replication factor would change from {before} to {after}; \
                 name {before} brokers, or allow the change"
            );
            return Err(Failure::new(ResponseError::InvalidReplicationFactor, message));
        }
        self.update(id, |edit| edit.aim_at(target));
        Ok(())
    }

    /// Adds replicas to the internal topics that were created before enough brokers had joined.
    pub fn grow_internal_topics(&mut self) {
        let topics = INTERNAL_TOPICS.iter().filter_map(|name| self.image.topic(name));
        let short: Vec<PartitionId> = (topics.flat_map(|topic| topic.partitions_with_ids()))
            .filter(|(_, partition)| partition.wanted_replicas.is_some())
            .map(|(id, _)| id)
            .collect();
        short.into_iter().for_each(|id| self.grow(id));
    }

    fn grow(&mut self, id: PartitionId) {
        let Some(partition) = self.image.partition(id) else { return };
        let (Some(wanted), mut target) = (partition.wanted_replicas, partition.target_replicas())
        else {
            return;
        };
        let before = target.len();
        while target.len() < wanted
            && let Some(broker) = self.next_replica(partition, &target)
        {
            target.push(broker);
        }
        let has_grown = target.len() > before;
        if has_grown {
            // Or the first broker would stay the preferred coordinator of everything.
            let turn = id.index as usize % target.len();
            target.sort_unstable();
            target.rotate_left(turn);
        }
        self.update(id, |edit| {
            if has_grown {
                edit.aim_at(&target);
            }
            edit.state.wanted_replicas.take_if(|wanted| *wanted <= target.len());
        });
    }

    /// Never a broker that someone has moved the partition off, who may be about to retire it.
    fn next_replica(&self, partition: &Partition, target: &[NodeId]) -> Option<NodeId> {
        let taken = [target, &partition.replicas, &partition.removed].concat();
        let free = self.open_brokers().filter(|it| it.is_live() && !taken.contains(&it.id));
        let holders = target.iter().filter_map(|id| self.image.broker(*id));
        klamm_placement::further_replica(&self.placeable(free), &self.placeable(holders))
    }
}

impl Edit<'_> {
    fn aim_at(&mut self, target: &[NodeId]) {
        let state = &mut self.state;
        let original = state.original_replicas();
        state.removing = without(&state.replicas, target);
        state.removing.sort_unstable();
        state.replicas = [target, &state.removing].concat();
        state.adding = without(&state.replicas, &original);
        state.adding.sort_unstable();
        state.removed.retain(|broker| !target.contains(broker));
    }

    /// With every target in sync the new min ISR holds too, as it is never above their number.
    pub(super) fn complete_reassignment(&mut self) {
        let state = &self.state;
        let is_ready = |replica| state.isr.contains(replica) || state.removing.contains(replica);
        if state.is_reassigning() && state.replicas.iter().all(is_ready) {
            self.end_reassignment(&state.removing.clone());
        }
    }

    fn cancel_reassignment(&mut self) -> Result<(), Failure> {
        let Partition { adding, isr, elr, .. } = &self.state;
        let depends_on_added = without(isr, adding).is_empty()
            && adding.iter().any(|added| isr.contains(added) || elr.contains(added));
        if depends_on_added && !self.policy().is_unclean() {
            let message = "none of the original replicas is in sync, so cancelling could lose \
                           records; wait for one to catch up, or let the reassignment finish";
            return Err(Failure::new(ResponseError::InvalidReplicaAssignment, message));
        }
        self.end_reassignment(&adding.clone());
        Ok(())
    }

    fn end_reassignment(&mut self, dropped: &[NodeId]) {
        let (image, state) = (self.image, &mut self.state);
        let leader_epoch = state.leader_epoch;
        state.replicas = without(&state.replicas, dropped);
        state.adding.clear();
        state.removing.clear();
        state.removed.retain(|broker| image.broker(*broker).is_some());
        state.removed.extend(dropped);

        self.follow_min_isr();
        self.set_isr(without(&self.state.isr, dropped));
        self.state.elr.retain(|replica| !dropped.contains(replica));
        self.state.offline.retain(|replica| !dropped.contains(replica));
        self.state.restarted.retain(|(replica, _)| !dropped.contains(replica));
        self.elect(Patience::Wait);

        // A dropped replica deletes its log, and may be added again before its leader has heard of
        // either. In a new epoch the leader forgets what it had synced.
        if !dropped.is_empty() && self.state.leader_epoch == leader_epoch {
            self.state.leader_epoch += 1;
        }
    }
}
