//! Reads Produce requests, leaving each batch where it arrived, ready to be stamped.

use bytes::{Buf, BytesMut};
use uuid::Uuid;

use crate::TopicRef;
use crate::decode::MAX_ENTRIES;
use crate::wire::{Cursor, Malformed};

const LARGE_REQUEST_BYTES: usize = 2 << 20;
const FIRST_FLEXIBLE_VERSION: i16 = 9;
const FIRST_VERSION_WITH_IDS: i16 = 13;

#[derive(Debug)]
pub struct Produce {
    pub transactional_id: Option<String>,
    pub acks: i16,
    pub timeout_ms: i32,
    pub topics: Vec<TopicBatches>,
}

#[derive(Debug)]
pub struct TopicBatches {
    pub topic: TopicRef,
    /// Each partition's index and its unchecked records.
    pub partitions: Vec<(i32, BytesMut)>,
}

struct Body {
    rest: BytesMut,
    flexible: bool,
    /// Smaller batches are copied, or a log that kept one would keep the whole request in memory.
    shared_from_bytes: usize,
}

impl Body {
    fn read<T>(
        &mut self,
        read: impl FnOnce(&mut Cursor<'_>, bool) -> Result<T, Malformed>,
    ) -> Result<T, Malformed> {
        let mut cursor = Cursor { rest: &self.rest };
        let value = read(&mut cursor, self.flexible)?;
        let used = self.rest.len() - cursor.rest.len();
        self.rest.advance(used);
        Ok(value)
    }

    fn count(&mut self, allowance: &mut usize) -> Result<usize, Malformed> {
        let count = self.read(|cursor, flexible| cursor.length(flexible))?;
        let count = count.ok_or(Malformed("an array is null"))?;
        *allowance = allowance
            .checked_sub(count)
            .ok_or(Malformed("it names more than 100,000 topics or partitions"))?;
        Ok(count)
    }

    fn partition(&mut self) -> Result<(i32, BytesMut), Malformed> {
        let (index, size) =
            self.read(|cursor, flexible| Ok((cursor.i32()?, cursor.length(flexible)?)))?;
        let size = size.unwrap_or(0);
        if size > self.rest.len() {
            return Err(Malformed("a partition's records run past the end of the request"));
        }
        let records = self.rest.split_to(size);
        let records = if size < self.shared_from_bytes { records[..].into() } else { records };
        self.read(|cursor, flexible| cursor.skip_tags(flexible))?;
        Ok((index, records))
    }
}

impl Produce {
    pub fn read(body: BytesMut, version: i16) -> Result<Self, Malformed> {
        let shared_from_bytes = if body.len() > LARGE_REQUEST_BYTES { body.len() / 8 } else { 0 };
        let mut body =
            Body { shared_from_bytes, rest: body, flexible: version >= FIRST_FLEXIBLE_VERSION };
        let mut request = body.read(|cursor, flexible| {
            Ok(Self {
                transactional_id: cursor.string(flexible)?.map(str::to_owned),
                acks: cursor.i16()?,
                timeout_ms: cursor.i32()?,
                topics: Vec::new(),
            })
        })?;
        let (mut topic_allowance, mut partition_allowance) = (MAX_ENTRIES, MAX_ENTRIES);
        for _ in 0..body.count(&mut topic_allowance)? {
            let topic = body.read(|cursor, flexible| {
                if version >= FIRST_VERSION_WITH_IDS {
                    return Ok(TopicRef::Id(Uuid::from_bytes(cursor.fixed()?)));
                }
                let name = cursor.string(flexible)?.ok_or(Malformed("a topic has no name"))?;
                Ok(TopicRef::Name(name.to_owned().into()))
            })?;
            let count = body.count(&mut partition_allowance)?;
            let partitions = (0..count).map(|_| body.partition()).collect::<Result<_, _>>()?;
            body.read(|cursor, flexible| cursor.skip_tags(flexible))?;
            request.topics.push(TopicBatches { topic, partitions });
        }
        body.read(|cursor, flexible| cursor.skip_tags(flexible))?;
        Ok(request)
    }
}

#[cfg(test)]
mod tests {
    use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
    use kafka_protocol::messages::{ProduceRequest, TopicName};
    use kafka_protocol::protocol::{Encodable, Message};

    use super::*;

    #[test]
    fn every_version_is_read_and_every_prefix_refused() {
        for version in ProduceRequest::VERSIONS.min..=ProduceRequest::VERSIONS.max {
            let partition =
                PartitionProduceData::default().with_index(5).with_records(Some("abc".into()));
            let topic = TopicProduceData::default().with_partition_data(vec![partition; 2]);
            let (topic, expected) = if version >= FIRST_VERSION_WITH_IDS {
                (topic.with_topic_id(Uuid::max()), TopicRef::Id(Uuid::max()))
            } else {
                (topic.with_name(TopicName("orders".into())), TopicRef::Name("orders".into()))
            };
            let mut body = BytesMut::new();
            let request = ProduceRequest::default().with_acks(-1).with_topic_data(vec![topic]);
            request.encode(&mut body, version).unwrap();

            let read = Produce::read(body.clone(), version).unwrap();
            assert_eq!((read.acks, &read.topics[0].topic), (-1, &expected));
            assert_eq!(read.topics[0].partitions, vec![(5, BytesMut::from("abc")); 2]);
            for cut in 0..body.len() {
                Produce::read(body[..cut].into(), version).unwrap_err();
            }
        }
    }
}
