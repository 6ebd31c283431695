//! Reading a cluster's state. Nothing here comes from a cache: a pod that was deleted a moment ago
//! must not look ready.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::time::Duration;

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim, Pod};
use klamm_api::KafkaBrokerConfig;
use klamm_client::Metadata;
use klamm_plan::cluster::{Kind, Layout, Observed};
use kube::api::ListParams;
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;

use super::Clusters;

const METADATA_TIMEOUT: Duration = Duration::from_secs(5);

impl Clusters {
    pub(super) async fn observe(&self, layout: Layout<'_>) -> kube::Result<Observed> {
        let (kubernetes, namespace) = (|| self.kubernetes.clone(), layout.namespace());
        let configs = Api::<KafkaBrokerConfig>::namespaced(kubernetes(), namespace);
        let config = match &layout.cluster.spec.config_ref {
            Some(reference) => configs.get_opt(&reference.name).await?,
            None => None,
        };

        let mut children = BTreeMap::new();
        for kind in Kind::CHILDREN {
            let found = find(self.api(kind, namespace), layout, kind, layout.names(kind)).await?;
            children.extend(found.into_iter().map(|(name, object)| ((kind, name), object)));
        }

        let claims = Api::<PersistentVolumeClaim>::namespaced(kubernetes(), namespace);
        let claims = find(claims, layout, Kind::Claim, layout.names(Kind::Claim)).await?;
        let bound = claims.values().filter_map(|claim| claim.spec.as_ref()?.volume_name.clone());
        let volumes = Api::<PersistentVolume>::all(kubernetes());
        let volumes = match find(volumes, layout, Kind::Volume, bound.collect()).await {
            Err(kube::Error::Api(refusal)) if refusal.is_forbidden() => None,
            volumes => Some(volumes?),
        };

        // Last, so that the guard judges by the freshest view.
        let pods = Api::<Pod>::namespaced(kubernetes(), namespace);
        let pods = find(pods, layout, Kind::Pod, layout.names(Kind::Pod)).await?;
        let metadata = ask_brokers(&layout.ready_addresses(&pods)).await;
        Ok(Observed { config, children, pods, claims, volumes, metadata })
    }
}

/// The objects with the cluster's labels, and those with one of `names`.
async fn find<K: Resource + Clone + Debug + DeserializeOwned>(
    api: Api<K>,
    layout: Layout<'_>,
    kind: Kind,
    names: Vec<String>,
) -> kube::Result<BTreeMap<String, K>> {
    let labelled = api.list(&ListParams::default().labels(&layout.selector(kind))).await?;
    let mut found: BTreeMap<_, _> = labelled.into_iter().map(|one| (one.name_any(), one)).collect();
    for name in names {
        if !found.contains_key(&name) {
            found.extend(api.get_opt(&name).await?.map(|object| (name, object)));
        }
    }
    Ok(found)
}

async fn ask_brokers(addresses: &[String]) -> Result<Metadata, String> {
    if addresses.is_empty() {
        return Err("no broker is ready".into());
    }
    let client = klamm_client::Client::new(&addresses.join(",")).with_timeout(METADATA_TIMEOUT);
    client.metadata().await.map_err(|error| error.to_string())
}
