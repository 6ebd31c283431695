//! The expected bytes and partitions were printed by Kafka 4.4's own classes.

use super::*;
use crate::records::{Entry, StoredGroup, StoredMember};

#[track_caller]
fn assert_bytes(record: &Record, key: &str, value: &str, entry: Entry) {
    let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    let bytes = record.value.as_deref().unwrap();
    assert_eq!((&*hex(&record.key), &*hex(bytes)), (key, value));
    assert_eq!(Entry::read(&record.key, Some(bytes)), Ok(Some(entry)));
    for length in 0..bytes.len() {
        assert_eq!(Entry::read(&record.key, Some(&bytes[..length])), Err(RecordError::Malformed));
    }
}

fn committed() -> Committed {
    Committed {
        offset: 42,
        leader_epoch: 7,
        metadata: text("m"),
        committed_at_ms: 1000,
        expires_at_ms: None,
        topic_id: Uuid::from_u128(9),
    }
}

#[test]
fn offsets_are_written_as_kafka_writes_them() {
    let expiring = Committed {
        expires_at_ms: Some(2000),
        leader_epoch: -1,
        topic_id: Uuid::nil(),
        ..committed()
    };
    for (committed, value) in [
        (
            committed(),
            "0004000000000000002a00000007026d00000000000003e801001000000000000000000000000000000009",
        ),
        (expiring, "0001000000000000002a00016d00000000000003e800000000000007d0"),
    ] {
        let record = Record::offset("g", "orders", 2, Some(&committed));
        let entry =
            Entry::Offset { group_id: "g", topic: "orders", partition: 2, value: Some(committed) };
        assert_bytes(&record, "000100016700066f726465727300000002", value, entry);
    }
}

#[test]
fn long_metadata_reads_back() {
    let value = Some(Committed { metadata: text(&"é".repeat(10_000)), ..committed() });
    let record = Record::offset("g", "t", 0, value.as_ref());
    let entry = Entry::Offset { group_id: "g", topic: "t", partition: 0, value };
    assert_eq!(Entry::read(&record.key, record.value.as_deref()), Ok(Some(entry)));
}

#[test]
fn groups_are_written_as_kafka_writes_them() {
    let member = StoredMember {
        id: "a",
        instance_id: None,
        client_id: "c",
        client_host: "/h",
        rebalance_timeout_ms: 300,
        session_timeout_ms: 45,
        subscription: Bytes::from_static(&[1]),
        assignment: Bytes::from_static(&[2, 3]),
    };
    let group = StoredGroup {
        protocol_type: "consumer",
        generation: 5,
        protocol: Some("range"),
        leader: Some("a"),
        changed_at_ms: 1000,
        members: vec![member],
    };
    let value = "00030008636f6e73756d657200000005000572616e676500016100000000000003e8\
                 00000001000161ffff00016300022f680000012c0000002d0000000101000000020203";
    let record = Record::group("g", Some(&group));
    assert_bytes(&record, "0002000167", value, Entry::Group { group_id: "g", value: Some(group) });
}

#[test]
fn a_newer_kind_is_skipped_and_a_newer_format_refused() {
    assert_eq!(Entry::read(&[0, 3, 0, 1, b'g'], Some(&[0, 0])), Ok(None));
    assert_eq!(
        Entry::read(&Record::group("g", None).key, Some(&[0, 9])),
        Err(RecordError::Format(9))
    );
}

#[test]
fn groups_live_in_the_partitions_that_kafka_chooses() {
    // The fourth hashes to the one integer that has no absolute value.
    let ids = ["", "g", "console-consumer-12345", "polygenelubricants", "grüße😀"];
    assert_eq!(ids.map(|id| partition_for(id, 50)), [0, 3, 6, 0, 40]);
}
