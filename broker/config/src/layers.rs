//! Which value wins: a topic's, then a dynamic one for this broker or for all, then the file's.

use std::sync::Arc;

use crate::{BrokerConfig, Key, Scope, TopicConfig, Values};

/// Where a value comes from. The discriminants are those of DescribeConfigs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i8)]
pub enum Source {
    Topic = 1,
    DynamicBroker = 2,
    DynamicCluster = 3,
    File = 4,
    Default = 5,
    Group = 8,
}

/// A broker's settings as they were set: checked, and in canonical form.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Layers {
    pub(crate) node: Values,
    pub(crate) cluster: Values,
    pub(crate) file: Arc<Values>,
}

/// A value that a key could take, under the name it was set by.
pub(crate) struct Candidate<'a> {
    pub(crate) name: &'static str,
    pub(crate) value: &'a str,
    pub(crate) source: Source,
    scale: i64,
}

impl Candidate<'_> {
    /// The value in the unit of the key that was asked for.
    pub(crate) fn scaled(&self) -> String {
        match self.value.parse::<i64>() {
            // -1 means "no limit" in every unit.
            Ok(number) if number > 0 => number.saturating_mul(self.scale).to_string(),
            _ => self.value.to_owned(),
        }
    }
}

impl Layers {
    /// The values for a broker key, the winner first. Defaults come after everything that was set.
    pub(crate) fn for_broker(&self, key: &Key) -> Vec<Candidate<'_>> {
        let layers = [
            (&self.node, Source::DynamicBroker),
            (&self.cluster, Source::DynamicCluster),
            (&*self.file, Source::File),
        ];
        let (mut found, mut default) = (Vec::new(), None);
        let mut next = Some((key, 1));
        while let Some((&Key { name, fallback, default: own_default, .. }, scale)) = next {
            let candidate = |value, source| Candidate { name, value, source, scale };
            for (values, source) in layers {
                found.extend(values.get(name).map(|value| candidate(value, source)));
            }
            default = default.or(own_default.map(|value| candidate(value, Source::Default)));
            next = fallback.and_then(|(name, by)| Some((Scope::Broker.key(name)?, scale * by)));
        }
        found.extend(default);
        found
    }

    /// The values for a topic's key, or a group's, the winner first.
    pub(crate) fn for_topic<'a>(&'a self, key: &Key, topic: &'a Values) -> Vec<Candidate<'a>> {
        let own = |value, source| Candidate { name: key.name, value, source, scale: 1 };
        let mut found = Vec::from_iter(topic.get(key.name).map(|value| own(value, Source::Topic)));
        match key.fallback.and_then(|(name, _)| Scope::Broker.key(name)) {
            Some(broker_key) => found.extend(self.for_broker(broker_key)),
            None => found.extend(key.default.map(|value| own(value, Source::Default))),
        }
        found
    }

    pub(crate) fn broker_value(&self, key: &Key) -> Option<String> {
        self.for_broker(key).first().map(Candidate::scaled)
    }
}

impl BrokerConfig {
    /// These settings under the dynamic ones for all brokers and for this `node`, which replace
    /// any dynamic settings applied before.
    pub fn with_dynamic(&self, cluster: &Values, node: &Values) -> Self {
        let layers = Layers {
            node: Scope::Broker.usable(node),
            cluster: Scope::Broker.usable(cluster),
            file: self.layers.file.clone(),
        };
        let typed = Self::read(|key| layers.broker_value(key));
        Self { layers, ..typed.with_topology_of(self) }
    }

    /// The settings of a topic that has these overrides.
    pub fn topic(&self, overrides: &Values) -> TopicConfig {
        let overrides = Scope::Topic.usable(overrides);
        TopicConfig::read(|key| {
            self.layers.for_topic(key, &overrides).first().map(Candidate::scaled)
        })
    }
}
