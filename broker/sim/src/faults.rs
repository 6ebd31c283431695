//! What a test can do to machines and links. Disks have their own faults: see `Cluster::disk`.

use std::time::Duration;

use klamm_host::Entropy;
use klamm_protocol::NodeId;

use crate::Cluster;
use crate::node::Node;

impl Cluster {
    /// SIGKILL. The page cache survives, and peers see their connections close.
    pub fn kill(&mut self, node: NodeId) {
        self.afflict(node, "killed").kill();
    }

    /// The machine falls silent until it is restarted, and loses what it had not synced.
    pub fn power_cut(&mut self, node: NodeId) {
        self.network.lock().power_off(node);
        let node = self.afflict(node, "power cut");
        node.kill();
        node.disk.power_cut();
    }

    /// Kills the node and gives it an empty disk.
    pub fn wipe(&mut self, node: NodeId) {
        let node = self.afflict(node, "wiped");
        node.kill();
        node.disk.wipe();
    }

    /// SIGTERM, without waiting.
    pub fn begin_stop(&mut self, node: NodeId) {
        if let Some(process) = &self.afflict(node, "told to stop").process {
            process.stop.cancel();
        }
    }

    /// SIGTERM. Runs until the process has exited.
    #[track_caller]
    pub fn stop(&mut self, node: NodeId) {
        self.begin_stop(node);
        self.run_until("a node has stopped", |cluster| !cluster.is_running(node));
    }

    /// Starts a new process, killing any that is running. No time passes.
    pub fn restart(&mut self, node: NodeId) {
        let (seed, trace) = (self.entropy.next_u64(), self.trace.clone());
        let node = self.afflict(node, "started");
        node.kill();
        node.start(seed, &trace);
    }

    /// Runs until the node exits with an error, and gives it. Otherwise that fails the test,
    /// unless the node's disk has failed.
    #[track_caller]
    pub fn await_failure(&mut self, node: NodeId) -> String {
        self.failing.insert(node, None);
        self.run_until("a node has failed", |cluster| cluster.failing[&node].is_some());
        self.failing.remove(&node).flatten().expect("it has failed")
    }

    /// SIGSTOP, until `heal`.
    pub fn freeze(&mut self, node: NodeId) {
        if let Some(process) = &mut self.afflict(node, "frozen").process {
            process.frozen_for.get_or_insert(Duration::ZERO);
        }
    }

    /// Cuts a node off from the other nodes. Clients still reach it.
    pub fn isolate(&mut self, node: NodeId) {
        self.afflict(node, "isolated");
        let others = self.nodes.keys().filter(|other| **other != node);
        self.network.lock().cuts.extend(others.flat_map(|&other| [(node, other), (other, node)]));
    }

    /// Holds back what one machine sends to another. Either may be `CLIENTS`.
    pub fn cut_one_way(&mut self, from: NodeId, to: NodeId) {
        self.trace.note(from, format_args!("cannot send to {to}"));
        self.network.lock().cuts.insert((from, to));
    }

    pub fn cut(&mut self, one: NodeId, other: NodeId) {
        self.cut_one_way(one, other);
        self.cut_one_way(other, one);
    }

    pub fn reset_connections(&mut self, node: NodeId) {
        self.afflict(node, "connections reset");
        self.network.lock().reset_connections(node);
    }

    /// No disk job of the node starts until `heal`.
    pub fn stall_disk(&mut self, node: NodeId) {
        self.afflict(node, "disk stalled").disk.set_stalled(true);
    }

    /// Mends every link, thaws every process and frees every disk. What was held back arrives.
    pub fn heal(&mut self) {
        self.note("healed");
        self.network.lock().cuts.clear();
        for node in self.nodes.values_mut() {
            node.disk.set_stalled(false);
            node.thaw(&self.trace);
        }
    }

    /// Heals, starts every node that is down or stopping, and runs until all are ready.
    #[track_caller]
    pub fn recover(&mut self) {
        self.heal();
        let is_stopping = |cluster: &Self, node: NodeId| {
            cluster.nodes[&node].process.as_ref().is_some_and(|process| process.stop.is_cancelled())
        };
        let (stopping, others): (Vec<_>, Vec<_>) =
            self.nodes().into_iter().partition(|node| is_stopping(self, *node));
        for node in others.into_iter().chain(stopping) {
            self.run_until("a node has stopped", |cluster| !is_stopping(cluster, node));
            if !self.is_running(node) {
                self.restart(node);
            }
        }
        self.run_until_healthy();
    }

    fn afflict(&mut self, node: NodeId, what: &str) -> &mut Node {
        self.trace.note(node, format_args!("== {what}"));
        self.nodes.get_mut(&node).expect("the cluster has that node")
    }
}
