//! Watching KafkaTopics, and carrying out their steps over the Kafka protocol.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use futures::TryFutureExt;
use klamm_api::{KafkaCluster, KafkaTopic, KafkaTopicStatus, Progress};
use klamm_client::{Client, ResponseError};
use klamm_plan::Plan;
use klamm_plan::cluster::Environment;
use klamm_plan::topic::{self, FINALIZER, Found, Observed, Step};
use kube::api::{Patch, PatchParams};
use kube::runtime::reflector::{ObjectRef, Store};
use kube::runtime::{Controller, watcher};
use kube::{Api, ResourceExt};
use parking_lot::Mutex;
use serde_json::json;

use crate::outage::Outage;
use crate::reconcile::{self, Error, Reconciler};

struct Topics {
    kubernetes: kube::Client,
    environment: Environment,
    all: Store<KafkaTopic>,
    /// By address. The topics of one cluster share its connections.
    links: Mutex<BTreeMap<String, Arc<Link>>>,
}

struct Link {
    client: Client,
    outage: Mutex<Outage>,
}

impl Link {
    async fn find(&self, name: &str) -> Result<Option<Found>, String> {
        self.outage.lock().admit(Instant::now())?;
        // One broker that is restarting should not make the topic look unavailable.
        let found = self.ask(name).or_else(|_| self.ask(name)).await;
        let silence = (found.as_ref().err())
            .filter(|error| matches!(error, klamm_client::Error::Unreachable { .. }));
        self.outage.lock().record(silence.map(ToString::to_string), Instant::now());
        found.map_err(|error| error.to_string())
    }

    async fn ask(&self, name: &str) -> Result<Option<Found>, klamm_client::Error> {
        let Some(topic) = self.client.topic(name).await? else { return Ok(None) };
        Ok(Some(Found { topic, configs: self.client.topic_configs(name).await? }))
    }
}

pub async fn run(operator: crate::Operator, _: Vec<crate::scope::Scope>) {
    let (kubernetes, environment) = (operator.kubernetes.clone(), operator.environment.clone());
    let everything = watcher::Config::default;
    let controller = Controller::<KafkaTopic>::new(Api::all(kubernetes.clone()), everything());
    let (all, known) = (controller.store(), controller.store());
    let topics_of = move |cluster: KafkaCluster| {
        let topics = known.state_filter(|topic| {
            Some(&topic.spec.cluster_ref.name) == cluster.metadata.name.as_ref()
                && topic.metadata.namespace == cluster.metadata.namespace
        });
        topics.into_iter().map(|topic| ObjectRef::from_obj(&*topic))
    };
    let controller = controller.watches(Api::all(kubernetes.clone()), everything(), topics_of);
    let topics =
        Topics { kubernetes: kubernetes.clone(), environment, all, links: Mutex::default() };
    reconcile::run(controller, operator, topics).await;
}

impl Topics {
    fn address(&self, resource: &KafkaTopic) -> String {
        let namespace = resource.namespace().unwrap_or_default();
        self.environment.admin_address(&namespace, &resource.spec.cluster_ref.name)
    }

    fn link(&self, resource: &KafkaTopic) -> Arc<Link> {
        let open = |address: &String| {
            Arc::new(Link { client: Client::new(address), outage: Mutex::default() })
        };
        self.links.lock().entry(self.address(resource)).or_insert_with_key(open).clone()
    }

    async fn cluster(&self, resource: &KafkaTopic) -> kube::Result<Option<KafkaCluster>> {
        let namespace = resource.namespace().unwrap_or_default();
        let clusters = Api::<KafkaCluster>::namespaced(self.kubernetes.clone(), &namespace);
        clusters.get_opt(&resource.spec.cluster_ref.name).await
    }

    async fn carry_out(&self, resource: &KafkaTopic, step: &Step) -> Result<(), Error> {
        let (link, name) = (|| self.link(resource), resource.topic_name());
        match step {
            Step::AddFinalizer => self.set_finalizer(resource, true).await?,
            Step::RemoveFinalizer => self.set_finalizer(resource, false).await?,
            Step::Create(topic) => link().client.create_topic(topic).await.map(drop)?,
            Step::Grow { partitions } => link().client.grow_topic(name, *partitions).await?,
            Step::Configure(changes) => link().client.alter_topic_configs(name, changes).await?,
            Step::Delete(id) => match link().client.delete_topic(*id).await {
                Err(error) if error.code() == Some(ResponseError::UnknownTopicId) => {}
                outcome => outcome?,
            },
        }
        Ok(())
    }

    async fn set_finalizer(&self, resource: &KafkaTopic, is_wanted: bool) -> kube::Result<()> {
        let others =
            resource.finalizers().iter().map(String::as_str).filter(|one| *one != FINALIZER);
        let finalizers: Vec<_> = others.chain(is_wanted.then_some(FINALIZER)).collect();
        // The whole list is replaced, so it must be the one that was read.
        let metadata =
            json!({"resourceVersion": resource.resource_version(), "finalizers": finalizers});
        let namespace = resource.namespace().unwrap_or_default();
        let api = Api::<KafkaTopic>::namespaced(self.kubernetes.clone(), &namespace);
        let patch = Patch::Merge(json!({"metadata": metadata}));
        api.patch(&resource.name_any(), &PatchParams::default(), &patch).await.map(drop)
    }
}

impl Reconciler for Topics {
    type Kind = KafkaTopic;
    type Status = KafkaTopicStatus;
    type Step = Step;

    fn progress(status: &mut Self::Status) -> &mut Progress {
        &mut status.progress
    }

    async fn observe_and_plan(
        &self,
        resource: &KafkaTopic,
    ) -> kube::Result<Plan<Step, Self::Status>> {
        let cluster = self.cluster(resource).await?;
        // Until its own pods are ready, the address may be that of somebody else's Service.
        let ready_brokers = cluster.as_ref().and_then(|one| one.status.as_ref()?.ready_brokers);
        let found = if ready_brokers > Some(0) {
            self.link(resource).find(resource.topic_name()).await
        } else {
            self.links.lock().remove(&self.address(resource));
            Err("no broker is ready".into())
        };
        let rivals = self.all.state_filter(|other| topic::are_rivals(resource, other));
        Ok(topic::plan(resource, &Observed { cluster, rivals, found }))
    }

    async fn apply(&self, resource: &KafkaTopic, step: &Step) -> Result<(), Error> {
        // Read first, so that a broker which starts during the call does not make its refusal final.
        let cluster = self.cluster(resource).await?;
        let is_final = |code| topic::is_final(code, cluster.as_ref());
        match self.carry_out(resource, step).await {
            Err(Error::Kafka(error)) if error.code().is_some_and(is_final) => {
                Err(Error::Refused(error))
            }
            outcome => outcome,
        }
    }
}
