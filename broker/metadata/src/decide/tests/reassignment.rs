use klamm_protocol::ResponseError::*;

use super::*;

const OFFSETS: &str = "__consumer_offsets";

/// `ORDERS` on brokers 1 to 3, with 4 and 5 idle.
fn five() -> Cluster {
    let mut cluster = Cluster::with_topic();
    cluster.restart(4, 0);
    cluster.restart(5, 0);
    cluster
}

/// The replicas of `ORDERS`, and those being added, being removed, and removed.
fn lists(cluster: &Cluster) -> [&[NodeId]; 4] {
    let Partition { replicas, adding, removing, removed, .. } = cluster.orders();
    [replicas, adding, removing, removed]
}

#[test]
fn old_replicas_go_only_once_every_target_is_in_sync() {
    let mut cluster = five();
    cluster.reassign(Some(&[5, 4, 3])).unwrap();
    assert_eq!(lists(&cluster), [&[5, 4, 3, 1, 2][..], &[4, 5], &[1, 2], &[]]);
    cluster.sync(&[1, 2, 4, 5]);
    assert!(cluster.orders().is_reassigning());
    cluster.sync(&[1, 2, 3, 4, 5]);
    assert_eq!(lists(&cluster), [&[5, 4, 3][..], &[], &[], &[1, 2]]);
    assert_eq!(cluster.roles(), (Some(5), vec![3, 4, 5], vec![]));
}

#[test]
fn a_new_order_takes_effect_at_once_and_keeps_the_leader() {
    let mut cluster = five();
    cluster.reassign(Some(&[3, 2, 1])).unwrap();
    assert_eq!(lists(&cluster), [&[3, 2, 1][..], &[], &[], &[]]);
    assert_eq!((cluster.orders().leader, cluster.orders().leader_epoch), (Some(1), 0));
}

#[test]
fn min_isr_follows_only_on_completion() {
    let mut cluster = five();
    cluster.reassign(Some(&[1])).unwrap();
    assert_eq!((cluster.orders().min_isr, cluster.roles()), (1, (Some(1), vec![1], vec![])));
    cluster.reassign(Some(&[1, 4, 5])).unwrap();
    cluster.decide(Draft::follow_settings);
    cluster.sync(&[1, 4]);
    assert_eq!(cluster.orders().min_isr, 1);
    cluster.sync(&[1, 4, 5]);
    assert_eq!(cluster.orders().min_isr, 2);
}

#[test]
fn shrinking_onto_a_replica_that_is_behind_waits_for_it() {
    let mut cluster = five();
    cluster.sync(&[1, 2]);
    cluster.reassign(Some(&[3])).unwrap();
    assert_eq!((cluster.orders().min_isr, lists(&cluster)[2]), (2, &[1, 2][..]));
    cluster.sync(&[1, 2, 3]);
    assert_eq!(cluster.roles(), (Some(3), vec![3], vec![]));
}

#[test]
fn a_replica_that_is_removed_and_added_again_starts_from_nothing() {
    let mut cluster = five();
    cluster.sync(&[1, 2]);
    let delayed = cluster.isr_change(&[1, 2, 3]);
    cluster.reassign(Some(&[1, 2])).unwrap();
    cluster.reassign(Some(&[1, 2, 3])).unwrap();
    assert_eq!(lists(&cluster), [&[1, 2, 3][..], &[3], &[], &[]]);
    assert_eq!(cluster.alter_isr(&delayed), Err(FencedLeaderEpoch));

    cluster.fence(&[1, 2]);
    assert_eq!(cluster.roles(), (None, vec![], vec![1, 2]));
}

#[test]
fn cancelling_drops_what_was_added_even_from_the_eligible() {
    let mut cluster = five();
    assert_eq!(cluster.reassign(None), Err(NoReassignmentInProgress));
    cluster.reassign(Some(&[1, 4, 5])).unwrap();
    cluster.sync(&[1, 4]);
    cluster.reassign(None).unwrap();
    assert_eq!(lists(&cluster), [&[1, 2, 3][..], &[], &[], &[4, 5]]);
    assert_eq!(cluster.roles(), (Some(1), vec![1], vec![]));

    let again =
        Reassignment { partition: ORDERS, target: None, may_change_replication_factor: true };
    let before = cluster.image.clone();
    assert_eq!(cluster.decide(|draft| draft.reassign(&again, true)), Ok(()));
    assert_eq!(cluster.image, before);
}

#[test]
fn cancelling_never_drops_the_only_complete_replicas_unless_that_is_allowed() {
    let mut cluster = five();
    cluster.restart(6, 0);
    cluster.reassign(Some(&[4, 5, 6])).unwrap();
    cluster.sync(&[1, 4, 5]);
    cluster.fence(&[1]);
    assert_eq!(cluster.reassign(None), Err(InvalidReplicaAssignment));
    cluster.fence(&[4, 5]);
    assert_eq!(cluster.reassign(None), Err(InvalidReplicaAssignment));

    cluster.unfence(4);
    cluster.set_on_orders("unclean.leader.election.enable", "true");
    cluster.reassign(None).unwrap();
    assert_eq!(cluster.roles(), (Some(2), vec![2], vec![]));
    assert!(cluster.orders().last_unclean_epoch.is_some());
}

#[test]
fn a_new_target_remembers_the_original_replicas() {
    let mut cluster = five();
    cluster.reassign(Some(&[1, 2, 4])).unwrap();
    cluster.reassign(Some(&[1, 2, 5])).unwrap();
    assert_eq!(lists(&cluster), [&[1, 2, 5, 3, 4][..], &[4, 5], &[3, 4], &[]]);
    cluster.reassign(None).unwrap();
    assert_eq!(lists(&cluster)[0], [1, 2, 3]);
}

#[test]
fn a_bad_target_changes_nothing() {
    let mut cluster = five();
    let before = cluster.image.clone();
    for target in [&[][..], &[1, 1], &[1, 9], &[-1]] {
        assert_eq!(cluster.reassign(Some(target)), Err(InvalidReplicaAssignment));
    }
    let target = Some(vec![1, 2]);
    let fewer = Reassignment { partition: ORDERS, target, may_change_replication_factor: false };
    let absent = Reassignment { partition: PartitionId { index: 1, ..ORDERS }, ..fewer.clone() };
    for (request, error) in [(fewer, InvalidReplicationFactor), (absent, UnknownTopicOrPartition)] {
        assert_eq!(code(cluster.decide(|draft| draft.reassign(&request, false))), Err(error));
    }
    assert_eq!(cluster.image, before);
}

#[test]
fn an_unclean_election_prefers_an_original_replica_to_one_being_added() {
    let mut cluster = five();
    cluster.sync(&[1, 2]);
    cluster.reassign(Some(&[4, 1, 2])).unwrap();
    cluster.fence(&[1, 2]);
    cluster.restart(3, 70);
    cluster.elect(Election::Unclean).unwrap();
    assert_eq!(cluster.orders().leader, Some(3));
}

fn with_offsets_topic(brokers: NodeId) -> Cluster {
    let mut cluster = Cluster::of(brokers);
    let offsets = NewTopic { partitions: Some(3), replication_factor: Some(3), ..topic(OFFSETS) };
    cluster.create(offsets, TopicDefaults { announced_brokers: 3, ..DEFAULTS }).unwrap();
    cluster
}

fn grown(cluster: &mut Cluster) -> Vec<Vec<NodeId>> {
    cluster.decide(Draft::grow_internal_topics);
    let partitions = &cluster.image.topic(OFFSETS).unwrap().partitions;
    partitions.iter().map(Partition::target_replicas).collect()
}

#[test]
fn an_internal_topic_grows_as_brokers_join_and_no_further() {
    let mut cluster = with_offsets_topic(1);
    assert_eq!(grown(&mut cluster), [[1]; 3]);
    cluster.restart(2, 0);
    assert_eq!(grown(&mut cluster), [[1, 2], [2, 1], [1, 2]]);
    cluster.restart(3, 0);
    let full = [[1, 2, 3], [2, 3, 1], [3, 1, 2]];
    assert_eq!(grown(&mut cluster), full);
    cluster.restart(4, 0);
    assert_eq!(grown(&mut cluster), full);
}

#[test]
fn an_internal_topic_does_not_grow_back_onto_a_broker_it_was_moved_off() {
    let mut cluster = with_offsets_topic(2);
    let partition = PartitionId { topic: cluster.image.topic(OFFSETS).unwrap().id, index: 0 };
    let off =
        Reassignment { partition, target: Some(vec![1]), may_change_replication_factor: true };
    cluster.decide(|draft| draft.reassign(&off, false)).unwrap();
    assert_eq!(grown(&mut cluster)[0], [1]);
    cluster.restart(3, 0);
    assert_eq!(grown(&mut cluster)[0], [1, 3]);
}
