//! Who counts as in sync, while the leader and the controller disagree about it.

use klamm_protocol::ResponseError::NotEnoughReplicas;
use klamm_sim::client::Refusal;

use super::*;

/// Cuts a follower off from A until it has left the ISR, over a write of "shipped".
fn drop_from_isr(cluster: &mut Cluster, topic: Topic, node: NodeId) {
    cluster.cut(A, node);
    cluster.produce(topic, "shipped", Acks::All).expect_acked();
    assert!(!cluster.isr(topic).contains(&node));
}

fn reconnect(cluster: &mut Cluster, node: NodeId) {
    cluster.mend(A, node);
    cluster.mend(node, A);
}

#[test]
fn a_leader_alone_in_its_isr_commits_nothing() {
    let (mut cluster, orders) = paid(sim().set("replica.lag.time.max.ms", 500));
    cluster.cut(A, B);
    cluster.cut(A, C);
    let doomed = cluster.produce_via(A, orders, "lost", Acks::All);
    cluster.run_until("A is alone", |c| c.isr(orders) == [A]);
    expect_for(&mut cluster, 1, "nothing is committed", |c| high_watermark(c, A, orders) == 1);
    let refusal = cluster.produce_via(A, orders, "refused", Acks::All).expect_never_acked();
    assert_eq!(refusal, Refusal::Answered(NotEnoughReplicas));

    cluster.kill(A);
    cluster.produce(orders, "shipped", Acks::All).expect_acked();
    expect_from_each(&mut cluster, orders, &["paid", "shipped"]);
    doomed.expect_never_acked();
}

#[test]
fn a_leader_waits_for_a_joiner_that_the_controller_may_have_added() {
    let (mut cluster, orders) = paid(patient_sim());
    drop_from_isr(&mut cluster, orders, C);
    cluster.cut_one_way(CONTROLLER, A);
    reconnect(&mut cluster, C);
    cluster.run_until("the controller has added C", |c| c.isr(orders) == [A, B, C]);

    cluster.cut(A, C);
    let write = cluster.produce_via(A, orders, "billed", Acks::All);
    expect_for(&mut cluster, 5, "the write waits for C", |_| !write.is_answered());
    assert_eq!(cluster.log_on(B, orders), ["paid", "shipped", "billed"]);
    reconnect(&mut cluster, C);
    cluster.run_until("the write is answered", |_| write.is_answered());
    assert_eq!(write.expect_acked(), 2);
}

#[test]
fn reaching_a_new_leaders_stale_high_watermark_is_not_enough_to_join() {
    let (mut cluster, orders) = paid(sim());
    cluster.stall_disk(C);
    cluster.produce(orders, "shipped", Acks::All).expect_acked();
    cluster.cut(A, B);
    cluster.kill(A);
    cluster.run_until("B leads", |c| c.leader(orders) == Some(B));
    assert_eq!(high_watermark(&cluster, B, orders), 1);
    assert_eq!(cluster.log(C, orders).unwrap().offsets().synced_end, 1);

    expect_for(&mut cluster, 2, "C stays out", |c| c.isr(orders) == [B]);
    expect_from_each(&mut cluster, orders, &["paid", "shipped"]);
}

#[test]
fn a_fenced_broker_that_still_replicates_stays_out_of_the_isr() {
    let (mut cluster, orders) = paid(sim());
    cluster.cut(C, CONTROLLER);
    cluster.run_until("C is fenced", |c| !c.image().is_live(C));
    cluster.produce(orders, "shipped", Acks::All).expect_acked();
    expect_for(&mut cluster, 2, "C stays out", |c| c.isr(orders) == [A, B]);
    assert_eq!(cluster.log_on(C, orders), ["paid", "shipped"]);
    expect_from_each(&mut cluster, orders, &["paid", "shipped"]);
}

#[test]
fn the_controller_refuses_a_fenced_joiner_that_the_leader_takes_for_live() {
    let (mut cluster, orders) = paid(patient_sim());
    let write = propose_in_vain(&mut cluster, orders, |cluster| {
        cluster.kill(B);
        cluster.run_until("B is fenced", |c| !c.image().is_live(B));
    });
    assert_eq!(write, 2);
}

#[test]
fn a_delayed_request_does_not_add_a_replica_that_has_returned_empty() {
    let (mut cluster, orders) = paid(patient_sim());
    let old_epoch = cluster.image().broker(B).unwrap().epoch;
    propose_in_vain(&mut cluster, orders, |cluster| {
        cluster.wipe(B);
        cluster.restart(B);
        cluster.run_until("B is back", |c| {
            c.image().broker(B).is_some_and(|it| it.epoch > old_epoch && it.is_live())
        });
    });
    expect_from_each(&mut cluster, orders, &["paid", "shipped", "billed"]);
}

/// Holds back A's request to add B until `meanwhile` has happened, and expects it to be refused.
/// Gives the offset of "billed", a write that had to wait for the answer.
fn propose_in_vain(cluster: &mut Cluster, topic: Topic, meanwhile: impl Fn(&mut Cluster)) -> i64 {
    drop_from_isr(cluster, topic, B);
    cluster.cut_one_way(A, CONTROLLER);
    reconnect(cluster, B);
    cluster.run_until("B has caught up", |c| c.log(B, topic).unwrap().offsets().synced_end == 2);
    cluster.run_for(Duration::from_millis(500));
    cluster.cut(A, B);
    meanwhile(cluster);

    let write = cluster.produce_via(A, topic, "billed", Acks::All);
    expect_for(cluster, 1, "the request is pending", |_| !write.is_answered());
    cluster.mend(A, CONTROLLER);
    expect_for(cluster, 1, "B stays out", |c| c.isr(topic) == [A, C]);
    write.expect_acked()
}

#[test]
fn a_stalled_follower_stays_if_min_isr_needs_it() {
    let mut cluster = sim().start();
    let orders = cluster.topic("orders").min_insync(3).create();
    cluster.produce(orders, "paid", Acks::All).expect_acked();
    cluster.stall_disk(C);
    let write = cluster.produce_via(A, orders, "shipped", Acks::All);
    expect_for(&mut cluster, 6, "the write waits", |c| {
        c.isr(orders) == [A, B, C] && !write.is_answered()
    });
    cluster.heal();
    cluster.run_until("the write is answered", |_| write.is_answered());
    write.expect_acked();
}
