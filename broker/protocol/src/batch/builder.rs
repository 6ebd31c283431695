//! Writes uncompressed batches, for the records that a broker makes itself.

use bytes::{BufMut, BytesMut};

use super::{HEADER_BYTES, Header, NO_TIMESTAMP, TRANSACTIONAL};
use crate::wire::put_signed;

pub struct Builder {
    batch: BytesMut,
    record: Vec<u8>,
    count: i32,
    base_timestamp: i64,
    max_timestamp: i64,
    producer: (i64, i16, i32),
    pub(super) attributes: i16,
}

impl Default for Builder {
    fn default() -> Self {
        Self {
            batch: BytesMut::zeroed(HEADER_BYTES),
            record: Vec::new(),
            count: 0,
            base_timestamp: NO_TIMESTAMP,
            max_timestamp: NO_TIMESTAMP,
            producer: (-1, -1, -1),
            attributes: 0,
        }
    }
}

impl Builder {
    pub fn new() -> Self {
        Self::default()
    }

    /// Marks the batch as an idempotent producer's.
    pub fn producer(mut self, id: i64, epoch: i16, base_sequence: i32) -> Self {
        self.producer = (id, epoch, base_sequence);
        self
    }

    /// Makes the batch part of its producer's transaction.
    pub fn transactional(mut self) -> Self {
        self.attributes |= TRANSACTIONAL;
        self
    }

    pub fn push(&mut self, timestamp: i64, key: Option<&[u8]>, value: Option<&[u8]>) {
        if self.count == 0 {
            self.base_timestamp = timestamp;
        }
        self.max_timestamp = self.max_timestamp.max(timestamp);

        self.record.clear();
        self.record.put_u8(0);
        put_signed(&mut self.record, timestamp.wrapping_sub(self.base_timestamp));
        put_signed(&mut self.record, self.count.into());
        for field in [key, value] {
            put_signed(&mut self.record, field.map_or(-1, |bytes| bytes.len() as i64));
            self.record.put_slice(field.unwrap_or_default());
        }
        put_signed(&mut self.record, 0);

        put_signed(&mut self.batch, self.record.len() as i64);
        self.batch.put_slice(&self.record);
        self.count += 1;
    }

    /// The size of the batch so far.
    pub fn total_bytes(&self) -> usize {
        self.batch.len()
    }

    /// The batch, at offset 0 with no leader epoch, as a producer sends it.
    pub fn finish(mut self) -> BytesMut {
        let (producer_id, producer_epoch, base_sequence) = self.producer;
        let header = Header {
            base_offset: 0,
            total_bytes: self.batch.len(),
            leader_epoch: -1,
            crc: 0,
            attributes: self.attributes,
            last_offset_delta: self.count - 1,
            base_timestamp: self.base_timestamp,
            max_timestamp: self.max_timestamp,
            producer_id,
            producer_epoch,
            base_sequence,
            record_count: self.count,
        };
        header.write_over(&mut self.batch);
        self.batch
    }
}
