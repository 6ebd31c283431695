//! The fault run: real brokers and real clients under faults drawn from a seed, judged by the
//! simulator's checker. It works in rounds, so that its memory is bounded. Read `round.rs` first.

mod event;
mod judge;
mod plan;
mod rig;
mod round;
mod witnesses;

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::cluster::{Server, Site};
use crate::paths;
use crate::process::{Process, tethered};
use crate::suite::{self, isolation};
use judge::Counts;
pub use plan::Kind;
use plan::Strike;
use rig::Rig;
use round::Round;

/// How long the simulator may take over the seed that it has begun when the time is up.
const LAST_SEED: Duration = Duration::from_secs(600);

#[derive(clap::Args)]
pub struct Options {
    /// The klamm-broker binary to test
    #[arg(long, env = "KLAMM_BROKER")]
    broker: PathBuf,
    /// A klamm-sim binary, to run fresh seeds beside the real faults
    #[arg(long)]
    simulator: Option<PathBuf>,
    /// No fault begins after this long
    #[arg(long, default_value_t = 30)]
    minutes: u32,
    /// Stop sooner, after this many rounds
    #[arg(long)]
    rounds: Option<u64>,
    /// The first round's seed. Each further round has the next
    #[arg(long, default_value_t = fastrand::u32(..), hide_default_value = true)]
    seed: u32,
    /// Add a line to each server.properties
    #[arg(long = "set", value_name = "KEY=VALUE")]
    settings: Vec<String>,
}

pub fn run(options: Options) -> Result<ExitCode> {
    let server = Server::klamm(&options.broker)?;
    // First, since there is no network to fetch them from afterwards.
    suite::build_clients()?;
    isolation::enter_if_possible()?;
    isolation::require("inflict faults")?;
    let directory = paths::built().join(format!("runs/soak-{}", std::process::id()));
    let site = Site { server, directory, settings: options.settings.clone() };
    suite::run_at(&site, Box::new(move |site| soak(site, &options)))?;
    Ok(ExitCode::SUCCESS)
}

/// One fault of a kind, on a node that leads partitions and the quorum.
pub fn scenario(site: &Site, kind: Kind) -> Result<()> {
    let mut rig = Rig::start(site)?;
    let node = rig.cluster.active_controller()?.id;
    let mut round = Round::begin(site, &mut rig, "ledger")?;
    round.strike(&Strike::plain(kind, node))?;
    round.close(None)?;
    rig.cluster.stop()
}

fn soak(site: &Site, options: &Options) -> Result<()> {
    let (start, length) = (Instant::now(), Duration::from_secs(u64::from(options.minutes) * 60));
    let simulator = options.simulator.as_deref().map(|binary| Simulator::start(binary, length));
    let mut simulator = simulator.transpose()?;
    let mut rig = Rig::start(site)?;
    let (mut tally, mut previous) = (Tally::default(), None);
    while start.elapsed() < length && Some(tally.rounds) != options.rounds {
        let seed = u64::from(options.seed) + tally.rounds;
        println!("Round {}, from seed {seed}", tally.rounds + 1);
        let replay = || {
            let broker = options.broker.display();
            format!(
                "`klamm-e2e soak --broker {broker} --seed {seed} --rounds 1` repeats the faults"
            )
        };
        let mut round =
            Round::begin(site, &mut rig, &format!("round-{seed}")).with_context(replay)?;
        for strike in plan::round(seed).iter().take_while(|_| start.elapsed() < length) {
            println!("{:>6} s  {strike}", start.elapsed().as_secs());
            round.strike(strike).with_context(replay)?;
            tally.count_faults(strike);
            simulator.as_mut().map_or(Ok(()), Simulator::ensure_not_failed)?;
        }
        let closed = round.close(previous).with_context(replay)?;
        tally.count_round(closed.judge.counts);
        previous = Some(closed);
    }
    rig.cluster.stop()?;
    simulator.map_or(Ok(()), |simulator| simulator.finish(length))?;
    println!("{tally}");
    Ok(())
}

/// It prints its own counts, and the seed that fails.
struct Simulator(Process);

impl Simulator {
    fn start(binary: &Path, length: Duration) -> Result<Self> {
        // It takes all the CPU that it is given, and has no real deadlines.
        let mut command = tethered("nice");
        command.args(["-n", "5"]).arg(binary).args(["--seconds", &length.as_secs().to_string()]);
        Process::spawn(&mut command).map(Self)
    }

    fn ensure_not_failed(&mut self) -> Result<()> {
        let failure = self.0.child.try_wait()?.filter(|status| !status.success());
        ensure!(failure.is_none(), "the simulator failed, as it says above");
        Ok(())
    }

    fn finish(mut self, length: Duration) -> Result<()> {
        self.0.wait(length + LAST_SEED)?;
        self.ensure_not_failed()
    }
}

#[derive(Default)]
struct Tally {
    rounds: u64,
    faults: BTreeMap<Kind, u64>,
    counts: Counts,
}

impl Tally {
    fn count_faults(&mut self, strike: &Strike) {
        strike.faults.iter().for_each(|fault| *self.faults.entry(fault.kind).or_default() += 1);
    }

    fn count_round(&mut self, counts: Counts) {
        self.rounds += 1;
        self.counts.writes += counts.writes;
        self.counts.committed_transactions += counts.committed_transactions;
        self.counts.aborted_transactions += counts.aborted_transactions;
        self.counts.offset_commits += counts.offset_commits;
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (faults, rounds) = (self.faults.values().sum::<u64>(), self.rounds);
        writeln!(formatter, "Real processes: {faults} faults in {rounds} rounds, nothing lost.")?;
        for (kind, count) in &self.faults {
            writeln!(formatter, "{count:>6}  {}", kind.name().replace('_', " "))?;
        }
        let Counts { writes, committed_transactions, aborted_transactions, offset_commits } =
            self.counts;
        write!(
            formatter,
            "Checked: {writes} acknowledged writes, {committed_transactions} committed and \
             {aborted_transactions} aborted transactions, {offset_commits} committed offsets."
        )
    }
}
