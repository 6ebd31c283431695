//! Retention, and disks that fill.

use std::time::Duration;

use klamm_protocol::ResponseError::{KafkaStorageError, OffsetOutOfRange};
use klamm_protocol::batch::Builder;
use klamm_sim::client::{self, Cursor, EARLIEST, FETCH_VERSION, LATEST};
use klamm_sim::{A, B, C, Cluster, Sim, Topic};

use crate::common::{fail_over, lone, refused, write, write_values};

fn earliest_and_latest(cluster: &mut Cluster, topic: Topic) -> (i64, i64) {
    let mut cursor = Cursor::new(cluster.client(), topic);
    cluster.block_on(async { (cursor.offset_at(EARLIEST).await, cursor.offset_at(LATEST).await) })
}

fn start_on(cluster: &Cluster, node: i32, topic: Topic) -> i64 {
    cluster.log(node, topic).unwrap().offsets().start
}

#[test]
fn once_everything_expires_the_log_is_empty_but_remembers_its_producers() {
    let mut cluster = Sim::seeded(1).brokers([A, B, C]).start();
    let orders = cluster.topic("orders").set("retention.ms", 2000).create();
    let now_ms = cluster.now_ms();
    let old = client::fill(Builder::new().producer(7, 0, 0), now_ms, ["a", "b"]);
    write(&mut cluster, orders, old.clone()).unwrap();
    cluster.run_until("all have dropped it", |c| [A, B, C].map(|n| start_on(c, n, orders)) == [2; 3]);
    assert!(cluster.now_ms() >= now_ms + 2000);
    assert_eq!(earliest_and_latest(&mut cluster, orders), (2, 2));
    let response = cluster.request(A, FETCH_VERSION, client::fetch(orders, 0));
    assert_eq!(client::fetched(&response), refused(OffsetOutOfRange));

    for node in [A, B, C] {
        cluster.power_cut(node);
    }
    cluster.recover();
    assert_eq!(write(&mut cluster, orders, old), Ok(0));
    assert_eq!(write_values(&mut cluster, orders, &["c"]), 2);
}

#[test]
fn a_replica_that_returns_behind_the_start_is_rebuilt_and_can_lead() {
    let mut cluster = Sim::seeded(1).brokers([A, B, C]).start();
    let orders = cluster.topic("orders").set("retention.bytes", 1 << 20).create();
    write_values(&mut cluster, orders, &["first"]);
    cluster.stop(B);
    let large = "x".repeat(300_000);
    for _ in 0..10 {
        write_values(&mut cluster, orders, &[&large]);
    }
    // Three of these batches fill a segment, and at least the limit is kept.
    cluster.run_until("old segments are gone", |c| start_on(c, A, orders) == 7);

    cluster.recover();
    assert_eq!(fail_over(&mut cluster, orders), B);
    assert_eq!(earliest_and_latest(&mut cluster, orders), (7, 11));
    assert_eq!(cluster.consume(orders).len(), 4);
    cluster.run_until("C's files are gone too", |c| c.disk(C).used_bytes() < c.disk(B).used_bytes() + (1 << 20));
}

#[test]
fn a_filling_disk_refuses_writes_early_and_takes_them_again_when_there_is_room() {
    let (mut cluster, orders) = lone();
    write_values(&mut cluster, orders, &["kept"]);
    let disk = cluster.disk(A).clone();
    disk.set_capacity(Some(disk.used_bytes() + (4 << 20)));
    let batch = client::batch(cluster.now_ms(), ["x".repeat(500_000)]);
    let refusal = (0..8).map(|_| {
        cluster.run_for(Duration::from_millis(500));
        write(&mut cluster, orders, batch.clone())
    });
    assert_eq!(refusal.into_iter().find(Result::is_err), Some(refused(KafkaStorageError)));
    assert_eq!(cluster.consume(orders)[0], "kept");

    disk.set_capacity(None);
    cluster.produce(orders, "resumed", klamm_sim::Acks::All).expect_acked();
}
