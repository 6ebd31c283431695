//! Every setting of a broker or a topic: its type, default and range, and when it takes effect.
//!
//! Parsing, DescribeConfigs, the operator's validation and `docs/settings.md` all read the two
//! tables, in `broker.rs` and `topic.rs`. Start with those; `key.rs` defines what a row is.
//!
//! The crate is pure. It opens no file and knows neither the wire protocol nor where dynamic
//! settings are stored.

mod address;
mod alter;
mod broker;
mod check;
mod describe;
mod key;
mod layers;
mod listeners;
mod load;
mod properties;
mod reference;
#[cfg(test)]
mod tests;
mod topic;
mod topology;
mod unserved;
mod value;

pub use address::{Listener, Voter};
pub use alter::Change;
pub use broker::BrokerConfig;
pub use check::{Invalid, Scope};
pub use describe::{Described, Synonym};
pub use key::{Effect, Key, Kind};
pub use layers::Source;
pub use load::{Error, Notice};
pub use properties::write_properties;
pub use reference::reference_page;
pub use topic::{CleanupPolicy, CompressionType, TimestampType, TopicConfig, min_insync};
pub use topology::Roles;

/// Values by key name.
pub type Values = std::collections::BTreeMap<String, String>;
