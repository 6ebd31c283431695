//! Compacted topics, on replicas that come and go.

use std::collections::BTreeMap;
use std::time::Duration;

use klamm_protocol::NodeId;
use klamm_protocol::batch::{Builder, Header};
use klamm_protocol::messages::offset_commit_request::*;
use klamm_protocol::messages::{FindCoordinatorRequest, GroupId, OffsetFetchRequest};
use klamm_sim::client::{self, Consumer, FETCH_VERSION, Isolation, SECOND, Writer};
use klamm_sim::{A, B, C, Cluster, Sim, Topic};

use crate::common::{fail_over, write};

const SETTLE: Duration = Duration::from_secs(3);

fn sim(seed: u64) -> Sim {
    Sim::seeded(seed).set("log.cleaner.backoff.ms", 200)
}

fn compacted(cluster: &mut Cluster) -> Topic {
    let topic = cluster.topic("table").partitions(2).set("cleanup.policy", "compact");
    topic.set("max.compaction.lag.ms", 300).set("delete.retention.ms", 500).create()
}

/// `a=1` is a record, whose value is that whole text, and `a` is a tombstone.
fn put(cluster: &mut Cluster, topic: Topic, records: &[&str]) {
    let mut builder = Builder::new();
    for record in records {
        let (key, value) =
            record.split_once('=').map_or((*record, None), |(key, _)| (key, Some(record)));
        builder.push(cluster.now_ms(), Some(key.as_bytes()), value.map(|text| text.as_bytes()));
    }
    write(cluster, topic, builder.finish().freeze()).unwrap();
}

fn expect_on(cluster: &mut Cluster, nodes: &[NodeId], topic: Topic, values: &[&str]) {
    cluster.run_for(SETTLE);
    for &node in nodes {
        assert_eq!(cluster.log_on(node, topic), values, "on {node}");
    }
}

#[test]
fn every_replica_compacts_and_a_wiped_one_copies_the_gaps() {
    let mut cluster = sim(1).brokers([A, B, C]).start();
    let table = compacted(&mut cluster);
    for records in [["a=1", "b=1"], ["a=2", "b=2"], ["c=1", "b"], ["a=3", "d=1"]] {
        put(&mut cluster, table, &records);
    }
    expect_on(&mut cluster, &[A, B, C], table, &["c=1", "a=3", "d=1"]);
    cluster.wipe(B);
    cluster.power_cut(C);
    cluster.recover();
    assert_eq!(fail_over(&mut cluster, table), B);
    assert_eq!(cluster.consume(table), ["c=1", "a=3", "d=1"]);
}

#[test]
fn a_leader_keeps_tombstones_for_a_replica_that_is_away() {
    let mut cluster = sim(1).brokers([A, B, C]).start();
    let table = compacted(&mut cluster);
    put(&mut cluster, table, &["a=1", "b=1"]);
    cluster.stop(C);
    put(&mut cluster, table, &["a", "c=1"]);
    expect_on(&mut cluster, &[A], table, &["b=1", "", "c=1"]);
    cluster.recover();
    expect_on(&mut cluster, &[A, B, C], table, &["b=1", "c=1"]);
}

#[test]
fn a_replica_that_missed_a_dropped_tombstone_is_rebuilt_and_the_key_stays_deleted() {
    let mut cluster = sim(1).controllers(1).brokers([A, B, C]).start();
    let table = compacted(&mut cluster);
    put(&mut cluster, table, &["a=1", "b=1"]);
    cluster.stop(C);
    put(&mut cluster, table, &["a", "c=1"]);
    expect_on(&mut cluster, &[B], table, &["b=1", "c=1"]);
    assert_eq!(fail_over(&mut cluster, table), B);
    cluster.recover();
    expect_on(&mut cluster, &[A, B, C], table, &["b=1", "c=1"]);
}

#[test]
fn a_replica_that_missed_a_dropped_abort_marker_never_shows_the_aborted_record() {
    let mut cluster = sim(1).controllers(1).brokers([A, B, C]).start();
    let table = compacted(&mut cluster);
    let mut writer = Writer::new(&cluster, "pay", SECOND);
    cluster.block_on(writer.init()).unwrap();
    cluster.block_on(writer.write_keyed(table, "a", Some("void"))).unwrap();
    cluster.stop(C);
    cluster.block_on(writer.end(false)).unwrap();
    cluster.block_on(writer.write_keyed(table, "b", Some("paid"))).unwrap();
    cluster.block_on(writer.end(true)).unwrap();
    cluster.run_for(SETTLE);
    cluster.make_leader(table, B);
    cluster.recover();
    cluster.make_leader(table, C);
    let mut consumer = Consumer::new(cluster.client(), table, Isolation::Committed, 1 << 20);
    consumer.is_compacted = true;
    assert_eq!(cluster.block_on(consumer.read_to_end()).len(), 1);
    assert!(!cluster.log_on(C, table).contains(&"void".into()));
}

#[test]
fn a_replica_whose_last_epoch_the_leader_lost_to_compaction_is_rebuilt() {
    let mut cluster = sim(1).controllers(1).brokers([A, B, C]).start();
    let table = compacted(&mut cluster);
    let bring_back_b = |cluster: &mut Cluster| {
        cluster.run_until("B is out of sync", |cluster| !cluster.isr(table).contains(&B));
        cluster.restart(B);
        cluster.run_until("B is in sync", |cluster| cluster.isr(table).contains(&B));
    };
    put(&mut cluster, table, &["b=1"]);
    assert_eq!(fail_over(&mut cluster, table), B);
    cluster.recover();
    put(&mut cluster, table, &["a=1"]);
    expect_on(&mut cluster, &[C], table, &["b=1", "a=1"]);
    cluster.stop(C);

    assert_eq!(fail_over(&mut cluster, table), A);
    bring_back_b(&mut cluster);
    put(&mut cluster, table, &["a=2"]);
    expect_on(&mut cluster, &[A], table, &["b=1", "a=2"]);
    cluster.wipe(B);
    bring_back_b(&mut cluster);
    assert_eq!(fail_over(&mut cluster, table), B);
    cluster.recover();
    expect_on(&mut cluster, &[A, B, C], table, &["b=1", "a=2"]);
}

#[test]
fn a_reader_reaches_the_end_of_a_log_whose_last_records_are_gone() {
    let mut cluster = sim(1).start();
    let table = compacted(&mut cluster);
    put(&mut cluster, table, &["a=1"]);
    put(&mut cluster, table, &["a"]);
    expect_on(&mut cluster, &[A], table, &[]);
    let response = cluster.request(A, FETCH_VERSION, client::fetch(table, 0));
    let partition = &response.responses[0].partitions[0];
    let last = Header::parse(partition.records.as_ref().unwrap()).unwrap();
    assert_eq!((last.record_count, last.next_offset(), partition.high_watermark), (0, 2, 2));
}

#[test]
fn with_both_policies_what_compaction_leaves_expires() {
    let mut cluster = sim(1).start();
    let table = cluster.topic("table").set("cleanup.policy", "compact,delete");
    let table = table.set("max.compaction.lag.ms", 300).set("retention.ms", 4000).create();
    put(&mut cluster, table, &["a=1", "a=2"]);
    expect_on(&mut cluster, &[A], table, &["a=2"]);
    expect_on(&mut cluster, &[A], table, &[]);
}

#[test]
fn a_disabled_cleaner_compacts_only_internal_topics() {
    let mut cluster = sim(1).set("log.cleaner.enable", false).set("log.roll.ms", 100).start();
    let table = compacted(&mut cluster);
    put(&mut cluster, table, &["a=1", "a=2"]);
    expect_on(&mut cluster, &[A], table, &["a=1", "a=2"]);
    assert_eq!(cluster.metric(A, "klamm_compactions_total"), Some(0.0));

    let group = GroupId("readers".into());
    cluster.request(A, 3, FindCoordinatorRequest::default().with_key(group.0.clone()));
    cluster.run_for(SETTLE);
    for offset in 0..20 {
        // Partition 0 is committed throughout, and the record of partition 1 has to be found again.
        let partition = OffsetCommitRequestPartition::default().with_committed_offset(offset);
        let partitions = vec![partition.with_partition_index((offset == 3).into())];
        let topic = OffsetCommitRequestTopic::default().with_name(table.wire_name());
        let request = OffsetCommitRequest::default().with_group_id(group.clone());
        let response =
            cluster.request(A, 8, request.with_topics(vec![topic.with_partitions(partitions)]));
        assert_eq!(response.topics[0].partitions[0].error_code, 0);
        cluster.run_for(Duration::from_millis(150));
    }
    assert!(cluster.metric(A, "klamm_compactions_total") > Some(5.0));
    cluster.power_cut(A);
    cluster.recover();
    cluster.run_for(SETTLE);
    let fetched =
        cluster.request(A, 7, OffsetFetchRequest::default().with_group_id(group).with_topics(None));
    let offsets: Vec<_> =
        fetched.topics[0].partitions.iter().map(|one| one.committed_offset).collect();
    assert_eq!(offsets, [19, 3]);
}

#[test]
fn replicas_end_with_the_same_table_whatever_befalls_them() {
    for seed in 0..4 {
        let mut cluster = sim(seed).controllers(1).brokers([A, B, C]).start();
        let table = compacted(&mut cluster);
        let mut latest = BTreeMap::new();
        for round in 0..6 {
            let victim = [A, B, C][cluster.entropy().below(3) as usize];
            if cluster.entropy().chance(25) {
                cluster.wipe(victim);
            } else {
                cluster.power_cut(victim);
            }
            cluster.run_until("the others serve", |cluster| {
                cluster.leader(table).is_some() && !cluster.isr(table).contains(&victim)
            });
            for number in round * 10..round * 10 + 10 {
                let (key, is_deleted) = (cluster.entropy().below(12), cluster.entropy().chance(30));
                let record = if is_deleted { key.to_string() } else { format!("{key}={number}") };
                put(&mut cluster, table, &[&record]);
                latest.insert(key, (!is_deleted).then_some((number, record)));
                cluster.run_for(Duration::from_millis(cluster.entropy().below(300)));
            }
            cluster.recover();
        }
        let in_order: BTreeMap<_, _> = latest.values().flatten().cloned().collect();
        let values: Vec<_> = in_order.values().map(String::as_str).collect();
        expect_on(&mut cluster, &[A, B, C], table, &values);
    }
}
