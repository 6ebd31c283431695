//! Which topics a group's subscriptions come to.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use klamm_config::GroupConfig;
use klamm_protocol::TopicId;

use super::NAME_BYTES;
use super::member::Subscription;
use super::roster::Roster;
use crate::Pattern;
use crate::{Record, Step};

/// What the cluster's metadata says: its topics, and the settings in force for each group.
pub trait Topics {
    /// Changes whenever a topic is created, grown or deleted.
    fn version(&self) -> u64;
    fn names(&self) -> Box<dyn Iterator<Item = &str> + '_>;
    fn shape(&self, name: &str) -> Option<TopicShape>;
    fn name(&self, id: TopicId) -> Option<&str>;
    fn group_settings(&self, group_id: &str) -> GroupConfig;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TopicShape {
    pub id: TopicId,
    pub partition_count: usize,
}

#[derive(Debug, Default)]
pub(super) struct Survey {
    /// The version of the topics that it was made from.
    version: Option<u64>,
    /// The topics that each pattern matches.
    pub matches: BTreeMap<String, BTreeSet<String>>,
    /// The subscribed topics that exist.
    shapes: BTreeMap<String, TopicShape>,
    memory_bytes: usize,
}

impl Survey {
    pub fn is_current(&self, topics: &dyn Topics) -> bool {
        self.version == Some(topics.version())
    }

    /// Catches up with both the members and the topics. Returns whether any matches changed.
    pub fn refresh(
        &mut self,
        step: &mut Step,
        group_id: &str,
        roster: &Roster,
        topics: &dyn Topics,
    ) -> bool {
        let mut has_changed = false;
        for pattern in roster.patterns() {
            if self.is_current(topics) && self.matches.contains_key(pattern) {
                continue;
            }
            let Ok(compiled) = Pattern::compile(pattern) else { continue };
            let names = topics.names().filter(|name| compiled.matches(name));
            let names: BTreeSet<String> = names.map(str::to_owned).collect();
            if self.matches.get(pattern) != Some(&names) {
                let value = (&names, topics.version(), step.now.wall_ms);
                step.records.push(Record::matches(group_id, pattern, Some(value)));
                self.matches.insert(pattern.clone(), names);
                has_changed = true;
            }
        }
        self.version = Some(topics.version());
        self.reshape(step, group_id, roster, |name| topics.shape(name));
        has_changed
    }

    /// Drops what only departed members subscribed to.
    pub fn prune(&mut self, step: &mut Step, group_id: &str, roster: &Roster) {
        let known = std::mem::take(&mut self.shapes);
        self.reshape(step, group_id, roster, |name| known.get(name).copied());
    }

    fn reshape(
        &mut self,
        step: &mut Step,
        group_id: &str,
        roster: &Roster,
        shape_of: impl Fn(&str) -> Option<TopicShape>,
    ) {
        self.matches.retain(|pattern, _| {
            let is_used = roster.has_pattern(pattern);
            if !is_used {
                step.records.push(Record::matches(group_id, pattern, None));
            }
            is_used
        });
        let shapes =
            self.subscribed(roster).filter_map(|name| Some((name.clone(), shape_of(name)?)));
        self.shapes = shapes.collect();
        let names = self.shapes.keys().chain(self.matches.values().flatten());
        self.memory_bytes = names.map(|name| NAME_BYTES + name.len()).sum();
    }

    /// Every topic that a member subscribes to, some more than once.
    pub fn subscribed<'a>(&'a self, roster: &'a Roster) -> impl Iterator<Item = &'a String> {
        roster.names().chain(roster.patterns().filter_map(|it| self.matches.get(it)).flatten())
    }

    /// No fewer than `topics_of` gives, without listing them.
    pub fn most_topics_of(&self, subscription: &Subscription) -> usize {
        subscription.names.len() + self.matches.get(&subscription.pattern).map_or(0, BTreeSet::len)
    }

    /// The existing topics in one subscription, each once and in order.
    pub fn topics_of(&self, subscription: &Subscription) -> Vec<TopicShape> {
        let matched = self.matches.get(&subscription.pattern).into_iter().flatten();
        let names = subscription.names.iter().chain(matched);
        let mut topics: Vec<_> = names.filter_map(|name| self.shapes.get(name).copied()).collect();
        topics.sort_unstable();
        topics.dedup();
        topics
    }

    pub fn partition_count(&self) -> usize {
        self.shapes.values().map(|shape| shape.partition_count).sum()
    }

    /// Stored, so that a new coordinator can tell whether topics changed since the last epoch. If
    /// another build hashes differently, a group goes through one epoch in which nothing moves.
    pub fn fingerprint(&self) -> i64 {
        let mut hasher = DefaultHasher::new();
        self.shapes.hash(&mut hasher);
        if self.shapes.is_empty() { 0 } else { hasher.finish() as i64 }
    }

    pub fn memory_bytes(&self) -> usize {
        self.memory_bytes
    }
}
