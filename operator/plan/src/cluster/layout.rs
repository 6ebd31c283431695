//! A cluster's pools, and the names, labels and addresses that follow from its spec.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Pod;
use klamm_api::{KafkaCluster, NodePool};
use klamm_protocol::NodeId;
use kube::api::ObjectMeta;

use super::Kind;
use super::pods::is_ready;

pub const MANAGED_BY: (&str, &str) = ("app.kubernetes.io/managed-by", "klamm-operator");
pub const CLUSTER_LABEL: &str = "klamm.dev/cluster";
pub const POOL_LABEL: &str = "klamm.dev/pool";
/// Volumes belong to no namespace, so a label says whose they are.
pub const NAMESPACE_LABEL: &str = "klamm.dev/namespace";

pub const CONTROLLER_PORT: i32 = 9090;
pub const REPLICATION_PORT: i32 = 9091;
pub const HTTP_PORT: i32 = 9404;

pub const FIRST_CONTROLLER_ID: NodeId = 1000;
pub const DATA_VOLUME: &str = "data";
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

/// The nodes of one StatefulSet.
#[derive(Clone, Copy)]
pub(super) struct Pool<'a> {
    pub name: &'static str,
    pub first_id: NodeId,
    pub spec: &'a NodePool,
}

impl Pool<'_> {
    pub fn ids(&self) -> impl Iterator<Item = NodeId> + use<> {
        self.first_id..self.first_id + self.spec.replicas
    }
}

pub(super) fn is_broker(id: NodeId) -> bool {
    id < FIRST_CONTROLLER_ID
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
        let brokers = self.ids().filter(|id| is_broker(*id)).map(|id| self.pod(id));
        let serves = |pod: &Pod| is_ready(pod) && self.is_ours(Kind::Pod, &pod.metadata);
        let ready = brokers.filter(|name| pods.get(name).is_some_and(serves));
        ready.map(|name| format!("{}:{REPLICATION_PORT}", self.host(&name))).collect()
    }

    /// The label selector that finds this cluster's objects of `kind`.
    pub fn selector(&self, kind: Kind) -> String {
        let labels = if kind == Kind::Volume { self.volume_labels() } else { self.labels() };
        labels.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(",")
    }

    /// The names that the cluster needs, and that something else may have taken.
    pub fn names(&self, kind: Kind) -> Vec<String> {
        let pods = self.ids().map(|id| self.pod(id));
        match kind {
            Kind::ConfigMap => vec![self.identity()],
            Kind::Service => pods.chain([self.bootstrap()]).collect(),
            Kind::StatefulSet => self.pools().map(|pool| self.stateful_set(pool)).collect(),
            Kind::Budget => vec![self.budget()],
            Kind::Pod => pods.collect(),
            Kind::Claim => self.ids().map(|id| self.claim(id)).collect(),
            Kind::Volume => vec![],
        }
    }

    pub(super) fn pools(&self) -> impl Iterator<Item = Pool<'a>> + use<'a> {
        let brokers = Pool { name: "broker", first_id: 0, spec: &self.cluster.spec.brokers };
        let controllers = (self.cluster.spec.controllers.as_ref()).map(|spec| Pool {
            name: "controller",
            first_id: FIRST_CONTROLLER_ID,
            spec,
        });
        [brokers].into_iter().chain(controllers)
    }

    pub(super) fn ids(&self) -> impl Iterator<Item = NodeId> + use<'a> {
        self.pools().flat_map(|pool| pool.ids())
    }

    pub(super) fn stateful_set(&self, pool: Pool) -> String {
        format!("{}-{}", self.name(), pool.name)
    }

    /// Also the name of the node's Service.
    pub(super) fn pod(&self, id: NodeId) -> String {
        if is_broker(id) {
            format!("{}-broker-{id}", self.name())
        } else {
            format!("{}-controller-{}", self.name(), id - FIRST_CONTROLLER_ID)
        }
    }

    pub(super) fn claim(&self, id: NodeId) -> String {
        format!("{DATA_VOLUME}-{}", self.pod(id))
    }

    /// The place in `pool` of the node that a claim of this name is for.
    pub(super) fn ordinal_of_claim(&self, pool: Pool, claim: &str) -> Option<i32> {
        claim.strip_prefix(&format!("{DATA_VOLUME}-{}-", self.stateful_set(pool)))?.parse().ok()
    }

    pub(super) fn bootstrap(&self) -> String {
        bootstrap(self.name())
    }

    pub(super) fn identity(&self) -> String {
        format!("{}-identity", self.name())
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

    pub(super) fn pool_labels(&self, pool: Pool) -> BTreeMap<&'static str, &'a str> {
        self.labels().into_iter().chain([(POOL_LABEL, pool.name)]).collect()
    }

    /// Without `managed-by`, which on a volume is its provisioner's to set.
    pub(super) fn volume_labels(&self) -> BTreeMap<&'static str, &'a str> {
        [(CLUSTER_LABEL, self.name()), (NAMESPACE_LABEL, self.namespace())].into()
    }

    pub(super) fn is_ours(&self, kind: Kind, object: &ObjectMeta) -> bool {
        let wanted = if kind == Kind::Volume { self.volume_labels() } else { self.labels() };
        let label = |key: &str| Some(object.labels.as_ref()?.get(key)?.as_str());
        wanted.into_iter().all(|(key, value)| label(key) == Some(value))
    }
}
