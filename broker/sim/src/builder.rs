//! A cluster's shape and settings.

use std::collections::{BTreeMap, BTreeSet};

use klamm_config::BrokerConfig;
use klamm_host::Entropy;
use klamm_protocol::NodeId;

use crate::network::host_name;
use crate::node::Node;
use crate::{A, Cluster, FIRST_CONTROLLER};

pub const DATA_FOLDER: &str = "/data";
pub const CLIENT_PORT: u16 = 9092;
pub const CONTROLLER_PORT: u16 = 9093;

/// Small enough that a few seconds of traffic fill journals, evict caches and roll segments.
const SETTINGS: [(&str, &str); 8] = [
    ("log.dirs", DATA_FOLDER),
    ("controller.listener.names", "CONTROLLER"),
    ("klamm.journal.bytes", "1048576"),
    ("klamm.memory.bytes", "1048576"),
    ("log.segment.bytes", "1048576"),
    ("log.retention.check.interval.ms", "500"),
    ("offsets.topic.num.partitions", "3"),
    ("initial.broker.registration.timeout.ms", "2147483647"),
];

/// By default, one broker that is its own controller.
pub struct Sim {
    seed: u64,
    controllers: NodeId,
    brokers: Vec<NodeId>,
    settings: Vec<(Option<NodeId>, String, String)>,
}

impl Sim {
    pub fn seeded(seed: u64) -> Self {
        Self { seed, controllers: 0, brokers: vec![A], settings: Vec::new() }
    }

    /// Dedicated controllers. With none, the first three brokers hold the quorum.
    pub fn controllers(self, controllers: NodeId) -> Self {
        Self { controllers, ..self }
    }

    pub fn brokers(self, brokers: impl IntoIterator<Item = NodeId>) -> Self {
        Self { brokers: brokers.into_iter().collect(), ..self }
    }

    /// A line in every node's `server.properties`.
    pub fn set(mut self, key: &str, value: impl ToString) -> Self {
        self.settings.push((None, key.to_owned(), value.to_string()));
        self
    }

    /// A line in one node's `server.properties`. An empty value removes the line.
    pub fn set_on(mut self, node: NodeId, key: &str, value: impl ToString) -> Self {
        self.settings.push((Some(node), key.to_owned(), value.to_string()));
        self
    }

    /// Starts every node, and runs until all are ready.
    pub fn start(self) -> Cluster {
        let mut cluster = self.launch();
        cluster.run_until_healthy();
        cluster
    }

    /// Starts every node, and lets no time pass.
    pub fn launch(self) -> Cluster {
        let nodes: BTreeSet<_> = self.voters().into_iter().chain(self.brokers.clone()).collect();
        Cluster::new(self.seed, nodes.into_iter().map(|node| self.config(node)))
    }

    fn voters(&self) -> Vec<NodeId> {
        match self.controllers {
            0 => self.brokers.iter().copied().take(3).collect(),
            count => (FIRST_CONTROLLER..FIRST_CONTROLLER + count).collect(),
        }
    }

    fn config(&self, node: NodeId) -> BrokerConfig {
        let (mut roles, mut listeners) = (Vec::new(), Vec::new());
        if self.brokers.contains(&node) {
            roles.push("broker");
            listeners.push(format!("PLAINTEXT://{}:{CLIENT_PORT}", host_name(node)));
        }
        if self.voters().contains(&node) {
            roles.push("controller");
            listeners.push(format!("CONTROLLER://{}:{CONTROLLER_PORT}", host_name(node)));
        }
        let address = |voter| format!("{voter}@{}:{CONTROLLER_PORT}", host_name(voter));
        let voters: Vec<_> = self.voters().into_iter().map(address).collect();

        let mut pairs = BTreeMap::from(SETTINGS.map(|(key, value)| (key, value.to_owned())));
        pairs.extend([
            ("node.id", node.to_string()),
            ("process.roles", roles.join(",")),
            ("listeners", listeners.join(",")),
            ("controller.quorum.voters", voters.join(",")),
        ]);
        let own = self.settings.iter().filter(|(only, ..)| only.is_none_or(|only| only == node));
        pairs.extend(own.map(|(_, key, value)| (key.as_str(), value.clone())));
        pairs.retain(|_, value| !value.is_empty());
        BrokerConfig::from_pairs(pairs).unwrap_or_else(|error| panic!("node {node}: {error}"))
    }
}

impl Cluster {
    /// Gives a node the file that `sim` would, for its next start. A new node gets a machine.
    pub fn rewrite_settings(&mut self, node: NodeId, sim: &Sim) {
        let (config, seed) = (sim.config(node), self.entropy.next_u64());
        let machine = Node::new(config.clone(), &self.network, &self.trace, seed);
        self.nodes.entry(node).or_insert(machine).config = config;
    }
}
