//! The features that Kafka's clients and tools ask about, and the levels that this build serves.

use std::ops::RangeInclusive;

pub const GROUP_VERSION: &str = "group.version";
pub const TRANSACTION_VERSION: &str = "transaction.version";

/// A cluster is founded with each at its highest level. Level 0 is "off".
pub const FEATURES: &[(&str, RangeInclusive<i16>)] = &[
    ("eligible.leader.replicas.version", 1..=1),
    (GROUP_VERSION, 0..=1),
    ("kraft.version", 0..=1),
    // Kafka's 4.3-IV0. It says how Klamm behaves, and nothing of how it stores metadata.
    ("metadata.version", 30..=30),
    ("share.version", 0..=0),
    ("streams.version", 0..=0),
    (TRANSACTION_VERSION, 0..=2),
];
