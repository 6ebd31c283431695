//! The steps of `docs/migrating.md`, with the MirrorMaker 2 settings of `examples/migration`.

use std::fs;

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;

use super::jvm::Program;
use super::{await_committed, read_committed};
use crate::clients::{Client, Target};
use crate::cluster::{Cluster, Server, Site, block_on};
use crate::paths;
use crate::process::{Run, tethered};
use crate::suite::{ensure_same, values};
use crate::wait::PATIENCE;

const MIRROR_MAKER: &str = "org.apache.kafka.connect.mirror.MirrorMaker";
const GROUP: &str = "billing";
const RETENTION: (&str, &str) = ("retention.ms", "86400000");

pub fn moves_a_group_there_and_back(site: &Site) -> Result<()> {
    let mut kafka_site = site.clone();
    kafka_site.server = Server::Kafka;
    kafka_site.directory.push("kafka");
    let alone = ["replication.factor=1", "min.isr=1"];
    kafka_site.settings.extend(alone.map(|setting| format!("transaction.state.log.{setting}")));
    let mut kafka = Cluster::start(&kafka_site, 1)?;
    let mut klamm = Cluster::start(site, 3)?;
    let on_kafka = kafka.create_topic("orders", 3, &[RETENTION])?;
    let on_klamm = klamm.target("orders");

    let mut written = Vec::new();
    work(&on_kafka, "before the move", &mut written)?;
    migrate(site, "there", (&on_kafka, &on_klamm), &written)?;
    klamm.await_whole("orders")?;
    let partitions = klamm.topic("orders")?.partitions;
    let replicas: Vec<_> = partitions.iter().map(|partition| partition.replicas.len()).collect();
    ensure!(replicas == [3, 3, 3], "the copy has {partitions:?}");
    work(&on_klamm, "after the move", &mut written)?;

    let stale = kafka.topic("orders")?.id;
    block_on(klamm_client::Client::new(&on_kafka.brokers).delete_topic(stale))?;
    migrate(site, "back", (&on_klamm, &on_kafka), &written)?;
    work(&on_kafka, "after the return", &mut written)?;
    klamm.stop()
}

/// Writes new values, which must be just what the group reads next.
fn work(target: &Target, label: &str, written: &mut Vec<String>) -> Result<()> {
    let new = values(label, 200);
    let (transactional, plain) = new.split_at(100);
    // The markers take up offsets that a copy will not, so that the group's need translating.
    let lines: String = transactional.iter().map(|value| format!("{value}:{value}\n")).collect();
    tethered("kcat")
        .args(["-P", "-K:", "-Xtransactional.id=shop", "-b", &target.brokers, "-t", &target.topic])
        .feed(&lines)?;
    Client::FranzGo.produce(target, plain, None)?;
    written.extend_from_slice(&new);
    let read = Client::FranzGo.consume(target, GROUP, new.len())?;
    ensure_same(&format!("what the group reads {label}"), read, new)
}

fn migrate(
    site: &Site,
    label: &str,
    (old, new): (&Target, &Target),
    written: &[String],
) -> Result<()> {
    let example =
        fs::read_to_string(paths::repository().join("examples/migration/mm2.properties"))?;
    let settings = example
        .replace("kafka.example:9092", &old.brokers)
        .replace("klamm.example:9092", &new.brokers);
    ensure!(!settings.contains(".example"), "an address was not replaced in:\n{settings}");
    let file = site.directory.join(format!("{label}.properties"));
    fs::write(&file, settings)?;
    let program = Program::build(site, "mirror")?;
    let mut mirror = program.start(label, MIRROR_MAKER, &[&file.to_string_lossy()])?;

    // Unlike kcat, this client cannot create the topic by asking for it.
    let admin = || klamm_client::Client::new(&new.brokers);
    mirror.wait_until("the topic exists, with its settings", |_| {
        let configs = block_on(admin().topic_configs(&new.topic))?;
        let retention = configs.get(RETENTION.0).with_context(|| format!("it has {configs:?}"))?;
        ensure!(retention == RETENTION.1, "its retention is {retention}");
        Ok(())
    })?;
    await_committed(new, GROUP, written.len())?;
    mirror.process.signal(Signal::TERM)?;
    mirror.process.wait(PATIENCE)?;
    ensure_same("the copy", read_committed(new)?, written.to_vec())
}
