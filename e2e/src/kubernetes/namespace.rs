//! One scenario's Kubernetes objects.

use std::collections::BTreeMap;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;

use super::platform::{self, OPERATOR_NAMESPACE, Platform, script};
use crate::process::Run;
use crate::runner::Unavailable;
use crate::wait::{self, PATIENCE};

/// Leaves room for a whole roll, or for volumes that a cloud has to create.
const CONVERGENCE: Duration = Duration::from_secs(240);

pub struct Namespace {
    pub name: String,
}

/// Tells one run of a pod's process from the next.
#[derive(Debug, PartialEq)]
pub struct Incarnation {
    pub uid: String,
    pub restarts: u64,
}

impl Namespace {
    pub fn create(platform: &Platform, name: String) -> Result<Self> {
        platform.start()?;
        let namespace = Self { name };
        namespace.deploy().map(|()| namespace)
    }

    /// Deletes the namespace with all that is in it, and creates it again.
    pub fn recreate(&self) -> Result<()> {
        self.kubectl("delete namespace").arg(&self.name).text()?;
        self.deploy()
    }

    fn deploy(&self) -> Result<()> {
        script("deploy").args(["namespace", &self.name]).text().map(drop)
    }

    pub fn delete(self) -> Result<()> {
        script("deploy").args(["discard", &self.name]).text().map(drop)
    }

    pub fn kubectl(&self, words: &str) -> Command {
        platform::kubectl(&self.name, words)
    }

    pub fn get(&self, words: &str) -> Result<Value> {
        Ok(serde_json::from_str(&self.kubectl(&format!("get {words} --output json")).text()?)?)
    }

    /// The objects that `words` selects, by `Kind/name`.
    pub fn list(&self, words: &str) -> Result<BTreeMap<String, Value>> {
        let items: Vec<Value> = serde_json::from_value(self.get(words)?["items"].take())?;
        let key =
            |item: &Value| format!("{}/{}", text(&item["kind"]), text(&item["metadata"]["name"]));
        Ok(items.into_iter().map(|item| (key(&item), item)).collect())
    }

    pub fn apply(&self, manifest: &Value) -> Result<()> {
        self.kubectl("apply --filename -").feed(&manifest.to_string()).map(drop)
    }

    /// Merges `spec` into the object's. A null removes a key.
    pub fn edit(&self, object: &str, spec: Value) -> Result<()> {
        let patch = format!(r#"{{"spec": {spec}}}"#);
        self.kubectl("patch --type merge").args([object, "--patch", &patch]).text().map(drop)
    }

    /// Waits until the condition holds for the current spec. Returns the status and the message.
    fn await_condition(&self, object: &str, wanted: &str) -> Result<(Value, String)> {
        wait::until(&format!("{object} is {wanted}"), CONVERGENCE, || {
            let mut found = self.get(object)?;
            let status = found["status"].take();
            let is_current = status["observedGeneration"] == found["metadata"]["generation"];
            let message = holding(&status, wanted).filter(|_| is_current);
            let message = message.with_context(|| format!("its status is {status}"))?;
            Ok((status, message))
        })
    }

    /// Returns the status.
    pub fn await_ready(&self, object: &str) -> Result<Value> {
        Ok(self.await_condition(object, "Ready")?.0)
    }

    /// The message must mention each of `expected`.
    pub fn await_stalled(&self, object: &str, expected: &[&str]) -> Result<()> {
        let (status, message) = self.await_condition(object, "Stalled")?;
        ensure!(holding(&status, "Ready").is_none(), "{object} is Ready too: {status}");
        mentions(&message, expected)
    }

    /// The brokers' and controllers' pods by name. All of them must be Ready.
    pub fn ready_nodes(&self) -> Result<BTreeMap<String, Incarnation>> {
        let pods = self.list("pods --selector klamm.dev/cluster")?;
        let incarnation = |pod: Value| {
            let name = text(&pod["metadata"]["name"]);
            ensure!(holding(&pod["status"], "Ready").is_some(), "{name} is not Ready");
            let restarts = pod["status"]["containerStatuses"][0]["restartCount"].as_u64();
            let restarts = restarts.context("a Ready pod has no container")?;
            Ok((name, Incarnation { uid: text(&pod["metadata"]["uid"]), restarts }))
        };
        pods.into_values().map(incarnation).collect()
    }

    /// Runs `action`, which must restart no node that was there before it.
    pub fn without_restarts(&self, action: impl FnOnce() -> Result<()>) -> Result<()> {
        let before = self.ready_nodes()?;
        action()?;
        let after = self.ready_nodes()?;
        let is_unchanged = before.iter().all(|(name, pod)| after.get(name) == Some(pod));
        ensure!(is_unchanged, "the pods went from {before:?} to {after:?}");
        Ok(())
    }

    /// Sends SIGKILL to the pods' processes at once, and waits until they are back and Ready.
    pub fn kill(&self, pods: &[&str]) -> Result<()> {
        let reason = "processes are killed only in a Kubernetes that the tests started";
        ensure!(platform::driver()? != "context", Unavailable(reason.into()));
        let before = self.ready_nodes()?;
        script("cluster").args(["kill", &self.name]).args(pods).text()?;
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

    /// Adds what a person would look at first, since the namespace is about to go.
    pub fn with_diagnosis(&self, error: anyhow::Error) -> anyhow::Error {
        if error.is::<Unavailable>() {
            return error;
        }
        let logs = "logs --selector klamm.dev/cluster --prefix --tail 25";
        let views = [
            self.kubectl("get klamm,pods --output wide"),
            self.kubectl("events --types Warning"),
            self.kubectl(logs),
            self.kubectl(&format!("{logs} --previous --ignore-errors")),
            platform::kubectl(OPERATOR_NAMESPACE, "logs deployment/klamm-operator --tail 25"),
        ];
        let views = views.map(|mut view| view.text().unwrap_or_default());
        anyhow!("{error:?}\n\nIn the namespace {}:\n{}", self.name, views.join("\n"))
    }
}

pub fn mentions(message: &str, expected: &[&str]) -> Result<()> {
    let is_clear = expected.iter().all(|part| message.contains(part));
    ensure!(is_clear, "the message does not mention all of {expected:?}: {message}");
    Ok(())
}

/// The message of the condition, if it is true.
fn holding(status: &Value, wanted: &str) -> Option<String> {
    let mut conditions = status["conditions"].as_array()?.iter();
    let found = conditions.find(|one| one["type"] == wanted && one["status"] == "True")?;
    Some(text(&found["message"]))
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
