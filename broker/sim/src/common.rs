//! Settings that several topics of tests start from.

use std::ops::RangeInclusive;

use bytes::Bytes;
use kafka_protocol::protocol::Message;
use klamm_protocol::{NodeId, ResponseError};
use klamm_sim::client::{self, PRODUCE_VERSION, Refusal};
use klamm_sim::{A, Acks, B, C, Cluster, Sim, Topic};

pub fn versions<M: Message>() -> RangeInclusive<i16> {
    M::VERSIONS.min..=M::VERSIONS.max
}

/// Node A by itself, and an empty topic.
pub fn lone() -> (Cluster, Topic) {
    let mut cluster = Sim::seeded(1).start();
    let orders = cluster.topic("orders").create();
    (cluster, orders)
}

/// Three combined nodes, and an empty topic that A leads.
pub fn three() -> (Cluster, Topic) {
    let mut cluster = Sim::seeded(1).brokers([A, B, C]).start();
    let orders = cluster.topic("orders").create();
    (cluster, orders)
}

/// Kills the leader, and gives the next one.
pub fn fail_over(cluster: &mut Cluster, topic: Topic) -> NodeId {
    let old = cluster.leader(topic).unwrap();
    cluster.kill(old);
    cluster.run_until("another leads", |c| c.leader(topic).is_some());
    cluster.leader(topic).unwrap()
}

/// One `acks=all` attempt on the leader.
pub fn write(cluster: &mut Cluster, topic: Topic, batch: Bytes) -> Result<i64, Refusal> {
    let (leader, request) = (cluster.leader(topic).unwrap(), client::produce(topic, batch, Acks::All));
    client::produced(cluster.request(leader, PRODUCE_VERSION, request))
}

pub fn write_values(cluster: &mut Cluster, topic: Topic, values: &[&str]) -> i64 {
    let batch = client::batch(cluster.now_ms(), values);
    write(cluster, topic, batch).unwrap()
}

pub fn refused<T>(error: ResponseError) -> Result<T, Refusal> {
    Err(Refusal::Answered(error))
}
