//! The control batch that ends a transaction.

use bytes::BytesMut;
use serde::{Deserialize, Serialize};

use super::{Builder, CONTROL, Header, for_each_record};
use crate::wire::Cursor;

const VERSION: [u8; 2] = [0; 2];
const ABORT: i16 = 0;
const COMMIT: i16 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Marker {
    pub commit: bool,
    pub coordinator_epoch: i32,
}

impl Marker {
    /// The batch, at offset 0 with no leader epoch.
    pub fn batch(self, producer_id: i64, epoch: i16, timestamp: i64) -> BytesMut {
        let kind = if self.commit { COMMIT } else { ABORT };
        let key = [VERSION, kind.to_be_bytes()].concat();
        let value = [&VERSION[..], &self.coordinator_epoch.to_be_bytes()].concat();
        let mut builder = Builder::new().producer(producer_id, epoch, -1).transactional();
        builder.attributes |= CONTROL;
        builder.push(timestamp, Some(&key), Some(&value));
        builder.finish()
    }

    /// `None` unless `batch` is a whole control batch that ends a transaction.
    pub fn read(batch: &[u8]) -> Option<Self> {
        Header::parse(batch).ok().filter(Header::is_control)?;
        let mut marker = None;
        for_each_record(batch, |record| marker = Self::decode(record.key, record.value)).ok()?;
        marker
    }

    fn decode(key: Option<&[u8]>, value: Option<&[u8]>) -> Option<Self> {
        let kind = Cursor { rest: key?.get(VERSION.len()..)? }.i16().ok()?;
        let coordinator_epoch = Cursor { rest: value?.get(VERSION.len()..)? }.i32().ok()?;
        matches!(kind, ABORT | COMMIT).then_some(Self { commit: kind == COMMIT, coordinator_epoch })
    }
}
