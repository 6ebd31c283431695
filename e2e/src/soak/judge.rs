//! Tells the checker what the witnesses of one topic saw, and keeps track of who is making progress.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use klamm_checker::{History, Outcome, Place};

use super::event::Event;

/// Something that a client keeps doing, with the client's name and the partition.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Duty {
    Write(String, i32),
    CommitTransaction(String),
    Consume(String),
    CommitOffset(String),
    ReadGroupOffset(String),
    ReadLatestOffset(i32),
    Finish(String),
}

#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub writes: u64,
    pub committed_transactions: u64,
    pub aborted_transactions: u64,
    pub offset_commits: u64,
}

#[derive(Default)]
pub struct Judge {
    pub history: History<String>,
    pub counts: Counts,
    /// The number of events so far, which serves as the time.
    now: u64,
    /// When each duty was last done. A write counts as of its sending.
    done_at: BTreeMap<Duty, u64>,
    sent_at: BTreeMap<String, u64>,
    /// The checker's numbers for producers and transactions.
    numbers: BTreeMap<String, u64>,
    /// Commits that got no answer. One that arrives late rightly lowers the group's offset.
    stray_commits: BTreeSet<(String, Place)>,
    /// What each group read, by partition, without what it read again after a rebalance.
    readings: BTreeMap<String, BTreeMap<i32, Vec<(Place, String)>>>,
}

impl Judge {
    pub fn hear(&mut self, line: &str) -> Result<()> {
        self.now += 1;
        let event = Event::parse(line).with_context(|| format!("odd line: {line}"))?;
        self.judge(event).with_context(|| format!("at event {}, `{line}`", self.now))
    }

    pub fn now(&self) -> u64 {
        self.now
    }

    pub fn ensure_done_since(&self, time: u64, duties: &[Duty]) -> Result<()> {
        let is_due = |duty: &&Duty| self.done_at.get(duty).is_none_or(|at| *at <= time);
        let due: Vec<_> = duties.iter().filter(is_due).collect();
        ensure!(due.is_empty(), "still awaited: {due:?}");
        Ok(())
    }

    /// Judges what a client's group has read as one whole reading. It fails while that is behind.
    pub fn ensure_consumed_all(&mut self, client: &str) -> Result<()> {
        let reading = self.readings.get(client).into_iter().flat_map(BTreeMap::values);
        Ok(self.history.read_committed_topic(reading.flatten().cloned())?)
    }

    fn judge(&mut self, event: Event) -> Result<()> {
        match event {
            Event::Sent { value, producer, transaction: None } => {
                let producer = self.number(producer);
                self.history.sent(value.to_owned(), Some(producer));
                self.sent_at.insert(value.to_owned(), self.now);
            }
            Event::Sent { value, producer, transaction: Some(transaction) } => {
                let (producer, transaction) = (self.number(producer), self.number(transaction));
                self.history.sent_in(value.to_owned(), producer, transaction);
            }
            Event::Acknowledged { value, place } => {
                self.history.acknowledged(&value.to_owned(), place)?;
                self.counts.writes += 1;
                if let Some(sent_at) = self.sent_at.remove(value) {
                    self.done_at.insert(Duty::Write(client_of(value), place.partition), sent_at);
                }
            }
            Event::Transaction { name, outcome } => {
                let number = self.number(name);
                self.history.transaction(number, outcome)?;
                self.counts.aborted_transactions += u64::from(outcome == Outcome::Aborted);
                if outcome == Outcome::Committed {
                    self.counts.committed_transactions += 1;
                    self.done(Duty::CommitTransaction(client_of(name)));
                }
            }
            Event::Consumed { client, value, place } => {
                self.history.read_committed(&value.to_owned(), place)?;
                let partitions = self.readings.entry(client.to_owned()).or_default();
                let reading = partitions.entry(place.partition).or_default();
                if reading.last().is_none_or(|(last, _)| *last < place) {
                    reading.push((place, value.to_owned()));
                }
                self.done(Duty::Consume(client.to_owned()));
            }
            Event::Saving { client, place } => {
                self.stray_commits.insert((client.to_owned(), place));
            }
            Event::Saved { client, place, may_recur } => {
                if !may_recur {
                    self.stray_commits.remove(&(client.to_owned(), place));
                }
                self.history.group_offset(client, place)?;
                self.counts.offset_commits += 1;
                self.done(Duty::CommitOffset(client.to_owned()));
            }
            Event::GroupOffset { client, place } => {
                if !self.stray_commits.contains(&(client.to_owned(), place)) {
                    self.history.group_offset(client, place)?;
                }
                self.done(Duty::ReadGroupOffset(client.to_owned()));
            }
            Event::Latest(place) => {
                self.history.latest_offset(place)?;
                self.done(Duty::ReadLatestOffset(place.partition));
            }
            Event::Finished { client } => self.done(Duty::Finish(client.to_owned())),
        }
        Ok(())
    }

    fn done(&mut self, duty: Duty) {
        self.done_at.insert(duty, self.now);
    }

    fn number(&mut self, name: &str) -> u64 {
        let next = self.numbers.len() as u64;
        *self.numbers.entry(name.to_owned()).or_insert(next)
    }
}

/// The names of values and transactions begin with their client's.
fn client_of(name: &str) -> String {
    name.split('-').next().unwrap_or(name).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hearing(lines: &str) -> Result<Judge> {
        let mut judge = Judge::default();
        lines.split("; ").try_for_each(|line| judge.hear(line))?;
        Ok(judge)
    }

    #[test]
    fn only_a_transaction_that_asked_to_commit_may_be_consumed() {
        assert!(hearing("sent v p t; committing t; consumed go v 0 0; committed t").is_ok());
        assert!(hearing("sent v p t; consumed go v 0 0").is_err());
        assert!(hearing("sent v p t; aborted t; consumed go v 0 0").is_err());
    }

    #[test]
    fn an_offset_goes_down_only_to_a_commit_that_got_no_answer() {
        let after = |first: &str| {
            hearing(&format!("{first}; saving go 0 9; saved go 0 9; group-offset go 0 5"))
        };
        assert!(after("saving go 0 5").is_ok());
        assert!(after("saving go 0 5; saved-slowly go 0 5").is_ok());
        assert!(after("saving go 0 5; saved go 0 5").is_err());
        assert!(hearing("latest 0 9; latest 0 5").is_err());
    }

    #[test]
    fn a_group_may_read_a_record_again_but_not_skip_one() {
        let written = "sent a p; sent b p; acknowledged a 0 0; acknowledged b 0 1";
        let verdict = |read| hearing(&format!("{written}; {read}"))?.ensure_consumed_all("go");
        assert!(verdict("consumed go a 0 0; consumed go a 0 0; consumed go b 0 1").is_ok());
        assert!(verdict("consumed go a 0 0").is_err());
        assert!(verdict("consumed go b 0 1").is_err());
    }

    #[test]
    fn a_write_that_was_already_on_its_way_is_no_progress() {
        let judge = hearing("sent go-1 p; latest 0 0; acknowledged go-1 0 0").unwrap();
        let duties = [Duty::Write("go".into(), 0)];
        assert!(judge.ensure_done_since(0, &duties).is_ok());
        assert!(judge.ensure_done_since(2, &duties).is_err());
    }
}
