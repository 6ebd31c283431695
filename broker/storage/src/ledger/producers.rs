//! The latest batches of each idempotent producer, to recognise a retry.

use std::collections::{BTreeMap, VecDeque};

use klamm_protocol::batch::Header;
use serde::{Deserialize, Serialize};

/// How many batches a producer may have in flight, and so may send again.
const WINDOW: usize = 5;
/// Batches above the high watermark are kept too, so that cutting them restores the window.
const MAX_BATCHES: usize = 128;
/// Beyond this, a log forgets the tenth of its producers that appended longest ago.
const MAX_PRODUCERS: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sequence {
    New,
    /// The batch is already in the log, with this largest timestamp.
    Duplicate {
        base_offset: i64,
        last_offset: i64,
        timestamp: i64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SequenceError {
    /// Kafka's OUT_OF_ORDER_SEQUENCE_NUMBER.
    #[error("the batch starts at sequence {found}, but {expected} comes next")]
    OutOfOrder { expected: i32, found: i32 },
    /// Kafka's INVALID_PRODUCER_EPOCH.
    #[error("the batch has producer epoch {found}, but the producer has moved on to {current}")]
    StaleEpoch { current: i16, found: i16 },
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Producers(BTreeMap<i64, Producer>);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Producer {
    /// By the broker's clock, since records may carry any timestamp.
    appended_ms: i64,
    batches: VecDeque<Sent>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Sent {
    epoch: i16,
    sequences: (i32, i32),
    base_offset: i64,
    last_offset: i64,
    timestamp: i64,
}

fn is_sequenced(header: &Header) -> bool {
    header.has_producer() && header.base_sequence >= 0
}

impl Producers {
    pub fn check(&self, header: &Header, log_is_new: bool) -> Result<Sequence, SequenceError> {
        if !is_sequenced(header) {
            return Ok(Sequence::New);
        }
        let (epoch, found) = (header.producer_epoch, header.base_sequence);
        let batches = self.0.get(&header.producer_id).map(|producer| &producer.batches);
        let expected = match batches.and_then(VecDeque::back) {
            // No state can have expired from a new log, so an earlier batch is still on its way.
            None if log_is_new => 0,
            None => found,
            Some(last) if epoch < last.epoch => {
                return Err(SequenceError::StaleEpoch { current: last.epoch, found: epoch });
            }
            Some(last) if epoch > last.epoch => 0,
            Some(last) => last.sequences.1.wrapping_add(1) & i32::MAX,
        };
        let mut window = batches.into_iter().flatten().rev().take(WINDOW);
        let sequences = (found, header.last_sequence());
        match window.find(|sent| sent.epoch == epoch && sent.sequences == sequences) {
            Some(&Sent { base_offset, last_offset, timestamp, .. }) => {
                Ok(Sequence::Duplicate { base_offset, last_offset, timestamp })
            }
            None if found == expected => Ok(Sequence::New),
            None => Err(SequenceError::OutOfOrder { expected, found }),
        }
    }

    pub fn record(&mut self, header: &Header, now_ms: i64, high_watermark: i64) {
        if !is_sequenced(header) {
            return;
        }
        let Producer { appended_ms, batches } = self.0.entry(header.producer_id).or_default();
        *appended_ms = now_ms;
        batches.push_back(Sent {
            epoch: header.producer_epoch,
            sequences: (header.base_sequence, header.last_sequence()),
            base_offset: header.base_offset,
            last_offset: header.last_offset(),
            timestamp: header.max_timestamp,
        });
        while batches.len() > MAX_BATCHES
            || batches.get(WINDOW).is_some_and(|sent| sent.last_offset < high_watermark)
        {
            batches.pop_front();
        }
        if self.0.len() > MAX_PRODUCERS {
            self.forget_least_recent();
        }
    }

    fn forget_least_recent(&mut self) {
        let last_offset =
            |producer: &Producer| producer.batches.back().map(|sent| sent.last_offset);
        let mut last_offsets: Vec<_> = self.0.values().map(last_offset).collect();
        let (_, &mut oldest_kept, _) = last_offsets.select_nth_unstable(MAX_PRODUCERS / 10);
        self.0.retain(|_, producer| last_offset(producer) >= oldest_kept);
    }

    pub fn truncate(&mut self, offset: i64) {
        self.0.retain(|_, producer| {
            producer.batches.retain(|sent| sent.last_offset < offset);
            !producer.batches.is_empty()
        });
    }

    pub fn any_idle_since(&self, time_ms: i64) -> bool {
        self.0.values().any(|producer| producer.appended_ms <= time_ms)
    }

    pub fn expire(&mut self, idle_since_ms: i64) {
        self.0.retain(|_, producer| producer.appended_ms > idle_since_ms);
    }
}

#[cfg(test)]
mod tests {
    use klamm_protocol::batch::Builder;

    use super::*;

    fn header(id: i64, epoch: i16, sequence: i32, offset: i64) -> Header {
        let mut builder = Builder::new().producer(id, epoch, sequence);
        builder.push(0, None, None);
        Header { base_offset: offset, ..Header::parse(&builder.finish()).unwrap() }
    }

    #[test]
    fn a_new_epoch_starts_at_zero_and_fences_the_old_one() {
        let mut producers = Producers::default();
        producers.record(&header(1, 3, 0, 0), 0, 0);
        let check = |epoch, sequence| producers.check(&header(1, epoch, sequence, 1), false);
        assert_eq!(check(4, 0), Ok(Sequence::New));
        assert_eq!(check(4, 1), Err(SequenceError::OutOfOrder { expected: 0, found: 1 }));
        assert_eq!(check(2, 1), Err(SequenceError::StaleEpoch { current: 3, found: 2 }));
    }

    #[test]
    fn an_unknown_producer_may_start_anywhere_except_in_a_new_log() {
        let check = |log_is_new| Producers::default().check(&header(1, 0, 17, 0), log_is_new);
        assert_eq!(check(false), Ok(Sequence::New));
        assert_eq!(check(true), Err(SequenceError::OutOfOrder { expected: 0, found: 17 }));
    }

    #[test]
    fn sequences_wrap_to_zero() {
        let mut producers = Producers::default();
        producers.record(&header(1, 0, i32::MAX, 0), 0, 0);
        assert_eq!(producers.check(&header(1, 0, 0, 1), false), Ok(Sequence::New));
    }

    #[test]
    fn the_table_is_bounded_and_keeps_the_most_recent() {
        let mut producers = Producers::default();
        for id in 0..25_000 {
            producers.record(&header(id, 0, 0, id), 0, 0);
        }
        for sequence in 1..1000 {
            producers.record(&header(24_999, 0, sequence, 25_000 + i64::from(sequence)), 0, 0);
        }
        assert!(producers.0.len() <= MAX_PRODUCERS);
        assert!((16_000..25_000).all(|id| producers.0.contains_key(&id)));
        assert_eq!(producers.0[&24_999].batches.len(), MAX_BATCHES);
    }
}
