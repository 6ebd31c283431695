//! What must hold for every row.

use std::path::Path;

use super::*;
use crate::value::Valid;
use crate::{Scope, TopicConfig, reference_page};

#[test]
fn the_reference_page_is_up_to_date() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/settings.md");
    if std::env::var_os("KLAMM_BLESS").is_some() {
        std::fs::write(&path, reference_page()).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).is_ok_and(|page| page == reference_page()),
        "docs/settings.md is stale; run KLAMM_BLESS=1 cargo test -p klamm-config"
    );
}

#[test]
fn rows_are_distinct_with_valid_defaults_and_real_fallbacks() {
    for scope in [Scope::Broker, Scope::Topic, Scope::Group] {
        for key in scope.keys() {
            assert!(std::ptr::eq(key, scope.key(key.name).unwrap()), "{} twice", key.name);
            assert_eq!(key.default.map(|it| key.canonical(it).unwrap()).as_deref(), key.default);
            assert!(key.fallback.is_none_or(|(name, _)| Scope::Broker.key(name).is_some()));
        }
    }
}

#[test]
fn a_topic_key_agrees_with_the_broker_key_behind_it() {
    for described in BrokerConfig::default().describe_topic(&Values::new(), 1) {
        let key = described.key;
        assert_eq!(described.value.as_deref(), key.default.or(Some("1")), "{}", key.name);
        if let Some(behind) = key.fallback.and_then(|(name, _)| Scope::Broker.key(name)) {
            assert_eq!(key.valid.describe(), behind.valid.describe(), "{}", key.name);
            assert_eq!(key.takes_effect, behind.takes_effect, "{}", key.name);
        }
    }
    assert_eq!(TopicConfig::KEYS.len(), 37, "Kafka 4.4 has 37 public topic settings");
}

#[test]
fn every_field_holds_both_ends_of_its_range() {
    for scope in [Scope::Broker, Scope::Topic] {
        for key in scope.keys() {
            let Valid::Whole { min, max, .. } = key.valid else { continue };
            for end in [min, max].map(|end| end.to_string()) {
                let set = values([(key.name, &end)]);
                let described = match (scope, BrokerConfig::from_pairs(&set)) {
                    (Scope::Topic | Scope::Group, _) => {
                        BrokerConfig::default().topic(&set);
                        BrokerConfig::default().describe_topic(&set, 1)
                    }
                    (Scope::Broker, Ok(config)) => {
                        config.topic(&Values::new());
                        config.describe(1)
                    }
                    (Scope::Broker, Err(error)) => {
                        assert_has(&error.problem, "session.timeout.ms at");
                        continue;
                    }
                };
                let own = described.into_iter().find(|it| it.key.name == key.name).unwrap();
                assert_eq!(own.value, Some(end));
            }
        }
    }
}
