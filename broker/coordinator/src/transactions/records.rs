//! The records of `__transaction_state`, in Kafka's formats, so that its tools can read them.

use bytes::{Buf, BufMut};

use super::{Partitions, Producer, Protocol, State, Transaction};
use crate::records::fields::{PutFields, compact_text, take, text, varint};
use crate::{Record, RecordError};

const KEY: i16 = 0;
const VALUE: i16 = 1;
const PREVIOUS_ID_TAG: usize = 0;
const NEXT_ID_TAG: usize = 1;
const PROTOCOL_TAG: usize = 2;
/// Klamm's own, which Kafka's readers skip. Without it a failover fences a client that retries.
const PREVIOUS_EPOCH_TAG: usize = 100;

pub(super) fn write(id: &str, transaction: Option<&Transaction>) -> Record {
    let mut key = Vec::with_capacity(id.len() + 4);
    key.put_i16(KEY);
    key.put_text(id);
    Record { key, value: transaction.map(write_value) }
}

fn write_value(transaction: &Transaction) -> Vec<u8> {
    let mut value = Vec::with_capacity(128);
    value.put_i16(VALUE);
    value.put_i64(transaction.producer.id);
    value.put_i16(transaction.producer.epoch);
    value.put_i32(transaction.timeout_ms);
    value.put_u8(State::ALL.iter().take_while(|state| **state != transaction.state).count() as u8);
    // An id that has had no transaction has a null list.
    value.put_varint(transaction.partitions.len() + usize::from(transaction.state != State::Empty));
    for (topic, indexes) in &transaction.partitions {
        value.put_compact_text(topic);
        value.put_varint(indexes.len() + 1);
        indexes.iter().for_each(|index| value.put_i32(*index));
        value.put_varint(0);
    }
    value.put_i64(transaction.updated_at_ms);
    value.put_i64(transaction.started_at_ms);

    let Transaction { former, next_id, protocol, .. } = *transaction;
    let protocol = Some(protocol as i16).filter(|number| *number != 0);
    let tags = [
        former.map(|former| (PREVIOUS_ID_TAG, former.id.to_be_bytes().to_vec())),
        next_id.map(|id| (NEXT_ID_TAG, id.to_be_bytes().to_vec())),
        protocol.map(|number| (PROTOCOL_TAG, number.to_be_bytes().to_vec())),
        former.map(|former| (PREVIOUS_EPOCH_TAG, former.epoch.to_be_bytes().to_vec())),
    ];
    value.put_varint(tags.iter().flatten().count());
    for (tag, field) in tags.into_iter().flatten() {
        value.put_varint(tag);
        value.put_varint(field.len());
        value.put_slice(&field);
    }
    value
}

/// `None` for a kind of record that this version does not know.
pub(super) fn read<'a>(
    mut key: &'a [u8],
    value: Option<&[u8]>,
) -> Result<Option<(&'a str, Option<Transaction>)>, RecordError> {
    if key.try_get_i16()? != KEY {
        return Ok(None);
    }
    Ok(Some((text(&mut key)?, value.map(read_value).transpose()?)))
}

fn read_value(mut value: &[u8]) -> Result<Transaction, RecordError> {
    let value = &mut value;
    match value.try_get_i16()? {
        VALUE => {}
        version => return Err(RecordError::Format(version)),
    }
    let mut transaction = Transaction {
        producer: Producer { id: value.try_get_i64()?, epoch: value.try_get_i16()? },
        timeout_ms: value.try_get_i32()?,
        state: *State::ALL.get(usize::from(value.try_get_u8()?)).ok_or(RecordError::Malformed)?,
        partitions: read_partitions(value)?,
        updated_at_ms: value.try_get_i64()?,
        started_at_ms: value.try_get_i64()?,
        protocol: Protocol::Original,
        former: None,
        next_id: None,
    };
    let mut previous_id = transaction.producer.id;
    for (tag, mut field) in read_tags(value)? {
        match tag {
            PREVIOUS_ID_TAG => previous_id = field.try_get_i64()?,
            NEXT_ID_TAG => transaction.next_id = Some(field.try_get_i64()?),
            PROTOCOL_TAG if field.try_get_i16()? >= Protocol::EpochPerTransaction as i16 => {
                transaction.protocol = Protocol::EpochPerTransaction;
            }
            PREVIOUS_EPOCH_TAG => {
                transaction.former = Some(Producer::new(previous_id, field.try_get_i16()?));
            }
            _ => {}
        }
    }
    Ok(transaction)
}

fn read_partitions(value: &mut &[u8]) -> Result<Partitions, RecordError> {
    let mut partitions = Partitions::new();
    for _ in 1..varint(value)? {
        let indexes = partitions.entry(compact_text(value)?.to_owned()).or_default();
        for _ in 1..varint(value)? {
            indexes.insert(value.try_get_i32()?);
        }
        read_tags(value)?;
    }
    Ok(partitions)
}

fn read_tags<'a>(value: &mut &'a [u8]) -> Result<Vec<(usize, &'a [u8])>, RecordError> {
    let mut tags = Vec::new();
    for _ in 0..varint(value)? {
        let (tag, bytes) = (varint(value)?, varint(value)?);
        tags.push((tag, take(value, bytes)?));
    }
    Ok(tags)
}
