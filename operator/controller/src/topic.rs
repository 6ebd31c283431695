//! Watching KafkaTopics, and carrying out their steps over the Kafka protocol.

use std::collections::BTreeMap;
use std::sync::Arc;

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

use crate::reconcile::{self, Error, Reconciler};

struct Topics {
    kubernetes: kube::Client,
    environment: Environment,
    all: Store<KafkaTopic>,
    /// By address. The topics of one cluster share its connections.
    clients: Mutex<BTreeMap<String, Arc<Client>>>,
}

pub async fn run(kubernetes: kube::Client, environment: Environment) {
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
        Topics { kubernetes: kubernetes.clone(), environment, all, clients: Mutex::default() };
    reconcile::run(controller, kubernetes, topics).await;
}

impl Topics {
    fn address(&self, resource: &KafkaTopic) -> String {
        let namespace = resource.namespace().unwrap_or_default();
        self.environment.admin_address(&namespace, &resource.spec.cluster_ref.name)
    }

    fn client(&self, resource: &KafkaTopic) -> Arc<Client> {
        let mut clients = self.clients.lock();
        let client = clients.entry(self.address(resource));
        client.or_insert_with_key(|address| Client::new(address).into()).clone()
    }

    async fn find(&self, resource: &KafkaTopic) -> Result<Option<Found>, klamm_client::Error> {
        let (client, name) = (self.client(resource), resource.topic_name());
        let Some(topic) = client.topic(name).await? else { return Ok(None) };
        Ok(Some(Found { topic, configs: client.topic_configs(name).await? }))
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
        let namespace = resource.namespace().unwrap_or_default();
        let clusters = Api::<KafkaCluster>::namespaced(self.kubernetes.clone(), &namespace);
        let cluster = clusters.get_opt(&resource.spec.cluster_ref.name).await?;
        // Until its own pods are ready, the address may be that of somebody else's Service.
        let ready_brokers = cluster.as_ref().and_then(|one| one.status.as_ref()?.ready_brokers);
        let found = if ready_brokers > Some(0) {
            // One broker that is restarting should not make the topic look unavailable.
            let found = self.find(resource).or_else(|_| self.find(resource));
            found.await.map_err(|error| error.to_string())
        } else {
            self.clients.lock().remove(&self.address(resource));
            Err("no broker is ready".into())
        };
        let rivals = self.all.state_filter(|other| topic::are_rivals(resource, other));
        Ok(topic::plan(resource, &Observed { cluster, rivals, found }))
    }

    async fn apply(&self, resource: &KafkaTopic, step: &Step) -> Result<(), Error> {
        let (client, name) = (|| self.client(resource), resource.topic_name());
        match step {
            Step::AddFinalizer => self.set_finalizer(resource, true).await?,
            Step::RemoveFinalizer => self.set_finalizer(resource, false).await?,
            Step::Create(topic) => client().create_topic(topic).await.map(drop)?,
            Step::Grow { partitions } => client().grow_topic(name, *partitions).await?,
            Step::Configure(changes) => client().alter_topic_configs(name, changes).await?,
            Step::Delete(id) => match client().delete_topic(*id).await {
                Err(error) if error.code() == Some(ResponseError::UnknownTopicId) => {}
                outcome => outcome?,
            },
        }
        Ok(())
    }
}
