//! Which writes stand or fall together, and what is known of each transaction's end.

use std::collections::BTreeMap;

use crate::history::Verdict;
use crate::{Place, Violation};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// A commit is about to be asked for, or was and got no clear answer.
    Unknown,
    Committed,
    Aborted,
}

#[derive(Clone, Debug)]
pub(crate) struct Transactions<V> {
    members: BTreeMap<V, u64>,
    /// An open transaction has none.
    outcomes: BTreeMap<u64, Outcome>,
}

impl<V> Default for Transactions<V> {
    fn default() -> Self {
        Self { members: BTreeMap::new(), outcomes: BTreeMap::new() }
    }
}

impl<V: Clone + Ord> Transactions<V> {
    pub fn add(&mut self, transaction: u64, value: V) {
        self.members.insert(value, transaction);
    }

    pub fn holds(&self, value: &V) -> bool {
        self.members.contains_key(value)
    }

    pub fn learn(&mut self, transaction: u64, outcome: Outcome) -> Verdict<V> {
        let known = self.outcomes.entry(transaction).or_insert(outcome);
        if *known == Outcome::Unknown {
            *known = outcome;
        }
        if outcome != Outcome::Unknown && outcome != *known {
            return Err(Violation::Undecided { transaction });
        }
        Ok(())
    }

    /// A record that `read_committed` shows proves that its transaction committed.
    pub fn show(&mut self, value: &V, place: Place) -> Verdict<V> {
        let Some(&transaction) = self.members.get(value) else { return Ok(()) };
        match self.outcomes.get(&transaction) {
            None | Some(Outcome::Aborted) => {
                Err(Violation::Uncommitted { value: value.clone(), place })
            }
            Some(_) => self.learn(transaction, Outcome::Committed),
        }
    }

    pub fn check_whole(&self, is_shown: impl Fn(&V) -> bool) -> Verdict<V> {
        for (value, &transaction) in &self.members {
            if self.outcomes.get(&transaction) == Some(&Outcome::Committed) && !is_shown(value) {
                return Err(Violation::Torn { transaction, missing: value.clone() });
            }
        }
        Ok(())
    }
}
