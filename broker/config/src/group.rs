//! The table of settings that one group on the consumer protocol may have for itself.

use crate::key::Effect::{Immediately, Never};
use crate::key::config_keys;
use crate::value::Valid::Boolean;
use crate::value::int;
use crate::{BrokerConfig, Invalid, Scope, Values};

config_keys! {
    /// One group's settings. [`BrokerConfig::group`] makes it.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct GroupConfig;

    derived {}

    typed {
        /// How long a member may stay silent.
        session_timeout_ms: i32 { "consumer.session.timeout.ms", "45000", int(1), Immediately, else "group.consumer.session.timeout.ms" }
        /// How often members are told to send a heartbeat. It is kept below the session timeout.
        heartbeat_interval_ms: i32 { "consumer.heartbeat.interval.ms", "5000", int(1), Immediately, else "group.consumer.heartbeat.interval.ms" }
        /// The least time between two assignments.
        assignment_interval_ms: i32 { "consumer.assignment.interval.ms", "1000", int(0), Immediately, else "group.consumer.assignment.interval.ms" }
    }

    untyped {
        /// Whether assignments are made on another thread.
        { "consumer.assignor.offload.enable", "true", Boolean, Never("an assignment is made in the heartbeat that needs it") }
    }
}

impl BrokerConfig {
    /// The settings of a group that has these overrides.
    pub fn group(&self, overrides: &Values) -> GroupConfig {
        let bounded = |interval_ms: i32| {
            interval_ms
                .max(self.group_consumer_min_assignment_interval_ms)
                .min(self.group_consumer_max_assignment_interval_ms)
        };
        // Every heartbeat asks, and few groups have any.
        if overrides.is_empty() {
            return GroupConfig {
                session_timeout_ms: self.group_consumer_session_timeout_ms,
                heartbeat_interval_ms: self.group_consumer_heartbeat_interval_ms,
                assignment_interval_ms: bounded(self.group_consumer_assignment_interval_ms),
            };
        }
        let overrides = Scope::Group.usable(overrides);
        let mut group = GroupConfig::read(|key| {
            self.layers.for_topic(key, &overrides).first().map(|winner| winner.scaled())
        });
        if group.heartbeat_interval_ms >= group.session_timeout_ms {
            group.heartbeat_interval_ms = (group.session_timeout_ms / 3).max(1);
        }
        group.assignment_interval_ms = bounded(group.assignment_interval_ms);
        group
    }

    /// Refuses a group's setting that is outside the bounds which this broker sets for it.
    pub fn check_group_bounds(&self, name: &str, value: &str) -> Result<(), Invalid> {
        let key = Scope::Group.changeable_key(name)?;
        let Ok(number) = key.canonical(value)?.parse::<i64>() else { return Ok(()) };
        let (name, stem) = (key.name, key.name.trim_start_matches("consumer."));
        let bound = |end: &str| {
            let key = Scope::Broker.key(&format!("group.consumer.{end}.{stem}"))?;
            self.layers.broker_value(key)?.parse::<i64>().ok()
        };
        match bound("min").zip(bound("max")) {
            Some((min, max)) if !(min..=max).contains(&number) => Err(Invalid(format!(
                "{name} is {number}; set it from {min} to {max}, or change the brokers' \
                 group.consumer.min.{stem} and group.consumer.max.{stem}"
            ))),
            _ => Ok(()),
        }
    }
}
