//! What the control plane takes from a node's settings.

use std::time::Duration;

use klamm_config::BrokerConfig;
use klamm_metadata::{Endpoint, Image, Policy, TopicDefaults};
use klamm_protocol::parse_id_text;
use klamm_quorum::{Address, Contact};
use uuid::Uuid;

/// Keeps a very long interval from overflowing the clock.
const LONGEST_INTERVAL: Duration = Duration::from_secs(365 * 86_400);

pub struct ControllerSettings {
    pub session_timeout: Duration,
    pub rebalance_interval: Option<Duration>,
    pub policy: Policy,
}

impl ControllerSettings {
    pub fn new(config: &BrokerConfig) -> Self {
        let interval = Duration::from_secs(config.leader_imbalance_check_interval_seconds);
        Self {
            session_timeout: session_timeout(config),
            rebalance_interval: config
                .auto_leader_rebalance_enable
                .then_some(interval.min(LONGEST_INTERVAL)),
            policy: Policy::of(config),
        }
    }
}

pub fn session_timeout(config: &BrokerConfig) -> Duration {
    Duration::from_millis(config.broker_session_timeout_ms)
}

/// Requests are resent as soon as that can help, so the retries and their backoff only bound the time.
pub fn shutdown_patience(config: &BrokerConfig) -> Duration {
    let (retries, backoff_ms) =
        (config.controlled_shutdown_max_retries, config.controlled_shutdown_retry_backoff_ms);
    Duration::from_millis(retries.saturating_mul(backoff_ms)).max(session_timeout(config))
}

/// The only cluster that this node may join, if its settings name one.
pub fn expected_cluster_id(config: &BrokerConfig) -> Option<Uuid> {
    parse_id_text(config.klamm_cluster_id.as_deref()?)
}

pub fn voters(config: &BrokerConfig) -> Vec<Contact> {
    let contacts = config.voters.iter().map(|voter| Contact {
        node_id: voter.id,
        address: Address { host: voter.host.clone(), port: voter.port },
    });
    contacts.collect()
}

pub fn endpoints(config: &BrokerConfig) -> Vec<Endpoint> {
    let advertised = config.advertised_listeners.iter().cloned();
    advertised
        .filter(|listener| !config.controller_listener_names.contains(&listener.name))
        .map(|listener| Endpoint {
            listener: listener.name,
            host: listener.host,
            port: listener.port,
        })
        .collect()
}

pub fn topic_defaults(config: &BrokerConfig, image: &Image) -> TopicDefaults {
    TopicDefaults {
        partitions: config.num_partitions,
        replication_factor: config.default_replication_factor,
        announced_brokers: image.expected_brokers().or(config.klamm_expected_brokers).unwrap_or(0),
    }
}
