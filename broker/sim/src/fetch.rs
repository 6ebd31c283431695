//! Fetch.

use std::time::Duration;

use klamm_protocol::ResponseError::*;
use klamm_protocol::messages::FetchRequest;
use klamm_sim::client::{self, FETCH_VERSION, fetch, fetched};
use klamm_sim::{A, Acks, B, Topic};

use crate::common::{fail_over, lone, refused, three, versions, write_values};

fn waiting(topic: Topic, offset: i64, wait_ms: i32) -> FetchRequest {
    fetch(topic, offset).with_min_bytes(1).with_max_wait_ms(wait_ms)
}

fn records(values: &[(i64, &str)]) -> Vec<(i64, String)> {
    values.iter().map(|(offset, value)| (*offset, (*value).to_owned())).collect()
}

#[test]
fn every_version_answers_at_once_with_records_or_an_error() {
    let (mut cluster, orders) = three();
    write_values(&mut cluster, orders, &["a", "b"]);
    let missing = Topic { name: "missing", id: klamm_protocol::TopicId::max(), index: 0 };
    for version in versions::<FetchRequest>() {
        let unknown = if version >= 13 { UnknownTopicId } else { UnknownTopicOrPartition };
        let asked_ms = cluster.now_ms();
        for (node, topic, offset, expected) in [
            (A, orders, 0, Ok(records(&[(0, "a"), (1, "b")]))),
            (A, orders, 3, refused(OffsetOutOfRange)),
            (A, orders, -1, refused(OffsetOutOfRange)),
            (A, orders.partition(1), 0, refused(UnknownTopicOrPartition)),
            (A, missing, 0, refused(unknown)),
            (B, orders, 0, refused(NotLeaderOrFollower)),
        ] {
            let response = cluster.request(node, version, waiting(topic, offset, 5000));
            assert_eq!(fetched(&response), expected, "version {version}");
        }
        assert!(cluster.now_ms() < asked_ms + 5000);

        for isolation_level in [0, 1] {
            let request = fetch(orders, 2).with_isolation_level(isolation_level);
            let partition = &cluster.request(A, version, request).responses[0].partitions[0];
            assert_eq!((partition.high_watermark, partition.last_stable_offset), (2, 2));
            assert_eq!(partition.aborted_transactions.is_some(), isolation_level == 1);
        }
    }
}

#[test]
fn a_fetch_at_the_end_waits_for_its_time_or_for_a_write() {
    let (mut cluster, orders) = lone();
    // Epoch 0 asks for a session.
    for (end, session_epoch) in [(0, -1), (1, 0)] {
        let request = waiting(orders, end, 1000).with_session_epoch(session_epoch);
        let asked_ms = cluster.now_ms();
        let response = cluster.request(A, FETCH_VERSION, request.clone());
        assert_eq!((fetched(&response), response.session_id), (Ok(vec![]), 0));
        assert!((1000..1200).contains(&(cluster.now_ms() - asked_ms)));

        let (asked_ms, pending) = (cluster.now_ms(), cluster.begin_request(A, FETCH_VERSION, request));
        cluster.run_for(Duration::from_millis(200));
        write_values(&mut cluster, orders, &["news"]);
        assert_eq!(fetched(&cluster.wait(pending)), Ok(records(&[(end, "news")])));
        assert!(cluster.now_ms() < asked_ms + 1000);
    }
    let continuing = fetch(orders, 0).with_session_id(5).with_session_epoch(1);
    let response = cluster.request(A, FETCH_VERSION, continuing);
    assert_eq!(fetched(&response), refused(FetchSessionIdNotFound));
}

#[test]
fn a_client_that_leaves_takes_its_waiting_fetch_with_it() {
    let (mut cluster, orders) = lone();
    let mut connection = cluster.connect(A);
    cluster.block_on(connection.send(FETCH_VERSION, &waiting(orders, 0, i32::MAX))).unwrap();
    cluster.run_for(Duration::from_millis(200));
    assert_eq!(cluster.metric(A, "klamm_connections"), Some(1.0));
    drop(connection);
    cluster.run_until("the connection is gone", |c| c.metric(A, "klamm_connections") == Some(0.0));
    write_values(&mut cluster, orders, &["unread"]);
    assert_eq!(cluster.metric(A, "klamm_fetched_bytes_total"), Some(0.0));
}

#[test]
fn a_waiting_fetch_ends_when_its_leader_steps_down() {
    let (mut cluster, orders) = three();
    let pending = cluster.begin_request(A, FETCH_VERSION, waiting(orders, 0, i32::MAX));
    cluster.run_for(Duration::from_millis(100));
    cluster.stop(A);
    assert_eq!(fetched(&cluster.wait(pending)), refused(NotLeaderOrFollower));
}

#[test]
fn a_limit_below_the_first_batch_gives_that_batch_from_memory_and_from_disk() {
    let (mut cluster, orders) = lone();
    write_values(&mut cluster, orders, &["a", "b"]);
    write_values(&mut cluster, orders, &["c"]);
    for _ in 0..2 {
        let mut small_partition = fetch(orders, 1);
        small_partition.topics[0].partitions[0].partition_max_bytes = 1;
        for request in [small_partition, fetch(orders, 1).with_max_bytes(1)] {
            let response = cluster.request(A, FETCH_VERSION, request);
            assert_eq!(fetched(&response), Ok(records(&[(0, "a"), (1, "b")])));
        }
        cluster.stop(A);
        cluster.recover();
    }
}

#[test]
fn a_record_is_hidden_until_it_is_committed() {
    let (mut cluster, orders) = three();
    cluster.stall_disk(B);
    let request = client::produce(orders, client::batch(cluster.now_ms(), ["a"]), Acks::Leader);
    assert_eq!(client::produced(cluster.request(A, client::PRODUCE_VERSION, request)), Ok(0));
    assert_eq!(fetched(&cluster.request(A, FETCH_VERSION, waiting(orders, 0, 300))), Ok(vec![]));
    cluster.heal();
    let response = cluster.request(A, FETCH_VERSION, waiting(orders, 0, 5000));
    assert_eq!(fetched(&response), Ok(records(&[(0, "a")])));
}

#[test]
fn a_consumer_that_missed_an_election_is_told() {
    let (mut cluster, orders) = three();
    write_values(&mut cluster, orders, &["a"]);
    let leader = fail_over(&mut cluster, orders);
    write_values(&mut cluster, orders, &["b", "c"]);
    let epoch = cluster.partition(orders).leader_epoch;
    for version in versions::<FetchRequest>().filter(|version| *version >= 9) {
        for (believed, error) in [(0, FencedLeaderEpoch), (epoch + 1, UnknownLeaderEpoch)] {
            let mut request = fetch(orders, 0);
            request.topics[0].partitions[0].current_leader_epoch = believed;
            assert_eq!(fetched(&cluster.request(leader, version, request)), refused(error));
        }
    }
    let mut diverged = fetch(orders, 2);
    diverged.topics[0].partitions[0].last_fetched_epoch = 0;
    let partition = &cluster.request(leader, FETCH_VERSION, diverged).responses[0].partitions[0];
    assert_eq!((partition.diverging_epoch.epoch, partition.diverging_epoch.end_offset), (0, 1));
}
