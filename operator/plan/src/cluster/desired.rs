//! The objects that a cluster should have.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use klamm_api::Resources;
use serde_json::{Value, json};

use super::children::{Child, digest};
use super::identity::{CLUSTER_ID_KEY, Identity, RECORD_KEY};
use super::layout::{DATA_PATH, DATA_VOLUME, HTTP_PORT, Pool, is_broker};
use super::{Kind, Layout, pods};
use crate::settings::BrokerSettings;

const USER_ID: i64 = 65532;
const CONFIG_PATH: &str = "/etc/klamm";
const DEFAULT_REQUESTS: [(&str, &str); 2] = [("cpu", "100m"), ("memory", "256Mi")];

#[derive(Clone, Copy)]
pub struct Desired<'a> {
    pub layout: Layout<'a>,
    pub identity: &'a Identity,
}

/// What one pool runs.
pub struct Workload {
    pub config: Child,
    pub stateful_set: Child,
    /// A pod that carries another revision has to be restarted.
    pub revision: String,
}

impl<'a> Desired<'a> {
    pub fn image(&self) -> &'a str {
        let chosen = self.layout.cluster.spec.image.as_ref().or(self.identity.image.as_ref());
        chosen.unwrap_or(&self.layout.environment.broker_image)
    }

    /// Containers read the id as they start, so it reaches them with no restart of its own.
    pub fn identity_map(&self) -> Child {
        let cluster_id = self.identity.cluster_id.as_deref().unwrap_or_default();
        let data = json!({"data": {CLUSTER_ID_KEY: cluster_id, RECORD_KEY: self.identity.text()}});
        Child::new(self.layout, Kind::ConfigMap, self.layout.identity(), data)
    }

    pub fn budget(&self) -> Child {
        let selector = json!({"matchLabels": self.layout.labels()});
        let spec = json!({"spec": {"maxUnavailable": 1, "selector": selector}});
        Child::new(self.layout, Kind::Budget, self.layout.budget(), spec)
    }

    /// Each node has a Service, because a pod's address changes and DNS caches the old one.
    pub fn services(&self) -> Vec<Child> {
        let layout = self.layout;
        let ports = |listeners: Vec<(&str, i32)>| -> Vec<Value> {
            // By number, because pods that have yet to roll know a renamed port by its old name.
            let port = |(name, port)| json!({"name": name, "port": port, "targetPort": port});
            listeners.into_iter().map(port).collect()
        };
        let mut services = vec![];
        for pool in layout.pools() {
            if is_broker(pool.first_id) {
                let ports = ports(self.broker_listeners());
                let spec = json!({"spec": {"selector": layout.pool_labels(pool), "ports": ports}});
                services.push(Child::new(layout, Kind::Service, layout.bootstrap(), spec));
            }
            for id in pool.ids() {
                let mut selector = json!(layout.labels());
                selector["statefulset.kubernetes.io/pod-name"] = layout.pod(id).into();
                let spec = json!({"spec": {
                    "selector": selector,
                    "ports": ports(self.listeners(id)),
                    // Nodes have to reach each other in order to become ready.
                    "publishNotReadyAddresses": true,
                }});
                services.push(Child::new(layout, Kind::Service, layout.pod(id), spec));
            }
        }
        services
    }

    /// Changed settings get a ConfigMap of a new name, so a container that restarts before its
    /// turn keeps the settings that it had. Added nodes only add files, and so restart nobody.
    pub fn workload(&self, pool: Pool, settings: &BrokerSettings) -> Workload {
        let layout = self.layout;
        let mut overrides = settings.by_node.clone();
        overrides.retain(|id, _| is_broker(*id) == is_broker(pool.first_id));
        let version = digest(&json!([self.own_keys(pool.first_id), settings.shared, overrides]));
        let config_name = format!("{}-{version}", layout.stateful_set(pool));
        let files: BTreeMap<_, _> = (pool.ids())
            .map(|id| (format!("{}.properties", layout.pod(id)), self.file(id, settings)))
            .collect();

        let pod = self.pod(pool, &config_name);
        let revision = digest(&pod);
        let labels = layout.pool_labels(pool);
        let storage = &pool.spec.storage;
        let mut claim = json!({
            "accessModes": ["ReadWriteOnce"],
            "resources": {"requests": {"storage": storage.size}},
        });
        if let Some(class) = &storage.class_name {
            claim["storageClassName"] = json!(class);
        }
        let spec = json!({"spec": {
            "replicas": pool.spec.replicas,
            "serviceName": layout.stateful_set(pool),
            "podManagementPolicy": "Parallel",
            "updateStrategy": {"type": "OnDelete"},
            "selector": {"matchLabels": labels},
            "template": {
                "metadata": {"labels": labels, "annotations": {pods::REVISION: revision}},
                "spec": pod,
            },
            "volumeClaimTemplates": [
                {"metadata": {"name": DATA_VOLUME, "labels": labels}, "spec": claim},
            ],
            "persistentVolumeClaimRetentionPolicy": {
                "whenDeleted": storage.deletion_policy,
                "whenScaled": "Retain",
            },
        }});
        Workload {
            config: Child::new(layout, Kind::ConfigMap, config_name, json!({"data": files})),
            stateful_set: Child::new(layout, Kind::StatefulSet, layout.stateful_set(pool), spec),
            revision,
        }
    }

    /// Any change to this restarts every pod of the pool.
    fn pod(&self, pool: Pool, config_name: &str) -> Value {
        let listeners = self.listeners(pool.first_id).into_iter().chain([("http", HTTP_PORT)]);
        let ports = listeners.map(|(name, port)| json!({"name": name, "containerPort": port}));
        let secrets = self.layout.environment.image_pull_secrets.iter();
        let probe = |path: &str, period_seconds: i32, failures: i32| {
            json!({
                "httpGet": {"path": path, "port": "http"},
                "periodSeconds": period_seconds,
                "timeoutSeconds": 5,
                "failureThreshold": failures,
            })
        };
        let spread = ["kubernetes.io/hostname", "topology.kubernetes.io/zone"].map(|key| {
            json!({
                "topologyKey": key,
                "maxSkew": 1,
                "whenUnsatisfiable": "ScheduleAnyway",
                "labelSelector": {"matchLabels": self.layout.pool_labels(pool)},
            })
        });
        json!({
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "terminationGracePeriodSeconds": 60,
            "imagePullSecrets": secrets.map(|name| json!({"name": name})).collect::<Vec<_>>(),
            "securityContext": {
                "runAsNonRoot": true,
                "runAsUser": USER_ID,
                "runAsGroup": USER_ID,
                "fsGroup": USER_ID,
                "fsGroupChangePolicy": "OnRootMismatch",
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "topologySpreadConstraints": spread,
            "containers": [{
                "name": pods::CONTAINER,
                "image": self.image(),
                "imagePullPolicy": "IfNotPresent",
                "args": [
                    format!("{CONFIG_PATH}/$(POD_NAME).properties"),
                    "--override",
                    "klamm.cluster.id=$(CLUSTER_ID)",
                ],
                "env": [
                    {"name": "POD_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
                    {"name": "CLUSTER_ID", "valueFrom": {
                        "configMapKeyRef": {"name": self.layout.identity(), "key": CLUSTER_ID_KEY},
                    }},
                ],
                "ports": ports.collect::<Vec<_>>(),
                "resources": with_default_requests(pool.spec.resources.clone().unwrap_or_default()),
                "readinessProbe": probe("/readyz", 1, 3),
                "livenessProbe": probe("/livez", 10, 6),
                "terminationMessagePolicy": "FallbackToLogsOnError",
                "securityContext": {
                    "allowPrivilegeEscalation": false,
                    "readOnlyRootFilesystem": true,
                    "capabilities": {"drop": ["ALL"]},
                },
                "volumeMounts": [
                    {"name": DATA_VOLUME, "mountPath": DATA_PATH},
                    {"name": "config", "mountPath": CONFIG_PATH, "readOnly": true},
                ],
            }],
            "volumes": [{"name": "config", "configMap": {"name": config_name}}],
        })
    }
}

/// Kubernetes takes a lone limit as the request, and a default above that limit would be refused.
fn with_default_requests(mut resources: Resources) -> Resources {
    for (name, amount) in DEFAULT_REQUESTS {
        if !resources.limits.contains_key(name) {
            resources.requests.entry(name.into()).or_insert(Quantity(amount.into()));
        }
    }
    resources
}
