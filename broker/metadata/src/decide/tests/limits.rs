//! The limits on what clients can add to the metadata.

use ResponseError::{InvalidConfig, PolicyViolation};

use super::*;
use crate::Record;

const LONG_LIST: &str = "leader.replication.throttled.replicas";

#[test]
fn a_cluster_takes_no_partition_beyond_its_limit() {
    let cluster = Cluster::with_topic();
    let (draft, mut budget) = (Draft::new(&cluster.image, Policy::default()), usize::MAX);
    assert_eq!(code(draft.check_room(MAX_PARTITIONS - 1, &mut budget)), Ok(()));
    assert_eq!(code(draft.check_room(MAX_PARTITIONS, &mut budget)), Err(PolicyViolation));
}

#[test]
fn a_value_cannot_be_grown_without_end() {
    let mut cluster = Cluster::with_topic();
    let mut append = |first: i32| {
        let items: Vec<_> = (first..first + 2000).map(|index| format!("{index}:1")).collect();
        let edit = ConfigEdit::Append(items.join(","));
        cluster.alter(ConfigResource::Topic("orders".into()), &[(LONG_LIST, edit)])
    };
    assert_eq!([1_000_000, 2_000_000].map(&mut append), [Ok(()), Err(InvalidConfig)]);
}

#[test]
fn topics_settings_share_one_limit_which_deleting_makes_room_in() {
    let mut cluster = Cluster::with_topic();
    let full = cluster.create(topic("full"), DEFAULTS).unwrap().id;
    let configs = Configs::from([(LONG_LIST.into(), "x".repeat((64 << 20) - 100))]);
    cluster.image.apply(Record::TopicConfigs { id: full, configs });

    let long = ["0:1"; 100].join(",");
    let new = NewTopic { configs: vec![(LONG_LIST.into(), Some(long.clone()))], ..topic("new") };
    let orders = || ConfigResource::Topic("orders".into());
    assert_eq!(cluster.create(new.clone(), DEFAULTS).map(drop), Err(PolicyViolation));
    assert_eq!(cluster.alter(orders(), &[(LONG_LIST, set(&long))]), Err(PolicyViolation));
    cluster.image.apply(Record::TopicDeleted { id: full, after: 0 });
    assert_eq!(cluster.create(new, DEFAULTS).map(drop), Ok(()));
}

#[test]
fn only_so_many_groups_have_settings() {
    let mut cluster = Cluster::of(1);
    let key = "consumer.session.timeout.ms";
    let configure = |cluster: &mut Cluster, id: &str| {
        cluster.alter(ConfigResource::Group(id.into()), &[(key, set("50000"))])
    };
    assert_eq!(configure(&mut cluster, &"g".repeat(1025)), Err(PolicyViolation));
    for id in 0..10_000 {
        let configs = Configs::from([(key.into(), "46000".into())]);
        cluster.image.apply(Record::GroupConfigs { id: id.to_string(), configs });
    }
    assert_eq!(configure(&mut cluster, "new"), Err(PolicyViolation));
    assert_eq!(configure(&mut cluster, "7"), Ok(()));
}

#[test]
fn the_oldest_deletions_are_forgotten_though_a_broker_has_not_seen_them() {
    let mut image = Image::default();
    for after in 1..=100_002 {
        image.apply(Record::TopicDeleted { id: Uuid::from_u128(after.into()), after });
    }
    let mut draft = Draft::new(&image, Policy::default());
    draft.drop_tombstones(0);
    let remembered = [2, 3].map(|id| draft.image().was_deleted(Uuid::from_u128(id)));
    assert_eq!(remembered, [false, true]);
}
