//! A namespace's brokers and controllers as pods: which run, which restart, and harming them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::namespace::{CONVERGENCE, Namespace, holding, text};
use super::platform::{self, script};
use super::watch::{Change, Watch};
use crate::process::Run;
use crate::wait::{self, PATIENCE};

const NODES: &str = "pods --selector klamm.dev/cluster=demo";

/// Tells one run of a pod's process from the next.
#[derive(Debug, PartialEq)]
pub struct Incarnation {
    pub uid: String,
    pub restarts: u64,
}

impl Incarnation {
    fn of(pod: &Value) -> Self {
        let restarts = pod["status"]["containerStatuses"][0]["restartCount"].as_u64();
        Self { uid: text(&pod["metadata"]["uid"]), restarts: restarts.unwrap_or(0) }
    }
}

pub fn broker_pod(id: i32) -> String {
    format!("demo-broker-{id}")
}

pub fn is_ready(pod: &Value) -> bool {
    holding(&pod["status"], "Ready").is_some() && pod["metadata"]["deletionTimestamp"].is_null()
}

/// What happens to the pods from some moment on, when all were Ready.
pub struct Disruptions {
    watch: Watch,
}

impl Disruptions {
    /// The pods that were deleted, in order. It fails if two were ever down at once.
    pub fn so_far(&mut self) -> Result<Vec<String>> {
        let (mut down, mut deleted, mut order) = (BTreeSet::new(), BTreeSet::new(), Vec::new());
        for change @ Change { object: pod, .. } in self.watch.changes()? {
            let name = text(&pod["metadata"]["name"]);
            let is_going = change.is_deletion() || !pod["metadata"]["deletionTimestamp"].is_null();
            if is_going && deleted.insert(Incarnation::of(pod).uid) {
                order.push(name.clone());
            }
            if is_going || !is_ready(pod) {
                down.insert(name)
            } else {
                down.remove(&name)
            };
            ensure!(down.len() < 2, "{down:?} were down at once, after {order:?} were deleted");
        }
        Ok(order)
    }

    /// Returns the first pod that is deleted.
    pub fn await_first(&mut self) -> Result<String> {
        wait::until("a pod is deleted", CONVERGENCE, || {
            self.so_far()?.into_iter().next().context("none was")
        })
    }
}

impl Namespace {
    /// The pods of the cluster `demo`, by name.
    pub fn pods(&self) -> Result<BTreeMap<String, Value>> {
        let pods = self.list(NODES)?.into_values();
        Ok(pods.map(|pod| (text(&pod["metadata"]["name"]), pod)).collect())
    }

    pub fn nodes(&self) -> Result<BTreeMap<String, Incarnation>> {
        Ok(self.pods()?.into_iter().map(|(name, pod)| (name, Incarnation::of(&pod))).collect())
    }

    /// All of them must be Ready.
    pub fn ready_nodes(&self) -> Result<BTreeMap<String, Incarnation>> {
        let incarnation = |(name, pod): (String, Value)| {
            ensure!(is_ready(&pod), "{name} is not Ready");
            Ok((name, Incarnation::of(&pod)))
        };
        self.pods()?.into_iter().map(incarnation).collect()
    }

    pub fn await_no_pods(&self) -> Result<()> {
        self.kubectl(&format!("wait --for=delete --timeout=3m {NODES}")).text().map(drop)
    }

    /// Runs `action`, which must restart no node that was there before it.
    pub fn without_restarts<T>(&self, action: impl FnOnce() -> Result<T>) -> Result<T> {
        let before = self.ready_nodes()?;
        let value = action()?;
        let after = self.ready_nodes()?;
        let is_unchanged = before.iter().all(|(name, pod)| after.get(name) == Some(pod));
        ensure!(is_unchanged, "the pods went from {before:?} to {after:?}");
        Ok(value)
    }

    /// Runs `action`, which must never have two pods down. Returns those that it deleted, in order.
    pub fn one_at_a_time(
        &self,
        action: impl FnOnce(&mut Disruptions) -> Result<()>,
    ) -> Result<Vec<String>> {
        let count = self.ready_nodes()?.len();
        let mut disruptions = Disruptions { watch: self.watch(NODES)? };
        wait::until("the pods are watched", PATIENCE, || {
            ensure!(disruptions.watch.changes()?.len() >= count, "some are not listed yet");
            Ok(())
        })?;
        let outcome = action(&mut disruptions);
        let order = disruptions.so_far()?;
        outcome.map(|()| order)
    }

    /// Runs `action`, which must restart each pod exactly once, one at a time. Returns their order.
    pub fn rolled_once(
        &self,
        action: impl FnOnce(&mut Disruptions) -> Result<()>,
    ) -> Result<Vec<String>> {
        let order = self.one_at_a_time(action)?;
        let after = self.ready_nodes()?;
        let is_once = order.len() == after.len() && after.keys().all(|name| order.contains(name));
        ensure!(is_once, "the pods were restarted as {order:?}");
        ensure!(after.values().all(|pod| pod.restarts == 0), "a pod crashed: {after:?}");
        Ok(order)
    }

    /// Sends SIGKILL to the pods' processes at once.
    pub fn strike(&self, pods: &[&str]) -> Result<()> {
        platform::need_own_nodes()?;
        script("cluster").args(["kill", &self.name]).args(pods).text().map(drop)
    }

    /// Strikes the pods, and waits until they are back and Ready.
    pub fn kill(&self, pods: &[&str]) -> Result<()> {
        let before = self.ready_nodes()?;
        self.strike(pods)?;
        wait::until("the killed pods are back", PATIENCE, || {
            let after = self.ready_nodes()?;
            for (name, pod) in &before {
                let restarts = pod.restarts + u64::from(pods.contains(&name.as_str()));
                let expected = Incarnation { uid: pod.uid.clone(), restarts };
                ensure!(after.get(name) == Some(&expected), "the pods are {after:?}");
            }
            Ok(())
        })
    }

    /// Where this machine finds the files of a pod's claim. It takes the local cluster.
    pub fn volume(&self, pod: &str) -> Result<PathBuf> {
        platform::fault("volume", &[&self.name, &format!("data-{pod}")]).map(PathBuf::from)
    }
}
