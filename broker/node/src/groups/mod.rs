//! Consumer groups: a coordinator for each partition of `__consumer_offsets` that this broker leads.
//!
//! The rules are in `klamm_coordinator`. `coordinator.rs` ties one shard of them to its log and its
//! timer, and `load.rs` reads the log back when leadership arrives.

mod coordinator;
mod load;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use klamm_config::BrokerConfig;
use klamm_coordinator::{OFFSETS_TOPIC, partition_for};
use klamm_host::Host;
use klamm_metadata::{Image, NewTopic};
use klamm_protocol::{PartitionId, ResponseError};
use parking_lot::RwLock;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::Instant;

pub use self::coordinator::Coordinator;
use crate::replicas::Replicas;

/// The memory that groups may take however small the broker's budget is.
const LEAST_MEMORY_BYTES: u64 = 64 << 20;

pub struct Groups {
    shared: Arc<Shared>,
    led: RwLock<Led>,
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

#[derive(Default)]
struct Led {
    /// How many partitions the topic has, here and elsewhere.
    partition_count: usize,
    coordinators: BTreeMap<PartitionId, (Arc<Coordinator>, AbortHandle)>,
}

impl Groups {
    pub fn start(
        host: &Host,
        config: &Arc<BrokerConfig>,
        replicas: &Arc<Replicas>,
        tasks: &mut JoinSet<()>,
    ) -> Arc<Self> {
        let limit_bytes = (config.klamm_memory_bytes.unwrap_or(0) / 4).max(LEAST_MEMORY_BYTES);
        let shared = Shared {
            host: host.clone(),
            config: config.clone(),
            replicas: replicas.clone(),
            started: Instant::now(),
            memory_bytes: AtomicUsize::new(0),
            memory_limit_bytes: limit_bytes as usize,
        };
        let groups = Arc::new(Self { shared: Arc::new(shared), led: RwLock::default() });
        tasks.spawn(groups.clone().follow_leadership());
        groups
    }

    /// The coordinator of a group, if that is this broker.
    pub fn coordinator(&self, group_id: &str) -> Result<Arc<Coordinator>, ResponseError> {
        let led = self.led.read();
        let (any, _) = led.coordinators.first_key_value().ok_or(ResponseError::NotCoordinator)?;
        let id = PartitionId { index: partition_for(group_id, led.partition_count), ..*any };
        let (coordinator, _) = led.coordinators.get(&id).ok_or(ResponseError::NotCoordinator)?;
        Ok(coordinator.clone())
    }

    pub fn coordinators(&self) -> Vec<Arc<Coordinator>> {
        self.led.read().coordinators.values().map(|(coordinator, _)| coordinator.clone()).collect()
    }

    /// What to create when a group is first looked for.
    pub fn offsets_topic(&self) -> NewTopic {
        let config = &self.shared.config;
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

    async fn follow_leadership(self: Arc<Self>) {
        let mut images = self.shared.replicas.applied();
        let mut older = Arc::<Image>::default();
        let mut running = JoinSet::new();
        loop {
            let image = images.borrow_and_update().clone();
            self.take_roles(&image, &mut running);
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

    fn take_roles(&self, image: &Image, running: &mut JoinSet<()>) {
        let us = Some(self.shared.config.node_id);
        let topic = image.topic(OFFSETS_TOPIC);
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
                led.coordinators
                    .insert(id, (coordinator.clone(), running.spawn(coordinator.run())));
            }
        }
    }
}
