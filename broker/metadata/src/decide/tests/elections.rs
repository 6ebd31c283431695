use super::*;

#[test]
fn a_fenced_leader_is_replaced_from_the_isr_in_a_new_epoch() {
    let mut cluster = Cluster::with_topic();
    cluster.fence(&[1]);
    assert_eq!(cluster.roles(), (Some(2), vec![2, 3], vec![]));
    assert_eq!(cluster.orders().leader_epoch, 1);
}

#[test]
fn a_replica_that_left_while_the_isr_was_large_enough_is_never_elected() {
    let mut cluster = Cluster::with_topic();
    (1..=3).for_each(|id| cluster.fence(&[id]));
    cluster.unfence(1);
    assert_eq!(cluster.roles(), (None, vec![], vec![2, 3]));
    cluster.unfence(2);
    assert_eq!(cluster.roles(), (Some(2), vec![2], vec![3]));
}

#[test]
fn an_isolated_leader_that_shrank_the_isr_leaves_its_followers_eligible() {
    let mut cluster = Cluster::with_topic();
    cluster.alter_isr(&cluster.isr_change(&[1])).unwrap();
    cluster.fence(&[1]);
    assert_eq!(cluster.roles(), (Some(2), vec![2], vec![1, 3]));
    cluster.alter_isr(&cluster.isr_change(&[2, 3])).unwrap();
    assert_eq!(cluster.roles(), (Some(2), vec![2, 3], vec![]));
}

#[test]
fn a_leader_that_restarts_before_it_is_fenced_leads_only_in_a_new_epoch() {
    let mut cluster = Cluster::of(1);
    cluster
        .decide(|draft| draft.create_topics(&[(ORDERS.topic, topic("orders"))], DEFAULTS, false));
    let old_epoch = cluster.image.broker(1).unwrap().epoch;

    // The log was never created, which does not make it lost.
    let process = Process { logs: Vec::new(), ..cluster.process(1, 0) };
    let epoch = cluster.decide(|draft| draft.register(&process, true)).unwrap();
    assert!(epoch > old_epoch);
    assert_eq!(cluster.roles(), (None, vec![], vec![1]));
    cluster.unfence(1);
    assert_eq!((cluster.orders().leader, cluster.orders().leader_epoch), (Some(1), 2));

    let before = cluster.image.clone();
    assert_eq!(cluster.decide(|draft| draft.register(&process, true)), Ok(epoch));
    assert_eq!(cluster.image, before);
}

#[test]
fn a_broker_stays_fenced_until_it_has_acted_on_its_fencing() {
    let mut cluster = Cluster::with_topic();
    let before = cluster.image.offset();
    cluster.fence(&[1]);
    cluster.decide(|draft| draft.unfence(1, before));
    assert!(!cluster.image.is_live(1));
}

#[test]
fn another_disk_cannot_take_the_id_of_a_running_broker() {
    let mut cluster = Cluster::with_topic();
    let twin = Process { disk_id: Uuid::from_u128(99), ..cluster.process(1, 0) };
    assert_eq!(cluster.decide(|draft| draft.register(&twin, false)), Err(NodeIdInUse));
    cluster.fence(&[1]);
    assert_eq!(cluster.decide(|draft| draft.register(&twin, true)), Err(NodeIdInUse));
    assert!(cluster.decide(|draft| draft.register(&twin, false)).is_ok());
}

#[test]
fn a_new_disk_or_a_damaged_log_ends_eligibility() {
    let mut cluster = Cluster::with_topic();
    cluster.fence(&[1, 2, 3]);
    let wiped = Process { disk_id: Uuid::from_u128(99), ..cluster.process(1, 0) };
    let damaged = Process { damaged: vec![ORDERS], ..cluster.process(2, 50) };
    cluster.start(&wiped);
    cluster.start(&damaged);
    cluster.decide(|draft| draft.elect_overdue(ORDERS));
    assert_eq!(cluster.roles(), (None, vec![], vec![3]));
    cluster.restart(3, 50);
    assert_eq!(cluster.roles(), (Some(3), vec![3], vec![]));
}

#[test]
fn after_every_replica_crashed_the_longest_log_leads() {
    let mut cluster = Cluster::with_topic();
    cluster.fence(&[1, 2, 3]);
    cluster.restart(1, 10);
    cluster.restart(2, 90);
    assert_eq!((cluster.orders().leader, &cluster.postponed[..]), (None, &[ORDERS][..]));
    cluster.restart(3, 80);
    assert_eq!(cluster.roles(), (Some(2), vec![2], vec![1, 3]));
}

#[test]
fn an_overdue_election_takes_the_longest_log_that_is_there() {
    let mut cluster = Cluster::with_topic();
    cluster.fence(&[1, 2, 3]);
    cluster.restart(1, 10);
    cluster.restart(3, 80);
    cluster.decide(|draft| draft.elect_overdue(ORDERS));
    assert_eq!(cluster.orders().leader, Some(3));
}

#[test]
fn an_eligible_replica_that_did_not_restart_leads_without_waiting() {
    let mut cluster = Cluster::with_topic();
    cluster.fence(&[1, 2, 3]);
    cluster.restart(1, 1000);
    cluster.unfence(3);
    assert_eq!(cluster.orders().leader, Some(3));
}

#[test]
fn unclean_election_happens_only_when_set_and_takes_the_longest_log() {
    let mut cluster = Cluster::with_topic();
    cluster.set_on_orders("min.insync.replicas", "1");
    (1..=3).for_each(|id| cluster.fence(&[id]));
    cluster.restart(1, 10);
    cluster.restart(2, 20);
    assert_eq!(cluster.roles(), (None, vec![], vec![3]));
    cluster.set_on_orders("unclean.leader.election.enable", "true");
    assert_eq!(cluster.roles(), (Some(2), vec![2], vec![]));
    assert_eq!(cluster.orders().last_unclean_epoch, Some(cluster.orders().leader_epoch));
}

#[test]
fn a_controlled_shutdown_hands_over_and_lasts_until_the_next_process() {
    let mut cluster = Cluster::with_topic();
    cluster.decide(|draft| draft.stop(1));
    assert_eq!(cluster.roles(), (Some(2), vec![2, 3], vec![]));
    let rejoin = cluster.isr_change(&[2, 3, 1]);
    assert_eq!(cluster.alter_isr(&rejoin), Err(ResponseError::IneligibleReplica));
    cluster.fence(&[1]);
    cluster.unfence(1);
    assert!(!cluster.image.is_live(1));
    cluster.restart(1, 0);
    assert!(cluster.image.is_live(1));
}

#[test]
fn an_isr_change_is_compare_and_set_and_may_be_retried() {
    let mut cluster = Cluster::with_topic();
    let (first, rival) = (cluster.isr_change(&[1, 2]), cluster.isr_change(&[1, 3]));
    assert_eq!(cluster.alter_isr(&first), Ok(()));
    assert_eq!(cluster.alter_isr(&first), Ok(()));
    assert_eq!(cluster.alter_isr(&rival), Err(ResponseError::InvalidUpdateVersion));
    assert_eq!(cluster.alter_isr(&cluster.isr_change(&[1, 1])), Err(ResponseError::InvalidRequest));
    assert_eq!(cluster.alter_isr(&cluster.isr_change(&[2])), Err(ResponseError::FencedLeaderEpoch));
    assert_eq!((&cluster.orders().isr[..], cluster.orders().partition_epoch), (&[1, 2][..], 1));
}

#[test]
fn a_delayed_request_cannot_add_a_replica_that_has_restarted_since() {
    let mut cluster = Cluster::with_topic();
    cluster.alter_isr(&cluster.isr_change(&[1, 2])).unwrap();
    let delayed = cluster.isr_change(&[1, 2, 3]);
    cluster.restart(3, 0);
    assert_eq!(cluster.alter_isr(&delayed), Err(ResponseError::IneligibleReplica));
}

#[test]
fn a_leader_resigns_only_to_an_eligible_live_replica() {
    let mut cluster = Cluster::with_topic();
    cluster.decide(|draft| draft.resign(1, ORDERS, 0));
    assert_eq!(cluster.roles(), (Some(2), vec![2, 3], vec![]));
    cluster.fence(&[3]);
    cluster.decide(|draft| draft.resign(2, ORDERS, 1));
    assert_eq!(cluster.roles(), (Some(2), vec![2], vec![3]));
    cluster.unfence(3);
    cluster.decide(|draft| draft.resign(2, ORDERS, 0));
    assert_eq!(cluster.orders().leader, Some(2), "a stale resignation counts for nothing");
    cluster.decide(|draft| draft.resign(2, ORDERS, 1));
    assert_eq!(cluster.roles(), (Some(3), vec![3], vec![2]));
}

#[test]
fn leadership_returns_to_the_preferred_replica_once_it_is_in_sync() {
    let mut cluster = Cluster::with_topic();
    cluster.restart(1, 0);
    cluster.decide(Draft::elect_preferred);
    assert_eq!(cluster.orders().leader, Some(2));
    cluster.alter_isr(&cluster.isr_change(&[2, 3, 1])).unwrap();
    cluster.decide(Draft::elect_preferred);
    assert_eq!((cluster.orders().leader, cluster.orders().leader_epoch), (Some(1), 2));
}
