//! What was written to one topic, and what was read from it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Debug};

use crate::transactions::Transactions;
use crate::{Outcome, Violation};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub partition: i32,
    pub offset: i64,
}

impl fmt::Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "offset {} of partition {}", self.offset, self.partition)
    }
}

pub(crate) type Verdict<V> = Result<(), Violation<V>>;

#[derive(Clone, Debug)]
struct Write {
    /// Counts the writes sent before this one.
    turn: usize,
    producer: Option<u64>,
    refused: bool,
    /// Where it was first acknowledged or read.
    place: Option<Place>,
}

/// A write's outcome is unknown until it is `acknowledged` or `failed`: it may be stored or not.
#[derive(Clone, Debug)]
pub struct History<V> {
    writes: BTreeMap<V, Write>,
    acknowledged: BTreeSet<Place>,
    /// Everything that was acknowledged or read, and so may never change.
    committed: BTreeMap<Place, V>,
    /// The places of each idempotent producer's writes, by producer, partition and turn.
    turns: BTreeMap<(u64, i32), BTreeMap<usize, Place>>,
    /// Offsets that may only rise, by name and partition.
    marks: BTreeMap<(String, i32), i64>,
    starts: BTreeMap<i32, i64>,
    transactions: Transactions<V>,
}

impl<V> Default for History<V> {
    fn default() -> Self {
        Self {
            writes: BTreeMap::new(),
            acknowledged: BTreeSet::new(),
            committed: BTreeMap::new(),
            turns: BTreeMap::new(),
            marks: BTreeMap::new(),
            starts: BTreeMap::new(),
            transactions: Transactions::default(),
        }
    }
}

impl<V: Clone + Debug + Ord> History<V> {
    /// A write is about to be sent. An idempotent one names its producer, and then must be stored
    /// at most once and in the order of these calls.
    ///
    /// # Panics
    /// If the value was sent before.
    pub fn sent(&mut self, value: V, producer: Option<u64>) {
        assert!(!self.writes.contains_key(&value), "{value:?} is not unique");
        let write = Write { turn: self.writes.len(), producer, refused: false, place: None };
        self.writes.insert(value, write);
    }

    /// Like `sent`, inside a transaction, whose number is unique among all producers' too.
    pub fn sent_in(&mut self, value: V, producer: u64, transaction: u64) {
        self.transactions.add(transaction, value.clone());
        self.sent(value, Some(producer));
    }

    /// What is now known of a transaction. Until this is called it is open, and must stay hidden.
    pub fn transaction(&mut self, transaction: u64, outcome: Outcome) -> Verdict<V> {
        self.transactions.learn(transaction, outcome)
    }

    /// An `acks=all` write succeeded.
    pub fn acknowledged(&mut self, value: &V, place: Place) -> Verdict<V> {
        self.acknowledged.insert(place);
        self.read(value, place)
    }

    /// Every attempt at a write was refused before it could be stored.
    pub fn failed(&mut self, value: &V) -> Verdict<V> {
        let Some(write) = self.writes.get_mut(value) else { return Ok(()) };
        write.refused = true;
        let stored = |place| Err(Violation::RefusedYetStored { value: value.clone(), place });
        write.place.map_or(Ok(()), stored)
    }

    /// A consumer was given a record, or a replica holds it below its high watermark.
    pub fn read(&mut self, value: &V, place: Place) -> Verdict<V> {
        match self.committed.get(&place) {
            Some(first) if first == value => return Ok(()),
            Some(first) => {
                let (first, second) = (first.clone(), value.clone());
                return Err(Violation::Replaced { place, first, second });
            }
            None => {}
        }
        let value = value.clone();
        let write = match self.writes.get_mut(&value) {
            None => return Err(Violation::Invented { value, place }),
            Some(Write { refused: true, .. }) => {
                return Err(Violation::RefusedYetStored { value, place });
            }
            Some(Write { producer: Some(_), place: Some(first), .. }) => {
                return Err(Violation::Repeated { value, first: *first, second: place });
            }
            Some(write) => write,
        };
        write.place.get_or_insert(place);
        let (producer, turn) = (write.producer, write.turn);
        self.committed.insert(place, value);
        producer.map_or(Ok(()), |producer| self.check_order(producer, turn, place))
    }

    /// A `read_committed` consumer was given a record.
    pub fn read_committed(&mut self, value: &V, place: Place) -> Verdict<V> {
        self.read(value, place)?;
        self.transactions.show(value, place)
    }

    /// One reading of a whole partition, from its start to its end, begun after everything else
    /// that this history was told of it. It includes aborted records, but no markers.
    pub fn read_partition(
        &mut self,
        partition: i32,
        records: impl IntoIterator<Item = (i64, V)>,
    ) -> Verdict<V> {
        self.judge_reading(partition, records, false)
    }

    /// Like `read_partition`, for every partition. Their records may be interleaved.
    pub fn read_topic(&mut self, records: impl IntoIterator<Item = (Place, V)>) -> Verdict<V> {
        self.judge_readings(records, false)
    }

    /// Like `read_topic`, by a `read_committed` consumer, once no transaction is open.
    pub fn read_committed_topic(
        &mut self,
        records: impl IntoIterator<Item = (Place, V)>,
    ) -> Verdict<V> {
        // First, since a transaction that shows in any partition must be whole in all.
        let records: Vec<_> = records.into_iter().collect();
        records.iter().try_for_each(|(place, value)| self.read_committed(value, *place))?;
        let shown: BTreeSet<_> = records.iter().map(|(_, value)| value).collect();
        let has_expired = |place: Place| place.offset < self.start(place.partition);
        self.transactions.check_whole(|value| {
            shown.contains(value) || self.writes[value].place.is_some_and(has_expired)
        })?;
        self.judge_readings(records, true)
    }

    fn start(&self, partition: i32) -> i64 {
        self.starts.get(&partition).copied().unwrap_or(0)
    }

    fn judge_reading(
        &mut self,
        partition: i32,
        records: impl IntoIterator<Item = (i64, V)>,
        is_read_committed: bool,
    ) -> Verdict<V> {
        let mut offsets = BTreeSet::new();
        for (offset, value) in records {
            let place = Place { partition, offset };
            if let Some(&previous) = offsets.last().filter(|previous| **previous >= offset) {
                return Err(Violation::ReadBackwards { place, previous });
            }
            self.read(&value, place)?;
            offsets.insert(offset);
        }
        let start = self.start(partition);
        let kept = Place { partition, offset: start }..=Place { partition, offset: i64::MAX };
        let may_be_hidden = |value| is_read_committed && self.transactions.holds(value);
        let mut kept = self.committed.range(kept);
        match kept.find(|(place, value)| !offsets.contains(&place.offset) && !may_be_hidden(*value))
        {
            None => Ok(()),
            Some((&place, value)) if self.acknowledged.contains(&place) => {
                Err(Violation::Lost { value: value.clone(), place })
            }
            Some((&place, value)) => Err(Violation::Vanished { value: value.clone(), place }),
        }
    }

    fn judge_readings(
        &mut self,
        records: impl IntoIterator<Item = (Place, V)>,
        is_read_committed: bool,
    ) -> Verdict<V> {
        let mut partitions: BTreeMap<i32, Vec<_>> =
            self.committed.keys().map(|place| (place.partition, Vec::new())).collect();
        for (place, value) in records {
            partitions.entry(place.partition).or_default().push((place.offset, value));
        }
        partitions
            .into_iter()
            .try_for_each(|(index, records)| self.judge_reading(index, records, is_read_committed))
    }

    /// Retention was allowed to remove everything before `start`.
    pub fn expired_before(&mut self, start: Place) {
        self.starts.insert(start.partition, start.offset);
    }

    /// A broker gave a partition's latest offset, asked after its previous answer arrived.
    pub fn latest_offset(&mut self, place: Place) -> Verdict<V> {
        self.raise("latest offset".to_owned(), place)
    }

    /// A coordinator gave a group's offset, asked after its previous answer arrived.
    pub fn group_offset(&mut self, group: &str, place: Place) -> Verdict<V> {
        self.raise(format!("offset of group {group}"), place)
    }

    /// The places and values of a partition's acknowledged writes, in offset order.
    pub fn acknowledged_in(
        &self,
        partition: i32,
    ) -> impl DoubleEndedIterator<Item = (Place, &V)> + '_ {
        let all = Place { partition, offset: i64::MIN }..=Place { partition, offset: i64::MAX };
        self.acknowledged.range(all).filter_map(|place| Some((*place, self.committed.get(place)?)))
    }

    fn raise(&mut self, what: String, Place { partition, offset }: Place) -> Verdict<V> {
        match self.marks.insert((what.clone(), partition), offset) {
            Some(before) if before > offset => {
                Err(Violation::WentDown { what, partition, before, after: offset })
            }
            _ => Ok(()),
        }
    }

    /// The other writes are already in order, so only this one's neighbours can disagree.
    fn check_order(&mut self, producer: u64, turn: usize, place: Place) -> Verdict<V> {
        let turns = self.turns.entry((producer, place.partition)).or_default();
        let before = turns.range(..turn).next_back().map(|(_, earlier)| (*earlier, place));
        let after = turns.range(turn..).next().map(|(_, later)| (place, *later));
        turns.insert(turn, place);
        match before.into_iter().chain(after).find(|(earlier, later)| earlier > later) {
            None => Ok(()),
            Some((earlier, later)) => Err(Violation::Reordered {
                earlier: self.committed[&earlier].clone(),
                later: self.committed[&later].clone(),
                partition: place.partition,
            }),
        }
    }
}
