//! Which faults strike, where and for how long. A seed decides all of it.

use std::fmt;
use std::time::Duration;

use fastrand::Rng;
use klamm_protocol::NodeId;

pub const NODES: NodeId = 3;

/// Beyond the session timeout, so that some faults end before a node is fenced and some after.
const LONGEST_HOLD_MS: u64 = 4500;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Kill,
    KillAll,
    Shutdown,
    Pause,
    PowerCut,
    PowerCutAll,
    Isolation,
    CutFromPeers,
    /// Nothing that its peers send arrives.
    Deaf,
    /// Nothing that it sends to its peers arrives.
    Mute,
    /// Between it and the next node only.
    BrokenLink,
    FullDisk,
    FullDiskAll,
    Wipe,
}

impl Kind {
    /// Each kind, with the name of its scenario.
    pub const ALL: [(Self, &str); 14] = [
        (Self::Kill, "a_killed_node"),
        (Self::KillAll, "all_nodes_killed"),
        (Self::Shutdown, "a_controlled_shutdown"),
        (Self::Pause, "a_paused_node"),
        (Self::PowerCut, "a_power_cut"),
        (Self::PowerCutAll, "a_power_cut_everywhere"),
        (Self::Isolation, "an_isolated_node"),
        (Self::CutFromPeers, "a_node_cut_off_from_its_peers"),
        (Self::Deaf, "a_node_that_hears_no_peer"),
        (Self::Mute, "a_node_that_no_peer_hears"),
        (Self::BrokenLink, "a_broken_link_between_two_nodes"),
        (Self::FullDisk, "a_full_disk"),
        (Self::FullDiskAll, "all_disks_full"),
        (Self::Wipe, "a_wiped_directory"),
    ];

    pub fn name(self) -> &'static str {
        Self::ALL.iter().find(|(kind, _)| *kind == self).expect("every kind is listed").1
    }

    fn strikes_all(self) -> bool {
        matches!(self, Self::KillAll | Self::PowerCutAll | Self::FullDiskAll)
    }

    /// A wiped node is one fault more than the quorum can bear, until it has been replaced.
    fn can_overlap(self) -> bool {
        !self.strikes_all() && self != Self::Wipe
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fault {
    pub kind: Kind,
    pub node: NodeId,
    /// How long it is left to work before the next step.
    pub hold: Duration,
}

/// Faults that are healed together.
#[derive(Clone, Debug, PartialEq)]
pub struct Strike {
    pub faults: Vec<Fault>,
    /// Otherwise it hits a cluster that is still recovering from the last.
    pub awaits_recovery: bool,
    /// Whether writes must resume before the healing.
    pub demands_service: bool,
}

impl Strike {
    /// One fault on a sound cluster.
    pub fn plain(kind: Kind, node: NodeId) -> Self {
        let faults = vec![Fault { kind, node, hold: Duration::from_secs(1) }];
        Self { faults, awaits_recovery: true, demands_service: !kind.strikes_all() }
    }
}

/// Every kind of fault once in a random order, and some joined by a second.
pub fn round(seed: u64) -> Vec<Strike> {
    let random = &mut Rng::with_seed(seed);
    let mut kinds = Kind::ALL.map(|(kind, _)| kind);
    random.shuffle(&mut kinds);
    let companions: Vec<_> = kinds.into_iter().filter(|kind| kind.can_overlap()).collect();
    let mut previous = None;
    let strike = |kind: Kind| {
        let hold = |random: &mut Rng| Duration::from_millis(random.u64(..LONGEST_HOLD_MS));
        let node = random.i32(0..NODES);
        let mut faults = vec![Fault { kind, node, hold: hold(random) }];
        if kind.can_overlap() && random.u8(..3) == 0 {
            let kind = companions[random.usize(..companions.len())];
            let node = (node + random.i32(1..NODES)) % NODES;
            faults.push(Fault { kind, node, hold: hold(random) });
        }
        let demands_service = faults.len() == 1 && !kind.strikes_all() && random.bool();
        let is_near_a_wipe = [previous.replace(kind), Some(kind)].contains(&Some(Kind::Wipe));
        let awaits_recovery = demands_service || is_near_a_wipe || random.bool();
        Strike { faults, awaits_recovery, demands_service }
    };
    kinds.map(strike).into()
}

impl fmt::Display for Strike {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let describe = |&Fault { kind, node, hold }: &Fault| {
            let place = if kind.strikes_all() { String::new() } else { format!(" ({node})") };
            format!("{}{place} for {:.1} s", kind.name().replace('_', " "), hold.as_secs_f64())
        };
        let faults: Vec<_> = self.faults.iter().map(describe).collect();
        let haste = if self.awaits_recovery { "" } else { "at once, " };
        let demand = if self.demands_service { " and until writes resume" } else { "" };
        write!(formatter, "{haste}{}{demand}", faults.join(", and also "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seed_gives_the_same_round_again() {
        assert_eq!(round(7), round(7));
        assert_ne!(round(7), round(8));
    }

    #[test]
    fn a_wipe_is_the_only_trouble_until_the_cluster_has_recovered() {
        for strikes in (0..100).map(round) {
            let is_wipe = |strike: &Strike| strike.faults.iter().any(|it| it.kind == Kind::Wipe);
            let wipe = strikes.iter().position(is_wipe).unwrap();
            assert_eq!(strikes[wipe].faults.len(), 1);
            assert!(strikes[wipe..].iter().take(2).all(|strike| strike.awaits_recovery));
        }
    }
}
