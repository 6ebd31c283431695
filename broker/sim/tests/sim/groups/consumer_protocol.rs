//! Groups on the consumer protocol, and deleting offsets.

use klamm_protocol::messages::consumer_group_describe_response::DescribedGroup;
use klamm_protocol::messages::consumer_group_heartbeat_request::TopicPartitions;
use klamm_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use klamm_protocol::messages::describe_configs_request::DescribeConfigsResource;
use klamm_protocol::messages::incremental_alter_configs_request::*;
use klamm_protocol::messages::offset_delete_request::*;

use super::*;

/// Long enough for the group to be given a new target.
const PAUSE: Duration = Duration::from_millis(1100);

/// A member that gives up partitions as soon as it is told. `client` holds its id and epoch.
struct Reader {
    client: Consumer,
    version: i16,
    request: ConsumerGroupHeartbeatRequest,
    owned: Vec<TopicPartitions>,
}

impl Reader {
    fn new(cluster: &mut Cluster, group: &str, id: &'static str, version: i16) -> Self {
        let mut client = Consumer::new(group, 9 + version);
        (client.member_id, client.generation) = (id.into(), 0);
        client.find(cluster, A);
        let request = ConsumerGroupHeartbeatRequest::default()
            .with_group_id(client.group.clone())
            .with_rebalance_timeout_ms(60_000)
            .with_subscribed_topic_names(Some(vec![TopicName("orders".into())]));
        Self { client, version, request, owned: Vec::new() }
    }

    fn beat(&mut self, cluster: &mut Cluster) -> i16 {
        let request = (self.request.clone())
            .with_member_id(self.client.member_id.clone())
            .with_member_epoch(self.client.generation)
            .with_topic_partitions(Some(self.owned.clone()));
        let response = cluster.request(self.client.coordinator, self.version, request);
        if let Some(assignment) = response.assignment {
            self.client.member_id = response.member_id.unwrap();
            self.client.generation = response.member_epoch;
            let owned = assignment.topic_partitions.into_iter().map(|it| {
                TopicPartitions::default().with_topic_id(it.topic_id).with_partitions(it.partitions)
            });
            self.owned = owned.collect();
        }
        response.error_code
    }

    /// Sends a heartbeat after a pause, and gives the partitions that it then has.
    #[track_caller]
    fn poll(&mut self, cluster: &mut Cluster) -> Vec<i32> {
        cluster.run_for(PAUSE);
        assert_eq!(self.beat(cluster), 0);
        self.owned.iter().flat_map(|topic| topic.partitions.clone()).collect()
    }

    fn describe(&self, cluster: &mut Cluster) -> DescribedGroup {
        let request = ConsumerGroupDescribeRequest::default()
            .with_group_ids(vec![self.client.group.clone()])
            .with_include_authorized_operations(true);
        cluster.request(self.client.coordinator, self.version, request).groups.remove(0)
    }
}

fn delete_offset(cluster: &mut Cluster, client: &Consumer, topic: Topic) -> i16 {
    let partition = OffsetDeleteRequestPartition::default().with_partition_index(topic.index);
    let topic = OffsetDeleteRequestTopic::default().with_name(topic.wire_name());
    let request = OffsetDeleteRequest::default()
        .with_group_id(client.group.clone())
        .with_topics(vec![topic.with_partitions(vec![partition])]);
    let response = cluster.request(client.coordinator, 0, request);
    response.topics.first().map_or(response.error_code, |topic| topic.partitions[0].error_code)
}

#[test]
fn a_groups_whole_life_at_every_version() {
    let mut cluster = sim(1).start();
    let cluster = &mut cluster;
    let orders = cluster.topic("orders").partitions(2).create();
    for version in versions::<ConsumerGroupHeartbeatRequest>() {
        // Version 0 leaves the member id to the coordinator.
        let mut reader = Reader::new(cluster, "g", if version == 0 { "" } else { "m" }, version);
        assert_eq!(reader.describe(cluster).error_code, GroupIdNotFound.code());
        assert_eq!(reader.poll(cluster), [0, 1]);
        let client = reader.client.clone();
        assert!(!client.member_id.is_empty());

        assert_eq!(client.commit(cluster, orders, 42), 0);
        assert_eq!(client.fetch(cluster, Some(orders)), Ok(vec![42]));
        let stale = Consumer { generation: 1, ..client.clone() };
        assert_eq!(stale.commit(cluster, orders, 1), StaleMemberEpoch.code());
        let older = Consumer { version: 8, ..client.clone() };
        assert_eq!(older.commit(cluster, orders, 1), UnsupportedVersion.code());

        let group = reader.describe(cluster);
        assert_eq!((&*group.group_state, &*group.assignor_name), ("Stable", "uniform"));
        assert_eq!(group.members[0].assignment.topic_partitions[0].topic_name, orders.wire_name());
        assert_eq!(client.describe(cluster).error_code, GroupIdNotFound.code());
        for (kind, count) in [("Consumer", 1), ("classic", 0)] {
            let request = ListGroupsRequest::default().with_types_filter(vec![kind.into()]);
            assert_eq!(cluster.request(A, 5, request).groups.len(), count);
        }

        assert_eq!(client.delete(cluster), NonEmptyGroup.code());
        assert_eq!(delete_offset(cluster, &client, orders), GroupSubscribedToTopic.code());
        reader.client.generation = -1;
        assert_eq!(reader.beat(cluster), 0);
        assert_eq!(reader.beat(cluster), UnknownMemberId.code());
        let unknown = orders.partition(2);
        assert_eq!(delete_offset(cluster, &client, unknown), UnknownTopicOrPartition.code());
        assert_eq!(delete_offset(cluster, &client, orders), 0);
        assert_eq!(client.fetch(cluster, Some(orders)), Ok(vec![-1]));
        assert_eq!(client.delete(cluster), 0);
        assert_eq!(delete_offset(cluster, &client, orders), GroupIdNotFound.code());
    }
}

#[test]
fn a_pattern_follows_a_topic_that_is_created_grown_and_deleted() {
    let mut cluster = sim(2).start();
    let cluster = &mut cluster;
    let mut reader = Reader::new(cluster, "g", "m", 1);
    reader.request.subscribed_topic_regex = Some("log-(".into());
    assert_eq!(reader.beat(cluster), InvalidRegularExpression.code());
    reader.request.subscribed_topic_regex = Some("log-.*".into());
    assert_eq!(reader.poll(cluster), [0; 0]);

    let log = cluster.topic("log-1").create();
    assert_eq!(reader.poll(cluster), [0]);
    let grown = CreatePartitionsTopic::default().with_name(log.wire_name()).with_count(3);
    let request = CreatePartitionsRequest::default().with_timeout_ms(5000);
    cluster.request(A, 3, request.with_topics(vec![grown.with_assignments(None)]));
    assert_eq!(reader.poll(cluster), [0, 1, 2]);
    cluster.delete_topic(log);
    assert_eq!(reader.poll(cluster), [0; 0]);
}

#[test]
fn a_handover_outlives_its_coordinator_and_the_compaction_of_its_log() {
    let sim = sim(3).brokers([A, B, C]).set("offsets.topic.num.partitions", 1);
    let sim = sim.set("log.cleaner.backoff.ms", 200).set("log.cleaner.max.compaction.lag.ms", 300);
    let mut cluster = sim.start();
    let cluster = &mut cluster;
    cluster.topic("orders").partitions(2).create();
    let [mut a, mut b] = ["a", "b"].map(|id| Reader::new(cluster, "g", id, 1));
    assert_eq!(a.poll(cluster), [0, 1]);
    assert_eq!(b.poll(cluster), [0; 0]);
    assert_eq!(a.poll(cluster), [0]);
    cluster.run_for(Duration::from_secs(3));

    let (before, survivor) = (a.describe(cluster), a.client.another_broker());
    let old = std::mem::replace(&mut b.client.coordinator, survivor);
    assert_eq!(b.beat(cluster), NotCoordinator.code());
    assert_eq!(b.describe(cluster).error_code, NotCoordinator.code());
    cluster.kill(old);
    a.client.find(cluster, survivor);
    b.client.find(cluster, survivor);
    assert_eq!(a.describe(cluster), before);
    assert_eq!(b.poll(cluster), [0; 0]);
    assert_eq!(a.poll(cluster), [0]);
    assert_eq!(b.poll(cluster), [1]);

    // From now on `a` is silent.
    cluster.run_for(Duration::from_secs(30));
    assert_eq!(b.poll(cluster), [1]);
    cluster.run_for(Duration::from_secs(15));
    assert_eq!(b.poll(cluster), [0, 1]);
    assert_eq!(a.beat(cluster), UnknownMemberId.code());
}

#[test]
fn a_group_has_settings_of_its_own_within_the_brokers_bounds() {
    const GROUP_RESOURCE: i8 = 32;
    const KEY: &str = "consumer.heartbeat.interval.ms";
    let mut cluster = sim(4).start();
    let cluster = &mut cluster;
    for (value, code) in [("4999", InvalidConfig.code()), ("7000", 0)] {
        let edit = AlterableConfig::default().with_name(KEY.into()).with_value(Some(value.into()));
        let resource = AlterConfigsResource::default().with_resource_type(GROUP_RESOURCE);
        let resources = vec![resource.with_resource_name("g".into()).with_configs(vec![edit])];
        let request = IncrementalAlterConfigsRequest::default().with_resources(resources);
        assert_eq!(cluster.request(A, 1, request).responses[0].error_code, code);
    }
    cluster.kill(A);
    cluster.recover();

    for (group, interval_ms, source) in [("g", 7000, 8), ("other", 5000, 5)] {
        let joining = Reader::new(cluster, group, "m", 1).request.with_member_id("m".into());
        let joined = cluster.request(A, 1, joining.with_topic_partitions(Some(Vec::new())));
        assert_eq!(joined.heartbeat_interval_ms, interval_ms);

        let resource = DescribeConfigsResource::default()
            .with_resource_type(GROUP_RESOURCE)
            .with_resource_name(group.into())
            .with_configuration_keys(Some(vec![KEY.into()]));
        let request = DescribeConfigsRequest::default().with_resources(vec![resource]);
        let shown = cluster.request(A, 4, request).results.remove(0).configs.remove(0);
        assert_eq!(shown.value.as_deref(), Some(&*interval_ms.to_string()));
        assert_eq!(shown.config_source, source);
    }
    let request = ListConfigResourcesRequest::default().with_resource_types(vec![GROUP_RESOURCE]);
    assert_eq!(cluster.request(A, 1, request).config_resources.len(), 1);
}
