//! What tools can ask of a controller's listener.

use kafka_protocol::protocol::Request;
use klamm_protocol::messages::incremental_alter_configs_request::{
    AlterConfigsResource, AlterableConfig,
};
use klamm_protocol::messages::{
    ApiKey, ApiVersionsRequest, DescribeClusterRequest, IncrementalAlterConfigsRequest,
    MetadataRequest,
};
use klamm_sim::{A, B, FIRST_CONTROLLER};

use super::*;

const OBSERVER: NodeId = FIRST_CONTROLLER;

/// `None` if the controller closes the connection.
fn ask<R: Request>(
    cluster: &mut Cluster,
    node: NodeId,
    version: i16,
    request: R,
) -> Option<R::Response> {
    let client = cluster.client();
    let call = async {
        client.connect_to_port(node, CONTROLLER_PORT).await?.call(version, &request).await
    };
    cluster.block_on(call).ok()
}

#[test]
fn a_controller_of_either_kind_serves_the_requests_that_it_lists() {
    let mut cluster = Sim::seeded(1).start();
    start_as(&mut cluster, B, "broker", &[A]);
    start_as(&mut cluster, OBSERVER, "controller", &[A]);
    cluster.run_until_healthy();

    for node in [A, OBSERVER] {
        let listed = ask(&mut cluster, node, 0, ApiVersionsRequest::default()).unwrap().api_keys;
        let lists = |key: ApiKey| listed.iter().any(|api| api.api_key == key as i16);
        assert!(lists(ApiKey::AddRaftVoter) && !lists(ApiKey::Metadata));
        assert!(ask(&mut cluster, node, 12, MetadataRequest::default()).is_none());

        let mut endpoints = |kind| {
            let request = DescribeClusterRequest::default().with_endpoint_type(kind);
            let response = ask(&mut cluster, node, 2, request).unwrap();
            assert_eq!((response.endpoint_type, response.controller_id.0), (kind, A));
            response.brokers.iter().map(|it| (it.broker_id.0, it.port as u16)).collect::<Vec<_>>()
        };
        assert_eq!(endpoints(1), [(A, CLIENT_PORT), (B, CLIENT_PORT)]);
        assert_eq!(endpoints(2), [(A, CONTROLLER_PORT)]);
    }

    let change = AlterableConfig::default().with_name("log.retention.ms".into());
    let resource = AlterConfigsResource::default()
        .with_resource_type(4)
        .with_resource_name(B.to_string().into())
        .with_configs(vec![change.with_value(Some("60000".into()))]);
    let request = IncrementalAlterConfigsRequest::default().with_resources(vec![resource]);
    assert_eq!(ask(&mut cluster, OBSERVER, 1, request).unwrap().responses[0].error_code, 0);
    assert_eq!(cluster.image().broker_configs(B)["log.retention.ms"], "60000");

    let request = adding(&mut cluster, OBSERVER);
    assert_eq!(ask(&mut cluster, OBSERVER, 1, request).unwrap().error_code, 0);
    let described = ask(&mut cluster, OBSERVER, 2, describe_request()).unwrap();
    assert_eq!(ids(&described.topics[0].partitions[0].current_voters), [A, OBSERVER]);
}
