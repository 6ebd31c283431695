//! What somebody with Kafka's tools does to a topic, and the events that the operator answers with.

use anyhow::{Context, Result, ensure};

use super::kafka::Topic;
use super::namespace::{CONVERGENCE, Namespace, mentions, text};
use crate::process::Run;
use crate::wait::{self, PATIENCE};

impl Topic {
    /// `flag` is `-create=PARTITIONS`, `-set=KEY=VALUE` or `-delete`.
    pub fn by_hand(&self, flag: &str) -> Result<()> {
        self.franz.command("by-hand", &self.target).arg(flag).text().map(drop)
    }

    fn id(&self) -> Result<Option<String>> {
        let answer = self.franz.command("by-hand", &self.target).text()?;
        Ok(Some(answer.trim().to_owned()).filter(|id| id != "absent"))
    }

    pub fn await_id(&self) -> Result<String> {
        wait::until("the topic exists", PATIENCE, || self.id()?.context("it is absent"))
    }

    pub fn ensure_id(&self, expected: &str) -> Result<()> {
        let id = self.await_id()?;
        ensure!(id == expected, "{} was {expected}, and is now {id}", self.target.topic);
        Ok(())
    }

    pub fn await_absence(&self) -> Result<()> {
        wait::until("the topic is absent", PATIENCE, || {
            ensure!(self.id()?.is_none(), "{} exists", self.target.topic);
            Ok(())
        })
    }
}

impl Namespace {
    /// Waits for an event about the object `name`, whose note mentions each of `expected`.
    pub fn await_event(&self, name: &str, reason: &str, expected: &[&str]) -> Result<()> {
        let selector =
            format!("events --field-selector involvedObject.name={name},reason={reason}");
        let mut watch = self.watch(&selector)?;
        wait::until(&format!("{name} has the event {reason}"), CONVERGENCE, || {
            let notes = watch.changes()?.iter().map(|change| text(&change.object["message"]));
            mentions(&Vec::from_iter(notes).join("\n"), expected)
        })
    }
}
