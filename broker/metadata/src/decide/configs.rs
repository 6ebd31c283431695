//! Topics', brokers' and groups' dynamic settings, and their effect on partitions.

use klamm_config::{Change, Invalid, Scope};
use klamm_protocol::{Failure, PartitionId, ResponseError};

use super::election::Patience;
use super::topics::{named_twice, repeated, unknown_topic};
use super::{Draft, Policy};
use crate::image::config_bytes;
use crate::{ConfigChange, ConfigEdit, ConfigResource, Configs, Record};

/// The longest string that every version of DescribeConfigs can carry.
const MAX_VALUE_BYTES: usize = i16::MAX as usize;
/// Of all topics together, since every node keeps them in memory.
const MAX_TOPIC_CONFIG_BYTES: usize = 64 << 20;
/// Any name may have a group's settings, and nothing but a request removes them.
const MAX_CONFIGURED_GROUPS: usize = 10_000;
const MAX_GROUP_ID_BYTES: usize = 1024;

impl Draft {
    /// Each resource changes wholly or not at all.
    pub fn alter_configs(
        &mut self,
        changes: &[ConfigChange],
        validate_only: bool,
    ) -> Vec<Result<(), Failure>> {
        let repeated = repeated(changes.iter().map(|change| &change.resource));
        let alter = |change: &ConfigChange| match &change.resource {
            resource if repeated.contains(resource) => {
                let message = "the request names this resource more than once; name it once";
                Err(Failure::new(ResponseError::InvalidRequest, message))
            }
            ConfigResource::Topic(name) => self.alter_topic(name, change, validate_only),
            ConfigResource::Broker(id) => self.alter_brokers(Some(*id), change, validate_only),
            ConfigResource::AllBrokers => self.alter_brokers(None, change, validate_only),
            ConfigResource::Group(id) => self.alter_group(id, change, validate_only),
        };
        changes.iter().map(alter).collect()
    }

    fn alter_topic(
        &mut self,
        name: &str,
        change: &ConfigChange,
        validate_only: bool,
    ) -> Result<(), Failure> {
        let topic = self.image.topic(name).ok_or_else(|| unknown_topic(name))?;
        let configs = edited(Scope::Topic, &topic.configs, change)?;
        self.check_config_room(&topic.configs, &configs)?;
        if !validate_only && configs != topic.configs {
            let partitions = topic.partitions_with_ids().map(|(id, _)| id).collect();
            self.write(Record::TopicConfigs { id: topic.id, configs });
            self.follow_settings_in(partitions);
        }
        Ok(())
    }

    /// Whether a topic's settings may go from `before` to `after`.
    pub(super) fn check_config_room(
        &self,
        before: &Configs,
        after: &Configs,
    ) -> Result<(), Failure> {
        let growth_bytes = config_bytes(after).saturating_sub(config_bytes(before));
        if growth_bytes > 0
            && self.image.topic_config_bytes() + growth_bytes > MAX_TOPIC_CONFIG_BYTES
        {
            let message = format!(
                "the settings of all topics would take over {MAX_TOPIC_CONFIG_BYTES} bytes; \
                 remove long ones, or delete topics"
            );
            return Err(Failure::new(ResponseError::PolicyViolation, message));
        }
        Ok(())
    }

    fn alter_group(
        &mut self,
        id: &str,
        change: &ConfigChange,
        validate_only: bool,
    ) -> Result<(), Failure> {
        let before = self.image.group_configs(id);
        let configs = edited(Scope::Group, before, change)?;
        if configs == *before {
            return Ok(());
        }
        let is_full = self.image.configured_groups().len() >= MAX_CONFIGURED_GROUPS;
        if before.is_empty() && (is_full || id.len() > MAX_GROUP_ID_BYTES) {
            let message = format!(
                "at most {MAX_CONFIGURED_GROUPS} groups, with ids of at most {MAX_GROUP_ID_BYTES} \
                 bytes, may have settings; delete those of unused groups, or shorten the id"
            );
            return Err(Failure::new(ResponseError::PolicyViolation, message));
        }
        if !validate_only {
            self.write(Record::GroupConfigs { id: id.to_owned(), configs });
        }
        Ok(())
    }

    fn alter_brokers(
        &mut self,
        id: Option<i32>,
        change: &ConfigChange,
        validate_only: bool,
    ) -> Result<(), Failure> {
        let before = match id {
            None => self.image.default_broker_configs(),
            Some(id) if self.image.broker(id).is_some() => self.image.broker_configs(id),
            Some(id) => {
                let message = format!("broker {id} has never registered; name a known broker");
                return Err(Failure::new(ResponseError::BrokerIdNotRegistered, message));
            }
        };
        // Kafka has a code of its own only for a topic's bad settings.
        let configs = edited(Scope::Broker, before, change)
            .map_err(|failure| Failure { code: ResponseError::InvalidRequest, ..failure })?;
        if !validate_only && configs != *before {
            let affects_partitions = Policy::read(before) != Policy::read(&configs);
            self.write(Record::BrokerConfigs { id, configs });
            if affects_partitions {
                self.follow_settings();
            }
        }
        Ok(())
    }

    /// Gives every partition the min ISR, and any election, that the settings now call for.
    pub fn follow_settings(&mut self) {
        self.follow_settings_in(self.partitions_where(|_| true));
    }

    fn follow_settings_in(&mut self, partitions: Vec<PartitionId>) {
        for id in partitions {
            self.update(id, |edit| {
                edit.follow_min_isr();
                edit.elect(Patience::Wait);
            });
        }
    }
}

pub(super) fn new_topic_configs(pairs: &[(String, Option<String>)]) -> Result<Configs, Failure> {
    let mut configs = Configs::new();
    for (name, value) in pairs {
        let value = value.as_deref().ok_or_else(|| {
            let message = format!("{name} has no value; give it one, or leave it out");
            Failure::new(ResponseError::InvalidConfig, message)
        })?;
        alter(Scope::Topic, &mut configs, name, Change::Set(value))?;
    }
    Ok(configs)
}

fn edited(scope: Scope, before: &Configs, change: &ConfigChange) -> Result<Configs, Failure> {
    if let Some(name) = repeated(change.edits.iter().map(|(name, _)| name)).first() {
        return Err(named_twice(name));
    }
    let mut configs = if change.replace_all { Configs::new() } else { before.clone() };
    for (name, edit) in &change.edits {
        let change = match edit {
            ConfigEdit::Set(value) => Change::Set(value),
            ConfigEdit::Delete => Change::Delete,
            ConfigEdit::Append(items) => Change::Append(items),
            ConfigEdit::Subtract(items) => Change::Subtract(items),
        };
        alter(scope, &mut configs, name, change)?;
    }
    Ok(configs)
}

fn alter(
    scope: Scope,
    configs: &mut Configs,
    name: &str,
    change: Change<'_>,
) -> Result<(), Failure> {
    let invalid = |message: String| Failure::new(ResponseError::InvalidConfig, message);
    scope.alter(configs, name, change).map_err(|error: Invalid| invalid(error.to_string()))?;
    if configs.values().any(|value| value.len() > MAX_VALUE_BYTES) {
        return Err(invalid(format!(
            "{name} would be over {MAX_VALUE_BYTES} bytes long; shorten it"
        )));
    }
    Ok(())
}
