//! One transactional id: it commits, aborts and abandons transactions, and recovers as an
//! exactly-once application does, by reading back the offset that it committed.

use std::sync::Arc;

use klamm_checker::{Outcome, Place};
use klamm_protocol::ResponseError::{
    InvalidProducerEpoch, InvalidTxnState, ProducerFenced, TransactionAbortable,
};

use super::table::{self, Change};
use super::{Shared, groups};
use crate::client::{Client, FIRST, Refusal, Seeker, Writer};
use crate::{CLIENTS, Topic};

/// Keeps sessions' transaction numbers apart, and their producer numbers from producer ids.
const NUMBERS_PER_SESSION: u64 = 1_000_000_000;

pub struct Session {
    pub number: u64,
    pub client: Client,
    pub writer: Writer,
    pub partitions: Vec<Topic>,
    pub table: Topic,
    pub shared: Arc<Shared>,
}

impl Session {
    pub async fn run(mut self) {
        self.writer.timeout_ms = self.client.pick(&[1000, 4000, 60_000]);
        self.begin_anew().await;
        let (group, mut seeker) = (self.group(), Seeker::default());
        groups::await_coordinator(&self.client, &group).await;
        let (mut transaction, mut last_offset) = (self.number * NUMBERS_PER_SESSION, -1);
        while !self.shared.stop_writing.is_cancelled() {
            transaction += 1;
            let changes = self.client.entropy.chance(60).then(|| self.change(transaction));
            let mut outcome = self.transact(transaction, changes.as_ref()).await;
            if let Some(change) = changes {
                let topic = self.partitions[0];
                let offset = groups::read(&self.client, &mut seeker, &group, topic).await;
                if offset == transaction as i64 {
                    (outcome, last_offset) = (Outcome::Committed, offset);
                    table::apply(&mut self.shared.table.lock(), change);
                } else {
                    outcome = Outcome::Aborted;
                }
                self.shared.tell(|history| history.transaction(transaction, outcome));
                groups::seen(&self.shared, &group, topic, offset);
                assert_eq!(offset, last_offset, "the offset of {group} is not its last committed");
            }
            self.count(outcome);
            self.client.idle(500).await;
        }
        // This waits for the last markers.
        self.begin_anew().await;
    }

    fn group(&self) -> String {
        self.writer.id.as_str().to_owned()
    }

    fn change(&self, transaction: u64) -> Change {
        let key = format!("{}-{}", self.group(), self.client.entropy.below(6));
        (key, self.client.entropy.chance(70).then(|| transaction.to_string()))
    }

    fn count(&self, outcome: Outcome) {
        let mut work = self.shared.work.lock();
        work.committed_transactions += u64::from(outcome == Outcome::Committed);
        work.aborted_transactions += u64::from(outcome == Outcome::Aborted);
    }

    /// When this returns, the transaction's outcome is decided, though perhaps not known.
    async fn transact(&mut self, transaction: u64, change: Option<&Change>) -> Outcome {
        let mut outcome = Outcome::Aborted;
        let mut has_ended = allow_fencing(self.fill(transaction, change).await);
        match self.client.entropy.below(10) {
            _ if !has_ended => {}
            0 => has_ended = false,
            1 | 2 => has_ended = allow_fencing(self.writer.end(false).await),
            _ => {
                self.shared.tell(|history| history.transaction(transaction, Outcome::Unknown));
                has_ended = allow_fencing(self.writer.end(true).await);
                outcome = if has_ended { Outcome::Committed } else { Outcome::Unknown };
            }
        }
        self.shared.tell(|history| history.transaction(transaction, outcome));
        // In the first protocol nothing tells a delayed request from one of the next transaction,
        // so only a new epoch makes it harmless.
        let may_be_haunted = self.writer.take_ignored() && self.writer.protocol == FIRST;
        if !has_ended || may_be_haunted {
            let note = format!("transaction {transaction} is {outcome:?}; taking a new epoch");
            self.client.trace.note(CLIENTS, note);
            self.begin_anew().await;
        }
        outcome
    }

    async fn fill(&mut self, transaction: u64, change: Option<&Change>) -> Result<(), Refusal> {
        for count in 0..=self.client.entropy.below(3) {
            let (topic, value) =
                (self.client.pick(&self.partitions), format!("t{transaction}-{count}"));
            let producer = self.number * NUMBERS_PER_SESSION;
            self.shared.history.lock().sent_in(value.clone(), producer, transaction);
            let offset = self.writer.write(topic, &value).await?;
            self.shared.acknowledged(&value, Place { partition: topic.index, offset });
            self.client.idle(self.client.pick(&[1, 1, 1, 100, 100, 1500])).await;
        }
        if let Some((key, value)) = change {
            self.writer.write_keyed(self.table, key, value.as_deref()).await?;
            self.writer
                .commit_offset(&self.group(), self.partitions[0], transaction as i64)
                .await?;
        }
        Ok(())
    }

    /// Takes a new epoch, as the same process or as its successor.
    async fn begin_anew(&mut self) {
        if self.client.entropy.chance(50) || !allow_fencing(self.writer.init().await) {
            self.writer.forget_id();
            self.writer.init().await.expect("a successor is never refused");
        }
    }
}

/// Whether it succeeded. A transaction may time out, or be fenced by a delayed InitProducerId.
fn allow_fencing(result: Result<(), Refusal>) -> bool {
    match result {
        Ok(()) => true,
        Err(Refusal::Answered(
            InvalidProducerEpoch | InvalidTxnState | ProducerFenced | TransactionAbortable,
        )) => false,
        Err(refusal) => panic!("a transactional producer got {refusal:?}"),
    }
}
