//! One scenario's Kubernetes objects.

use std::collections::BTreeMap;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;

use super::platform::{self, OPERATOR_NAMESPACE, script};
use super::watch::Watch;
use crate::process::{Run, tail};
use crate::runner::Unavailable;
use crate::wait;

/// Leaves room for a whole roll, or for volumes that a cloud has to create.
pub const CONVERGENCE: Duration = Duration::from_secs(240);

/// Longer than the operator waits between two looks at work in progress.
const STILLNESS: Duration = Duration::from_secs(6);

pub struct Namespace {
    pub name: String,
}

impl Namespace {
    pub fn create(name: String) -> Result<Self> {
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

    /// Sets one of the `klamm.dev/` annotations of the cluster `demo`.
    pub fn request(&self, name: &str, value: &str) -> Result<()> {
        let mut annotate = self.kubectl("annotate --overwrite kafkacluster/demo");
        annotate.arg(format!("klamm.dev/{name}={value}")).text().map(drop)
    }

    pub fn await_taken_up(&self, name: &str, value: &str) -> Result<()> {
        let is_taken_up = |cluster: &Value| cluster["status"]["requests"][name] == value;
        self.await_that("kafkacluster/demo", &format!("has done the {name}"), is_taken_up).map(drop)
    }

    /// `words` selects objects of one kind.
    pub fn watch(&self, words: &str) -> Result<Watch> {
        Watch::start(self.kubectl(&format!("get {words}")))
    }

    /// Waits until `kind/name` exists and `check` accepts it, if only for a moment, and returns it.
    pub fn await_that(
        &self,
        object: &str,
        what: &str,
        check: impl Fn(&Value) -> bool,
    ) -> Result<Value> {
        let mut watch = self.watch(&object.replacen('/', " --field-selector metadata.name=", 1))?;
        wait::until(&format!("{object} {what}"), CONVERGENCE, || {
            let states = watch.changes()?.iter().map(|change| &change.object);
            let last = states.clone().next_back().context("it does not exist")?;
            let found = states.rev().find(|state| check(state)).cloned();
            found.with_context(|| format!("its status is {}", last["status"]))
        })
    }

    /// Waits until `check` accepts a status that is about the current spec, and returns it.
    fn await_status(
        &self,
        object: &str,
        what: &str,
        check: impl Fn(&Value) -> bool,
    ) -> Result<Value> {
        let mut found = self.await_that(object, what, |found| {
            let status = &found["status"];
            status["observedGeneration"] == found["metadata"]["generation"] && check(status)
        })?;
        Ok(found["status"].take())
    }

    /// Waits until the condition holds. Returns the status and the message.
    pub fn await_condition(&self, object: &str, wanted: &str) -> Result<(Value, String)> {
        let holds = |status: &Value| holding(status, wanted).is_some();
        let status = self.await_status(object, &format!("is {wanted}"), holds)?;
        let message = holding(&status, wanted).unwrap_or_default();
        Ok((status, message))
    }

    /// Waits until the `Ready` condition, true or not, gives this reason. Returns the status.
    pub fn await_reason(&self, object: &str, reason: &str) -> Result<Value> {
        let gives_it = |status: &Value| condition(status, "Ready")["reason"] == reason;
        self.await_status(object, &format!("gives the reason {reason}"), gives_it)
    }

    /// Waits until it is not Ready, with a message that mentions each of `expected`, and returns that.
    pub fn await_blocker(&self, object: &str, expected: &[&str]) -> Result<String> {
        let message = |status: &Value| text(&condition(status, "Ready")["message"]);
        let status =
            self.await_status(object, &format!("is held up by {expected:?}"), |status| {
                holding(status, "Ready").is_none() && mentions(&message(status), expected).is_ok()
            })?;
        Ok(message(&status))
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

    /// Adds what a person would look at first, since the namespace is about to go.
    pub fn with_diagnosis(&self, error: anyhow::Error) -> anyhow::Error {
        if error.is::<Unavailable>() {
            return error;
        }
        let logs = "logs --selector klamm.dev/cluster --prefix --tail 15";
        let views = [
            self.kubectl("get klamm,pods --output wide"),
            self.kubectl("events --types Warning"),
            self.kubectl(logs),
            self.kubectl(&format!("{logs} --previous --ignore-errors")),
            platform::kubectl(OPERATOR_NAMESPACE, "logs deployment/klamm-operator --tail 2000"),
        ];
        let mut views = views.map(|mut view| view.text().unwrap_or_default());
        // The operator also serves the scenarios that run beside this one.
        let [.., operator] = &mut views;
        let ours = operator.lines().filter(|line| line.contains(&self.name));
        *operator = tail(&ours.collect::<Vec<_>>().join("\n"), 25);
        anyhow!("{error:?}\n\nIn the namespace {}:\n{}", self.name, views.join("\n"))
    }
}

/// For what must not happen: `check` has to go on succeeding for a while.
pub fn hold(what: &str, check: impl FnMut() -> Result<()>) -> Result<()> {
    hold_for(what, STILLNESS, check)
}

pub fn hold_for(what: &str, time: Duration, mut check: impl FnMut() -> Result<()>) -> Result<()> {
    let start = Instant::now();
    while start.elapsed() < time {
        sleep(STILLNESS / 3);
        check().with_context(|| format!("it is not so that {what}"))?;
    }
    Ok(())
}

pub fn mentions(message: &str, expected: &[&str]) -> Result<()> {
    let is_clear = expected.iter().all(|part| message.contains(part));
    ensure!(is_clear, "the message does not mention all of {expected:?}: {message}");
    Ok(())
}

fn condition<'a>(status: &'a Value, wanted: &str) -> &'a Value {
    let mut conditions = status["conditions"].as_array().into_iter().flatten();
    conditions.find(|one| one["type"] == wanted).unwrap_or(&Value::Null)
}

/// The message of the condition, if it is true.
pub fn holding(status: &Value, wanted: &str) -> Option<String> {
    let found = condition(status, wanted);
    (found["status"] == "True").then(|| text(&found["message"]))
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
