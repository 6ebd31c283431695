//! One round: a new topic, faults under its witnesses, and the verdict from every replica.

use std::thread::sleep;

use anyhow::{Context, Result};
use klamm_checker::Place;
use klamm_client::Client;

use super::judge::Judge;
use super::plan::{NODES, Strike};
use super::rig::Rig;
use super::witnesses::{PARTITIONS, Witnesses};
use crate::clients::franz::{Franz, Stored};
use crate::clients::{self, Target};
use crate::cluster::{Site, block_on};

pub struct Round<'a> {
    rig: &'a mut Rig,
    target: Target,
    witnesses: Witnesses,
}

/// A topic that is no longer written to, and all that is known of it.
pub struct Closed {
    target: Target,
    pub judge: Judge,
}

impl<'a> Round<'a> {
    pub fn begin(site: &Site, rig: &'a mut Rig, topic: &str) -> Result<Self> {
        let target = rig.cluster.create_topic(topic, PARTITIONS, &[])?;
        let mut witnesses = Witnesses::start(site, &target)?;
        witnesses.await_service(&mut rig.cluster).context("before any fault")?;
        rig.cluster.spread_leaders()?;
        Ok(Self { rig, target, witnesses })
    }

    pub fn strike(&mut self, strike: &Strike) -> Result<()> {
        if strike.awaits_recovery {
            self.await_recovery().context("after the previous fault")?;
        }
        self.endure(strike).with_context(|| format!("with {strike}"))
    }

    fn endure(&mut self, strike: &Strike) -> Result<()> {
        for &fault in &strike.faults {
            self.rig.inflict(fault)?;
            sleep(fault.hold);
        }
        if strike.demands_service {
            self.witnesses.await_writes(&mut self.rig.cluster)?;
        }
        self.rig.heal()?;
        self.witnesses.catch_up()
    }

    fn await_recovery(&mut self) -> Result<()> {
        let cluster = &mut self.rig.cluster;
        self.witnesses.await_service(cluster)?;
        cluster.await_sound()?;
        // Faults push leadership away, and the next should find some on whichever node it hits.
        cluster.spread_leaders()
    }

    /// Has each node in turn lead everything and serve what it holds. The topic of the `previous`
    /// round, which lay idle through this one's faults, is read too, and then deleted.
    pub fn close(mut self, mut previous: Option<Closed>) -> Result<Closed> {
        self.await_recovery().context("after the last fault")?;
        self.witnesses.stop_writing(&mut self.rig.cluster)?;
        for id in 0..NODES {
            self.rig.cluster.move_leaders(|_| id)?;
            self.examine(previous.as_mut()).with_context(|| format!("with node {id} leading"))?;
        }
        let cluster = &mut self.rig.cluster;
        self.witnesses.await_consumers(cluster)?;
        if let Some(previous) = previous {
            let id = cluster.topic(&previous.target.topic)?.id;
            block_on(Client::new(&cluster.bootstrap()).delete_topic(id))?;
        }
        Ok(Closed { target: self.target, judge: self.witnesses.judge })
    }

    fn examine(&mut self, previous: Option<&mut Closed>) -> Result<()> {
        self.witnesses.await_offsets(&mut self.rig.cluster)?;
        read_back(&self.target, &mut self.witnesses.judge)?;
        previous.map_or(Ok(()), |Closed { target, judge }| {
            read_back(target, judge).context("in the previous round's topic")
        })
    }
}

fn read_back(target: &Target, Judge { history, .. }: &mut Judge) -> Result<()> {
    let franz = Franz::local()?;
    history.read_topic(placed(franz.dump(target)?)).context("in all that franz-go read")?;
    let committed = placed(franz.dump_committed(target)?);
    history.read_committed_topic(committed).context("in what franz-go read as committed")?;
    // Only now: kcat would stop at a transaction whose markers are still on their way.
    let committed = placed(clients::dump_committed_with_librdkafka(target)?);
    history.read_committed_topic(committed).context("in what librdkafka read as committed")
}

fn placed(records: Vec<Stored>) -> impl Iterator<Item = (Place, String)> {
    records.into_iter().map(Stored::into_placed)
}
