//! One transactional id: its producer, and the life of its current transaction.

use std::collections::{BTreeMap, BTreeSet};

use klamm_protocol::ResponseError::{self, *};
use serde::{Deserialize, Serialize};

/// The last epoch that a client is given, so that there is always one left to fence it with.
const LAST_EPOCH: i16 = i16::MAX - 1;

/// Partition indexes, by topic name.
pub type Partitions = BTreeMap<String, BTreeSet<i32>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Producer {
    pub id: i64,
    pub epoch: i16,
}

impl Producer {
    pub const NONE: Self = Self { id: -1, epoch: -1 };

    pub fn new(id: i64, epoch: i16) -> Self {
        Self { id, epoch }
    }
}

/// The versions of KIP-890, by their stored numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    /// Clients add partitions themselves, and keep their epoch from one transaction to the next.
    Original = 0,
    /// Leaders add partitions, and each transaction has an epoch of its own.
    EpochPerTransaction = 2,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Empty,
    Ongoing,
    /// The outcome is decided, and its markers are being written.
    Ending {
        commit: bool,
    },
    Ended {
        commit: bool,
    },
}

impl State {
    /// In the order of their stored numbers.
    pub const ALL: [Self; 6] = [
        Self::Empty,
        Self::Ongoing,
        Self::Ending { commit: true },
        Self::Ending { commit: false },
        Self::Ended { commit: true },
        Self::Ended { commit: false },
    ];

    /// As Kafka's tools know it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Empty => "Empty",
            Self::Ongoing => "Ongoing",
            Self::Ending { commit: true } => "PrepareCommit",
            Self::Ending { commit: false } => "PrepareAbort",
            Self::Ended { commit: true } => "CompleteCommit",
            Self::Ended { commit: false } => "CompleteAbort",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Transaction {
    pub producer: Producer,
    pub state: State,
    pub timeout_ms: i32,
    pub partitions: Partitions,
    /// -1 until a transaction begins.
    pub started_at_ms: i64,
    pub(super) updated_at_ms: i64,
    pub(super) protocol: Protocol,
    /// What the same client was before its latest bump, by which its retries are recognised.
    pub(super) former: Option<Producer>,
    /// The id that takes over once the markers are written, since the epochs have run out.
    pub(super) next_id: Option<i64>,
}

/// Every client retries the error, and the next attempt brings an id.
fn fresh(spare_id: Option<i64>) -> Result<Producer, ResponseError> {
    spare_id.map(|id| Producer::new(id, 0)).ok_or(CoordinatorLoadInProgress)
}

impl Transaction {
    pub(super) fn new(spare_id: Option<i64>, timeout_ms: i32) -> Result<Self, ResponseError> {
        Ok(Self::empty(fresh(spare_id)?, None, timeout_ms))
    }

    fn empty(producer: Producer, former: Option<Producer>, timeout_ms: i32) -> Self {
        Self {
            producer,
            state: State::Empty,
            timeout_ms,
            partitions: Partitions::new(),
            started_at_ms: -1,
            updated_at_ms: -1,
            protocol: Protocol::Original,
            former,
            next_id: None,
        }
    }

    pub fn is_ending(&self) -> bool {
        matches!(self.state, State::Ending { .. })
    }

    pub(super) fn is_exhausted(&self) -> bool {
        self.producer.epoch >= LAST_EPOCH
    }

    /// Whether the last epoch has been fenced, so that no client may have the current one.
    fn is_spent(&self) -> bool {
        self.producer.epoch > LAST_EPOCH
    }

    pub(super) fn check(&self, producer: Producer) -> Result<(), ResponseError> {
        if producer.id != self.producer.id {
            Err(InvalidProducerIdMapping)
        } else if producer.epoch != self.producer.epoch {
            Err(ProducerFenced)
        } else if self.is_ending() {
            Err(ConcurrentTransactions)
        } else if self.is_spent() {
            Err(ProducerFenced)
        } else {
            Ok(())
        }
    }

    /// Gives the id to a new client, or with `claimed`, a new epoch to the one that has it.
    pub(super) fn init(
        &mut self,
        claimed: Option<Producer>,
        timeout_ms: i32,
        spare_id: Option<i64>,
    ) -> Result<Producer, ResponseError> {
        let is_entitled = claimed.is_none_or(|claimed| claimed == self.producer);
        let is_retry = claimed.is_some() && claimed == self.former;
        let producer = match self.state {
            State::Ending { .. } => return Err(ConcurrentTransactions),
            State::Ongoing if is_entitled => {
                self.fence();
                return Err(ConcurrentTransactions);
            }
            State::Ongoing => return Err(ProducerFenced),
            _ if !is_entitled && !is_retry => return Err(ProducerFenced),
            _ if is_retry && !self.is_spent() => self.producer,
            _ if self.is_exhausted() => fresh(spare_id)?,
            _ => Producer { epoch: self.producer.epoch + 1, ..self.producer },
        };
        *self = Self::empty(producer, claimed, timeout_ms);
        Ok(producer)
    }

    pub(super) fn add(&mut self, partitions: &[(&str, i32)], protocol: Protocol, now_ms: i64) {
        if self.state != State::Ongoing {
            (self.state, self.started_at_ms) = (State::Ongoing, now_ms);
        }
        self.protocol = protocol;
        for &(topic, index) in partitions {
            self.partitions.entry(topic.to_owned()).or_default().insert(index);
        }
    }

    pub(super) fn contains(&self, (topic, index): (&str, i32)) -> bool {
        self.partitions.get(topic).is_some_and(|indexes| indexes.contains(&index))
    }

    /// Aborts behind the client's back. The markers' newer epoch shuts out its writes.
    pub(super) fn fence(&mut self) {
        self.decide_with_bump(false);
    }

    fn decide_with_bump(&mut self, commit: bool) {
        self.former = Some(self.producer);
        self.producer.epoch = self.producer.epoch.saturating_add(1);
        self.protocol = Protocol::EpochPerTransaction;
        self.state = State::Ending { commit };
    }

    pub(super) fn end(&mut self, producer: Producer, commit: bool) -> Result<(), ResponseError> {
        self.check(producer)?;
        match self.state {
            State::Ongoing => {
                (self.state, self.protocol) = (State::Ending { commit }, Protocol::Original);
                Ok(())
            }
            state if state == (State::Ended { commit }) => Ok(()),
            _ => Err(InvalidTxnState),
        }
    }

    /// Gives the producer for the next transaction.
    pub(super) fn end_with_bump(
        &mut self,
        producer: Producer,
        commit: bool,
        spare_id: Option<i64>,
        now_ms: i64,
    ) -> Result<Producer, ResponseError> {
        match self.state {
            State::Ending { .. } => return Err(ConcurrentTransactions),
            State::Ended { commit: outcome } if self.former == Some(producer) => {
                if outcome != commit {
                    return Err(InvalidTxnState);
                }
                if self.is_spent() {
                    self.producer = fresh(spare_id)?;
                }
                return Ok(self.producer);
            }
            _ => self.check(producer)?,
        }
        // A client that is unsure whether its first write arrived may abort, but cannot commit.
        let is_vacant = self.state != State::Ongoing;
        if is_vacant && commit {
            return Err(InvalidTxnState);
        }
        let next = self.is_exhausted().then(|| fresh(spare_id)).transpose()?;
        if is_vacant {
            self.started_at_ms = now_ms;
        }
        self.next_id = next.map(|next| next.id);
        self.decide_with_bump(commit);
        Ok(next.unwrap_or(self.producer))
    }

    /// Every marker is written.
    pub(super) fn complete(&mut self) {
        let State::Ending { commit } = self.state else { return };
        self.state = State::Ended { commit };
        self.partitions.clear();
        if let Some(id) = self.next_id.take() {
            self.producer = Producer::new(id, 0);
        }
    }
}
