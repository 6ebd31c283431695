//! What request handlers share.

use std::sync::Arc;

use klamm_config::BrokerConfig;
use klamm_control::Session;
use klamm_host::Host;
use tokio::task::JoinSet;

use crate::Monitor;
use crate::connection::FrameRoom;
use crate::fetching::Sessions;
use crate::groups::{Groups, TopicWatch};
use crate::metrics::Metrics;
use crate::producer_ids::ProducerIds;
use crate::replicas::Replicas;
use crate::transactions::Transactions;

pub struct Broker {
    pub host: Host,
    /// The settings from the file. `Replicas::settings` has them with the dynamic ones applied.
    pub config: Arc<BrokerConfig>,
    pub cluster: Session,
    pub replicas: Arc<Replicas>,
    pub frame_room: FrameRoom,
    pub fetch_sessions: Sessions,
    pub groups: Arc<Groups>,
    pub topic_watch: TopicWatch,
    pub transactions: Arc<Transactions>,
    pub producer_ids: ProducerIds,
    pub metrics: Arc<Metrics>,
}

impl Broker {
    /// What is spawned on `tasks` ends when the broker stops.
    pub fn start(
        host: &Host,
        config: &Arc<BrokerConfig>,
        session: &Session,
        replicas: &Arc<Replicas>,
        monitor: &Monitor,
        tasks: &mut JoinSet<()>,
    ) -> Arc<Self> {
        let groups = Groups::new(host, config, replicas);
        tasks.spawn(groups.clone().follow_leadership(|_| std::future::pending()));
        Arc::new(Self {
            host: host.clone(),
            config: config.clone(),
            cluster: session.clone(),
            replicas: replicas.clone(),
            frame_room: FrameRoom::new(config),
            fetch_sessions: Sessions::new(
                config.max_incremental_fetch_session_cache_slots,
                host.entropy.clone(),
            ),
            transactions: Transactions::start(host, config, replicas, &groups, tasks),
            groups,
            topic_watch: TopicWatch::default(),
            producer_ids: ProducerIds::default(),
            metrics: monitor.metrics.clone(),
        })
    }
}
