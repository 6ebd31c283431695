//! New topics, replication, sessions and shutdown.

use std::collections::BTreeSet;
use std::time::Duration;

use klamm_protocol::ResponseError::NotEnoughReplicas;
use klamm_protocol::messages::create_topics_request::CreatableTopic;
use klamm_protocol::messages::incremental_alter_configs_request::{
    AlterConfigsResource, AlterableConfig,
};
use klamm_protocol::messages::*;
use klamm_protocol::{NodeId, ResponseError};
use klamm_sim::{A, Acks, B, C, Cluster, FIRST_CONTROLLER, Sim, Topic, client};

use super::{assert_about, started, time_until};
use crate::common::{refused, write, write_values};

/// Three brokers under a controller of their own, and a topic that A leads.
fn three_with(settings: &[(&str, &str)]) -> (Cluster, Topic) {
    started(Sim::seeded(1).controllers(1).brokers([A, B, C]), settings)
}

/// Changes a setting of one running broker, or with no id, of all.
fn set_live(
    cluster: &mut Cluster,
    id: Option<NodeId>,
    key: &'static str,
    value: &'static str,
) -> i16 {
    let config = AlterableConfig::default().with_name(key.into()).with_value(Some(value.into()));
    let resource = AlterConfigsResource::default()
        .with_resource_type(4)
        .with_resource_name(id.map(|id| id.to_string()).unwrap_or_default().into())
        .with_configs(vec![config]);
    let request = IncrementalAlterConfigsRequest::default().with_resources(vec![resource]);
    cluster.request(id.unwrap_or(A), 1, request).responses[0].error_code
}

/// The replicas of each partition of a topic that is created with no counts.
fn default_layout(cluster: &mut Cluster, name: &'static str) -> Vec<Vec<NodeId>> {
    let topic = CreatableTopic::default().with_name(TopicName(name.into()));
    let topics = vec![topic.with_num_partitions(-1).with_replication_factor(-1)];
    let request = CreateTopicsRequest::default().with_topics(topics).with_timeout_ms(500);
    cluster.request(A, 7, request);
    let partitions = cluster.image().topic(name).into_iter().flat_map(|topic| &topic.partitions);
    partitions.map(|partition| partition.replicas.clone()).collect()
}

#[test]
fn num_partitions_and_default_replication_factor_shape_a_new_topic() {
    let shapes = [&[("num.partitions", "4"), ("default.replication.factor", "2")][..], &[]].map(
        |settings| {
            let layout = default_layout(&mut three_with(settings).0, "plain");
            (layout.len(), layout[0].len())
        },
    );
    assert_eq!(shapes, [(4, 2), (1, 3)]);
}

#[test]
fn klamm_expected_brokers_can_be_lowered_while_brokers_run() {
    let (mut cluster, _) = started(Sim::seeded(1), &[("klamm.expected.brokers", "3")]);
    assert!(default_layout(&mut cluster, "plain").is_empty());
    assert_eq!(set_live(&mut cluster, None, "klamm.expected.brokers", "1"), 0);
    assert_eq!(default_layout(&mut cluster, "plain"), [[A]]);
}

#[test]
fn broker_rack_and_cordoned_log_dirs_change_for_one_running_broker() {
    let (mut cluster, _) =
        three_with(&[("default.replication.factor", "2"), ("num.partitions", "6")]);
    let invalid = ResponseError::InvalidRequest.code();
    assert_eq!(set_live(&mut cluster, None, "broker.rack", "east"), invalid);
    assert_eq!(set_live(&mut cluster, Some(C), "cordoned.log.dirs", "/elsewhere"), invalid);
    assert_eq!(set_live(&mut cluster, Some(C), "cordoned.log.dirs", "/data"), 0);
    assert_eq!(set_live(&mut cluster, Some(A), "broker.rack", "east"), 0);

    let brokers = cluster.request(A, 12, MetadataRequest::default()).brokers;
    let racks: Vec<_> = brokers.iter().map(|broker| broker.rack.as_deref()).collect();
    assert_eq!(racks, [Some("east"), None, None]);
    let holders = default_layout(&mut cluster, "plain").concat();
    assert!(holders.len() == 12 && !holders.contains(&C), "{holders:?}");
}

#[test]
fn min_insync_replicas_refuses_writes_below_it() {
    let outcomes = ["3", ""].map(|least| {
        let (mut cluster, orders) = three_with(&[("min.insync.replicas", least)]);
        cluster.stop(C);
        let batch = client::batch(cluster.now_ms(), ["paid"]);
        write(&mut cluster, orders, batch)
    });
    assert_eq!(outcomes, [refused(NotEnoughReplicas), Ok(0)]);
}

#[test]
fn unclean_leader_election_enable_lets_a_stale_replica_lead() {
    let leaders = ["true", "false"].map(|unclean| {
        let (mut cluster, orders) = three_with(&[("unclean.leader.election.enable", unclean)]);
        cluster.stop(C);
        write_values(&mut cluster, orders, &["paid"]);
        cluster.kill(A);
        cluster.kill(B);
        cluster.restart(C);
        cluster.run_for(Duration::from_secs(10));
        cluster.leader(orders)
    });
    assert_eq!(leaders, [Some(C), None]);
}

#[test]
fn replica_lag_time_max_ms_drops_a_follower_that_is_behind() {
    let (mut cluster, orders) = three_with(&[("replica.lag.time.max.ms", "500")]);
    cluster.stall_disk(C);
    let _held = cluster.produce_via(A, orders, "paid", Acks::All);
    assert_about(time_until(&mut cluster, "C is out", |c| c.isr(orders) == [A, B]), 400..1500);
}

#[test]
fn replica_fetch_max_bytes_is_the_most_that_a_follower_is_sent_at_once() {
    let [small, large] = ["1000", "1048576"].map(|most| {
        let (mut cluster, orders) = three_with(&[("replica.fetch.max.bytes", most)]);
        cluster.stop(C);
        for _ in 0..40 {
            write_values(&mut cluster, orders, &[&"x".repeat(1000)]);
        }
        // Once restarted, the leader reads each piece from its disk.
        cluster.stop(B);
        cluster.stop(A);
        cluster.restart(A);
        cluster.restart(B);
        cluster.run_until_healthy();
        cluster.restart(C);
        let mut ends = BTreeSet::new();
        cluster.run_until("C has caught up", |c| {
            ends.extend(c.log(C, orders).map(|log| log.offsets().end));
            ends.contains(&40)
        });
        ends.len()
    });
    assert!(small > 2 && large <= 2, "C's log was seen at {small} and {large} lengths");
}

#[test]
fn replica_socket_timeout_ms_gives_up_on_a_silent_leader() {
    let [short, long] = ["2000", "4000"].map(|limit| {
        let (mut cluster, _) = three_with(&[("replica.socket.timeout.ms", limit)]);
        cluster.run_for(Duration::from_millis(100));
        cluster.cut(A, C);
        let has_given_up = |line: &String| line.contains("cannot replicate from a leader");
        time_until(&mut cluster, "C gives up", |c| c.trace().iter().any(has_given_up))
    });
    assert!(short + Duration::from_secs(2) <= long, "it took {short:?} and {long:?}");
}

#[test]
fn zookeeper_session_timeout_ms_says_when_a_silent_broker_is_fenced() {
    let (mut cluster, _) = three_with(&[("zookeeper.session.timeout.ms", "6000")]);
    cluster.freeze(C);
    assert_about(time_until(&mut cluster, "C is fenced", |c| !c.image().is_live(C)), 5400..6500);
}

#[test]
fn zookeeper_connection_timeout_ms_ends_a_broker_that_finds_no_controller() {
    let sim = Sim::seeded(1).controllers(1).set("initial.broker.registration.timeout.ms", "");
    let mut cluster = sim.set("zookeeper.connection.timeout.ms", 2000).launch();
    cluster.kill(FIRST_CONTROLLER);
    let began_ms = cluster.now_ms();
    cluster.await_failure(A);
    assert_about(Duration::from_millis((cluster.now_ms() - began_ms) as u64), 2000..2500);
}

#[test]
fn controlled_shutdown_enable_hands_leadership_over_before_the_exit() {
    let leaders = ["true", "false"].map(|controlled| {
        let (mut cluster, orders) = three_with(&[("controlled.shutdown.enable", controlled)]);
        cluster.stop(A);
        cluster.partition(orders).leader
    });
    assert_eq!(leaders, [Some(B), Some(A)]);
}

#[test]
fn controlled_shutdown_retries_and_backoff_bound_the_wait_for_a_slow_controller() {
    let settings = [
        ("controlled.shutdown.max.retries", "2"),
        ("controlled.shutdown.retry.backoff.ms", "600"),
        ("broker.session.timeout.ms", "1000"),
    ];
    let (mut cluster, _) = three_with(&settings);
    cluster.stall_disk(FIRST_CONTROLLER);
    cluster.begin_stop(A);
    assert_about(time_until(&mut cluster, "A has exited", |c| !c.is_running(A)), 1200..1600);
}
