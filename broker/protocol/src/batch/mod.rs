//! Record batches in Kafka's format 2, the same on the wire, in the journal and in segments.

mod builder;
mod compression;
mod marker;
mod records;
mod rewrite;
#[cfg(test)]
mod tests;
mod validate;

pub use builder::Builder;
use bytes::BufMut;
pub use compression::{Codec, Compression, MAX_DECOMPRESSED_BYTES, decompressed_bytes};
pub use marker::Marker;
pub use records::{Record, for_each_record};
pub use rewrite::{recompress, retain};
pub use validate::{MOST_BLAMED, Rejection, Rules, validate};

use crate::wire::{Cursor, Malformed};

pub const HEADER_BYTES: usize = 61;
/// A batch's checksum covers it from this byte on.
pub const CHECKSUMMED_FROM: usize = ATTRIBUTES_AT;
pub const NO_TIMESTAMP: i64 = -1;

const MAGIC: u8 = 2;
/// The base offset and the length field, which the length does not count.
const UNCOUNTED_BYTES: usize = 12;
const LEADER_EPOCH_AT: usize = 12;
const MAGIC_AT: usize = 16;
const CRC_AT: usize = 17;
const ATTRIBUTES_AT: usize = 21;
const MAX_TIMESTAMP_AT: usize = 35;

const CODEC: i16 = 0x07;
const LOG_APPEND_TIME: i16 = 0x08;
const TRANSACTIONAL: i16 = 0x10;
const CONTROL: i16 = 0x20;
const DELETE_HORIZON: i16 = 0x40;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BatchError {
    #[error("the batch is malformed: {0}")]
    Malformed(#[from] Malformed),
    #[error("the batch has format {0}, and only format 2 is supported; upgrade the client")]
    Format(u8),
    #[error("the batch does not match its checksum")]
    Checksum,
    #[error("the batch cannot be decompressed: {0}")]
    Compression(String),
    #[error(
        "the batch holds more than {MAX_DECOMPRESSED_BYTES} bytes once decompressed; \
         send smaller batches"
    )]
    TooLarge,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub base_offset: i64,
    /// The size of the whole batch, this header included.
    pub total_bytes: usize,
    pub leader_epoch: i32,
    pub crc: u32,
    pub attributes: i16,
    pub last_offset_delta: i32,
    pub base_timestamp: i64,
    pub max_timestamp: i64,
    pub producer_id: i64,
    pub producer_epoch: i16,
    pub base_sequence: i32,
    pub record_count: i32,
}

impl Header {
    /// Reads the header at the start of `bytes`. The rest of the batch need not follow.
    pub fn parse(bytes: &[u8]) -> Result<Self, BatchError> {
        if let Some(&magic) = bytes.get(MAGIC_AT).filter(|&&magic| magic != MAGIC) {
            return Err(BatchError::Format(magic));
        }
        let mut cursor = Cursor { rest: bytes };
        let base_offset = cursor.i64()?;
        let total_bytes = usize::try_from(cursor.i32()?).unwrap_or(0) + UNCOUNTED_BYTES;
        if total_bytes < HEADER_BYTES {
            return Err(Malformed("its length is less than a header's").into());
        }
        let leader_epoch = cursor.i32()?;
        cursor.take(size_of_val(&MAGIC))?;
        Ok(Self {
            base_offset,
            total_bytes,
            leader_epoch,
            crc: cursor.i32()? as u32,
            attributes: cursor.i16()?,
            last_offset_delta: cursor.i32()?,
            base_timestamp: cursor.i64()?,
            max_timestamp: cursor.i64()?,
            producer_id: cursor.i64()?,
            producer_epoch: cursor.i16()?,
            base_sequence: cursor.i32()?,
            record_count: cursor.i32()?,
        })
    }

    pub fn last_offset(&self) -> i64 {
        self.base_offset.saturating_add(self.last_offset_delta.into())
    }

    pub fn next_offset(&self) -> i64 {
        self.last_offset().saturating_add(1)
    }

    /// Sequences wrap to 0 after `i32::MAX`.
    pub fn last_sequence(&self) -> i32 {
        self.base_sequence.wrapping_add(self.last_offset_delta) & i32::MAX
    }

    pub fn has_producer(&self) -> bool {
        self.producer_id >= 0
    }

    pub fn codec(&self) -> Result<Codec, BatchError> {
        Codec::from_attributes(self.attributes)
    }

    pub fn has_log_append_time(&self) -> bool {
        self.attributes & LOG_APPEND_TIME != 0
    }

    pub fn is_transactional(&self) -> bool {
        self.attributes & TRANSACTIONAL != 0
    }

    pub fn is_control(&self) -> bool {
        self.attributes & CONTROL != 0
    }

    /// When compaction may drop the batch's tombstones or its marker, if it has seen them yet.
    pub fn delete_horizon(&self) -> Option<i64> {
        (self.attributes & DELETE_HORIZON != 0).then_some(self.base_timestamp)
    }

    /// Writes itself at the start of `batch`, with the size and the checksum that `batch` has.
    fn write_over(&self, batch: &mut [u8]) {
        let length = (batch.len() - UNCOUNTED_BYTES) as i32;
        let mut out = &mut batch[..HEADER_BYTES];
        out.put_i64(self.base_offset);
        out.put_i32(length);
        out.put_i32(self.leader_epoch);
        out.put_u8(MAGIC);
        out.put_u32(0);
        out.put_i16(self.attributes);
        out.put_i32(self.last_offset_delta);
        out.put_i64(self.base_timestamp);
        out.put_i64(self.max_timestamp);
        out.put_i64(self.producer_id);
        out.put_i16(self.producer_epoch);
        out.put_i32(self.base_sequence);
        out.put_i32(self.record_count);
        seal(batch);
    }
}

/// The batches in `bytes`, each with its header. Bytes that are not a whole batch end it with an
/// error.
pub fn batches(mut bytes: &[u8]) -> impl Iterator<Item = Result<(Header, &[u8]), BatchError>> {
    std::iter::from_fn(move || {
        if bytes.is_empty() {
            return None;
        }
        let mut cursor = Cursor { rest: std::mem::take(&mut bytes) };
        Some(Header::parse(cursor.rest).and_then(|header| {
            let batch = cursor.take(header.total_bytes)?;
            bytes = cursor.rest;
            Ok((header, batch))
        }))
    })
}

/// Checks one whole batch against its checksum.
pub fn check_crc(batch: &[u8]) -> Result<(), BatchError> {
    if Header::parse(batch)?.crc == crc(batch) { Ok(()) } else { Err(BatchError::Checksum) }
}

/// Gives a batch its place in a log. The checksum does not cover these fields.
pub fn stamp(batch: &mut [u8], base_offset: i64, leader_epoch: i32) {
    overwrite(batch, 0, &base_offset.to_be_bytes());
    overwrite(batch, LEADER_EPOCH_AT, &leader_epoch.to_be_bytes());
}

fn crc(batch: &[u8]) -> u32 {
    crc_fast::crc32_iscsi(&batch[ATTRIBUTES_AT..])
}

fn seal(batch: &mut [u8]) -> u32 {
    let crc = crc(batch);
    overwrite(batch, CRC_AT, &crc.to_be_bytes());
    crc
}

fn overwrite(batch: &mut [u8], position: usize, field: &[u8]) {
    batch[position..position + field.len()].copy_from_slice(field);
}
