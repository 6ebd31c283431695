//! The topic controller on real Apache Kafka, which runs beside the local cluster's control plane.

use std::fs;

use anyhow::{Result, ensure};
use serde_json::json;

use super::kafka::{CLUSTER, ORDERS, Topic, create_topic, manifest, topic_manifest};
use super::namespace::Namespace;
use super::platform::{self, script};
use crate::clients::kafka::{classpath, newest_jdk};
use crate::cluster::Server;
use crate::paths;
use crate::process::{Process, Run};

/// The control plane's address in the local cluster's private network, which pods can reach.
const HOST: &str = "10.240.0.1";
const PORT: u16 = 19092;

fn start_kafka(folder: &std::path::Path) -> Result<Process> {
    let (properties, data) = (folder.join("server.properties"), folder.join("data"));
    let quorum = format!("{HOST}:{}", PORT + 1);
    let lines = [
        "process.roles=broker,controller\nnode.id=1\ncontroller.listener.names=CONTROLLER".into(),
        format!("listeners=PLAINTEXT://{HOST}:{PORT},CONTROLLER://{quorum}"),
        format!("controller.quorum.voters=1@{quorum}\nlog.dirs={}", data.display()),
        "offsets.topic.replication.factor=1\nauto.create.topics.enable=false\n".into(),
    ];
    fs::write(&properties, lines.join("\n"))?;
    classpath()?;
    let mut server = script("cluster");
    server.envs(newest_jdk().map(|home| ("JAVA_HOME", home)));
    server.args(["run", "e2e/kafka/kafka", "server"]).arg(properties);
    Server::spawn(&mut server, &paths::built().join("external-kafka.log"))
}

pub fn topics_are_managed_on_apache_kafka(namespace: &Namespace) -> Result<()> {
    platform::need_local("reach a Kafka on this machine")?;
    let brokers = format!("{HOST}:{PORT}");
    let on_kafka = |name| Topic::named(namespace, name).at(&brokers);
    namespace.apply(&manifest(
        "KafkaCluster",
        "demo",
        json!({"external": {"bootstrapServers": brokers}}),
    ))?;
    let config = json!({"retention.ms": 86_400_000, "min.cleanable.dirty.ratio": 0.0001});
    namespace.apply(&topic_manifest("orders", json!({"partitions": 2, "config": config})))?;
    namespace.await_reason(CLUSTER, "Unreachable")?;
    namespace.await_reason(ORDERS, "ClusterUnavailable")?;

    let folder = tempfile::tempdir()?;
    let _kafka = start_kafka(folder.path())?;
    let status = namespace.await_ready(CLUSTER)?;
    namespace.await_ready(ORDERS)?;
    let orders = on_kafka("orders");
    let described = orders.await_description("it is as its spec says", |topic| {
        topic.partitions.len() == 2 && topic.has_config("retention.ms", "86400000")
    })?;
    ensure!(status["clusterId"] == described.cluster_id, "the status is {status}");
    let children = namespace.list("statefulsets,services,pvc")?;
    ensure!(children.is_empty(), "the operator made {:?}", children.keys());

    let history = orders.under_load(|| {
        namespace.edit(ORDERS, json!({"partitions": 3, "config": {"retention.ms": null}}))?;
        namespace.await_ready(ORDERS)?;
        orders.await_description("it follows its spec", |topic| {
            topic.partitions.len() == 3 && topic.has_config("retention.ms", "604800000")
        })?;
        namespace.edit(ORDERS, json!({"replicas": 2}))?;
        namespace.await_stalled(ORDERS, &["never moved", "kafka-reassign-partitions"])
    })?;
    history.ensure_all_acknowledged()?;

    // One topic that Kafka refuses does not hold up those that come with it.
    let bad = topic_manifest("bad", json!({"config": {"no.such.key": 1}}));
    let pinned = topic_manifest("pinned", json!({"assignments": [[1], [1]]}));
    namespace.apply(&json!({"apiVersion": "v1", "kind": "List", "items": [bad, pinned]}))?;
    namespace.await_stalled("kafkatopic/bad", &["no.such.key"])?;
    namespace.await_ready("kafkatopic/pinned")?;

    let legacy = on_kafka("legacy");
    legacy.by_hand("-create=2")?;
    let id = legacy.await_id()?;
    create_topic(namespace, "legacy", json!({"deletionPolicy": "Delete"}))?;
    legacy.ensure_id(&id)?;
    namespace.kubectl("delete kafkatopics --all").text()?;
    legacy.await_absence()?;
    orders.check(&history)
}
