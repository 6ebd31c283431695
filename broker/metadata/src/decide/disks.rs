//! What a running broker reports of its disks: replicas that are out of reach, or damaged.

use klamm_protocol::{NodeId, PartitionId};

use super::Draft;

impl Draft {
    /// The replica's directory has failed. What it had synced may come back with the broker's next
    /// start, so like a fenced one it stays eligible if the high watermark stops with it.
    pub fn take_offline(&mut self, replica: NodeId, id: PartitionId) {
        self.update(id, |edit| {
            if edit.state.replicas.contains(&replica) && !edit.state.offline.contains(&replica) {
                edit.state.offline.push(replica);
                edit.withdraw(&[replica]);
            }
        });
    }

    /// The replica's log is damaged. It stops being in sync or eligible, so that it may be copied
    /// again, but only if another replica leads: otherwise it may be the best that is left.
    pub fn forfeit(&mut self, replica: NodeId, id: PartitionId) {
        self.update(id, |edit| {
            let leader_epoch = edit.state.leader_epoch;
            if edit.state.leader == Some(replica) {
                edit.resign();
            }
            let has_other_leader = edit.state.leader.is_some_and(|leader| leader != replica);
            if has_other_leader && edit.state.replicas.contains(&replica) {
                edit.withdraw(&[replica]);
                edit.note_restart(replica, None);
                // In a new epoch the leader forgets what the replica had synced.
                edit.state.leader_epoch = leader_epoch + 1;
            }
        });
    }
}
