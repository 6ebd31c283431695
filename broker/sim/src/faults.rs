//! What a test can do to machines and links. Disks have their own faults: see `Cluster::disk`.

use std::sync::atomic::Ordering::Relaxed;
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
        let seed = self.entropy.next_u64();
        let node = self.afflict(node, "started");
        node.kill();
        node.start(seed);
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
            process.is_frozen = true;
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

    /// Holds back what one machine sends to another on the connections that they have now. New
    /// connections work, so a retry overtakes the original.
    pub fn hold(&mut self, from: NodeId, to: NodeId) {
        self.trace.note(from, format_args!("has its messages to {to} held"));
        self.network.lock().hold((from, to));
    }

    /// Each packet from one machine to another takes up to `bound`.
    pub fn delay(&mut self, from: NodeId, to: NodeId, bound: Duration) {
        self.trace.note(from, format_args!("takes up to {bound:?} to reach {to}"));
        self.network.lock().delays_ms.insert((from, to), bound.as_millis().max(1) as u64);
    }

    /// Ends a cut, hold or delay in one direction. What was held back arrives.
    pub fn mend(&mut self, from: NodeId, to: NodeId) {
        self.trace.note(from, format_args!("can send to {to}"));
        self.network.lock().mend(|link| link == (from, to));
    }

    /// Sets a node's wall clock ahead or behind, until `heal`.
    pub fn skew_clock(&mut self, node: NodeId, skew_ms: i64) {
        self.afflict(node, &format!("clock off by {skew_ms} ms"))
            .clock
            .skew_ms
            .store(skew_ms, Relaxed);
    }

    pub fn reset_connections(&mut self, node: NodeId) {
        self.afflict(node, "connections reset");
        self.network.lock().reset_connections(node);
    }

    /// No disk job of the node starts until `heal`.
    pub fn stall_disk(&mut self, node: NodeId) {
        self.afflict(node, "disk stalled").disk.set_stalled(true);
    }

    /// Mends every link and clock, thaws every process and frees every disk. What was held back arrives.
    pub fn heal(&mut self) {
        self.note("healed");
        self.network.lock().mend(|_| true);
        for node in self.nodes.values_mut() {
            node.disk.set_stalled(false);
            node.clock.skew_ms.store(0, Relaxed);
            node.process.iter_mut().for_each(|process| process.is_frozen = false);
        }
    }

    /// Heals, starts every node that is down or stopping, and runs until all are ready.
    #[track_caller]
    pub fn recover(&mut self) {
        self.heal();
        let (stopping, others): (Vec<_>, Vec<_>) =
            self.nodes().into_iter().partition(|node| self.is_stopping(*node));
        for node in others.into_iter().chain(stopping) {
            self.run_until("a node has stopped", |cluster| !cluster.is_stopping(node));
            if !self.is_running(node) {
                self.restart(node);
            }
        }
        self.run_until_healthy();
    }

    pub(crate) fn is_stopping(&self, node: NodeId) -> bool {
        self.nodes[&node].process.as_ref().is_some_and(|process| process.stop.is_cancelled())
    }

    pub(crate) fn afflict(&mut self, node: NodeId, what: &str) -> &mut Node {
        self.trace.note(node, format_args!("== {what}"));
        self.nodes.get_mut(&node).expect("the cluster has that node")
    }
}
