//! The user's state machine as openraft sees it. Only its snapshots are stored.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use futures::{Stream, TryStreamExt};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::{EntryPayload, RaftSnapshotBuilder};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::Database;
use crate::StateMachine;
use crate::raft::{Entry, LogId, Snapshot, SnapshotMeta, StoredMembership, Types};

/// Openraft counts only entries, and a few large ones would hold much memory.
const SNAPSHOT_INTERVAL_BYTES: usize = 4 * 1024 * 1024;

pub struct Machine {
    /// Never contended: the lock only spares the user's type from being `Sync`.
    user: Mutex<Box<dyn StateMachine>>,
    database: Database,
    applied: SnapshotMeta,
    bytes_since_snapshot: usize,
    snapshot_due: Arc<Notify>,
}

impl Machine {
    pub fn new(user: impl StateMachine, database: Database, snapshot_due: Arc<Notify>) -> Self {
        Self {
            user: Mutex::new(Box::new(user)),
            database,
            applied: SnapshotMeta::default(),
            bytes_since_snapshot: 0,
            snapshot_due,
        }
    }

    /// Replays a whole store, committed or not, and gives the state that continues it at `meta`.
    pub fn recover(
        &mut self,
        snapshot: Option<Snapshot>,
        entries: Vec<Entry>,
        meta: SnapshotMeta,
    ) -> io::Result<Snapshot> {
        if let Some(Snapshot { meta, snapshot }) = snapshot {
            self.restore(&meta, &snapshot)?;
        }
        entries.into_iter().try_for_each(|entry| self.apply_entry(entry))?;
        let user = self.user.get_mut();
        user.recover(meta.last_log_id.map_or(0, |last| last.index));
        self.applied = meta.clone();
        Ok(Snapshot { meta, snapshot: user.snapshot().into() })
    }

    fn restore(&mut self, meta: &SnapshotMeta, data: &[u8]) -> io::Result<()> {
        let index = meta.last_log_id.map_or(0, |last| last.index);
        self.user.get_mut().restore(index, data).map_err(io::Error::other)?;
        self.applied = meta.clone();
        self.bytes_since_snapshot = 0;
        Ok(())
    }

    fn apply_entry(&mut self, entry: Entry) -> io::Result<()> {
        match entry.payload {
            EntryPayload::Blank => {}
            EntryPayload::Normal(data) => {
                let user = self.user.get_mut();
                user.apply(entry.log_id.index, &data.0).map_err(io::Error::other)?;
                self.bytes_since_snapshot += data.0.len();
            }
            EntryPayload::Membership(voters) => {
                self.applied.last_membership = StoredMembership::new(Some(entry.log_id), voters);
            }
        }
        self.applied.last_log_id = Some(entry.log_id);
        Ok(())
    }
}

impl RaftStateMachine<Types> for Machine {
    type SnapshotData = Bytes;
    type SnapshotBuilder = UnsavedSnapshot;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, StoredMembership)> {
        Ok((self.applied.last_log_id, self.applied.last_membership.clone()))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        while let Some((entry, responder)) = entries.try_next().await? {
            self.apply_entry(entry)?;
            if let Some(responder) = responder {
                responder.send(());
            }
        }
        if self.bytes_since_snapshot > SNAPSHOT_INTERVAL_BYTES {
            self.snapshot_due.notify_one();
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> UnsavedSnapshot {
        self.bytes_since_snapshot = 0;
        let data = self.user.get_mut().snapshot().into();
        let snapshot = Snapshot { meta: self.applied.clone(), snapshot: data };
        UnsavedSnapshot { database: self.database.clone(), snapshot }
    }

    async fn install_snapshot(&mut self, meta: &SnapshotMeta, data: Bytes) -> io::Result<()> {
        self.restore(meta, &data)?;
        self.database.save_snapshot(meta.clone(), data).await
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        self.database.snapshot().await
    }
}

pub struct UnsavedSnapshot {
    database: Database,
    snapshot: Snapshot,
}

impl RaftSnapshotBuilder<Types> for UnsavedSnapshot {
    type SnapshotData = Bytes;

    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        let Snapshot { meta, snapshot } = self.snapshot.clone();
        self.database.save_snapshot(meta, snapshot).await?;
        Ok(self.snapshot.clone())
    }
}
