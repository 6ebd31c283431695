use std::sync::Arc;

use klamm_config::BrokerConfig;
use klamm_protocol::ResponseError::{self, *};

use super::Protocol::{EpochPerTransaction, Original};
use super::*;
use crate::{Now, Record, RecordError, Step};

const ID: &str = "pay";
const ORDERS: (&str, i32) = ("orders", 3);
const TIMEOUT_MS: i32 = 30_000;
const LAST: i16 = i16::MAX - 1;

/// A shard, and in its step, all that it has written.
struct Story {
    shard: TransactionShard,
    step: Step,
    spare_ids: std::ops::RangeFrom<i64>,
}

fn empty_shard() -> TransactionShard {
    TransactionShard::new(Arc::new(BrokerConfig::from_pairs([("node.id", "1")]).unwrap()))
}

impl Story {
    /// With producer 7 at `epoch`.
    fn at(epoch: i16) -> (Self, Producer) {
        let step = Step::new(Now { steady_ms: 0, wall_ms: 1000 }, usize::MAX);
        let mut story = Self { shard: empty_shard(), step, spare_ids: 7.. };
        let producer = (0..=epoch).map(|_| story.init(None).unwrap()).max_by_key(|it| it.epoch);
        story.step.records.drain(..epoch as usize);
        (story, producer.unwrap())
    }

    fn spare_id(&mut self) -> Option<i64> {
        self.shard.needs_spare_id(ID).then(|| self.spare_ids.next().unwrap())
    }

    fn init(&mut self, claimed: Option<Producer>) -> Result<Producer, ResponseError> {
        let spare_id = self.spare_id();
        self.shard.init(&mut self.step, ID, claimed, TIMEOUT_MS, spare_id)
    }

    fn add(&mut self, producer: Producer) -> Result<(), ResponseError> {
        self.shard.add(&mut self.step, ID, producer, &[ORDERS], Original)
    }

    fn end(
        &mut self,
        it: Producer,
        commit: bool,
        protocol: Protocol,
    ) -> Result<Producer, ResponseError> {
        let spare_id = self.spare_id();
        self.shard.end(&mut self.step, ID, it, commit, protocol, spare_id)
    }

    /// Gives the producer and the outcome on the markers.
    fn mark(&mut self) -> (Producer, bool) {
        let [decided] = self.shard.take_decided().try_into().unwrap();
        self.shard.complete(&mut self.step, &decided.id);
        (decided.producer, decided.commit)
    }

    fn pass(&mut self, time_ms: u64) {
        self.step.now.steady_ms += time_ms;
        self.step.now.wall_ms += time_ms as i64;
        self.shard.tick(&mut self.step);
    }

    fn fail_over(&mut self) {
        let mut successor = empty_shard();
        for Record { key, value } in &self.step.records {
            successor.replay(&self.step, key, value.as_deref()).unwrap();
        }
        assert_eq!(successor.get(ID), self.shard.get(ID));
        assert_eq!(successor.memory_bytes(), self.shard.memory_bytes());
        self.shard = successor;
    }

    fn state(&self) -> Option<&'static str> {
        self.shard.get(ID).map(|it| it.state.name())
    }
}

#[test]
fn a_record_has_kafkas_layout() {
    let (mut story, producer) = Story::at(1);
    story.shard.add(&mut story.step, ID, producer, &[ORDERS], EpochPerTransaction).unwrap();
    let value: [&[u8]; 10] = [
        &[0, 1],
        &7_i64.to_be_bytes(),
        &[0, 1],
        &TIMEOUT_MS.to_be_bytes(),
        &[1],
        b"\x02\x07orders",
        &[2, 0, 0, 0, 3, 0],
        &1000_i64.to_be_bytes(),
        &1000_i64.to_be_bytes(),
        &[1, 2, 2, 0, 2],
    ];
    let (key, value) = (b"\0\0\0\x03pay".to_vec(), value.concat());
    assert_eq!(story.step.records[1], Record { key: key.clone(), value: Some(value.clone()) });

    let mut replay = |key: &[u8], value: &[u8]| story.shard.replay(&story.step, key, Some(value));
    for bytes in 0..value.len() {
        assert_eq!(replay(&key, &value[..bytes]), Err(RecordError::Malformed));
    }
    assert_eq!(replay(&key, &[0, 2]), Err(RecordError::Format(2)));
    assert_eq!(replay(&[0, 9], &[]), Ok(()));
}

#[test]
fn the_original_protocol_keeps_its_epoch_and_recognises_a_retry_by_its_outcome() {
    let (mut story, producer) = Story::at(0);
    assert_eq!(story.end(producer, false, Original), Err(InvalidTxnState));
    for commit in [true, false] {
        assert_eq!(story.shard.verify(ID, producer, ORDERS), Err(TransactionAbortable));
        story.add(producer).unwrap();
        assert_eq!(story.shard.verify(ID, producer, ORDERS), Ok(()));
        assert_eq!(story.end(producer, commit, Original), Ok(producer));
        assert_eq!(story.add(producer), Err(ConcurrentTransactions));
        assert_eq!(story.shard.verify(ID, producer, ORDERS), Err(ConcurrentTransactions));
        story.fail_over();
        assert_eq!(story.mark(), (producer, commit));
        assert_eq!(story.end(producer, commit, Original), Ok(producer));
        assert_eq!(story.end(producer, !commit, Original), Err(InvalidTxnState));
    }
    assert_eq!(story.add(Producer::new(8, 0)), Err(InvalidProducerIdMapping));
    assert_eq!(story.add(Producer::new(7, 1)), Err(ProducerFenced));
}

#[test]
fn protocol_2_bumps_the_epoch_and_recognises_a_retry_by_the_old_one() {
    let (mut story, first) = Story::at(0);
    let (second, third) = (Producer::new(7, 1), Producer::new(7, 2));
    assert_eq!(story.end(first, true, EpochPerTransaction), Err(InvalidTxnState));
    story.add(first).unwrap();
    assert_eq!(story.end(first, true, EpochPerTransaction), Ok(second));
    assert_eq!(story.end(first, true, EpochPerTransaction), Err(ConcurrentTransactions));
    assert_eq!(story.mark(), (second, true));
    story.fail_over();
    assert_eq!(story.end(first, true, EpochPerTransaction), Ok(second));
    assert_eq!(story.end(first, false, EpochPerTransaction), Err(InvalidTxnState));
    assert_eq!(story.end(second, true, EpochPerTransaction), Err(InvalidTxnState));
    assert_eq!(story.end(second, false, EpochPerTransaction), Ok(third));
    assert_eq!(story.mark(), (third, false));
    assert_eq!(story.end(first, true, EpochPerTransaction), Err(ProducerFenced));
}

#[test]
fn a_new_client_aborts_the_open_transaction_and_fences_its_owner() {
    let (mut story, old) = Story::at(0);
    story.add(old).unwrap();
    assert_eq!(story.init(None), Err(ConcurrentTransactions));
    assert_eq!(story.mark(), (Producer::new(7, 1), false));
    let new = story.init(None).unwrap();
    assert_eq!(story.init(Some(old)), Err(ProducerFenced));
    story.add(new).unwrap();
    assert_eq!(story.init(Some(old)), Err(ProducerFenced));
    assert_eq!(story.end(old, true, Original), Err(ProducerFenced));
    assert_eq!(story.state(), Some("Ongoing"));
}

#[test]
fn a_retried_bump_gives_the_same_epoch_after_a_failover_too() {
    for (epoch, next) in [(0, Producer::new(7, 1)), (LAST, Producer::new(8, 0))] {
        let (mut story, producer) = Story::at(epoch);
        assert_eq!(story.init(Some(producer)), Ok(next));
        story.fail_over();
        assert_eq!(story.init(Some(producer)), Ok(next));
    }
}

#[test]
fn the_last_epoch_ends_under_the_old_id_and_hands_over_to_a_new_one() {
    let (mut story, producer) = Story::at(LAST);
    let next = Producer::new(8, 0);
    story.add(producer).unwrap();
    assert_eq!(story.end(producer, true, EpochPerTransaction), Ok(next));
    assert_eq!(story.add(next), Err(ConcurrentTransactions));
    story.fail_over();
    assert_eq!(story.mark(), (Producer::new(7, i16::MAX), true));
    assert_eq!(story.end(producer, true, EpochPerTransaction), Ok(next));
    assert_eq!(story.add(next), Ok(()));
}

#[test]
fn no_client_is_given_the_epoch_that_fenced_the_last() {
    type Recovery = fn(&mut Story, Producer) -> Result<Producer, ResponseError>;
    let recoveries: [Recovery; 3] = [
        |story, _| story.init(None),
        |story, producer| story.init(Some(producer)),
        |story, producer| story.end(producer, false, EpochPerTransaction),
    ];
    for recover in recoveries {
        let (mut story, producer) = Story::at(LAST);
        story.add(producer).unwrap();
        story.pass(TIMEOUT_MS as u64);
        let (fencing, _) = story.mark();
        assert_eq!(story.add(fencing), Err(ProducerFenced));
        assert_eq!(recover(&mut story, producer), Ok(Producer::new(8, 0)));
    }
}

#[test]
fn a_transaction_times_out_from_its_start_and_an_idle_id_expires() {
    let (mut story, producer) = Story::at(0);
    story.add(producer).unwrap();
    story.pass(20_000);
    story.shard.add(&mut story.step, ID, producer, &[("other", 0)], Original).unwrap();
    story.fail_over();
    story.pass(9999);
    assert_eq!(story.state(), Some("Ongoing"));
    story.pass(1);
    assert_eq!((story.state(), story.shard.next_deadline_ms()), (Some("PrepareAbort"), None));
    story.mark();
    assert_eq!(story.init(Some(producer)), Ok(Producer::new(7, 1)));

    story.pass(604_800_000 - 1);
    assert_eq!(story.state(), Some("Empty"));
    story.pass(3_600_000);
    story.fail_over();
    assert_eq!((story.state(), story.shard.memory_bytes()), (None, 0));
    assert_eq!(story.add(producer), Err(InvalidProducerIdMapping));
}

#[test]
fn a_full_table_takes_nothing_new_but_still_ends_transactions() {
    let (mut story, producer) = Story::at(0);
    story.add(producer).unwrap();
    story.step.room_bytes = 0;
    let Story { shard, step, .. } = &mut story;
    assert_eq!(shard.init(step, "more", None, 1, Some(9)), Err(CoordinatorNotAvailable));
    assert_eq!(shard.add(step, ID, producer, &[("b", 0)], Original), Err(CoordinatorNotAvailable));
    assert!(step.events[0].contains("klamm.memory.bytes"));
    story.end(producer, true, Original).unwrap();
    assert_eq!(story.mark(), (producer, true));
}

#[test]
fn bad_ids_and_timeouts_are_refused() {
    let (Story { mut shard, mut step, .. }, _) = Story::at(0);
    for id in [String::new(), "x".repeat(1 << 15)] {
        assert_eq!(shard.init(&mut step, &id, None, 1, Some(9)), Err(InvalidRequest));
    }
    for timeout_ms in [0, -1, 900_001] {
        assert_eq!(
            shard.init(&mut step, ID, None, timeout_ms, None),
            Err(InvalidTransactionTimeout)
        );
    }
}

#[test]
fn a_stored_id_that_no_request_could_name_is_not_loaded() {
    let (story, _) = Story::at(0);
    let Record { key, value } = records::write("", story.shard.get(ID));
    let loaded = empty_shard().replay(&story.step, &key, value.as_deref());
    assert_eq!(loaded, Err(RecordError::Malformed));
}
