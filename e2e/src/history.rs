//! A numbered `acks=all` producer, and the judgement of what became of its writes.

use std::collections::BTreeMap;
use std::fs;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use klamm_checker::Place;
use tempfile::NamedTempFile;

use crate::clients::Target;
use crate::clients::franz::{Franz, Stored};
use crate::process::{Process, tail};
use crate::wait::{self, PATIENCE};

/// How many new acknowledgements on each partition count as progress. Far more than a client has
/// in flight, so that they cannot all date from before a fault.
const PROGRESS: usize = 50;

/// `franz numbered`, writing in the background.
pub struct Writer {
    process: Process,
    outcomes: NamedTempFile,
    complaints: NamedTempFile,
    partitions: i32,
}

impl Writer {
    pub fn start(franz: &Franz, target: &Target, partitions: i32) -> Result<Self> {
        Self::spawn(franz.command("numbered", target), partitions)
    }

    /// `command` is `franz numbered`, with any further flags.
    pub fn spawn(mut command: Command, partitions: i32) -> Result<Self> {
        let (outcomes, complaints) = (NamedTempFile::new()?, NamedTempFile::new()?);
        // Unlike a signal, the end of input also reaches a program behind `kubectl exec`.
        command.arg("-until-eof").stdin(Stdio::piped());
        let process =
            Process::spawn(command.stdout(outcomes.reopen()?).stderr(complaints.reopen()?))?;
        Ok(Self { process, outcomes, complaints, partitions })
    }

    /// Waits until every partition has acknowledged further writes.
    pub fn await_progress(&mut self) -> Result<()> {
        let before = self.history()?.acknowledged_by_partition();
        let progress = wait::until("every partition acknowledges writes", PATIENCE, || {
            self.process.ensure_running()?;
            let now = self.history()?.acknowledged_by_partition();
            let count = |counts: &BTreeMap<_, _>, index| counts.get(&index).copied().unwrap_or(0);
            let has_moved = |index| count(&now, index) >= count(&before, index) + PROGRESS;
            ensure!(
                (0..self.partitions).all(has_moved),
                "the counts went from {before:?} to {now:?}"
            );
            Ok(())
        });
        progress.with_context(|| self.last_words())
    }

    /// Stops writing, and waits for the outcome of every write.
    pub fn finish(mut self) -> Result<History> {
        drop(self.process.child.stdin.take());
        let status = self.process.wait(PATIENCE).with_context(|| self.last_words())?;
        ensure!(status.success(), "the producer ended with {status}; {}", self.last_words());
        self.history()
    }

    fn history(&self) -> Result<History> {
        let text = fs::read_to_string(&self.outcomes)?;
        // The last line may be half written.
        History::parse(text.rsplit_once('\n').unwrap_or_default().0)
    }

    fn last_words(&self) -> String {
        let last = |file| tail(&fs::read_to_string(file).unwrap_or_default(), 10);
        format!("the producer last said:\n{}\n{}", last(&self.outcomes), last(&self.complaints))
    }
}

/// The outcome of each write, by its number: its place, or why its fate is unknown.
pub struct History(BTreeMap<u64, Result<Place, String>>);

impl History {
    /// Reads the output of `franz numbered`.
    fn parse(output: &str) -> Result<Self> {
        let parse = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
            ["acknowledged", number, partition, offset] => {
                let place =
                    Place { partition: partition.parse().ok()?, offset: offset.parse().ok()? };
                Some((number.parse().ok()?, Ok(place)))
            }
            ["unknown", number, ref reason @ ..] => {
                Some((number.parse().ok()?, Err(reason.join(" "))))
            }
            _ => None,
        };
        let outcomes =
            output.lines().map(|line| parse(line).with_context(|| format!("odd line: {line}")));
        outcomes.collect::<Result<_>>().map(Self)
    }

    fn acknowledged_by_partition(&self) -> BTreeMap<i32, usize> {
        let mut counts = BTreeMap::new();
        for place in self.0.values().flatten() {
            *counts.entry(place.partition).or_default() += 1;
        }
        counts
    }

    /// Judges one reading of the whole topic, made after the last write.
    pub fn check(&self, reader: &str, records: &[Stored]) -> Result<()> {
        const PRODUCER: u64 = 0;
        let mut checker = klamm_checker::History::default();
        for (number, outcome) in &self.0 {
            checker.sent(number.to_string(), Some(PRODUCER));
            if let Ok(place) = outcome {
                checker.acknowledged(&number.to_string(), *place)?;
            }
        }
        let records = records.iter().cloned().map(Stored::into_placed);
        checker.read_topic(records).with_context(|| format!("in what {reader} read"))
    }

    /// The producer retries until it has an answer, so no passing fault should reach its caller.
    pub fn ensure_all_acknowledged(&self) -> Result<()> {
        let unknown: Vec<_> = self.0.iter().filter(|(_, outcome)| outcome.is_err()).collect();
        ensure!(unknown.is_empty(), "{} writes failed, first {:?}", unknown.len(), unknown[0]);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn log(values: &[&str]) -> Vec<Stored> {
        let stored = |(offset, value): (i64, &&str)| Stored {
            partition: 2,
            offset,
            codec: "none".into(),
            value: (*value).into(),
        };
        (0..).zip(values).map(stored).collect()
    }

    #[test]
    fn the_producers_output_reaches_the_checker() {
        let history = History::parse("unknown 10 timed out\nacknowledged 9 2 0").unwrap();
        assert!(history.check("a test", &log(&["9"])).is_ok());
        assert!(history.check("a test", &log(&["9", "10"])).is_ok());
        assert!(history.check("a test", &log(&[])).is_err());
        assert!(history.check("a test", &log(&["9", "9"])).is_err());
        assert!(history.ensure_all_acknowledged().unwrap_err().to_string().contains("timed out"));
    }
}
