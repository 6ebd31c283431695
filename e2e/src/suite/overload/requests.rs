//! The frames that the loads send.

use anyhow::Result;
use bytes::{Bytes, BytesMut};
use klamm_protocol::batch::{self, Builder, Codec, HEADER_BYTES};
use klamm_protocol::call::encode_request;
use klamm_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use klamm_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use klamm_protocol::messages::{ApiKey, FetchRequest, ProduceRequest, TopicName};

pub const TOPIC: &str = "flooded";
pub const PRODUCE_VERSION: i16 = 9;
const FETCH_VERSION: i16 = 11;
const RECORD_BYTES: usize = 1_000_000;

fn zeros() -> BytesMut {
    let mut builder = Builder::new();
    builder.push(batch::NO_TIMESTAMP, None, Some(&vec![0; RECORD_BYTES]));
    builder.finish()
}

fn produce(batch: BytesMut) -> Result<Bytes> {
    let partition = PartitionProduceData::default().with_records(Some(batch.freeze()));
    let topic = TopicProduceData::default().with_name(TopicName(TOPIC.into()));
    let request = ProduceRequest::default().with_acks(-1).with_timeout_ms(60_000);
    let request = request.with_topic_data(vec![topic.with_partition_data(vec![partition])]);
    Ok(encode_request(&request, PRODUCE_VERSION, 0, "overload")?)
}

pub fn large_write() -> Result<Bytes> {
    produce(zeros())
}

/// For each codec, a batch that decompresses to 100 MB.
pub fn bombs() -> Result<Vec<Bytes>> {
    // What comes before and after the part of each codec's stream that may be repeated.
    let framings =
        [(Codec::Gzip, 0, 0), (Codec::Snappy, 16, 0), (Codec::Lz4, 7, 4), (Codec::Zstd, 0, 0)];
    let bomb = |(codec, head_bytes, tail_bytes): (Codec, usize, usize)| {
        let mut small = zeros();
        batch::recompress(&mut small, codec.into(), usize::MAX).map_err(|it| it.failure)?;
        let (head, rest) = small.split_at(HEADER_BYTES + head_bytes);
        let (blocks, tail) = rest.split_at(rest.len() - tail_bytes);
        let mut bomb = [head, &blocks.repeat(100), tail].concat();
        let (length, checksum) = (bomb.len() as u32 - 12, crc_fast::crc32_iscsi(&bomb[21..]));
        bomb[8..12].copy_from_slice(&length.to_be_bytes());
        bomb[17..21].copy_from_slice(&checksum.to_be_bytes());
        produce(bomb[..].into())
    };
    framings.into_iter().map(bomb).collect()
}

pub fn greedy_fetch(offset: i64) -> Result<Bytes> {
    let partition =
        FetchPartition::default().with_fetch_offset(offset).with_partition_max_bytes(i32::MAX);
    let topic = FetchTopic::default().with_topic(TopicName(TOPIC.into()));
    let request = FetchRequest::default().with_topics(vec![topic.with_partitions(vec![partition])]);
    Ok(encode_request(&request, FETCH_VERSION, 0, "overload")?)
}

/// A request that claims `claimed_bytes`, whatever its body holds.
fn raw(key: ApiKey, version: i16, claimed_bytes: usize, body: &[u8]) -> Bytes {
    let heading = [key as i16, version, 0, 0, 0].map(i16::to_be_bytes).concat();
    [&((heading.len() + claimed_bytes) as u32).to_be_bytes()[..], &heading, body].concat().into()
}

/// A request that is an array of `count` empty strings, if it has the bytes for them.
fn strings(key: ApiKey, version: i16, count: u32, bytes: usize) -> Bytes {
    raw(key, version, 4 + bytes, &[&count.to_be_bytes()[..], &vec![0; bytes]].concat())
}

/// Each of these has its connection closed.
pub fn malformed() -> Vec<Bytes> {
    vec![
        Bytes::from_static(b"GET / HTTP/1.1\r\n\r\n"),
        Bytes::from_static(&[0xff; 64]),
        raw(ApiKey::Produce, 8, 200 << 20, b""),
        raw(ApiKey::Metadata, 1, 9 << 20, b""),
        raw(ApiKey::Produce, 8, 64, &[0x7f; 64]),
        raw(ApiKey::Fetch, 99, 0, b""),
        strings(ApiKey::CreateTopics, 2, 8_000_000, 8_000_000),
        strings(ApiKey::Metadata, 1, 4_000_000, 8_000_000),
    ]
}

/// The starts of frames that are within their limits.
pub fn unfinished() -> Vec<Bytes> {
    let sizes =
        [(100_000_000, 3_000_000), (20_000_000, 0), (1_000_000, 900_000), (120_000, 110_000)];
    sizes.map(|(claimed, sent)| raw(ApiKey::Produce, 8, claimed, &vec![0; sent])).into()
}
