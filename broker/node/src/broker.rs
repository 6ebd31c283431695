//! What request handlers share.

use std::sync::Arc;

use klamm_config::BrokerConfig;
use klamm_control::Session;
use klamm_host::Host;
use tokio::task::JoinSet;

use crate::Monitor;
use crate::groups::Groups;
use crate::metrics::Metrics;
use crate::producer_ids::ProducerIds;
use crate::replicas::Replicas;

pub struct Broker {
    pub host: Host,
    /// The settings from the file. `Replicas::settings` has them with the dynamic ones applied.
    pub config: Arc<BrokerConfig>,
    pub cluster: Session,
    pub replicas: Arc<Replicas>,
    pub groups: Arc<Groups>,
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
        Arc::new(Self {
            host: host.clone(),
            config: config.clone(),
            cluster: session.clone(),
            replicas: replicas.clone(),
            groups: Groups::start(host, config, replicas, tasks),
            producer_ids: ProducerIds::default(),
            metrics: monitor.metrics.clone(),
        })
    }
}
