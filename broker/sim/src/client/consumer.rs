//! A consumer of one partition, which drops markers and aborted records as Java's does.

use std::collections::BTreeSet;

use klamm_protocol::batch::{Marker, batches, check_crc, for_each_record};
use klamm_protocol::messages::fetch_response::PartitionData;

use super::{Client, Cursor, LATEST};
use crate::Topic;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isolation {
    Uncommitted = 0,
    Committed = 1,
}

pub struct Consumed {
    pub offset: i64,
    pub key: Option<String>,
    pub value: Option<String>,
}

/// It starts at offset 0.
pub struct Consumer {
    cursor: Cursor,
    offset: i64,
    /// Otherwise a gap between two batches fails the run.
    pub is_compacted: bool,
}

impl Consumer {
    pub fn new(client: Client, topic: Topic, isolation: Isolation, max_bytes: i32) -> Self {
        let cursor = Cursor { isolation, max_bytes, ..Cursor::new(client, topic) };
        Self { cursor, offset: 0, is_compacted: false }
    }

    /// Retries Fetch until it succeeds, perhaps with nothing.
    pub async fn poll(&mut self) -> Vec<Consumed> {
        let found = self.cursor.fetch_from(self.offset).await;
        self.sift(found)
    }

    /// The rest, up to the latest offset, or the last stable one if only that may be read.
    pub async fn read_to_end(&mut self) -> Vec<Consumed> {
        let end = self.cursor.offset_at(LATEST).await;
        self.read_to(end).await
    }

    pub async fn read_to(&mut self, end: i64) -> Vec<Consumed> {
        let mut records = Vec::new();
        while self.offset < end {
            records.extend(self.poll().await);
        }
        records
    }

    fn sift(&mut self, found: PartitionData) -> Vec<Consumed> {
        let topic = self.cursor.topic;
        let end = match self.cursor.isolation {
            Isolation::Uncommitted => found.high_watermark,
            Isolation::Committed => found.last_stable_offset,
        };
        let mut aborts = found.aborted_transactions.unwrap_or_default();
        aborts.sort_by_key(|abort| abort.first_offset);
        let mut aborts = aborts.into_iter().peekable();
        let (mut hidden, mut records) = (BTreeSet::new(), Vec::new());
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();

        let bytes = found.records.expect("records are never null");
        for batch in batches(&bytes) {
            let (header, batch) = batch.expect("batches are whole");
            check_crc(batch).expect("batches are intact");
            let follows = header.base_offset == self.offset
                || (self.is_compacted && header.base_offset > self.offset);
            assert!(follows, "at offset {} of {topic:?}, a consumer got {header:?}", self.offset);
            self.offset = header.next_offset();
            assert!(self.offset <= end, "a consumer of {topic:?} was given records above {end}");

            while let Some(abort) = aborts.next_if(|abort| abort.first_offset < self.offset) {
                hidden.insert(abort.producer_id.0);
            }
            if header.is_control() {
                if Marker::read(batch).is_some_and(|marker| !marker.commit) {
                    hidden.remove(&header.producer_id);
                }
            } else if !(header.is_transactional() && hidden.contains(&header.producer_id)) {
                let read = for_each_record(batch, |record| {
                    let (key, value) = (record.key.map(text), record.value.map(text));
                    records.push(Consumed { offset: record.offset, key, value });
                });
                read.expect("records are well formed");
            }
        }
        records
    }
}
