//! What connections hold while they wait. In the simulator they share 32 MiB.

use std::time::Duration;

use klamm_protocol::call::encode_request;
use klamm_protocol::messages::{ApiKey, ApiVersionsRequest};
use klamm_sim::client::{self, FETCH_VERSION};
use klamm_sim::{A, Cluster};

use super::{KIB, announcement, having_sent, lone_with, metric, write_ms};
use crate::common::lone;

fn evicted(cluster: &Cluster) -> usize {
    metric(cluster, "klamm_evicted_connections_total")
}

#[test]
fn consumers_that_never_read_are_closed_oldest_first_and_others_are_served() {
    let (mut cluster, orders) = lone_with("klamm.memory.bytes", 16 << 20);
    write_ms(&mut cluster, orders, 900 * KIB);
    let mut idle = cluster.connect(A);
    let fetch = encode_request(&client::fetch(orders, 0), FETCH_VERSION, 1, "deaf").unwrap();
    let mut first = having_sent(&mut cluster, 30, &fetch);
    cluster.run_for(Duration::from_secs(1));
    assert_eq!(evicted(&cluster), 0);

    let mut second = having_sent(&mut cluster, 30, &fetch);
    cluster.run_for(Duration::from_millis(200));
    assert!((24..=30).contains(&evicted(&cluster)), "{}", evicted(&cluster));
    assert_eq!(cluster.consume(orders).len(), 1);
    let mut can_finish = |it: &mut client::Connection| cluster.block_on(it.receive_frame()).is_ok();
    assert!(second.iter_mut().all(&mut can_finish));
    assert!(!first.iter_mut().all(&mut can_finish));
    cluster.block_on(idle.call(0, &ApiVersionsRequest::default())).unwrap();
}

#[test]
fn a_fetch_returns_less_while_other_connections_hold_much() {
    let (mut cluster, orders) = lone_with("klamm.memory.bytes", 16 << 20);
    (0..9).for_each(|_| _ = write_ms(&mut cluster, orders, 100 * KIB));
    let batches = |cluster: &mut Cluster| {
        client::fetched(&cluster.request(A, FETCH_VERSION, client::fetch(orders, 0))).unwrap().len()
    };
    assert_eq!(batches(&mut cluster), 9);
    let _open = having_sent(&mut cluster, 265, &announcement(ApiKey::Metadata, 120 * KIB));
    assert_eq!((batches(&mut cluster), evicted(&cluster)), (2, 0));
}

#[test]
fn small_frames_that_are_never_finished_are_closed_when_they_hold_too_much() {
    let (mut cluster, orders) = lone();
    let _open = having_sent(&mut cluster, 400, &announcement(ApiKey::Produce, 120 * KIB));
    assert!(write_ms(&mut cluster, orders, 100 * KIB) < 100);
    assert!((127..=170).contains(&evicted(&cluster)), "{}", evicted(&cluster));
}

#[test]
fn large_requests_that_wait_are_closed_when_they_hold_too_much() {
    let (mut cluster, orders) = lone();
    let mut waiting = client::fetch(orders, 0).with_min_bytes(1).with_max_wait_ms(60_000);
    waiting.topics[0].partitions = vec![waiting.topics[0].partitions[0].clone(); 20_000];
    let waiting = encode_request(&waiting, FETCH_VERSION, 1, "patient").unwrap();
    // Each counts for about 10 MiB.
    let _first = having_sent(&mut cluster, 3, &waiting);
    assert_eq!(evicted(&cluster), 0);
    let _last = having_sent(&mut cluster, 1, &waiting);
    assert!(evicted(&cluster) >= 1);
}
