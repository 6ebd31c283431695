//! The active controller's log: what each entry changed, in a few lines however large it was.

use std::fmt::Display;

use klamm_metadata::{Broker, Image};
use klamm_protocol::PartitionId;
use tracing::{info, warn};

pub fn changes(before: &Image, after: &Image) {
    for broker in after.brokers() {
        let known = before.broker(broker.id).filter(|known| known.epoch == broker.epoch);
        if known != Some(broker) {
            let change = if known.is_none() { "registered" } else { standing(broker) };
            info!(broker = broker.id, epoch = broker.epoch, "a broker is {change}");
        }
    }

    for broker in before.brokers().filter(|broker| after.broker(broker.id).is_none()) {
        info!(broker = broker.id, "a broker is unregistered");
    }

    let (mut begun, mut ended) = (0, 0);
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
            moved += usize::from(was.leader != is.leader);
            begun += usize::from(is.is_reassigning() && !was.is_reassigning());
            ended += usize::from(was.is_reassigning() && !is.is_reassigning());
            if is_lost(is) && !is_lost(was) {
                offline.push((&new.name, index));
            }
            if is.last_unclean_epoch != was.last_unclean_epoch {
                unclean.push((&new.name, index));
            }
        }
    }
    if begun + ended > 0 {
        info!(begun, ended, "reassigning partitions");
    }
    if moved > 0 {
        info!(partitions = moved, "leadership changed");
    }
    if let Some((topic, index)) = offline.first() {
        warn!(
            "{} partition(s), {topic}-{index} among them, stay offline because no replica is known \
             to hold every committed record; {}",
            offline.len(),
            way_out(topic, index)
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

/// Elections that still wait for eligible replicas, though others are here.
pub fn waiting(image: &Image, partitions: &[PartitionId]) {
    let Some(&PartitionId { topic, index }) = partitions.first() else { return };
    let Some(topic) = image.topic_by_id(topic).map(|topic| &topic.name) else { return };
    warn!(
        "{} partition(s), {topic}-{index} among them, stay offline because the replicas that have \
         restarted may lack committed records; start the others or, {}",
        partitions.len(),
        way_out(topic, index)
    );
}

fn way_out(topic: &str, index: impl Display) -> String {
    format!(
        "to elect the longest log and accept the loss, run kafka-leader-election.sh \
         --bootstrap-server HOST:PORT --election-type unclean --topic {topic} --partition {index}"
    )
}

fn standing(broker: &Broker) -> &'static str {
    match (broker.fenced, broker.stopping) {
        (true, _) => "fenced",
        (false, true) => "stopping",
        (false, false) => "live",
    }
}
