//! The whole cluster as franz-go sees it, which owes nothing to the operator's own client.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use serde::Deserialize;

use super::kafka::Partition;

#[derive(Debug, Deserialize)]
pub struct Survey {
    /// Of every registered broker, fenced or not.
    pub racks: BTreeMap<i32, Option<String>>,
    /// With the internal ones.
    pub topics: BTreeMap<String, Vec<Partition>>,
    pub controller: i32,
    pub voters: BTreeSet<i32>,
}

impl Survey {
    pub fn partitions(&self) -> impl Iterator<Item = &Partition> {
        self.topics.values().flatten()
    }

    /// The brokers that hold any of a topic.
    pub fn holders(&self, topic: &str) -> BTreeSet<i32> {
        let partitions = self.topics.get(topic).into_iter().flatten();
        partitions.flat_map(|partition| partition.replicas.clone()).collect()
    }

    /// The brokers that hold a replica which they did not hold `before`.
    pub fn receivers_since(&self, before: &Self) -> BTreeSet<i32> {
        let pairs = before.topics.iter().flat_map(|(name, old)| old.iter().zip(&self.topics[name]));
        let added = pairs.flat_map(|(old, new)| {
            new.replicas.iter().copied().filter(|id| !old.replicas.contains(id))
        });
        added.collect()
    }

    /// Every replica is in sync, and the preferred ones lead.
    pub fn ensure_settled(&self) -> Result<()> {
        for partition in self.partitions() {
            ensure!(
                partition.isr.len() == partition.replicas.len(),
                "{partition:?} is not in sync"
            );
            ensure!(
                partition.leader == partition.replicas[0],
                "{partition:?} has a stand-in leader"
            );
        }
        Ok(())
    }

    /// Exactly these brokers are registered, and nothing is placed elsewhere.
    pub fn ensure_brokers(&self, ids: impl IntoIterator<Item = i32>) -> Result<()> {
        ensure!(self.racks.keys().copied().eq(ids), "the brokers are {:?}", self.racks);
        let is_stray = |it: &&Partition| it.replicas.iter().any(|id| !self.racks.contains_key(id));
        let stray = self.partitions().find(is_stray);
        ensure!(stray.is_none(), "{stray:?} names a broker that has left");
        Ok(())
    }

    /// Partitions span the racks, leaders are even, and so are the replicas within each rack.
    pub fn ensure_even(&self) -> Result<()> {
        self.ensure_settled()?;
        let racks = BTreeSet::from_iter(self.racks.values());
        for partition in self.partitions() {
            let spanned =
                BTreeSet::from_iter(partition.replicas.iter().map(|id| self.racks.get(id)));
            let possible = racks.len().min(partition.replicas.len());
            ensure!(spanned.len() == possible, "{partition:?} crowds the racks {:?}", self.racks);
        }
        let led = |&id: &i32| self.partitions().filter(|it| it.leader == id).count();
        ensure_level("leaders", self.racks.keys().map(led).collect())?;
        racks.into_iter().try_for_each(|rack| {
            let held = |id| self.partitions().filter(|it| it.replicas.contains(id)).count();
            let brokers = self.racks.iter().filter(|(_, other)| *other == rack);
            ensure_level("replicas", brokers.map(|(id, _)| held(id)).collect())
        })
    }
}

fn ensure_level(what: &str, counts: BTreeSet<usize>) -> Result<()> {
    let gap = counts.last().zip(counts.first()).map_or(0, |(most, fewest)| most - fewest);
    ensure!(gap <= 1, "brokers have as many {what} as {counts:?}");
    Ok(())
}
