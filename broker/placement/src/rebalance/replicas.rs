//! Evens out the number of replicas, always from the fullest broker to the emptiest.

use std::collections::BTreeMap;

use super::Cause;
use super::layout::{Holdings, Layout, Scope};

/// Why a broker has nothing to give to another.
enum Miss {
    /// Nor to any other broker on that rack.
    Rack,
    Room {
        bytes: u64,
    },
    Other,
}

/// Returns the brokers that are left short because they have no room.
pub fn even_out(layout: &mut Layout, scope: Scope) -> Vec<Cause> {
    let holdings = layout.holdings(scope);
    let (cursors, tolerance_bytes) = (vec![0; holdings.len()], layout.tolerance_bytes());
    let mut search = Search { layout, holdings, scope, cursors, tolerance_bytes };
    loop {
        let mut full = BTreeMap::new();
        if !search.round(&mut full) {
            return full
                .into_iter()
                .map(|(broker, bytes)| Cause::NoRoom { broker, bytes })
                .collect();
        }
    }
}

struct Search<'a> {
    layout: &'a mut Layout,
    holdings: Holdings,
    scope: Scope,
    /// Where each broker's next sample starts, so that samples cover all of its topics in turn.
    cursors: Vec<usize>,
    tolerance_bytes: i128,
}

impl Search<'_> {
    /// A pair that fails is not tried again in the same round. Returns whether anything moved.
    fn round(&mut self, full: &mut BTreeMap<i32, u64>) -> bool {
        let mut sources = self.layout.active.clone();
        let mut targets = vec![sources.clone(); self.holdings.len()];
        let mut has_moved = false;
        loop {
            let brokers = &self.layout.brokers;
            let load = |broker: &usize| (brokers[*broker].load.replicas, brokers[*broker].bytes);
            let Some(from) = sources.iter().copied().max_by_key(load) else { return has_moved };
            let to = targets[from].iter().copied().min_by_key(load);
            let Some(to) = to.filter(|to| load(to).0 + 2 <= load(&from).0) else {
                sources.retain(|&broker| broker != from);
                continue;
            };
            match self.pick(from, to) {
                Ok(at) => {
                    let partition = self.holdings[from].swap_remove(at);
                    self.holdings[to].push(partition);
                    self.layout.exchange(partition, from, to);
                    has_moved = true;
                }
                Err(miss) => {
                    let brokers = &self.layout.brokers;
                    targets[from].retain(|&broker| match miss {
                        Miss::Rack => brokers[broker].rack != brokers[to].rack,
                        _ => broker != to,
                    });
                    if let Miss::Room { bytes } = miss {
                        full.insert(brokers[to].id, bytes);
                    }
                }
            }
        }
    }

    /// The position in `holdings[from]` of the replica to move: one that copies nothing, then one
    /// that spreads its topic, then the size that evens out bytes along with the count.
    fn pick(&mut self, from: usize, to: usize) -> Result<usize, Miss> {
        let (layout, held) = (&*self.layout, &self.holdings[from]);
        let (source, target) = (&layout.brokers[from], &layout.brokers[to]);
        let gap_bytes = (source.bytes - target.bytes - self.tolerance_bytes / 2).max(0);
        let ideal_bytes = gap_bytes / i128::from(source.load.replicas - target.load.replicas);

        let start = self.cursors[from].min(held.len());
        let mut miss = Miss::Rack;
        let candidates = (start..held.len()).chain(0..start).filter(|&at| {
            let partition = held[at];
            if !layout.keeps_racks(partition, from, to) {
                return false;
            }
            if !layout.allows(self.scope, partition, from, to) {
                if matches!(miss, Miss::Rack) {
                    miss = Miss::Other;
                }
                return false;
            }
            let fits = layout.has_room(partition, to);
            if !fits {
                miss = Miss::Room { bytes: layout.bytes(partition) as u64 };
            }
            fits
        });
        let sample = candidates.take(layout.breadth).inspect(|at| self.cursors[from] = at + 1);
        let best = sample.min_by_key(|&at| {
            let partition = held[at];
            let in_topic = |broker| layout.in_topic(partition, broker).replicas;
            let spread = (in_topic(from) - in_topic(to)).min(2);
            let misfit_bytes = (layout.bytes(partition) - ideal_bytes).abs();
            let leads = layout.holders(partition)[0] == from;
            let helps_leaders = leads == (source.load.leaders > target.load.leaders);
            (layout.copies(partition, from, to), -spread, misfit_bytes, !helps_leaders)
        });
        best.ok_or(miss)
    }
}
