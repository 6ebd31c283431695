use super::*;

#[test]
fn a_newer_format_is_refused_by_name_and_a_cut_one_as_damage() {
    let mut snapshot = Cluster::with_topic().image.snapshot();
    assert!(matches!(
        Image::restore(&snapshot[..snapshot.len() - 1]),
        Err(FormatError::Damaged(_))
    ));
    snapshot[0] = FEATURE_LEVEL + 1;
    assert_eq!(Image::restore(&snapshot), Err(FormatError::Newer(FEATURE_LEVEL + 1)));
}

#[test]
fn records_keep_their_stored_positions() {
    let records = [
        Record::BrokerState { id: 1, fenced: true, stopping: false, after: 5 },
        Record::ProducerIds { next: 3 },
    ];
    assert_eq!(encode_records(&records), [1, 2, 2, 2, 1, 0, 5, 9, 6]);
}

#[test]
fn only_changed_topics_are_reported_even_across_a_snapshot() {
    let mut cluster = Cluster::with_topic();
    let ids: Vec<_> =
        (0..150).map(|n| cluster.create(topic(&format!("t{n}")), DEFAULTS).unwrap().id).collect();
    let older = cluster.image.clone();
    cluster.set_on_orders("retention.ms", "5");
    cluster.decide(|draft| draft.delete_topic(ids[70])).unwrap();
    let added = cluster.create(topic("new"), DEFAULTS).unwrap().id;

    let restored = Image::restore(&cluster.image.snapshot()).unwrap();
    for newer in [&cluster.image, &restored] {
        assert_eq!(newer.changed_topics(&older), [ids[70], added, ORDERS.topic]);
    }
}

#[test]
fn producer_id_blocks_never_overlap() {
    let mut cluster = Cluster::of(1);
    let first = cluster.decide(Draft::allocate_producer_ids);
    assert_eq!(cluster.decide(Draft::allocate_producer_ids).start, first.end);
}
