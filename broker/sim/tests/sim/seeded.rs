//! Random faults under steady traffic, judged by the checker.
//!
//! `KLAMM_SEEDS=100..200 cargo test -p klamm-sim seeded::` runs other seeds, and `=117` just one.

use std::ops::Range;
use std::panic::catch_unwind;
use std::time::Duration;

use klamm_protocol::NodeId;
use klamm_sim::{A, Acks, B, C, CLIENTS, Cluster, D, Sim, Traffic};

const FIXED_SEEDS: Range<u64> = 0..7;
const FAULTS_PER_RUN: usize = 16;

pub fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("KLAMM_SEEDS") else { return FIXED_SEEDS };
    let number = |text: &str| text.parse::<u64>().expect("KLAMM_SEEDS is like 7 or 100..200");
    match text.split_once("..") {
        Some((first, end)) => number(first)..number(end),
        None => number(&text)..number(&text) + 1,
    }
}

/// Goes on after a failure, to name every seed that fails.
fn run_all<T>(seeds: impl Iterator<Item = u64>, run: fn(u64) -> T) {
    let failed: Vec<_> = seeds.filter(|seed| catch_unwind(|| run(*seed)).is_err()).collect();
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
}

#[test]
fn even_seeds_lose_nothing() {
    run_all(seeds().filter(|seed| seed % 2 == 0), run_with_traffic);
}

#[test]
fn odd_seeds_lose_nothing() {
    run_all(seeds().filter(|seed| seed % 2 == 1), run_with_traffic);
}

#[test]
fn a_cluster_is_founded_whatever_interrupts_it() {
    run_all(seeds(), |seed| {
        let mut cluster = Sim::seeded(seed).brokers([A, B, C]).launch();
        // Until every voter has the log, losing one's disk may lose the quorum.
        let mut wipes_left = 0;
        for _ in 0..4 {
            cluster.run_for(Duration::from_millis(cluster.entropy().below(150)));
            strike(&mut cluster, &mut wipes_left);
            restart_some(&mut cluster);
        }
        cluster.recover();
        let orders = cluster.topic("orders").create();
        cluster.produce(orders, "paid", Acks::All).expect_acked();
    });
}

#[test]
fn one_seed_gives_one_trace() {
    let seed = seeds().start;
    let (first, second) = (run_with_traffic(seed), run_with_traffic(seed));
    for (line, (first, second)) in first.iter().zip(&second).enumerate() {
        assert_eq!(first, second, "line {line} of seed {seed}");
    }
    assert_eq!(first.len(), second.len());
    assert_ne!(Sim::seeded(1).start().trace(), Sim::seeded(2).start().trace());
}

/// An unclean election loses records on purpose, so this shows that a run can fail.
#[test]
#[should_panic(expected = "a spawned task panicked")]
fn traffic_notices_lost_records() {
    let mut cluster = Sim::seeded(1).controllers(1).brokers([A, B]).start();
    let orders = cluster.topic("orders").set("unclean.leader.election.enable", true).create();
    let traffic = Traffic::start(&cluster, orders);
    cluster.stop(B);
    traffic.await_progress(&mut cluster);
    cluster.kill(A);
    cluster.restart(B);
    cluster.run_until("B leads", |c| c.leader(orders) == Some(B));
    traffic.finish(&mut cluster);
}

fn run_with_traffic(seed: u64) -> Vec<String> {
    // With three replicas and three voters, one disk may be lost at any moment.
    let (sim, mut wipes_left) = match seed % 7 {
        0 | 1 => (Sim::seeded(seed).brokers([A, B, C]), 1),
        2 | 3 => (Sim::seeded(seed).controllers(3).brokers([A, B, C]), 1),
        4 => (Sim::seeded(seed).brokers([A, B, C, D]), 1),
        5 => (Sim::seeded(seed).controllers(1).brokers([A, B]), 0),
        _ => (Sim::seeded(seed), 0),
    };
    let mut cluster = sim.set("leader.imbalance.check.interval.seconds", 4).start();
    let replicas = cluster.brokers().into_iter().rev().take(3);
    let orders =
        cluster.topic("orders").on(replicas).partitions(2).set("segment.ms", 1500).create();
    let traffic = Traffic::start(&cluster, orders);
    traffic.await_progress(&mut cluster);

    for _ in 0..FAULTS_PER_RUN {
        strike(&mut cluster, &mut wipes_left);
        pause(&mut cluster);
        match cluster.entropy().below(6) {
            0 => {
                cluster.recover();
                traffic.await_progress(&mut cluster);
            }
            1 | 2 => cluster.heal(),
            _ => {}
        }
        restart_some(&mut cluster);
        pause(&mut cluster);
    }
    traffic.finish(&mut cluster);
    cluster.trace()
}

fn restart_some(cluster: &mut Cluster) {
    for node in cluster.nodes() {
        if !cluster.is_running(node) && cluster.entropy().chance(70) {
            cluster.restart(node);
        }
    }
}

/// Short pauses land the next fault inside a recovery, and long ones let timeouts expire.
/// Some end as the metadata changes, when only part of the cluster has heard.
fn pause(cluster: &mut Cluster) {
    let bound_ms = pick(cluster, &[10, 50, 200, 200, 800, 800, 2000, 5000]);
    let end_ms = cluster.now_ms() + cluster.entropy().below(bound_ms) as i64;
    let (offset, awaits_news) = (cluster.image().offset(), cluster.entropy().chance(30));
    cluster.run_until("a pause is over", |c| {
        c.now_ms() >= end_ms || (awaits_news && c.image().offset() > offset)
    });
}

fn pick<T: Copy>(cluster: &Cluster, choices: &[T]) -> T {
    choices[cluster.entropy().below(choices.len() as u64) as usize]
}

/// Leaders are struck more often than other nodes.
fn pick_victim(cluster: &Cluster) -> NodeId {
    let partitions = cluster.image().topic("orders").into_iter().flat_map(|it| &it.partitions);
    let mut victims = cluster.nodes();
    victims.extend(partitions.filter_map(|partition| partition.leader));
    victims.extend(cluster.active_controller());
    pick(cluster, &victims)
}

fn strike(cluster: &mut Cluster, wipes_left: &mut u32) {
    let nodes = cluster.nodes();
    let (node, other) = (pick_victim(cluster), pick(cluster, &nodes));
    match cluster.entropy().below(17) {
        0 | 1 => cluster.kill(node),
        2 => cluster.restart(node),
        3 => cluster.power_cut(node),
        4 | 5 => cut_power_mid_write(cluster, &[node]),
        6 => cut_power_mid_write(cluster, &nodes),
        7 => nodes.iter().for_each(|node| cluster.kill(*node)),
        8 => cluster.begin_stop(node),
        9 => cluster.isolate(node),
        10 if node != other => cluster.cut(node, other),
        11 if node != other => cluster.cut_one_way(node, other),
        10 => cluster.cut_one_way(CLIENTS, node),
        11 => cluster.cut_one_way(node, CLIENTS),
        12 => cluster.stall_disk(node),
        13 => cluster.freeze(node),
        14 if *wipes_left > 0 => {
            *wipes_left -= 1;
            cluster.wipe(node);
        }
        15 => {
            // What a killed process left unsynced is still at risk while the next one recovers.
            let_a_disk_die(cluster, &[node]);
            cluster.restart(node);
            cluster.run_for(Duration::from_millis(cluster.entropy().below(20)));
            cut_power_mid_write(cluster, &[node]);
        }
        _ => cluster.reset_connections(node),
    }
}

fn cut_power_mid_write(cluster: &mut Cluster, nodes: &[NodeId]) {
    let_a_disk_die(cluster, nodes);
    nodes.iter().for_each(|node| cluster.power_cut(*node));
}

/// Disk jobs take no simulated time, so only a disk that dies first is caught inside one.
fn let_a_disk_die(cluster: &mut Cluster, nodes: &[NodeId]) {
    for node in nodes {
        let bound = pick(cluster, &[4, 12, 60]);
        cluster.disk(*node).fail_after(cluster.entropy().below(bound));
    }
    let deadline_ms = cluster.now_ms() + 400;
    cluster.run_until("a disk has died", |c| {
        c.now_ms() >= deadline_ms || nodes.iter().any(|node| c.disk(*node).has_failed())
    });
}
