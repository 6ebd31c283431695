//! The expected bytes and partitions were printed by Kafka 4.4's own classes.

use klamm_protocol::PartitionId;

use super::*;
use crate::consumer::{ClassicTerms, Holding, Profile, Stage, Subscription};
use crate::records::{ConsumerEntry, Entry, StoredGroup, StoredMember};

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
    assert_eq!(Entry::read(&[0, 11, 0, 1, b'g'], Some(&[0, 0])), Ok(None));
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

#[test]
fn the_consumer_protocols_records_are_written_as_kafka_writes_them() {
    let id = |index| PartitionId { topic: Uuid::from_u128(9), index };
    let profile = Profile {
        instance_id: Some("i".into()),
        rack_id: None,
        client_id: "c".into(),
        client_host: "/h".into(),
        subscription: Arc::new(Subscription { names: ["t".into()].into(), pattern: "x.*".into() }),
        rebalance_timeout_ms: 5,
        assignor: Some("range".into()),
        classic: Some(ClassicTerms {
            session_timeout_ms: 6,
            protocols: vec![("p".into(), vec![7].into())],
        }),
    };
    let holding = Holding {
        epoch: 3,
        previous_epoch: 2,
        stage: Stage::Revoking,
        assigned: [(id(0), 2), (id(1), 3)].into(),
        revoking: [(id(2), 2)].into(),
    };
    let (target, names) = (vec![id(0), id(1)], BTreeSet::from(["xy".to_owned()]));
    let cases = [
        (
            Record::group_epoch("g", Some((3, 7))),
            "0003000167 0000000000030100080000000000000007",
            ConsumerEntry::GroupEpoch(Some((3, 7))),
        ),
        (
            Record::target_epoch("g", Some((3, 1000))),
            "0006000167 00000000000301000800000000000003e8",
            ConsumerEntry::TargetEpoch(Some(3)),
        ),
        (
            Record::profile("g", "m", Some(&profile)),
            "000500016700016d 00000269000263032f6802027404782e2a000000050672616e6765\
             01000c010000000602027002070000",
            ConsumerEntry::Profile("m", Some(profile)),
        ),
        (
            Record::target("g", "m", Some(&target)),
            "000700016700016d 000002000000000000000000000000000000090300000000000000010000",
            ConsumerEntry::Target("m", Some(target)),
        ),
        (
            Record::holding("g", "m", Some(&holding)),
            "000800016700016d 000000000003000000020102000000000000000000000000000000090300000000\
             0000000101000903000000020000000302000000000000000000000000000000090200000002010005\
             020000000200",
            ConsumerEntry::Holding("m", Some(holding)),
        ),
        (
            Record::matches("g", "x.*", Some((&names, 4, 1000))),
            "00100001670003782e2a 000002037879000000000000000400000000000003e800",
            ConsumerEntry::Matches("x.*", Some(names)),
        ),
    ];
    for (record, bytes, entry) in cases {
        let (key, value) = bytes.split_once(' ').unwrap();
        assert_bytes(&record, key, value, Entry::Consumer { group_id: "g", entry });
    }
}
