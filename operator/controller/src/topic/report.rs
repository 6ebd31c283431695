//! Writing what a pass found: the finalizer, the status and the events.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use klamm_api::KafkaTopic;
use klamm_plan::State;
use klamm_plan::topic::{Event, FINALIZER, TopicPlan};
use kube::api::{Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::json;
use tokio::time::timeout;

use super::worker::Pass;
use crate::Operator;
use crate::reconcile::{FIELD_MANAGER, could_not, unless_gone};

/// A write that hangs would hold up all of its cluster's topics.
const DEADLINE: Duration = Duration::from_secs(30);

/// Returns whether all is written.
pub async fn report(operator: &Operator, pass: Pass) -> bool {
    let Pass { resource, plan, events, has_acted, .. } = pass;
    let outcome = timeout(DEADLINE, write(operator, &resource, plan)).await.map(unless_gone);
    // What only the status records has not happened unless that was written.
    let has_happened = has_acted || matches!(outcome, Ok(Ok(())));
    for Event { is_warning, reason, note } in events.iter().filter(|_| has_happened) {
        if *is_warning {
            operator.events.warning(&*resource, reason, note);
        } else {
            operator.events.normal(&*resource, reason, note);
        }
    }
    let cause = match outcome {
        Ok(Ok(())) => return true,
        // The resource has changed, and the watch is about to say how.
        Ok(Err(kube::Error::Api(refusal))) if refusal.is_conflict() => return false,
        Ok(Err(error)) => error.to_string(),
        Err(elapsed) => elapsed.to_string(),
    };
    tracing::warn!(topic = resource.full_name(), "cannot write the resource: {cause}");
    false
}

async fn write(operator: &Operator, resource: &KafkaTopic, plan: TopicPlan) -> kube::Result<()> {
    let TopicPlan { wants_finalizer, mut status, mut verdict, .. } = plan;
    let api =
        || Api::<KafkaTopic>::namespaced(operator.kubernetes.clone(), resource.own_namespace());
    let options = PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..Default::default() };
    let is_deleted = resource.metadata.deletion_timestamp.is_some();

    // First, so that Ready means that the deletion policy is in force.
    let mut outcome = Ok(());
    if wants_finalizer != resource.finalizers().iter().any(|one| one == FINALIZER) {
        let others =
            resource.finalizers().iter().map(String::as_str).filter(|one| *one != FINALIZER);
        let finalizers = Vec::from_iter(others.chain(wants_finalizer.then_some(FINALIZER)));
        // The whole list is replaced, so it must be the one that was read.
        let metadata =
            json!({"resourceVersion": resource.resource_version(), "finalizers": finalizers});
        let patch = Patch::Merge(json!({"metadata": metadata}));
        operator.leadership.confirm().await;
        match api().patch(&resource.name_any(), &options, &patch).await {
            Ok(written) => operator.topics.catalog.lock().written(written),
            Err(kube::Error::Api(refusal)) if refusal.is_conflict() => {
                return Err(kube::Error::Api(refusal));
            }
            Err(error) => {
                verdict = could_not("change the finalizer", &error, false);
                outcome = Err(error);
            }
        }
    }

    let previous = resource.status.clone().unwrap_or_default();
    let generation = resource.metadata.generation.unwrap_or_default();
    status.progress = verdict.progress(generation, &previous.progress, Timestamp::now());
    if status != previous && (wants_finalizer || !is_deleted) {
        // This costs Kubernetes less than a server-side apply.
        let operations = json!([
            {"op": "test", "path": "/metadata/uid", "value": resource.uid()},
            {"op": "add", "path": "/status", "value": status},
        ]);
        let patch =
            Patch::<()>::Json(serde_json::from_value(operations).map_err(kube::Error::SerdeError)?);
        operator.leadership.confirm().await;
        let written = api().patch_status(&resource.name_any(), &options, &patch).await?;
        operator.topics.catalog.lock().written(written);
        if verdict.state == State::Stalled && verdict.is_news(&previous.progress) {
            tracing::warn!(topic = resource.full_name(), "{}", verdict.message);
            operator.events.warning(resource, verdict.reason, &verdict.message);
        }
    }
    outcome
}
