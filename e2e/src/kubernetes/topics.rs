//! KafkaTopics, checked against what the brokers say.

use anyhow::{Result, ensure};
use serde_json::json;

use super::kafka::{CLUSTER, ORDERS, apply_examples, create_topic, found, pool, topic_manifest};
use super::namespace::{Namespace, hold};
use crate::process::Run;

pub fn partitions_and_configs_follow_the_spec(namespace: &Namespace) -> Result<()> {
    let orders = apply_examples(namespace)?;
    let history = orders.under_load(|| {
        let config = json!({"retention.ms": null, "max.message.bytes": 2_000_000});
        namespace.edit(ORDERS, json!({"partitions": 16, "config": config}))?;
        let status = namespace.await_ready(ORDERS)?;
        ensure!(status["partitions"] == 16, "the status is {status}");
        let described = orders.await_description("the topic follows its spec", |topic| {
            topic.partitions.len() == 16
                && topic.has_config("max.message.bytes", "2000000")
                // The key that was dropped falls back to the example's 72 hours.
                && topic.has_config("retention.ms", "259200000")
        });
        described.map(drop)
    })?;
    history.ensure_all_acknowledged()?;
    // A new client writes to the new partitions too.
    orders.round_trip()
}

pub fn an_existing_topic_is_adopted(namespace: &Namespace) -> Result<()> {
    let orders = apply_examples(namespace)?;
    let history = orders.under_load(|| Ok(()))?;
    let id = namespace.await_ready(ORDERS)?["topicId"].take();
    namespace.kubectl("delete").arg(ORDERS).text()?;

    let spec = json!({"topicName": "orders", "config": {"max.message.bytes": 2_000_000}});
    create_topic(namespace, "adopter", spec)?;
    let status = namespace.await_ready("kafkatopic/adopter")?;
    ensure!(
        id.is_string() && status["topicId"] == id,
        "the id was {id}, and the status is {status}"
    );
    orders.await_description("only the listed key has changed", |topic| {
        topic.partitions.len() == 12
            && topic.has_config("max.message.bytes", "2000000")
            && topic.has_config("retention.ms", "86400000")
    })?;
    orders.check(&history)
}

pub fn drift_is_repaired_with_an_event(namespace: &Namespace) -> Result<()> {
    let orders = found(namespace, json!({"brokers": pool(1)}))?;
    namespace.edit(ORDERS, json!({"config": {"retention.ms": 86_400_000}}))?;
    let audit = create_topic(namespace, "audit", json!({"partitions": 2}))?;
    let id = namespace.await_ready("kafkatopic/audit")?["topicId"].take();
    namespace.await_ready(ORDERS)?;
    let history = orders.under_load(|| {
        orders.by_hand("-set=retention.ms=90000000")?;
        orders.by_hand("-set=segment.ms=7000000")?;
        audit.by_hand("-delete")?;

        namespace.await_event("orders", "DriftRepaired", &["retention.ms", "90000000"])?;
        namespace.await_event("audit", "Recreated", &["deleted"])?;
        orders.await_description("the listed key is back, and the other is left", |topic| {
            topic.has_config("retention.ms", "86400000")
                && topic.has_config("segment.ms", "7000000")
        })?;
        let status = namespace.await_ready("kafkatopic/audit")?;
        ensure!(status["topicId"] != id && status["partitions"] == 2, "the status is {status}");
        audit.round_trip()
    })?;
    history.ensure_all_acknowledged()
}

pub fn the_later_claim_loses_and_deleting_either_keeps_the_topic(
    namespace: &Namespace,
) -> Result<()> {
    let orders = found(namespace, json!({"brokers": pool(1)}))?;
    let id = orders.await_id()?;
    namespace.edit(ORDERS, json!({"deletionPolicy": "Delete"}))?;
    namespace.await_ready(ORDERS)?;
    let claim = || {
        let rival = json!({"topicName": "orders", "partitions": 9, "deletionPolicy": "Delete"});
        namespace.apply(&topic_manifest("rival", rival))?;
        namespace.await_stalled("kafkatopic/rival", &["/orders already manages"])
    };
    let history = orders.under_load(|| {
        claim()?;
        namespace.await_event("rival", "Conflict", &["already manages"])?;
        namespace.kubectl("delete kafkatopic/rival").text()?;
        orders.await_description("the loser changed nothing", |it| it.partitions.len() == 6)?;

        claim()?;
        namespace.kubectl("delete").arg(ORDERS).text()?;
        let status = namespace.await_ready("kafkatopic/rival")?;
        ensure!(status["partitions"] == 9, "the heir's status is {status}");
        orders.ensure_id(&id)
    })?;
    history.ensure_all_acknowledged()
}

pub fn replicas_are_raised_under_a_throttle_lowered_and_pinned(
    namespace: &Namespace,
) -> Result<()> {
    const LEDGER: &str = "kafkatopic/ledger";
    let orders = found(namespace, json!({"rebalance": {"throttle": "32Ki"}}))?;
    let ledger = create_topic(namespace, "ledger", json!({"assignments": [[2], [1]]}))?;
    let await_replicas = |expected: &dyn Fn(&[Vec<i32>]) -> bool| {
        ledger.await_description("its replicas are in place and in sync", |topic| {
            let replicas = Vec::from_iter(topic.partitions.iter().map(|it| it.replicas.clone()));
            expected(&replicas)
                && topic.partitions.iter().all(|it| it.isr.len() == it.replicas.len())
        })
    };
    await_replicas(&|found| found == [[2], [1]])?;
    ledger.fill(8 << 20)?;
    let records = ledger.records()?;

    let history = orders.under_load(|| {
        namespace.edit(LEDGER, json!({"assignments": null, "replicas": 3}))?;
        namespace.await_reason(LEDGER, "Moving")?;
        ledger.await_description("a copy has begun", |topic| {
            topic.partitions.iter().any(|partition| partition.replicas.len() == 3)
        })?;
        hold("the throttle holds the copies back", || {
            let status = &namespace.get(LEDGER)?["status"];
            ensure!(status["partitionsToMove"] == 2 && status["replicas"] == 1, "{status}");
            Ok(())
        })?;
        namespace.edit(CLUSTER, json!({"rebalance": {"throttle": "50Mi"}}))?;
        let status = namespace.await_ready(LEDGER)?;
        ensure!(status["replicas"] == 3 && status["partitionsToMove"].is_null(), "{status}");
        await_replicas(&|found| found.iter().all(|ids| ids.len() == 3))?;

        // The topic under load loses a replica, and the other one is pinned and grown at once.
        namespace.edit(ORDERS, json!({"replicas": 2}))?;
        namespace.edit(LEDGER, json!({"replicas": 2, "assignments": [[0, 1], [2, 0], [1, 2]]}))?;
        namespace.await_ready(LEDGER)?;
        await_replicas(&|found| found == [[0, 1], [2, 0], [1, 2]])?;
        ensure!(namespace.await_ready(ORDERS)?["replicas"] == 2, "orders kept its replicas");
        orders.await_description("it has two replicas", |topic| {
            topic.partitions.iter().all(|partition| partition.replicas.len() == 2)
        })?;

        namespace.edit(LEDGER, json!({"assignments": [[0, 1], [2, 0], [1, 7]]}))?;
        namespace.await_stalled(LEDGER, &["broker 7"])
    })?;
    ledger.await_no_throttle()?;
    ensure!(ledger.records()? == records, "the records changed on the way");
    history.ensure_all_acknowledged()
}
