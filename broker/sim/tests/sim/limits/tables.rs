//! The size of requests and replies, and what a broker remembers of its clients.

use std::time::Duration;

use klamm_protocol::ResponseError::{
    InvalidRecord, InvalidRequest, KafkaStorageError, MessageTooLarge,
};
use klamm_protocol::batch::{Builder, Codec, recompress};
use klamm_protocol::messages::describe_configs_request::DescribeConfigsResource;
use klamm_protocol::messages::produce_request::PartitionProduceData;
use klamm_protocol::messages::{
    ApiVersionsRequest, DescribeConfigsRequest, FindCoordinatorRequest,
};
use klamm_sim::client::{self, FETCH_VERSION, PRODUCE_VERSION};
use klamm_sim::{A, Acks, Cluster, Sim};

use super::{having_sent, lone_with, metric};
use crate::common::{lone, refused, write};

fn is_served(cluster: &mut Cluster) -> bool {
    let client = cluster.client();
    cluster.block_on(client.call(A, 0, &ApiVersionsRequest::default())).is_ok()
}

#[test]
fn a_request_with_too_long_an_array_closes_its_connection() {
    let (mut cluster, _) = lone();
    let request = FindCoordinatorRequest::default().with_coordinator_keys(vec!["".into(); 100_001]);
    let client = cluster.client();
    assert!(cluster.block_on(client.call(A, 4, &request)).is_err());
    assert_eq!(metric(&cluster, "klamm_bad_requests_total"), 1);
}

#[test]
fn describing_more_settings_than_a_reply_holds_refuses_the_rest() {
    const GROUP: i8 = 32;
    let (mut cluster, _) = lone();
    let group = |number: i32| {
        let resource = DescribeConfigsResource::default().with_resource_type(GROUP);
        resource.with_resource_name(number.to_string().into()).with_configuration_keys(None)
    };
    let request =
        DescribeConfigsRequest::default().with_resources((0..40_000).map(group).collect());
    let request = request.with_include_synonyms(true).with_include_documentation(true);
    let results = cluster.request(A, 4, request).results;
    assert_eq!([results[5000].error_code, results[39_999].error_code], [0, InvalidRequest.code()]);
}

#[test]
fn a_reply_names_ten_thousand_bad_records_and_one_of_each_further_batch() {
    let (mut cluster, _) = lone();
    let keyed = cluster.topic("keyed").set("cleanup.policy", "compact").create();
    let mut request =
        client::produce(keyed, client::batch(cluster.now_ms(), [""; 6000]), Acks::All);
    let batches = &mut request.topic_data[0].partition_data;
    *batches = vec![batches[0].clone(); 3];
    let response = cluster.request(A, PRODUCE_VERSION, request);
    let partitions = response.responses[0].partition_responses.iter();
    let blamed: Vec<_> = partitions.map(|it| (it.error_code, it.record_errors.len())).collect();
    assert_eq!(blamed, [6000, 4000, 1].map(|count| (InvalidRecord.code(), count)));
}

#[test]
fn a_broker_that_remembers_too_many_producers_refuses_new_ones_until_some_are_idle() {
    let (mut cluster, _) = lone_with("klamm.memory.bytes", 8 << 20);
    let (wide, now_ms) = (cluster.topic("wide").partitions(4).create(), cluster.now_ms());
    let batch =
        |id, sequence| client::fill(Builder::new().producer(id, 0, sequence), now_ms, ["a"]);
    let mut request = client::produce(wide, batch(0, 0), Acks::All);
    let of = |id: i32| {
        PartitionProduceData::default().with_index(id % 4).with_records(Some(batch(id.into(), 0)))
    };
    request.topic_data[0].partition_data = (0..20_000).map(of).collect();
    cluster.request(A, PRODUCE_VERSION, request);
    cluster.run_for(Duration::from_millis(1100));

    assert_eq!(write(&mut cluster, wide, batch(20_000, 0)), refused(KafkaStorageError));
    assert_eq!(write(&mut cluster, wide, batch(0, 0)), Ok(0), "a retry is still known");
    assert_eq!(write(&mut cluster, wide, batch(0, 1)), Ok(5000));
    cluster.skew_clock(A, 301_000);
    cluster.run_for(Duration::from_millis(1100));
    assert_eq!(write(&mut cluster, wide, batch(20_000, 0)), Ok(5001));
}

#[test]
fn fetch_sessions_beyond_their_memory_are_declined() {
    let (mut cluster, orders) = lone();
    // Two of these take over 16 MiB.
    let mut request = client::fetch(orders, 0).with_session_epoch(0);
    let first = request.topics[0].partitions[0].clone();
    request.topics[0].partitions = (0..33_000).map(|it| first.clone().with_partition(it)).collect();
    let kept = [request.clone(), request, client::fetch(orders, 0).with_session_epoch(0)]
        .map(|request| cluster.request(A, FETCH_VERSION, request).session_id != 0);
    assert_eq!(kept, [true, false, true]);
}

#[test]
fn by_default_connections_follow_the_memory_budget() {
    let mut cluster = Sim::seeded(1).start();
    let mut open = having_sent(&mut cluster, 10_000, &[]);
    assert!(!is_served(&mut cluster));
    open.pop();
    cluster.run_for(Duration::from_millis(20));
    assert!(is_served(&mut cluster));
}

#[test]
fn an_address_may_have_a_connection_limit_of_its_own() {
    // The simulator's clients are at 10.0.255.255.
    let served = ["10.0.255.255:1", "10.0.0.9:1"].map(|overrides| {
        let sim = Sim::seeded(1).set("max.connections.per.ip", 0);
        is_served(&mut sim.set("max.connections.per.ip.overrides", overrides).start())
    });
    assert_eq!(served, [true, false]);
}

#[test]
fn a_request_whose_batches_grow_too_much_in_the_topics_codec_loses_its_later_ones() {
    let (mut cluster, _) = lone();
    let plain = cluster.topic("plain").set("compression.type", "uncompressed").create();
    let large = client::batch(cluster.now_ms(), [vec![0; 1_000_000]]);
    let mut small = large[..].into();
    recompress(&mut small, Codec::Zstd.into(), usize::MAX).unwrap();
    let mut request = client::produce(plain, large, Acks::All);
    let batches = &mut request.topic_data[0].partition_data;
    // The uncompressed ones earn the request the right to decompress the rest.
    let compressed = batches[0].clone().with_records(Some(small.freeze()));
    *batches = [vec![batches[0].clone(); 3], vec![compressed; 70]].concat();
    let response = cluster.request(A, PRODUCE_VERSION, request);
    let codes = response.responses[0].partition_responses.iter().map(|it| it.error_code);
    assert_eq!(
        codes.skip(70).collect::<Vec<_>>(),
        [0, MessageTooLarge.code(), MessageTooLarge.code()]
    );
}
