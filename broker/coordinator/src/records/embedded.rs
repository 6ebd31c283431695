//! The subscriptions and assignments that consumers carry inside the classic protocol. Each version
//! only adds fields at the end, so a newer one reads as the newest that is known.

use bytes::{Buf, BufMut, Bytes};

use super::RecordError;
use super::fields::{PutFields, blob, optional_text, text};

const NEWEST_VERSION: i16 = 3;

pub(crate) type NamedPartitions<'a> = Vec<(&'a str, Vec<i32>)>;

pub(crate) struct ClassicSubscription<'a> {
    pub topics: Vec<&'a str>,
    /// What a cooperative member goes on reading while it rejoins.
    pub owned: NamedPartitions<'a>,
    pub rack_id: Option<&'a str>,
}

fn list<'a, T>(
    input: &mut &'a [u8],
    mut read: impl FnMut(&mut &'a [u8]) -> Result<T, RecordError>,
) -> Result<Vec<T>, RecordError> {
    (0..input.try_get_i32()?).map(|_| read(input)).collect()
}

fn partitions<'a>(input: &mut &'a [u8]) -> Result<NamedPartitions<'a>, RecordError> {
    list(input, |input| Ok((text(input)?, list(input, |input| Ok(input.try_get_i32()?))?)))
}

/// Only the topics, with which every version starts.
pub(crate) fn subscribed_topics(mut subscription: &[u8]) -> Result<Vec<&str>, RecordError> {
    let _version = subscription.try_get_i16()?;
    list(&mut subscription, text)
}

pub(crate) fn read_subscription(mut input: &[u8]) -> Result<ClassicSubscription<'_>, RecordError> {
    let input = &mut input;
    let (version, topics, _user_data) = (input.try_get_i16()?, list(input, text)?, blob(input)?);
    let owned = if version >= 1 { partitions(input)? } else { Vec::new() };
    let _generation = if version >= 2 { input.try_get_i32()? } else { -1 };
    let rack_id = if version >= 3 { optional_text(input)? } else { None };
    Ok(ClassicSubscription { topics, owned, rack_id })
}

/// `None` if it is malformed, or if its assignor has added data of its own.
pub(crate) fn read_assignment(mut input: &[u8]) -> Option<NamedPartitions<'_>> {
    if input.is_empty() {
        return Some(Vec::new());
    }
    let _version = input.try_get_i16().ok()?;
    let assigned = partitions(&mut input).ok()?;
    blob(&mut input).ok()?.is_empty().then_some(assigned)
}

/// In a version that the sender of `subscription` can read.
pub(crate) fn write_assignment(mut subscription: &[u8], assigned: &NamedPartitions) -> Bytes {
    let mut out = Vec::new();
    out.put_i16(subscription.try_get_i16().unwrap_or(0).clamp(0, NEWEST_VERSION));
    out.put_i32(assigned.len() as i32);
    for (topic, indexes) in assigned {
        out.put_text(topic);
        out.put_i32(indexes.len() as i32);
        indexes.iter().for_each(|index| out.put_i32(*index));
    }
    let no_user_data = -1;
    out.put_i32(no_user_data);
    out.into()
}
