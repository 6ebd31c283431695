//! DescribeCluster: the brokers without the topics. From version 2 it can list fenced ones too.

use klamm_protocol::messages::describe_cluster_response::DescribeClusterBroker;
use klamm_protocol::messages::{BrokerId, DescribeClusterRequest, DescribeClusterResponse};
use klamm_protocol::{ResponseError, StrBytes};

use super::Call;
use super::cluster_view::{CLUSTER_OPERATIONS, ClusterView};

const BROKER_ENDPOINTS: i8 = 1;
const CONTROLLER_ENDPOINTS: i8 = 2;

pub async fn handle(call: &Call, request: DescribeClusterRequest) -> DescribeClusterResponse {
    if request.endpoint_type != BROKER_ENDPOINTS {
        let error = match request.endpoint_type {
            CONTROLLER_ENDPOINTS => ResponseError::MismatchedEndpointType,
            _ => ResponseError::UnsupportedEndpointType,
        };
        let message = "this address describes only brokers; give it as a bootstrap server";
        return DescribeClusterResponse::default()
            .with_error_code(error.code())
            .with_error_message(Some(StrBytes::from_static_str(message)));
    }
    let view = ClusterView::of(call);
    let shown = view.brokers().filter(|(it, _)| !it.fenced || request.include_fenced_brokers);
    let brokers = shown.map(|(broker, endpoint)| {
        DescribeClusterBroker::default()
            .with_broker_id(BrokerId(broker.id))
            .with_host(endpoint.host.clone().into())
            .with_port(endpoint.port.into())
            .with_rack(view.rack_of(broker))
            .with_is_fenced(broker.fenced)
    });
    let mut response = DescribeClusterResponse::default()
        .with_cluster_id(view.cluster_id())
        .with_controller_id(view.controller())
        .with_brokers(brokers.collect());
    if request.include_cluster_authorized_operations {
        response.cluster_authorized_operations = CLUSTER_OPERATIONS;
    }
    response
}
