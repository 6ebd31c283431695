//! The ways in which quorums have lost metadata, split in two, or fenced the living.

use std::time::Duration;

use klamm_host::OpenMode;
use klamm_protocol::messages::MetadataRequest;
use klamm_sim::{A, Acks, B, C, D, FIRST_CONTROLLER};

use super::*;
use crate::common::{lone, three};

/// Long enough for any election or founding that was going to happen.
const A_WHILE: Duration = Duration::from_secs(4);

/// The active controller of three combined nodes, and the other two.
fn leader_first(cluster: &Cluster) -> [NodeId; 3] {
    let mut nodes = [A, B, C];
    nodes.sort_by_key(|node| cluster.active_controller() != Some(*node));
    nodes
}

#[test]
fn a_wiped_voter_does_not_vote_for_a_stale_one() {
    let (mut cluster, _) = three();
    let [leader, stale, wiped] = leader_first(&cluster);
    cluster.kill(stale);
    let fresh = cluster.topic("fresh").on([leader]).create();
    cluster.produce(fresh, "paid", Acks::All).expect_acked();
    cluster.power_cut(leader);
    cluster.wipe(wiped);
    [stale, wiped].into_iter().for_each(|node| cluster.restart(node));
    cluster.run_for(A_WHILE);
    assert_eq!(cluster.active_controller(), None);
    cluster.recover();
    assert_eq!(cluster.consume(fresh), ["paid"]);
}

#[test]
fn two_wiped_voters_neither_outvote_the_third_nor_found_a_cluster() {
    let (mut cluster, orders) = three();
    cluster.produce(orders, "paid", Acks::All).expect_acked();
    cluster.stop(B);
    let volume = cluster.snapshot_disk(B);
    cluster.isolate(C);
    [A, B].into_iter().for_each(|node| cluster.wipe(node));
    [A, B].into_iter().for_each(|node| cluster.restart(node));
    cluster.run_for(A_WHILE);
    blocked_by(&mut cluster, A, "waiting to found");
    cluster.heal();
    cluster.run_for(A_WHILE);
    assert_eq!(cluster.active_controller(), None);
    blocked_by(&mut cluster, B, "docs/recovery.md");

    cluster.restore_disk(B, &volume);
    cluster.recover();
    assert_eq!(cluster.consume(orders), ["paid"]);
}

#[test]
fn an_isolated_quorum_leader_resigns() {
    let (mut cluster, _) = three();
    let [leader, other, _] = leader_first(&cluster);
    cluster.isolate(leader);
    cluster.run_for(Duration::from_secs(1));
    assert_eq!(cluster.metric(leader, "klamm_active_controller"), Some(0.0));
    cluster.run_until("another leads", |c| c.active_controller().is_some());
    cluster.recover();
    cluster.topic("later").on([leader, other]).create();
}

#[test]
fn a_flapping_voter_forces_no_election() {
    let (mut cluster, _) = three();
    let ([_, flapping, _], epoch) = (leader_first(&cluster), describe(&mut cluster).leader_epoch);
    for away_ms in [400, 700, 1500] {
        cluster.isolate(flapping);
        cluster.run_for(Duration::from_millis(away_ms));
        cluster.recover();
    }
    assert_eq!(describe(&mut cluster).leader_epoch, epoch);
}

#[test]
fn a_broker_that_dies_during_a_controller_change_is_fenced() {
    let mut cluster = Sim::seeded(1).controllers(3).brokers([A, B, C]).start();
    let orders = cluster.topic("orders").create();
    let others = [B, C].map(|node| cluster.image().broker(node).cloned());
    cluster.power_cut(cluster.active_controller().unwrap());
    cluster.run_for(Duration::from_millis(200));
    cluster.power_cut(A);
    cluster.run_until("another leads", |c| c.leader_is_one_of(orders, [B, C]));
    assert_eq!([B, C].map(|node| cluster.image().broker(node).cloned()), others);
}

#[test]
fn controllers_that_all_stall_fence_nobody_for_it() {
    let mut cluster = Sim::seeded(2).controllers(3).brokers([A, B, C]).start();
    let before: Vec<_> = cluster.image().brokers().cloned().collect();
    (0..3).for_each(|index| cluster.freeze(FIRST_CONTROLLER + index));
    cluster.run_for(A_WHILE * 2);
    cluster.heal();
    cluster.run_for(A_WHILE);
    assert!(cluster.active_controller().is_some() && cluster.image().brokers().eq(&before));
}

#[test]
fn a_starting_broker_answers_nothing_until_it_has_replayed_its_registration() {
    let mut cluster = Sim::seeded(3).controllers(1).brokers([A, D]).start();
    cluster.topic("orders").create();
    cluster.isolate(D);
    cluster.restart(D);
    cluster.run_for(Duration::from_millis(100));
    let (client, request) = (cluster.client(), MetadataRequest::default().with_topics(None));
    assert!(cluster.block_on(client.call(D, 12, &request)).is_err());

    let asked = cluster.begin_request(D, 12, request);
    cluster.heal();
    assert_eq!(cluster.wait(asked).topics.len(), 1);
}

#[test]
fn a_log_that_the_metadata_does_not_know_is_set_aside_and_not_deleted() {
    let mut cluster = Sim::seeded(4).controllers(1).start();
    cluster.stop(FIRST_CONTROLLER);
    let before_the_topic = cluster.snapshot_disk(FIRST_CONTROLLER);
    cluster.recover();
    let orders = cluster.topic("orders").create();
    cluster.produce(orders, "paid", Acks::All).expect_acked();
    cluster.stop(A);

    cluster.restore_disk(FIRST_CONTROLLER, &before_the_topic);
    cluster.forget_metadata();
    cluster.recover();
    cluster.run_for(A_WHILE);
    let [aside] = &folders(&cluster, A, "orders")[..] else { panic!("one folder is left") };
    let is_segment = |path: &Path| path.extension().is_some_and(|it| it == "log");
    let mut files = cluster.files(A).into_iter();
    assert!(files.any(|it| it.starts_with(Path::new(DATA_FOLDER).join(aside)) && is_segment(&it)));
}

#[test]
fn a_directory_of_kafka_or_of_another_cluster_is_refused_and_left_untouched() {
    let (mut cluster, _) = lone();
    cluster.stop(A);
    let files = cluster.files(A);
    let other = "AAAAAAAAAAAAAAAAAAAABw";
    cluster.rewrite_settings(A, &Sim::seeded(0).set("klamm.cluster.id", other));
    cluster.restart(A);
    assert!(cluster.await_failure(A).contains(other));
    assert_eq!(cluster.files(A), files);

    cluster.wipe(A);
    let kafkas = Path::new(DATA_FOLDER).join("meta.properties");
    cluster.disk(A).create_dir_all(Path::new(DATA_FOLDER)).unwrap();
    cluster.disk(A).open(&kafkas, OpenMode::Create).unwrap();
    cluster.restart(A);
    assert!(cluster.await_failure(A).contains("Kafka"));
    assert_eq!(cluster.files(A), [kafkas]);
}

#[test]
fn lost_and_found_is_no_data() {
    let mut cluster = Sim::seeded(5).launch();
    cluster.wipe(A);
    cluster.disk(A).create_dir_all(&Path::new(DATA_FOLDER).join("lost+found")).unwrap();
    cluster.recover();
    cluster.stop(A);
    cluster.recover();
    assert_eq!(folders(&cluster, A, "lost"), ["lost+found"]);
}
