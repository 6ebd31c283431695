//! Kafka's replication throttles, for the batch and for nothing else. The rate is set for all
//! brokers, so a rate that somebody has given one broker still wins there.

use std::collections::{BTreeMap, BTreeSet};

use klamm_client::ConfigChanges;

use super::change::Move;
use crate::cluster::kafka::{FOLLOWER_LIST, LEADER_LIST};
use crate::cluster::pass::Pass;
use crate::cluster::{Kafka, Request};

const RATES: [&str; 2] =
    ["leader.replication.throttled.rate", "follower.replication.throttled.rate"];
const LISTS: [&str; 2] = [LEADER_LIST, FOLLOWER_LIST];

/// By topic, the `partition:broker` pairs for each of [`LISTS`].
pub type Entries = BTreeMap<String, [BTreeSet<String>; 2]>;

/// What brings the throttles in line with the batch, adding and removing.
pub fn requests(kafka: &Kafka, rate: u64, pass: &mut Pass) -> Result<Vec<Request>, String> {
    let needed = needed(&pass.record.work.batch.moves);
    let recorded = pass.record.work.batch.entries.keys();
    let topics: BTreeSet<_> = needed.keys().chain(recorded).cloned().collect();
    let settings = pass.topic_settings(kafka, &topics);
    let settings = if topics.is_empty() { &BTreeMap::new() } else { settings? };

    let (mut lists, none) = (BTreeMap::new(), Default::default());
    let entries = &mut pass.record.work.batch.entries;
    for topic in topics {
        let (ours, needed) = (entries.entry(topic.clone()).or_default(), needed.get(&topic));
        let changes = LISTS.iter().zip(ours).zip(needed.unwrap_or(&none));
        let changes: ConfigChanges = (changes.filter_map(|((key, ours), needed)| {
            let found = settings.get(&topic)?.get(*key).map_or("", String::as_str);
            Some((key.to_string(), edit(found, needed, ours)?))
        }))
        .collect();
        if !changes.is_empty() {
            lists.insert(topic, changes);
        }
    }
    entries.retain(|_, lists| lists.iter().any(|list| !list.is_empty()));

    let changes =
        rates(kafka, (!needed.is_empty()).then_some(rate), &mut pass.record.identity.rates);
    let rates = (!changes.is_empty()).then_some(Request::Configure { broker: None, changes });
    Ok(rates.into_iter().chain((!lists.is_empty()).then_some(Request::Throttle(lists))).collect())
}

/// Any of the old replicas may come to lead, and only the new ones are slowed as followers.
fn needed(moves: &[Move]) -> Entries {
    let mut needed = Entries::new();
    for one in moves.iter().filter(|one| one.added().next().is_some()) {
        let [leaders, followers] = needed.entry(one.topic.clone()).or_default();
        leaders.extend(one.from.iter().map(|id| format!("{}:{id}", one.partition)));
        followers.extend(one.added().map(|id| format!("{}:{id}", one.partition)));
    }
    needed
}

/// The list's new value, if it changes. An entry is `ours` from before it is added until it is
/// seen to be gone, and one that was there already never is.
fn edit(
    found: &str,
    needed: &BTreeSet<String>,
    ours: &mut BTreeSet<String>,
) -> Option<Option<String>> {
    let found = found.split(',').map(str::trim).filter(|entry| !entry.is_empty());
    let found: BTreeSet<_> = found.map(str::to_owned).collect();
    ours.retain(|entry| found.contains(entry));
    if found.contains("*") {
        return None;
    }
    ours.extend(needed - &found);
    let wanted = &(&found - ours) | needed;
    let text = Vec::from_iter(wanted.iter().map(String::as_str)).join(",");
    (wanted != found).then_some(Some(text).filter(|text| !text.is_empty()))
}

/// A rate that somebody else has set stays, and is the one that counts.
fn rates(kafka: &Kafka, wanted: Option<u64>, ours: &mut BTreeSet<u64>) -> ConfigChanges {
    let found =
        RATES.map(|key| kafka.shared_settings.get(key).and_then(|it| it.parse::<u64>().ok()));
    ours.retain(|rate| found.contains(&Some(*rate)));
    let keys = RATES.into_iter().zip(found);
    let free = keys.filter(|(_, found)| found.is_none_or(|rate| ours.contains(&rate)));
    let changes: ConfigChanges = (free.filter(|(_, found)| *found != wanted))
        .map(|(key, _)| (key.to_owned(), wanted.map(|rate| rate.to_string())))
        .collect();
    ours.extend(wanted.filter(|_| !changes.is_empty()));
    changes
}
