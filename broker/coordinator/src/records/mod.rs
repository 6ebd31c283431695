//! The records of `__consumer_offsets`, in Kafka's formats, because lag monitors read them.

mod consumer;
pub(crate) mod embedded;
pub(crate) mod fields;

use bytes::{Buf, BufMut, Bytes};
use uuid::Uuid;

pub(crate) use self::consumer::ConsumerEntry;
pub(crate) use self::fields::LONGEST_TEXT_BYTES;
use self::fields::{PutFields, blob, compact_text, first_tag, optional_text, text};
use crate::Committed;

const OFFSET_KEY: i16 = 1;
const GROUP_KEY: i16 = 2;
/// The only version that can hold an expiry time. It has no leader epoch and no topic id.
const EXPIRING_OFFSET_VALUE: i16 = 1;
const OFFSET_VALUE: i16 = 4;
const GROUP_VALUE: i16 = 3;

/// A key and its value. No value is a tombstone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub key: Vec<u8>,
    pub value: Option<Vec<u8>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RecordError {
    #[error("a record is cut short or malformed; only a coordinator may write here")]
    Malformed,
    #[error(
        "a record has format {0}, which this version cannot read; run the version that wrote it"
    )]
    Format(i16),
}

/// A classic group as of its last completed rebalance.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct StoredGroup<'a> {
    pub protocol_type: &'a str,
    pub generation: i32,
    pub protocol: Option<&'a str>,
    pub leader: Option<&'a str>,
    pub changed_at_ms: i64,
    pub members: Vec<StoredMember<'a>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct StoredMember<'a> {
    pub id: &'a str,
    pub instance_id: Option<&'a str>,
    pub client_id: &'a str,
    pub client_host: &'a str,
    pub rebalance_timeout_ms: i32,
    pub session_timeout_ms: i32,
    pub subscription: Bytes,
    pub assignment: Bytes,
}

/// What a record says.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Entry<'a> {
    Offset { group_id: &'a str, topic: &'a str, partition: i32, value: Option<Committed> },
    Group { group_id: &'a str, value: Option<StoredGroup<'a>> },
    Consumer { group_id: &'a str, entry: ConsumerEntry<'a> },
}

impl Record {
    pub(crate) fn offset(
        group_id: &str,
        topic: &str,
        partition: i32,
        value: Option<&Committed>,
    ) -> Self {
        let mut key = Vec::with_capacity(group_id.len() + topic.len() + 10);
        key.put_i16(OFFSET_KEY);
        key.put_text(group_id);
        key.put_text(topic);
        key.put_i32(partition);
        Self { key, value: value.map(write_offset) }
    }

    pub(crate) fn group(group_id: &str, value: Option<&StoredGroup>) -> Self {
        let mut key = Vec::new();
        key.put_i16(GROUP_KEY);
        key.put_text(group_id);
        Self { key, value: value.map(write_group) }
    }
}

impl<'a> Entry<'a> {
    /// `None` for a kind of record that this version does not know. Kafka skips those too, so
    /// that an upgrade can be reverted.
    pub(crate) fn read(
        mut key: &'a [u8],
        value: Option<&'a [u8]>,
    ) -> Result<Option<Self>, RecordError> {
        let key = &mut key;
        Ok(match key.try_get_i16()? {
            OFFSET_KEY => Some(Self::Offset {
                group_id: text(key)?,
                topic: text(key)?,
                partition: key.try_get_i32()?,
                value: value.map(read_offset).transpose()?,
            }),
            GROUP_KEY => Some(Self::Group {
                group_id: text(key)?,
                value: value.map(read_group).transpose()?,
            }),
            kind => consumer::read(kind, key, value)?,
        })
    }
}

fn write_offset(committed: &Committed) -> Vec<u8> {
    let mut value = Vec::with_capacity(committed.metadata.len() + 48);
    if let Some(expires_at_ms) = committed.expires_at_ms {
        value.put_i16(EXPIRING_OFFSET_VALUE);
        value.put_i64(committed.offset);
        value.put_text(&committed.metadata);
        value.put_i64(committed.committed_at_ms);
        value.put_i64(expires_at_ms);
        return value;
    }
    value.put_i16(OFFSET_VALUE);
    value.put_i64(committed.offset);
    value.put_i32(committed.leader_epoch);
    value.put_compact_text(&committed.metadata);
    value.put_i64(committed.committed_at_ms);
    value.put_first_tag(Some(committed.topic_id.as_bytes()));
    value
}

fn read_offset(mut value: &[u8]) -> Result<Committed, RecordError> {
    let value = &mut value;
    match value.try_get_i16()? {
        EXPIRING_OFFSET_VALUE => Ok(Committed {
            offset: value.try_get_i64()?,
            leader_epoch: -1,
            metadata: crate::text(text(value)?),
            committed_at_ms: value.try_get_i64()?,
            expires_at_ms: Some(value.try_get_i64()?).filter(|at_ms| *at_ms != -1),
            topic_id: Uuid::nil(),
        }),
        OFFSET_VALUE => Ok(Committed {
            offset: value.try_get_i64()?,
            leader_epoch: value.try_get_i32()?,
            metadata: crate::text(compact_text(value)?),
            committed_at_ms: value.try_get_i64()?,
            expires_at_ms: None,
            topic_id: (first_tag(value)?.map_or(Ok(Uuid::nil()), Uuid::from_slice))
                .or(Err(RecordError::Malformed))?,
        }),
        version => Err(RecordError::Format(version)),
    }
}

fn write_group(group: &StoredGroup) -> Vec<u8> {
    let mut value = Vec::new();
    value.put_i16(GROUP_VALUE);
    value.put_text(group.protocol_type);
    value.put_i32(group.generation);
    value.put_optional_text(group.protocol);
    value.put_optional_text(group.leader);
    value.put_i64(group.changed_at_ms);
    value.put_i32(group.members.len() as i32);
    for member in &group.members {
        value.put_text(member.id);
        value.put_optional_text(member.instance_id);
        value.put_text(member.client_id);
        value.put_text(member.client_host);
        value.put_i32(member.rebalance_timeout_ms);
        value.put_i32(member.session_timeout_ms);
        value.put_blob(&member.subscription);
        value.put_blob(&member.assignment);
    }
    value
}

fn read_group(mut value: &[u8]) -> Result<StoredGroup<'_>, RecordError> {
    let value = &mut value;
    match value.try_get_i16()? {
        GROUP_VALUE => Ok(StoredGroup {
            protocol_type: text(value)?,
            generation: value.try_get_i32()?,
            protocol: optional_text(value)?,
            leader: optional_text(value)?,
            changed_at_ms: value.try_get_i64()?,
            members: (0..value.try_get_i32()?)
                .map(|_| read_member(value))
                .collect::<Result<_, _>>()?,
        }),
        version => Err(RecordError::Format(version)),
    }
}

fn read_member<'a>(value: &mut &'a [u8]) -> Result<StoredMember<'a>, RecordError> {
    Ok(StoredMember {
        id: text(value)?,
        instance_id: optional_text(value)?,
        client_id: text(value)?,
        client_host: text(value)?,
        rebalance_timeout_ms: value.try_get_i32()?,
        session_timeout_ms: value.try_get_i32()?,
        subscription: blob(value)?,
        assignment: blob(value)?,
    })
}
