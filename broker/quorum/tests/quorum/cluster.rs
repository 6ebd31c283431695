//! Several quorums in one task, on memory disks and a network that tests can cut.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use klamm_host::Entropy;
use klamm_host::memory::{self, MemoryDisk, SeededEntropy};
use klamm_quorum::{
    Address, Contact, NodeId, Quorum, QuorumOptions, StartError, StateMachine, Status, Transport,
};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use uuid::Uuid;

/// Simulated time, so this is no test of the machine's speed.
const PATIENCE: Duration = Duration::from_secs(20);

/// The entry that a `Ledger` cannot apply.
pub const UNREADABLE: &str = "unreadable";

/// The entry with which a `Ledger` marks a recovery.
pub const RECOVERED: &str = "recovered";

/// A node is reached at its id as a port, whatever the host.
pub fn address(node_id: NodeId) -> Address {
    Address { host: "node".into(), port: node_id as u16 }
}

pub fn contact(node_id: NodeId) -> Contact {
    Contact { node_id: Some(node_id), address: address(node_id) }
}

#[derive(Default)]
pub struct Applied {
    pub entries: Vec<String>,
    pub restores: usize,
}

struct Ledger(Arc<Mutex<Applied>>);

impl StateMachine for Ledger {
    fn apply(&mut self, _: u64, entry: &[u8]) -> Result<(), String> {
        if entry == UNREADABLE.as_bytes() {
            return Err("an entry has a newer format".into());
        }
        self.0.lock().entries.push(String::from_utf8_lossy(entry).into());
        Ok(())
    }

    fn snapshot(&self) -> Vec<u8> {
        postcard::to_stdvec(&self.0.lock().entries).unwrap()
    }

    fn restore(&mut self, _: u64, snapshot: &[u8]) -> Result<(), String> {
        let mut applied = self.0.lock();
        applied.entries = postcard::from_bytes(snapshot).unwrap();
        applied.restores += 1;
        Ok(())
    }

    fn recover(&mut self, _: u64) {
        self.0.lock().entries.push(RECOVERED.into());
    }
}

#[derive(Default)]
struct Wires {
    running: BTreeMap<NodeId, Quorum>,
    /// Directions in which nothing arrives.
    cut: BTreeSet<[NodeId; 2]>,
    /// Nothing arrives before this.
    held_until: Option<Instant>,
    /// The time and the bytes of every delivered request.
    trace: Vec<(Instant, Bytes)>,
}

struct Plug {
    wires: Weak<Mutex<Wires>>,
    from: NodeId,
}

impl Transport for Plug {
    async fn call(&self, to: &Contact, request: Bytes) -> io::Result<Bytes> {
        let to = NodeId::from(to.address.port);
        sleep(Duration::from_millis(1)).await;
        let wires = self.wires.upgrade().ok_or(io::ErrorKind::NetworkDown)?;
        let held_until = wires.lock().held_until;
        if let Some(instant) = held_until {
            tokio::time::sleep_until(instant).await;
        }
        if wires.lock().cut.contains(&[self.from, to]) {
            return std::future::pending().await;
        }
        let target = wires.lock().running.get(&to).cloned();
        let target = target.ok_or(io::ErrorKind::ConnectionRefused)?;
        wires.lock().trace.push((Instant::now(), request.clone()));
        let reply = target.handle(request).await;
        if wires.lock().cut.contains(&[to, self.from]) {
            return std::future::pending().await;
        }
        Ok(reply)
    }
}

pub struct Node {
    pub disk: Arc<MemoryDisk>,
    pub options: QuorumOptions,
    pub applied: Arc<Mutex<Applied>>,
}

pub struct Cluster {
    seed: u64,
    born: Instant,
    pub entropy: Arc<SeededEntropy>,
    pub nodes: BTreeMap<NodeId, Node>,
    wires: Arc<Mutex<Wires>>,
}

impl Cluster {
    /// Nodes `1..=size`, empty and not yet started.
    pub fn new(seed: u64, size: NodeId) -> Self {
        let entropy = SeededEntropy::new(seed);
        let node = |node_id| Node {
            disk: MemoryDisk::new(entropy.next_u64()),
            options: QuorumOptions {
                node_id,
                disk_id: Uuid::from_u128(entropy.next_u64().into()),
                directory: "/quorum".into(),
                voters: (1..=size).map(contact).collect(),
                expected_cluster_id: None,
                recover_from: None,
                snapshot_interval_entries: 16,
            },
            applied: Arc::default(),
        };
        let nodes = (1..=size).map(|id| (id, node(id))).collect();
        Self { seed, born: Instant::now(), entropy, nodes, wires: Arc::default() }
    }

    pub async fn founded(seed: u64, size: NodeId) -> Self {
        let mut cluster = Self::new(seed, size);
        cluster.start_stopped().await;
        cluster.settle().await;
        cluster
    }

    pub fn node(&mut self, id: NodeId) -> &mut Node {
        self.nodes.get_mut(&id).unwrap()
    }

    pub async fn try_start(&mut self, id: NodeId) -> Result<(), StartError> {
        let plug = Plug { wires: Arc::downgrade(&self.wires), from: id };
        let seed = self.entropy.next_u64();
        let node = self.node(id);
        node.applied = Arc::default();
        let (host, ledger) = (memory::host(node.disk.clone(), seed), Ledger(node.applied.clone()));
        let quorum = Quorum::start(host, node.options.clone(), ledger, plug).await?;
        self.wires.lock().running.insert(id, quorum);
        Ok(())
    }

    pub async fn start(&mut self, id: NodeId) {
        self.try_start(id).await.unwrap();
    }

    pub async fn start_stopped(&mut self) {
        let running = self.running();
        for id in (1..=self.nodes.len() as NodeId).filter(|id| !running.contains(id)) {
            self.start(id).await;
        }
    }

    pub fn power_cut(&mut self, id: NodeId) {
        self.node(id).disk.power_cut();
        self.wires.lock().running.remove(&id);
    }

    pub fn wipe(&mut self, id: NodeId) {
        self.power_cut(id);
        let disk_id = Uuid::from_u128(self.entropy.next_u64().into());
        let node = self.node(id);
        node.disk.wipe();
        node.options.disk_id = disk_id;
    }

    pub fn cut(&self, a: NodeId, b: NodeId) {
        self.wires.lock().cut.extend([[a, b], [b, a]]);
    }

    pub fn isolate(&self, id: NodeId) {
        self.nodes.keys().for_each(|other| self.cut(id, *other));
    }

    /// Others still hear the node.
    pub fn deafen(&self, id: NodeId) {
        self.wires.lock().cut.extend(self.nodes.keys().map(|other| [*other, id]));
    }

    pub fn hold_messages(&self, duration: Duration) {
        self.wires.lock().held_until = Some(Instant::now() + duration);
    }

    pub fn heal(&self) {
        self.wires.lock().cut.clear();
    }

    pub fn running(&self) -> Vec<NodeId> {
        self.wires.lock().running.keys().copied().collect()
    }

    pub fn quorum(&self, id: NodeId) -> Quorum {
        self.wires.lock().running[&id].clone()
    }

    pub fn status(&self, id: NodeId) -> Status {
        self.quorum(id).status().borrow().clone()
    }

    pub fn entries(&self, id: NodeId) -> Vec<String> {
        self.nodes[&id].applied.lock().entries.clone()
    }

    pub fn trace(&self) -> Vec<(Duration, Bytes)> {
        let wires = self.wires.lock();
        wires.trace.iter().map(|(at, request)| (*at - self.born, request.clone())).collect()
    }

    /// The node that leads in the newest term, and that term.
    pub fn leading(&self) -> Option<(NodeId, u64)> {
        let leaders = self.running().into_iter();
        leaders.filter_map(|id| Some((id, self.status(id).leading?))).max_by_key(|(_, term)| *term)
    }

    pub fn others(&self, id: NodeId) -> Vec<NodeId> {
        self.nodes.keys().copied().filter(|other| *other != id).collect()
    }

    pub async fn run_until(&self, what: &str, done: impl Fn(&Self) -> bool) {
        let deadline = Instant::now() + PATIENCE;
        while !done(self) {
            if Instant::now() > deadline {
                let statuses: Vec<_> = self.running().iter().map(|id| self.status(*id)).collect();
                panic!("seed {}: never saw that {what}: {statuses:#?}", self.seed);
            }
            sleep(Duration::from_millis(5)).await;
        }
    }

    pub async fn blocked_by(&self, id: NodeId, words: &str) {
        let says = |cluster: &Self| cluster.status(id).blocker.is_some_and(|b| b.contains(words));
        self.run_until(&format!("node {id} says {words:?}"), says).await;
    }

    /// Waits until one node leads and all that run agree with it. Returns it and its term.
    pub async fn settle(&self) -> (NodeId, u64) {
        let agreed = |cluster: &Self| {
            let Some((leader, _)) = cluster.leading() else { return false };
            cluster.running().into_iter().all(|id| {
                let status = cluster.status(id);
                let follows = status.caught_up && status.leader == Some(leader);
                follows && cluster.entries(id) == cluster.entries(leader)
            })
        };
        self.run_until("all follow one leader", agreed).await;
        self.leading().unwrap()
    }

    pub async fn commit(&self, entry: &str) {
        self.run_until("a node leads", |cluster| cluster.leading().is_some()).await;
        let (leader, term) = self.leading().unwrap();
        self.quorum(leader).propose(term, entry.to_owned().into()).await.unwrap();
        assert_eq!(self.entries(leader).last().unwrap(), entry);
    }

    pub async fn expect_everywhere(&self, entries: &[&str]) {
        let (leader, _) = self.settle().await;
        assert_eq!(self.entries(leader), entries, "seed {}", self.seed);
    }
}

/// Long enough for any election or founding that was going to happen.
pub async fn a_long_while() {
    sleep(Duration::from_secs(5)).await;
}
