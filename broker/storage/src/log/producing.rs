//! What a log knows of its producers, and what it lets them append.

use klamm_protocol::batch::{Header, Marker};

use super::Log;
use crate::ledger::{Change, ProducerState, Sequence, SequenceError};

impl Log {
    /// Applies Kafka's idempotence rules to a batch that a producer wants to append. Of a
    /// transactional batch without a sequence, as coordinators write, only the epoch is checked.
    pub fn check_sequence(&self, header: &Header) -> Result<Sequence, SequenceError> {
        self.lock().ledger.producers.check(header, false)
    }

    /// As `check_sequence`, for a producer whose first batch is known to be outstanding.
    pub fn check_first_sequence(&self, header: &Header) -> Result<Sequence, SequenceError> {
        self.lock().ledger.producers.check(header, true)
    }

    /// Refuses a marker from a fenced producer or coordinator. With `bumps_epoch`, as in version 2
    /// of transactions, only a marker with a newer epoch may end a transaction.
    pub fn check_marker(
        &self,
        producer_id: i64,
        epoch: i16,
        marker: Marker,
        bumps_epoch: bool,
    ) -> Result<(), SequenceError> {
        self.producer(producer_id).map_or(Ok(()), |known| known.check(epoch, marker, bumps_epoch))
    }

    pub fn producer(&self, id: i64) -> Option<ProducerState> {
        self.lock().ledger.producers.describe(id)
    }

    pub fn producer_count(&self) -> usize {
        self.lock().ledger.producers.count()
    }

    /// By id.
    pub fn producers(&self) -> Vec<ProducerState> {
        self.lock().ledger.producers.describe_all()
    }

    /// Forgets the producers that have no open transaction and have appended nothing for `ttl_ms`.
    pub fn expire_producers(&self, now_ms: i64, ttl_ms: i64) {
        let idle_since_ms = now_ms.saturating_sub(ttl_ms);
        let mut state = self.lock();
        if state.ledger.producers.any_idle_since(idle_since_ms) {
            state.change(Change::ExpireProducers { idle_since_ms });
        }
    }
}
