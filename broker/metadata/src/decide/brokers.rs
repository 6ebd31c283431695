//! A broker process's life: registered and fenced, live, stopping, fenced again.

use std::collections::{BTreeMap, BTreeSet};

use klamm_protocol::{Failure, NodeId, ResponseError};

use super::Draft;
use super::election::Patience;
use crate::{LogEnd, NodeIdInUse, Process, Record};

impl Draft {
    /// The first process to give the cluster a name fixes it. The error says why another is refused.
    pub fn check_cluster_name(&mut self, process: &Process) -> Result<(), String> {
        match (self.image.cluster_name(), &process.cluster_name) {
            (Some(ours), Some(theirs)) if ours != theirs => {
                return Err(format!(
                    "its zookeeper.connect has the path {theirs}, but these controllers serve the \
                     cluster at {ours}; correct the path, or give {theirs} controllers of its own"
                ));
            }
            (None, Some(name)) => self.write(Record::ClusterNamed { name: name.clone() }),
            _ => {}
        }
        Ok(())
    }

    /// Registers a new process, fenced, and gives its broker epoch. Asking again changes nothing.
    ///
    /// `predecessor_running` says whether the process now registered under this id is heard from.
    pub fn register(
        &mut self,
        process: &Process,
        predecessor_running: bool,
    ) -> Result<i64, NodeIdInUse> {
        let id = process.id;
        let mut epoch = self.image.offset() as i64 + 1;
        let mut same_disk = false;
        if let Some(known) = self.image.broker(id) {
            if known.incarnation == process.incarnation {
                return Ok(known.epoch);
            }
            // The lock on a data directory proves that the old process has ended. Another disk
            // proves nothing.
            same_disk = known.disk_id == process.disk_id;
            if !same_disk && (predecessor_running || !known.fenced) {
                return Err(NodeIdInUse);
            }
            epoch = epoch.max(known.epoch + 1);
        }
        self.write(Record::BrokerRegistered {
            id,
            epoch,
            incarnation: process.incarnation,
            disk_id: process.disk_id,
            rack: process.rack.clone(),
            endpoints: process.endpoints.clone(),
            settings: process.settings.clone(),
        });
        self.set_state(id, true, false);
        self.claim_logs(process);

        let logs: BTreeMap<_, _> = process.logs.iter().copied().collect();
        let damaged: BTreeSet<_> = process.damaged.iter().collect();
        for partition in self.partitions_where(|partition| partition.replicas.contains(&id)) {
            // A log that this disk never created is empty, not lost.
            let log = logs.get(&partition).copied().unwrap_or(LogEnd::EMPTY);
            let is_gone = process.has_lost_directory && !logs.contains_key(&partition);
            self.update(partition, |edit| {
                // The record of this disk may be among those that a recovery lost.
                let is_known = same_disk || edit.state.recovering && log.end_offset > 0;
                let intact = is_known && !is_gone && !damaged.contains(&partition);
                edit.withdraw(&[id]);
                edit.note_restart(id, intact.then_some(log));
                edit.follow_min_isr();
                edit.elect(Patience::Wait);
            });
        }
        Ok(epoch)
    }

    /// Fences brokers in one step. Had they left one by one, the first would not stay eligible.
    pub fn fence(&mut self, ids: &[NodeId]) {
        for &id in ids {
            if let Some(broker) = self.image.broker(id).filter(|broker| !broker.fenced) {
                self.set_state(id, true, broker.stopping);
            }
        }
        self.withdraw(ids);
    }

    /// Lets a broker lead again, once it has acted on the image that shows it fenced.
    pub fn unfence(&mut self, id: NodeId, applied_offset: u64) {
        let Some(broker) = self.image.broker(id) else { return };
        if broker.fenced && !broker.stopping && applied_offset > broker.changed_after {
            self.set_state(id, false, false);
            self.elect_leaderless();
        }
    }

    /// Controlled shutdown: the broker gives up its leaderships and leaves every ISR for good.
    pub fn stop(&mut self, id: NodeId) {
        if let Some(broker) = self.image.broker(id).filter(|broker| !broker.stopping) {
            self.set_state(id, broker.fenced, true);
            self.withdraw(&[id]);
        }
    }

    /// Forgets a broker that is not coming back. If it does, nothing on its disk is trusted.
    pub fn unregister(&mut self, id: NodeId) -> Result<(), Failure> {
        if self.image.broker(id).is_none() {
            let message = format!("broker {id} is not registered; there is nothing to unregister");
            return Err(Failure::new(ResponseError::BrokerIdNotRegistered, message));
        }
        self.write(Record::BrokerUnregistered { id });
        for partition in self.partitions_where(|partition| partition.replicas.contains(&id)) {
            self.update(partition, |edit| {
                edit.withdraw(&[id]);
                edit.note_restart(id, None);
                edit.elect(Patience::Wait);
            });
        }
        // After a recovery, every partition waits for every broker.
        self.elect_leaderless();
        Ok(())
    }

    fn set_state(&mut self, id: NodeId, fenced: bool, stopping: bool) {
        self.write(Record::BrokerState { id, fenced, stopping, after: self.image.offset() });
    }

    fn withdraw(&mut self, ids: &[NodeId]) {
        if ids.is_empty() {
            return;
        }
        for id in self.partitions_where(|partition| ids.iter().any(|id| partition.isr.contains(id)))
        {
            self.update(id, |edit| edit.withdraw(ids));
        }
    }
}
