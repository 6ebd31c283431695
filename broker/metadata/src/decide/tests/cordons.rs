//! Cordoned brokers, and racks that change while a broker runs.

use super::*;

fn set_on(cluster: &mut Cluster, id: NodeId, name: &str, value: &str) {
    cluster.alter(ConfigResource::Broker(id), &[(name, set(value))]).unwrap();
}

/// The replicas of each partition of a new topic.
fn spread(cluster: &mut Cluster, name: &str, replicas: i16) -> Vec<Vec<NodeId>> {
    let new = NewTopic { partitions: Some(8), replication_factor: Some(replicas), ..topic(name) };
    cluster.create(new, DEFAULTS).unwrap();
    cluster.image.topic(name).unwrap().partitions.iter().map(|it| it.replicas.clone()).collect()
}

#[test]
fn a_cordoned_broker_gets_no_new_partition() {
    let mut cluster = Cluster::of(4);
    set_on(&mut cluster, 4, "cordoned.log.dirs", "*");
    assert!(!spread(&mut cluster, "three", 3).concat().contains(&4));
    let too_wide = NewTopic { replication_factor: Some(4), ..topic("four") };
    assert_eq!(cluster.create(too_wide, DEFAULTS), Err(ResponseError::InvalidReplicationFactor));
    let by_hand = NewTopic { assignments: vec![(0, vec![1, 4])], ..topic("by-hand") };
    assert_eq!(cluster.create(by_hand, DEFAULTS), Err(ResponseError::InvalidReplicaAssignment));

    set_on(&mut cluster, 4, "cordoned.log.dirs", "");
    assert!(spread(&mut cluster, "open", 3).concat().contains(&4));
}

#[test]
fn a_broker_is_cordoned_once_all_its_directories_are() {
    let mut cluster = Cluster::of(1);
    let settings = Configs::from([("log.dirs".into(), "/a,/b".into())]);
    let process = Process { settings, ..cluster.process(2, 0) };
    cluster.start(&process);
    set_on(&mut cluster, 2, "cordoned.log.dirs", "/a");
    assert!(spread(&mut cluster, "half", 1).concat().contains(&2));
    set_on(&mut cluster, 2, "cordoned.log.dirs", "/b,/a");
    assert!(!spread(&mut cluster, "whole", 1).concat().contains(&2));
}

#[test]
fn a_reassignment_may_keep_a_cordoned_broker_but_not_add_one() {
    let mut cluster = Cluster::with_topic();
    cluster.restart(4, 0);
    set_on(&mut cluster, 3, "cordoned.log.dirs", "*");
    set_on(&mut cluster, 4, "cordoned.log.dirs", "*");
    assert_eq!(cluster.reassign(Some(&[1, 2, 4])), Err(ResponseError::InvalidReplicaAssignment));
    assert_eq!(cluster.reassign(Some(&[2, 3])), Ok(()));
}

#[test]
fn an_internal_topic_does_not_grow_onto_a_cordoned_broker() {
    let mut cluster = Cluster::of(2);
    set_on(&mut cluster, 2, "cordoned.log.dirs", "*");
    assert_eq!(spread(&mut cluster, "__consumer_offsets", 3), vec![vec![1]; 8]);
    cluster.decide(Draft::grow_internal_topics);
    let offsets = cluster.image.topic("__consumer_offsets").unwrap();
    assert!(offsets.partitions.iter().all(|partition| partition.replicas == [1]));
}

#[test]
fn racks_that_are_set_while_brokers_run_guide_placement() {
    let mut cluster = Cluster::of(4);
    for (id, rack) in [(1, "east"), (2, "east"), (3, "east"), (4, "west")] {
        set_on(&mut cluster, id, "broker.rack", rack);
    }
    assert!(spread(&mut cluster, "orders", 2).iter().all(|replicas| replicas.contains(&4)));
}
