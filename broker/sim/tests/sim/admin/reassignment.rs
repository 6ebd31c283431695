//! Moving replicas: the two requests, the throttles, and what is left on the disks.

use std::path::Path;
use std::time::Duration;

use klamm_host::Disk;
use klamm_protocol::NodeId;
use klamm_protocol::ResponseError::{self, *};
use klamm_protocol::messages::incremental_alter_configs_request::{
    AlterConfigsResource, AlterableConfig,
};
use klamm_protocol::messages::list_partition_reassignments_request::ListPartitionReassignmentsTopics;
use klamm_protocol::messages::*;
use klamm_sim::{A, Acks, B, C, Cluster, D, DATA_FOLDER, Sim, Topic, Traffic};

use super::{error, name};
use crate::common::{versions, write_values};

const RATE: u64 = 50_000;

/// Four brokers beside their controller, and a topic on A and B that holds "paid".
fn four() -> (Cluster, Topic) {
    let mut cluster = Sim::seeded(1).controllers(1).brokers([A, B, C, D]).start();
    let orders = cluster.topic("orders").on([A, B]).create();
    cluster.produce(orders, "paid", Acks::All).expect_acked();
    (cluster, orders)
}

fn moving(topic: Topic, target: Option<&[NodeId]>) -> AlterPartitionReassignmentsRequest {
    klamm_sim::client::reassign(&[(topic, target.map(<[NodeId]>::to_vec))])
}

fn outcome(response: AlterPartitionReassignmentsResponse) -> Option<ResponseError> {
    assert_eq!((response.error_code, response.error_message), (0, None));
    error(response.responses[0].partitions[0].error_code)
}

fn reassign(cluster: &mut Cluster, topic: Topic, target: &[NodeId]) {
    assert_eq!(outcome(cluster.request(A, 1, moving(topic, Some(target)))), None);
}

fn settle(cluster: &mut Cluster, topic: Topic) {
    cluster.run_until("the reassignment ends", |c| !c.partition(topic).is_reassigning());
    cluster.run_until_healthy();
}

/// The replicas, and those being added and removed, of each partition that is listed.
fn listed(cluster: &mut Cluster, only: Option<(&str, i32)>) -> Vec<[Vec<NodeId>; 3]> {
    let topics = only.map(|(topic, index)| {
        let topic = ListPartitionReassignmentsTopics::default().with_name(name(topic));
        vec![topic.with_partition_indexes(vec![index])]
    });
    let request = ListPartitionReassignmentsRequest::default().with_topics(topics);
    let topics = cluster.request(B, 0, request).topics;
    let lists = topics.into_iter().flat_map(|topic| topic.partitions).map(|it| {
        [it.replicas, it.adding_replicas, it.removing_replicas]
            .map(|ids| ids.into_iter().map(|id| id.0).collect())
    });
    lists.collect()
}

fn folders(cluster: &Cluster, node: NodeId) -> Vec<String> {
    let mut names = cluster.disk(node).list(Path::new(DATA_FOLDER)).unwrap();
    names.retain(|name| name.contains("orders"));
    names
}

/// Sets a key for all brokers, or with no value, deletes it.
fn set_rate(cluster: &mut Cluster, key: &'static str, rate: Option<u64>) {
    let config = AlterableConfig::default()
        .with_name(key.into())
        .with_config_operation(rate.is_none().into())
        .with_value(rate.map(|rate| rate.to_string().into()));
    let resource = AlterConfigsResource::default().with_resource_type(4).with_configs(vec![config]);
    let request = IncrementalAlterConfigsRequest::default().with_resources(vec![resource]);
    assert_eq!(cluster.request(A, 1, request).responses[0].error_code, 0);
}

#[test]
fn a_reassignment_is_listed_cancelled_and_completed_at_every_version() {
    for version in versions::<AlterPartitionReassignmentsRequest>() {
        let (mut cluster, orders) = four();
        let ask = |cluster: &mut Cluster, topic, target| {
            outcome(cluster.request(A, version, moving(topic, target)))
        };
        let unknown = Topic { name: "missing", ..orders };
        assert_eq!(ask(&mut cluster, orders, None), Some(NoReassignmentInProgress));
        assert_eq!(ask(&mut cluster, orders, Some(&[A, 9])), Some(InvalidReplicaAssignment));
        assert_eq!(ask(&mut cluster, unknown, Some(&[A])), Some(UnknownTopicOrPartition));
        assert_eq!(ask(&mut cluster, orders.partition(1), None), Some(UnknownTopicOrPartition));

        cluster.stop(D);
        assert_eq!(ask(&mut cluster, orders, Some(&[C, D])), None);
        let ongoing = [[vec![C, D, A, B], vec![C, D], vec![A, B]]];
        assert_eq!(listed(&mut cluster, None), ongoing);
        assert_eq!(listed(&mut cluster, Some(("orders", 0))), ongoing);
        assert!(listed(&mut cluster, Some(("orders", 1))).is_empty());
        assert!(listed(&mut cluster, Some(("missing", 0))).is_empty());

        cluster.run_until("C has a copy", |c| c.isr(orders).contains(&C));
        assert_eq!(ask(&mut cluster, orders, None), None);
        assert_eq!(cluster.partition(orders).replicas, [A, B]);
        cluster.run_until("C has no log", |c| c.log(C, orders).is_none());

        assert_eq!(ask(&mut cluster, orders, Some(&[C, D])), None);
        cluster.restart(D);
        settle(&mut cluster, orders);
        assert!(listed(&mut cluster, None).is_empty());
        assert_eq!((cluster.leader(orders), cluster.isr(orders)), (Some(C), vec![C, D]));
        assert_eq!(cluster.consume(orders), ["paid"]);
    }
}

#[test]
fn the_replication_factor_changes_only_if_that_is_allowed_and_min_isr_follows() {
    let (mut cluster, orders) = four();
    let strict = moving(orders, Some(&[A, B, C])).with_allow_replication_factor_change(false);
    let response = cluster.request(A, 1, strict);
    assert!(!response.allow_replication_factor_change);
    assert_eq!(outcome(response), Some(InvalidReplicationFactor));
    reassign(&mut cluster, orders, &[A, B, C]);
    settle(&mut cluster, orders);
    assert_eq!(cluster.partition(orders).min_isr, 2);
}

#[test]
fn a_removed_replica_is_deleted_even_if_its_broker_was_down() {
    let (mut cluster, orders) = four();
    [A, B].into_iter().for_each(|node| cluster.stop(node));
    cluster.recover();
    cluster.stop(B);
    assert!([A, B].iter().all(|node| folders(&cluster, *node) == ["orders-0"]));
    reassign(&mut cluster, orders, &[C, D]);
    settle(&mut cluster, orders);
    cluster.recover();
    cluster.run_until("no folder is left", |c| [A, B].iter().all(|it| folders(c, *it).is_empty()));
    assert_eq!(cluster.consume(orders), ["paid"]);
}

#[test]
fn a_replica_that_is_removed_and_added_again_must_catch_up_again() {
    let (mut cluster, orders) = four();
    // A learns of both changes at once, after B has deleted what it had acknowledged.
    cluster.cut(A, B);
    cluster.freeze(A);
    assert_eq!(outcome(cluster.request(C, 1, moving(orders, Some(&[A])))), None);
    cluster.run_until("B has no log", |c| c.log(B, orders).is_none());
    assert_eq!(outcome(cluster.request(C, 1, moving(orders, Some(&[B])))), None);
    cluster.heal();
    cluster.cut(A, B);
    cluster.run_for(Duration::from_secs(5));
    assert_eq!(cluster.isr(orders), [A]);

    cluster.heal();
    settle(&mut cluster, orders);
    assert_eq!(cluster.log_on(B, orders), ["paid"]);
}

#[test]
fn a_throttle_slows_a_new_replica_and_no_other() {
    for (rate, replicas, list) in [
        ("leader.replication.throttled.rate", "leader.replication.throttled.replicas", "0:1"),
        ("follower.replication.throttled.rate", "follower.replication.throttled.replicas", "*"),
    ] {
        let (mut cluster, unlisted) = four();
        let large = cluster.topic("large").on([A, B]).set(replicas, list).create();
        set_rate(&mut cluster, rate, Some(RATE));
        let (value, began_ms) = ("x".repeat(10_000), cluster.now_ms());
        (0..100).for_each(|_| _ = write_values(&mut cluster, large, &[&value]));
        assert!(cluster.now_ms() - began_ms < 5000, "B is in sync, and so not throttled");

        reassign(&mut cluster, large, &[A, B, C]);
        reassign(&mut cluster, unlisted, &[A, B, C]);
        cluster.run_for(Duration::from_secs(4));
        let copied = cluster.log(C, large).unwrap().size_bytes();
        assert!((3 * RATE..5 * RATE).contains(&copied), "{copied} bytes under {rate}");
        assert_eq!(cluster.isr(unlisted), [A, B, C]);
        assert_eq!(cluster.monitor(C).readiness(), Ok(()));

        set_rate(&mut cluster, rate, Some(1));
        cluster.run_for(Duration::from_secs(1));
        set_rate(&mut cluster, rate, None);
        settle(&mut cluster, large);
        assert_eq!(cluster.log_on(C, large).len(), 100);
    }
}

#[test]
fn the_offsets_topic_grows_as_brokers_join() {
    let mut cluster = Sim::seeded(1).controllers(1).brokers([A, B, C, D]).launch();
    [B, C, D].into_iter().for_each(|node| cluster.kill(node));
    cluster.run_until_healthy();
    cluster.request(A, 3, FindCoordinatorRequest::default().with_key("early".into()));
    let has = |cluster: &Cluster, replicas: usize, min_isr: usize| {
        let partitions = &cluster.image().topic("__consumer_offsets").unwrap().partitions;
        let shape = (replicas, replicas, min_isr);
        partitions.iter().all(|it| (it.replicas.len(), it.isr.len(), it.min_isr) == shape)
    };
    assert!(has(&cluster, 1, 1));
    cluster.restart(B);
    cluster.run_until("it has two replicas", |c| has(c, 2, 1));
    cluster.recover();
    cluster.run_until("it has three replicas", |c| has(c, 3, 2));
}

#[test]
fn reassignments_under_traffic_and_faults_lose_nothing() {
    for seed in crate::seeded::seeds().step_by(2) {
        let sim = Sim::seeded(seed).controllers(3 * (seed as i32 / 2 % 2)).brokers([A, B, C, D]);
        let mut cluster = sim.set("leader.replication.throttled.rate", 4 * RATE).start();
        let orders = cluster.topic("orders").on([A, B, C]).partitions(2);
        let orders = orders.set("leader.replication.throttled.replicas", "0:1,0:2,1:3").create();
        let traffic = Traffic::start(&cluster, orders);
        for _ in 0..25 {
            ask_at_random(&cluster, orders);
            strike(&mut cluster);
            let longest_ms = [20, 300, 1500][cluster.entropy().below(3) as usize];
            cluster.run_for(Duration::from_millis(cluster.entropy().below(longest_ms)));
        }
        cluster.recover();
        // A request may wait for a controller for twice the session timeout.
        cluster.run_for(Duration::from_secs(7));
        (0..2).for_each(|index| settle(&mut cluster, orders.partition(index)));
        traffic.finish(&mut cluster);
        for node in cluster.brokers() {
            assert!(folders(&cluster, node).iter().all(|name| !name.ends_with("-stray")));
        }
    }
}

fn ask_at_random(cluster: &Cluster, topic: Topic) {
    let (entropy, mut target) = (cluster.entropy(), cluster.brokers());
    let via = target[entropy.below(4) as usize];
    for _ in 0..=entropy.below(3) {
        target.swap_remove(entropy.below(target.len() as u64) as usize);
    }
    let target = entropy.chance(75).then_some(&target[..]);
    let request = moving(topic.partition(entropy.below(2) as i32), target).with_timeout_ms(0);
    let client = cluster.client();
    cluster.spawn(async move { client.call(via, 1, &request).await.is_ok() });
}

fn strike(cluster: &mut Cluster) {
    let nodes = cluster.nodes();
    let node = nodes[cluster.entropy().below(nodes.len() as u64) as usize];
    match cluster.entropy().below(10) {
        0 => cluster.kill(node),
        1 => cluster.power_cut(node),
        2 => cluster.restart(node),
        3 => cluster.isolate(node),
        4 => cluster.freeze(node),
        5..8 => cluster.recover(),
        _ => {}
    }
}
