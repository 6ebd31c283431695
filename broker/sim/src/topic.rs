//! Topics, as scenarios speak of them.

use klamm_metadata::Partition;
use klamm_protocol::messages::create_topics_request::{
    CreatableReplicaAssignment, CreatableTopic, CreatableTopicConfig,
};
use klamm_protocol::messages::{BrokerId, CreateTopicsRequest, DeleteTopicsRequest, TopicName};
use klamm_protocol::{NodeId, PartitionId, TopicId};
use klamm_storage::{Log, Read};

use crate::client::{self, Producer, Refusal, records_in};
use crate::{Cluster, Pending};

/// One partition of a topic: the first, unless `partition` chose another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Topic {
    pub name: &'static str,
    pub id: TopicId,
    pub index: i32,
}

impl Topic {
    pub fn partition(self, index: i32) -> Self {
        Self { index, ..self }
    }

    pub fn partition_id(self) -> PartitionId {
        PartitionId { topic: self.id, index: self.index }
    }

    pub fn wire_name(self) -> TopicName {
        TopicName(self.name.into())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Acks {
    None = 0,
    Leader = 1,
    All = -1,
}

/// By default, one partition with a replica on every broker.
#[must_use]
pub struct NewTopic<'a> {
    cluster: &'a mut Cluster,
    name: &'static str,
    replicas: Vec<NodeId>,
    partitions: usize,
    configs: Vec<CreatableTopicConfig>,
}

impl NewTopic<'_> {
    /// The first leads partition 0, the second partition 1, and so on.
    pub fn on(self, replicas: impl IntoIterator<Item = NodeId>) -> Self {
        Self { replicas: replicas.into_iter().collect(), ..self }
    }

    pub fn partitions(self, partitions: usize) -> Self {
        Self { partitions, ..self }
    }

    pub fn min_insync(self, replicas: usize) -> Self {
        self.set("min.insync.replicas", replicas)
    }

    pub fn set(mut self, key: &'static str, value: impl ToString) -> Self {
        let config = CreatableTopicConfig::default().with_name(key.into());
        self.configs.push(config.with_value(Some(value.to_string().into())));
        self
    }

    /// Sends CreateTopics, and runs until the running replicas have their logs.
    #[track_caller]
    pub fn create(self) -> Topic {
        let Self { cluster, name, replicas, partitions, configs } = self;
        let assignment = |index: usize| {
            let rotated = replicas.iter().cycle().skip(index).take(replicas.len());
            CreatableReplicaAssignment::default()
                .with_partition_index(index as i32)
                .with_broker_ids(rotated.copied().map(BrokerId).collect())
        };
        let topic = CreatableTopic::default()
            .with_name(TopicName(name.into()))
            .with_num_partitions(-1)
            .with_replication_factor(-1)
            .with_assignments((0..partitions).map(assignment).collect())
            .with_configs(configs);
        let request = CreateTopicsRequest::default().with_topics(vec![topic]);
        let created = cluster.request(cluster.running_broker(), 7, request).topics.remove(0);
        assert_eq!(created.error_code, 0, "{created:?}");

        let topic = Topic { name, id: created.topic_id, index: 0 };
        cluster.run_until("the new topic's replicas have their logs", |cluster| {
            let mut running = replicas.iter().filter(|node| cluster.is_running(**node));
            running.all(|node| cluster.monitor(*node).log(topic.partition_id()).is_some())
        });
        topic
    }
}

/// What becomes of one write.
#[must_use]
pub struct Delivery(Pending<Result<i64, Refusal>>);

impl Delivery {
    /// Gives the offset.
    #[track_caller]
    pub fn expect_acked(self) -> i64 {
        self.0.take().expect("the write has been answered").expect("the write is acknowledged")
    }

    #[track_caller]
    pub fn expect_never_acked(self) -> Refusal {
        self.0.take().expect("the write has been answered").expect_err("the write is refused")
    }

    pub fn is_answered(&self) -> bool {
        self.0.is_done()
    }
}

impl Cluster {
    pub fn topic(&mut self, name: &'static str) -> NewTopic<'_> {
        let replicas = self.brokers();
        NewTopic { cluster: self, name, replicas, partitions: 1, configs: Vec::new() }
    }

    #[track_caller]
    pub fn delete_topic(&mut self, topic: Topic) {
        let request = DeleteTopicsRequest::default().with_topic_names(vec![topic.wire_name()]);
        let response = self.request(self.running_broker(), 5, request.with_timeout_ms(30_000));
        assert_eq!(response.responses[0].error_code, 0, "{response:?}");
    }

    /// Writes idempotently, finding the leader and retrying as a real producer does, and runs
    /// until that succeeds or is refused for good.
    #[track_caller]
    pub fn produce(&mut self, topic: Topic, value: &str, acks: Acks) -> Delivery {
        let (client, values) = (self.client(), vec![value.to_owned()]);
        let delivery = Delivery(self.spawn(async move {
            let mut producer = Producer::new(client, topic, acks).await;
            producer.queue(values);
            producer.next_acknowledged().await.map(|(offset, _)| offset)
        }));
        self.run_until("a write is answered", |_| delivery.is_answered());
        delivery
    }

    /// Tries once, on one broker, and runs only until it has stored or answered the write.
    #[track_caller]
    pub fn produce_via(&mut self, node: NodeId, topic: Topic, value: &str, acks: Acks) -> Delivery {
        let end = |cluster: &Self| Some(cluster.log(node, topic)?.offsets().end);
        let (client, end_before) = (self.client(), end(self));
        let request = client::produce(topic, client::batch(self.now_ms(), [value]), acks);
        let delivery = Delivery(self.spawn(async move {
            client::produced(client.call(node, client::PRODUCE_VERSION, &request).await?)
        }));
        self.run_until("a write arrives", |c| delivery.is_answered() || end(c) != end_before);
        delivery
    }

    /// The values that a new consumer gets, from the start of the partition to its end.
    #[track_caller]
    pub fn consume(&mut self, topic: Topic) -> Vec<String> {
        let client = self.client();
        self.block_on(client.read_all(topic)).into_iter().map(|(_, value)| value).collect()
    }

    /// The values in one replica's log, committed or not.
    #[track_caller]
    pub fn log_on(&mut self, node: NodeId, topic: Topic) -> Vec<String> {
        self.records_on(node, topic).into_iter().map(|(_, value)| value).collect()
    }

    /// Like `log_on`, with offsets.
    #[track_caller]
    pub fn records_on(&mut self, node: NodeId, topic: Topic) -> Vec<(i64, String)> {
        let log = self.log(node, topic).expect("the node has that log");
        self.block_on(async {
            let (offsets, mut records) = (log.offsets(), Vec::new());
            let mut offset = offsets.start;
            while offset < offsets.end {
                let read = log.read(offset, offsets.end, 1 << 20, true).expect("the log is still");
                let (bytes, next_offset) = match read {
                    Read::Memory(found) => (found.chunks.concat(), found.next_offset),
                    Read::Disk(read) => {
                        let (range, next_offset) = read.locate().await.expect("the log is still");
                        (range.read().expect("the segment is readable"), next_offset)
                    }
                };
                assert!(next_offset > offset, "{} on {node} has a hole at {offset}", log.id());
                records.extend(records_in(&bytes));
                offset = next_offset;
            }
            records
        })
    }

    pub fn log(&self, node: NodeId, topic: Topic) -> Option<Log> {
        self.nodes[&node].monitor()?.log(topic.partition_id())
    }

    /// Every partition of the topic.
    #[track_caller]
    pub fn partitions_of(&self, topic: Topic) -> Vec<Topic> {
        let count = self.image().topic_by_id(topic.id).expect("the topic exists").partitions.len();
        (0..count as i32).map(|index| topic.partition(index)).collect()
    }

    /// Those that hold group offsets, then those that hold transactions, as far as they exist.
    pub fn internal_partitions(&self) -> Vec<Topic> {
        let find = |name| Some(Topic { name, id: self.image().topic(name)?.id, index: 0 });
        let topics = ["__consumer_offsets", "__transaction_state"].into_iter().filter_map(find);
        topics.flat_map(|topic| self.partitions_of(topic)).collect()
    }

    /// The partition in the newest metadata.
    #[track_caller]
    pub fn partition(&self, topic: Topic) -> &Partition {
        self.image().partition(topic.partition_id()).expect("the partition exists")
    }

    /// The leader, once it knows that it is.
    pub fn leader(&self, topic: Topic) -> Option<NodeId> {
        let (id, leader) = (topic.partition_id(), self.partition(topic).leader?);
        let own_image = self.nodes[&leader].monitor()?.image()?;
        (own_image.partition(id)?.leader_epoch == self.partition(topic).leader_epoch)
            .then_some(leader)
    }

    pub fn leader_is_one_of(&self, topic: Topic, nodes: impl IntoIterator<Item = NodeId>) -> bool {
        nodes.into_iter().any(|node| self.leader(topic) == Some(node))
    }

    /// The in-sync replicas, sorted.
    pub fn isr(&self, topic: Topic) -> Vec<NodeId> {
        let mut isr = self.partition(topic).isr.clone();
        isr.sort_unstable();
        isr
    }

    #[track_caller]
    fn running_broker(&self) -> NodeId {
        self.brokers().into_iter().find(|node| self.is_running(*node)).expect("a broker is running")
    }
}
