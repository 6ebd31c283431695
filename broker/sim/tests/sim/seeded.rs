//! Random faults under steady traffic, judged by the checker.
//!
//! `KLAMM_SEEDS=100..200 cargo test -p klamm-sim seeded::` runs other seeds, and `=117` just one.

use std::ops::Range;
use std::panic::catch_unwind;
use std::time::Duration;

use klamm_protocol::NodeId;
use klamm_sim::{A, B, C, CLIENTS, Cluster, D, Sim, Traffic};

const FIXED_SEEDS: Range<u64> = 0..12;
const FAULTS_PER_RUN: usize = 14;

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("KLAMM_SEEDS") else { return FIXED_SEEDS };
    let number = |text: &str| text.parse::<u64>().expect("KLAMM_SEEDS is like 7 or 100..200");
    match text.split_once("..") {
        Some((first, end)) => number(first)..number(end),
        None => number(&text)..number(&text) + 1,
    }
}

/// Runs every second seed, so that two tests share the work, and names all that fail.
fn run_half(parity: u64) {
    let half = seeds().filter(|seed| seed % 2 == parity);
    let failed: Vec<_> = half.filter(|seed| catch_unwind(|| run(*seed)).is_err()).collect();
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
}

#[test]
fn even_seeds_lose_nothing() {
    run_half(0);
}

#[test]
fn odd_seeds_lose_nothing() {
    run_half(1);
}

#[test]
fn one_seed_gives_one_trace() {
    let seed = seeds().start;
    let (first, second) = (run(seed), run(seed));
    for (line, (first, second)) in first.iter().zip(&second).enumerate() {
        assert_eq!(first, second, "line {line} of seed {seed}");
    }
    assert_eq!(first.len(), second.len());
    assert_ne!(Sim::seeded(1).start().trace(), Sim::seeded(2).start().trace());
}

fn run(seed: u64) -> Vec<String> {
    let sim = match seed % 3 {
        0 => Sim::seeded(seed).brokers([A, B, C]),
        1 => Sim::seeded(seed).controllers(3).brokers([A, B, C]),
        _ => Sim::seeded(seed).brokers([A, B, C, D]),
    };
    let mut cluster = sim.set("leader.imbalance.check.interval.seconds", 4).start();
    let replicas = cluster.brokers().into_iter().rev().take(3);
    let orders =
        cluster.topic("orders").on(replicas).partitions(2).set("segment.ms", 1500).create();
    let traffic = Traffic::start(&cluster, orders);

    // With min ISR 2 and three voters, one disk may be lost at any moment.
    let mut wipes_left = 1;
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
        for node in cluster.nodes() {
            if !cluster.is_running(node) && cluster.entropy().chance(70) {
                cluster.restart(node);
            }
        }
        pause(&mut cluster);
    }
    traffic.finish(&mut cluster);
    cluster.trace()
}

/// Short pauses land the next fault inside a recovery, and long ones let timeouts expire.
fn pause(cluster: &mut Cluster) {
    let bound_ms = pick(cluster, &[10, 50, 200, 200, 800, 800, 5000]);
    cluster.run_for(Duration::from_millis(cluster.entropy().below(bound_ms)));
}

fn pick<T: Copy>(cluster: &Cluster, choices: &[T]) -> T {
    choices[cluster.entropy().below(choices.len() as u64) as usize]
}

fn strike(cluster: &mut Cluster, wipes_left: &mut u32) {
    let nodes = cluster.nodes();
    let (node, other) = (pick(cluster, &nodes), pick(cluster, &nodes));
    match cluster.entropy().below(16) {
        0 | 1 => cluster.kill(node),
        2 => cluster.restart(node),
        3 => cluster.power_cut(node),
        4 | 5 => cut_power_mid_write(cluster, &[node]),
        6 => cut_power_mid_write(cluster, &nodes),
        7 => nodes.iter().for_each(|node| cluster.kill(*node)),
        8 => cluster.begin_stop(node),
        9 => cluster.isolate(node),
        10 => cluster.cut(node, other),
        11 if node == other => cluster.cut_one_way(node, CLIENTS),
        11 => cluster.cut_one_way(node, other),
        12 => cluster.stall_disk(node),
        13 => cluster.freeze(node),
        14 if *wipes_left > 0 => {
            *wipes_left -= 1;
            cluster.wipe(node);
        }
        _ => cluster.reset_connections(node),
    }
}

/// Disk jobs take no simulated time, so only a disk that dies first is caught inside one.
fn cut_power_mid_write(cluster: &mut Cluster, nodes: &[NodeId]) {
    for node in nodes {
        cluster.disk(*node).fail_after(cluster.entropy().below(12));
    }
    let deadline_ms = cluster.now_ms() + 500;
    cluster.run_until("a disk has died", |c| {
        c.now_ms() >= deadline_ms || nodes.iter().any(|node| c.disk(*node).has_failed())
    });
    nodes.iter().for_each(|node| cluster.power_cut(*node));
}
