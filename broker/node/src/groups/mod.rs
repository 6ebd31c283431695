//! Consumer groups: the shards of `__consumer_offsets`, as `coordinating` runs them.

mod topics;

use std::sync::Arc;

use klamm_config::BrokerConfig;
use klamm_coordinator::{OFFSETS_TOPIC, RecordError, Shard, Step};
use klamm_metadata::{Image, NewTopic};
use klamm_protocol::ResponseError;
use klamm_protocol::batch::{Header, Marker, Record};

use self::topics::TopicView;
pub use self::topics::TopicWatch;
use crate::coordinating::{Coordinators, Rules};
use crate::replicas::{Ending, Replicas};

pub type Groups = Coordinators<Shard>;

impl Groups {
    /// Ends a transaction in one partition of the topic, and answers once that is replicated.
    pub async fn on_marker(&self, index: i32, ending: Ending) -> Result<(), ResponseError> {
        let coordinator = self.coordinator_of(index)?;
        let ended = coordinator.write(|shard, step| {
            coordinator.append_marker(ending, step.now)?;
            shard.end_transaction(step, ending.producer.id, ending.marker.commit);
            Ok(())
        });
        ended.await?
    }
}

impl Rules for Shard {
    const TOPIC: &str = OFFSETS_TOPIC;
    const NOUN: &str = "group";

    fn topic(config: &BrokerConfig) -> NewTopic {
        let segment_bytes = config.offsets_topic_segment_bytes.to_string();
        let configs = [
            ("cleanup.policy", "compact"),
            ("compression.type", "producer"),
            ("segment.bytes", &segment_bytes),
        ];
        NewTopic {
            name: OFFSETS_TOPIC.into(),
            partitions: Some(config.offsets_topic_num_partitions),
            replication_factor: Some(config.offsets_topic_replication_factor),
            assignments: Vec::new(),
            configs: configs.map(|(name, value)| (name.into(), Some(value.into()))).into(),
        }
    }

    fn load_buffer_bytes(config: &BrokerConfig) -> usize {
        config.offsets_load_buffer_size
    }

    fn new(config: Arc<BrokerConfig>) -> Self {
        Self::new(config)
    }

    fn replay(
        &mut self,
        step: &mut Step,
        header: &Header,
        batch: &[u8],
        record: &Record,
    ) -> Result<(), RecordError> {
        if header.is_control() {
            let marker = Marker::read(batch).ok_or(RecordError::Malformed)?;
            self.end_transaction(step, header.producer_id, marker.commit);
            return Ok(());
        }
        let producer_id = header.is_transactional().then_some(header.producer_id);
        self.replay(step, producer_id, record.key.unwrap_or_default(), record.value)
    }

    fn finish_loading(&mut self, step: &mut Step, replicas: &Replicas) {
        self.finish_loading(step, &TopicView::unversioned(replicas));
    }

    fn retain_live_topics(&mut self, step: &mut Step, image: &Image) {
        self.retain_topics(step, |name, committed| {
            image.topic(name).is_some_and(|topic| committed.belongs_to(topic.id))
        });
    }

    fn tick(&mut self, step: &mut Step) {
        self.tick(step);
    }

    fn next_deadline_ms(&self) -> Option<u64> {
        self.next_deadline_ms()
    }

    fn memory_bytes(&self) -> usize {
        self.memory_bytes()
    }
}
