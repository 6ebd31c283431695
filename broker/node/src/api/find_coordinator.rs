//! FindCoordinator: which broker serves a group. From version 4 it takes several groups at once.
//!
//! The first request creates `__consumer_offsets`, and waits a little for it to save the client its
//! backoff.

use std::time::Duration;

use klamm_coordinator::{OFFSETS_TOPIC, partition_for};
use klamm_protocol::messages::find_coordinator_response::Coordinator;
use klamm_protocol::messages::{FindCoordinatorRequest, FindCoordinatorResponse};
use klamm_protocol::{ResponseError, StrBytes};
use tokio::time::timeout;

use super::Call;
use super::cluster_view::{ClusterView, NO_BROKER};

const GROUP: i8 = 0;
const CREATION_WAIT: Duration = Duration::from_secs(1);

pub async fn handle(call: &Call, request: FindCoordinatorRequest) -> FindCoordinatorResponse {
    if request.key_type == GROUP && call.broker.cluster.image().topic(OFFSETS_TOPIC).is_none() {
        create_offsets_topic(call).await;
    }
    let view = ClusterView::of(call);
    let find = |key: StrBytes| {
        let found = match request.key_type {
            GROUP => locate(call, &view, &key).unwrap_or_else(|| {
                refuse(ResponseError::CoordinatorNotAvailable, "no broker leads it yet; try again")
            }),
            _ => refuse(
                ResponseError::InvalidRequest,
                "Klamm has no transactions or share groups yet; unset transactional.id",
            ),
        };
        found.with_key(key)
    };
    let response = FindCoordinatorResponse::default();
    if call.version >= 4 {
        return response
            .with_coordinators(request.coordinator_keys.into_iter().map(find).collect());
    }
    let found = find(request.key);
    response
        .with_error_code(found.error_code)
        .with_error_message(found.error_message)
        .with_node_id(found.node_id)
        .with_host(found.host)
        .with_port(found.port)
}

async fn create_offsets_topic(call: &Call) {
    let topics = vec![call.broker.groups.offsets_topic()];
    let creation = call.broker.cluster.create_topics(topics, false, Duration::ZERO);
    for result in timeout(CREATION_WAIT, creation).await.unwrap_or_default() {
        if let Some(failure) =
            result.err().filter(|it| it.code != ResponseError::TopicAlreadyExists)
        {
            tracing::warn!("cannot create {OFFSETS_TOPIC} yet, so groups must wait: {failure}");
        }
    }
}

fn locate(call: &Call, view: &ClusterView, group_id: &str) -> Option<Coordinator> {
    let topic = view.image.topic(OFFSETS_TOPIC)?;
    let leader = view.leader(topic.partition(partition_for(group_id, topic.partitions.len()))?);
    let endpoint = view.image.broker(*leader)?.endpoint(&call.listener)?;
    let found = Coordinator::default().with_node_id(leader);
    Some(found.with_host(endpoint.host.clone().into()).with_port(endpoint.port.into()))
}

fn refuse(error: ResponseError, message: &'static str) -> Coordinator {
    Coordinator::default()
        .with_error_code(error.code())
        .with_error_message(Some(StrBytes::from_static_str(message)))
        .with_node_id(NO_BROKER)
        .with_port(-1)
}
