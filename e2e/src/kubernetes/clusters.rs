//! A KafkaCluster's life: founded, changed, grown, deleted and brought back.

use std::collections::{BTreeMap, BTreeSet};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::kafka::{BROKER_CONFIG, CLUSTER, apply_examples, create_topic, manifest};
use super::namespace::Namespace;
use super::platform::{self, OPERATOR_NAMESPACE};
use crate::process::Run;

const BROKERS: [&str; 3] = ["demo-broker-0", "demo-broker-1", "demo-broker-2"];

/// Longer than the operator goes without looking at a Ready resource again.
const OPERATOR_RECHECK: Duration = Duration::from_secs(70);

pub fn the_examples_serve_a_client(namespace: &Namespace) -> Result<()> {
    let orders = apply_examples(namespace)?;
    let pods = namespace.ready_nodes()?;
    ensure!(pods.keys().eq(BROKERS), "the pods are {pods:?}");
    ensure!(pods.values().all(|pod| pod.restarts == 0), "a pod crashed on its way up: {pods:?}");

    let status = namespace.await_ready(CLUSTER)?;
    let address = format!("demo-bootstrap.{}.svc.cluster.local:9092", namespace.name);
    ensure!(status["listeners"][0]["bootstrapServers"] == address, "the status is {status}");
    orders.await_description("the topic is as its manifest says", |topic| {
        topic.partitions.len() == 12
            && topic.partitions.iter().all(|partition| partition.isr.len() == 3)
            && topic.has_config("retention.ms", "86400000")
    })?;
    orders.round_trip()
}

pub fn dedicated_controllers_hold_the_quorum(namespace: &Namespace) -> Result<()> {
    let pool = json!({"replicas": 3, "storage": {"size": "1Gi"}});
    let listener = json!({"name": "plain", "port": 9092, "tls": false, "authentication": "none"});
    let spec = json!({"brokers": pool, "controllers": pool, "listeners": [listener]});
    namespace.apply(&manifest("KafkaCluster", "demo", spec))?;
    let status = namespace.await_ready(CLUSTER)?;
    ensure!(status["voters"] == json!([1000, 1001, 1002]), "the status is {status}");

    let orders = create_topic(namespace, "orders", json!({"partitions": 3, "replicas": 3}))?;
    // In turn, so that one of them is the active controller.
    let history = orders.under_load(|| {
        (0..3).try_for_each(|ordinal| namespace.kill(&[&format!("demo-controller-{ordinal}")]))
    })?;
    history.ensure_all_acknowledged()?;
    create_topic(namespace, "afterwards", json!({}))?.round_trip()
}

pub fn a_static_setting_rolls_each_pod_once(namespace: &Namespace) -> Result<()> {
    let orders = apply_examples(namespace)?;
    let history = orders.under_load(|| {
        let before = namespace.ready_nodes()?;
        namespace.edit(BROKER_CONFIG, json!({"properties": {"num.partitions": 7}}))?;
        // The cluster's own spec is unchanged, so it reads Ready until the operator has looked.
        namespace.kubectl("wait --for=condition=Reconciling --timeout=2m").arg(CLUSTER).text()?;
        namespace.await_ready(CLUSTER)?;

        let after = namespace.ready_nodes()?;
        let is_new = |name| after[name].uid != before[name].uid && after[name].restarts == 0;
        ensure!(BROKERS.into_iter().all(is_new), "the pods went from {before:?} to {after:?}");
        let scheduled = namespace.list("events --field-selector reason=Scheduled")?;
        let count = scheduled.keys().filter(|name| name.contains("demo-broker")).count();
        ensure!(count == 2 * BROKERS.len(), "pods were scheduled as {:?}", scheduled.keys());
        Ok(())
    })?;
    history.ensure_all_acknowledged()?;

    let unsized_topic = create_topic(namespace, "unsized", json!({}))?;
    let what = "a new topic gets the new default";
    unsized_topic.await_description(what, |topic| topic.partitions.len() == 7).map(drop)
}

pub fn added_brokers_serve_without_a_restart(namespace: &Namespace) -> Result<()> {
    let orders = apply_examples(namespace)?;
    let history = orders.under_load(|| {
        namespace.without_restarts(|| {
            namespace.edit(CLUSTER, json!({"brokers": {"replicas": 5}}))?;
            let status = namespace.await_ready(CLUSTER)?;
            ensure!(status["readyBrokers"] == 5, "the status is {status}");
            Ok(())
        })
    })?;
    history.ensure_all_acknowledged()?;

    let wide = create_topic(namespace, "wide", json!({"partitions": 10, "replicas": 5}))?;
    let leaders: BTreeSet<_> =
        wide.await_in_sync()?.partitions.iter().map(|one| one.leader).collect();
    ensure!(leaders.len() == 5, "only the brokers {leaders:?} lead");
    wide.round_trip()
}

pub fn a_bad_image_stops_one_pod_and_the_revert_heals_it(namespace: &Namespace) -> Result<()> {
    let orders = apply_examples(namespace)?;
    let history = orders.under_load(|| {
        let before = namespace.ready_nodes()?;
        namespace.edit(CLUSTER, json!({"image": "localhost/klamm-broker:missing"}))?;
        namespace.await_stalled(CLUSTER, &["demo-broker-", "image"])?;
        namespace.edit(CLUSTER, json!({"image": null}))?;
        namespace.await_ready(CLUSTER)?;

        let after = namespace.ready_nodes()?;
        let changed = BROKERS.into_iter().filter(|name| after.get(*name) != before.get(*name));
        ensure!(changed.count() == 1, "the pods went from {before:?} to {after:?}");
        Ok(())
    })?;
    history.ensure_all_acknowledged()
}

pub fn a_deleted_cluster_returns_with_its_data(namespace: &Namespace) -> Result<()> {
    returns_with_its_data(namespace, || {
        namespace.kubectl("delete --filename examples/").text()?;
        namespace.kubectl("wait --for=delete --timeout=2m pod").args(BROKERS).text().map(drop)
    })
}

pub fn a_deleted_namespace_returns_with_its_data(namespace: &Namespace) -> Result<()> {
    returns_with_its_data(namespace, || namespace.recreate())
}

fn returns_with_its_data(namespace: &Namespace, delete: impl FnOnce() -> Result<()>) -> Result<()> {
    let orders = apply_examples(namespace)?;
    let history = orders.under_load(|| Ok(()))?;
    let before = orders.await_in_sync()?;

    delete()?;
    apply_examples(namespace)?;
    let after = orders.await_in_sync()?;
    let is_the_same = after.cluster_id == before.cluster_id && after.topic_id == before.topic_id;
    ensure!(is_the_same, "the topic went from {before:?} to {after:?}");
    let status = namespace.await_ready(CLUSTER)?;
    ensure!(status["clusterId"] == before.cluster_id, "the status is {status}");
    orders.check(&history)?;
    orders.round_trip()
}

pub fn the_operator_writes_nothing_at_rest(namespace: &Namespace) -> Result<()> {
    let versions = || -> Result<BTreeMap<String, Value>> {
        let kinds = "klamm,statefulsets,services,configmaps,poddisruptionbudgets,pods,pvc,events";
        let objects = namespace.list(kinds)?.into_iter();
        Ok(objects.map(|(name, one)| (name, one["metadata"]["resourceVersion"].clone())).collect())
    };
    apply_examples(namespace)?.round_trip()?;
    let before = versions()?;

    // A new process remembers nothing, and must still find nothing to do.
    platform::kubectl(OPERATOR_NAMESPACE, "rollout restart deployment/klamm-operator").text()?;
    platform::kubectl(OPERATOR_NAMESPACE, "rollout status deployment/klamm-operator").text()?;
    sleep(OPERATOR_RECHECK);

    let mut written = versions()?;
    written.retain(|name, version| before.get(name) != Some(version));
    ensure!(written.is_empty(), "these were written: {:?}", written.keys());
    Ok(())
}
