//! Disks that fill, on all replicas at once.

use std::time::Duration;

use klamm_protocol::NodeId;
use klamm_protocol::messages::FindCoordinatorRequest;
use klamm_protocol::messages::delete_records_request::*;
use klamm_sim::client::{self, PRODUCE_VERSION, Refusal};
use klamm_sim::{A, Acks, B, C, Cluster, Sim, Topic};

use crate::common::{write, write_values};

const MIB: u64 = 1 << 20;
const SECOND: Duration = Duration::from_secs(1);

/// Something else takes the disk's space, but for `bytes` and the broker's own reserve.
fn leave(cluster: &mut Cluster, nodes: &[NodeId], bytes: u64) {
    for &node in nodes {
        cluster.disk(node).set_capacity(Some(cluster.disk(node).used_bytes() + bytes));
    }
    cluster.run_for(SECOND);
}

fn commit_offset(cluster: &mut Cluster, topic: Topic, offset: i64) {
    let (client, request) = (cluster.client(), client::offset_commit("billing", topic, offset));
    let committed = client::insist(&client, 8, &request, |response| {
        Refusal::check(response.topics[0].partitions[0].error_code)
    });
    cluster.block_on(committed).unwrap();
}

fn with_a_group() -> (Cluster, Topic) {
    let mut cluster = Sim::seeded(1).brokers([A, B, C]).start();
    let orders = cluster.topic("orders").create();
    write_values(&mut cluster, orders, &["kept"]);
    cluster.request(A, 0, FindCoordinatorRequest::default().with_key("billing".into()));
    commit_offset(&mut cluster, orders, 0);
    cluster.run_until_healthy();
    (cluster, orders)
}

/// Writes until the leader refuses, and gives its reason.
fn fill(cluster: &mut Cluster, topic: Topic) -> String {
    let batch = client::batch(cluster.now_ms(), ["x".repeat(500_000)]);
    let is_refused = |_: &_| write(cluster, topic, batch.clone()).is_err();
    assert!((0..10).find(is_refused).is_some(), "the disk takes everything");
    cluster.run_for(SECOND);
    let request = client::produce(topic, batch, Acks::All);
    let response = cluster.request(cluster.leader(topic).unwrap(), PRODUCE_VERSION, request);
    response.responses[0].partition_responses[0].error_message.as_deref().unwrap_or("").into()
}

#[test]
fn full_disks_refuse_producers_and_nothing_else_until_records_are_deleted() {
    let (mut cluster, orders) = with_a_group();
    leave(&mut cluster, &[A, B, C], 66 * MIB);
    assert!(fill(&mut cluster, orders).contains("disk is nearly full"));
    assert_eq!(cluster.consume(orders)[0], "kept");
    commit_offset(&mut cluster, orders, 1);
    let spare = cluster.topic("spare").create();
    cluster.delete_topic(spare);

    let all = DeleteRecordsPartition::default().with_offset(-1);
    let topic = DeleteRecordsTopic::default().with_name(orders.wire_name());
    let request =
        DeleteRecordsRequest::default().with_topics(vec![topic.with_partitions(vec![all])]);
    let response = cluster.request(cluster.leader(orders).unwrap(), 2, request);
    assert_eq!(response.topics[0].partitions[0].error_code, 0);
    cluster.produce(orders, "resumed", Acks::All).expect_acked();
}

#[test]
fn retention_goes_on_and_writes_resume_by_themselves() {
    let mut cluster = Sim::seeded(1).brokers([A, B, C]).start();
    let orders = cluster.topic("orders").set("retention.ms", 5000).create();
    leave(&mut cluster, &[A, B, C], 66 * MIB);
    assert!(fill(&mut cluster, orders).contains("disk is nearly full"));
    cluster.produce(orders, "resumed", Acks::All).expect_acked();
}

#[test]
fn brokers_restart_on_disks_with_no_byte_left_and_notice_when_they_are_grown() {
    let (mut cluster, orders) = with_a_group();
    for node in [A, B, C] {
        cluster.power_cut(node);
    }
    leave(&mut cluster, &[A, B, C], 0);
    cluster.recover();
    assert_eq!(cluster.consume(orders), ["kept"]);
    commit_offset(&mut cluster, orders, 1);
    assert!(fill(&mut cluster, orders).contains("disk is nearly full"));

    leave(&mut cluster, &[A, B, C], 1000 * MIB);
    assert!(cluster.metric(B, "klamm_disk_free_bytes").unwrap() > (900 * MIB) as f64);
    write_values(&mut cluster, orders, &["resumed"]);
}

#[test]
fn followers_with_no_room_for_records_still_copy_offsets_and_catch_up_later() {
    let (mut cluster, orders) = with_a_group();
    leave(&mut cluster, &[B, C], 0);
    let waiting = cluster.produce_via(A, orders, "late", Acks::Leader);
    cluster.run_for(5 * SECOND);
    waiting.expect_acked();
    assert_eq!([B, C].map(|node| cluster.log_on(node, orders).len()), [1, 1]);
    commit_offset(&mut cluster, orders, 1);
    assert!(cluster.internal_partitions().iter().all(|&it| cluster.isr(it) == [A, B, C]));

    leave(&mut cluster, &[B, C], 1000 * MIB);
    assert_eq!(cluster.consume(orders).first().unwrap(), "kept");
    cluster.produce(orders, "resumed", Acks::All).expect_acked();
    cluster.run_until_healthy();
    assert_eq!(cluster.consume(orders), ["kept", "late", "resumed"]);
}
