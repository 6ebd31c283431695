//! Record batches, sound and damaged, as the stories write them and as replies are compared.

use std::collections::BTreeMap;

use anyhow::Result;
use crc_fast::CrcAlgorithm;
use klamm_protocol::batch::{Builder, batches, check_crc, for_each_record};
use serde::Deserialize;
use serde_json::{Value, json};

const CHECKSUM: std::ops::Range<usize> = 17..21;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Batch {
    /// One record for each, or else a single record.
    timestamps: Option<Vec<i64>>,
    /// The id, the epoch and the first sequence.
    producer: Option<(i64, i16, i32)>,
    transactional: bool,
    keyless: bool,
    value_bytes: usize,
    /// Bytes to write over the batch, by position. The checksum covers them.
    patch: Vec<(usize, Vec<u8>)>,
    bad_checksum: bool,
    /// How many bytes are missing from the end.
    cut_bytes: usize,
}

pub fn encode(list: &Value) -> Result<Vec<u8>> {
    Ok(Vec::<Batch>::deserialize(list)?.into_iter().flat_map(build).collect())
}

fn build(batch: Batch) -> Vec<u8> {
    let (id, epoch, sequence) = batch.producer.unwrap_or((-1, -1, -1));
    let mut builder = Builder::new().producer(id, epoch, sequence);
    if batch.transactional {
        builder = builder.transactional();
    }
    let value = vec![b'v'; batch.value_bytes];
    for timestamp in batch.timestamps.unwrap_or(vec![1000]) {
        builder.push(timestamp, (!batch.keyless).then_some(b"key"), Some(&value));
    }
    let mut bytes = builder.finish().to_vec();
    for (position, patch) in batch.patch {
        bytes[position..][..patch.len()].copy_from_slice(&patch);
    }
    let checksum = crc_fast::checksum(CrcAlgorithm::Crc32Iscsi, &bytes[CHECKSUM.end..]) as u32;
    bytes[CHECKSUM].copy_from_slice(&(checksum ^ u32::from(batch.bad_checksum)).to_be_bytes());
    bytes.truncate(bytes.len() - batch.cut_bytes);
    bytes
}

/// Only the whole batches, since clients drop a partial one at the end.
pub fn decode(bytes: &[u8]) -> Result<Value> {
    let text = |bytes: Option<&[u8]>| bytes.map(|bytes| bytes.escape_ascii().to_string());
    let describe = batches(bytes).map_while(Result::ok).map(|(header, batch)| {
        check_crc(batch)?;
        let mut records = BTreeMap::new();
        for_each_record(batch, |record| {
            let (key, value) = (text(record.key), text(record.value));
            let fields = json!({"Timestamp": record.timestamp, "Key": key, "Value": value});
            records.insert(record.offset.to_string(), fields);
        })?;
        Ok(json!({
            "BaseOffset": header.base_offset,
            "LastOffset": header.last_offset(),
            "LeaderEpoch": header.leader_epoch,
            "Attributes": header.attributes,
            "MaxTimestamp": header.max_timestamp,
            "ProducerId": header.producer_id,
            "ProducerEpoch": header.producer_epoch,
            "BaseSequence": header.base_sequence,
            "Records": records,
        }))
    });
    describe.collect()
}
