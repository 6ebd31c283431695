//! What a partition's leader may ask for: another ISR, or to be replaced.

use std::collections::BTreeSet;

use klamm_protocol::{Failure, NodeId, PartitionId, ResponseError};

use super::Draft;
use crate::{IsrChange, Partition};

impl Draft {
    /// Sets the ISR, if the partition is still as `leader` last saw it.
    pub fn alter_isr(&mut self, leader: NodeId, change: &IsrChange) -> Result<(), Failure> {
        let partition = self.led_by(leader, change.partition, change.leader_epoch)?;
        let isr: Vec<NodeId> = change.isr.iter().map(|(member, _)| *member).collect();
        if partition.partition_epoch != change.partition_epoch {
            let is_retry =
                partition.partition_epoch - 1 == change.partition_epoch && partition.isr == isr;
            let message = "the partition changed first; decide again from the newer metadata";
            return is_retry
                .then_some(())
                .ok_or_else(|| Failure::new(ResponseError::InvalidUpdateVersion, message));
        }
        if !isr.contains(&leader)
            || BTreeSet::from_iter(&isr).len() != isr.len()
            || isr.iter().any(|member| !partition.replicas.contains(member))
        {
            let message = format!("the ISR {isr:?} must be distinct replicas, with the leader");
            return Err(Failure::new(ResponseError::InvalidRequest, message));
        }
        // Present members need no check: fencing one would have changed the partition epoch.
        for &(member, epoch) in change.isr.iter().filter(|(id, _)| !partition.isr.contains(id)) {
            let broker = self.image.broker(member);
            if !broker.is_some_and(|broker| broker.is_live() && broker.epoch == epoch)
                || partition.offline.contains(&member)
            {
                let message =
                    format!("broker {member} is fenced, stopping, restarted or without its disk");
                return Err(Failure::new(ResponseError::IneligibleReplica, message));
            }
        }
        self.update(change.partition, |edit| edit.set_isr(isr));
        Ok(())
    }

    /// Replaces a leader that cannot do its job, if another eligible replica is live.
    pub fn resign(&mut self, leader: NodeId, id: PartitionId, leader_epoch: i32) {
        if self.led_by(leader, id, leader_epoch).is_ok() {
            self.update(id, |edit| edit.resign());
        }
    }

    fn led_by(&self, leader: NodeId, id: PartitionId, epoch: i32) -> Result<&Partition, Failure> {
        let partition = self.image.partition(id).ok_or(ResponseError::UnknownTopicId)?;
        if partition.leader != Some(leader) || partition.leader_epoch != epoch {
            let message = format!("broker {leader}'s leadership in epoch {epoch} has ended");
            return Err(Failure::new(ResponseError::FencedLeaderEpoch, message));
        }
        Ok(partition)
    }
}
