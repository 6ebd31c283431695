//! Apache Kafka's own command-line tools.

use std::process::Command;

use anyhow::{Result, ensure};
use klamm_client::Client;

use super::{ensure_mentions, ensure_same, values};
use crate::clients::franz::Franz;
use crate::clients::kafka;
use crate::cluster::{Cluster, Site, block_on};
use crate::process::Run;
use crate::wait::PATIENCE;

pub fn topics_are_created_described_grown_and_deleted(site: &Site) -> Result<()> {
    let mut cluster = Cluster::start(site, 3)?;
    let create = "--create --topic orders --partitions 2 --replication-factor 3 \
                  --config retention.ms=86400000";
    ensure_mentions(&tool(&cluster, "topics", create).text()?, &["Created topic orders."])?;
    cluster.await_whole("orders")?;
    ensure_mentions(&refusal(tool(&cluster, "topics", create))?, &["already exists"])?;
    let too_wide = tool(&cluster, "topics", "--create --topic wide --replication-factor 4");
    ensure_mentions(&refusal(too_wide)?, &["InvalidReplicationFactorException"])?;
    let listed = tool(&cluster, "topics", "--list").text()?;
    ensure!(listed.trim() == "orders", "the list is {listed:?}");

    tool(&cluster, "topics", "--alter --topic orders --partitions 5").text()?;
    let described = cluster.wait_until("the topic has grown", |cluster| {
        let described = tool(cluster, "topics", "--describe --topic orders").text()?;
        ensure_mentions(&described, &["PartitionCount: 5"]).map(|()| described)
    })?;
    let facts = ["ReplicationFactor: 3", "retention.ms=86400000", "Partition: 4\tLeader: "];
    ensure_mentions(&described, &facts)?;
    Franz::local()?.round_trip(&cluster.target("orders"))?;

    tool(&cluster, "topics", "--delete --topic orders").text()?;
    cluster.wait_until("the topic is gone", |cluster| {
        cluster.nodes.iter().try_for_each(|node| {
            let topic = block_on(Client::new(&node.client_address.to_string()).topic("orders"))?;
            ensure!(topic.is_none(), "node {} still has it", node.id);
            Ok(())
        })
    })?;
    let namesake = cluster.create_topic("orders", 5, &[])?;
    ensure_same("a new topic of the same name", Franz::local()?.dump(&namesake)?, Vec::new())?;
    cluster.stop()
}

pub fn configs_are_altered_and_bad_ones_refused(site: &Site) -> Result<()> {
    let mut cluster = Cluster::start(site, 3)?;
    let orders = cluster.create_topic("orders", 1, &[("segment.ms", "3600000")])?;
    let on_topic = |cluster: &Cluster, action: &str| {
        tool(cluster, "configs", &format!("--entity-type topics --entity-name orders {action}"))
    };
    on_topic(&cluster, "--alter --add-config retention.ms=7200000 --delete-config segment.ms")
        .text()?;
    let bad = on_topic(&cluster, "--alter --add-config retention.ms=soon");
    ensure_mentions(&refusal(bad)?, &["retention.ms", "soon"])?;
    cluster.wait_until("the topic's configs have changed", |cluster| {
        let own = on_topic(cluster, "--describe").text()?;
        ensure!(!own.contains("segment.ms"), "segment.ms is still in:\n{own}");
        ensure_mentions(&own, &["retention.ms=7200000"])
    })?;

    let on_brokers = "--entity-type brokers --entity-default --alter --add-config";
    tool(&cluster, "configs", &format!("{on_brokers} message.max.bytes=2000000")).text()?;
    cluster.wait_until("the topic inherits the brokers' default", |cluster| {
        let all = on_topic(cluster, "--describe --all").text()?;
        ensure_mentions(&all, &["max.message.bytes=2000000", "cleanup.policy=delete"])
    })?;
    let broker = "--entity-type brokers --entity-name 1 --describe --all";
    let broker = tool(&cluster, "configs", broker).text()?;
    ensure_mentions(&broker, &["node.id=1 ", "message.max.bytes=2000000 "])?;

    Franz::local()?.round_trip(&orders)?;
    cluster.stop()
}

/// The topic is created by the first write, as in Kafka's quick start.
pub fn the_console_consumer_reads_what_the_console_producer_wrote(site: &Site) -> Result<()> {
    let mut cluster = Cluster::start(site, 3)?;
    let sent = values("typed", 100);
    tool(&cluster, "console-producer", "--topic greetings").feed(&sent.join("\n"))?;
    let consume = "--topic greetings --from-beginning --max-messages 100";
    let read = tool(&cluster, "console-consumer", consume).text()?;
    ensure_same("the lines printed", read.lines().map(str::to_owned).collect(), sent)?;
    cluster.stop()
}

fn tool(cluster: &Cluster, name: &str, arguments: &str) -> Command {
    let mut command = kafka::tool(name);
    command.args(["--bootstrap-server", &cluster.bootstrap()]).args(arguments.split_whitespace());
    command
}

/// All the output of a command that must fail.
fn refusal(mut command: Command) -> Result<String> {
    let finished = command.finish("", PATIENCE)?;
    ensure!(!finished.status.success(), "{command:?} succeeded: {}", finished.stdout);
    Ok(finished.stdout + &finished.stderr)
}
