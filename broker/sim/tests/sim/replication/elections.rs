//! Who may lead after crashes and lost data.

use klamm_protocol::messages::IncrementalAlterConfigsRequest;
use klamm_protocol::messages::incremental_alter_configs_request::{
    AlterConfigsResource, AlterableConfig,
};
use klamm_sim::Damage;

use super::*;

const TOPIC_RESOURCE: i8 = 2;

#[track_caller]
fn expect_offline(cluster: &mut Cluster, topic: Topic) {
    cluster.run_until("the partition is offline", |c| c.partition(topic).leader.is_none());
    expect_for(cluster, 5, "it stays offline", |c| c.partition(topic).leader.is_none());
}

#[test]
fn a_leader_that_restarts_without_a_record_it_streamed_never_resumes_its_epoch() {
    let (mut cluster, orders) = paid(patient_sim());
    cluster.stall_disk(A);
    let _unanswered = cluster.produce_via(A, orders, "streamed", Acks::All);
    cluster.run_until("the followers have it", |c| {
        [B, C].iter().all(|node| c.log(*node, orders).unwrap().offsets().synced_end == 2)
    });
    cluster.power_cut(A);
    cluster.restart(A);
    cluster.run_until("A has its log", |c| c.log(A, orders).is_some());
    assert_eq!(cluster.partition(orders).leader, Some(B));
    assert_eq!(cluster.produce(orders, "shipped", Acks::All).expect_acked(), 2);
    expect_from_each(&mut cluster, orders, &["paid", "streamed", "shipped"]);
}

#[test]
fn a_replica_that_left_a_working_isr_is_never_elected() {
    let (mut cluster, orders) = paid(sim());
    cluster.stop(C);
    cluster.produce(orders, "shipped", Acks::All).expect_acked();
    cluster.kill(A);
    cluster.kill(B);
    cluster.restart(C);
    expect_offline(&mut cluster, orders);
    expect_from_each(&mut cluster, orders, &["paid", "shipped"]);
}

#[test]
fn lowering_min_isr_ends_the_eligibility_of_those_who_left() {
    let (mut cluster, orders) = paid(sim());
    leave_a_alone(&mut cluster, orders);
    let change = AlterableConfig::default().with_name("min.insync.replicas".into());
    let resource = AlterConfigsResource::default()
        .with_resource_type(TOPIC_RESOURCE)
        .with_resource_name(orders.name.into())
        .with_configs(vec![change.with_value(Some("1".into()))]);
    let request = IncrementalAlterConfigsRequest::default().with_resources(vec![resource]);
    assert_eq!(cluster.request(A, 1, request).responses[0].error_code, 0);
    cluster.produce(orders, "shipped", Acks::All).expect_acked();

    cluster.kill(A);
    cluster.restart(B);
    cluster.restart(C);
    expect_offline(&mut cluster, orders);
    expect_from_each(&mut cluster, orders, &["paid", "shipped"]);
}

#[test]
fn the_last_replica_standing_does_not_lead_once_its_log_is_damaged() {
    let (mut cluster, orders) = paid(sim());
    leave_a_alone(&mut cluster, orders);
    cluster.stop(A);
    let is_segment = |path: &std::path::PathBuf| path.extension().is_some_and(|it| it == "log");
    let segment = cluster.files(A).into_iter().find(is_segment).unwrap();
    cluster.damage_file(A, &segment, Damage::Truncate);
    cluster.restart(A);
    expect_offline(&mut cluster, orders);
    assert_eq!(cluster.partition(orders).elr, [B]);
    expect_from_each(&mut cluster, orders, &["paid"]);
}

#[test]
fn after_a_blackout_a_replica_from_an_old_snapshot_waits_for_the_others() {
    let (mut cluster, orders) = paid(sim());
    let snapshot = cluster.snapshot_disk(A);
    cluster.produce(orders, "shipped", Acks::All).expect_acked();
    for node in [A, B, C] {
        cluster.kill(node);
    }
    cluster.run_until("the partition is offline", |c| c.partition(orders).leader.is_none());
    cluster.restore_disk(A, &snapshot);
    cluster.restart(A);
    expect_offline(&mut cluster, orders);
    assert!(has_logged(&cluster, "--election-type unclean"));

    cluster.restart(C);
    cluster.run_until("one leads", |c| c.leader(orders).is_some());
    assert_eq!(cluster.leader(orders), Some(C));
    expect_from_each(&mut cluster, orders, &["paid", "shipped"]);
}

/// With a min ISR of 1, the last leader is the only eligible replica, whatever it comes back with.
#[test]
fn a_follower_keeps_committed_records_that_its_leader_has_lost() {
    let mut cluster = sim().start();
    let orders = cluster.topic("orders").on([A, B]).min_insync(1).create();
    cluster.produce(orders, "paid", Acks::All).expect_acked();
    let snapshot = cluster.snapshot_disk(A);
    cluster.produce(orders, "shipped", Acks::All).expect_acked();
    cluster.run_until("B knows it is committed", |c| high_watermark(c, B, orders) == 2);
    cluster.stop(B);
    cluster.restore_disk(A, &snapshot);
    cluster.restart(A);
    cluster.restart(B);
    cluster.run_for(Duration::from_secs(4));
    assert!(has_logged(&cluster, "leads without committed records"));
    assert_eq!(cluster.log_on(B, orders), ["paid", "shipped"]);
}

#[test]
fn a_leader_whose_disk_hangs_stays_if_nobody_could_replace_it() {
    let (mut cluster, orders) = paid(sim());
    leave_a_alone(&mut cluster, orders);
    cluster.stall_disk(A);
    let _waiting = cluster.produce_via(A, orders, "shipped", Acks::Leader);
    expect_for(&mut cluster, 5, "A leads", |c| c.leader(orders) == Some(A));
    assert!(has_logged(&cluster, "asking to be replaced"));
    assert_eq!(cluster.request(A, 17, klamm_sim::client::fetch(orders, 0)).error_code, 0);
    cluster.restart(B);
    cluster.run_until("B leads", |c| c.leader(orders) == Some(B));
}
