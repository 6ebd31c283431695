//! What the keys about committed offsets do.

use super::*;

fn committer(cluster: &mut Cluster) -> (Consumer, Topic) {
    let (orders, mut consumer) = (cluster.topic("orders").create(), Consumer::new("billing", 8));
    consumer.find(cluster, A);
    (consumer, orders)
}

#[test]
fn the_offsets_topic_is_made_to_its_settings() {
    let sim = sim(1).brokers([A, B, C]).set("offsets.topic.num.partitions", 5);
    let sim = sim.set("offsets.topic.replication.factor", 2);
    let mut cluster = sim.set("offsets.topic.segment.bytes", 2 << 20).start();
    committer(&mut cluster);
    let topic = cluster.image().topic("__consumer_offsets").unwrap();
    let replicas: Vec<_> = topic.partitions.iter().map(|it| it.replicas.len()).collect();
    assert_eq!((replicas, &*topic.configs["segment.bytes"]), (vec![2; 5], "2097152"));
}

#[test]
fn offset_metadata_max_bytes_bounds_the_text_beside_an_offset() {
    let mut cluster = sim(1).set("offset.metadata.max.bytes", 4).start();
    let (consumer, orders) = committer(&mut cluster);
    let codes = ["four", "fifth"].map(|text| {
        let partition = OffsetCommitRequestPartition::default();
        let topic = OffsetCommitRequestTopic::default()
            .with_name(orders.wire_name())
            .with_partitions(vec![partition.with_committed_metadata(Some(text.into()))]);
        let request = OffsetCommitRequest::default().with_group_id(consumer.group.clone());
        cluster.request(A, 8, request.with_topics(vec![topic])).topics[0].partitions[0].error_code
    });
    assert_eq!(codes, [0, OffsetMetadataTooLarge.code()]);
}

#[test]
fn offsets_expire_at_the_first_check_after_their_retention() {
    let sim = sim(1).set("offsets.topic.retention.minutes", 1);
    let mut cluster = sim.set("offsets.retention.check.interval.ms", 35_000).start();
    let (consumer, orders) = committer(&mut cluster);
    assert_eq!(consumer.commit(&mut cluster, orders, 42), 0);
    cluster.run_for(Duration::from_secs(65));
    assert_eq!(consumer.fetch(&mut cluster, Some(orders)), Ok(vec![42]));
    cluster.run_for(Duration::from_secs(7));
    assert_eq!(consumer.fetch(&mut cluster, Some(orders)), Ok(vec![-1]));
}

#[test]
fn offsets_commit_timeout_ms_bounds_the_wait_for_the_replicas() {
    let mut cluster = sim(1).brokers([A, B, C]).set("offsets.commit.timeout.ms", 700).start();
    let (consumer, orders) = committer(&mut cluster);
    cluster.stall_disk(consumer.another_broker());
    let began_ms = cluster.now_ms();
    assert_eq!(consumer.commit(&mut cluster, orders, 42), CoordinatorNotAvailable.code());
    assert!((700..800).contains(&(cluster.now_ms() - began_ms)));
}
