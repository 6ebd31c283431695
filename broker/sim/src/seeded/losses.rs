//! Faults that destroy synced data. They stay within the promise: one copy at a time, of things
//! that have three, and the next only after every copy has been seen intact again.

use std::path::Path;

use klamm_protocol::NodeId;

use super::Nemesis;
use crate::Damage::{self, Flip, Remove, Truncate};

const COPIES: usize = 3;

/// By the ending of a file's name.
const DAMAGES: [(&str, &[Damage]); 6] = [
    (".log", &[Remove, Truncate]),
    (".index", &[Remove, Truncate]),
    (".timeindex", &[Remove, Truncate]),
    (".txnindex", &[Remove, Truncate]),
    ("/checkpoint", &[Remove, Truncate, Flip]),
    ("/journal", &[Remove, Truncate, Flip]),
];

impl Nemesis<'_> {
    fn votes(&self, node: NodeId) -> bool {
        self.cluster.nodes[&node].config.roles.controller
    }

    fn may_lose(&self, node: NodeId) -> Option<()> {
        let voters = self.cluster.nodes().into_iter().filter(|node| self.votes(*node)).count();
        let has_copies =
            self.cluster.brokers().len() >= COPIES && (voters >= COPIES || !self.votes(node));
        (has_copies && self.has_spare_copies).then_some(())
    }

    pub(super) fn wipe(&mut self, node: NodeId) -> Option<()> {
        self.may_lose(node)?;
        self.has_spare_copies = false;
        self.cluster.wipe(node);
        Some(())
    }

    pub(super) fn damage(&mut self, node: NodeId) -> Option<()> {
        self.may_lose(node)?;
        let (ending, damages) = self.pick(&DAMAGES);
        let matches = |path: &Path| path.to_string_lossy().ends_with(ending);
        let files = self.cluster.files(node);
        let files: Vec<_> = files.iter().filter(|path| matches(path)).collect();
        let (path, damage) = ((!files.is_empty()).then(|| self.pick(&files))?, self.pick(damages));
        // Damage to the journal's last commit looks like a write that was torn.
        let is_silent = ending == "/journal";
        if is_silent {
            self.restore_health();
        }
        self.cluster.files(node).contains(path).then_some(())?;
        self.cluster.damage_file(node, path, damage);
        self.cluster.failing.insert(node, None);
        (self.has_spare_copies, self.damaged) = (false, Some(node));
        if is_silent {
            self.restore_health();
        }
        Some(())
    }

    /// A voter that forgets its votes is beyond what Raft promises, so none is rolled back.
    pub(super) fn consider_snapshot(&mut self) {
        let node = self.pick(&self.cluster.brokers());
        if !self.votes(node) && (self.snapshot.is_none() || self.cluster.entropy.chance(30)) {
            self.cluster.note(format_args!("taking a snapshot of {node}"));
            self.snapshot = Some((node, self.cluster.snapshot_disk(node)));
        }
    }

    /// A node cannot tell that its disk has gone back in time. Only the other replicas show that,
    /// so they are in sync beforehand, and come back with it.
    pub(super) fn roll_back(&mut self, is_blackout: bool) -> Option<()> {
        self.may_lose(self.snapshot.as_ref()?.0)?;
        let (node, snapshot) = self.snapshot.take()?;
        self.restore_health();
        self.run_for_up_to(500);
        if is_blackout {
            self.cut_power_mid_write(&self.cluster.nodes());
        }
        self.cluster.restore_disk(node, &snapshot);
        self.restore_health();
        Some(())
    }
}
