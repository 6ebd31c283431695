//! A cluster on paper, to which plans are applied.

use std::collections::BTreeSet;

use klamm_placement::rebalance::{self, Broker, Goal, Move, Partition, Plan, Standing, Wanted};
use klamm_placement::{Load, assign};

pub const GIB: u64 = 1 << 30;
pub const RACKS: [&str; 4] = ["a", "b", "c", "d"];

/// Runs `check` on the same numbered seeds every time. A failure's output ends with its seed.
pub fn for_seeds(check: impl Fn(&mut fastrand::Rng)) {
    for seed in 0..500 {
        println!("seed {seed}");
        check(&mut fastrand::Rng::with_seed(seed));
    }
}

#[derive(Clone, Debug)]
pub struct Held {
    pub topic: String,
    pub replicas: Vec<i32>,
    pub bytes: u64,
    pub wanted: Wanted<'static>,
}

#[derive(Clone, Debug, Default)]
pub struct World {
    /// A broker's id is its position.
    pub brokers: Vec<Broker<'static>>,
    pub partitions: Vec<Held>,
}

impl World {
    /// Brokers take turns on `racks` racks, or have none if that is 0.
    pub fn new(brokers: usize, racks: usize) -> Self {
        let mut world = Self::default();
        world.grow_to(brokers, racks);
        world
    }

    pub fn grow_to(&mut self, brokers: usize, racks: usize) {
        for id in self.brokers.len()..brokers {
            let rack = id.checked_rem(racks).map(|rack| RACKS[rack]);
            self.brokers.push(Broker { id: id as i32, rack, ..Broker::default() });
        }
    }

    /// Places it as the controller would.
    pub fn add_topic(
        &mut self,
        partitions: usize,
        replicas: usize,
        mut bytes: impl FnMut() -> u64,
    ) {
        let (leaders, held) = (self.leaders(), self.replicas());
        let brokers = self.brokers.iter().enumerate().map(|(at, broker)| {
            let load = Load { leaders: leaders[at] as usize, replicas: held[at] as usize };
            klamm_placement::Broker { id: broker.id, rack: broker.rack, load }
        });
        let topic = format!("topic-{}", self.partitions.len());
        for replicas in assign(&brokers.collect::<Vec<_>>(), &[], partitions, replicas).unwrap() {
            let topic = topic.clone();
            self.partitions.push(Held { topic, replicas, bytes: bytes(), wanted: Wanted::AsIs });
        }
    }

    pub fn add(&mut self, replicas: &[i32], bytes: u64, wanted: Wanted<'static>) {
        let (topic, replicas) = (format!("topic-{}", self.partitions.len()), replicas.to_vec());
        self.partitions.push(Held { topic, replicas, bytes, wanted });
    }

    pub fn plan(&self, goal: Goal) -> Plan {
        let partitions = self.partitions.iter().map(|it| Partition {
            topic: &it.topic,
            replicas: &it.replicas,
            bytes: it.bytes,
            wanted: it.wanted,
        });
        rebalance::plan(&self.brokers, &partitions.collect::<Vec<_>>(), goal)
    }

    /// Returns how many replicas were copied.
    pub fn apply(&mut self, moves: &[Move]) -> u64 {
        let mut copies = 0;
        for planned in moves {
            let held = &mut self.partitions[planned.partition];
            for (id, broker) in (0..).zip(&mut self.brokers) {
                let (had, has) = (held.replicas.contains(&id), planned.replicas.contains(&id));
                copies += u64::from(has && !had);
                if let Some(disk) = &mut broker.disk {
                    disk.free_bytes += u64::from(had) * held.bytes;
                    disk.free_bytes -= u64::from(has) * held.bytes;
                }
            }
            held.replicas.clone_from(&planned.replicas);
        }
        copies
    }

    /// Plans and applies, and returns how many replicas were copied.
    pub fn settle(&mut self, goal: Goal) -> u64 {
        self.apply(&self.plan(goal).moves)
    }

    pub fn replicas(&self) -> Vec<u64> {
        self.sum(|held, id| held.replicas.contains(&id).into())
    }

    pub fn leaders(&self) -> Vec<u64> {
        self.sum(|held, id| (held.replicas[0] == id).into())
    }

    pub fn bytes(&self) -> Vec<u64> {
        self.sum(|held, id| u64::from(held.replicas.contains(&id)) * held.bytes)
    }

    pub fn sum(&self, weight: impl Fn(&Held, i32) -> u64) -> Vec<u64> {
        let total = |id| self.partitions.iter().map(|held| weight(held, id)).sum();
        self.brokers.iter().map(|broker| total(broker.id)).collect()
    }

    /// Between the busiest and the idlest of the active brokers.
    pub fn gap(&self, loads: &[u64]) -> u64 {
        let active = self.brokers.iter().filter(|broker| broker.standing == Standing::Active);
        let loads = active.map(|broker| loads[broker.id as usize]);
        loads.clone().max().unwrap_or(0) - loads.min().unwrap_or(0)
    }

    pub fn racks_of(&self, replicas: &[i32]) -> usize {
        BTreeSet::from_iter(replicas.iter().map(|&id| self.brokers[id as usize].rack)).len()
    }
}
