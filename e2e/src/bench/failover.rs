//! The longest gap between acknowledgements when a leader fails, on one cluster of three.

use anyhow::Result;
use rustix::process::Signal;

use super::report::{self, Figures};
use crate::clients::Target;
use crate::clients::franz::Franz;
use crate::cluster::{Cluster, Site};
use crate::process::Dialogue;

const NODES: i32 = 3;
const PARTITIONS: i32 = 6;

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    Killed,
    KilledAsController,
    Paused,
    CutOff,
    ShutDown,
}

/// Each fault, with its row's name and Klamm's target in seconds.
const FAULTS: [(Fault, &str, f64); 5] = [
    (Fault::Killed, "killed", 1.0),
    (Fault::KilledAsController, "killed, and was the active controller", 2.0),
    (Fault::Paused, "paused", 6.0),
    (Fault::CutOff, "cut off from its peers, but not from clients", 6.0),
    (Fault::ShutDown, "shut down", 0.2),
];

/// `franz gaps`.
pub struct Gaps(Dialogue);

impl Gaps {
    /// Returns once every partition has acknowledged a write.
    pub fn start(target: &Target, partitions: i32, pause_ms: u32) -> Result<Self> {
        let mut command = Franz::local()?.command("gaps", target);
        command.args([format!("-partitions={partitions}"), format!("-pause={pause_ms}ms")]);
        let mut gaps = Self(Dialogue::start(&mut command)?);
        gaps.longest_seconds()?;
        Ok(gaps)
    }

    /// The longest gap since the last call. One that is still open is waited for.
    pub fn longest_seconds(&mut self) -> Result<f64> {
        Ok(self.0.ask("")?.parse()?)
    }
}

pub fn measure(site: &Site, strikes: u32) -> Result<Figures> {
    let mut cluster = Cluster::start_apart(site, NODES)?;
    let target = cluster.create_topic("bench", PARTITIONS, &[])?;
    let mut gaps = Gaps::start(&target, PARTITIONS, 10)?;
    let mut figures = vec![Vec::new(); FAULTS.len()];
    for strike in 0..strikes {
        for ((fault, name, _), figures) in FAULTS.into_iter().zip(&mut figures) {
            let is_controller = match fault {
                Fault::Killed => false,
                Fault::KilledAsController => true,
                _ => strike % 2 == 1,
            };
            let seconds = gap_after(fault, is_controller, &mut cluster, &mut gaps)?;
            eprintln!("failover on {}: {name}: {seconds:.3} s", site.server.name());
            figures.push(seconds);
        }
    }
    Ok(figures)
}

fn gap_after(
    fault: Fault,
    is_controller: bool,
    cluster: &mut Cluster,
    gaps: &mut Gaps,
) -> Result<f64> {
    // Whatever the previous strike left behind.
    cluster.network()?.mend()?;
    cluster.revive()?;
    cluster.await_sound()?;
    cluster.spread_leaders()?;
    let id = (cluster.active_controller()?.id + i32::from(!is_controller)) % NODES;
    gaps.longest_seconds()?;

    let node = &mut cluster.nodes[id as usize];
    match fault {
        Fault::Killed | Fault::KilledAsController => node.end(Signal::KILL)?,
        Fault::Paused => node.signal(Signal::STOP)?,
        Fault::CutOff => cluster.network()?.cut_from_peers(id)?,
        Fault::ShutDown => node.end(Signal::TERM)?,
    }
    let seconds = gaps.longest_seconds()?;
    if fault == Fault::Paused {
        cluster.nodes[id as usize].signal(Signal::CONT)?;
    }
    Ok(seconds)
}

pub fn table(klamm: &Figures, kafka: &Figures) -> String {
    let rows = FAULTS.map(|(_, name, target)| (name, target));
    report::seconds_table("Longest gap when the leader is", &rows, klamm, kafka)
}
