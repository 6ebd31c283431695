//! A toy Kubernetes that carries out plans, and runs pods only when a test says so.

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;
use klamm_api::{KafkaBrokerConfig, KafkaCluster, KafkaClusterStatus};
use klamm_client::{Metadata, Partition, Topic};
use klamm_config::BrokerConfig;
use kube::api::DynamicObject;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::cluster::{Action, Environment, Kind, Layout, Observed, Step, plan};
use crate::{Plan, Verdict};

pub const CLUSTER_ID: &str = "MkU3OEVBNTcwNTJENDM2Qg";
const STARTED: &str = "2030-01-01T00:00:00Z";
const LATER: &str = "2030-01-01T00:01:00Z";

pub struct World {
    pub cluster: KafkaCluster,
    pub config: Option<KafkaBrokerConfig>,
    pub environment: Environment,
    pub objects: BTreeMap<(Kind, String), Value>,
    pub metadata: Result<Metadata, String>,
    pub may_read_volumes: bool,
    pub now: Timestamp,
    uids: u32,
}

impl World {
    /// The manifests of `examples/`, just applied.
    pub fn new() -> Self {
        let mut cluster: KafkaCluster =
            serde_yaml::from_str(include_str!("../../../../../examples/cluster.yaml")).unwrap();
        cluster.metadata.namespace = Some("shop".into());
        cluster.metadata.uid = Some("first".into());
        let config = include_str!("../../../../../examples/broker-config.yaml");
        Self {
            cluster,
            config: Some(serde_yaml::from_str(config).unwrap()),
            environment: Environment {
                broker_image: "broker:1".into(),
                image_pull_secrets: vec![],
                cluster_domain: "example.test".into(),
            },
            objects: BTreeMap::new(),
            metadata: Err("no broker is ready".into()),
            may_read_volumes: true,
            now: LATER.parse().unwrap(),
            uids: 0,
        }
    }

    pub fn running() -> Self {
        Self::new().started()
    }

    pub fn started(mut self) -> Self {
        self.settle();
        self.run_pods();
        assert_eq!(self.settle().1.reason, "Reconciled");
        self
    }

    pub fn set(&mut self, key: &str, value: Value) {
        let properties = &mut self.config.as_mut().unwrap().spec.properties;
        properties.insert(key.into(), klamm_api::SettingValue(value));
    }

    pub fn plan(&self) -> Plan<Step, KafkaClusterStatus> {
        let children = Kind::CHILDREN.into_iter().flat_map(|kind| {
            let listed = self.all::<DynamicObject>(kind).into_iter();
            listed.map(move |(name, one)| ((kind, name), DynamicObject { types: None, ..one }))
        });
        let observed = Observed {
            config: self.config.clone(),
            children: children.collect(),
            pods: self.all(Kind::Pod),
            claims: self.all(Kind::Claim),
            volumes: self.may_read_volumes.then(|| self.all(Kind::Volume)),
            metadata: self.metadata.clone(),
        };
        plan(Layout { cluster: &self.cluster, environment: &self.environment }, &observed, self.now)
    }

    /// Plans and applies until there is nothing to do. Returns what was done, and the last verdict.
    pub fn settle(&mut self) -> (Vec<String>, Verdict) {
        let mut done = vec![];
        for _ in 0..10 {
            let plan = self.plan();
            if plan.steps().next().is_none() {
                return (done, plan.verdict);
            }
            for step in plan.steps() {
                done.push(step.to_string());
                self.apply(step);
            }
        }
        panic!("the operator never comes to rest: {done:?}");
    }

    /// Writes the status, as a pass does.
    pub fn report(&mut self) -> Verdict {
        let Plan { mut status, verdict, .. } = self.plan();
        status.progress = verdict.progress(1, &status.progress, self.now);
        self.cluster.status = Some(status);
        verdict
    }

    /// The pods that settling deletes.
    pub fn restarts(&mut self) -> Vec<String> {
        let done = self.settle().0;
        done.iter().filter_map(|step| Some(step.strip_prefix("delete Pod ")?.to_owned())).collect()
    }

    pub fn get(&mut self, kind: Kind, name: &str) -> &mut Value {
        self.objects.get_mut(&(kind, name.into())).unwrap_or_else(|| panic!("no {kind} {name}"))
    }

    pub fn add(&mut self, kind: Kind, name: &str, mut object: Value) {
        self.uids += 1;
        object["metadata"]["name"] = name.into();
        object["metadata"]["uid"] = self.uids.to_string().into();
        self.objects.insert((kind, name.into()), object);
    }

    /// Deletes the KafkaCluster and applies it again. Only objects of the kinds in `kept` last.
    pub fn recreate(&mut self, kept: &[Kind]) {
        self.objects.retain(|(kind, _), _| kept.contains(kind));
        self.cluster.metadata.uid = Some("second".into());
        self.metadata = Err("no broker is ready".into());
    }

    /// Makes the missing pods with their disks, none of them ready, and returns their names.
    pub fn create_pods(&mut self) -> Vec<String> {
        let mut created = vec![];
        for (set_name, set) in self.all::<Value>(Kind::StatefulSet) {
            for ordinal in 0..set["spec"]["replicas"].as_i64().unwrap() {
                let name = format!("{set_name}-{ordinal}");
                self.bind(&format!("data-{name}"), &set["spec"]["volumeClaimTemplates"][0]);
                if !self.objects.contains_key(&(Kind::Pod, name.clone())) {
                    self.add(Kind::Pod, &name, set["spec"]["template"].clone());
                    self.set_ready(&name, "False", STARTED);
                    created.push(name);
                }
            }
        }
        created
    }

    /// Makes the missing pods, ready and in sync.
    pub fn run_pods(&mut self) {
        for name in self.create_pods() {
            self.set_ready(&name, "True", LATER);
        }
        let ids: Vec<_> = (0..self.cluster.spec.brokers.replicas).collect();
        let partition =
            Partition { index: 0, leader: Some(0), replicas: ids.clone(), isr: ids.clone() };
        let topic =
            Topic { name: "orders".into(), partitions: vec![partition], ..Topic::default() };
        self.metadata = Ok(Metadata {
            cluster_id: Some(CLUSTER_ID.into()),
            controller: Some(1),
            brokers: ids.iter().map(|id| (*id, String::new())).collect(),
            topics: vec![topic],
        });
    }

    pub fn partition(&mut self) -> &mut Partition {
        &mut self.metadata.as_mut().unwrap().topics[0].partitions[0]
    }

    /// The pod has served, and is not ready now.
    pub fn falter(&mut self, pod: &str) {
        self.set_ready(pod, "False", LATER);
    }

    pub fn set_container(&mut self, pod: &str, mut status: Value) {
        status["name"] = "klamm".into();
        self.get(Kind::Pod, pod)["status"]["containerStatuses"] = json!([status]);
    }

    /// The settings that the pod's broker would start with.
    pub fn settings_of(&mut self, pod: &str) -> BrokerConfig {
        let map = self.get(Kind::Pod, pod)["spec"]["volumes"][0]["configMap"]["name"].clone();
        let map = self.get(Kind::ConfigMap, map.as_str().unwrap());
        let file = map["data"][format!("{pod}.properties")].as_str().unwrap();
        let (config, notices) = BrokerConfig::load(file, pod, &[]).unwrap();
        assert!(notices.iter().all(|notice| !notice.is_warning), "{notices:?}");
        config
    }

    pub fn all<T: DeserializeOwned>(&self, wanted: Kind) -> BTreeMap<String, T> {
        let objects = self.objects.iter().filter(|((kind, _), _)| *kind == wanted);
        objects.map(|((_, name), one)| (name.clone(), T::deserialize(one).unwrap())).collect()
    }

    fn set_ready(&mut self, pod: &str, status: &str, since: &str) {
        self.get(Kind::Pod, pod)["status"]["conditions"] = json!([
            {"type": "Initialized", "status": "True", "lastTransitionTime": STARTED},
            {"type": "Ready", "status": status, "lastTransitionTime": since},
        ]);
    }

    fn bind(&mut self, name: &str, template: &Value) {
        if !self.objects.contains_key(&(Kind::Claim, name.into())) {
            let volume = format!("volume-{}", self.all::<Value>(Kind::Volume).len());
            self.add(
                Kind::Volume,
                &volume,
                json!({"spec": {
                    "persistentVolumeReclaimPolicy": "Delete",
                    "storageClassName": template["spec"]["storageClassName"],
                    "capacity": template["spec"]["resources"]["requests"],
                }}),
            );
            self.add(Kind::Claim, name, template.clone());
            self.get(Kind::Claim, name)["spec"]["volumeName"] = volume.into();
        }
        let claim = self.get(Kind::Claim, name).clone();
        self.get(Kind::Volume, claim["spec"]["volumeName"].as_str().unwrap())["spec"]["claimRef"] =
            json!({"namespace": "shop", "name": name, "uid": claim["metadata"]["uid"]});
    }

    fn apply(&mut self, Step { kind, name, action }: &Step) {
        match action {
            Action::Create(manifest) | Action::Apply { manifest, force: false } => {
                assert!(!self.objects.contains_key(&(*kind, name.clone())), "{name} is taken");
                self.add(*kind, name, manifest.clone());
            }
            Action::Apply { manifest, .. } => *self.get(*kind, name) = manifest.clone(),
            Action::Patch(patch) => merge(self.get(*kind, name), patch),
            Action::Delete { .. } => drop(self.objects.remove(&(*kind, name.clone())).unwrap()),
        }
    }
}

fn merge(target: &mut Value, patch: &Value) {
    let Some(fields) = patch.as_object() else { return target.clone_from(patch) };
    fields.iter().for_each(|(key, value)| merge(&mut target[key], value));
    target.as_object_mut().unwrap().retain(|_, value| !value.is_null());
}
