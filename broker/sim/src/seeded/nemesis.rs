//! Chooses faults, and afterwards does what an operator would: mends, restarts and replaces.

use std::collections::BTreeMap;
use std::time::Duration;

use klamm_protocol::NodeId;

use super::strikes::{STRIKES, STRIKES_IN_EVERY_RUN, Strike};
use crate::{Cluster, Snapshot, Topic, pick};

/// A node may exit once for a full disk and once for damage, and be stopping besides.
const MOST_RESTARTS: usize = 5;

pub struct Nemesis<'a> {
    pub(super) cluster: &'a mut Cluster,
    pub(super) counts: BTreeMap<&'static str, u64>,
    /// Those that may be moved, and whose leaders are struck more often.
    pub(super) partitions: Vec<Topic>,
    /// Every copy of everything has been seen intact since one was last destroyed.
    pub(super) has_spare_copies: bool,
    /// A node that may refuse to start, and then gets a new disk.
    pub(super) damaged: Option<NodeId>,
    /// Nodes with a failed directory, which a restart brings back.
    pub(super) limping: Vec<NodeId>,
    pub(super) snapshot: Option<(NodeId, Snapshot)>,
    /// Each run has only some kinds of fault, so that those meet more often.
    strikes: Vec<Strike>,
}

impl<'a> Nemesis<'a> {
    /// It destroys nothing before `restore_health` has been called.
    pub fn new(cluster: &'a mut Cluster, topics: &[Topic]) -> Self {
        let mut partitions = cluster.internal_partitions();
        partitions.extend(topics.iter().flat_map(|topic| cluster.partitions_of(*topic)));
        let percent = pick(&cluster.entropy, &[25, 50, 100]);
        let (always, others) = STRIKES.split_at(STRIKES_IN_EVERY_RUN);
        let chosen = others.iter().filter(|_| cluster.entropy.chance(percent));
        let strikes: Vec<Strike> = always.iter().chain(chosen).copied().collect();
        let (counts, has_spare_copies, damaged, limping, snapshot) = Default::default();
        Self { cluster, counts, partitions, has_spare_copies, damaged, limping, snapshot, strikes }
    }

    pub fn strike(&mut self) {
        loop {
            let (name, strike) = self.pick(&self.strikes);
            if strike(self, self.pick_victim()).is_some() {
                return *self.counts.entry(name).or_default() += 1;
            }
        }
    }

    /// Short pauses land the next fault inside a recovery, and long ones let timeouts expire.
    /// Some end as the metadata changes, when only part of the cluster has heard.
    pub(super) fn pause(&mut self) {
        let bound_ms = self.pick(&[10, 50, 200, 200, 800, 800, 2000, 5000]);
        let cluster = &mut *self.cluster;
        let end_ms = cluster.now_ms() + cluster.entropy.below(bound_ms) as i64;
        let (offset, awaits_news) = (cluster.image().offset(), cluster.entropy.chance(30));
        cluster.run_until("a pause is over", |cluster| {
            cluster.now_ms() >= end_ms || (awaits_news && cluster.image().offset() > offset)
        });
    }

    pub fn run_for_up_to(&mut self, bound_ms: u64) {
        self.cluster.run_for(Duration::from_millis(self.cluster.entropy.below(bound_ms)));
    }

    pub(super) fn heal(&mut self) {
        self.cluster.heal();
        self.cluster
            .nodes()
            .into_iter()
            .for_each(|node| self.cluster.disk(node).set_capacity(None));
    }

    pub fn restart_some(&mut self) {
        self.restart_stopped(70);
    }

    /// Mends everything, and runs until every replica is in sync.
    pub fn restore_health(&mut self) {
        self.heal();
        self.limping.drain(..).for_each(|node| self.cluster.kill(node));
        // A write that has just failed may be about to end a process.
        self.cluster.run_for(Duration::from_millis(50));
        let is_any_down =
            |cluster: &Cluster| cluster.nodes.keys().any(|it| !cluster.is_running(*it));
        for _ in 0..MOST_RESTARTS * self.cluster.nodes.len() {
            self.restart_stopped(100);
            self.cluster.run_until("every node is ready and every replica in sync", |cluster| {
                is_any_down(cluster) || is_whole(cluster)
            });
            if !is_any_down(&*self.cluster) {
                self.cluster.failing.clear();
                (self.has_spare_copies, self.damaged) = (true, None);
                return self.consider_snapshot();
            }
        }
        panic!("nodes keep exiting: {:?}", self.cluster.failing);
    }

    pub(super) fn restart_stopped(&mut self, percent: u64) {
        for node in self.cluster.nodes() {
            if self.cluster.is_running(node) || !self.cluster.entropy.chance(percent) {
                continue;
            }
            let failure = self.cluster.failing.get_mut(&node).and_then(Option::take);
            if failure.is_some() && self.damaged == Some(node) {
                self.cluster.wipe(node);
            }
            self.cluster.restart(node);
        }
    }

    pub(super) fn pick<T: Copy>(&self, choices: &[T]) -> T {
        pick(&self.cluster.entropy, choices)
    }

    /// Leaders are struck more often than other nodes.
    fn pick_victim(&self) -> NodeId {
        let mut victims = self.cluster.nodes();
        victims.extend(self.partitions.iter().filter_map(|it| self.cluster.partition(*it).leader));
        if self.cluster.entropy.chance(15) {
            return self.cluster.active_controller().unwrap_or(victims[0]);
        }
        self.pick(&victims)
    }
}

fn is_whole(cluster: &Cluster) -> bool {
    let partitions = || cluster.image().topics().flat_map(|topic| topic.partitions_with_ids());
    let has_flaw = |node: NodeId| {
        let mut logs = partitions().filter_map(|(id, _)| cluster.monitor(node).log(id));
        logs.any(|log| log.flaw().is_some())
    };
    partitions().all(|(_, it)| it.isr.len() == it.replicas.len())
        && cluster.is_healthy()
        && !cluster.nodes.keys().any(|node| cluster.is_stopping(*node) || has_flaw(*node))
}
