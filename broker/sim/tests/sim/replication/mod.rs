//! Races between leaders, followers and the controller that have cost other brokers their data.

mod elections;
mod isr;
mod logs;

use std::time::Duration;

use klamm_protocol::NodeId;
use klamm_sim::{A, Acks, B, C, Cluster, FIRST_CONTROLLER, Sim, Topic};

const CONTROLLER: NodeId = FIRST_CONTROLLER;

fn sim() -> Sim {
    Sim::seeded(7).controllers(1).brokers([A, B, C])
}

/// Silence fences nobody here, so a broker can go without news for as long as a story needs.
fn patient_sim() -> Sim {
    sim().set("broker.session.timeout.ms", 60_000)
}

/// A topic that A leads, holding "paid", with a min ISR of 2.
fn paid(sim: Sim) -> (Cluster, Topic) {
    let mut cluster = sim.start();
    cluster.forbid_loss();
    let orders = cluster.topic("orders").min_insync(2).create();
    cluster.produce(orders, "paid", Acks::All).expect_acked();
    (cluster, orders)
}

/// Runs for a while, during all of which something must hold.
#[track_caller]
fn expect_for(cluster: &mut Cluster, seconds: i64, what: &str, holds: impl Fn(&Cluster) -> bool) {
    let end_ms = cluster.now_ms() + seconds * 1000;
    cluster.run_until(what, |c| c.now_ms() >= end_ms || !holds(c));
    assert!(holds(cluster), "it is not so that {what}");
}

/// Kills C and then B, which leaves A alone in the ISR and B eligible.
fn leave_a_alone(cluster: &mut Cluster, topic: Topic) {
    for (node, isr) in [(C, vec![A, B]), (B, vec![A])] {
        cluster.kill(node);
        cluster.run_until("it has left the ISR", |c| c.isr(topic) == isr);
    }
    assert_eq!(cluster.partition(topic).elr, [B]);
    cluster.run_for(Duration::from_millis(100));
}

/// Heals the cluster, and has each replica in turn serve exactly these values.
#[track_caller]
fn expect_from_each(cluster: &mut Cluster, topic: Topic, values: &[&str]) {
    cluster.recover();
    for node in cluster.partition(topic).replicas.clone() {
        cluster.make_leader(topic, node);
        assert_eq!(cluster.consume(topic), values, "from {node}");
    }
}

fn high_watermark(cluster: &Cluster, node: NodeId, topic: Topic) -> i64 {
    cluster.log(node, topic).unwrap().offsets().high_watermark
}

fn has_logged(cluster: &Cluster, text: &str) -> bool {
    cluster.trace().iter().any(|line| line.contains(text))
}
