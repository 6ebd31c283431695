use klamm_protocol::ResponseError::*;
use klamm_protocol::TopicId;
use klamm_protocol::messages::create_partitions_request::{
    CreatePartitionsAssignment, CreatePartitionsTopic,
};
use klamm_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use klamm_protocol::messages::delete_topics_request::DeleteTopicState;
use klamm_protocol::messages::*;
use klamm_sim::{A, B, C, Sim};

use super::{error, name};
use crate::common::versions;

fn creatable(topic: &str, partitions: i32, replicas: i16) -> CreatableTopic {
    CreatableTopic::default()
        .with_name(name(topic))
        .with_num_partitions(partitions)
        .with_replication_factor(replicas)
}

fn retention(value: Option<&'static str>) -> Vec<CreatableTopicConfig> {
    let config = CreatableTopicConfig::default().with_name("retention.ms".into());
    vec![config.with_value(value.map(Into::into))]
}

#[test]
fn topics_are_created_or_refused_one_by_one_at_every_version() {
    let mut cluster = Sim::seeded(1).start();
    cluster.topic("taken").create();
    for version in versions::<CreateTopicsRequest>() {
        let fresh = format!("v{version}");
        let cases = [
            (creatable(&fresh, 2, -1).with_configs(retention(Some("5000"))), None),
            (creatable("taken", 1, 1), Some(TopicAlreadyExists)),
            (creatable("bad name", 1, 1), Some(InvalidTopicException)),
            (creatable("hollow", 0, 1), Some(InvalidPartitions)),
            (creatable("wide", 1, 2), Some(InvalidReplicationFactor)),
            (creatable("soon", 1, 1).with_configs(retention(Some("soon"))), Some(InvalidConfig)),
            (creatable("null", 1, 1).with_configs(retention(None)), Some(InvalidConfig)),
            (creatable("twice", 1, 1), Some(InvalidRequest)),
        ];
        let (mut topics, expected): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
        topics.push(creatable("twice", 1, 1));

        for validate_only in [true, false] {
            let request = CreateTopicsRequest::default().with_topics(topics.clone());
            let reply = cluster.request(A, version, request.with_validate_only(validate_only));
            let errors: Vec<_> = reply.topics.iter().map(|it| error(it.error_code)).collect();
            assert_eq!(errors, expected);
            assert!(reply.topics.iter().all(|t| t.error_message.is_some() == (t.error_code != 0)));

            let (stored, created) = (cluster.image().topic(&fresh), &reply.topics[0]);
            assert_eq!(stored.is_none(), validate_only);
            if let (Some(stored), 7) = (stored, version) {
                assert_eq!(created.topic_id, stored.id);
            }
            if version >= 5 {
                assert_eq!((created.num_partitions, created.replication_factor), (2, 1));
                let shown = |key| {
                    let mut configs = created.configs.iter().flatten();
                    let config = configs.find(|config| config.name.as_str() == key).unwrap();
                    (config.value.as_deref(), config.config_source)
                };
                assert_eq!(shown("retention.ms"), (Some("5000"), 1));
                assert_eq!(shown("cleanup.policy"), (Some("delete"), 5));
            }
        }
    }
}

#[test]
fn topics_grow_at_every_version() {
    let mut cluster = Sim::seeded(2).brokers([A, B, C]).start();
    for topic in ["placed", "assigned", "shrunk", "misassigned", "twice"] {
        cluster.topic(topic).on([A]).create();
    }
    for version in versions::<CreatePartitionsRequest>() {
        let count = i32::from(version) + 2;
        let grow = |topic, count| {
            let topic = CreatePartitionsTopic::default().with_name(name(topic));
            topic.with_count(count).with_assignments(None)
        };
        let on = |id| Some(vec![CreatePartitionsAssignment::default().with_broker_ids(vec![id])]);
        let cases = [
            (grow("placed", count), None),
            (grow("assigned", count).with_assignments(on(BrokerId(C))), None),
            (grow("shrunk", 1), Some(InvalidPartitions)),
            (
                grow("misassigned", 2).with_assignments(on(BrokerId(9))),
                Some(InvalidReplicaAssignment),
            ),
            (grow("missing", 2), Some(UnknownTopicOrPartition)),
            (grow("twice", 2), Some(InvalidRequest)),
        ];
        let (mut topics, expected): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
        topics.push(grow("twice", 3));

        for validate_only in [true, false] {
            let request = CreatePartitionsRequest::default().with_topics(topics.clone());
            let reply = cluster.request(B, version, request.with_validate_only(validate_only));
            let errors: Vec<_> = reply.results.iter().map(|it| error(it.error_code)).collect();
            assert_eq!(errors, expected);
            let partitions = cluster.image().topic("placed").unwrap().partitions.len();
            assert_eq!(partitions as i32, count - i32::from(validate_only));
        }
        let assigned = cluster.image().topic("assigned").unwrap();
        assert_eq!(assigned.partitions.last().unwrap().replicas, [C]);
    }
}

fn deletion(version: i16, names: &[&str]) -> DeleteTopicsRequest {
    let names = names.iter().map(|text| name(text));
    if version < 6 {
        return DeleteTopicsRequest::default().with_topic_names(names.collect());
    }
    let topics = names.map(|name| DeleteTopicState::default().with_name(Some(name)));
    DeleteTopicsRequest::default().with_topics(topics.collect())
}

#[test]
fn topics_are_deleted_by_name_at_every_version() {
    let mut cluster = Sim::seeded(3).start();
    cluster.topic("twice").create();
    for version in versions::<DeleteTopicsRequest>() {
        cluster.topic("doomed").create();
        let request = deletion(version, &["twice", "missing", "twice", "doomed"]);
        let reply = cluster.request(A, version, request);
        let outcomes: Vec<_> = (reply.responses.iter())
            .map(|it| (it.name.as_ref().unwrap().as_str(), error(it.error_code)))
            .collect();
        let unknown = Some(UnknownTopicOrPartition);
        let expected = [("twice", Some(InvalidRequest)), ("missing", unknown), ("doomed", None)];
        assert_eq!(outcomes, expected);
        assert_eq!(cluster.image().topics().map(|it| &it.name).collect::<Vec<_>>(), ["twice"]);
    }
}

#[test]
fn topics_are_deleted_by_id() {
    let mut cluster = Sim::seeded(4).start();
    let (doomed, kept) = (cluster.topic("doomed").create(), cluster.topic("kept").create());
    let named = |text: Option<&str>, id| {
        DeleteTopicState::default().with_name(text.map(name)).with_topic_id(id)
    };
    let (topics, expected): (Vec<_>, Vec<_>) = [
        (named(None, doomed.id), None),
        (named(None, TopicId::max()), Some(UnknownTopicId)),
        (named(None, TopicId::nil()), Some(InvalidRequest)),
        (named(Some("kept"), kept.id), Some(InvalidRequest)),
        (named(Some("kept"), TopicId::nil()), Some(InvalidRequest)),
    ]
    .into_iter()
    .unzip();
    // The same topic again, which is not answered again.
    let topics = [topics, vec![named(None, kept.id)]].concat();
    let replies =
        cluster.request(A, 6, DeleteTopicsRequest::default().with_topics(topics)).responses;
    assert_eq!(replies.iter().map(|it| error(it.error_code)).collect::<Vec<_>>(), expected);
    assert_eq!((&replies[0].name, replies[0].topic_id), (&Some(name("doomed")), doomed.id));
    assert_eq!(cluster.image().topics().map(|it| it.id).collect::<Vec<_>>(), [kept.id]);
}

#[test]
fn deletion_can_be_disabled() {
    let mut cluster = Sim::seeded(5).set("delete.topic.enable", false).start();
    cluster.topic("kept").create();
    for version in versions::<DeleteTopicsRequest>() {
        let reply = cluster.request(A, version, deletion(version, &["kept"]));
        let expected = if version < 3 { InvalidRequest } else { TopicDeletionDisabled };
        assert_eq!(error(reply.responses[0].error_code), Some(expected));
    }
    assert!(cluster.image().topic("kept").is_some());
}

#[test]
fn with_no_controller_metadata_is_served_and_creation_times_out() {
    let mut cluster = Sim::seeded(6).controllers(1).start();
    cluster.kill(klamm_sim::FIRST_CONTROLLER);

    let wanted = metadata_request::MetadataRequestTopic::default().with_name(Some(name("late")));
    let reply = cluster.request(A, 12, MetadataRequest::default().with_topics(Some(vec![wanted])));
    assert_eq!(error(reply.topics[0].error_code), Some(UnknownTopicOrPartition));
    assert_eq!(reply.controller_id.0, A);

    let request = CreateTopicsRequest::default().with_topics(vec![creatable("late", 1, 1)]);
    let reply = cluster.request(A, 7, request.with_timeout_ms(-1));
    assert_eq!(error(reply.topics[0].error_code), Some(RequestTimedOut));
}
