//! The logs of a broker: a store, with its own journal, for each data directory.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::try_join_all;
use klamm_host::Host;
use klamm_protocol::{PartitionId, id_text};

use crate::{Class, Directories, Error, Full, Log, LogOptions, Stats, Store, StoreOptions};

/// A handle. Each method does for all stores what `Store`'s does for one.
#[derive(Clone)]
pub struct Stores(Arc<[Store]>);

impl Stores {
    /// The stores share the memory in `options` equally.
    pub async fn open(
        host: &Host,
        directories: &Directories,
        options: StoreOptions,
    ) -> Result<Self, Error> {
        let count = directories.all().len() as u64;
        let opening = directories.all().iter().map(|directory| {
            let mut options = options.clone();
            options.memory_bytes /= count;
            options.cache_bytes /= count;
            if let Some(journal_dir) = &mut options.journal_dir
                && directory.disk_id() != directories.disk_id()
            {
                journal_dir.push(id_text(directory.disk_id()));
            }
            Store::open(host, directory, options)
        });
        let stores = Self(try_join_all(opening).await?.into());
        stores.set_aside_duplicates();
        Ok(stores)
    }

    /// A directory that returns after it was given up holds logs that have been started again in
    /// the others. The copy that has got furthest stays.
    fn set_aside_duplicates(&self) {
        let mut best = BTreeMap::new();
        for store in self.each() {
            let whole = store.logs().into_iter();
            let whole = whole.map(|log| (log.id(), Some((log.last_epoch(), log.offsets().end))));
            for (id, progress) in whole.chain(store.damaged().into_iter().map(|id| (id, None))) {
                let Some((other_progress, other)) = best.insert(id, (progress, store)) else {
                    continue;
                };
                // A damaged copy may have been the newer one, so the other must not pass for it.
                let other_stays = match (other_progress, progress) {
                    (Some(theirs), Some(ours)) => theirs >= ours,
                    (theirs, _) => theirs.is_none(),
                };
                if other_stays {
                    best.insert(id, (other_progress, other));
                    store.set_aside(id);
                } else {
                    other.set_aside(id);
                }
            }
        }
    }

    pub fn each(&self) -> impl Iterator<Item = &Store> {
        self.0.iter()
    }

    /// Returns at the first failure of any store.
    pub async fn run(&self, on_synced: impl Fn(&[PartitionId]) + Send + Sync) -> Result<(), Error> {
        let running: Vec<_> = self.0.iter().map(|store| store.run(&on_synced)).collect();
        try_join_all(running).await.map(drop)
    }

    pub fn close(&self) {
        self.each().for_each(Store::close);
    }

    pub fn logs(&self) -> Vec<Log> {
        self.each().flat_map(Store::logs).collect()
    }

    pub fn damaged(&self) -> Vec<PartitionId> {
        self.each().flat_map(Store::damaged).collect()
    }

    /// A new log goes to the directory with the fewest.
    pub fn create(&self, id: PartitionId, topic_name: &str, options: LogOptions) -> Log {
        let chosen = self.each().min_by_key(|store| (!store.holds(id), store.log_count()));
        chosen.expect("a broker has a data directory").create(id, topic_name, options)
    }

    pub fn delete(&self, id: PartitionId) {
        self.each().for_each(|store| store.delete(id));
    }

    pub fn set_aside(&self, id: PartitionId) {
        self.each().for_each(|store| store.set_aside(id));
    }

    pub fn discard_damaged(&self, id: PartitionId) {
        self.each().for_each(|store| store.discard_damaged(id));
    }

    /// A request may write to any directory, so all must have room.
    pub async fn admit(&self, class: Class) -> Result<(), Full> {
        for store in self.0.iter() {
            store.admit(class).await?;
        }
        Ok(())
    }

    /// Sums, but for the free space, which is that of the fullest directory.
    pub fn stats(&self) -> Stats {
        let add = |one: Stats, other: Stats| Stats {
            commits: one.commits + other.commits,
            committed_bytes: one.committed_bytes + other.committed_bytes,
            commit_micros: one.commit_micros + other.commit_micros,
            bypasses: one.bypasses + other.bypasses,
            bypassed_bytes: one.bypassed_bytes + other.bypassed_bytes,
            spills: one.spills + other.spills,
            spilled_bytes: one.spilled_bytes + other.spilled_bytes,
            checkpoints: one.checkpoints + other.checkpoints,
            logs: one.logs + other.logs,
            journal_used_bytes: one.journal_used_bytes + other.journal_used_bytes,
            unwritten_bytes: one.unwritten_bytes + other.unwritten_bytes,
            cached_bytes: one.cached_bytes + other.cached_bytes,
            free_disk_bytes: one.free_disk_bytes.min(other.free_disk_bytes),
        };
        self.each().map(Store::stats).reduce(add).unwrap_or_default()
    }
}
