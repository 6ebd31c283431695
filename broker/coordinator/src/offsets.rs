//! One group's committed offsets.

use std::collections::BTreeMap;

use klamm_protocol::{StrBytes, TopicId};

/// About what an offset costs in memory, besides its text.
const ENTRY_BYTES: usize = 160;
/// About what a topic's map costs, however few partitions it has.
const TOPIC_BYTES: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Committed {
    pub offset: i64,
    /// -1 when the client gave none.
    pub leader_epoch: i32,
    pub metadata: StrBytes,
    pub committed_at_ms: i64,
    /// Set by old clients, in place of `offsets.retention.minutes`.
    pub expires_at_ms: Option<i64>,
    /// Nil when the record that this was loaded from could not hold it.
    pub topic_id: TopicId,
}

impl Committed {
    /// Whether this is an offset in that topic, and not in an earlier one of the same name.
    pub fn belongs_to(&self, topic_id: TopicId) -> bool {
        self.topic_id == topic_id || self.topic_id.is_nil()
    }
}

/// An offset that a client asks to commit, in a partition that exists.
#[derive(Clone, Debug)]
pub struct Commit<'a> {
    pub topic: &'a str,
    pub topic_id: TopicId,
    pub partition: i32,
    pub offset: i64,
    pub leader_epoch: i32,
    pub metadata: &'a str,
    pub retention_ms: Option<i64>,
}

#[derive(Debug, Default)]
pub struct Offsets {
    topics: BTreeMap<String, BTreeMap<i32, Committed>>,
    memory_bytes: usize,
}

impl Offsets {
    pub fn get(&self, topic: &str, partition: i32) -> Option<&Committed> {
        self.topics.get(topic)?.get(&partition)
    }

    /// Each topic's offsets, by partition.
    pub fn topics(&self) -> impl Iterator<Item = (&str, &BTreeMap<i32, Committed>)> {
        self.topics.iter().map(|(topic, partitions)| (topic.as_str(), partitions))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.topics.is_empty()
    }

    pub(crate) fn memory_bytes(&self) -> usize {
        self.memory_bytes
    }

    /// At most how much more memory the offsets would take with this commit.
    pub(crate) fn growth_bytes(&self, commit: &Commit) -> usize {
        match self.get(commit.topic, commit.partition) {
            Some(old) => commit.metadata.len().saturating_sub(old.metadata.len()),
            None => TOPIC_BYTES + ENTRY_BYTES + commit.metadata.len(),
        }
    }

    pub(crate) fn insert(&mut self, topic: &str, partition: i32, committed: Committed) {
        self.memory_bytes += ENTRY_BYTES + committed.metadata.len();
        let Some(partitions) = self.topics.get_mut(topic) else {
            self.memory_bytes += TOPIC_BYTES;
            self.topics.insert(topic.to_owned(), [(partition, committed)].into());
            return;
        };
        if let Some(old) = partitions.insert(partition, committed) {
            self.memory_bytes -= ENTRY_BYTES + old.metadata.len();
        }
    }

    pub(crate) fn remove(&mut self, topic: &str, partition: i32) {
        let Some(partitions) = self.topics.get_mut(topic) else { return };
        if let Some(old) = partitions.remove(&partition) {
            self.memory_bytes -= ENTRY_BYTES + old.metadata.len();
        }
        if partitions.is_empty() {
            self.memory_bytes -= TOPIC_BYTES;
            self.topics.remove(topic);
        }
    }

    /// Removes the offsets that `is_doomed` picks, and returns their partitions.
    pub(crate) fn remove_if(
        &mut self,
        is_doomed: impl Fn(&str, &Committed) -> bool,
    ) -> Vec<(String, i32)> {
        let mut doomed = Vec::new();
        for (topic, partitions) in &self.topics {
            let picked = partitions.iter().filter(|(_, committed)| is_doomed(topic, committed));
            doomed.extend(picked.map(|(partition, _)| (topic.clone(), *partition)));
        }
        for (topic, partition) in &doomed {
            self.remove(topic, *partition);
        }
        doomed
    }
}
