//! What the operator asks of the brokers.

use std::collections::BTreeMap;
use std::fmt;

use klamm_client::{ConfigChanges, Election, TopicPartition, Uuid, VoterListener};
use klamm_protocol::NodeId;

use super::text::listed;

#[derive(Clone, Debug, PartialEq)]
pub enum Request {
    /// The dynamic settings of one broker, or of all.
    Configure {
        broker: Option<NodeId>,
        changes: ConfigChanges,
    },
    /// The lists of throttled replicas, by topic.
    Throttle(BTreeMap<String, ConfigChanges>),
    Reassign(BTreeMap<TopicPartition, Vec<NodeId>>),
    Cancel(Vec<TopicPartition>),
    Elect(Election, Vec<TopicPartition>),
    AddVoter {
        id: NodeId,
        directory_id: Uuid,
        listener: VoterListener,
    },
    RemoveVoter {
        id: NodeId,
        directory_id: Uuid,
    },
    Unregister(NodeId),
}

impl Request {
    pub(super) fn event(&self) -> Option<&'static str> {
        match self {
            Self::Configure { .. } => Some("SettingsApplied"),
            Self::Cancel(_) => Some("MovesCancelled"),
            Self::Elect(Election::Unclean, _) => Some("DataGivenUp"),
            Self::AddVoter { .. } => Some("VoterAdded"),
            Self::RemoveVoter { .. } => Some("VoterRemoved"),
            Self::Unregister(_) => Some("BrokerRemoved"),
            Self::Throttle(_) | Self::Reassign(_) | Self::Elect(Election::Preferred, _) => None,
        }
    }
}

/// Names keys, and never their values.
impl fmt::Display for Request {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&match self {
            Self::Configure { broker, changes } => {
                let place = broker.map_or("all brokers".into(), |id| format!("broker {id}"));
                format!("change {} on {place}", listed(changes.keys()))
            }
            Self::Throttle(topics) => format!("change the throttles of {}", listed(topics.keys())),
            Self::Reassign(targets) => format!("move {}", listed(targets.keys())),
            Self::Cancel(partitions) => format!("cancel the move of {}", listed(partitions)),
            Self::Elect(Election::Preferred, partitions) => {
                format!("elect the preferred leader of {}", listed(partitions))
            }
            Self::Elect(Election::Unclean, partitions) => {
                format!("elect a leader that lacks records for {}", listed(partitions))
            }
            Self::AddVoter { id, .. } => format!("add voter {id}"),
            Self::RemoveVoter { id, .. } => format!("remove voter {id}"),
            Self::Unregister(id) => format!("unregister broker {id}"),
        })
    }
}
