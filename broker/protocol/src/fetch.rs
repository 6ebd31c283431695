//! Writes Fetch replies around records that stay where they are, in memory or in a file.

use bytes::{BufMut, BytesMut};

use crate::TopicRef;
use crate::frame::LENGTH_BYTES;
use crate::wire::put_unsigned;

const FIRST_FLEXIBLE_VERSION: i16 = 12;
const DIVERGING_EPOCH_TAG: u8 = 0;

pub struct FetchReply<R> {
    pub error_code: i16,
    pub topics: Vec<(TopicRef, Vec<FetchedPartition<R>>)>,
}

pub struct FetchedPartition<R> {
    pub index: i32,
    pub error_code: i16,
    pub high_watermark: i64,
    pub last_stable_offset: i64,
    pub log_start_offset: i64,
    /// Only `read_committed` readers get a list of aborted transactions.
    pub lists_aborted: bool,
    /// The epoch and the end offset at which the reader's history left ours.
    pub diverging: Option<(i32, i64)>,
    /// The records, and their size in bytes.
    pub records: Option<(R, usize)>,
}

/// A reply's frame, less its records.
pub struct Skeleton<R> {
    pub fields: BytesMut,
    /// Each run of records, with the position in `fields` where it belongs.
    pub records: Vec<(usize, R)>,
}

struct Writer<R> {
    skeleton: Skeleton<R>,
    record_bytes: usize,
    version: i16,
}

impl<R> FetchReply<R> {
    pub fn encode(self, version: i16, correlation_id: i32) -> Skeleton<R> {
        let partitions: usize = self.topics.iter().map(|(_, partitions)| partitions.len()).sum();
        let fields = BytesMut::with_capacity(128 + 48 * partitions);
        let skeleton = Skeleton { fields, records: Vec::new() };
        let mut writer = Writer { skeleton, record_bytes: 0, version };
        writer.reply(self, correlation_id);
        let Writer { mut skeleton, record_bytes, .. } = writer;
        let length = skeleton.fields.len() - LENGTH_BYTES + record_bytes;
        (&mut skeleton.fields[..]).put_u32(length as u32);
        skeleton
    }
}

impl<R> Writer<R> {
    fn reply(&mut self, reply: FetchReply<R>, correlation_id: i32) {
        let (length, throttle_ms, declined_session) = (0, 0, 0);
        self.out().put_u32(length);
        self.out().put_i32(correlation_id);
        self.no_tags();
        self.out().put_i32(throttle_ms);
        if self.version >= 7 {
            self.out().put_i16(reply.error_code);
            self.out().put_i32(declined_session);
        }
        self.length(Some(reply.topics.len()));
        for (topic, partitions) in reply.topics {
            self.topic(&topic);
            self.length(Some(partitions.len()));
            partitions.into_iter().for_each(|partition| self.partition(partition));
            self.no_tags();
        }
        self.no_tags();
    }

    fn topic(&mut self, topic: &TopicRef) {
        match topic {
            TopicRef::Id(id) => self.out().put_slice(id.as_bytes()),
            TopicRef::Name(name) => {
                if self.flexible() {
                    self.length(Some(name.len()));
                } else {
                    self.out().put_i16(name.len() as i16);
                }
                self.out().put_slice(name.as_bytes());
            }
        }
    }

    fn partition(&mut self, partition: FetchedPartition<R>) {
        self.out().put_i32(partition.index);
        self.out().put_i16(partition.error_code);
        self.out().put_i64(partition.high_watermark);
        self.out().put_i64(partition.last_stable_offset);
        if self.version >= 5 {
            self.out().put_i64(partition.log_start_offset);
        }
        self.length(partition.lists_aborted.then_some(0));
        if self.version >= 11 {
            let no_preferred_replica = -1;
            self.out().put_i32(no_preferred_replica);
        }
        self.length(Some(partition.records.as_ref().map_or(0, |(_, bytes)| *bytes)));
        if let Some((records, bytes)) = partition.records {
            self.skeleton.records.push((self.skeleton.fields.len(), records));
            self.record_bytes += bytes;
        }
        match partition.diverging {
            Some((epoch, end_offset)) if self.flexible() => {
                let (tag_count, field_bytes) = (1, 13);
                self.out().put_slice(&[tag_count, DIVERGING_EPOCH_TAG, field_bytes]);
                self.out().put_i32(epoch);
                self.out().put_i64(end_offset);
                self.no_tags();
            }
            _ => self.no_tags(),
        }
    }

    fn length(&mut self, length: Option<usize>) {
        let length = length.map_or(-1, |length| length as i32);
        if self.flexible() {
            put_unsigned(self.out(), (length + 1) as u64);
        } else {
            self.out().put_i32(length);
        }
    }

    fn no_tags(&mut self) {
        if self.flexible() {
            self.out().put_u8(0);
        }
    }

    fn flexible(&self) -> bool {
        self.version >= FIRST_FLEXIBLE_VERSION
    }

    fn out(&mut self) -> &mut BytesMut {
        &mut self.skeleton.fields
    }
}

#[cfg(test)]
mod tests {
    use bytes::{Buf, Bytes};
    use kafka_protocol::messages::FetchRequest;
    use kafka_protocol::protocol::Message;
    use uuid::Uuid;

    use super::*;
    use crate::call::decode_response;

    #[test]
    fn the_library_reads_what_we_write_at_every_version() {
        for version in FetchRequest::VERSIONS.min..=FetchRequest::VERSIONS.max {
            let partition = |records, diverging| FetchedPartition {
                index: 3,
                error_code: 0,
                high_watermark: 9,
                last_stable_offset: 8,
                log_start_offset: 1,
                lists_aborted: false,
                diverging,
                records,
            };
            let topic =
                if version >= 13 { TopicRef::Id(Uuid::max()) } else { TopicRef::Name("t".into()) };
            let partitions = vec![partition(Some(("abc", 3)), None), partition(None, Some((2, 7)))];
            let reply = FetchReply { error_code: 0, topics: vec![(topic, partitions)] };
            let Skeleton { fields, records } = reply.encode(version, 77);
            let (before, after) = fields.split_at(records[0].0);
            let mut frame = Bytes::from([before, records[0].1.as_bytes(), after].concat());
            assert_eq!(frame.get_u32() as usize, frame.len());

            let (id, reply) = decode_response::<FetchRequest>(frame, version).unwrap();
            let read = &reply.responses[0].partitions;
            assert_eq!((id, read[0].high_watermark, read[0].last_stable_offset), (77, 9, 8));
            assert_eq!(read[0].records.as_deref(), Some(&b"abc"[..]));
            assert_eq!(read[1].records.as_deref(), Some(&b""[..]));
            assert_eq!(read[1].diverging_epoch.end_offset, if version >= 12 { 7 } else { -1 });
        }
    }
}
