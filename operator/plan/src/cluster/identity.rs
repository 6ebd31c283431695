//! What was settled when the cluster was founded. The record is kept in a ConfigMap, and copied to
//! every claim and volume so that it lasts as long as the data does.

use klamm_protocol::NodeId;
use serde::{Deserialize, Serialize};

use super::layout::{FIRST_CONTROLLER_ID, is_broker};
use super::observed::annotation;
use super::volumes::Stray;
use super::{Kind, Layout, Observed, pods};
use crate::refusal::Refusal;

pub const ANNOTATION: &str = "klamm.dev/identity";
pub const RECORD_KEY: &str = "identity";
pub const CLUSTER_ID_KEY: &str = "clusterId";
const VERSION: u32 = 1;
const COMBINED_VOTERS: i32 = 3;

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Identity {
    version: u32,
    pub voters: Vec<NodeId>,
    /// Once this is known, no node may found a cluster again.
    pub cluster_id: Option<String>,
    /// The image that the cluster was founded with.
    pub image: Option<String>,
}

impl Identity {
    /// The recorded identity or a new one, with what the running cluster adds to it.
    pub fn find(layout: Layout, observed: &Observed, strays: &[Stray]) -> Result<Self, Refusal> {
        let mut identity = recorded(layout, observed, strays)?.unwrap_or_else(|| Self::new(layout));
        if let (None, Ok(metadata)) = (&identity.cluster_id, &observed.metadata) {
            let mut ready = observed.pods.values().filter(|pod| pods::is_ready(pod));
            if let Some(image) = ready.find_map(pods::image) {
                identity.cluster_id = metadata.cluster_id.clone();
                identity.image = Some(image.to_owned());
            }
        }
        Ok(identity)
    }

    /// A cluster that returns to its disks must have the voters that it had.
    pub fn check_quorum(&self, layout: Layout) -> Result<(), Refusal> {
        let dedicated = self.voters.iter().filter(|id| !is_broker(**id)).count() as i32;
        if dedicated == layout.cluster.spec.controllers.as_ref().map_or(0, |pool| pool.replicas) {
            return Ok(());
        }
        let remedy = match dedicated {
            0 => "create the KafkaCluster again without spec.controllers".into(),
            _ => {
                format!("create the KafkaCluster again with spec.controllers.replicas {dedicated}")
            }
        };
        Err(Refusal::QuorumChanged { voters: self.voters.clone(), remedy })
    }

    pub fn text(&self) -> String {
        serde_json::to_string(self).expect("plain data")
    }

    fn new(layout: Layout) -> Self {
        let voters = match &layout.cluster.spec.controllers {
            Some(pool) => FIRST_CONTROLLER_ID..FIRST_CONTROLLER_ID + pool.replicas,
            None => 0..layout.cluster.spec.brokers.replicas.min(COMBINED_VOTERS),
        };
        Self { version: VERSION, voters: voters.collect(), cluster_id: None, image: None }
    }

    fn parse(text: &str) -> Result<Self, String> {
        let record: serde_json::Value = serde_json::from_str(text).map_err(|e| e.to_string())?;
        if record["version"] != VERSION {
            return Err(format!("its version is {}, not {VERSION}", record["version"]));
        }
        serde_json::from_value(record).map_err(|error| error.to_string())
    }
}

fn recorded(
    layout: Layout,
    observed: &Observed,
    strays: &[Stray],
) -> Result<Option<Identity>, Refusal> {
    let map = observed.child(Kind::ConfigMap, &layout.identity());
    let map =
        map.map(|map| (Kind::ConfigMap, &map.metadata, map.data["data"][RECORD_KEY].as_str()));
    let claims = observed.claims.values().map(|claim| (Kind::Claim, &claim.metadata));
    let volumes = strays.iter().map(|stray| (Kind::Volume, &stray.volume.metadata));
    let disks = claims.chain(volumes).map(|(kind, one)| (kind, one, annotation(one, ANNOTATION)));

    let mut unfounded = None;
    for (kind, object, text) in map.into_iter().chain(disks) {
        let Some(text) = text.filter(|_| layout.is_ours(kind, object)) else { continue };
        let identity = Identity::parse(text).map_err(|cause| {
            let object = format!("{kind} {}", object.name.as_deref().unwrap_or_default());
            Refusal::UnreadableIdentity { object, cause }
        })?;
        if identity.cluster_id.is_some() {
            return Ok(Some(identity));
        }
        unfounded.get_or_insert(identity);
    }
    Ok(unfounded)
}
