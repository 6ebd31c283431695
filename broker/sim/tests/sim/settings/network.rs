//! Connections and the size of what they carry.

use std::time::Duration;

use klamm_protocol::ResponseError::MessageTooLarge;
use klamm_protocol::messages::ApiVersionsRequest;
use klamm_sim::client::{self, Connection, PRODUCE_VERSION};
use klamm_sim::{A, Acks, Cluster};

use super::{assert_about, lone_with, time_until};
use crate::common::{refused, write};

fn is_served(cluster: &mut Cluster, connection: &mut Connection) -> bool {
    cluster.block_on(connection.call(0, &ApiVersionsRequest::default())).is_ok()
}

#[test]
fn message_max_bytes_bounds_a_batch() {
    let (mut cluster, orders) = lone_with(&[("message.max.bytes", "1000")]);
    let [small, large] = [900, 1000].map(|it| client::batch(cluster.now_ms(), ["x".repeat(it)]));
    assert_eq!(write(&mut cluster, orders, small), Ok(0));
    assert_eq!(write(&mut cluster, orders, large), refused(MessageTooLarge));
}

#[test]
fn socket_request_max_bytes_bounds_a_request() {
    let (mut cluster, orders) = lone_with(&[("socket.request.max.bytes", "2000")]);
    let answered = [1000, 2000].map(|bytes| {
        let batch = client::batch(cluster.now_ms(), ["x".repeat(bytes)]);
        let (client, request) = (cluster.client(), client::produce(orders, batch, Acks::All));
        cluster.block_on(client.call(A, PRODUCE_VERSION, &request)).is_ok()
    });
    assert_eq!(answered, [true, false]);
}

#[test]
fn queued_max_requests_bounds_what_one_connection_has_waiting() {
    let appended = ["2", "500"].map(|most| {
        let (mut cluster, orders) = lone_with(&[("queued.max.requests", most)]);
        let request = client::produce(orders, client::batch(cluster.now_ms(), ["a"]), Acks::All);
        let mut connection = cluster.connect(A);
        cluster.stall_disk(A);
        for _ in 0..5 {
            cluster.block_on(connection.send(PRODUCE_VERSION, &request)).unwrap();
        }
        cluster.run_for(Duration::from_millis(200));
        cluster.log(A, orders).unwrap().offsets().end
    });
    assert_eq!(appended, [2, 5]);
}

#[test]
fn max_connections_per_ip_closes_the_next_until_one_has_left() {
    let (mut cluster, _) = lone_with(&[("max.connections.per.ip", "2")]);
    cluster.run_for(Duration::from_millis(100));
    let mut connections = [(); 3].map(|()| {
        let mut connection = cluster.connect(A);
        is_served(&mut cluster, &mut connection).then_some(connection)
    });
    assert_eq!(connections.each_ref().map(Option::is_some), [true, true, false]);

    connections[0] = None;
    cluster.run_for(Duration::from_millis(100));
    let mut later = cluster.connect(A);
    assert!(is_served(&mut cluster, &mut later));
}

#[test]
fn connections_max_idle_ms_counts_from_the_last_request() {
    let (mut cluster, _) = lone_with(&[("connections.max.idle.ms", "2000")]);
    let mut connection = cluster.connect(A);
    cluster.run_for(Duration::from_millis(1500));
    assert!(is_served(&mut cluster, &mut connection));
    let closed = cluster.spawn(async move { connection.receive_frame().await.is_err() });
    assert_about(time_until(&mut cluster, "it is closed", |_| closed.is_done()), 1900..2200);
    assert!(cluster.wait(closed));
}
