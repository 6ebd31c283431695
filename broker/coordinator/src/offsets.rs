//! One group's committed offsets, and those that open transactions would commit.

use std::collections::BTreeMap;

use klamm_protocol::{StrBytes, TopicId};

use crate::MemberId;

/// About what an offset costs in memory, besides its text.
const ENTRY_BYTES: usize = 160;
/// About what a topic's map costs, however few partitions it has.
const TOPIC_BYTES: usize = 1024;
/// About what a pending offset costs in memory, with its topic's name.
const PENDING_BYTES: usize = 640;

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

impl<'a> Commit<'a> {
    /// One that is kept for as long as the broker's settings say.
    pub fn new(
        topic: &'a str,
        topic_id: TopicId,
        partition: i32,
        (offset, leader_epoch): (i64, i32),
        metadata: &'a str,
    ) -> Self {
        Self { topic, topic_id, partition, offset, leader_epoch, metadata, retention_ms: None }
    }
}

/// Who asks to commit.
#[derive(Clone, Copy, Debug)]
pub struct Committer<'a> {
    pub member: MemberId<'a>,
    /// Its generation or member epoch. A negative one commits from outside the group.
    pub epoch: i32,
    /// The version of the request.
    pub version: i16,
    /// Set when the commit is part of this producer's transaction.
    pub producer_id: Option<i64>,
}

impl Committer<'_> {
    /// An older producer knows only the group's id, and is fenced by its transactional id alone.
    pub(crate) fn is_anonymous_producer(&self) -> bool {
        self.producer_id.is_some() && self.epoch < 0 && self.member == MemberId::default()
    }
}

#[derive(Debug)]
struct Pending {
    producer_id: i64,
    committed: Committed,
    /// An offset written after it has taken effect. Compaction keeps the one that was written
    /// last, not the one that was committed last, and memory must agree with the log.
    is_overtaken: bool,
}

impl Pending {
    fn memory_bytes(&self) -> usize {
        PENDING_BYTES + self.committed.metadata.len()
    }
}

#[derive(Debug, Default)]
pub struct Offsets {
    topics: BTreeMap<String, BTreeMap<i32, Committed>>,
    /// By partition, in the order of the log, and at most one for each producer.
    pending: BTreeMap<(String, i32), Vec<Pending>>,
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

    /// Whether an open transaction may yet change this partition's offset.
    pub fn is_pending(&self, topic: &str, partition: i32) -> bool {
        !self.pending_in(topic, partition).is_empty()
    }

    fn pending_in(&self, topic: &str, partition: i32) -> &[Pending] {
        if self.pending.is_empty() {
            return &[];
        }
        self.pending.get(&(topic.to_owned(), partition)).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.topics.is_empty() && self.pending.is_empty()
    }

    pub(crate) fn memory_bytes(&self) -> usize {
        self.memory_bytes
    }

    /// How much room this commit needs. A known partition needs none for one transaction at a
    /// time, so that running applications go on when memory is short.
    pub(crate) fn growth_bytes(&self, commit: &Commit, producer_id: Option<i64>) -> usize {
        let pending = self.pending_in(commit.topic, commit.partition);
        let is_contested =
            producer_id.is_some_and(|id| pending.iter().any(|other| other.producer_id != id));
        match self.get(commit.topic, commit.partition).filter(|_| !is_contested) {
            Some(old) => commit.metadata.len().saturating_sub(old.metadata.len()),
            None => TOPIC_BYTES + ENTRY_BYTES + commit.metadata.len(),
        }
    }

    /// With a producer, the offset waits for [`Self::settle`].
    pub(crate) fn insert(
        &mut self,
        topic: &str,
        partition: i32,
        committed: Committed,
        producer_id: Option<i64>,
    ) {
        let Some(producer_id) = producer_id else {
            if self.is_pending(topic, partition) {
                let older = self.pending.get_mut(&(topic.to_owned(), partition));
                older.into_iter().flatten().for_each(|older| older.is_overtaken = true);
            }
            return self.put(topic, partition, committed);
        };
        let queue = self.pending.entry((topic.to_owned(), partition)).or_default();
        let replaced = queue.extract_if(.., |older| older.producer_id == producer_id);
        self.memory_bytes -= replaced.map(|older| older.memory_bytes()).sum::<usize>();
        let pending = Pending { producer_id, committed, is_overtaken: false };
        self.memory_bytes += pending.memory_bytes();
        queue.push(pending);
    }

    fn put(&mut self, topic: &str, partition: i32, committed: Committed) {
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

    /// Ends a producer's transaction.
    pub(crate) fn settle(&mut self, producer_id: i64, is_commit: bool) {
        let mut effective = Vec::new();
        self.pending.retain(|key, queue| {
            if let Some(place) = queue.iter().position(|it| it.producer_id == producer_id) {
                let pending = queue.remove(place);
                self.memory_bytes -= pending.memory_bytes();
                if is_commit && !pending.is_overtaken {
                    queue[..place].iter_mut().for_each(|older| older.is_overtaken = true);
                    effective.push((key.clone(), pending.committed));
                }
            }
            !queue.is_empty()
        });
        for ((topic, partition), committed) in effective {
            self.put(&topic, partition, committed);
        }
    }

    /// Removes a partition's offset, and its pending ones. Returns whether there was any.
    pub(crate) fn remove(&mut self, topic: &str, partition: i32) -> bool {
        let before_bytes = self.memory_bytes;
        let pending = self.pending.remove(&(topic.to_owned(), partition)).unwrap_or_default();
        self.memory_bytes -= pending.iter().map(Pending::memory_bytes).sum::<usize>();
        if let Some(partitions) = self.topics.get_mut(topic) {
            if let Some(old) = partitions.remove(&partition) {
                self.memory_bytes -= ENTRY_BYTES + old.metadata.len();
            }
            if partitions.is_empty() {
                self.memory_bytes -= TOPIC_BYTES;
                self.topics.remove(topic);
            }
        }
        self.memory_bytes < before_bytes
    }

    /// The partitions all of whose offsets, pending ones included, `is_picked` picks.
    pub(crate) fn select(
        &self,
        is_picked: impl Fn(&str, &Committed) -> bool,
    ) -> Vec<(String, i32)> {
        let committed = self.topics().flat_map(|(topic, it)| it.keys().map(move |at| (topic, *at)));
        let only_pending = (self.pending.keys().map(|(topic, at)| (topic.as_str(), *at)))
            .filter(|&(topic, partition)| self.get(topic, partition).is_none());
        let picked = committed.chain(only_pending).filter(|&(topic, partition)| {
            let pending = self.pending_in(topic, partition).iter().map(|it| &it.committed);
            pending.chain(self.get(topic, partition)).all(|committed| is_picked(topic, committed))
        });
        picked.map(|(topic, partition)| (topic.to_owned(), partition)).collect()
    }
}
