//! How soon writes go on when a leader changes, or is alive and cannot take them.

use std::time::Duration;

use klamm_protocol::ResponseError::{self, KafkaStorageError, NotLeaderOrFollower};
use klamm_sim::client::Refusal;
use klamm_sim::{A, Acks, B, C, Cluster, Sim, Topic};

fn led_by_a() -> (Cluster, Topic) {
    let mut cluster = Sim::seeded(7).controllers(3).brokers([A, B, C]).start();
    let orders = cluster.topic("orders").on([A, B, C]).min_insync(2).create();
    cluster.produce(orders, "paid", Acks::All).expect_acked();
    (cluster, orders)
}

fn controllers(cluster: &Cluster) -> Vec<i32> {
    cluster.nodes().into_iter().filter(|node| ![A, B, C].contains(node)).collect()
}

#[track_caller]
fn expect_refused_by_a(cluster: &mut Cluster, topic: Topic, error: ResponseError) {
    let delivery = cluster.produce_via(A, topic, "refused", Acks::All);
    assert_eq!(delivery.expect_never_acked(), Refusal::Answered(error));
}

/// Leaves less than producers need, and has each broker find that out.
fn fill_disks(cluster: &mut Cluster, topic: Topic, nodes: &[i32]) {
    for &node in nodes {
        let disk = cluster.disk(node);
        disk.set_capacity(Some(disk.used_bytes() + (4 << 20)));
    }
    for _ in 0..2 {
        cluster.run_for(Duration::from_secs(2));
        for &node in nodes {
            drop(cluster.produce_via(node, topic, "noticing", Acks::All));
        }
    }
}

#[test]
fn a_follower_that_syncs_before_the_new_leader_hears_of_its_election_is_counted() {
    let (mut cluster, orders) = led_by_a();
    cluster.stall_disk(C);
    drop(cluster.produce_via(A, orders, "shipped", Acks::All));
    cluster.run_for(Duration::from_millis(100));
    controllers(&cluster).into_iter().for_each(|node| cluster.cut_one_way(node, B));
    cluster.kill(A);
    cluster.run_for(Duration::from_secs(1));
    assert_eq!((cluster.partition(orders).leader, cluster.leader(orders)), (Some(B), None));

    cluster.disk(C).set_stalled(false);
    cluster.run_for(Duration::from_millis(100));
    cluster.heal();
    cluster.run_for(Duration::from_secs(1));
    assert_eq!(cluster.log(B, orders).unwrap().offsets().high_watermark, 2);
}

#[test]
fn a_leader_that_is_cut_off_sends_producers_away_before_their_timeout() {
    let (mut cluster, orders) = led_by_a();
    cluster.isolate(A);
    let waiting = cluster.produce_via(A, orders, "lost", Acks::All);
    cluster.run_for(Duration::from_secs(5));
    assert!(waiting.is_answered());
    assert_eq!(waiting.expect_never_acked(), Refusal::Answered(NotLeaderOrFollower));
    expect_refused_by_a(&mut cluster, orders, NotLeaderOrFollower);
    assert_eq!(cluster.log_on(A, orders), ["paid", "lost"]);
}

#[test]
fn a_leader_with_no_controller_takes_writes_again_when_its_follower_returns() {
    let (mut cluster, orders) = led_by_a();
    controllers(&cluster).into_iter().for_each(|node| cluster.kill(node));
    cluster.isolate(C);
    drop(cluster.produce_via(A, orders, "delayed", Acks::All));
    cluster.run_for(Duration::from_secs(5));
    expect_refused_by_a(&mut cluster, orders, NotLeaderOrFollower);
    cluster.heal();
    cluster.produce(orders, "shipped", Acks::All).expect_acked();
    assert_eq!(cluster.log_on(C, orders), ["paid", "delayed", "shipped"]);
}

#[test]
fn a_leader_with_a_full_disk_gives_way_to_replicas_with_room() {
    let (mut cluster, orders) = led_by_a();
    fill_disks(&mut cluster, orders, &[A]);
    cluster.produce(orders, "shipped", Acks::All).expect_acked();
    assert!(cluster.leader_is_one_of(orders, [B, C]));
}

#[test]
fn a_leader_stays_when_every_disk_is_full() {
    let (mut cluster, orders) = led_by_a();
    let epoch = cluster.partition(orders).leader_epoch;
    fill_disks(&mut cluster, orders, &[A, B, C]);
    for _ in 0..10 {
        expect_refused_by_a(&mut cluster, orders, KafkaStorageError);
        cluster.run_for(Duration::from_secs(1));
    }
    assert_eq!(cluster.partition(orders).leader_epoch, epoch);
}
