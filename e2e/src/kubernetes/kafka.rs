//! The cluster of `examples/`, as a client in a pod sees it through the bootstrap Service.

use std::collections::BTreeMap;
use std::ffi::OsString;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::namespace::Namespace;
use crate::clients::Target;
use crate::clients::franz::Franz;
use crate::history::{History, Writer};
use crate::process::Run;
use crate::wait::{self, PATIENCE};

pub const CLUSTER: &str = "kafkacluster/demo";
pub const BROKER_CONFIG: &str = "kafkabrokerconfig/standard";
pub const ORDERS: &str = "kafkatopic/orders";

pub struct Topic {
    franz: Franz,
    target: Target,
}

#[derive(Debug, Default)]
pub struct Description {
    pub cluster_id: String,
    pub topic_id: String,
    pub partitions: Vec<Partition>,
    pub configs: BTreeMap<String, String>,
}

#[derive(Debug)]
pub struct Partition {
    pub leader: i32,
    pub replicas: Vec<i32>,
    pub isr: Vec<i32>,
}

/// Applies `examples/`, and returns its topic once everything is Ready.
pub fn apply_examples(namespace: &Namespace) -> Result<Topic> {
    namespace.kubectl("apply --filename examples/").text()?;
    for object in [BROKER_CONFIG, CLUSTER, ORDERS] {
        namespace.await_ready(object)?;
    }
    Ok(Topic::named(namespace, "orders"))
}

pub fn manifest(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "klamm.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// A KafkaTopic in the cluster `demo`.
pub fn topic_manifest(name: &str, mut spec: Value) -> Value {
    spec["clusterRef"] = json!({"name": "demo"});
    manifest("KafkaTopic", name, spec)
}

/// Applies a KafkaTopic, and returns the topic once it is Ready.
pub fn create_topic(namespace: &Namespace, name: &str, spec: Value) -> Result<Topic> {
    namespace.apply(&topic_manifest(name, spec))?;
    namespace.await_ready(&format!("kafkatopic/{name}"))?;
    Ok(Topic::named(namespace, name))
}

impl Topic {
    fn named(namespace: &Namespace, name: &str) -> Self {
        let exec = namespace.kubectl("exec --stdin client -- /franz");
        let launcher = std::iter::once(exec.get_program()).chain(exec.get_args());
        Self {
            franz: Franz::behind(launcher.map(OsString::from)),
            target: Target { brokers: "demo-bootstrap:9092".into(), topic: name.into() },
        }
    }

    pub fn round_trip(&self) -> Result<()> {
        self.franz.round_trip(&self.target).map(drop)
    }

    /// Waits until `check` accepts the topic, since the broker that answers may lag a moment.
    pub fn await_description(
        &self,
        what: &str,
        check: impl Fn(&Description) -> bool,
    ) -> Result<Description> {
        wait::until(what, PATIENCE, || {
            let found = Description::parse(&self.franz.command("describe", &self.target).text()?)?;
            ensure!(check(&found), "the topic is {found:?}");
            Ok(found)
        })
    }

    pub fn await_in_sync(&self) -> Result<Description> {
        self.await_description("every replica is in sync", |topic| {
            topic
                .partitions
                .iter()
                .all(|one| one.leader >= 0 && one.isr.len() == one.replicas.len())
        })
    }

    /// Runs `action` under a numbered `acks=all` producer, and checks that no record was lost or
    /// repeated. The topic must be empty.
    pub fn under_load(&self, action: impl FnOnce() -> Result<()>) -> Result<History> {
        let partitions = self.await_in_sync()?.partitions.len().try_into()?;
        let mut writer = Writer::start(&self.franz, &self.target, partitions)?;
        writer.await_progress()?;
        action()?;
        writer.await_progress()?;
        let history = writer.finish()?;
        self.await_in_sync()?;
        self.check(&history)?;
        Ok(history)
    }

    pub fn check(&self, history: &History) -> Result<()> {
        history.check("a reader in a pod", &self.franz.dump(&self.target)?)
    }
}

impl Description {
    pub fn has_config(&self, key: &str, value: &str) -> bool {
        self.configs.get(key).is_some_and(|found| found == value)
    }

    /// Reads the output of `franz describe`.
    fn parse(output: &str) -> Result<Self> {
        let mut description = Self::default();
        for line in output.lines() {
            description.read(line).with_context(|| format!("odd line: {line}"))?;
        }
        Ok(description)
    }

    fn read(&mut self, line: &str) -> Option<()> {
        let ids = |list: &str| -> Option<Vec<i32>> {
            list.split_terminator(',').map(|id| id.parse().ok()).collect()
        };
        match line.split_once(' ')? {
            ("cluster", id) => self.cluster_id = id.into(),
            ("topic", id) => self.topic_id = id.into(),
            ("config", config) => {
                let (key, value) = config.split_once('=')?;
                self.configs.insert(key.into(), value.into());
            }
            ("partition", fields) => {
                let [_, leader, replicas, isr] = fields.split(' ').collect::<Vec<_>>()[..] else {
                    return None;
                };
                let leader = leader.parse().ok()?;
                self.partitions.push(Partition {
                    leader,
                    replicas: ids(replicas)?,
                    isr: ids(isr)?,
                });
            }
            _ => return None,
        }
        Some(())
    }
}
