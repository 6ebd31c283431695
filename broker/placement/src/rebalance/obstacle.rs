//! What a plan cannot do, in words for whoever asked for it.

use super::FULL_PERCENT;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Obstacle {
    /// Its position among the partitions that were given. Absent if evening out is what is held up.
    pub partition: Option<usize>,
    pub cause: Cause,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Cause {
    #[error(
        "{replicas} replicas do not fit on the {brokers} brokers that remain; \
         add brokers, or lower the topic's replica count"
    )]
    TooFewBrokers { replicas: usize, brokers: usize },

    #[error(
        "broker {broker} would be over {FULL_PERCENT}% full with {bytes} more bytes; \
         enlarge its disk, add brokers or shorten retention"
    )]
    NoRoom { broker: i32, bytes: u64 },

    #[error("broker {broker} is unavailable; bring it back, or replace it")]
    Unavailable { broker: i32 },

    #[error("broker {broker} is cordoned, so it takes no new replicas; lift the cordon")]
    Cordoned { broker: i32 },

    #[error("it is pinned to broker {broker}, which is leaving or gone; pin it to another")]
    PinnedToLeaver { broker: i32 },

    #[error("a partition needs at least one replica, each on a different broker; correct its spec")]
    InvalidReplicas,
}
