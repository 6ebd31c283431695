//! One whole run from a seed: a cluster, traffic, faults, healing, and judgement.

mod losses;
mod nemesis;
mod shape;
mod strikes;

use std::collections::BTreeMap;
use std::num::ParseIntError;
use std::ops::Range;

pub use nemesis::Nemesis;

use crate::{Traffic, Work};

const FAULTS_PER_RUN: usize = 12;

/// What a run that passed has been through.
pub struct Run {
    pub faults: BTreeMap<&'static str, u64>,
    pub work: Work,
    pub simulated_ms: u64,
    pub trace: Vec<String>,
}

/// Reads one seed, like `7`, or a range, like `100..200`.
pub fn parse_seeds(text: &str) -> Result<Range<u64>, ParseIntError> {
    match text.split_once("..") {
        Some((first, end)) => Ok(first.parse()?..end.parse()?),
        None => text.parse().map(|seed: u64| seed..seed.saturating_add(1)),
    }
}

/// # Panics
/// If the cluster breaks a promise.
pub fn run_seed(seed: u64) -> Run {
    let (mut cluster, orders, table) = shape::start(seed);
    cluster.forbid_loss();
    let traffic = Traffic::start(&cluster, orders).with_transactions(&cluster, table);
    // Until the internal topics exist, a fault could leave them with fewer replicas.
    cluster.run_until("every kind of traffic has begun", |_| {
        let work = traffic.work();
        work.committed_offsets > 0 && work.committed_transactions + work.aborted_transactions > 0
    });

    let mut nemesis = Nemesis::new(&mut cluster, &[orders, table]);
    nemesis.restore_health();
    for _ in 0..FAULTS_PER_RUN {
        nemesis.strike();
        nemesis.pause();
        match nemesis.cluster.entropy.below(6) {
            0 => {
                nemesis.restore_health();
                traffic.await_progress(nemesis.cluster);
            }
            1 | 2 => nemesis.heal(),
            _ => {}
        }
        nemesis.restart_some();
        nemesis.pause();
    }
    nemesis.restore_health();
    let faults = nemesis.counts;

    let work = traffic.finish(&mut cluster);
    Run { faults, work, simulated_ms: cluster.trace.elapsed_ms(), trace: cluster.trace() }
}
