//! Random faults under steady traffic, judged by the checker.
//!
//! `KLAMM_SEEDS=100..200 cargo test -p klamm-sim seeded::` runs other seeds, and `=117` just one.

use std::ops::Range;
use std::panic::catch_unwind;

use klamm_sim::{A, Acks, B, C, Nemesis, Sim, Traffic, parse_seeds, run_seed};

const FIXED_SEEDS: Range<u64> = 0..8;

pub fn seeds() -> Range<u64> {
    let wanted = std::env::var("KLAMM_SEEDS").map(|text| parse_seeds(&text));
    wanted.unwrap_or(Ok(FIXED_SEEDS)).expect("KLAMM_SEEDS is like 7 or 100..200")
}

/// Goes on after a failure, to name every seed that fails.
fn run_all<T>(seeds: impl Iterator<Item = u64>, run: fn(u64) -> T) {
    let failed: Vec<_> = seeds.filter(|seed| catch_unwind(|| run(*seed)).is_err()).collect();
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
}

#[test]
fn even_seeds_lose_nothing() {
    run_all(seeds().filter(|seed| seed % 2 == 0), run_seed);
}

#[test]
fn odd_seeds_lose_nothing() {
    run_all(seeds().filter(|seed| seed % 2 == 1), run_seed);
}

#[test]
fn a_cluster_is_founded_whatever_interrupts_it() {
    run_all(seeds(), |seed| {
        let mut cluster = Sim::seeded(seed).brokers([A, B, C]).launch();
        // It destroys no disk: until every voter has the log, that may lose the quorum.
        let mut nemesis = Nemesis::new(&mut cluster, &[]);
        for _ in 0..4 {
            nemesis.run_for_up_to(150);
            nemesis.strike();
            nemesis.restart_some();
        }
        nemesis.restore_health();
        let orders = cluster.topic("orders").create();
        cluster.produce(orders, "paid", Acks::All).expect_acked();
    });
}

#[test]
fn one_seed_gives_one_trace() {
    let seed = seeds().start;
    let (first, second) = (run_seed(seed).trace, run_seed(seed).trace);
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
