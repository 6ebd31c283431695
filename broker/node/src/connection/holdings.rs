//! The memory that connections hold while they wait: unfinished frames, unanswered requests and
//! unread replies.
//!
//! A client decides how long these last, so nobody is made to wait for them. When they pass their
//! limit, the connections that have held the most for the longest are closed.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::task::Poll;

use futures::task::AtomicWaker;
use parking_lot::Mutex;
use tokio::time::Instant;

/// Less than this is not counted, so small requests touch nothing that is shared.
const UNIT_BYTES: usize = 4 << 10;
/// What an open file counts as, which keeps replies from taking every descriptor.
pub const FILE_BYTES: usize = 64 << 10;

#[derive(Clone, Copy)]
pub enum Use {
    Reading,
    Answering,
    Sending,
}

pub struct Holdings {
    limit_bytes: usize,
    held_bytes: AtomicUsize,
    /// Connections that were evicted, and have yet to let go.
    leaving: AtomicUsize,
    /// Those that were not evicted.
    holders: Mutex<BTreeMap<u64, Arc<Holder>>>,
    next_id: AtomicU64,
    started_at: Instant,
}

#[derive(Default)]
struct Holder {
    bytes_by_use: [AtomicUsize; 3],
    changed_at_ms: AtomicU64,
    is_evicted: AtomicBool,
    waker: AtomicWaker,
}

/// One connection's part of the holdings, which ends when this is dropped.
pub struct Account<'a> {
    holdings: &'a Holdings,
    id: u64,
    holder: Arc<Holder>,
}

impl Holder {
    fn bytes(&self) -> usize {
        self.bytes_by_use.iter().map(|bytes| bytes.load(Relaxed)).sum()
    }
}

impl Holdings {
    pub fn new(limit_bytes: usize) -> Self {
        let (held_bytes, leaving, holders, next_id) = Default::default();
        Self { limit_bytes, held_bytes, leaving, holders, next_id, started_at: Instant::now() }
    }

    pub fn open(&self) -> Account<'_> {
        let (id, holder) = (self.next_id.fetch_add(1, Relaxed), Arc::<Holder>::default());
        self.holders.lock().insert(id, holder.clone());
        Account { holdings: self, id, holder }
    }

    pub fn held_bytes(&self) -> usize {
        self.held_bytes.load(Relaxed)
    }

    pub fn free_bytes(&self) -> usize {
        self.limit_bytes.saturating_sub(self.held_bytes())
    }

    fn evict(&self, now_ms: u64) {
        let mut holders = self.holders.lock();
        let mut ranked = Vec::new();
        for (&id, holder) in holders.iter().filter(|(_, holder)| holder.bytes() > 0) {
            let age_ms = now_ms.saturating_sub(holder.changed_at_ms.load(Relaxed)) + 1;
            ranked.push((
                Reverse(age_ms.saturating_mul(holder.bytes() as u64)),
                id,
                holder.bytes(),
            ));
        }
        let mut kept_bytes: usize = ranked.iter().map(|(.., bytes)| bytes).sum();
        if kept_bytes <= self.limit_bytes {
            return;
        }
        ranked.sort_unstable();
        for (_, id, bytes) in ranked {
            // Well below the limit, so that this search is rare.
            if kept_bytes <= self.limit_bytes / 8 * 7 {
                break;
            }
            kept_bytes -= bytes;
            let holder = holders.remove(&id).expect("it was just ranked");
            self.leaving.fetch_add(1, Relaxed);
            holder.is_evicted.store(true, Release);
            holder.waker.wake();
        }
    }
}

impl Account<'_> {
    pub fn set(&self, purpose: Use, bytes: usize) {
        let Self { holdings, holder, .. } = self;
        // Capped, or one reply that is larger than the limit could never be sent.
        let bytes = bytes.min(holdings.limit_bytes / 2) / UNIT_BYTES * UNIT_BYTES;
        let slot = &holder.bytes_by_use[purpose as usize];
        let old_bytes = slot.load(Relaxed);
        if bytes == old_bytes {
            return;
        }
        let now_ms = holdings.started_at.elapsed().as_millis() as u64;
        slot.store(bytes, Relaxed);
        holder.changed_at_ms.store(now_ms, Relaxed);
        match bytes.checked_sub(old_bytes) {
            None => _ = holdings.held_bytes.fetch_sub(old_bytes - bytes, Relaxed),
            Some(more) => {
                if holdings.held_bytes.fetch_add(more, Relaxed) + more > holdings.limit_bytes {
                    holdings.evict(now_ms);
                }
            }
        }
    }

    /// Runs the connection's work. If it is evicted first, the error is what it held, in bytes.
    pub async fn unless_evicted<T>(&self, work: impl Future<Output = T>) -> Result<T, usize> {
        let mut work = pin!(work);
        poll_fn(|context| {
            self.holder.waker.register(context.waker());
            if self.holder.is_evicted.load(Acquire) {
                return Poll::Ready(Err(self.holder.bytes()));
            }
            // The evicted go first, or all who are ahead of them could take more meanwhile.
            if self.holdings.leaving.load(Relaxed) > 0 {
                context.waker().wake_by_ref();
                return Poll::Pending;
            }
            work.as_mut().poll(context).map(Ok)
        })
        .await
    }
}

impl Drop for Account<'_> {
    fn drop(&mut self) {
        self.holdings.held_bytes.fetch_sub(self.holder.bytes(), Relaxed);
        if self.holdings.holders.lock().remove(&self.id).is_none() {
            self.holdings.leaving.fetch_sub(1, Relaxed);
        }
    }
}
