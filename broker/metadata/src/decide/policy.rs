//! The two settings that elections depend on, and where a partition gets them from.

use std::str::FromStr;

use klamm_config::BrokerConfig;
use klamm_protocol::NodeId;

use crate::{Configs, Image};

const MIN_ISR: &str = "min.insync.replicas";
const UNCLEAN: &str = "unclean.leader.election.enable";

/// What one layer of settings says. `None` leaves the matter to the next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Policy {
    min_isr: Option<usize>,
    unclean: Option<bool>,
}

impl Policy {
    /// From a node's own file.
    pub fn of(config: &BrokerConfig) -> Self {
        let defaults = config.topic(&Configs::new());
        let unclean = defaults.unclean_leader_election_enable.then_some(true);
        Self { min_isr: defaults.min_insync_replicas, unclean }
    }

    /// A broker registers these, so that its file counts even when the controllers have their own.
    pub(crate) fn to_settings(self) -> Configs {
        let min_isr = self.min_isr.map(|value| (MIN_ISR.into(), value.to_string()));
        let unclean = self.unclean.map(|value| (UNCLEAN.into(), value.to_string()));
        min_isr.into_iter().chain(unclean).collect()
    }

    /// Stored values are in canonical form.
    pub(super) fn read(configs: &Configs) -> Self {
        fn value<T: FromStr>(configs: &Configs, name: &str) -> Option<T> {
            configs.get(name)?.parse().ok()
        }
        Self { min_isr: value(configs, MIN_ISR), unclean: value(configs, UNCLEAN) }
    }

    /// The topic's own setting, or else the safest among its replicas' brokers.
    pub(super) fn resolve(
        image: &Image,
        topic: &Configs,
        replicas: &[NodeId],
        fallback: Self,
    ) -> Self {
        let for_all = Self::read(image.default_broker_configs());
        let of_broker = |&id: &NodeId| {
            let file = image.broker(id).map(|broker| Self::read(&broker.settings));
            let dynamic = Self::read(image.broker_configs(id)).or(for_all);
            dynamic.or(file.unwrap_or_default()).or(fallback)
        };
        let safest = replicas.iter().map(of_broker).reduce(|one, other| Self {
            min_isr: one.min_isr.max(other.min_isr),
            unclean: Some(one.is_unclean() && other.is_unclean()),
        });
        Self::read(topic).or(safest.unwrap_or_default())
    }

    pub(super) fn min_isr_among(self, replicas: usize) -> usize {
        klamm_config::min_insync(self.min_isr, replicas)
    }

    pub(super) fn is_unclean(self) -> bool {
        self.unclean == Some(true)
    }

    fn or(self, next: Self) -> Self {
        Self { min_isr: self.min_isr.or(next.min_isr), unclean: self.unclean.or(next.unclean) }
    }
}
