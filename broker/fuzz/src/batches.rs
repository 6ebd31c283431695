//! Record batches in every codec: validation, markers, and rewriting, which must keep the records.
//!
//! The first byte says how the batch after it is prepared, and the second which records to keep.

use bytes::BytesMut;
use klamm_protocol::batch::{self, Builder, Codec, HEADER_BYTES, Header, Marker, Rules};

const CODECS: [Codec; 5] = [Codec::None, Codec::Gzip, Codec::Snappy, Codec::Lz4, Codec::Zstd];
const REPAIRS: u8 = 0x80;
const NEEDS_KEYS: u8 = 0x40;
const SETS_TIMES: u8 = 0x20;

pub fn run(input: &[u8]) {
    let [mode, kept, bytes @ ..] = input else { return };
    let mut bytes = BytesMut::from(bytes);
    if mode & REPAIRS != 0 && bytes.len() >= HEADER_BYTES {
        let length = bytes.len() as u32 - 12;
        bytes[8..12].copy_from_slice(&length.to_be_bytes());
        repair_checksums(&mut bytes);
    }
    batch::batches(&bytes).flatten().for_each(|(_, batch)| _ = Marker::read(batch));

    let time = (mode & SETS_TIMES != 0).then_some(i64::from(*kept) << 55);
    let rules = Rules {
        max_bytes: 1 << 20,
        max_decompressed_record_bytes: 1 << 16,
        allows_zstd: true,
        needs_keys: mode & NEEDS_KEYS != 0,
        timestamps: i64::MIN..=i64::MAX,
        log_append_time: time,
    };
    let Ok(header) = batch::validate(&mut bytes, &rules) else { return };
    assert_eq!(Header::parse(&bytes), Ok(header));
    let original = records(&bytes);

    let codec = CODECS[usize::from(mode & 7) % CODECS.len()];
    batch::recompress(&mut bytes, codec.into(), usize::MAX).expect("a valid batch can be read");
    assert!(records(&bytes) == original);

    let stays = |offset: i64| kept >> (offset % 8) & 1 == 1;
    let rest = batch::retain(&bytes, time, |record| stays(record.offset)).expect("it is valid");
    assert!(records(&rest).iter().eq(original.iter().filter(|record| stays(record.0))));
}

type Record = (i64, i64, Option<Vec<u8>>, Option<Vec<u8>>);

fn records(bytes: &[u8]) -> Vec<Record> {
    let mut all = Vec::new();
    batch::check_crc(bytes).expect("what we write has its checksum");
    let copy = |field: Option<&[u8]>| field.map(<[u8]>::to_vec);
    batch::for_each_record(bytes, |it| {
        all.push((it.offset, it.timestamp, copy(it.key), copy(it.value)));
    })
    .expect("what we write can be read");
    all
}

/// Gives the right checksum to whatever looks like a batch, anywhere in `bytes`.
pub fn repair_checksums(bytes: &mut [u8]) {
    let mut start = 0;
    while start + HEADER_BYTES <= bytes.len() {
        let rest = &mut bytes[start..];
        let header = (rest[16] == 2).then(|| Header::parse(rest).ok()).flatten();
        start += match header.and_then(|header| rest.get_mut(..header.total_bytes)) {
            Some(batch) => {
                let checksum = crc_fast::crc32_iscsi(&batch[21..]);
                batch[17..21].copy_from_slice(&checksum.to_be_bytes());
                batch.len()
            }
            None => 1,
        };
    }
}

pub fn sample(mut builder: Builder) -> BytesMut {
    builder.push(1000, Some(b"key"), Some(&[b'v'; 90]));
    builder.push(990, Some(b""), None);
    builder.push(2000, None, Some(b"value"));
    builder.finish()
}

pub fn seeds() -> Vec<Vec<u8>> {
    let mut batches = vec![Marker { commit: true, coordinator_epoch: 3 }.batch(7, 1, 1000)];
    for codec in CODECS {
        let mut bytes = sample(Builder::new().producer(7, 1, 0));
        batch::recompress(&mut bytes, codec.into(), usize::MAX).expect("it is valid");
        batches.push(bytes);
    }
    // Snappy without xerial's framing: its header and the size of its one block are cut out.
    batches
        .push([&batches[3][..HEADER_BYTES], &batches[3][HEADER_BYTES + 20..]].concat()[..].into());
    let modes = (0..5).map(|codec| REPAIRS | codec).chain([0, REPAIRS | SETS_TIMES]);
    modes.flat_map(|mode| batches.iter().map(move |it| [&[mode, 5], &it[..]].concat())).collect()
}
