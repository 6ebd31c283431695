//! Spring Boot's `@KafkaListener`.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use klamm_client::messages::OffsetCommitRequest;
use klamm_client::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use klamm_client::{ResponseError, StrBytes};

use super::jvm::{Program, Running};
use super::{ask_each, await_committed};
use crate::clients::{Client, Target};
use crate::cluster::{Cluster, Site, block_on};
use crate::suite::{ensure_same, values};
use crate::wait::{self, PATIENCE};

const GROUP: &str = "billing";

/// Seven threads share three partitions, and then thirty. No record is missed or handled twice.
pub fn follows_growth(site: &Site, protocol: &str) -> Result<()> {
    let mut cluster = Cluster::start(site, 3)?;
    let orders = cluster.create_topic("orders", 3, &[])?;
    let protocol = format!("--spring.kafka.consumer.properties.group.protocol={protocol}");
    let mut listener = start(site, &orders, "BatchListener", &protocol)?;
    let mut sent = Vec::new();
    await_spread(&mut listener, &orders, &mut sent, (3, 3))?;
    block_on(klamm_client::Client::new(&orders.brokers).grow_topic("orders", 30))?;
    await_spread(&mut listener, &orders, &mut sent, (7, 30))?;

    await_committed(&orders, GROUP, sent.len())?;
    let received = deliveries(&listener)?;
    ensure!(received.iter().any(|delivery| delivery.batch_size > 1), "no batch held two records");
    let received = received.into_iter().map(|delivery| delivery.value).collect();
    ensure_same("the values received", received, sent)?;
    drop(listener);
    cluster.stop()
}

pub fn evicts_a_slow_listener(site: &Site) -> Result<()> {
    let mut cluster = Cluster::start(site, 3)?;
    let orders = cluster.create_topic("orders", 1, &[])?;
    let sent = values("order", 1);
    Client::FranzGo.produce(&orders, &sent, None)?;
    let by_hand = "--spring.kafka.listener.ack-mode=manual";
    let mut listener = start(site, &orders, "SlowListener", by_hand)?;
    let evicted = listener.wait_until("the slow consumer's commit is refused", |listener| {
        listener.printed("refused ")?.pop().context("it has not said so")
    })?;
    ensure_same("what the other consumer received", listener.printed("received ")?, sent)?;

    // A Java consumer that knows it was evicted refuses by itself, so the broker is asked as well.
    let (generation, member) = evicted.split_once(' ').context("no member is named")?;
    let topic = OffsetCommitRequestTopic::default()
        .with_name(StrBytes::from_static_str("orders").into())
        .with_partitions(vec![OffsetCommitRequestPartition::default().with_committed_offset(1000)]);
    let commit = OffsetCommitRequest::default()
        .with_group_id(StrBytes::from_static_str(GROUP).into())
        .with_generation_id_or_member_epoch(generation.parse()?)
        .with_member_id(StrBytes::from_string(member.to_owned()))
        .with_topics(vec![topic]);
    let replies = ask_each(&orders, &commit, 8)?;
    let codes = replies.iter().map(|reply| reply.topics[0].partitions[0].error_code).collect();
    let (elsewhere, unknown) = (ResponseError::NotCoordinator, ResponseError::UnknownMemberId);
    let wanted = [elsewhere, elsewhere, unknown].map(|error| error.code());
    ensure_same("the brokers' answers to its commit", codes, wanted.into())?;
    await_committed(&orders, GROUP, 1)?;
    drop(listener);
    cluster.stop()
}

fn start(site: &Site, target: &Target, class: &str, setting: &str) -> Result<Running> {
    let brokers = format!("--spring.kafka.bootstrap-servers={}", target.brokers);
    Program::build(site, "spring")?.start("listener", class, &[&brokers, setting])
}

/// Sends rounds of values, until one is received by so many threads from so many partitions.
fn await_spread(
    listener: &mut Running,
    target: &Target,
    sent: &mut Vec<String>,
    wanted: (usize, usize),
) -> Result<()> {
    wait::until(&format!("threads and partitions number {wanted:?}"), PATIENCE, || {
        let first = sent.len();
        sent.extend(values(&format!("from {first}"), 300));
        Client::FranzGo.produce(target, &sent[first..], None)?;
        let round = listener.wait_until("every value is received", |listener| {
            let mut all = deliveries(listener)?;
            ensure!(all.len() >= sent.len(), "{} of {} were", all.len(), sent.len());
            Ok(all.split_off(first))
        })?;
        let threads: BTreeSet<_> = round.iter().map(|delivery| &delivery.thread).collect();
        let partitions: BTreeSet<_> = round.iter().map(|delivery| delivery.partition).collect();
        ensure!((threads.len(), partitions.len()) == wanted, "{threads:?} read {partitions:?}");
        Ok(())
    })
}

struct Delivery {
    thread: String,
    partition: i32,
    batch_size: usize,
    value: String,
}

fn deliveries(listener: &Running) -> Result<Vec<Delivery>> {
    let parse = |line: &str| {
        let mut fields = line.splitn(4, ' ');
        Some(Delivery {
            thread: fields.next()?.to_owned(),
            partition: fields.next()?.parse().ok()?,
            batch_size: fields.next()?.parse().ok()?,
            value: fields.next()?.to_owned(),
        })
    };
    let lines = listener.printed("received ")?;
    lines.iter().map(|line| parse(line).with_context(|| format!("odd line: {line}"))).collect()
}
