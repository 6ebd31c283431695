//! Faults that destroy synced data. They stay within the promise: one copy at a time, of things
//! that have three, and the next only after every copy has been seen intact again.

use std::path::Path;
use std::time::Duration;

use klamm_protocol::NodeId;

use super::Nemesis;
use crate::CLIENTS;
use crate::Damage::{Flip, Remove, Truncate};

const COPIES: usize = 3;
/// Some rounds pass over a segment that is changing.
const SCRUB_ROUNDS: f64 = 3.0;

/// The endings of files' names, with those that are worth damaging more often repeated.
const ENDINGS: [&str; 8] =
    [".log", ".log", ".log", ".index", ".timeindex", ".txnindex", "/checkpoint", "/journal"];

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
        let (ending, damage) = (self.pick(&ENDINGS), self.pick(&[Remove, Truncate, Flip]));
        let matches = |path: &Path| path.to_string_lossy().ends_with(ending);
        let files = self.cluster.files(node);
        let files: Vec<_> = files.iter().filter(|path| matches(path)).collect();
        let path = (!files.is_empty()).then(|| self.pick(&files))?;
        // A start checks only the sizes of segments, and takes damage to the journal's last commit
        // for a torn write. Either leaves the node in the position of one from an old snapshot.
        let is_silent = ending == "/journal" || (damage == Flip && ending != "/checkpoint");
        if is_silent {
            self.restore_health();
        }
        self.cluster.files(node).contains(path).then_some(())?;
        self.cluster.damage_file(node, path, damage);
        self.cluster.failing.insert(node, None);
        (self.has_spare_copies, self.damaged) = (false, Some(node));
        if is_silent {
            self.await_scrub(node);
            self.restore_health();
        }
        Some(())
    }

    /// Clients are kept away meanwhile. It is they who check what they fetch, and would stop.
    fn await_scrub(&mut self, node: NodeId) {
        self.cluster.cut_one_way(CLIENTS, node);
        self.cluster.restart(node);
        for _ in 0..600 {
            let rounds = self.cluster.metric(node, "klamm_scrubs_total");
            if rounds.is_none_or(|rounds| rounds >= SCRUB_ROUNDS) {
                return;
            }
            self.cluster.run_for(Duration::from_millis(100));
        }
        panic!("node {node} does not scrub its logs");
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
