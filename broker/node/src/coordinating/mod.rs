//! What groups and transactions share: a coordinator for each partition of an internal topic that
//! this broker leads.
//!
//! The rules are in `klamm_coordinator`. `coordinator.rs` ties one shard of them to its log and its
//! timer, and `load.rs` reads the log back when leadership arrives.

mod coordinator;
mod load;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use klamm_config::BrokerConfig;
use klamm_coordinator::{RecordError, Step, partition_for};
use klamm_host::Host;
use klamm_metadata::{Image, NewTopic};
use klamm_protocol::batch::{Header, Record};
use klamm_protocol::{PartitionId, ResponseError};
use parking_lot::RwLock;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::Instant;

pub use self::coordinator::Coordinator;
use crate::replicas::Replicas;

/// The memory that one kind of shard may take however small the broker's budget is.
const LEAST_MEMORY_BYTES: u64 = 64 << 20;

/// The state that one partition of an internal topic holds.
pub trait Rules: Sized + Send + 'static {
    const TOPIC: &'static str;
    /// What a key names, for the log.
    const NOUN: &'static str;

    /// What to create when a coordinator is first looked for.
    fn topic(config: &BrokerConfig) -> NewTopic;
    fn load_buffer_bytes(config: &BrokerConfig) -> usize;
    fn new(config: Arc<BrokerConfig>) -> Self;
    /// Applies one record of the log. `batch` is the whole batch that holds it.
    fn replay(
        &mut self,
        step: &mut Step,
        header: &Header,
        batch: &[u8],
        record: &Record,
    ) -> Result<(), RecordError>;
    fn finish_loading(&mut self, step: &mut Step, replicas: &Replicas);
    /// Called once loaded, and whenever a topic is deleted.
    fn retain_live_topics(&mut self, step: &mut Step, image: &Image);
    /// Acts on every deadline that has passed.
    fn tick(&mut self, step: &mut Step);
    fn next_deadline_ms(&self) -> Option<u64>;
    fn memory_bytes(&self) -> usize;
}

pub struct Coordinators<R> {
    shared: Arc<Shared>,
    led: RwLock<Led<R>>,
}

/// What every coordinator of a broker needs.
struct Shared {
    host: Host,
    config: Arc<BrokerConfig>,
    replicas: Arc<Replicas>,
    started: Instant,
    memory_bytes: AtomicUsize,
    memory_limit_bytes: usize,
}

struct Led<R> {
    /// How many partitions the topic has, here and elsewhere.
    partition_count: usize,
    coordinators: BTreeMap<PartitionId, (Arc<Coordinator<R>>, AbortHandle)>,
}

impl<R: Rules> Coordinators<R> {
    pub fn new(host: &Host, config: &Arc<BrokerConfig>, replicas: &Arc<Replicas>) -> Arc<Self> {
        let limit_bytes = (config.klamm_memory_bytes.unwrap_or(0) / 4).max(LEAST_MEMORY_BYTES);
        let shared = Shared {
            host: host.clone(),
            config: config.clone(),
            replicas: replicas.clone(),
            started: Instant::now(),
            memory_bytes: AtomicUsize::new(0),
            memory_limit_bytes: limit_bytes as usize,
        };
        let led = RwLock::new(Led { partition_count: 0, coordinators: BTreeMap::new() });
        Arc::new(Self { shared: Arc::new(shared), led })
    }

    /// The coordinator of a group or a transactional id, if that is this broker.
    pub fn coordinator(&self, key: &str) -> Result<Arc<Coordinator<R>>, ResponseError> {
        let partition_count = self.led.read().partition_count;
        self.coordinator_of(partition_for(key, partition_count))
    }

    /// The coordinator of one partition of the topic, if that is this broker.
    pub fn coordinator_of(&self, index: i32) -> Result<Arc<Coordinator<R>>, ResponseError> {
        let led = self.led.read();
        let (any, _) = led.coordinators.first_key_value().ok_or(ResponseError::NotCoordinator)?;
        let id = PartitionId { index, ..*any };
        let (coordinator, _) = led.coordinators.get(&id).ok_or(ResponseError::NotCoordinator)?;
        Ok(coordinator.clone())
    }

    pub fn coordinators(&self) -> Vec<Arc<Coordinator<R>>> {
        self.led.read().coordinators.values().map(|(coordinator, _)| coordinator.clone()).collect()
    }

    /// Runs a coordinator for each partition that we lead, and `beside` while its shard is loaded.
    pub async fn follow_leadership<F: Future<Output = ()> + Send + 'static>(
        self: Arc<Self>,
        beside: impl Fn(Arc<Coordinator<R>>) -> F + Clone + Send + Sync + 'static,
    ) {
        let mut images = self.shared.replicas.applied();
        let mut older = Arc::<Image>::default();
        let mut running = JoinSet::new();
        loop {
            let image = images.borrow_and_update().clone();
            self.take_roles(&image, |it| running.spawn(it.run(beside.clone())));
            if image.changed_topics(&older).iter().any(|id| image.topic_by_id(*id).is_none()) {
                self.coordinators().iter().for_each(|it| it.forget_deleted_topics());
            }
            older = image;
            while running.try_join_next().is_some() {}
            if images.changed().await.is_err() {
                return;
            }
        }
    }

    fn take_roles(&self, image: &Image, mut run: impl FnMut(Arc<Coordinator<R>>) -> AbortHandle) {
        let us = Some(self.shared.config.node_id);
        let topic = image.topic(R::TOPIC);
        let epochs: BTreeMap<PartitionId, i32> = (topic.into_iter())
            .flat_map(|topic| topic.partitions_with_ids())
            .filter(|(_, partition)| partition.leader == us)
            .map(|(id, partition)| (id, partition.leader_epoch))
            .collect();

        let mut led = self.led.write();
        led.partition_count = topic.map_or(0, |topic| topic.partitions.len());
        led.coordinators.retain(|id, (coordinator, task)| {
            let is_current = epochs.get(id) == Some(&coordinator.leader_epoch());
            if !is_current {
                task.abort();
            }
            is_current
        });
        for (id, epoch) in epochs {
            if !led.coordinators.contains_key(&id)
                && let Some(partition) = self.shared.replicas.get(id)
            {
                let coordinator = Coordinator::new(self.shared.clone(), partition, epoch);
                led.coordinators.insert(id, (coordinator.clone(), run(coordinator)));
            }
        }
    }
}
