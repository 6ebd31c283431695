//! The transactional ids of one partition of `__transaction_state`, and every operation on them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use klamm_config::BrokerConfig;
use klamm_protocol::ResponseError::{self, *};

use super::{Partitions, Producer, Protocol, State, Transaction, records};
use crate::records::LONGEST_TEXT_BYTES;
use crate::{RecordError, Step};

/// About what an id costs in memory besides its text, and then each topic and each partition.
const ID_BYTES: usize = 320;
const TOPIC_BYTES: usize = 160;
const PARTITION_BYTES: usize = 12;

pub struct TransactionShard {
    config: Arc<BrokerConfig>,
    entries: BTreeMap<Arc<str>, Entry>,
    /// When each open transaction times out, and each idle id expires.
    timers: BTreeSet<(u64, Arc<str>)>,
    /// The ids that are ending, and that `take_decided` has yet to give out.
    decided: BTreeSet<Arc<str>>,
    memory_bytes: usize,
}

struct Entry {
    transaction: Transaction,
    timer_ms: Option<u64>,
}

/// A transaction whose markers are to be written, once the log is replicated as far as it is now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decided {
    pub id: Arc<str>,
    pub producer: Producer,
    pub commit: bool,
    pub protocol: Protocol,
    pub partitions: Partitions,
}

fn memory_bytes(id: &str, transaction: &Transaction) -> usize {
    let topics = transaction.partitions.iter();
    let bytes = topics.map(|(name, it)| TOPIC_BYTES + name.len() + it.len() * PARTITION_BYTES);
    ID_BYTES + id.len() + bytes.sum::<usize>()
}

fn check_id(id: &str) -> Result<(), ResponseError> {
    if (1..=LONGEST_TEXT_BYTES).contains(&id.len()) { Ok(()) } else { Err(InvalidRequest) }
}

impl TransactionShard {
    pub fn new(config: Arc<BrokerConfig>) -> Self {
        let (entries, timers, decided) = Default::default();
        Self { config, entries, timers, decided, memory_bytes: 0 }
    }

    pub fn memory_bytes(&self) -> usize {
        self.memory_bytes
    }

    pub fn get(&self, id: &str) -> Option<&Transaction> {
        self.entries.get(id).map(|entry| &entry.transaction)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Transaction)> {
        self.entries.iter().map(|(id, entry)| (&**id, &entry.transaction))
    }

    /// Whether `init` or `end` may want a producer id that nobody has had.
    pub fn needs_spare_id(&self, id: &str) -> bool {
        self.get(id).is_none_or(Transaction::is_exhausted)
    }

    /// Applies one record of the log.
    pub fn replay(
        &mut self,
        step: &Step,
        key: &[u8],
        value: Option<&[u8]>,
    ) -> Result<(), RecordError> {
        if let Some((id, transaction)) = records::read(key, value)? {
            check_id(id).map_err(|_| RecordError::Malformed)?;
            self.remove(id);
            if let Some(transaction) = transaction {
                self.insert(step, id, transaction, None);
            }
        }
        Ok(())
    }

    /// InitProducerId. An open transaction is aborted first, and the client told to try again.
    pub fn init(
        &mut self,
        step: &mut Step,
        id: &str,
        claimed: Option<Producer>,
        timeout_ms: i32,
        spare_id: Option<i64>,
    ) -> Result<Producer, ResponseError> {
        check_id(id)?;
        if !(1..=self.config.transaction_max_timeout_ms).contains(&timeout_ms) {
            return Err(InvalidTransactionTimeout);
        }
        if self.entries.contains_key(id) {
            return self.update(step, id, |it| it.init(claimed, timeout_ms, spare_id));
        }
        let transaction = Transaction::new(spare_id, timeout_ms)?;
        let producer = transaction.producer;
        self.store(step, id, transaction).map(|()| producer)
    }

    /// Adds partitions to the producer's transaction, which begins if none is open.
    pub fn add(
        &mut self,
        step: &mut Step,
        id: &str,
        producer: Producer,
        partitions: &[(&str, i32)],
        protocol: Protocol,
    ) -> Result<(), ResponseError> {
        let now_ms = step.now.wall_ms;
        self.update(step, id, |transaction| {
            // First, because the client may already have the id that follows the markers.
            if transaction.is_ending() {
                return Err(ConcurrentTransactions);
            }
            transaction.check(producer)?;
            transaction.add(partitions, protocol, now_ms);
            Ok(())
        })
    }

    /// Whether the partition is in the producer's open transaction.
    pub fn verify(
        &self,
        id: &str,
        producer: Producer,
        partition: (&str, i32),
    ) -> Result<(), ResponseError> {
        let transaction = self.find(id)?;
        transaction.check(producer)?;
        if transaction.contains(partition) { Ok(()) } else { Err(TransactionAbortable) }
    }

    /// EndTxn. Gives the producer for the next transaction.
    pub fn end(
        &mut self,
        step: &mut Step,
        id: &str,
        producer: Producer,
        commit: bool,
        protocol: Protocol,
        spare_id: Option<i64>,
    ) -> Result<Producer, ResponseError> {
        let now_ms = step.now.wall_ms;
        self.update(step, id, |it| match protocol {
            Protocol::Original => it.end(producer, commit).map(|()| producer),
            Protocol::EpochPerTransaction => it.end_with_bump(producer, commit, spare_id, now_ms),
        })
    }

    /// Gives each ending transaction once. Call [`Self::complete`] when its markers are written.
    pub fn take_decided(&mut self) -> Vec<Decided> {
        let describe = |id: Arc<str>| {
            let Transaction { producer, state, protocol, ref partitions, .. } =
                self.entries[&id].transaction;
            let commit = state == State::Ending { commit: true };
            Decided { id, producer, commit, protocol, partitions: partitions.clone() }
        };
        std::mem::take(&mut self.decided).into_iter().map(describe).collect()
    }

    pub fn complete(&mut self, step: &mut Step, id: &str) {
        self.advance(step, id, Transaction::complete);
    }

    /// Makes sure that the step writes something about `id`. An answer that waits for that record
    /// cannot come from a coordinator that has been replaced and has yet to hear of it.
    pub fn confirm(&self, step: &mut Step, id: &str) {
        if step.records.is_empty() && check_id(id).is_ok() {
            step.records.push(records::write(id, self.get(id)));
        }
    }

    pub fn next_deadline_ms(&self) -> Option<u64> {
        self.timers.first().map(|(at_ms, _)| *at_ms)
    }

    /// Aborts the transactions that have timed out, and forgets the ids that have expired.
    pub fn tick(&mut self, step: &mut Step) {
        while let Some((_, id)) = self.timers.first().filter(|it| it.0 <= step.now.steady_ms) {
            let id = id.clone();
            let transaction = &self.entries[&id].transaction;
            if transaction.state == State::Ongoing {
                step.events.push(format!(
                    "{id:?} is aborted, since it was open for over its transaction.timeout.ms of {}",
                    transaction.timeout_ms
                ));
                self.advance(step, &id, Transaction::fence);
            } else {
                self.remove(&id);
                step.records.push(records::write(&id, None));
            }
        }
    }

    fn find(&self, id: &str) -> Result<&Transaction, ResponseError> {
        check_id(id)?;
        self.get(id).ok_or(InvalidProducerIdMapping)
    }

    fn advance(&mut self, step: &mut Step, id: &str, change: fn(&mut Transaction)) {
        let advanced = self.update(step, id, |transaction| {
            change(transaction);
            Ok(())
        });
        advanced.expect("an id with a transaction does not expire, and ending it takes no memory");
    }

    /// Stores what `change` does to an id, even if it then gives an error.
    fn update<T>(
        &mut self,
        step: &mut Step,
        id: &str,
        change: impl FnOnce(&mut Transaction) -> Result<T, ResponseError>,
    ) -> Result<T, ResponseError> {
        let before = self.find(id)?;
        let mut transaction = before.clone();
        let result = change(&mut transaction);
        if transaction != *before {
            self.store(step, id, transaction)?;
        }
        result
    }

    fn store(
        &mut self,
        step: &mut Step,
        id: &str,
        mut transaction: Transaction,
    ) -> Result<(), ResponseError> {
        let held_bytes = self.get(id).map_or(0, |before| memory_bytes(id, before));
        if memory_bytes(id, &transaction).saturating_sub(held_bytes) > step.room_bytes {
            step.events.push(format!(
                "{id:?} must wait, since transactions have used up their share of memory; reuse \
                 transactional ids, lower transactional.id.expiration.ms, or raise klamm.memory.bytes"
            ));
            return Err(CoordinatorNotAvailable);
        }
        transaction.updated_at_ms = step.now.wall_ms;
        step.records.push(records::write(id, Some(&transaction)));
        // An open transaction keeps its deadline, whatever the wall clock has done meanwhile.
        let stays_open = |before: &Entry| {
            (before.transaction.state, transaction.state) == (State::Ongoing, State::Ongoing)
        };
        let timer_ms = self.remove(id).filter(stays_open).and_then(|before| before.timer_ms);
        self.insert(step, id, transaction, timer_ms);
        Ok(())
    }

    fn insert(&mut self, step: &Step, id: &str, transaction: Transaction, timer_ms: Option<u64>) {
        let id = Arc::<str>::from(id);
        let timer_ms = timer_ms.or_else(|| self.deadline_ms(step, &transaction));
        self.timers.extend(timer_ms.map(|at_ms| (at_ms, id.clone())));
        self.decided.extend(transaction.is_ending().then(|| id.clone()));
        self.memory_bytes += memory_bytes(&id, &transaction);
        self.entries.insert(id, Entry { transaction, timer_ms });
    }

    fn remove(&mut self, id: &str) -> Option<Entry> {
        let (id, entry) = self.entries.remove_entry(id)?;
        self.memory_bytes -= memory_bytes(&id, &entry.transaction);
        self.decided.remove(&id);
        if let Some(at_ms) = entry.timer_ms {
            self.timers.remove(&(at_ms, id));
        }
        Some(entry)
    }

    fn deadline_ms(&self, step: &Step, transaction: &Transaction) -> Option<u64> {
        let config = &self.config;
        let (since_ms, allowed_ms, interval_ms) = match transaction.state {
            State::Ending { .. } => return None,
            State::Ongoing => (
                transaction.started_at_ms,
                transaction.timeout_ms.max(0) as u64,
                config.transaction_abort_timed_out_transaction_cleanup_interval_ms,
            ),
            State::Empty | State::Ended { .. } => (
                transaction.updated_at_ms,
                config.transactional_id_expiration_ms,
                config.transaction_remove_expired_transaction_cleanup_interval_ms,
            ),
        };
        let passed_ms = step.now.wall_ms.saturating_sub(since_ms).max(0) as u64;
        let due_ms = step.now.steady_ms + allowed_ms.saturating_sub(passed_ms);
        Some(due_ms.next_multiple_of(interval_ms))
    }
}
