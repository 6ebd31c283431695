use klamm_protocol::ResponseError::*;
use klamm_protocol::messages::describe_topic_partitions_request::{Cursor, TopicRequest};
use klamm_protocol::messages::metadata_request::MetadataRequestTopic;
use klamm_protocol::messages::*;
use klamm_protocol::{TopicId, id_text};
use klamm_sim::{A, B, C, Sim};

use super::{error, name};
use crate::common::versions;

fn metadata_of(names: &[&str]) -> MetadataRequest {
    let topic = |text: &&str| MetadataRequestTopic::default().with_name(Some(name(text)));
    MetadataRequest::default().with_topics(Some(names.iter().map(topic).collect()))
}

fn bits(operations: impl IntoIterator<Item = i32>) -> i32 {
    operations.into_iter().map(|operation| 1 << operation).sum()
}

#[test]
fn metadata_describes_topics_at_every_version() {
    let sim = Sim::seeded(1).set("auto.create.topics.enable", false).set("broker.rack", "north");
    let mut cluster = sim.start();
    let orders = cluster.topic("orders").partitions(2).create();
    let cluster_id = id_text(cluster.image().cluster_id());

    for version in versions::<MetadataRequest>() {
        let request = metadata_of(&["bad name", "missing", "orders", "orders"])
            .with_include_cluster_authorized_operations((8..=10).contains(&version))
            .with_include_topic_authorized_operations(version >= 8);
        let reply = cluster.request(A, version, request);
        let errors: Vec<_> = reply.topics.iter().map(|topic| error(topic.error_code)).collect();
        assert_eq!(errors, [Some(InvalidTopicException), Some(UnknownTopicOrPartition), None]);

        let (broker, topic) = (&reply.brokers[0], &reply.topics[2]);
        assert_eq!((reply.brokers.len(), broker.node_id.0, broker.port), (1, A, 9092));
        assert_eq!(broker.rack.as_deref(), (version >= 1).then_some("north"));
        assert_eq!(reply.controller_id.0, if version >= 1 { A } else { -1 });
        assert_eq!(reply.cluster_id.as_deref(), (version >= 2).then_some(cluster_id.as_str()));
        assert_eq!(topic.topic_id, if version >= 10 { orders.id } else { TopicId::nil() });
        let leaders: Vec<_> =
            topic.partitions.iter().map(|it| (it.partition_index, it.leader_id.0)).collect();
        assert_eq!(leaders, [(0, A), (1, A)]);
        if version == 8 {
            assert_eq!(topic.topic_authorized_operations, bits([3, 4, 5, 6, 7, 8, 10, 11]));
            assert_eq!(reply.cluster_authorized_operations, bits([5, 7, 8, 9, 10, 11, 12]));
        }

        let for_empty_list = cluster.request(A, version, metadata_of(&[])).topics.len();
        assert_eq!(for_empty_list, usize::from(version == 0));
        if version >= 1 {
            let everything = MetadataRequest::default().with_topics(None);
            assert_eq!(cluster.request(A, version, everything).topics.len(), 1);
        }
    }
}

#[test]
fn metadata_takes_topic_ids_from_version_12() {
    let mut cluster = Sim::seeded(2).start();
    let orders = cluster.topic("orders").create();
    let mut ask = |version, id| {
        let topic = MetadataRequestTopic::default().with_name(None).with_topic_id(id);
        let request = MetadataRequest::default().with_topics(Some(vec![topic]));
        let topic = cluster.request(A, version, request).topics.remove(0);
        (error(topic.error_code), topic.name)
    };
    for version in 10..=11 {
        assert_eq!(ask(version, orders.id), (Some(InvalidRequest), Some(name(""))));
    }
    for version in 12..=13 {
        assert_eq!(ask(version, orders.id), (None, Some(name("orders"))));
        assert_eq!(ask(version, TopicId::max()), (Some(UnknownTopicId), None));
        assert_eq!(ask(version, TopicId::nil()).0, Some(InvalidRequest));
    }
}

#[test]
fn metadata_creates_a_topic_only_if_the_client_allows_it() {
    let mut cluster = Sim::seeded(3).brokers([A, B, C]).set("num.partitions", 2).start();
    let unwilling = metadata_of(&["fresh"]).with_allow_auto_topic_creation(false);
    let reply = cluster.request(B, 12, unwilling);
    assert_eq!(error(reply.topics[0].error_code), Some(UnknownTopicOrPartition));

    let reply = cluster.request(B, 12, metadata_of(&["bad name", "fresh"]));
    assert_eq!(error(reply.topics[0].error_code), Some(InvalidTopicException));
    let replicas: Vec<_> =
        reply.topics[1].partitions.iter().map(|it| it.replica_nodes.len()).collect();
    assert_eq!(replicas, [3, 3]);
    assert_eq!(cluster.image().topics().count(), 1);
}

#[test]
fn a_fenced_broker_is_hidden_and_its_replicas_are_offline() {
    let mut cluster = Sim::seeded(4).brokers([A, B, C]).start();
    cluster.topic("lonely").on([C]).create();
    cluster.topic("shared").on([A, C]).create();
    cluster.kill(C);
    cluster.run_until("A knows that C is fenced", |cluster| {
        cluster.monitor(A).image().is_some_and(|image| image.broker(C).unwrap().fenced)
    });

    for version in versions::<MetadataRequest>() {
        let reply = cluster.request(A, version, metadata_of(&["lonely", "shared"]));
        assert_eq!(reply.brokers.iter().map(|it| it.node_id.0).collect::<Vec<_>>(), [A, B]);
        let (lonely, shared) = (&reply.topics[0].partitions[0], &reply.topics[1].partitions[0]);
        assert_eq!((error(lonely.error_code), lonely.leader_id.0), (Some(LeaderNotAvailable), -1));
        assert_eq!(error(shared.error_code), (version == 0).then_some(ReplicaNotAvailable));
        assert_eq!(shared.replica_nodes.contains(&BrokerId(C)), version > 0);
        assert_eq!(shared.offline_replicas.contains(&BrokerId(C)), version >= 5);
        assert_eq!(shared.isr_nodes, [BrokerId(A)]);
    }
    for version in versions::<DescribeClusterRequest>() {
        let request = DescribeClusterRequest::default().with_include_fenced_brokers(version >= 2);
        let reply = cluster.request(A, version, request);
        let brokers: Vec<_> = reply.brokers.iter().map(|b| (b.broker_id.0, b.is_fenced)).collect();
        let shown = if version >= 2 { 3 } else { 2 };
        assert_eq!(brokers, [(A, false), (B, false), (C, true)][..shown]);
        assert!([A, B].contains(&reply.controller_id.0));
        assert_eq!(reply.cluster_id.as_str(), id_text(cluster.image().cluster_id()));
    }
    let reply = cluster.request(A, 0, DescribeTopicPartitionsRequest::default());
    let lonely = &reply.topics[0].partitions[0];
    assert_eq!(lonely.eligible_leader_replicas, Some(vec![BrokerId(C)]));
    assert_eq!(lonely.offline_replicas, [BrokerId(C)]);
}

#[test]
fn each_listener_gives_its_own_addresses() {
    let mut cluster = Sim::seeded(5)
        .set("listeners", "OUTSIDE://:9092,INSIDE://:9094,CONTROLLER://:9093")
        .set("advertised.listeners", "INSIDE://inside.test:9094,OUTSIDE://outside.test:31000")
        .set("inter.broker.listener.name", "INSIDE")
        .set(
            "listener.security.protocol.map",
            "OUTSIDE:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT",
        )
        .start();
    let broker = cluster.request(A, 12, metadata_of(&[])).brokers.remove(0);
    assert_eq!((broker.host.as_str(), broker.port), ("outside.test", 31000));
}

#[test]
fn describe_cluster_serves_only_broker_endpoints() {
    let mut cluster = Sim::seeded(6).start();
    for version in 1..=2 {
        for (endpoint_type, expected) in [(2, MismatchedEndpointType), (9, UnsupportedEndpointType)]
        {
            let request = DescribeClusterRequest::default().with_endpoint_type(endpoint_type);
            assert_eq!(error(cluster.request(A, version, request).error_code), Some(expected));
        }
    }
}

#[test]
fn topic_partitions_come_in_pages_by_name() {
    let mut cluster = Sim::seeded(7).start();
    for (topic, partitions) in [("c", 1), ("a", 3), ("b", 1)] {
        cluster.topic(topic).partitions(partitions).create();
    }
    let cursor = |topic: &str, index| {
        Some(Cursor::default().with_topic_name(name(topic)).with_partition_index(index))
    };
    let mut request = DescribeTopicPartitionsRequest::default().with_response_partition_limit(2);
    let mut pages = Vec::new();
    loop {
        let reply = cluster.request(A, 0, request.clone());
        let page = reply.topics.iter().flat_map(|topic| {
            let topic_name = topic.name.as_ref().unwrap().as_str();
            topic.partitions.iter().map(move |it| format!("{topic_name}{}", it.partition_index))
        });
        pages.push(page.collect::<Vec<_>>().join(" "));
        let Some(next) = reply.next_cursor else { break };
        request.cursor = cursor(&next.topic_name, next.partition_index);
    }
    assert_eq!(pages, ["a0 a1", "a2 b0", "c0"]);

    let mut errors = |cursor| {
        let topics = ["b", "b!", "z"].map(|text| TopicRequest::default().with_name(name(text)));
        let request = DescribeTopicPartitionsRequest::default().with_topics(topics.into());
        let topics = cluster.request(A, 0, request.with_cursor(cursor)).topics;
        topics.iter().map(|topic| error(topic.error_code)).collect::<Vec<_>>()
    };
    assert_eq!(errors(None), [None, Some(InvalidTopicException), Some(UnknownTopicOrPartition)]);
    assert_eq!(errors(cursor("b", i32::MAX)), errors(None));
    assert_eq!(errors(cursor("a", 0)), [Some(InvalidRequest); 3]);
    assert_eq!(errors(cursor("b", -1)), [Some(InvalidRequest); 3]);
}
