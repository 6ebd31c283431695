//! KafkaTopics, checked against what the brokers say.

use anyhow::{Result, ensure};
use serde_json::json;

use super::kafka::{ORDERS, apply_examples, create_topic, topic_manifest};
use super::namespace::Namespace;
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

pub fn deleting_a_topic_is_opt_in(namespace: &Namespace) -> Result<()> {
    let orders = apply_examples(namespace)?;
    let id_after_deleting = |object| -> Result<String> {
        namespace.kubectl("delete").arg(object).text()?;
        Ok(apply_examples(namespace)?.await_in_sync()?.topic_id)
    };
    let id = orders.await_in_sync()?.topic_id;

    let rival = json!({"topicName": "orders", "deletionPolicy": "Delete"});
    namespace.apply(&topic_manifest("rival", rival))?;
    namespace.await_stalled("kafkatopic/rival", &["KafkaTopic orders already manages"])?;
    ensure!(id_after_deleting("kafkatopic/rival")? == id, "a rival deleted the topic");

    namespace.edit(ORDERS, json!({"deletionPolicy": "Delete"}))?;
    namespace.await_ready(ORDERS)?;
    ensure!(id_after_deleting(ORDERS)? != id, "the topic was kept");
    Ok(())
}
