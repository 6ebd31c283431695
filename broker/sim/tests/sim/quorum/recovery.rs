//! The recipes of `docs/recovery.md`, step by step.

use std::time::Duration;

use klamm_protocol::batch::Builder;
use klamm_protocol::messages::alter_partition_reassignments_request::{
    ReassignablePartition, ReassignableTopic,
};
use klamm_protocol::messages::elect_leaders_request::TopicPartitions;
use klamm_protocol::messages::incremental_alter_configs_request::{
    AlterConfigsResource, AlterableConfig,
};
use klamm_protocol::messages::{
    AlterPartitionReassignmentsRequest, BrokerId, ElectLeadersRequest,
    IncrementalAlterConfigsRequest, InitProducerIdRequest, UnregisterBrokerRequest,
};
use klamm_sim::{A, Acks, B, C, D, FIRST_CONTROLLER, Topic};

use super::*;
use crate::common::{three, write};

const CONTROLLERS: [NodeId; 3] = [FIRST_CONTROLLER, FIRST_CONTROLLER + 1, FIRST_CONTROLLER + 2];
const SETTING: &str = "klamm.recover.from";

/// The value that a node says to set.
fn advice(cluster: &mut Cluster, node: NodeId) -> String {
    let blocker = blocked_by(cluster, node, SETTING);
    blocker.split([' ', '=']).skip_while(|word| *word != SETTING).nth(1).unwrap().to_owned()
}

fn restart_with(cluster: &mut Cluster, node: NodeId, roles: &str, listed: &[NodeId], value: &str) {
    cluster.rewrite_settings(node, &file(node, roles, listed).set(SETTING, value));
    cluster.restart(node);
}

/// Each learns of the recovery only once it is let through, so that they exit in a known order.
fn restart_as_they_exit(cluster: &mut Cluster, survivor: NodeId, brokers: &[NodeId]) {
    brokers.iter().for_each(|broker| cluster.cut(*broker, survivor));
    for &broker in brokers {
        cluster.mend(broker, survivor);
        cluster.mend(survivor, broker);
        assert!(cluster.await_failure(broker).contains("start the broker again"));
        cluster.restart(broker);
    }
}

fn producer_id(cluster: &mut Cluster, node: NodeId) -> i64 {
    let request = InitProducerIdRequest::default().with_transactional_id(None);
    cluster.request(node, 4, request).producer_id.0
}

fn elect_unclean(cluster: &mut Cluster, topic: Topic) {
    let wanted = TopicPartitions::default().with_topic(topic.wire_name()).with_partitions(vec![0]);
    let request = ElectLeadersRequest::default().with_election_type(1);
    let request = request.with_topic_partitions(Some(vec![wanted]));
    let response = cluster.request(running_broker(cluster), 2, request);
    assert_eq!(response.replica_election_results[0].partition_result[0].error_code, 0);
}

#[test]
fn a_lost_disk_is_refilled_and_votes_again() {
    let (mut cluster, orders) = three();
    cluster.produce(orders, "paid", Acks::All).expect_acked();
    let old_disk = state_of(&mut cluster, A).replica_directory_id;
    cluster.wipe(A);
    cluster.recover();
    assert_eq!(
        (cluster.log_on(A, orders), cluster.isr(orders)),
        (vec!["paid".into()], vec![A, B, C])
    );
    assert_ne!(state_of(&mut cluster, A).replica_directory_id, old_disk);
    cluster.kill(B);
    cluster.topic("decided-by-two").on([A, C]).create();
}

#[test]
fn a_partition_with_no_eligible_replica_waits_for_an_unclean_election() {
    let mut cluster = Sim::seeded(1).controllers(1).brokers([A, B]).start();
    let orders = cluster.topic("orders").min_insync(1).create();
    cluster.produce(orders, "on both", Acks::All).expect_acked();
    cluster.stop(B);
    cluster.produce(orders, "only on A", Acks::All).expect_acked();
    cluster.wipe(A);
    [A, B].into_iter().for_each(|node| cluster.restart(node));
    cluster.run_for(Duration::from_secs(5));
    assert_eq!(cluster.leader(orders), None);

    elect_unclean(&mut cluster, orders);
    cluster.recover();
    assert_eq!(cluster.consume(orders), ["on both"]);
}

#[test]
fn two_wiped_voters_of_three_are_recovered_from_the_third() {
    let (mut cluster, orders) = three();
    cluster.produce(orders, "paid", Acks::All).expect_acked();
    let cluster_id = cluster.image().cluster_id();
    [A, B].into_iter().for_each(|node| cluster.wipe(node));
    [A, B].into_iter().for_each(|node| cluster.restart(node));
    blocked_by(&mut cluster, A, "has lost its quorum");
    let value = advice(&mut cluster, A);

    // Every node may have the setting, and keep it.
    for node in [A, B, C] {
        cluster.rewrite_settings(node, &file(node, BOTH, &[A, B, C]).set(SETTING, &value));
    }
    cluster.restart(C);
    cluster.run_until_healthy();
    assert_eq!(voters(&mut cluster), [C]);
    [A, B].into_iter().for_each(|node| add(&mut cluster, node));
    cluster.produce(orders, "shipped", Acks::All).expect_acked();

    let recovered_at = cluster.image().recovered_at();
    [A, B, C].into_iter().for_each(|node| cluster.power_cut(node));
    cluster.restart(C);
    cluster.run_for(Duration::from_secs(2));
    cluster.recover();
    assert_eq!(
        (cluster.image().cluster_id(), cluster.image().recovered_at()),
        (cluster_id, recovered_at)
    );
    assert_eq!(voters(&mut cluster), [A, B, C]);
    assert_eq!(cluster.consume(orders), ["paid", "shipped"]);
}

#[test]
fn a_survivor_that_missed_decisions_deletes_nothing_and_reuses_no_epoch_or_id() {
    let mut cluster = Sim::seeded(2).controllers(3).brokers([A, B, C, D]).start();
    let orders = cluster.topic("orders").on([A, B, C]).create();
    let moved = cluster.topic("moved").on([D]).create();
    cluster.produce(moved, "first", Acks::All).expect_acked();
    // The survivor knows that D may delete this log, and not that it was given back.
    move_to(&mut cluster, moved, A);
    cluster.run_until_healthy();
    let survivor = CONTROLLERS[2];
    cluster.stop(survivor);

    move_to(&mut cluster, moved, D);
    cluster.produce(moved, "second", Acks::All).expect_acked();
    let unknown = cluster.topic("unknown").on([B]).create();
    cluster.produce(unknown, "kept aside", Acks::All).expect_acked();
    cluster.stop(A);
    cluster.produce(orders, "not on A", Acks::All).expect_acked();
    let used_id = [B, C, D].map(|node| producer_id(&mut cluster, node)).into_iter().max();
    let used = cluster.partition(orders).leader_epoch;
    let used_by_brokers = cluster.image().brokers().map(|broker| broker.epoch).max();

    CONTROLLERS[..2].iter().for_each(|node| cluster.power_cut(*node));
    [survivor, A].into_iter().for_each(|node| cluster.restart(node));
    let value = advice(&mut cluster, survivor);
    restart_with(&mut cluster, survivor, "controller", &CONTROLLERS, &value);
    restart_as_they_exit(&mut cluster, survivor, &[B, C, D]);
    cluster.run_until_healthy();

    assert_eq!(cluster.consume(orders), ["not on A"]);
    assert_eq!(cluster.consume(moved), ["first", "second"]);
    assert!(cluster.partition(orders).leader_epoch > used);
    assert!(cluster.image().brokers().all(|broker| Some(broker.epoch) > used_by_brokers));
    assert!(Some(producer_id(&mut cluster, A)) > used_id);
    cluster.run_for(Duration::from_secs(2));
    assert!(matches!(&folders(&cluster, B, "unknown")[..], [aside] if aside.ends_with("stray")));

    // The two that were given up return as a majority of the old quorum, and gain no following.
    CONTROLLERS[..2].iter().for_each(|node| cluster.cut(*node, survivor));
    CONTROLLERS[..2].iter().for_each(|node| cluster.restart(*node));
    cluster.run_for(Duration::from_secs(2));
    cluster.restart(B);
    cluster.run_for(Duration::from_secs(2));
    cluster.recover();
    assert_eq!(voters(&mut cluster), [survivor]);
    CONTROLLERS[..2].iter().for_each(|node| add(&mut cluster, *node));
    cluster.kill(survivor);
    cluster.topic("later").create();
    assert_eq!(cluster.consume(moved), ["first", "second"]);
}

#[test]
fn older_retention_and_compaction_remove_nothing_until_the_user_says_so() {
    const TOPIC: i8 = 2;
    const BROKER: i8 = 4;
    let mut cluster =
        Sim::seeded(3).controllers(3).brokers([A]).set("log.cleaner.backoff.ms", 100).start();
    let brief = cluster.topic("brief").set("retention.ms", 1).create();
    let keyed = cluster.topic("keyed").set("cleanup.policy", "compact").set("segment.ms", 1);
    let keyed = keyed.set("min.cleanable.dirty.ratio", 0).create();
    cluster.run_for(Duration::from_secs(1));
    let survivor = CONTROLLERS[2];
    cluster.stop(survivor);

    delete_setting(&mut cluster, (TOPIC, "brief"), "retention.ms");
    delete_setting(&mut cluster, (TOPIC, "keyed"), "cleanup.policy");
    for value in ["first", "second", "third"] {
        for topic in [brief, keyed] {
            let mut batch = Builder::new();
            batch.push(cluster.now_ms(), Some(b"key"), Some(value.as_bytes()));
            write(&mut cluster, topic, batch.finish().freeze()).unwrap();
        }
        cluster.run_for(Duration::from_millis(10));
    }
    CONTROLLERS[..2].iter().for_each(|node| cluster.power_cut(*node));
    cluster.restart(survivor);
    let value = advice(&mut cluster, survivor);
    restart_with(&mut cluster, survivor, "controller", &CONTROLLERS, &value);
    restart_as_they_exit(&mut cluster, survivor, &[A]);
    cluster.run_until_healthy();
    cluster.run_for(Duration::from_secs(3));
    assert_eq!([brief, keyed].map(|topic| cluster.log_on(A, topic).len()), [3, 3]);

    delete_setting(&mut cluster, (BROKER, ""), "klamm.cleanup.paused");
    cluster.run_for(Duration::from_secs(3));
    assert!(cluster.log_on(A, brief).is_empty());
    assert!(cluster.log_on(A, keyed).len() < 3);
}

fn delete_setting(cluster: &mut Cluster, (kind, name): (i8, &'static str), key: &'static str) {
    let edit = AlterableConfig::default().with_config_operation(1).with_name(key.into());
    let resource = AlterConfigsResource::default().with_resource_type(kind);
    let resource = resource.with_resource_name(name.into()).with_configs(vec![edit]);
    let request = IncrementalAlterConfigsRequest::default().with_resources(vec![resource]);
    assert_eq!(cluster.request(A, 1, request).responses[0].error_code, 0);
}

fn move_to(cluster: &mut Cluster, topic: Topic, node: NodeId) {
    let partition = ReassignablePartition::default().with_replicas(Some(vec![BrokerId(node)]));
    let wanted = ReassignableTopic::default().with_name(topic.wire_name());
    let topics = vec![wanted.with_partitions(vec![partition])];
    cluster.request(node, 0, AlterPartitionReassignmentsRequest::default().with_topics(topics));
    cluster.run_until("the partition has moved", |c| c.partition(topic).replicas == [node]);
}

#[test]
fn after_a_recovery_partitions_wait_for_every_broker_that_is_not_unregistered() {
    let (mut cluster, orders) = three();
    let lost = cluster.topic("lost").on([A]).create();
    cluster.produce(orders, "paid", Acks::All).expect_acked();
    [A, B].into_iter().for_each(|node| cluster.power_cut(node));
    let value = advice(&mut cluster, C);
    restart_with(&mut cluster, C, BOTH, &[A, B, C], &value);
    cluster.run_for(Duration::from_secs(6));
    assert_eq!(cluster.leader(orders), None);

    for node in [A, B] {
        let request = UnregisterBrokerRequest::default().with_broker_id(BrokerId(node));
        assert_eq!(cluster.request(C, 0, request).error_code, 0);
    }
    cluster.run_until("C leads", |c| c.leader(orders) == Some(C));
    assert_eq!((cluster.log_on(C, orders), cluster.leader(lost)), (vec!["paid".into()], None));
}

#[test]
fn a_quorum_that_is_not_lost_is_not_recovered() {
    let (mut cluster, _) = three();
    [A, B].into_iter().for_each(|node| cluster.kill(node));
    let value = advice(&mut cluster, C);
    cluster.kill(C);
    [A, B].into_iter().for_each(|node| cluster.restart(node));
    cluster.run_for(Duration::from_millis(100));
    restart_with(&mut cluster, C, BOTH, &[A, B, C], &value);
    cluster.run_until_healthy();

    // The setting is still there, but no longer names C's log.
    [A, B].into_iter().for_each(|node| cluster.kill(node));
    cluster.restart(C);
    assert_ne!(advice(&mut cluster, C), value);
    cluster.recover();
    assert_eq!((cluster.image().recovered_at(), voters(&mut cluster)), (0, vec![A, B, C]));
}
