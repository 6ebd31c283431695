//! Watching KafkaClusters, and carrying out their steps.

mod observe;

use k8s_openapi::jiff::Timestamp;
use klamm_api::{KafkaBrokerConfig, KafkaCluster, KafkaClusterStatus, Progress};
use klamm_plan::Plan;
use klamm_plan::cluster::{
    self, Action, CLUSTER_LABEL, Environment, Kind, Layout, MANAGED_BY, Step,
};
use kube::api::{DeleteParams, DynamicObject, Patch, PatchParams, PostParams, Preconditions};
use kube::runtime::reflector::ObjectRef;
use kube::runtime::{Controller, watcher};
use kube::{Api, ResourceExt};

use crate::Operator;
use crate::reconcile::{self, Error, FIELD_MANAGER, Reconciler, unless_gone};
use crate::scope::Scope;

struct Clusters {
    kubernetes: kube::Client,
    environment: Environment,
}

pub async fn run(operator: Operator, scope: Scope) {
    let (kubernetes, environment) = (operator.kubernetes.clone(), operator.environment.clone());
    let everything = watcher::Config::default;
    let mut controller =
        Controller::<KafkaCluster>::new(scope.api(&kubernetes), everything());

    let clusters = controller.store();
    let users = move |config: KafkaBrokerConfig| {
        let users = clusters.state_filter(|cluster| {
            let name = cluster.spec.config_ref.as_ref().map(|reference| &reference.name);
            name == config.metadata.name.as_ref()
                && cluster.metadata.namespace == config.metadata.namespace
        });
        users.into_iter().map(|cluster| ObjectRef::from_obj(&*cluster))
    };
    controller = controller.watches(scope.api(&kubernetes), everything(), users);

    let ours = everything().labels(&format!("{}={}", MANAGED_BY.0, MANAGED_BY.1));
    for kind in Kind::CHILDREN.into_iter().chain([Kind::Pod, Kind::Claim]) {
        let api = scope.api_with(&kubernetes, &kind.resource());
        controller = controller.watches_with(api, kind.resource(), ours.clone(), cluster_of);
    }
    reconcile::run(controller, operator, Clusters { kubernetes, environment }).await;
}

fn cluster_of(object: DynamicObject) -> Option<ObjectRef<KafkaCluster>> {
    Some(ObjectRef::new(object.labels().get(CLUSTER_LABEL)?).within(&object.namespace()?))
}

impl Clusters {
    fn api(&self, kind: Kind, namespace: &str) -> Api<DynamicObject> {
        match kind {
            Kind::Volume => Api::all_with(self.kubernetes.clone(), &kind.resource()),
            _ => Api::namespaced_with(self.kubernetes.clone(), namespace, &kind.resource()),
        }
    }
}

impl Reconciler for Clusters {
    type Kind = KafkaCluster;
    type Status = KafkaClusterStatus;
    type Step = Step;

    fn progress(status: &mut Self::Status) -> &mut Progress {
        &mut status.progress
    }

    async fn observe_and_plan(
        &self,
        cluster: &KafkaCluster,
    ) -> kube::Result<Plan<Step, Self::Status>> {
        let layout = Layout { cluster, environment: &self.environment };
        let observed = self.observe(layout).await?;
        Ok(cluster::plan(layout, &observed, Timestamp::now()))
    }

    async fn apply(&self, cluster: &KafkaCluster, step: &Step) -> Result<(), Error> {
        let api = self.api(step.kind, &cluster.namespace().unwrap_or_default());
        let field_manager = Some(FIELD_MANAGER.to_owned());
        match &step.action {
            Action::Create(manifest) => {
                let object = serde_json::from_value(manifest.clone());
                let object = object.map_err(kube::Error::SerdeError)?;
                api.create(&PostParams { field_manager, ..Default::default() }, &object).await?;
            }
            Action::Apply { manifest, force } => {
                let options = PatchParams { field_manager, force: *force, ..Default::default() };
                api.patch(&step.name, &options, &Patch::Apply(manifest)).await?;
            }
            Action::Patch(patch) => {
                let options = PatchParams { field_manager, ..Default::default() };
                api.patch(&step.name, &options, &Patch::Merge(patch)).await?;
            }
            Action::Delete { uid } => {
                let planned = Preconditions { uid: uid.clone(), resource_version: None };
                let options = DeleteParams::default().preconditions(planned);
                unless_gone(api.delete(&step.name, &options).await)?;
            }
        }
        Ok(())
    }
}
