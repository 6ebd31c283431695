//! Damage below the synced point: a lost replica, and never a torn tail.

use std::io::IoSlice;
use std::path::Path;
use std::time::Duration;

use klamm_host::{Disk, OpenMode};
use klamm_protocol::NodeId;
use klamm_protocol::ResponseError::KafkaStorageError;
use klamm_sim::client::{self, FETCH_VERSION, Refusal};
use klamm_sim::{A, Acks, B, C, Cluster, Damage, Sim, Topic};

use super::strays;
use crate::common::{refused, write_values};

const SEGMENT: &str = "/data/orders-0/00000000000000000000.log";
const VALUES: [&str; 3] = ["a", "b", "c"];
const BATCH_BYTES: u64 = 69;
/// In the second batch: the last byte of its offset, its magic byte, and its value.
const OFFSET: u64 = BATCH_BYTES + 7;
const MAGIC: u64 = BATCH_BYTES + 16;
const VALUE: u64 = 2 * BATCH_BYTES - 2;

/// Three batches that are only on disk, led by the first of `replicas`.
fn stored(sim: Sim, replicas: &[NodeId]) -> (Cluster, Topic) {
    let mut cluster = sim.controllers(1).brokers([A, B, C]).start();
    let orders = cluster.topic("orders").on(replicas.to_vec()).create();
    for value in VALUES {
        write_values(&mut cluster, orders, &[value]);
    }
    for node in [A, B, C] {
        cluster.stop(node);
        cluster.recover();
    }
    cluster.make_leader(orders, replicas[0]);
    (cluster, orders)
}

fn scrubbing() -> Sim {
    Sim::seeded(1).set("klamm.scrub.interval.ms", 500)
}

/// Changes one bit under the running broker.
fn rot(cluster: &Cluster, node: NodeId, position: u64) {
    let (file, mut byte) =
        (cluster.disk(node).open(Path::new(SEGMENT), OpenMode::Existing).unwrap(), [0]);
    file.read_at(&mut byte, position).unwrap();
    file.write_at(&[IoSlice::new(&[byte[0] ^ 4])], position).unwrap();
    file.sync().unwrap();
}

fn fetch(
    cluster: &mut Cluster,
    node: NodeId,
    topic: Topic,
    offset: i64,
) -> Result<Vec<String>, Refusal> {
    let records =
        client::fetched(&cluster.request(node, FETCH_VERSION, client::fetch(topic, offset)))?;
    Ok(records.into_iter().map(|(_, value)| value).collect())
}

#[track_caller]
fn expect_replaced(cluster: &mut Cluster, topic: Topic, node: NodeId) {
    cluster.run_until("the replica is lost", |c| !c.isr(topic).contains(&node));
    assert!(!cluster.partition(topic).elr.contains(&node));
    cluster.run_until("it is back", |c| c.isr(topic) == [A, B, C] && strays(c, node) == 1);
    assert_eq!(cluster.metric(node, "klamm_replaced_replicas_total"), Some(1.0));
    for node in [A, B, C] {
        assert_eq!(cluster.log_on(node, topic), VALUES);
    }
}

#[test]
fn the_scrub_finds_damage_and_the_replica_is_copied_again() {
    for (node, position) in [(A, VALUE), (B, VALUE), (B, OFFSET)] {
        let (mut cluster, orders) = stored(scrubbing(), &[A, B, C]);
        rot(&cluster, node, position);
        expect_replaced(&mut cluster, orders, node);
    }
}

#[test]
fn the_scrub_keeps_to_its_rate() {
    let mut cluster = scrubbing().set("klamm.scrub.bytes.per.second", 10_000).start();
    let orders = cluster.topic("orders").create();
    (0..50).for_each(|_| _ = write_values(&mut cluster, orders, &[&"x".repeat(1000)]));
    cluster.stop(A);
    cluster.recover();
    cluster.run_for(Duration::from_secs(3));
    let bytes = cluster.metric(A, "klamm_scrubbed_bytes_total").unwrap();
    assert!((20_000.0..40_000.0).contains(&bytes), "{bytes}");
    cluster.run_until("a round ends", |c| c.metric(A, "klamm_scrubs_total") == Some(1.0));
}

#[test]
fn a_read_that_meets_damage_has_the_leader_replaced() {
    let (mut cluster, orders) = stored(Sim::seeded(1), &[A, B, C]);
    rot(&cluster, A, MAGIC);
    assert_eq!(fetch(&mut cluster, A, orders, 0), refused(KafkaStorageError));
    expect_replaced(&mut cluster, orders, A);
}

#[test]
fn a_follower_is_never_given_damage_and_copies_from_the_next_leader() {
    for position in [VALUE, OFFSET] {
        let (mut cluster, orders) = stored(Sim::seeded(1), &[A, B, C]);
        rot(&cluster, A, position);
        cluster.wipe(C);
        cluster.restart(C);
        expect_replaced(&mut cluster, orders, A);
    }
}

#[test]
fn a_replica_that_starts_without_a_segment_is_copied_again() {
    let (mut cluster, orders) = stored(Sim::seeded(1), &[A, B, C]);
    cluster.damage_file(B, Path::new(SEGMENT), Damage::Truncate);
    cluster.restart(B);
    expect_replaced(&mut cluster, orders, B);
}

#[test]
fn a_sole_replica_reports_damage_destroys_nothing_and_serves_the_rest() {
    let (mut cluster, orders) = stored(scrubbing(), &[A]);
    rot(&cluster, A, VALUE);
    cluster.run_until("it is reported", |c| c.metric(A, "klamm_impaired_replicas") == Some(1.0));
    cluster.produce(orders, "d", Acks::All).expect_acked();
    let read =
        [0, 1, 2, 3].map(|offset| fetch(&mut cluster, A, orders, offset).map(|it| it.concat()));
    assert_eq!(read, [Ok("a".into()), refused(KafkaStorageError), Ok("c".into()), Ok("d".into())]);
    assert_eq!((cluster.leader(orders), strays(&cluster, A)), (Some(A), 0));
}

#[test]
fn damage_that_a_new_replica_cannot_get_past_holds_up_no_other_partition() {
    let (mut cluster, orders) = stored(Sim::seeded(1), &[A]);
    let other = cluster.topic("other").on([A, B]).min_insync(2).create();
    rot(&cluster, A, VALUE);
    cluster.request(A, 0, client::reassign(&[(orders, Some(vec![A, B]))]));
    cluster.run_until("it is reported", |c| c.metric(A, "klamm_impaired_replicas") == Some(1.0));
    write_values(&mut cluster, other, &["flows"]);
    cluster.run_for(Duration::from_secs(1));
    assert_eq!((cluster.log_on(B, orders), cluster.isr(orders)), (vec!["a".into()], vec![A]));
}

#[test]
fn the_last_replica_standing_keeps_its_damaged_log_until_another_can_lead() {
    let (mut cluster, orders) = stored(scrubbing(), &[A, B, C]);
    cluster.stop(B);
    cluster.stop(C);
    rot(&cluster, A, VALUE);
    cluster.run_for(Duration::from_secs(2));
    assert_eq!(cluster.metric(A, "klamm_impaired_replicas"), Some(1.0));
    assert_eq!((cluster.leader(orders), strays(&cluster, A)), (Some(A), 0));
    cluster.restart(B);
    cluster.restart(C);
    expect_replaced(&mut cluster, orders, A);
}
