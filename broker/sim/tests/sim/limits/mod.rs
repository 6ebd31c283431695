//! The limits of `docs/limits.md` that take a whole broker to show.

mod holdings;
mod intake;
mod tables;

use std::time::Duration;

use klamm_protocol::messages::{ApiKey, ProduceRequest};
use klamm_sim::client::{self, Connection, PRODUCE_VERSION};
use klamm_sim::{A, Acks, Cluster, Sim, Topic};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

fn lone_with(key: &str, value: impl ToString) -> (Cluster, Topic) {
    let mut cluster = Sim::seeded(1).set(key, value).start();
    let orders = cluster.topic("orders").create();
    (cluster, orders)
}

/// The first bytes of a frame of `bytes`.
fn announcement(key: ApiKey, bytes: usize) -> Vec<u8> {
    [&(bytes as u32).to_be_bytes()[..], &(key as i16).to_be_bytes()].concat()
}

/// `count` connections that have each sent `bytes`, and read nothing.
fn having_sent(cluster: &mut Cluster, count: usize, bytes: &[u8]) -> Vec<Connection> {
    let client = cluster.client();
    let send = async |_| {
        let mut connection = client.connect(A).await.unwrap();
        connection.send_bytes(bytes).await.unwrap();
        connection
    };
    let connections = cluster.block_on(futures::future::join_all((0..count).map(send)));
    cluster.run_for(Duration::from_millis(20));
    connections
}

fn produce_of(cluster: &Cluster, topic: Topic, bytes: usize) -> ProduceRequest {
    client::produce(topic, client::batch(cluster.now_ms(), [vec![b'x'; bytes]]), Acks::All)
}

/// How long a new client waits for a write of `bytes` to be acknowledged, in simulated time.
#[track_caller]
fn write_ms(cluster: &mut Cluster, topic: Topic, bytes: usize) -> i64 {
    let (request, began_ms) = (produce_of(cluster, topic, bytes), cluster.now_ms());
    client::produced(cluster.request(A, PRODUCE_VERSION, request)).unwrap();
    cluster.now_ms() - began_ms
}

fn metric(cluster: &Cluster, name: &str) -> usize {
    cluster.metric(A, name).unwrap() as usize
}
