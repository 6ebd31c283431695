//! Who leads the partitions and the quorum, and moving the former.

use anyhow::{Context, Result, ensure};
use klamm_client::messages::alter_partition_reassignments_request::{
    ReassignablePartition, ReassignableTopic,
};
use klamm_client::messages::describe_quorum_request::{PartitionData, TopicData};
use klamm_client::messages::{
    AlterPartitionReassignmentsRequest, BrokerId, DescribeQuorumRequest, ElectLeadersRequest,
    MetadataRequest, TopicName,
};
use klamm_client::{Client, Partition, Topic};
use klamm_protocol::NodeId;

use super::{Cluster, block_on};

const TIMEOUT_MS: i32 = 10_000;

pub struct ActiveController {
    pub id: NodeId,
    /// Rises with every election.
    pub epoch: i32,
}

impl Cluster {
    pub fn active_controller(&mut self) -> Result<ActiveController> {
        let log = TopicData::default()
            .with_topic_name(TopicName("__cluster_metadata".into()))
            .with_partitions(vec![PartitionData::default()]);
        let request = DescribeQuorumRequest::default().with_topics(vec![log]);
        self.wait_until("the quorum has a leader", |cluster| {
            let reply = block_on(Client::new(&cluster.bootstrap()).send(&request))?;
            let mut logs = reply.topics.iter().flat_map(|topic| &topic.partitions);
            let log = logs.find(|log| log.error_code == 0);
            let log = log.with_context(|| format!("the reply is {reply:?}"))?;
            Ok(ActiveController { id: log.leader_id.0, epoch: log.leader_epoch })
        })
    }

    /// The sum over all partitions, which rises with every change of leader.
    pub fn leader_epochs(&self) -> Result<i32> {
        let request = MetadataRequest::default().with_topics(None);
        let topics = block_on(Client::new(&self.bootstrap()).send(&request))?.topics;
        Ok(topics.iter().flat_map(|topic| &topic.partitions).map(|it| it.leader_epoch).sum())
    }

    /// Has each node lead its share of every topic.
    pub fn spread_leaders(&mut self) -> Result<()> {
        let size = self.nodes.len() as NodeId;
        self.move_leaders(|index| index % size)
    }

    /// Has `leader_of(index)` lead that partition of every topic, the internal ones included, and
    /// waits until every node says so.
    pub fn move_leaders(&mut self, leader_of: impl Fn(i32) -> NodeId) -> Result<()> {
        self.wait_until("leadership has moved", |cluster| {
            let client = Client::new(&cluster.bootstrap());
            let topics = block_on(client.metadata())?.topics;
            let reorder = AlterPartitionReassignmentsRequest::default()
                .with_topics(topics.iter().map(|topic| preferring(topic, &leader_of)).collect())
                .with_timeout_ms(TIMEOUT_MS);
            let elect_preferred = ElectLeadersRequest::default()
                .with_topic_partitions(None)
                .with_timeout_ms(TIMEOUT_MS);
            // The replies' errors are not read, since the outcome is.
            block_on(Client::new(&cluster.bootstrap()).send(&reorder))?;
            block_on(Client::new(&cluster.bootstrap()).send(&elect_preferred))?;
            for address in cluster.addresses() {
                for topic in block_on(Client::new(&address).metadata())?.topics {
                    let is_astray = |it: &&Partition| it.leader != Some(leader_of(it.index));
                    let astray = topic.partitions.iter().find(is_astray);
                    ensure!(astray.is_none(), "at {address}, {} has {astray:?}", topic.name);
                }
            }
            Ok(())
        })
    }
}

/// The same replicas, with the wanted leader first.
fn preferring(topic: &Topic, leader_of: impl Fn(i32) -> NodeId) -> ReassignableTopic {
    let reordered = |partition: &Partition| {
        let mut replicas = partition.replicas.clone();
        let position = replicas.iter().position(|id| *id == leader_of(partition.index));
        replicas.rotate_left(position.unwrap_or(0));
        ReassignablePartition::default()
            .with_partition_index(partition.index)
            .with_replicas(Some(replicas.into_iter().map(BrokerId).collect()))
    };
    ReassignableTopic::default()
        .with_name(TopicName(topic.name.clone().into()))
        .with_partitions(topic.partitions.iter().map(reordered).collect())
}
