//! The names, labels and addresses that follow from a cluster's spec.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Pod;
use klamm_api::KafkaCluster;
use kube::api::ObjectMeta;

use super::Kind;
use super::observed::label;
use super::pods::is_ready;
use super::pool::{BROKERS, CONTROLLERS, FIRST_CONTROLLER_ID, Pool};

pub const MANAGED_BY: (&str, &str) = ("app.kubernetes.io/managed-by", "klamm-operator");
pub const CLUSTER_LABEL: &str = "klamm.dev/cluster";
pub const POOL_LABEL: &str = "klamm.dev/pool";
/// On the pods of every broker pool.
pub const BROKER_LABEL: (&str, &str) = ("klamm.dev/broker", "true");
/// Volumes belong to no namespace, so a label says whose they are.
pub const NAMESPACE_LABEL: &str = "klamm.dev/namespace";

pub const CONTROLLER_PORT: i32 = 9090;
pub const REPLICATION_PORT: i32 = 9091;
pub const HTTP_PORT: i32 = 9404;

pub const DATA_PATH: &str = "/var/lib/klamm";

/// The operator's own settings.
#[derive(Clone, Debug)]
pub struct Environment {
    /// For clusters that name no image and are not founded yet.
    pub broker_image: String,
    pub image_pull_secrets: Vec<String>,
    pub cluster_domain: String,
}

impl Environment {
    /// Where the operator sends admin requests, whatever listeners the cluster has for clients.
    pub fn admin_address(&self, namespace: &str, cluster: &str) -> String {
        format!("{}:{REPLICATION_PORT}", self.host(namespace, &bootstrap(cluster)))
    }

    fn host(&self, namespace: &str, service: &str) -> String {
        format!("{service}.{namespace}.svc.{}", self.cluster_domain)
    }
}

fn bootstrap(cluster: &str) -> String {
    format!("{cluster}-bootstrap")
}

#[derive(Clone, Copy)]
pub struct Layout<'a> {
    pub cluster: &'a KafkaCluster,
    pub environment: &'a Environment,
}

impl<'a> Layout<'a> {
    pub fn name(&self) -> &'a str {
        self.cluster.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn namespace(&self) -> &'a str {
        self.cluster.metadata.namespace.as_deref().unwrap_or_default()
    }

    /// Where the operator can reach each broker whose pod is ready.
    pub fn ready_addresses(&self, pods: &BTreeMap<String, Pod>) -> Vec<String> {
        let serves = |pod: &Pod| {
            is_ready(pod)
                && self.is_ours(Kind::Pod, &pod.metadata)
                && label(&pod.metadata, BROKER_LABEL.0).is_some()
        };
        let ready = pods.iter().filter(|(_, pod)| serves(pod));
        ready.map(|(name, _)| format!("{}:{REPLICATION_PORT}", self.host(name))).collect()
    }

    /// Where to ask each pod that runs and is not ready for its excuse.
    pub fn unready_addresses(&self, pods: &BTreeMap<String, Pod>) -> Vec<(String, String, u16)> {
        let unready =
            pods.iter().filter(|(_, pod)| !is_ready(pod) && self.is_ours(Kind::Pod, &pod.metadata));
        let address = |(name, pod): (&String, &Pod)| {
            Some((name.clone(), pod.status.as_ref()?.pod_ip.clone()?, HTTP_PORT as u16))
        };
        unready.filter_map(address).collect()
    }

    /// The label selector that finds this cluster's objects of `kind`.
    pub fn selector(&self, kind: Kind) -> String {
        selector(if kind == Kind::Volume { self.volume_labels() } else { self.labels() })
    }

    /// The names that the cluster needs, and that something else may have taken.
    pub fn names(&self, kind: Kind) -> Vec<String> {
        let pools = self.pools();
        let nodes = pools.iter().flat_map(|pool| pool.ids().map(move |id| (pool, id)));
        let pods = nodes.clone().map(|(pool, id)| pool.pod(id));
        match kind {
            Kind::ConfigMap => vec![self.record()],
            Kind::Service => pods.chain([self.bootstrap()]).collect(),
            Kind::StatefulSet => pools.iter().map(|pool| pool.set.clone()).collect(),
            Kind::Budget => vec![self.budget()],
            Kind::Pod => pods.collect(),
            Kind::Claim => nodes.map(|(pool, id)| pool.claim(id)).collect(),
            Kind::Volume => vec![],
        }
    }

    /// The pools as the spec asks for them, in order of their ids.
    pub(super) fn pools(&self) -> Vec<Pool> {
        let spec = &self.cluster.spec;
        let further = spec.pools.iter().map(|one| (&*one.name, one.first_node_id, &one.nodes));
        let controllers =
            spec.controllers.iter().map(|nodes| (CONTROLLERS, FIRST_CONTROLLER_ID, nodes));
        let all = [(BROKERS, 0, &spec.brokers)].into_iter().chain(further).chain(controllers);
        let mut pools: Vec<_> =
            all.map(|(name, first_id, nodes)| Pool::new(*self, name, first_id, nodes)).collect();
        pools.sort_by_key(|pool| pool.first_id);
        pools
    }

    pub(super) fn bootstrap(&self) -> String {
        bootstrap(self.name())
    }

    pub(super) fn record(&self) -> String {
        format!("{}-identity", self.name())
    }

    pub(super) fn proposal(&self) -> String {
        format!("{}-plan", self.name())
    }

    pub(super) fn budget(&self) -> String {
        format!("{}-nodes", self.name())
    }

    pub(super) fn host(&self, service: &str) -> String {
        self.environment.host(self.namespace(), service)
    }

    /// Never the cluster's own labels, nor `app.kubernetes.io/instance`: Argo CD would take the
    /// claims for its own, and prune them.
    pub(super) fn labels(&self) -> BTreeMap<&'static str, &'a str> {
        [MANAGED_BY, (CLUSTER_LABEL, self.name())].into()
    }

    pub(super) fn pool_labels(&self, pool: &'a str) -> BTreeMap<&'static str, &'a str> {
        self.labels().into_iter().chain([(POOL_LABEL, pool)]).collect()
    }

    /// Without `managed-by`, which on a volume is its provisioner's to set.
    pub(super) fn volume_labels(&self) -> BTreeMap<&'static str, &'a str> {
        [(CLUSTER_LABEL, self.name()), (NAMESPACE_LABEL, self.namespace())].into()
    }

    pub(super) fn is_ours(&self, kind: Kind, object: &ObjectMeta) -> bool {
        let wanted = if kind == Kind::Volume { self.volume_labels() } else { self.labels() };
        wanted.into_iter().all(|(key, value)| label(object, key) == Some(value))
    }
}

pub(super) fn selector(labels: BTreeMap<&str, &str>) -> String {
    labels.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(",")
}
