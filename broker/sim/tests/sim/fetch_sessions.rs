//! Incremental fetch sessions, leader hints, and reading from a follower.

use std::time::Duration;

use klamm_protocol::ResponseError::*;
use klamm_protocol::messages::fetch_request::ForgottenTopic;
use klamm_protocol::messages::{FetchRequest, FetchResponse};
use klamm_sim::client::{self, FETCH_VERSION, PRODUCE_VERSION, fetch, fetched};
use klamm_sim::{A, Acks, B, C, Cluster, Sim, Topic};

use crate::common::{refused, three, versions, write_values};

/// Opens a session on three empty partitions.
fn open(version: i16, slots: usize) -> (Cluster, Topic, i32) {
    let mut cluster =
        Sim::seeded(1).set("max.incremental.fetch.session.cache.slots", slots).start();
    let orders = cluster.topic("orders").partitions(3).create();
    let topics = (0..3).flat_map(|index| fetch(orders.partition(index), 0).topics).collect();
    let request = FetchRequest::default().with_topics(topics).with_session_epoch(0);
    let response = cluster.request(A, version, request);
    assert_eq!(mentioned(&response), [0, 1, 2]);
    (cluster, orders, response.session_id)
}

fn next(request: FetchRequest, id: i32, epoch: i32) -> FetchRequest {
    request.with_session_id(id).with_session_epoch(epoch)
}

fn mentioned(response: &FetchResponse) -> Vec<i32> {
    assert_eq!(response.error_code, 0);
    let partitions = response.responses.iter().flat_map(|topic| &topic.partitions);
    partitions.map(|partition| partition.partition_index).collect()
}

#[test]
fn a_session_reports_only_what_has_changed() {
    for version in versions::<FetchRequest>().filter(|version| *version >= 7) {
        let (mut cluster, orders, id) = open(version, 10);
        let waiting = FetchRequest::default().with_min_bytes(1).with_max_wait_ms(1000);
        let asked_ms = cluster.now_ms();
        assert_eq!(mentioned(&cluster.request(A, version, next(waiting.clone(), id, 1))), [0; 0]);
        assert!(cluster.now_ms() >= asked_ms + 1000);

        let pending = cluster.begin_request(A, version, next(waiting, id, 2));
        cluster.run_for(Duration::from_millis(200));
        write_values(&mut cluster, orders.partition(1), &["news"]);
        let response = cluster.wait(pending);
        assert_eq!((mentioned(&response), response.session_id), (vec![1], id));
        assert_eq!(fetched(&response), Ok(vec![(0, "news".into())]));

        write_values(&mut cluster, orders.partition(2), &["unwanted"]);
        let forgotten = ForgottenTopic::default()
            .with_topic(orders.wire_name())
            .with_topic_id(orders.id)
            .with_partitions(vec![2]);
        let moved_on = fetch(orders.partition(1), 1).with_forgotten_topics_data(vec![forgotten]);
        assert_eq!(mentioned(&cluster.request(A, version, next(moved_on, id, 3))), [0; 0]);
    }
}

#[test]
fn a_small_reply_starves_no_partition() {
    let (mut cluster, orders, id) = open(FETCH_VERSION, 10);
    for index in [0, 0, 1, 1, 2, 2] {
        write_values(&mut cluster, orders.partition(index), &["value"]);
    }
    let served = [1, 2, 3].map(|epoch| {
        let request = next(FetchRequest::default().with_max_bytes(1), id, epoch);
        let response = cluster.request(A, FETCH_VERSION, request);
        let mut partitions = response.responses.into_iter().flat_map(|topic| topic.partitions);
        partitions.find(|it| !it.records.as_ref().unwrap().is_empty()).unwrap().partition_index
    });
    assert_eq!(served, [0, 1, 2]);
}

#[test]
fn a_session_is_refused_out_of_turn_and_declined_when_there_is_no_room() {
    let (mut cluster, orders, id) = open(FETCH_VERSION, 1);
    let mut ask =
        |version, id, epoch| cluster.request(A, version, next(fetch(orders, 0), id, epoch));
    assert_eq!(fetched(&ask(FETCH_VERSION, id, 2)), refused(InvalidFetchSessionEpoch));
    assert_eq!(fetched(&ask(12, id, 1)), refused(FetchSessionTopicIdError));
    assert_eq!(ask(FETCH_VERSION, 0, 0).session_id, 0);
    assert_eq!(ask(FETCH_VERSION, id, -1).session_id, 0);
    assert_eq!(fetched(&ask(FETCH_VERSION, id, 1)), refused(FetchSessionIdNotFound));
    assert_ne!(ask(FETCH_VERSION, 0, 0).session_id, 0);
}

#[test]
fn a_session_hears_that_its_topic_is_gone() {
    let (mut cluster, orders, id) = open(FETCH_VERSION, 10);
    cluster.delete_topic(orders);
    let request = FetchRequest::default().with_min_bytes(1).with_max_wait_ms(i32::MAX);
    let response = cluster.request(A, FETCH_VERSION, next(request, id, 1));
    assert_eq!(fetched(&response), refused(UnknownTopicId));
}

#[test]
fn a_client_at_the_wrong_broker_is_told_the_right_one() {
    let (mut cluster, orders) = three();
    let response = cluster.request(B, FETCH_VERSION, fetch(orders, 0));
    assert_eq!(response.responses[0].partitions[0].current_leader.leader_id.0, A);
    assert_eq!(response.node_endpoints[0].node_id.0, A);

    let request = client::produce(orders, client::batch(cluster.now_ms(), ["a"]), Acks::All);
    let response = cluster.request(B, PRODUCE_VERSION, request);
    assert_eq!(response.responses[0].partition_responses[0].current_leader.leader_id.0, A);
    assert_eq!(response.node_endpoints[0].node_id.0, A);
}

#[test]
fn a_consumer_reads_from_the_in_sync_follower_in_its_rack() {
    let selector = "org.apache.kafka.common.replica.RackAwareReplicaSelector";
    let mut sim = Sim::seeded(1).brokers([A, B, C]).set("replica.selector.class", selector);
    for (node, rack) in [(A, "a"), (B, "b"), (C, "c")] {
        sim = sim.set_on(node, "broker.rack", rack);
    }
    let mut cluster = sim.start();
    let orders = cluster.topic("orders").on([A, B, C]).create();
    write_values(&mut cluster, orders, &["first"]);
    let sent_to = |cluster: &mut Cluster, rack: &'static str| {
        let response =
            cluster.request(A, FETCH_VERSION, fetch(orders, 0).with_rack_id(rack.into()));
        response.responses[0].partitions[0].preferred_read_replica.0
    };
    assert_eq!(["a", "b", "c", "z"].map(|rack| sent_to(&mut cluster, rack)), [-1, B, C, -1]);

    let waiting = fetch(orders, 1).with_min_bytes(1).with_max_wait_ms(i32::MAX);
    let pending = cluster.begin_request(B, FETCH_VERSION, waiting);
    write_values(&mut cluster, orders, &["second"]);
    assert_eq!(fetched(&cluster.wait(pending)), Ok(vec![(1, "second".into())]));
    assert_eq!(fetched(&cluster.request(B, 10, fetch(orders, 0))), refused(NotLeaderOrFollower));

    cluster.stop(B);
    assert_eq!(sent_to(&mut cluster, "b"), -1);
}
