//! The records of groups on the consumer protocol. Every value is version 0, with tagged fields.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes};
use klamm_protocol::PartitionId;
use uuid::Uuid;

use super::fields::{
    PutFields, compact_list, compact_text, first_tag, optional_compact_text, take, text, varint,
};
use super::{Entry, Record, RecordError};
use crate::consumer::{ClassicTerms, Held, Holding, Profile, Stage, Subscription, by_topic};

const GROUP_EPOCH_KEY: i16 = 3;
const PROFILE_KEY: i16 = 5;
const TARGET_EPOCH_KEY: i16 = 6;
const TARGET_KEY: i16 = 7;
const HOLDING_KEY: i16 = 8;
const MATCHES_KEY: i16 = 16;
const VALUE_VERSION: i16 = 0;

/// What a record says of a group. The text is a member's id, or a pattern.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum ConsumerEntry<'a> {
    /// With the fingerprint of the subscribed topics.
    GroupEpoch(Option<(i32, i64)>),
    TargetEpoch(Option<i32>),
    Profile(&'a str, Option<Profile>),
    Target(&'a str, Option<Vec<PartitionId>>),
    Holding(&'a str, Option<Holding>),
    Matches(&'a str, Option<BTreeSet<String>>),
}

impl ConsumerEntry<'_> {
    pub(crate) fn is_tombstone(&self) -> bool {
        matches!(
            self,
            Self::GroupEpoch(None)
                | Self::TargetEpoch(None)
                | Self::Profile(_, None)
                | Self::Target(_, None)
                | Self::Holding(_, None)
                | Self::Matches(_, None)
        )
    }
}

fn record<T>(
    kind: i16,
    names: &[&str],
    value: Option<T>,
    write: impl FnOnce(&mut Vec<u8>, T),
) -> Record {
    let mut key = kind.to_be_bytes().to_vec();
    names.iter().for_each(|name| key.put_text(name));
    let value = value.map(|value| {
        let mut bytes = VALUE_VERSION.to_be_bytes().to_vec();
        write(&mut bytes, value);
        bytes
    });
    Record { key, value }
}

impl Record {
    /// The epoch, and the fingerprint of the subscribed topics.
    pub(crate) fn group_epoch(group_id: &str, value: Option<(i32, i64)>) -> Self {
        record(GROUP_EPOCH_KEY, &[group_id], value, write_epoch)
    }

    /// The epoch, and when its target was made.
    pub(crate) fn target_epoch(group_id: &str, value: Option<(i32, i64)>) -> Self {
        record(TARGET_EPOCH_KEY, &[group_id], value, write_epoch)
    }

    pub(crate) fn profile(group_id: &str, member_id: &str, value: Option<&Profile>) -> Self {
        record(PROFILE_KEY, &[group_id, member_id], value, |out, profile| {
            out.put_optional_compact_text(profile.instance_id.as_deref());
            out.put_optional_compact_text(profile.rack_id.as_deref());
            out.put_compact_text(&profile.client_id);
            out.put_compact_text(&profile.client_host);
            write_names(out, &profile.subscription.names);
            out.put_compact_text(&profile.subscription.pattern);
            out.put_i32(profile.rebalance_timeout_ms);
            out.put_optional_compact_text(profile.assignor.as_deref());
            out.put_first_tag(profile.classic.as_ref().map(write_terms).as_deref());
        })
    }

    pub(crate) fn target(group_id: &str, member_id: &str, value: Option<&[PartitionId]>) -> Self {
        record(TARGET_KEY, &[group_id, member_id], value, |out, target| {
            write_partitions(out, target.iter().copied(), None);
            out.put_first_tag(None);
        })
    }

    pub(crate) fn holding(group_id: &str, member_id: &str, value: Option<&Holding>) -> Self {
        record(HOLDING_KEY, &[group_id, member_id], value, |out, holding| {
            out.put_i32(holding.epoch);
            out.put_i32(holding.previous_epoch);
            out.put_u8(holding.stage as u8);
            for held in [&holding.assigned, &holding.revoking] {
                write_partitions(out, held.keys().copied(), Some(held));
            }
            out.put_first_tag(None);
        })
    }

    /// The topics that a pattern matches, as of which version of them, and when.
    pub(crate) fn matches(
        group_id: &str,
        pattern: &str,
        value: Option<(&BTreeSet<String>, u64, i64)>,
    ) -> Self {
        record(MATCHES_KEY, &[group_id, pattern], value, |out, (names, version, at_ms)| {
            write_names(out, names);
            out.put_u64(version);
            out.put_i64(at_ms);
            out.put_first_tag(None);
        })
    }
}

fn write_epoch(out: &mut Vec<u8>, (epoch, tagged): (i32, i64)) {
    out.put_i32(epoch);
    out.put_first_tag((tagged != 0).then_some(&tagged.to_be_bytes()[..]));
}

fn write_terms(terms: &ClassicTerms) -> Vec<u8> {
    let is_present = 1;
    let mut out = vec![is_present];
    out.put_i32(terms.session_timeout_ms);
    out.put_varint(terms.protocols.len() + 1);
    for (name, subscription) in &terms.protocols {
        out.put_compact_text(name);
        out.put_varint(subscription.len() + 1);
        out.put_slice(subscription);
        out.put_first_tag(None);
    }
    out.put_first_tag(None);
    out
}

fn write_names(out: &mut Vec<u8>, names: &BTreeSet<String>) {
    out.put_varint(names.len() + 1);
    names.iter().for_each(|name| out.put_compact_text(name));
}

fn write_numbers(out: &mut Vec<u8>, numbers: impl ExactSizeIterator<Item = i32>) {
    out.put_varint(numbers.len() + 1);
    numbers.for_each(|number| out.put_i32(number));
}

fn write_partitions(
    out: &mut Vec<u8>,
    partitions: impl Iterator<Item = PartitionId>,
    epochs: Option<&Held>,
) {
    let topics = by_topic(partitions);
    out.put_varint(topics.len() + 1);
    for (topic, indexes) in topics {
        out.put_slice(topic.as_bytes());
        write_numbers(out, indexes.iter().copied());
        let tagged = epochs.map(|epochs| {
            let mut tagged = Vec::new();
            let epochs = indexes.iter().map(|&index| epochs[&PartitionId { topic, index }]);
            write_numbers(&mut tagged, epochs);
            tagged
        });
        out.put_first_tag(tagged.as_deref());
    }
}

/// `key` is what follows its `kind`. `None` for any other kind of record.
pub(super) fn read<'a>(
    kind: i16,
    key: &mut &'a [u8],
    value: Option<&[u8]>,
) -> Result<Option<Entry<'a>>, RecordError> {
    if !matches!(kind, GROUP_EPOCH_KEY | PROFILE_KEY..=HOLDING_KEY | MATCHES_KEY) {
        return Ok(None);
    }
    let group_id = text(key)?;
    let entry = match kind {
        GROUP_EPOCH_KEY => ConsumerEntry::GroupEpoch(read_value(value, read_epoch)?),
        TARGET_EPOCH_KEY => {
            ConsumerEntry::TargetEpoch(read_value(value, read_epoch)?.map(|(epoch, _)| epoch))
        }
        PROFILE_KEY => ConsumerEntry::Profile(text(key)?, read_value(value, read_profile)?),
        TARGET_KEY => ConsumerEntry::Target(text(key)?, read_value(value, read_target)?),
        HOLDING_KEY => ConsumerEntry::Holding(text(key)?, read_value(value, read_holding)?),
        _ => ConsumerEntry::Matches(text(key)?, read_value(value, read_matches)?),
    };
    Ok(Some(Entry::Consumer { group_id, entry }))
}

fn read_value<T>(
    value: Option<&[u8]>,
    read: fn(&mut &[u8]) -> Result<T, RecordError>,
) -> Result<Option<T>, RecordError> {
    let Some(mut value) = value else { return Ok(None) };
    match value.try_get_i16()? {
        VALUE_VERSION => read(&mut value).map(Some),
        version => Err(RecordError::Format(version)),
    }
}

fn read_epoch(value: &mut &[u8]) -> Result<(i32, i64), RecordError> {
    Ok((value.try_get_i32()?, first_tag(value)?.map_or(Ok(0), |mut it| it.try_get_i64())?))
}

fn read_names(value: &mut &[u8]) -> Result<BTreeSet<String>, RecordError> {
    compact_list(value, |value| compact_text(value).map(str::to_owned))
}

fn read_numbers(value: &mut &[u8]) -> Result<Vec<i32>, RecordError> {
    compact_list(value, |value| Ok(value.try_get_i32()?))
}

fn read_profile(value: &mut &[u8]) -> Result<Profile, RecordError> {
    let optional = |value: &mut &[u8]| optional_compact_text(value).map(|it| it.map(str::to_owned));
    Ok(Profile {
        instance_id: optional(value)?,
        rack_id: optional(value)?,
        client_id: compact_text(value)?.to_owned(),
        client_host: compact_text(value)?.to_owned(),
        subscription: Arc::new(Subscription {
            names: read_names(value)?,
            pattern: compact_text(value)?.to_owned(),
        }),
        rebalance_timeout_ms: value.try_get_i32()?,
        assignor: optional(value)?,
        classic: first_tag(value)?.map(read_terms).transpose()?,
    })
}

fn read_terms(mut value: &[u8]) -> Result<ClassicTerms, RecordError> {
    let (_is_present, session_timeout_ms) = (value.try_get_u8()?, value.try_get_i32()?);
    let protocols = compact_list(&mut value, |value| {
        let (name, bytes) = (compact_text(value)?.to_owned(), varint(value)?.saturating_sub(1));
        let subscription = Bytes::copy_from_slice(take(value, bytes)?);
        first_tag(value).and(Ok((name, subscription)))
    })?;
    Ok(ClassicTerms { session_timeout_ms, protocols })
}

fn read_matches(value: &mut &[u8]) -> Result<BTreeSet<String>, RecordError> {
    let (names, _version, _at_ms) =
        (read_names(value)?, value.try_get_u64()?, value.try_get_i64()?);
    first_tag(value).and(Ok(names))
}

fn read_target(value: &mut &[u8]) -> Result<Vec<PartitionId>, RecordError> {
    let target = read_partitions(value)?.into_keys().collect();
    first_tag(value).and(Ok(target))
}

/// A target has no epochs, and reads as if they were 0.
fn read_partitions(value: &mut &[u8]) -> Result<Held, RecordError> {
    let mut held = Held::new();
    compact_list::<(), ()>(value, |value| {
        let topic = Uuid::from_slice(take(value, 16)?).or(Err(RecordError::Malformed))?;
        let ids = read_numbers(value)?.into_iter().map(|index| PartitionId { topic, index });
        let epochs = read_numbers(&mut first_tag(value)?.unwrap_or(&[0]))?;
        held.extend(ids.zip(epochs.into_iter().chain(std::iter::repeat(0))));
        Ok(())
    })?;
    Ok(held)
}

fn read_holding(value: &mut &[u8]) -> Result<Holding, RecordError> {
    let stages = [Stage::Stable, Stage::Revoking, Stage::Waiting];
    let holding = Holding {
        epoch: value.try_get_i32()?,
        previous_epoch: value.try_get_i32()?,
        stage: *stages.get(usize::from(value.try_get_u8()?)).ok_or(RecordError::Malformed)?,
        assigned: read_partitions(value)?,
        revoking: read_partitions(value)?,
    };
    first_tag(value).and(Ok(holding))
}
