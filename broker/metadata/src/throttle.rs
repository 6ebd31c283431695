//! Which copying Kafka's four replication throttle settings slow down, and to what rate.

use std::collections::{BTreeMap, BTreeSet};

use klamm_config::BrokerConfig;
use klamm_protocol::{NodeId, PartitionId};

use crate::{Configs, Image, Topic};

const LEADER_RATE: &str = "leader.replication.throttled.rate";
const FOLLOWER_RATE: &str = "follower.replication.throttled.rate";
const LEADER_REPLICAS: &str = "leader.replication.throttled.replicas";
const FOLLOWER_REPLICAS: &str = "follower.replication.throttled.replicas";

/// Kafka's way to say that there is no limit.
const UNLIMITED: u64 = i64::MAX as u64;

/// The limits on copying one partition, in bytes a second. Neither is 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rates {
    /// For all the throttled copying that the leader's broker does.
    pub leader: Option<u64>,
    /// For all the throttled copying between these two brokers.
    pub follower: Option<u64>,
}

/// A broker registers the rates in its file, because it is its leaders that hold back.
pub(crate) fn throttle_settings(config: &BrokerConfig) -> Configs {
    let rates = [
        (LEADER_RATE, config.leader_replication_throttled_rate),
        (FOLLOWER_RATE, config.follower_replication_throttled_rate),
    ];
    let limited = rates.into_iter().filter(|(_, rate)| *rate < UNLIMITED);
    limited.map(|(name, rate)| (name.into(), rate.to_string())).collect()
}

impl Image {
    /// The partitions that `leader` must send slowly to `follower`. An in-sync replica is never
    /// among them, since producers would wait for it.
    ///
    /// The follower's rate is split evenly among the leaders that it is copying from.
    pub fn throttled(&self, leader: NodeId, follower: NodeId) -> BTreeMap<PartitionId, Rates> {
        let (sending, receiving) =
            (self.rate(leader, LEADER_RATE), self.rate(follower, FOLLOWER_RATE));
        let (mut throttled, mut sources) = (BTreeMap::new(), BTreeSet::new());
        if sending.is_none() && receiving.is_none() {
            return throttled;
        }
        for topic in self.topics() {
            let sends_slowly = listed(topic, LEADER_REPLICAS, leader);
            let receives_slowly = listed(topic, FOLLOWER_REPLICAS, follower);
            for (id, partition) in topic.partitions_with_ids() {
                if !partition.replicas.contains(&follower) || partition.isr.contains(&follower) {
                    continue;
                }
                let rates = Rates {
                    leader: sending.filter(|_| sends_slowly(id.index)),
                    follower: receiving.filter(|_| receives_slowly(id.index)),
                };
                sources.extend(partition.leader.filter(|_| rates.follower.is_some()));
                if partition.leader == Some(leader) && rates != Rates::default() {
                    throttled.insert(id, rates);
                }
            }
        }
        for rate in throttled.values_mut().filter_map(|rates| rates.follower.as_mut()) {
            *rate = rate.div_ceil(sources.len() as u64);
        }
        throttled
    }

    fn rate(&self, broker: NodeId, name: &str) -> Option<u64> {
        let rate: u64 = self.setting_of(broker, name)?.parse().ok()?;
        (rate < UNLIMITED).then_some(rate.max(1))
    }
}

/// Tells, by partition index, whether a topic's list names the replica on `broker`.
fn listed(topic: &Topic, name: &str, broker: NodeId) -> impl Fn(i32) -> bool + use<> {
    let list = topic.configs.get(name).map_or("", String::as_str);
    let index = |item: &str| {
        let (index, replica) = item.split_once(':')?;
        index.parse().ok().filter(|_| replica.parse() == Ok(broker))
    };
    let (is_all, indexes) = (list == "*", list.split(',').filter_map(index));
    let indexes: BTreeSet<i32> = indexes.collect();
    move |index| is_all || indexes.contains(&index)
}
