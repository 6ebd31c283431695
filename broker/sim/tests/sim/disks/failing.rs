//! One of several data directories fails.

use std::time::Duration;

use klamm_protocol::ResponseError::KafkaStorageError;
use klamm_protocol::messages::{BrokerId, MetadataRequest};
use klamm_sim::{A, Acks, B, C, Cluster, Sim, Topic};

use super::{describe, places, with_two_directories};
use crate::common::write_values;

/// A leads both topics: the first from `/one`, and the second from `/two`.
fn two_topics(sim: Sim) -> (Cluster, Topic, Topic) {
    let mut cluster = sim.start();
    let [first, second] = ["first", "second"].map(|name| cluster.topic(name).create());
    for topic in [first, second] {
        write_values(&mut cluster, topic, &["paid"]);
    }
    (cluster, first, second)
}

#[test]
fn only_the_replicas_of_a_failed_directory_go_offline() {
    let (mut cluster, first, second) = two_topics(with_two_directories(1).brokers([A, B, C]));
    cluster.disk(A).fail_under("/two");
    cluster.produce(second, "shipped", Acks::All).expect_acked();
    write_values(&mut cluster, first, &["shipped"]);
    assert_eq!((cluster.isr(first), cluster.leader(first)), (vec![A, B, C], Some(A)));
    assert_eq!(cluster.isr(second), [B, C]);

    let errors = describe(&mut cluster, A).into_iter().map(|it| it.error_code);
    assert!(errors.eq([0, KafkaStorageError.code()]));
    let topics = cluster.request(B, 12, MetadataRequest::default().with_topics(None)).topics;
    let offline = topics.iter().map(|topic| &topic.partitions[0].offline_replicas[..]);
    assert_eq!(offline.collect::<Vec<_>>().concat(), [BrokerId(A)]);
    assert_eq!(cluster.metric(A, "klamm_failed_directories"), Some(1.0));
    let later = cluster.topic("later").partitions(2).create();
    assert_eq!(places(&mut cluster, A, later.partition(1)), ["/one"]);

    cluster.stop(A);
    cluster.recover();
    assert_eq!(cluster.isr(second), [A, B, C]);
    assert_eq!(cluster.log_on(A, second), ["paid", "shipped"]);
}

#[test]
fn a_follower_whose_directory_fails_does_not_unseat_its_leader() {
    let (mut cluster, _, second) = two_topics(with_two_directories(1).brokers([A, B, C]));
    let epoch = cluster.partition(second).leader_epoch;
    cluster.disk(B).fail_under("/two");
    for value in ["shipped", "billed"] {
        write_values(&mut cluster, second, &[value]);
    }
    assert_eq!((cluster.isr(second), cluster.partition(second).leader_epoch), (vec![A, C], epoch));
}

#[test]
fn a_sole_replica_waits_for_its_directory_and_needs_no_unclean_election() {
    let (mut cluster, first, second) = two_topics(with_two_directories(1));
    cluster.disk(A).fail_under("/two");
    let doomed = cluster.produce_via(A, second, "lost", Acks::All);
    cluster.run_for(Duration::from_secs(5));
    doomed.expect_never_acked();
    assert_eq!((cluster.leader(second), &cluster.partition(second).elr), (None, &vec![A]));
    write_values(&mut cluster, first, &["shipped"]);

    cluster.restart(A);
    assert_eq!(cluster.consume(second), ["paid"]);
}

#[test]
fn a_broker_exits_when_the_quorums_directory_fails_or_none_is_left() {
    let (mut cluster, first, _) = two_topics(with_two_directories(1));
    cluster.disk(A).fail_under("/one");
    drop(cluster.produce_via(A, first, "lost", Acks::All));
    assert!(cluster.await_failure(A).contains("/one/"));

    let (mut cluster, first, second) = two_topics(with_two_directories(1).controllers(1));
    cluster.disk(A).fail_under("/one");
    drop(cluster.produce_via(A, first, "lost", Acks::All));
    write_values(&mut cluster, second, &["shipped"]);
    cluster.disk(A).fail_under("/");
    drop(cluster.produce_via(A, second, "lost", Acks::All));
    assert!(cluster.await_failure(A).contains("/two/"));
}
