//! The cluster as a whole: its quorum, its brokers, its features and its name.

use std::time::Duration;

use klamm_protocol::NodeId;
use klamm_protocol::ResponseError::*;
use klamm_protocol::messages::create_topics_request::CreatableTopic;
use klamm_protocol::messages::describe_quorum_request::{PartitionData, TopicData};
use klamm_protocol::messages::describe_quorum_response::ReplicaState;
use klamm_protocol::messages::update_features_request::FeatureUpdateKey;
use klamm_protocol::messages::*;
use klamm_sim::{A, B, C, CONTROLLER_PORT, Cluster, D, FIRST_CONTROLLER, Sim};

use super::{error, name};
use crate::common::{lone, versions};

fn describe_quorum(cluster: &mut Cluster, version: i16, topic: &str) -> DescribeQuorumResponse {
    let topic = TopicData::default().with_topic_name(name(topic));
    let topics = vec![topic.with_partitions(vec![PartitionData::default()])];
    cluster.request(D, version, DescribeQuorumRequest::default().with_topics(topics))
}

#[test]
fn the_quorum_is_described_at_every_version() {
    let mut cluster = Sim::seeded(1).brokers([A, B, C, D]).start();
    cluster.run_for(Duration::from_secs(1));
    let ids = |states: &[ReplicaState]| states.iter().map(|it| it.replica_id.0).collect::<Vec<_>>();
    for version in versions::<DescribeQuorumRequest>() {
        let response = describe_quorum(&mut cluster, version, "__cluster_metadata");
        let log = &response.topics[0].partitions[0];
        assert_eq!(Some(log.leader_id.0), cluster.active_controller());
        assert_eq!((ids(&log.current_voters), ids(&log.observers)), (vec![A, B, C], vec![D]));
        for state in log.current_voters.iter().chain(&log.observers) {
            assert_eq!(state.log_end_offset, log.high_watermark);
            assert_eq!(state.last_caught_up_timestamp > 0, version >= 1);
            assert_eq!(state.replica_directory_id.is_nil(), version < 2);
        }
        let ports: Vec<_> = response.nodes.iter().map(|node| node.listeners[0].port).collect();
        assert_eq!(ports, vec![CONTROLLER_PORT; if version >= 2 { 3 } else { 0 }]);

        let other = describe_quorum(&mut cluster, version, "orders");
        assert_eq!(error(other.topics[0].partitions[0].error_code), Some(UnknownTopicOrPartition));
    }

    let dead = if cluster.active_controller() == Some(B) { C } else { B };
    cluster.kill(dead);
    cluster.run_until("it is fenced", |c| !c.image().is_live(dead));
    let response = describe_quorum(&mut cluster, 2, "__cluster_metadata");
    let log = &response.topics[0].partitions[0];
    let lagging = log.current_voters.iter().filter(|it| it.log_end_offset < log.high_watermark);
    assert_eq!(ids(&lagging.cloned().collect::<Vec<_>>()), [dead]);
}

#[test]
fn config_resources_are_listed_by_type() {
    let (mut cluster, _) = lone();
    let mut list = |version, types: &[i8]| {
        let request = ListConfigResourcesRequest::default().with_resource_types(types.to_vec());
        let response = cluster.request(A, version, request);
        let named = response.config_resources.iter();
        let named = named.map(|it| format!("{}:{}", it.resource_type, &*it.resource_name));
        (error(response.error_code), named.collect::<Vec<_>>().join(" "))
    };
    assert_eq!(list(0, &[]), (None, "".into()));
    assert_eq!(list(1, &[]), (None, "4:1 2:orders".into()));
    assert_eq!(list(1, &[2, 16]), (None, "2:orders".into()));
    assert_eq!(list(1, &[2, 3]), (Some(UnsupportedVersion), "".into()));
}

#[test]
fn an_unregistered_broker_stops_and_may_register_again() {
    let mut cluster = Sim::seeded(1).controllers(1).brokers([A, B, C]).start();
    let orders = cluster.topic("orders").create();
    let unregister = |id: NodeId| UnregisterBrokerRequest::default().with_broker_id(BrokerId(id));
    assert_eq!(error(cluster.request(B, 0, unregister(9)).error_code), Some(BrokerIdNotRegistered));

    let asked = cluster.begin_request(B, 0, unregister(A));
    assert!(cluster.await_failure(A).contains("unregistered"));
    assert_eq!(cluster.wait(asked).error_code, 0);
    assert!(cluster.image().broker(A).is_none());
    assert_eq!(cluster.isr(orders), [B, C]);
    cluster.recover();
    assert_eq!(cluster.isr(orders), [A, B, C]);
}

#[test]
fn features_are_updated_at_every_version() {
    const FEATURE: &str = "transaction.version";
    let (mut cluster, _) = lone();
    let greeting = ApiVersionsRequest::default().with_client_software_name("sim".into());
    let greeting = greeting.with_client_software_version("1".into());
    for version in versions::<UpdateFeaturesRequest>() {
        let mut update = |level, is_downgrade: bool| {
            let key = FeatureUpdateKey::default().with_feature(FEATURE.into());
            let key = match version {
                0 => key.with_allow_downgrade(is_downgrade),
                _ => key.with_upgrade_type(1 + i8::from(is_downgrade)),
            };
            let updates = vec![key.with_max_version_level(level)];
            let request = UpdateFeaturesRequest::default().with_feature_updates(updates);
            let response = cluster.request(A, version, request);
            assert_eq!(response.results.len() == 1, response.error_code == 0 && version < 2);
            let finalized = cluster.request(A, 4, greeting.clone()).finalized_features;
            let finalized = finalized.iter().find(|it| it.name.as_str() == FEATURE);
            (error(response.error_code), finalized.map(|it| it.max_version_level))
        };
        assert_eq!(update(3, false), (Some(InvalidUpdateVersion), Some(2)));
        assert_eq!(update(1, false), (Some(InvalidUpdateVersion), Some(2)));
        assert_eq!(update(0, true), (None, None));
        assert_eq!(update(2, false), (None, Some(2)));
    }
}

#[test]
fn a_broker_with_another_path_in_zookeeper_connect_is_refused() {
    let address = format!("node-{FIRST_CONTROLLER}:{CONTROLLER_PORT}");
    let mut sim = Sim::seeded(1).controllers(1).brokers([A, B, C]);
    for (node, path) in [(A, "live"), (B, "live"), (C, "test")] {
        sim = sim.set_on(node, "controller.quorum.voters", "");
        sim = sim.set_on(node, "zookeeper.connect", format!("{address}/{path}"));
    }
    let mut cluster = sim.launch();
    cluster.kill(C);
    cluster.run_until_healthy();
    cluster.restart(C);
    assert!(cluster.await_failure(C).contains("the cluster at /live"));
}

/// The replication factor of a topic that asks for none, or why it is not created.
fn default_replicas(cluster: &mut Cluster, node: NodeId) -> Result<i16, i16> {
    let topic = CreatableTopic::default().with_name(name("orders"));
    let topics = vec![topic.with_num_partitions(-1).with_replication_factor(-1)];
    let request = CreateTopicsRequest::default().with_topics(topics).with_timeout_ms(1000);
    let created = cluster.request(node, 7, request).topics.remove(0);
    if created.error_code == 0 { Ok(created.replication_factor) } else { Err(created.error_code) }
}

#[test]
fn only_voters_that_are_brokers_count_toward_the_default_replication_factor() {
    let mut cluster = Sim::seeded(1).controllers(3).brokers([FIRST_CONTROLLER]).start();
    assert_eq!(default_replicas(&mut cluster, FIRST_CONTROLLER), Ok(1));

    let mut cluster = Sim::seeded(1).brokers([A, B, C]).start();
    let absent = if cluster.active_controller() == Some(B) { C } else { B };
    cluster.kill(absent);
    cluster.request(A, 0, UnregisterBrokerRequest::default().with_broker_id(BrokerId(absent)));
    assert_eq!(default_replicas(&mut cluster, A), Err(InvalidReplicationFactor.code()));
}
