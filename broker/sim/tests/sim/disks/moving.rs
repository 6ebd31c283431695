//! AlterReplicaLogDirs.

use std::time::Duration;

use klamm_protocol::NodeId;
use klamm_protocol::ResponseError::*;
use klamm_protocol::messages::alter_replica_log_dirs_request::*;
use klamm_sim::client::{self, Refusal};
use klamm_sim::{A, B, C, Cluster, Topic, Traffic};

use super::{describe, places, strays, with_two_directories};
use crate::common::{refused, versions, write_values};

const RATE: &str = "replica.alter.log.dirs.io.max.bytes.per.second";
const SECOND: Duration = Duration::from_secs(1);

fn request(topic: Topic, directory: &'static str) -> AlterReplicaLogDirsRequest {
    let wanted = AlterReplicaLogDirTopic::default().with_name(topic.wire_name());
    let directory = AlterReplicaLogDir::default().with_path(directory.into());
    let directory = directory.with_topics(vec![wanted.with_partitions(vec![topic.index])]);
    AlterReplicaLogDirsRequest::default().with_dirs(vec![directory])
}

fn ask(cluster: &mut Cluster, node: NodeId, topic: Topic, to: &'static str) -> Result<(), Refusal> {
    Refusal::check(cluster.request(node, 2, request(topic, to)).results[0].partitions[0].error_code)
}

/// Broker A alone, with 100 kB in `/one` that take it five seconds to move.
fn slow() -> (Cluster, Topic) {
    let mut cluster = with_two_directories(1).set(RATE, 20_000).start();
    let orders = cluster.topic("orders").create();
    write_values(&mut cluster, orders, &[&"x".repeat(100_000)]);
    assert_eq!(ask(&mut cluster, A, orders, "/two"), Ok(()));
    cluster.run_for(2 * SECOND);
    (cluster, orders)
}

fn has_files_in(cluster: &Cluster, folder: &str) -> bool {
    cluster.files(A).iter().any(|path| path.starts_with(folder))
}

#[test]
fn a_replica_moves_or_is_refused_at_every_version() {
    for version in versions::<AlterReplicaLogDirsRequest>() {
        let sim = with_two_directories(1).set("log.dirs", "/one,/two,/old");
        let mut cluster = sim.set("cordoned.log.dirs", "/old").start();
        let orders = cluster.topic("orders").partitions(3).create();
        assert_eq!(places(&mut cluster, A, orders.partition(2)), ["/one"]);
        write_values(&mut cluster, orders, &["a"]);
        let mut ask = |topic, to| {
            let response = cluster.request(A, version, request(topic, to));
            Refusal::check(response.results[0].partitions[0].error_code)
        };
        assert_eq!(ask(orders, "/three"), refused(LogDirNotFound));
        assert_eq!(ask(orders, "/old"), refused(InvalidReplicaAssignment));
        assert_eq!(ask(orders.partition(9), "/two"), refused(UnknownTopicOrPartition));
        assert_eq!([ask(orders, "/one"), ask(orders, "/two")], [Ok(()), Ok(())]);
        cluster.run_for(SECOND);
        assert_eq!(places(&mut cluster, A, orders), ["/two"]);
        assert!(describe(&mut cluster, A).iter().map(|it| it.is_cordoned).eq([false, false, true]));
        assert_eq!(cluster.consume(orders), ["a"]);
        assert!(!has_files_in(&cluster, "/one/orders-0"));
    }
}

#[test]
fn a_move_is_paced_shows_its_progress_and_outlives_a_power_cut() {
    let (mut cluster, orders) = slow();
    assert_eq!(places(&mut cluster, A, orders), ["/one", "/two+"]);
    let future = describe(&mut cluster, A).remove(1).topics.remove(0).partitions.remove(0);
    assert!(
        (30_000..=50_000).contains(&future.partition_size) && future.offset_lag == 1,
        "{future:?}"
    );

    write_values(&mut cluster, orders, &["meanwhile"]);
    cluster.power_cut(A);
    cluster.recover();
    assert_eq!(places(&mut cluster, A, orders), ["/one", "/two+"]);
    cluster.run_for(6 * SECOND);
    assert_eq!(places(&mut cluster, A, orders), ["/two"]);
    assert_eq!((&cluster.consume(orders)[1][..], strays(&cluster, A)), ("meanwhile", 0));
}

#[test]
fn naming_the_present_directory_cancels_a_move() {
    let (mut cluster, orders) = slow();
    assert_eq!(ask(&mut cluster, A, orders, "/one"), Ok(()));
    cluster.run_for(SECOND);
    assert_eq!(places(&mut cluster, A, orders), ["/one"]);
    assert!(!has_files_in(&cluster, "/two/orders-0"));
    assert_eq!(write_values(&mut cluster, orders, &["later"]), 1);
}

#[test]
fn a_topic_that_is_deleted_during_a_move_leaves_nothing_to_its_successor() {
    let (mut cluster, orders) = slow();
    cluster.delete_topic(orders);
    let orders = cluster.topic("orders").create();
    write_values(&mut cluster, orders, &["new"]);
    cluster.run_for(SECOND);
    assert_eq!((places(&mut cluster, A, orders), strays(&cluster, A)), (vec!["/one".into()], 0));
    assert_eq!(cluster.consume(orders), ["new"]);
}

#[test]
fn a_move_into_a_directory_that_fails_leaves_the_replica_working() {
    let (mut cluster, orders) = slow();
    cluster.disk(A).fail_under("/two");
    cluster.run_for(SECOND);
    assert_eq!(places(&mut cluster, A, orders), ["/one"]);
    assert_eq!(write_values(&mut cluster, orders, &["later"]), 1);
    assert_eq!(ask(&mut cluster, A, orders, "/two"), refused(KafkaStorageError));
}

#[test]
fn a_replica_that_has_yet_to_arrive_goes_where_it_was_wanted() {
    let mut cluster = with_two_directories(1).controllers(1).brokers([A, B]).start();
    let orders = cluster.topic("orders").on([A]).create();
    cluster.run_until_healthy();
    assert_eq!(ask(&mut cluster, B, orders, "/two"), refused(ReplicaNotAvailable));
    cluster.request(A, 0, client::reassign(&[(orders, Some(vec![B]))]));
    cluster.run_until("B leads", |c| c.leader(orders) == Some(B));
    assert_eq!(places(&mut cluster, B, orders), ["/two"]);
}

#[test]
fn leaders_and_followers_move_under_traffic_and_power_cuts() {
    for seed in 0..2 {
        let mut cluster = with_two_directories(seed).brokers([A, B, C]).start();
        let orders = cluster.topic("orders").partitions(2).create();
        let table = cluster.topic("table").set("cleanup.policy", "compact");
        let table = table.set("max.compaction.lag.ms", 300).create();
        let traffic = Traffic::start(&cluster, orders).with_transactions(&cluster, table);
        for (round, to) in ["/two", "/one"].into_iter().cycle().take(4).enumerate() {
            traffic.await_progress(&mut cluster);
            for node in [A, B, C] {
                for topic in [orders, orders.partition(1), table] {
                    assert_eq!(ask(&mut cluster, node, topic, to), Ok(()));
                }
            }
            cluster.run_for(Duration::from_millis(cluster.entropy().below(200)));
            if round % 2 == 1 {
                [A, B, C].into_iter().for_each(|node| cluster.power_cut(node));
                cluster.recover();
            }
        }
        traffic.finish(&mut cluster);
    }
}
