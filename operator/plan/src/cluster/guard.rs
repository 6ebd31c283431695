//! The one check that every disruption has to pass. What is not known counts against it.

use klamm_client::Metadata;
use klamm_protocol::NodeId;

use super::layout::is_broker;
use super::{Layout, Observed, claims, pods};

/// Whether the cluster can do without node `leaving` for a while, and if not, what it waits for.
/// All other pods being ready also means that all other voters are up.
pub fn may_stop(layout: Layout, observed: &Observed, leaving: NodeId) -> Result<(), String> {
    claims::none_is_deleted(layout, observed).map_err(|refusal| refusal.to_string())?;
    let others = || layout.ids().filter(|id| *id != leaving);
    for name in others().map(|id| layout.pod(id)) {
        if !observed.pods.get(&name).is_some_and(pods::is_ready) {
            return Err(format!("pod {name} is not ready"));
        }
    }
    let metadata = observed.metadata.as_ref()?;
    all_registered(metadata, others())?;
    for topic in &metadata.topics {
        for partition in &topic.partitions {
            let lags = |id: &&NodeId| partition.leader.is_none() || !partition.isr.contains(id);
            if let Some(id) = partition.replicas.iter().filter(lags).find(|id| **id != leaving) {
                let (topic, index) = (&topic.name, partition.index);
                return Err(format!("broker {id} is not in sync for {topic}-{index}"));
            }
        }
    }
    Ok(())
}

pub fn all_registered(
    metadata: &Metadata,
    mut ids: impl Iterator<Item = NodeId>,
) -> Result<(), String> {
    match ids.find(|id| is_broker(*id) && !metadata.brokers.contains_key(id)) {
        Some(id) => Err(format!("broker {id} is not serving in the cluster")),
        None => Ok(()),
    }
}
