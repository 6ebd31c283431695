//! Frames that are too large, slow or unfinished, and producers that outrun the disk.

use std::time::Duration;

use klamm_protocol::call::encode_request;
use klamm_protocol::messages::produce_request::PartitionProduceData;
use klamm_protocol::messages::{ApiKey, ProduceRequest};
use klamm_sim::A;
use klamm_sim::client::{self, FETCH_VERSION, PRODUCE_VERSION};
use tokio::time::sleep;

use super::{KIB, MIB, announcement, having_sent, lone_with, metric, produce_of, write_ms};
use crate::common::lone;

const CLOSED: &str = "klamm_bad_requests_total";

#[test]
fn a_frame_over_its_limit_is_refused_by_its_length_alone() {
    let (mut cluster, _) = lone();
    for (key, bytes, closed) in [
        (ApiKey::Metadata, 8 * MIB, 0),
        (ApiKey::Produce, 100 * MIB, 0),
        (ApiKey::Metadata, 8 * MIB + 1, 1),
        (ApiKey::Produce, 100 * MIB + 1, 2),
    ] {
        let _open = having_sent(&mut cluster, 1, &announcement(key, bytes));
        assert_eq!(metric(&cluster, CLOSED), closed, "{key:?} of {bytes}");
    }
}

#[test]
fn huge_frames_that_never_arrive_hold_up_no_usual_one_and_a_larger_one_only_briefly() {
    let (mut cluster, orders) = lone();
    let _open = having_sent(&mut cluster, 20, &announcement(ApiKey::Produce, 100 * MIB));
    assert!(write_ms(&mut cluster, orders, 500 * KIB) < 200);
    let roomy = cluster
        .topic("roomy")
        .set("max.message.bytes", 4 * MIB)
        .set("segment.bytes", 4 * MIB)
        .create();
    assert!(write_ms(&mut cluster, roomy, 3 * MIB) < 1000);
}

#[test]
fn trickled_frames_give_up_their_room_once_it_is_wanted() {
    // There is room for nine of them.
    let (mut cluster, orders) = lone_with("socket.request.max.bytes", 2 * MIB);
    for mut connection in having_sent(&mut cluster, 18, &announcement(ApiKey::Produce, 2 * MIB)) {
        cluster.spawn(async move {
            while connection.send_bytes(&[0; 100]).await.is_ok() {
                sleep(Duration::from_millis(50)).await;
            }
        });
    }
    assert!(write_ms(&mut cluster, orders, KIB) < 100);
    assert!((500..2000).contains(&write_ms(&mut cluster, orders, 500 * KIB)));
    assert!(metric(&cluster, CLOSED) >= 10);
}

#[test]
fn a_large_frame_has_thirty_seconds_while_nobody_wants_its_room() {
    let (mut cluster, orders) = lone();
    let request = produce_of(&cluster, orders, 200 * KIB);
    let frame = encode_request(&request, PRODUCE_VERSION, 1, "slow").unwrap();
    let mut connections = having_sent(&mut cluster, 2, &frame[..100]);
    cluster.run_for(Duration::from_secs(29));
    cluster.block_on(connections[0].send_bytes(&frame[100..])).unwrap();
    cluster.block_on(connections[0].receive_frame()).unwrap();
    assert_eq!(metric(&cluster, CLOSED), 0);
    cluster.run_for(Duration::from_millis(1200));
    assert_eq!(metric(&cluster, CLOSED), 1);
}

#[test]
fn a_large_frame_behind_a_waiting_request_takes_no_room() {
    let (mut cluster, orders) = lone_with("socket.request.max.bytes", 2 * MIB);
    let waiting = client::fetch(orders, 0).with_min_bytes(i32::MAX).with_max_wait_ms(60_000);
    let waiting = encode_request(&waiting, FETCH_VERSION, 1, "patient").unwrap();
    let bytes = [&waiting[..], &announcement(ApiKey::Produce, 2 * MIB)].concat();
    let _open = having_sent(&mut cluster, 18, &bytes);
    assert!(write_ms(&mut cluster, orders, 500 * KIB) < 200);
    assert_eq!(metric(&cluster, CLOSED), 0);
}

#[test]
fn a_client_that_reads_no_reply_cannot_keep_a_frames_room() {
    let (mut cluster, orders) = lone();
    // Its reply is larger than the network holds, and comes once the next frame has its room.
    let mut request = produce_of(&cluster, orders, 1);
    let missing = PartitionProduceData::default().with_index(1);
    request.topic_data[0].partition_data.extend(vec![missing; 10_000]);
    let frame = encode_request(&request, PRODUCE_VERSION, 1, "deaf").unwrap();
    cluster.stall_disk(A);
    let bytes = [&frame[..], &announcement(ApiKey::Produce, MIB)].concat();
    let _open = having_sent(&mut cluster, 1, &bytes);
    cluster.heal();
    cluster.run_for(Duration::from_millis(500));
    assert_eq!(metric(&cluster, "klamm_connections"), 1);
    cluster.run_for(Duration::from_secs(1));
    assert_eq!(metric(&cluster, "klamm_connections"), 0);
}

#[test]
fn producers_that_outrun_the_disk_stay_within_the_budget_and_are_all_served() {
    let (mut cluster, orders) = lone();
    cluster.stall_disk(A);
    let request = produce_of(&cluster, orders, 300 * KIB);
    let begin = |request: ProduceRequest| cluster.begin_request(A, PRODUCE_VERSION, request);
    let writes: Vec<_> = vec![request; 30].into_iter().map(begin).collect();
    cluster.run_for(Duration::from_millis(300));
    // Clients have three quarters of the simulator's 1 MiB, which the third batch passes.
    assert_eq!(cluster.log(A, orders).unwrap().offsets().end, 3);

    let small = cluster.begin_request(A, PRODUCE_VERSION, produce_of(&cluster, orders, 1));
    cluster.run_for(Duration::from_millis(50));
    cluster.heal();
    for write in writes {
        client::produced(cluster.wait(write)).unwrap();
    }
    client::produced(cluster.wait(small)).unwrap();
}

#[test]
fn a_small_write_does_not_queue_behind_large_ones() {
    let (mut cluster, orders) = lone();
    cluster.stall_disk(A);
    let request = produce_of(&cluster, orders, 300 * KIB);
    for _ in 0..30 {
        cluster.begin_request(A, PRODUCE_VERSION, request.clone());
    }
    cluster.run_for(Duration::from_millis(200));
    let small = cluster.begin_request(A, PRODUCE_VERSION, produce_of(&cluster, orders, 1));
    cluster.run_for(Duration::from_millis(50));
    cluster.heal();
    let offset = client::produced(cluster.wait(small)).unwrap();
    assert!(offset < 12, "it was stored at {offset}");
}

#[test]
fn no_request_is_begun_behind_unanswered_ones_that_take_much_memory() {
    let (mut cluster, orders) = lone();
    let small = produce_of(&cluster, orders, 1);
    let mut wide = small.clone();
    let missing = PartitionProduceData::default().with_index(1);
    wide.topic_data[0].partition_data.extend(vec![missing; 33_000]);
    let frames =
        [&small, &wide, &small].map(|it| encode_request(it, PRODUCE_VERSION, 1, "").unwrap());
    cluster.stall_disk(A);
    let _open = having_sent(&mut cluster, 1, &frames.concat());
    assert_eq!(cluster.log(A, orders).unwrap().offsets().end, 2);
}
