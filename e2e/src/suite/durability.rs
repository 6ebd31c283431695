//! Faults under an `acks=all` producer. Nothing acknowledged may be lost, repeated or reordered.

use anyhow::{Context, Result};
use rustix::process::Signal;

use super::{ensure_same, isolation};
use crate::clients::franz::Franz;
use crate::clients::kafka;
use crate::cluster::{Cluster, Disk, Site};
use crate::history::Writer;

const TOPIC: &str = "ledger";
const PARTITIONS: i32 = 6;

pub fn killing_the_leader_loses_nothing(site: &Site) -> Result<()> {
    // The second kill tests the replica that came back from the first.
    under_a_producer(site, 2, |cluster, writer| {
        let leader = cluster.topic(TOPIC)?.partitions[0].leader.context("there is no leader")?;
        cluster.nodes[usize::try_from(leader)?].end(Signal::KILL)?;
        writer.await_progress().context("with the old leader down")
    })
}

pub fn killing_every_broker_loses_nothing(site: &Site) -> Result<()> {
    under_a_producer(site, 2, |cluster, _| cluster.kill())
}

/// Apache Kafka fails this, unless it is given `--set log.flush.interval.messages=1`.
pub fn a_power_cut_everywhere_loses_nothing(site: &Site) -> Result<()> {
    isolation::require("mount disks")?;
    let disks = (0..3).map(|id| Disk::create(&site.volume(id))).collect::<Result<Vec<_>>>()?;
    // The second cut tests what recovery wrote after the first.
    under_a_producer(site, 2, |cluster, _| {
        cluster.kill()?;
        disks.iter().try_for_each(Disk::cut_power)?;
        disks.iter().try_for_each(Disk::restore_power)
    })
}

pub fn a_rolling_restart_loses_nothing(site: &Site) -> Result<()> {
    let mut next = 0;
    under_a_producer(site, 3, |cluster, writer| {
        cluster.nodes[next].end(Signal::TERM)?;
        next += 1;
        writer.await_progress().context("with a node stopped")
    })
}

/// Strikes and heals a cluster `rounds` times. Then checks what the leaders serve, and after a
/// clean stop, what DumpLogSegments finds on each replica.
fn under_a_producer(
    site: &Site,
    rounds: usize,
    mut strike: impl FnMut(&mut Cluster, &mut Writer) -> Result<()>,
) -> Result<()> {
    let franz = Franz::local()?;
    let mut cluster = Cluster::start(site, 3)?;
    let target = cluster.create_topic(TOPIC, PARTITIONS, &[])?;
    let mut writer = Writer::start(&franz, &target, PARTITIONS)?;
    writer.await_progress().context("before any fault")?;
    for round in 1..=rounds {
        strike(&mut cluster, &mut writer).with_context(|| format!("in fault {round}"))?;
        cluster.revive()?;
        cluster.await_whole(TOPIC)?;
        writer.await_progress().with_context(|| format!("after fault {round}"))?;
    }
    let history = writer.finish()?;
    let served = franz.dump(&target)?;
    history.check("a consumer", &served)?;
    history.ensure_all_acknowledged()?;

    cluster.await_whole(TOPIC)?;
    cluster.stop()?;
    for node in &cluster.nodes {
        let on_disk = kafka::dump_segments(&node.segments(TOPIC, 0..PARTITIONS)?)?;
        ensure_same(&format!("the segments of node {}", node.id), on_disk, served.clone())?;
    }
    Ok(())
}
