//! What a producer's batch must pass before it may enter a log.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;

use super::{
    ATTRIBUTES_AT, BatchError, Codec, Header, LOG_APPEND_TIME, MAX_TIMESTAMP_AT, NO_TIMESTAMP,
    Record, check_crc, for_each_record, overwrite, seal,
};
use crate::Failure;

/// Bounds the reply to bad records. librdkafka's batches hold this many by default.
pub const MOST_BLAMED: usize = 10_000;

/// What the topic and the request's version allow.
#[derive(Clone, Debug)]
pub struct Rules {
    pub max_bytes: usize,
    pub max_decompressed_record_bytes: usize,
    pub allows_zstd: bool,
    pub needs_keys: bool,
    /// The times that producers may give their records.
    pub timestamps: RangeInclusive<i64>,
    /// Set if the broker's time replaces the producer's.
    pub log_append_time: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rejection {
    pub failure: Failure,
    /// The records to blame, if the fault is in records. `failure` is that of the first.
    pub record_indexes: Vec<i32>,
}

impl From<Failure> for Rejection {
    fn from(failure: Failure) -> Self {
        Self { failure, record_indexes: Vec::new() }
    }
}

impl From<BatchError> for Rejection {
    fn from(error: BatchError) -> Self {
        let code = match error {
            BatchError::Checksum | BatchError::Compression(_) => ResponseError::CorruptMessage,
            BatchError::Malformed(_) | BatchError::Format(0 | 1) => ResponseError::InvalidRecord,
            BatchError::Format(_) => ResponseError::CorruptMessage,
            BatchError::TooLarge => ResponseError::MessageTooLarge,
        };
        Failure::new(code, error.to_string()).into()
    }
}

/// Checks that `batch` is exactly one sound batch, and sets its maximum timestamp.
pub fn validate(batch: &mut [u8], rules: &Rules) -> Result<Header, Rejection> {
    let mut header = Header::parse(batch)?;
    check_envelope(&header, batch.len(), rules)?;
    check_crc(batch)?;
    check_header(&header, rules)?;

    let is_compressed = header.codec()? != Codec::None;
    let max_record_bytes =
        if is_compressed { rules.max_decompressed_record_bytes } else { usize::MAX };
    let (mut index, mut newest) = (0, NO_TIMESTAMP);
    let (mut first_failure, mut blamed) = (None, Vec::new());
    for_each_record(batch, |record| {
        if blamed.len() < MOST_BLAMED
            && let Err(failure) = check_record(index, &record, max_record_bytes, rules)
        {
            first_failure.get_or_insert(failure);
            blamed.push(index);
        }
        newest = newest.max(record.timestamp);
        index += 1;
    })?;
    if let Some(failure) = first_failure {
        return Err(Rejection { failure, record_indexes: blamed });
    }

    // Time lookups and retention trust this field, and some clients leave it at -1.
    if rules.log_append_time.is_some() || header.max_timestamp != newest {
        header.max_timestamp = rules.log_append_time.unwrap_or(newest);
        header.attributes |= rules.log_append_time.map_or(0, |_| LOG_APPEND_TIME);
        overwrite(batch, MAX_TIMESTAMP_AT, &header.max_timestamp.to_be_bytes());
        overwrite(batch, ATTRIBUTES_AT, &header.attributes.to_be_bytes());
        header.crc = seal(batch);
    }
    Ok(header)
}

fn check_envelope(header: &Header, bytes: usize, rules: &Rules) -> Result<(), Failure> {
    if header.total_bytes != bytes {
        return Err(invalid("a produce must hold exactly one whole batch for each partition"));
    }
    check_size(bytes, rules.max_bytes)
}

pub(super) fn check_size(bytes: usize, max_bytes: usize) -> Result<(), Failure> {
    if bytes > max_bytes {
        let message = format!(
            "the batch has {bytes} bytes and max.message.bytes is {max_bytes}; \
             send smaller batches, or raise that setting"
        );
        return Err(Failure::new(ResponseError::MessageTooLarge, message));
    }
    Ok(())
}

fn check_header(header: &Header, rules: &Rules) -> Result<(), Failure> {
    if header.codec() == Ok(Codec::Zstd) && !rules.allows_zstd {
        let message = "zstd needs Produce version 7; upgrade the client or pick another codec";
        return Err(Failure::new(ResponseError::UnsupportedCompressionType, message));
    }
    if header.has_log_append_time() {
        let message = "only a broker may mark a batch as having the log's append time";
        return Err(Failure::new(ResponseError::InvalidTimestamp, message));
    }
    if header.base_offset != 0 {
        return Err(invalid("a producer's batch must have base offset 0"));
    }
    if header.record_count <= 0 || header.record_count - 1 != header.last_offset_delta {
        return Err(invalid("a batch must hold at least one record, and one for each offset"));
    }
    if header.is_control() {
        return Err(invalid("only a broker may write control records"));
    }
    if header.is_transactional() && !header.has_producer() {
        return Err(invalid("a transactional batch needs a producer id"));
    }
    if header.has_producer() && (header.base_sequence < 0 || header.producer_epoch < 0) {
        return Err(invalid("a batch with a producer id needs an epoch and a sequence number"));
    }
    Ok(())
}

#[inline]
fn check_record(
    index: i32,
    record: &Record<'_>,
    max_bytes: usize,
    rules: &Rules,
) -> Result<(), Failure> {
    if record.size_bytes > max_bytes {
        return Err(invalid(
            "a record is larger than max.decompressed.message.bytes; send smaller records, or raise that setting",
        ));
    }
    if record.offset != i64::from(index) {
        return Err(invalid("the records of a batch must have consecutive offsets"));
    }
    if rules.needs_keys && record.key.is_none() {
        return Err(invalid("a compacted topic needs a key on every record"));
    }
    let time_is_kept = rules.log_append_time.is_none() && record.timestamp != NO_TIMESTAMP;
    if time_is_kept && !rules.timestamps.contains(&record.timestamp) {
        return Err(untimely(record.timestamp, &rules.timestamps));
    }
    Ok(())
}

#[cold]
fn untimely(timestamp: i64, allowed: &RangeInclusive<i64>) -> Failure {
    let message = format!(
        "timestamp {timestamp} is outside {allowed:?}; correct the producer's clock, or raise \
         message.timestamp.before.max.ms or message.timestamp.after.max.ms"
    );
    Failure::new(ResponseError::InvalidTimestamp, message)
}

#[cold]
fn invalid(message: &str) -> Failure {
    Failure::new(ResponseError::InvalidRecord, message)
}
