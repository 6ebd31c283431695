//! `klamm-sim`: runs seed after seed, and stops at the first that breaks a promise.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use clap::Parser;
use klamm_sim::{Run, parse_seeds, print_trace_end, run_seed};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

static SEED: AtomicU64 = AtomicU64::new(0);

/// Runs simulated Klamm clusters through faults, and checks that nothing acknowledged is lost.
///
/// KLAMM_SIM_LOG=debug prints each run's whole trace, with the nodes' logs filtered as by RUST_LOG.
#[derive(Parser)]
#[command(name = "klamm-sim", arg_required_else_help = true)]
struct Arguments {
    /// The seeds to run, like 7 or 100..200 [default: fresh random ones]
    #[arg(long, value_name = "A..B", value_parser = parse_seeds)]
    seeds: Option<Range<u64>>,
    /// Start no seed after this much time
    #[arg(long, value_name = "N")]
    seconds: Option<u64>,
}

#[derive(Default)]
struct Totals {
    seeds: u64,
    simulated_ms: u64,
    work: BTreeMap<&'static str, u64>,
    faults: BTreeMap<&'static str, u64>,
}

impl Totals {
    fn add(&mut self, Run { faults, work, simulated_ms, .. }: Run) {
        self.seeds += 1;
        self.simulated_ms += simulated_ms;
        for (name, count) in faults {
            *self.faults.entry(name).or_default() += count;
        }
        for (name, count) in [
            ("acknowledged records", work.acknowledged_records),
            ("committed group offsets", work.committed_offsets),
            ("transactions committed", work.committed_transactions),
            ("transactions aborted", work.aborted_transactions),
        ] {
            *self.work.entry(name).or_default() += count;
        }
    }

    fn print(&self, first_seed: u64, seconds: u64) {
        let Self { seeds, simulated_ms, work, faults } = self;
        let (end, simulated_seconds) = (first_seed + seeds, simulated_ms / 1000);
        println!(
            "{seeds} seeds passed ({first_seed}..{end}): {simulated_seconds} simulated s in {seconds} s"
        );
        work.iter().for_each(|(name, count)| println!("{count:>10} {name}"));
        println!("{:>10} faults", faults.values().sum::<u64>());
        faults.iter().for_each(|(name, count)| println!("{count:>10}   {name}"));
    }
}

fn main() {
    let Arguments { seeds, seconds } = Arguments::parse();
    let seeds = seeds.unwrap_or_else(|| RandomState::new().hash_one(()) >> 24..u64::MAX);

    // A hook, because an optimised build aborts on a panic and unwinds nothing.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        print_trace_end();
        report(panic);
        let (seed, program) = (SEED.load(Relaxed), std::env::args().next().unwrap_or_default());
        println!("seed {seed} failed; replay it with: KLAMM_SIM_LOG=info {program} --seeds {seed}");
        std::process::exit(1);
    }));

    let (started, mut totals) = (Instant::now(), Totals::default());
    let has_time = |_: &u64| seconds.is_none_or(|seconds| started.elapsed().as_secs() < seconds);
    for seed in seeds.clone().take_while(has_time) {
        SEED.store(seed, Relaxed);
        totals.add(run_seed(seed));
    }
    totals.print(seeds.start, started.elapsed().as_secs());
}
