//! Kubernetes events. They are sent in the background, so that no pass waits for one or fails by one.

use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Resource, ResourceExt};
use tokio::sync::mpsc;

/// A flood loses its newest events. The status says the same, and is never dropped.
const MOST_WAITING: usize = 1000;
/// Kubernetes refuses a longer one.
const LONGEST_NOTE_BYTES: usize = 1024;

#[derive(Clone)]
pub struct Events {
    queue: mpsc::Sender<Event>,
    instance: String,
}

impl Events {
    pub fn start(kubernetes: kube::Client, instance: String) -> Self {
        let (queue, mut waiting) = mpsc::channel::<Event>(MOST_WAITING);
        tokio::spawn(async move {
            while let Some(event) = waiting.recv().await {
                let namespace = event.namespace().unwrap_or_default();
                let api = Api::<Event>::namespaced(kubernetes.clone(), &namespace);
                // A namespace that is being deleted takes none.
                if let Err(error) = api.create(&PostParams::default(), &event).await {
                    tracing::debug!(%error, "an event was not recorded");
                }
            }
        });
        Self { queue, instance }
    }

    pub fn normal(&self, about: &impl Resource<DynamicType = ()>, reason: &str, note: &str) {
        self.publish("Normal", about, reason, note);
    }

    pub fn warning(&self, about: &impl Resource<DynamicType = ()>, reason: &str, note: &str) {
        self.publish("Warning", about, reason, note);
    }

    // kube's Recorder would fold events of one reason into the first, and lose their notes.
    fn publish(
        &self,
        type_: &str,
        about: &impl Resource<DynamicType = ()>,
        reason: &str,
        note: &str,
    ) {
        let event = Event {
            metadata: ObjectMeta {
                generate_name: Some("klamm-".into()),
                namespace: about.namespace(),
                ..Default::default()
            },
            regarding: Some(about.object_ref(&())),
            type_: Some(type_.into()),
            reason: Some(reason.into()),
            note: Some(note[..note.floor_char_boundary(LONGEST_NOTE_BYTES)].into()),
            action: Some("Reconcile".into()),
            event_time: Some(MicroTime(Timestamp::now())),
            reporting_controller: Some("klamm.dev/operator".into()),
            reporting_instance: Some(self.instance.clone()),
            ..Default::default()
        };
        if self.queue.try_send(event).is_err() {
            tracing::debug!(reason, "too many events are waiting, so this one is dropped");
        }
    }
}
