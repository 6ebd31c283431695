//! Raft's log and vote. Reads come from a copy in memory, which snapshots keep short, so a leader
//! replicates an entry while its own sync runs.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::io;
use std::ops::RangeBounds;
use std::sync::Arc;

use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::{EntryPayload, LogIdOptionExt, LogState, RaftLogReader};
use parking_lot::Mutex;

use super::database::{Contents, Database};
use crate::raft::{Entry, LogId, Types, Vote};

/// A message to a follower takes no more entries once it is this large.
const MESSAGE_BYTES: usize = 1024 * 1024;

#[derive(Clone)]
pub struct LogStore {
    database: Database,
    memory: Arc<Mutex<Memory>>,
}

struct Memory {
    vote: Option<Vote>,
    purged: Option<LogId>,
    entries: BTreeMap<u64, Entry>,
}

impl LogStore {
    pub fn new(database: Database, contents: Contents) -> Self {
        let entries = contents.entries.into_iter().map(|entry| (entry.log_id.index, entry));
        let memory =
            Memory { vote: contents.vote, purged: contents.purged, entries: entries.collect() };
        Self { database, memory: Arc::new(Mutex::new(memory)) }
    }

    pub fn last(&self) -> Option<LogId> {
        let memory = self.memory.lock();
        memory.entries.last_key_value().map(|(_, entry)| entry.log_id).or(memory.purged)
    }

    fn read(&self, range: impl RangeBounds<u64>, max_bytes: usize) -> Vec<Entry> {
        let memory = self.memory.lock();
        let mut entries = Vec::new();
        let mut bytes = 0;
        // `BTreeMap::range` panics on a range that ends before it starts, which Raft may ask for.
        let from = (range.start_bound().cloned(), std::ops::Bound::Unbounded);
        for (index, entry) in memory.entries.range(from) {
            if !range.contains(index) || bytes >= max_bytes {
                break;
            }
            if let EntryPayload::Normal(data) = &entry.payload {
                bytes += data.0.len();
            }
            entries.push(entry.clone());
        }
        entries
    }
}

impl RaftLogReader<Types> for LogStore {
    async fn try_get_log_entries<R: RangeBounds<u64> + Clone + Debug + Send>(
        &mut self,
        range: R,
    ) -> io::Result<Vec<Entry>> {
        Ok(self.read(range, usize::MAX))
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        Ok(self.read(start..end, MESSAGE_BYTES))
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(self.memory.lock().vote)
    }
}

impl RaftLogStorage<Types> for LogStore {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let last_purged_log_id = self.memory.lock().purged;
        Ok(LogState { last_purged_log_id, last_log_id: self.last() })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        self.database.save_vote(*vote).await?;
        self.memory.lock().vote = Some(*vote);
        Ok(())
    }

    async fn append<I>(&mut self, entries: I, callback: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = Entry> + Send,
        I::IntoIter: Send,
    {
        let entries: Vec<Entry> = entries.into_iter().collect();
        let copies = entries.iter().map(|entry| (entry.log_id.index, entry.clone()));
        self.memory.lock().entries.extend(copies);
        self.database.append(entries, move |result| callback.io_completed(result));
        Ok(())
    }

    async fn truncate_after(&mut self, last_kept: Option<LogId>) -> io::Result<()> {
        let first_removed = last_kept.next_index();
        self.memory.lock().entries.retain(|index, _| *index < first_removed);
        self.database.truncate_from(first_removed).await
    }

    async fn purge(&mut self, last: LogId) -> io::Result<()> {
        {
            let mut memory = self.memory.lock();
            memory.entries.retain(|index, _| *index > last.index);
            memory.purged = Some(last);
        }
        self.database.purge_through(last).await
    }
}
