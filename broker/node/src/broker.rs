//! What request handlers share.

use std::sync::Arc;

use klamm_config::BrokerConfig;
use klamm_control::Session;
use klamm_host::Host;
use tokio::task::JoinSet;

use crate::Monitor;
use crate::connection::Commons;
use crate::fetching::Sessions;
use crate::groups::{Groups, TopicWatch};
use crate::metrics::Metrics;
use crate::producer_census::ProducerCensus;
use crate::producer_ids::ProducerIds;
use crate::replicas::Replicas;
use crate::transactions::Transactions;

pub struct Broker {
    pub host: Host,
    /// The settings from the file. `Replicas::settings` has them with the dynamic ones applied.
    pub config: Arc<BrokerConfig>,
    pub cluster: Session,
    pub replicas: Arc<Replicas>,
    pub commons: Commons,
    pub fetch_sessions: Sessions,
    pub groups: Arc<Groups>,
    pub topic_watch: TopicWatch,
    pub transactions: Arc<Transactions>,
    pub producer_census: Arc<ProducerCensus>,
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
        let producer_census = Arc::<ProducerCensus>::default();
        tasks.spawn(producer_census.clone().run(replicas.clone(), host.clock.clone()));
        Arc::new(Self {
            host: host.clone(),
            config: config.clone(),
            cluster: session.clone(),
            replicas: replicas.clone(),
            commons: Commons::new(config),
            fetch_sessions: Sessions::new(config, host.entropy.clone()),
            transactions: Transactions::start(host, config, replicas, &groups, tasks),
            groups,
            topic_watch: TopicWatch::default(),
            producer_census,
            producer_ids: ProducerIds::default(),
            metrics: monitor.metrics.clone(),
        })
    }
}
