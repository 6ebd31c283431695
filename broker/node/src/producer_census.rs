//! The limit on the producers that a broker's logs remember, all together.
//!
//! Idle ones are forgotten early to stay within it. If the rest are too many, new ones are refused:
//! forgetting an active producer could store its retry twice.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use klamm_protocol::{Failure, ResponseError};
use klamm_storage::Log;
use tokio::time::sleep;

use crate::connection::memory_bytes;
use crate::replicas::Replicas;

const INTERVAL: Duration = Duration::from_secs(1);
/// There is room for one producer of one partition in this much of `klamm.memory.bytes`.
const BYTES_PER_PRODUCER: usize = 512;
const LEAST_LIMIT: usize = 20_000;
/// Longer than clients go on retrying a batch by default.
const LEAST_IDLE_MS: i64 = 300_000;

#[derive(Default)]
pub struct ProducerCensus {
    is_full: AtomicBool,
}

impl ProducerCensus {
    pub fn admit(&self, log: &Log, producer_id: i64) -> Result<(), Failure> {
        if self.is_full.load(Ordering::Relaxed)
            && producer_id >= 0
            && log.producer(producer_id).is_none()
        {
            let message = "the broker remembers as many producers as it can; \
                           reuse producers, or raise klamm.memory.bytes";
            // Every client retries after this one.
            return Err(Failure::new(ResponseError::KafkaStorageError, message));
        }
        Ok(())
    }

    pub async fn run(self: Arc<Self>, replicas: Arc<Replicas>, clock: Arc<dyn klamm_host::Clock>) {
        let limit = (memory_bytes(&replicas.settings()) / BYTES_PER_PRODUCER).max(LEAST_LIMIT);
        let (mut counted_at_commits, mut was_full) = (None, false);
        loop {
            sleep(INTERVAL).await;
            let commits = Some(replicas.store().stats().commits);
            if std::mem::replace(&mut counted_at_commits, commits) == commits && !was_full {
                continue;
            }
            let partitions = replicas.all();
            let logs = || partitions.iter().map(|partition| partition.log());
            let is_full = || logs().map(Log::producer_count).sum::<usize>() >= limit;
            let mut idle_ms = replicas.settings().producer_id_expiration_ms as i64;
            while is_full() && idle_ms > LEAST_IDLE_MS {
                idle_ms = (idle_ms / 8).max(LEAST_IDLE_MS);
                logs().for_each(|log| log.expire_producers(clock.now_ms(), idle_ms));
            }
            let is_full = is_full();
            if is_full && !was_full {
                tracing::warn!(
                    limit,
                    "refusing new producers until others have been idle for five minutes; \
                     have applications reuse their producers, or raise klamm.memory.bytes"
                );
            }
            self.is_full.store(is_full, Ordering::Relaxed);
            was_full = is_full;
        }
    }
}
