//! The active controller's log: what each entry changed, in a few lines however large it was.

use klamm_metadata::{Broker, Image};
use tracing::{info, warn};

pub fn changes(before: &Image, after: &Image) {
    for broker in after.brokers() {
        let known = before.broker(broker.id).filter(|known| known.epoch == broker.epoch);
        if known != Some(broker) {
            let change = if known.is_none() { "registered" } else { standing(broker) };
            info!(broker = broker.id, epoch = broker.epoch, "a broker is {change}");
        }
    }

    let (mut moved, mut offline, mut unclean) = (0, Vec::new(), Vec::new());
    for id in after.changed_topics(before) {
        let (old, new) = match (before.topic_by_id(id), after.topic_by_id(id)) {
            (Some(old), Some(new)) => (old, new),
            (None, Some(new)) => {
                info!(topic = new.name, partitions = new.partitions.len(), "created a topic");
                continue;
            }
            (old, None) => {
                info!(topic = old.map(|old| &old.name), "deleted a topic");
                continue;
            }
        };
        for (index, (was, is)) in old.partitions.iter().zip(&new.partitions).enumerate() {
            let is_lost =
                |state: &klamm_metadata::Partition| state.leader.is_none() && state.elr.is_empty();
            moved += usize::from(was.leader_epoch != is.leader_epoch);
            if is_lost(is) && !is_lost(was) {
                offline.push((&new.name, index));
            }
            if is.last_unclean_epoch != was.last_unclean_epoch {
                unclean.push((&new.name, index));
            }
        }
    }
    if moved > 0 {
        info!(partitions = moved, "leadership changed");
    }
    if let Some((topic, index)) = offline.first() {
        warn!(
            "{} partition(s), {topic}-{index} among them, stay offline because no replica is known \
             to hold every committed record; to elect the longest log and accept the loss, run \
             kafka-configs.sh --alter --topic {topic} --add-config unclean.leader.election.enable=true",
            offline.len()
        );
    }
    if let Some((topic, index)) = unclean.first() {
        warn!(
            "{} partition(s), {topic}-{index} among them, had an unclean election and may have \
             lost committed records",
            unclean.len()
        );
    }
}

fn standing(broker: &Broker) -> &'static str {
    match (broker.fenced, broker.stopping) {
        (true, _) => "fenced",
        (false, true) => "stopping",
        (false, false) => "live",
    }
}
