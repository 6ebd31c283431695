//! The operator's admin client. With `--kafka`, this shows that it needs nothing of Klamm's.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use klamm_client::{Client, Election, ResponseError, TopicPartition};
use rustix::process::Signal;

use crate::clients::franz::Franz;
use crate::cluster::{Cluster, Site, block_on};

pub fn the_client_describes_configures_and_moves(site: &Site) -> Result<()> {
    let mut cluster = Cluster::start(site, 3)?;
    Franz::local()?.round_trip(&cluster.create_topic("orders", 1, &[])?)?;
    let orders = TopicPartition::new("orders", 0);
    let [first, second, third] = cluster.topic("orders")?.partitions[0].replicas[..] else {
        anyhow::bail!("the topic does not have three replicas");
    };
    let bootstrap = cluster.bootstrap();
    // Its connections belong to one runtime, and each call has its own.
    let client = || Client::new(&bootstrap);

    let quorum = block_on(client().quorum())?;
    ensure!(quorum.leader.is_some() && quorum.voters.len() == 3, "the quorum is {quorum:?}");
    let brokers = block_on(client().cluster())?.brokers;
    let at_third = || client().at(&brokers[&third].address);
    let dirs = block_on(at_third().log_dirs())?;
    let is_described = dirs[0].replicas[&orders] > 0 && dirs[0].usable_bytes < dirs[0].total_bytes;
    ensure!(is_described, "the directories are {dirs:?}");
    let eligible = block_on(client().eligible_leaders(&["absent", "orders"]))?;
    ensure!(eligible.is_empty(), "with a whole ISR, {eligible:?} are eligible");
    block_on(client().unregister_broker(77))?;

    for (broker, key) in [(None, "log.retention.ms"), (Some(third), "message.max.bytes")] {
        let value = "2000000".to_owned();
        let change = BTreeMap::from([(key.to_owned(), Some(value.clone()))]);
        block_on(at_third().alter_broker_configs(broker, &change))?;
        cluster.wait_until("the setting is made", |_| {
            let mut found = block_on(at_third().broker_configs(broker))?;
            // Kafka sets this one by itself.
            found.remove("min.insync.replicas");
            ensure!(found == [(key.to_owned(), value.clone())].into(), "they are {found:?}");
            Ok(())
        })?;
    }

    let reassign = |replicas: Option<&[i32]>| {
        block_on(client().reassign(&[(orders.clone(), replicas.map(Vec::from))].into()))
    };
    let refusals = reassign(Some(&[77]))?;
    let code = refusals.get(&orders).map(|failure| failure.code);
    ensure!(code == Some(ResponseError::InvalidReplicaAssignment), "it said {refusals:?}");
    ensure!(reassign(Some(&[second, first]))?.is_empty(), "the move was refused");
    cluster.wait_until("the new first replica leads", |cluster| {
        let refusals = block_on(client().elect_leaders(Election::Preferred, None))?;
        let partition = cluster.topic("orders")?.partitions.remove(0);
        let is_done = partition.replicas == [second, first] && partition.leader == Some(second);
        ensure!(is_done, "it is {partition:?}, after {refusals:?}");
        Ok(())
    })?;

    // A move to a broker that is down stays under way.
    cluster.nodes[third as usize].end(Signal::TERM)?;
    ensure!(reassign(Some(&[second, third]))?.is_empty(), "the move was refused");
    cluster.wait_until("the move and the fenced broker are listed", |_| {
        let listed =
            block_on(client().reassignments())?.remove(&orders).context("there is none")?;
        ensure!(listed.target() == [second, third] && listed.adding == [third], "it is {listed:?}");
        ensure!(block_on(client().cluster())?.brokers[&third].is_fenced, "it is not fenced");
        Ok(())
    })?;
    for attempt in ["first", "second"] {
        ensure!(reassign(None)?.is_empty(), "the {attempt} cancellation was refused");
    }
    cluster.wait_until("no move is listed", |_| {
        ensure!(block_on(client().reassignments())?.is_empty(), "one is");
        Ok(())
    })
}
