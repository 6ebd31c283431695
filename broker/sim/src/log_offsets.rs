//! ListOffsets and OffsetForLeaderEpoch.

use klamm_protocol::ResponseError::*;
use klamm_protocol::messages::offset_for_leader_epoch_request::{
    OffsetForLeaderPartition, OffsetForLeaderTopic,
};
use klamm_protocol::messages::{ListOffsetsRequest, OffsetForLeaderEpochRequest};
use klamm_protocol::{NodeId, ResponseError};
use klamm_sim::client::{self, EARLIEST, LATEST, Refusal, list_offsets};
use klamm_sim::{A, Acks, B, C, Cluster, Sim, Topic};

use crate::common::{fail_over, refused, three, versions, write, write_values};

const MAX_TIMESTAMP: i64 = -3;

/// The offset and the timestamp that are found.
fn look_up(
    cluster: &mut Cluster,
    node: NodeId,
    version: i16,
    request: ListOffsetsRequest,
) -> Result<(i64, i64), Refusal> {
    let found = &cluster.request(node, version, request).topics[0].partitions[0];
    Refusal::check(found.error_code).map(|()| (found.offset, found.timestamp))
}

#[test]
fn every_version_finds_offsets_by_position_and_by_time() {
    let (mut cluster, orders) = three();
    for timestamp in [1000, 3000, 2000] {
        write(&mut cluster, orders, client::batch(timestamp, ["a", "b"])).unwrap();
    }
    for version in versions::<ListOffsetsRequest>() {
        let newest = if version >= 7 { Ok((2, 3000)) } else { refused(UnsupportedVersion) };
        for (node, topic, timestamp, expected) in [
            (A, orders, EARLIEST, Ok((0, -1))),
            (A, orders, LATEST, Ok((6, -1))),
            (A, orders, 0, Ok((0, 1000))),
            (A, orders, 1500, Ok((2, 3000))),
            (A, orders, 3001, Ok((-1, -1))),
            (A, orders, MAX_TIMESTAMP, newest),
            (A, orders.partition(1), LATEST, refused(UnknownTopicOrPartition)),
            (B, orders, LATEST, refused(NotLeaderOrFollower)),
        ] {
            let found = look_up(&mut cluster, node, version, list_offsets(topic, timestamp));
            assert_eq!(found, expected, "version {version}, timestamp {timestamp}");
        }
    }
}

#[test]
fn a_new_topic_runs_from_0_to_0_under_any_leader() {
    let (mut cluster, orders) = three();
    for timestamp in [EARLIEST, LATEST] {
        assert_eq!(look_up(&mut cluster, A, 7, list_offsets(orders, timestamp)), Ok((0, -1)));
    }
    let leader = fail_over(&mut cluster, orders);
    for timestamp in [EARLIEST, LATEST] {
        assert_eq!(look_up(&mut cluster, leader, 7, list_offsets(orders, timestamp)), Ok((0, -1)));
    }
    let mut stale = list_offsets(orders, LATEST);
    stale.topics[0].partitions[0].current_leader_epoch = 0;
    assert_eq!(look_up(&mut cluster, leader, 7, stale), refused(FencedLeaderEpoch));
}

#[test]
fn a_new_leader_gives_no_latest_offset_that_may_be_stale() {
    let mut cluster = Sim::seeded(1).controllers(1).brokers([A, B, C]).start();
    let orders = cluster.topic("orders").create();
    cluster.stall_disk(C);
    let write = cluster.produce_via(A, orders, "pending", Acks::All);
    cluster.run_until("B has the write", |c| c.log(B, orders).unwrap().offsets().synced_end == 1);
    assert_eq!(fail_over(&mut cluster, orders), B);
    for (version, error) in [(4, LeaderNotAvailable), (5, OffsetNotAvailable)] {
        assert_eq!(look_up(&mut cluster, B, version, list_offsets(orders, LATEST)), refused(error));
    }
    write.expect_never_acked();
    cluster.heal();
    assert_eq!(cluster.consume(orders), ["pending"]);
}

fn end_of_epoch(topic: Topic, current: i32, epoch: i32) -> OffsetForLeaderEpochRequest {
    let partition = OffsetForLeaderPartition::default().with_current_leader_epoch(current);
    let wanted = OffsetForLeaderTopic::default()
        .with_topic(topic.wire_name())
        .with_partitions(vec![partition.with_partition(topic.index).with_leader_epoch(epoch)]);
    OffsetForLeaderEpochRequest::default().with_topics(vec![wanted])
}

#[test]
fn every_version_says_where_an_epoch_ended() {
    let (mut cluster, orders) = three();
    write_values(&mut cluster, orders, &["a", "b"]);
    let leader = fail_over(&mut cluster, orders);
    write_values(&mut cluster, orders, &["c"]);
    cluster.recover();
    let now = cluster.partition(orders).leader_epoch;
    for version in versions::<OffsetForLeaderEpochRequest>() {
        for (node, request, expected) in [
            (leader, end_of_epoch(orders, now, 0), (None, 0, 2)),
            (leader, end_of_epoch(orders, -1, now), (None, now, 3)),
            (leader, end_of_epoch(orders, now, now + 1), (None, -1, -1)),
            (leader, end_of_epoch(orders, 0, 0), (Some(FencedLeaderEpoch), -1, -1)),
            (leader, end_of_epoch(orders, now + 1, 0), (Some(UnknownLeaderEpoch), -1, -1)),
            (A, end_of_epoch(orders, now, 0), (Some(NotLeaderOrFollower), -1, -1)),
        ] {
            let found = &cluster.request(node, version, request).topics[0].partitions[0];
            let error = ResponseError::try_from_code(found.error_code);
            assert_eq!((error, found.leader_epoch, found.end_offset), expected);
        }
    }
}
