//! The fetch sessions that a broker keeps (KIP-227), within a limit on their number and size.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use klamm_host::Entropy;
use klamm_protocol::ResponseError;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::Session;

/// A session unused for this long may give its place to another.
const STALE_AFTER: Duration = Duration::from_secs(120);
/// Over all sessions. Consumers beyond it send full requests.
const MAX_PARTITIONS: usize = 200_000;

pub struct Sessions {
    max_sessions: usize,
    entropy: Arc<dyn Entropy>,
    kept: Mutex<Kept>,
}

#[derive(Default)]
struct Kept {
    slots: BTreeMap<i32, Slot>,
    partitions: usize,
}

struct Slot {
    /// The epoch that the next request must have.
    epoch: i32,
    uses_ids: bool,
    used_at: Instant,
    partitions: usize,
    /// Away while a request uses it. If that request is abandoned, the consumer starts another.
    session: Option<Session>,
}

impl Kept {
    fn remove(&mut self, id: i32) -> Option<Slot> {
        self.slots.remove(&id).inspect(|slot| self.partitions -= slot.partitions)
    }

    fn insert(&mut self, id: i32, slot: Slot) {
        self.partitions += slot.partitions;
        self.slots.insert(id, slot);
    }
}

impl Sessions {
    pub fn new(max_sessions: usize, entropy: Arc<dyn Entropy>) -> Self {
        Self { max_sessions, entropy, kept: Mutex::default() }
    }

    /// Keeps a new session and gives its id, or 0 if there is no room.
    pub fn open(&self, session: Session, uses_ids: bool) -> i32 {
        let (kept, partitions) = (&mut *self.kept.lock(), session.partition_count());
        let has_room = |kept: &Kept| {
            kept.slots.len() < self.max_sessions && kept.partitions + partitions <= MAX_PARTITIONS
        };
        if !has_room(kept) {
            kept.slots.retain(|_, slot| slot.used_at.elapsed() < STALE_AFTER);
            kept.partitions = kept.slots.values().map(|slot| slot.partitions).sum();
        }
        let id = (self.entropy.next_u64() >> 33) as i32;
        if !has_room(kept) || id == 0 || kept.slots.contains_key(&id) {
            return 0;
        }
        let (used_at, session) = (Instant::now(), Some(session));
        kept.insert(id, Slot { epoch: 1, uses_ids, used_at, partitions, session });
        id
    }

    pub fn close(&self, id: i32) {
        self.kept.lock().remove(id);
    }

    /// Lends a session to the request with the next epoch.
    pub fn take(&self, id: i32, epoch: i32, uses_ids: bool) -> Result<Session, ResponseError> {
        let kept = &mut *self.kept.lock();
        let slot = kept.slots.get_mut(&id).ok_or(ResponseError::FetchSessionIdNotFound)?;
        if slot.uses_ids != uses_ids {
            return Err(ResponseError::FetchSessionTopicIdError);
        }
        let session = slot.session.take_if(|_| slot.epoch == epoch);
        let session = session.ok_or(ResponseError::InvalidFetchSessionEpoch)?;
        (slot.epoch, slot.used_at) = (epoch.checked_add(1).unwrap_or(1), Instant::now());
        Ok(session)
    }

    /// Takes a session back. Gives its id, or 0 if it has ended.
    pub fn give_back(&self, id: i32, session: Session) -> i32 {
        let (kept, partitions) = (&mut *self.kept.lock(), session.partition_count());
        let Some(slot) = kept.remove(id) else { return 0 };
        if partitions == 0 {
            return 0;
        }
        // One that has outgrown the limit is refused on its next request, which starts afresh.
        if kept.partitions + partitions <= MAX_PARTITIONS {
            kept.insert(id, Slot { partitions, session: Some(session), ..slot });
        }
        id
    }
}
