//! The cluster and the topics that a seed chooses.

use klamm_host::memory::SeededEntropy;
use klamm_protocol::NodeId;

use crate::{A, Cluster, Sim, Topic, pick};

/// Dedicated controllers and brokers. With no controllers, the first three brokers vote.
const SHAPES: [(NodeId, NodeId); 12] = [
    (0, 3),
    (0, 3),
    (0, 4),
    (0, 5),
    (0, 5),
    (3, 3),
    (3, 3),
    (3, 4),
    (1, 3),
    (1, 5),
    (1, 2),
    (0, 1),
];

/// Each key with the values that a seed may give it.
const BROKER_SETTINGS: [(&str, &[&str]); 15] = [
    ("log.dirs", &["/data", "/data", "/data,/more"]),
    ("klamm.journal.bytes", &["1048576", "1048576", "2097152"]),
    ("klamm.memory.bytes", &["1048576", "1048576", "8388608"]),
    ("klamm.scrub.interval.ms", &["700", "2000"]),
    ("klamm.scrub.bytes.per.second", &["4194304", "100000000"]),
    ("log.roll.ms", &["500", "1500", "5000", "3600000"]),
    ("log.index.interval.bytes", &["100", "4096"]),
    ("log.cleaner.backoff.ms", &["200", "1000"]),
    ("broker.session.timeout.ms", &["1500", "3000"]),
    ("replica.lag.time.max.ms", &["800", "4000", "30000"]),
    ("replica.fetch.max.bytes", &["1000", "1048576"]),
    ("leader.imbalance.check.interval.seconds", &["2", "6", "300"]),
    ("offsets.topic.num.partitions", &["1", "2"]),
    ("transaction.state.log.num.partitions", &["1", "2"]),
    ("transaction.abort.timed.out.transaction.cleanup.interval.ms", &["100", "1000"]),
];

/// The cluster, a topic that keeps everything, and a compacted one.
pub fn start(seed: u64) -> (Cluster, Topic, Topic) {
    let entropy = SeededEntropy::new(!seed);
    let (controllers, brokers) = pick(&entropy, &SHAPES);
    let mut sim = Sim::seeded(seed).controllers(controllers).brokers(A..A + brokers);
    let settings = BROKER_SETTINGS.map(|(key, values)| (key, pick(&entropy, values)));
    for (key, value) in settings {
        sim = sim.set(key, value);
    }
    let mut cluster = sim.start();
    cluster.note(format_args!("{controllers} controllers, {brokers} brokers, {settings:?}"));

    let replicas = some_brokers(&cluster, 3);
    let orders = cluster.topic("orders").on(replicas).partitions(2).create();
    let replicas = some_brokers(&cluster, 3);
    let table = (cluster.topic("table").on(replicas))
        .set("cleanup.policy", "compact")
        .set("max.compaction.lag.ms", pick(&entropy, &[300, 2000]))
        .set("delete.retention.ms", pick(&entropy, &[1000, 3000]))
        .create();
    (cluster, orders, table)
}

/// Up to `count` of them, in any order.
pub fn some_brokers(cluster: &Cluster, count: usize) -> Vec<NodeId> {
    let mut left = cluster.brokers();
    let draw = |_| left.swap_remove(cluster.entropy.below(left.len() as u64) as usize);
    (0..count.min(cluster.brokers().len())).map(draw).collect()
}
