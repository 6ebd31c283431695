//! Short stories about replication and recovery.

use std::path::Path;
use std::time::Duration;

use klamm_host::Disk;
use klamm_protocol::ResponseError;
use klamm_protocol::messages::AlterConfigsRequest;
use klamm_protocol::messages::alter_configs_request::{AlterConfigsResource, AlterableConfig};
use klamm_quorum::QuorumOptions;
use klamm_sim::client::Refusal;
use klamm_sim::{A, Acks, B, C, Cluster, DATA_FOLDER, FIRST_CONTROLLER, Sim, Topic, Traffic};

const TOPIC_RESOURCE: i8 = 2;

/// Three brokers beside their controllers, and a topic that A leads, holding "paid".
fn paid() -> (Cluster, Topic) {
    let mut cluster = Sim::seeded(7).controllers(3).brokers([A, B, C]).start();
    let orders = cluster.topic("orders").on([A, B, C]).min_insync(2).create();
    cluster.produce(orders, "paid", Acks::All).expect_acked();
    (cluster, orders)
}

#[test]
fn an_acknowledged_write_outlives_its_leader() {
    let mut cluster = Sim::seeded(7).controllers(3).brokers([A, B, C]).start();
    let orders = cluster.topic("orders").on([A, B, C]).min_insync(2).create();
    cluster.produce(orders, "paid", Acks::All).expect_acked();

    // Cut off, A stores a write that no follower will ever see.
    cluster.isolate(A);
    let doomed = cluster.produce_via(A, orders, "lost", Acks::All);
    cluster.run_until("B or C leads", |c| c.leader_is_one_of(orders, [B, C]));
    cluster.produce(orders, "shipped", Acks::All).expect_acked();

    // On its return, A must drop that write and follow the new history.
    cluster.heal();
    cluster.run_until("A is in sync", |c| c.isr(orders).contains(&A));
    doomed.expect_never_acked();
    assert_eq!(cluster.log_on(A, orders), ["paid", "shipped"]);
}

#[test]
fn an_acknowledged_write_outlives_its_leader_and_a_power_cut() {
    let (mut cluster, orders) = paid();
    cluster.isolate(A);
    let doomed = cluster.produce_via(A, orders, "lost", Acks::All);
    cluster.run_until("B or C leads", |c| c.leader_is_one_of(orders, [B, C]));
    assert_eq!(cluster.log_on(A, orders), ["paid", "lost"]);
    cluster.produce(orders, "shipped", Acks::All).expect_acked();

    for node in cluster.nodes() {
        cluster.power_cut(node);
    }
    cluster.recover();
    assert_eq!(cluster.isr(orders), [A, B, C]);
    doomed.expect_never_acked();
    for node in [A, B, C] {
        assert_eq!(cluster.log_on(node, orders), ["paid", "shipped"]);
    }
    assert_eq!(cluster.consume(orders), ["paid", "shipped"]);
}

#[test]
fn a_lone_node_keeps_every_write_through_power_cuts() {
    let mut cluster = Sim::seeded(1).start();
    let orders = cluster.topic("orders").create();
    let values: Vec<_> = (0..8).map(|number| number.to_string()).collect();
    for value in &values {
        cluster.produce(orders, value, Acks::Leader).expect_acked();
        cluster.power_cut(A);
        cluster.recover();
    }
    assert_eq!(cluster.consume(orders), values);
}

#[test]
fn a_stopping_broker_hands_over_before_it_exits() {
    let (mut cluster, orders) = paid();
    cluster.begin_stop(A);
    cluster.run_until("A has exited", |c| {
        assert!(c.partition(orders).leader.is_some(), "the partition went offline");
        !c.is_running(A)
    });
    assert!(cluster.leader_is_one_of(orders, [B, C]));
    assert_eq!(cluster.isr(orders), [B, C]);
}

#[test]
fn a_rolling_restart_of_combined_nodes_loses_nothing() {
    let mut cluster = Sim::seeded(2).brokers([A, B, C]).start();
    let orders = cluster.topic("orders").partitions(3).create();
    let traffic = Traffic::start(&cluster, orders);
    for node in [A, B, C] {
        traffic.await_progress(&mut cluster);
        cluster.stop(node);
        assert!(!cluster.image().is_live(node));
        cluster.recover();
    }
    traffic.finish(&mut cluster);
}

#[test]
fn a_whole_cluster_told_to_stop_at_once_exits() {
    let mut cluster = Sim::seeded(3).brokers([A, B, C]).start();
    let orders = cluster.topic("orders").create();
    cluster.produce(orders, "paid", Acks::All).expect_acked();
    for node in [A, B, C] {
        cluster.begin_stop(node);
    }
    cluster.run_until("all have exited", |c| [A, B, C].iter().all(|node| !c.is_running(*node)));
    cluster.recover();
    assert_eq!(cluster.consume(orders), ["paid"]);
}

#[test]
fn wiped_nodes_are_refilled_one_after_another() {
    let mut cluster = Sim::seeded(4).brokers([A, B, C]).start();
    let orders = cluster.topic("orders").create();
    cluster.produce(orders, "paid", Acks::All).expect_acked();
    let cluster_id = cluster.image().cluster_id();
    for node in [A, B, C] {
        cluster.wipe(node);
        cluster.recover();
        assert_eq!(cluster.log_on(node, orders), ["paid"]);
    }
    assert_eq!(cluster.image().cluster_id(), cluster_id);
    assert_eq!(cluster.produce(orders, "shipped", Acks::All).expect_acked(), 1);
}

#[test]
fn the_last_replica_standing_does_not_lead_once_it_is_wiped() {
    let (mut cluster, orders) = paid();
    for (node, isr) in [(C, vec![A, B]), (B, vec![A])] {
        cluster.kill(node);
        cluster.run_until("it has left the ISR", |c| c.isr(orders) == isr);
    }
    let refusal = cluster.produce_via(A, orders, "unsafe", Acks::All).expect_never_acked();
    assert_eq!(refusal, Refusal::Answered(ResponseError::NotEnoughReplicas));

    cluster.wipe(A);
    cluster.restart(A);
    cluster.run_for(Duration::from_secs(4));
    assert_eq!(cluster.partition(orders).leader, None);
    cluster.recover();
    assert_eq!(cluster.consume(orders), ["paid"]);
}

#[test]
fn a_topic_recreated_while_a_broker_is_down_starts_empty_there() {
    let (mut cluster, old) = paid();
    cluster.power_cut(C);
    cluster.run_until("C is fenced", |c| !c.image().is_live(C));
    cluster.delete_topic(old);
    let new = cluster.topic("orders").on([A, B, C]).create();
    assert_eq!(cluster.produce(new, "fresh", Acks::All).expect_acked(), 0);

    for _ in 0..2 {
        cluster.recover();
        assert_eq!(cluster.log_on(C, new), ["fresh"]);
        assert!(cluster.log(C, old).is_none());
        cluster.stop(C);
    }
    let mut names = cluster.disk(C).list(Path::new(DATA_FOLDER)).unwrap();
    names.retain(|name| name.contains("orders"));
    assert_eq!(names, ["orders-0"]);
}

#[test]
fn a_node_that_returns_behind_a_snapshot_learns_of_deletions() {
    let mut cluster = Sim::seeded(8).brokers([A, B, C]).start();
    let (old, kept) = (cluster.topic("old").create(), cluster.topic("kept").create());
    cluster.produce(old, "gone", Acks::All).expect_acked();
    cluster.produce(kept, "paid", Acks::All).expect_acked();
    cluster.stop(C);
    cluster.delete_topic(old);

    // Each change is one entry, and the quorum drops its log behind a snapshot.
    let mut connection = cluster.connect(A);
    for number in 0..QuorumOptions::SNAPSHOT_INTERVAL_ENTRIES + 20 {
        let change = AlterableConfig::default().with_name("max.message.bytes".into());
        let resource = AlterConfigsResource::default()
            .with_resource_type(TOPIC_RESOURCE)
            .with_resource_name(kept.name.into())
            .with_configs(vec![change.with_value(Some((10_000 + number).to_string().into()))]);
        let request = AlterConfigsRequest::default().with_resources(vec![resource]);
        assert_eq!(
            cluster.block_on(connection.call(2, &request)).unwrap().responses[0].error_code,
            0
        );
    }
    cluster.recover();
    for node in [A, B, C] {
        cluster.power_cut(node);
    }
    cluster.recover();
    assert_eq!(cluster.log_on(C, kept), ["paid"]);
    cluster.run_until("C has deleted the folder", |c| {
        c.disk(C).list(Path::new(DATA_FOLDER)).unwrap().iter().all(|name| !name.starts_with("old"))
    });
}

#[test]
fn a_leader_that_cannot_reach_its_followers_is_replaced() {
    let (mut cluster, orders) = paid();
    cluster.cut(A, B);
    cluster.cut(A, C);
    cluster.produce(orders, "shipped", Acks::All).expect_acked();
    assert!(cluster.leader_is_one_of(orders, [B, C]));
}

#[test]
fn a_stalled_disk_does_not_stop_writes() {
    for stalled in [A, B] {
        let (mut cluster, orders) = paid();
        cluster.stall_disk(stalled);
        cluster.produce(orders, "shipped", Acks::All).expect_acked();
        assert!(!cluster.isr(orders).contains(&stalled));
        cluster.recover();
        assert_eq!(cluster.log_on(stalled, orders), ["paid", "shipped"]);
    }
}

#[test]
fn a_broker_whose_disk_fails_exits_and_is_replaced() {
    let (mut cluster, orders) = paid();
    cluster.disk(A).fail_after(0);
    let doomed = cluster.produce_via(A, orders, "maybe", Acks::All);
    assert!(cluster.await_failure(A).contains("the simulated disk failed"));
    cluster.produce(orders, "shipped", Acks::All).expect_acked();
    doomed.expect_never_acked();
}

#[test]
fn writes_go_on_without_a_quorum() {
    let (mut cluster, orders) = paid();
    for controller in FIRST_CONTROLLER..FIRST_CONTROLLER + 3 {
        cluster.kill(controller);
    }
    cluster.run_for(Duration::from_secs(5));
    let write = cluster.produce_via(A, orders, "shipped", Acks::All);
    cluster.run_until("the write is answered", |_| write.is_answered());
    write.expect_acked();

    // The brokers were silent only because nobody was listening.
    cluster.recover();
    assert_eq!(cluster.partition(orders).leader_epoch, 0);
}

#[test]
fn a_frozen_controller_fences_nobody_when_it_wakes() {
    let mut cluster = Sim::seeded(5).controllers(1).brokers([A, B, C]).start();
    let orders = cluster.topic("orders").create();
    let before = cluster.partition(orders).clone();
    cluster.freeze(FIRST_CONTROLLER);
    cluster.run_for(Duration::from_secs(5));
    cluster.heal();
    cluster.run_for(Duration::from_secs(4));
    assert_eq!(cluster.partition(orders), &before);
}

#[test]
fn a_broker_refuses_to_join_another_cluster() {
    let mut cluster = Sim::seeded(6).controllers(1).start();
    let orders = cluster.topic("orders").create();
    cluster.produce(orders, "paid", Acks::All).expect_acked();
    cluster.stop(A);

    cluster.wipe(FIRST_CONTROLLER);
    cluster.restart(FIRST_CONTROLLER);
    cluster.restart(A);
    assert!(cluster.await_failure(A).contains("cluster"));
    assert!(cluster.disk(A).list(&Path::new(DATA_FOLDER).join("orders-0")).is_ok());
}
