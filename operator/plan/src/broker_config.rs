//! A KafkaBrokerConfig is only judged here. The clusters that name it apply it.

use std::convert::Infallible;

use klamm_api::{KafkaBrokerConfig, KafkaBrokerConfigStatus};

use crate::settings::BrokerSettings;
use crate::{Plan, Verdict};

pub fn plan(config: &KafkaBrokerConfig) -> Plan<Infallible, KafkaBrokerConfigStatus> {
    let (warnings, verdict) = match BrokerSettings::read(&config.spec) {
        Ok(BrokerSettings { warnings, .. }) if warnings.is_empty() => {
            (warnings, Verdict::ready("the settings are valid"))
        }
        Ok(BrokerSettings { warnings, .. }) => {
            (warnings, Verdict::ready("the settings are valid, but see status.warnings"))
        }
        Err(refusal) => (vec![], refusal.into()),
    };
    let status = KafkaBrokerConfigStatus { warnings, ..Default::default() };
    Plan { chains: vec![], status, verdict }
}
