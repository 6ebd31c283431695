//! The quorum inside whole nodes: its faults, its changing voters, and its recovery.

mod faults;
mod links;
mod listener;
mod recovery;
mod voters;

use std::path::Path;

use klamm_host::Disk;
use klamm_protocol::messages::add_raft_voter_request::Listener;
use klamm_protocol::messages::describe_quorum_request::{PartitionData, TopicData};
use klamm_protocol::messages::describe_quorum_response::{self, ReplicaState};
use klamm_protocol::messages::{
    AddRaftVoterRequest, DescribeQuorumRequest, RemoveRaftVoterRequest, TopicName,
};
use klamm_protocol::{NodeId, ResponseError, id_text};
use klamm_sim::{CLIENT_PORT, CONTROLLER_PORT, Cluster, DATA_FOLDER, Sim};

const BOTH: &str = "broker,controller";

/// A node's file, with only `listed` in `controller.quorum.voters`.
fn file(node: NodeId, roles: &str, listed: &[NodeId]) -> Sim {
    let listener = |role| match role {
        "broker" => format!("PLAINTEXT://node-{node}:{CLIENT_PORT}"),
        _ => format!("CONTROLLER://node-{node}:{CONTROLLER_PORT}"),
    };
    let listeners: Vec<_> = roles.split(',').map(listener).collect();
    let voters: Vec<_> =
        listed.iter().map(|id| format!("{id}@node-{id}:{CONTROLLER_PORT}")).collect();
    Sim::seeded(0)
        .set("process.roles", roles)
        .set("listeners", listeners.join(","))
        .set("controller.quorum.voters", voters.join(","))
}

/// Starts or restarts a node as the operator does, with no leave to found a cluster.
fn start_as(cluster: &mut Cluster, node: NodeId, roles: &str, listed: &[NodeId]) {
    let cluster_id = id_text(cluster.image().cluster_id());
    cluster.rewrite_settings(node, &file(node, roles, listed).set("klamm.cluster.id", cluster_id));
    cluster.restart(node);
}

fn running_broker(cluster: &Cluster) -> NodeId {
    cluster.brokers().into_iter().rfind(|node| cluster.is_running(*node)).unwrap()
}

fn describe_request() -> DescribeQuorumRequest {
    let topic = TopicData::default().with_topic_name(TopicName("__cluster_metadata".into()));
    let topics = vec![topic.with_partitions(vec![PartitionData::default()])];
    DescribeQuorumRequest::default().with_topics(topics)
}

fn describe(cluster: &mut Cluster) -> describe_quorum_response::PartitionData {
    let mut response = cluster.request(running_broker(cluster), 2, describe_request());
    response.topics.remove(0).partitions.remove(0)
}

fn ids(states: &[ReplicaState]) -> Vec<NodeId> {
    states.iter().map(|state| state.replica_id.0).collect()
}

fn voters(cluster: &mut Cluster) -> Vec<NodeId> {
    ids(&describe(cluster).current_voters)
}

fn state_of(cluster: &mut Cluster, node: NodeId) -> ReplicaState {
    let quorum = describe(cluster);
    let mut all = quorum.current_voters.into_iter().chain(quorum.observers);
    all.find(|state| state.replica_id.0 == node).expect("the node is described")
}

fn adding(cluster: &mut Cluster, node: NodeId) -> AddRaftVoterRequest {
    let listener = Listener::default().with_name("CONTROLLER".into()).with_port(CONTROLLER_PORT);
    AddRaftVoterRequest::default()
        .with_cluster_id(Some(id_text(cluster.image().cluster_id()).into()))
        .with_timeout_ms(10_000)
        .with_voter_id(node)
        .with_voter_directory_id(state_of(cluster, node).replica_directory_id)
        .with_listeners(vec![listener.with_host(format!("node-{node}").into())])
}

fn removing(cluster: &mut Cluster, node: NodeId) -> RemoveRaftVoterRequest {
    RemoveRaftVoterRequest::default()
        .with_cluster_id(None)
        .with_voter_id(node)
        .with_voter_directory_id(state_of(cluster, node).replica_directory_id)
}

#[track_caller]
fn add(cluster: &mut Cluster, node: NodeId) {
    let request = adding(cluster, node);
    let response = cluster.request(running_broker(cluster), 1, request);
    assert_eq!(response.error_code, 0, "{response:?}");
}

fn remove(cluster: &mut Cluster, node: NodeId) -> Option<ResponseError> {
    let request = removing(cluster, node);
    ResponseError::try_from_code(cluster.request(running_broker(cluster), 0, request).error_code)
}

/// Runs until a node is not ready for a reason that has `words` in it, and gives the reason.
#[track_caller]
fn blocked_by(cluster: &mut Cluster, node: NodeId, words: &str) -> String {
    let blocker = |c: &Cluster| c.monitor(node).readiness().err().filter(|it| it.contains(words));
    cluster.run_until(&format!("node {node} says {words:?}"), |c| blocker(c).is_some());
    blocker(cluster).unwrap()
}

/// The folders on a node that hold logs of a topic, those set aside included.
fn folders(cluster: &Cluster, node: NodeId, topic: &str) -> Vec<String> {
    let mut names = cluster.disk(node).list(Path::new(DATA_FOLDER)).unwrap();
    names.retain(|name| name.starts_with(topic));
    names
}
