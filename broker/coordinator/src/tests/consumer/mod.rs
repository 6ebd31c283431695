//! The consumer protocol, with clients that behave as Kafka's do.

mod lifecycle;
mod migration;
mod shuffled;

use klamm_protocol::PartitionId;
use klamm_protocol::messages::consumer_group_describe_response::DescribedGroup;
use klamm_protocol::messages::consumer_group_heartbeat_request::TopicPartitions;

use super::offsets::at;
use super::*;
use crate::consumer::by_topic;

/// The id that [`at`] commits to.
const ORDERS: TopicId = Uuid::from_u128(9);

/// A client. It gives up partitions as soon as it is told, and says so in its next heartbeat.
#[derive(Clone)]
struct Reader {
    request: ConsumerGroupHeartbeatRequest,
    owned: BTreeSet<PartitionId>,
}

impl Reader {
    fn new(id: &str) -> Self {
        let request = ConsumerGroupHeartbeatRequest::default()
            .with_group_id(text(GROUP).into())
            .with_member_id(text(id))
            .with_rebalance_timeout_ms(REBALANCE_MS as i32)
            .with_subscribed_topic_names(Some(vec![text("orders").into()]));
        Self { request, owned: BTreeSet::new() }
    }

    fn with_instance(mut self, instance_id: &str) -> Self {
        self.request.instance_id = Some(text(instance_id));
        self
    }

    fn with_pattern(mut self, pattern: &str) -> Self {
        self.request.subscribed_topic_names = Some(Vec::new());
        self.request.subscribed_topic_regex = Some(text(pattern));
        self
    }

    fn in_epoch(&self, epoch: i32) -> Self {
        Self { request: self.request.clone().with_member_epoch(epoch), ..self.clone() }
    }

    fn epoch(&self) -> i32 {
        self.request.member_epoch
    }

    fn indexes(&self) -> Vec<i32> {
        self.owned.iter().map(|id| id.index).collect()
    }
}

struct World {
    bench: Bench,
}

impl World {
    /// `orders` has four partitions, and a target is made as soon as it is needed.
    fn new() -> Self {
        Self::on(Bench::with([("group.consumer.assignment.interval.ms", "0")]))
    }

    fn on(bench: Bench) -> Self {
        let mut world = Self { bench };
        world.set_topic("orders", ORDERS.as_u128(), 4);
        world
    }

    /// No partitions deletes it.
    fn set_topic(&mut self, name: &'static str, id: u128, partition_count: usize) {
        self.bench.catalog.version += 1;
        self.bench
            .catalog
            .topics
            .insert(name, TopicShape { id: Uuid::from_u128(id), partition_count });
        self.bench.catalog.topics.retain(|_, shape| shape.partition_count > 0);
    }

    fn send(
        &mut self,
        request: &ConsumerGroupHeartbeatRequest,
    ) -> Result<ConsumerGroupHeartbeatResponse, ResponseError> {
        let client = Client { id: "app", host: "/h", version: 1, nonce: Uuid::max() };
        let catalog = self.bench.catalog.clone();
        let answer = Heartbeat::check(&self.bench.config, &client, request).and_then(|beat| {
            self.bench.step(|shard, step| shard.consumer_heartbeat(step, &catalog, &beat))
        });
        answer.map_err(|failure| failure.code)
    }

    fn beat(&mut self, reader: &mut Reader) -> Result<(), ResponseError> {
        let owned = by_topic(reader.owned.iter().copied()).into_iter().map(|(id, indexes)| {
            TopicPartitions::default().with_topic_id(id).with_partitions(indexes)
        });
        let request = reader.request.clone().with_topic_partitions(Some(owned.collect()));
        let response = self.send(&request)?;
        reader.request.member_epoch = response.member_epoch;
        let topics = response.assignment.unwrap_or_default().topic_partitions;
        let owned = topics.iter().flat_map(|topic| {
            topic.partitions.iter().map(|&index| PartitionId { topic: topic.topic_id, index })
        });
        reader.owned = owned.collect();
        Ok(())
    }

    #[track_caller]
    fn settle<const N: usize>(&mut self, mut readers: [&mut Reader; N]) {
        for _ in 0..4 {
            readers.iter_mut().for_each(|reader| self.beat(reader).unwrap());
        }
        assert_eq!(self.state(), ("Stable".into(), N));
    }

    /// Two members that share `orders`.
    fn pair(&mut self) -> [Reader; 2] {
        let [mut a, mut b] = ["a", "b"].map(Reader::new);
        self.settle([&mut a, &mut b]);
        [a, b]
    }

    fn describe(&self) -> Option<DescribedGroup> {
        self.bench.shard.describe_consumers(GROUP, &self.bench.catalog)
    }

    fn state(&self) -> (String, usize) {
        let group = self.describe().unwrap_or_default();
        (group.group_state.to_string(), group.members.len())
    }

    /// Loads a new shard from the compacted log, and checks that it shows the same group.
    #[track_caller]
    fn fail_over(&mut self) {
        let before = self.describe();
        let mut seen = BTreeSet::new();
        let log = &mut self.bench.log;
        log.reverse();
        log.retain(|record| seen.insert(record.key.clone()));
        log.reverse();
        self.bench.fail_over();
        assert_eq!(self.describe(), before);
    }
}
