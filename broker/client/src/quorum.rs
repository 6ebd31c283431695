//! The metadata quorum: who votes, who follows, and changing the voters.

use std::collections::BTreeMap;

use klamm_protocol::NodeId;
use klamm_protocol::messages::add_raft_voter_request::Listener;
use klamm_protocol::messages::describe_quorum_request::{PartitionData, TopicData};
use klamm_protocol::messages::describe_quorum_response::ReplicaState;
use klamm_protocol::messages::{
    AddRaftVoterRequest, DescribeQuorumRequest, RemoveRaftVoterRequest, TopicName,
};
use uuid::Uuid;

use crate::admin::{address, node, only, text};
use crate::{Client, Error};

const METADATA_TOPIC: &str = "__cluster_metadata";

/// The quorum as its leader sees it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Quorum {
    /// The active controller.
    pub leader: Option<NodeId>,
    pub epoch: i32,
    pub voters: Vec<QuorumMember>,
    /// Brokers, and controllers that do not vote. A node that has changed its disk may be both.
    pub observers: Vec<QuorumMember>,
    /// The `host:port` of each voter.
    pub addresses: BTreeMap<NodeId, String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct QuorumMember {
    pub id: NodeId,
    pub directory_id: Uuid,
    /// The committed records that it lacks. Absent if the leader has not heard from it.
    pub lag: Option<u64>,
    /// When the leader last heard from it, in milliseconds since 1970. A member that stops while
    /// nothing changes keeps a lag of 0, so compare this with the leader's own.
    pub last_heard_ms: Option<i64>,
}

/// Where the other nodes reach a voter.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct VoterListener {
    pub name: String,
    pub host: String,
    pub port: u16,
}

impl Client {
    pub async fn quorum(&self) -> Result<Quorum, Error> {
        let log = TopicData::default()
            .with_topic_name(TopicName(text(METADATA_TOPIC)))
            .with_partitions(vec![PartitionData::default()]);
        let reply = self.send(&DescribeQuorumRequest::default().with_topics(vec![log])).await?;
        Error::check(reply.error_code, reply.error_message.as_ref())?;
        let log = only(only(reply.topics)?.partitions)?;
        Error::check(log.error_code, log.error_message.as_ref())?;
        let member = |state: &ReplicaState| QuorumMember {
            id: *state.replica_id,
            directory_id: state.replica_directory_id,
            lag: (state.log_end_offset >= 0).then(|| {
                log.high_watermark.saturating_sub(state.log_end_offset).try_into().unwrap_or(0)
            }),
            last_heard_ms: Some(state.last_fetch_timestamp).filter(|&time| time >= 0),
        };
        let addresses = reply.nodes.iter().filter_map(|node| {
            let listener = node.listeners.first()?;
            Some((*node.node_id, address(&listener.host, listener.port.into())))
        });
        Ok(Quorum {
            leader: node(log.leader_id),
            epoch: log.leader_epoch,
            voters: log.current_voters.iter().map(member).collect(),
            observers: log.observers.iter().map(member).collect(),
            addresses: addresses.collect(),
        })
    }

    /// Makes an observer a voter. The quorum takes one change at a time.
    pub async fn add_voter(
        &self,
        id: NodeId,
        directory_id: Uuid,
        listener: &VoterListener,
    ) -> Result<(), Error> {
        let listener = Listener::default()
            .with_name(text(&listener.name))
            .with_host(text(&listener.host))
            .with_port(listener.port);
        let request = AddRaftVoterRequest::default()
            .with_cluster_id(None)
            .with_voter_id(id)
            .with_voter_directory_id(directory_id)
            .with_listeners(vec![listener])
            .with_timeout_ms(self.broker_timeout_ms());
        let reply = self.send(&request).await?;
        Error::check(reply.error_code, reply.error_message.as_ref())
    }

    pub async fn remove_voter(&self, id: NodeId, directory_id: Uuid) -> Result<(), Error> {
        let request = RemoveRaftVoterRequest::default()
            .with_cluster_id(None)
            .with_voter_id(id)
            .with_voter_directory_id(directory_id);
        let reply = self.send(&request).await?;
        Error::check(reply.error_code, reply.error_message.as_ref())
    }
}
