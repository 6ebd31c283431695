//! The quorum's state machine: the committed image, and the latest entries for brokers to follow.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use klamm_metadata::{Draft, Image, decode_records};
use klamm_quorum::StateMachine;
use tokio::sync::watch;

use crate::wire::{Entry, ToBroker};

/// A broker that is further behind than either limit gets a snapshot.
const MAX_RECENT_ENTRIES: usize = 256;
const MAX_RECENT_BYTES: usize = 2 << 20;

#[derive(Default)]
pub struct Feed {
    pub image: Arc<Image>,
    recent: VecDeque<Entry>,
    recent_bytes: usize,
}

impl Feed {
    fn remember(&mut self, entry: Entry) {
        while self.recent.len() >= MAX_RECENT_ENTRIES || self.recent_bytes > MAX_RECENT_BYTES {
            self.recent_bytes -= self.recent.pop_front().map_or(0, |old| old.records.len());
        }
        self.recent_bytes += entry.records.len();
        self.recent.push_back(entry);
    }
}

/// What takes a broker from `offset` to the present image. `offset` is moved there.
pub fn catch_up(feed: &mut watch::Receiver<Feed>, offset: &mut u64) -> Vec<ToBroker> {
    let feed = feed.borrow_and_update();
    let (from, image) = (*offset, feed.image.clone());
    if from >= image.offset() {
        return Vec::new();
    }
    *offset = image.offset();
    match feed.recent.iter().rposition(|entry| entry.previous == from).filter(|_| from > 0) {
        Some(first) => feed.recent.range(first..).cloned().map(ToBroker::Entry).collect(),
        None => {
            // Encoding takes a while, and must not hold up the next entry.
            drop(feed);
            vec![ToBroker::Snapshot(image.snapshot().into())]
        }
    }
}

pub struct Machine(watch::Sender<Feed>);

impl Machine {
    pub fn new() -> (Self, watch::Receiver<Feed>) {
        let (sender, receiver) = watch::channel(Feed::default());
        (Self(sender), receiver)
    }
}

impl StateMachine for Machine {
    fn apply(&mut self, index: u64, entry: &[u8]) -> Result<(), String> {
        let records = decode_records(entry).map_err(|error| error.to_string())?;
        self.0.send_modify(|feed| {
            let previous = feed.image.offset();
            Arc::make_mut(&mut feed.image).replay(index, records);
            feed.remember(Entry {
                previous,
                offset: index,
                records: Bytes::copy_from_slice(entry),
            });
        });
        Ok(())
    }

    fn snapshot(&self) -> Vec<u8> {
        self.0.borrow().image.snapshot()
    }

    fn restore(&mut self, _index: u64, snapshot: &[u8]) -> Result<(), String> {
        let image = Image::restore(snapshot).map_err(|error| error.to_string())?;
        self.0.send_replace(Feed { image: Arc::new(image), ..Feed::default() });
        Ok(())
    }

    /// No entry is kept, since a broker's image may have the same offset and another history.
    fn recover(&mut self, index: u64) {
        let mut image = Image::clone(&self.0.borrow().image);
        image.replay(index, Draft::recovery(&image, index));
        self.0.send_replace(Feed { image: Arc::new(image), ..Feed::default() });
    }
}

#[cfg(test)]
mod tests {
    use klamm_metadata::{Record, encode_records};

    use super::*;

    /// Entries at the even offsets up to `last`.
    fn feed_up_to(last: u64) -> watch::Receiver<Feed> {
        let (mut machine, feed) = Machine::new();
        for index in (2..=last).step_by(2) {
            let records = encode_records(&[Record::ProducerIds { next: index as i64 }]);
            machine.apply(index, &records).unwrap();
        }
        feed
    }

    #[test]
    fn a_broker_just_behind_gets_only_the_entries_it_lacks() {
        let (mut feed, mut offset) = (feed_up_to(1000), 996);
        let messages = catch_up(&mut feed, &mut offset);
        assert!(matches!(
            messages[..],
            [
                ToBroker::Entry(Entry { offset: 998, .. }),
                ToBroker::Entry(Entry { offset: 1000, .. })
            ]
        ));
        assert!(catch_up(&mut feed, &mut offset).is_empty());
    }

    #[test]
    fn a_broker_far_behind_gets_a_snapshot_and_one_ahead_gets_nothing() {
        let mut feed = feed_up_to(1000);
        assert!(matches!(catch_up(&mut feed, &mut 4)[..], [ToBroker::Snapshot(_)]));
        assert!(catch_up(&mut feed, &mut 1002).is_empty());
    }
}
