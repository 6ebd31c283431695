//! Reading a cluster's state from Kubernetes. Nothing here comes from a cache: a pod that was
//! deleted a moment ago must not look ready.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;

use futures::future::try_join_all;
use k8s_openapi::api::core::v1::{Node, PersistentVolume, PersistentVolumeClaim, Pod};
use k8s_openapi::api::storage::v1::StorageClass;
use klamm_api::KafkaBrokerConfig;
use klamm_plan::cluster::{Kind, Layout, Observed};
use kube::api::ListParams;
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;

use super::{Clusters, brokers, excuses};

impl Clusters {
    pub(super) async fn observe(&self, layout: Layout<'_>) -> kube::Result<Observed> {
        let (kubernetes, namespace) = (|| self.operator.kubernetes.clone(), layout.namespace());
        let configs = Api::<KafkaBrokerConfig>::namespaced(kubernetes(), namespace);
        let config = async {
            match &layout.cluster.spec.config_ref {
                Some(reference) => configs.get_opt(&reference.name).await,
                None => Ok(None),
            }
        };
        let children = try_join_all(Kind::CHILDREN.map(|kind| async move {
            let found = find(self.api(kind, namespace), layout, kind, layout.names(kind)).await?;
            Ok(found.into_iter().map(move |(name, object)| ((kind, name), object)))
        }));
        let claims = Api::<PersistentVolumeClaim>::namespaced(kubernetes(), namespace);
        let claims = find(claims, layout, Kind::Claim, layout.names(Kind::Claim));
        let (config, children, claims) = tokio::try_join!(config, children, claims)?;

        let specs = || claims.values().filter_map(|claim| claim.spec.as_ref());
        let bound = specs().filter_map(|spec| spec.volume_name.clone()).collect();
        let volumes = find(Api::<PersistentVolume>::all(kubernetes()), layout, Kind::Volume, bound);
        let classes = specs().filter_map(|spec| spec.storage_class_name.clone()).collect();
        let classes = named(Api::<StorageClass>::all(kubernetes()), classes);
        let (volumes, classes) = tokio::try_join!(if_allowed(volumes), if_allowed(classes))?;
        let expandable = classes.into_iter().flatten().map(|(name, class)| {
            (name, class.is_some_and(|class| class.allow_volume_expansion == Some(true)))
        });

        // After the StatefulSets, so that no pod of an older template is missed.
        let pods = Api::<Pod>::namespaced(kubernetes(), namespace);
        let pods = find(pods, layout, Kind::Pod, layout.names(Kind::Pod)).await?;
        let hosts = pods.values().filter_map(|pod| pod.spec.as_ref()?.node_name.clone()).collect();
        let hosts = if_allowed(named(Api::<Node>::all(kubernetes()), hosts));
        let (hosts, excuses) = tokio::join!(hosts, excuses::ask(layout.unready_addresses(&pods)));
        // Last, so that the guard judges by the freshest view.
        let kafka = brokers::observe(layout.ready_addresses(&pods)).await;
        Ok(Observed {
            config,
            children: children.into_iter().flatten().collect(),
            volumes,
            hosts: hosts?.unwrap_or_default(),
            expandable: expandable.collect(),
            excuses,
            wishes: self.operator.wishes(layout.cluster),
            kafka,
            pods,
            claims,
        })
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
    let others = names.into_iter().filter(|name| !found.contains_key(name)).collect();
    let others = named(api, others).await?.into_iter();
    found.extend(others.filter_map(|(name, object)| Some((name, object?))));
    Ok(found)
}

async fn named<K: Clone + Debug + DeserializeOwned>(
    api: Api<K>,
    names: BTreeSet<String>,
) -> kube::Result<BTreeMap<String, Option<K>>> {
    let mut found = BTreeMap::new();
    for name in names.into_iter().filter(|name| !name.is_empty()) {
        let object = api.get_opt(&name).await?;
        found.insert(name, object);
    }
    Ok(found)
}

/// The chart can withhold the right to read what is in no namespace.
async fn if_allowed<T>(read: impl Future<Output = kube::Result<T>>) -> kube::Result<Option<T>> {
    match read.await {
        Err(kube::Error::Api(refusal)) if refusal.is_forbidden() => Ok(None),
        outcome => outcome.map(Some),
    }
}
