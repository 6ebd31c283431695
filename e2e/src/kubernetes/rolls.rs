//! Changes that restart pods: one at a time, only when it is safe, and only when they must.

use std::time::SystemTime;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::kafka::{BROKER_CONFIG, CLUSTER, create_topic, found};
use super::namespace::{CONVERGENCE, Namespace, hold, holding, mentions, text};
use super::platform;
use super::pods::{Disruptions, broker_pod, is_ready};
use crate::wait;

/// For a change that leaves the cluster's own spec alone, so that it still reads Ready at first.
pub fn await_roll(namespace: &Namespace, disruptions: &mut Disruptions) -> Result<()> {
    wait::until("every pod has been deleted", CONVERGENCE, || {
        let order = disruptions.so_far()?;
        ensure!(order.len() >= 3, "only {order:?} were");
        Ok(())
    })?;
    namespace.await_reason(CLUSTER, "Reconciled").map(drop)
}

fn hold_still(what: &str, disruptions: &mut Disruptions, deleted: usize) -> Result<()> {
    hold(what, || {
        let order = disruptions.so_far()?;
        ensure!(order.len() == deleted, "{order:?} were deleted");
        Ok(())
    })
}

pub fn a_dynamic_setting_restarts_nothing_and_a_static_one_rolls(
    namespace: &Namespace,
) -> Result<()> {
    let orders = found(namespace, json!({}))?;
    orders.safely(|| {
        namespace.without_restarts(|| {
            namespace
                .edit(BROKER_CONFIG, json!({"properties": {"message.max.bytes": 2_000_000}}))?;
            orders.await_description("the topic inherits the setting", |topic| {
                topic.has_config("max.message.bytes", "2000000")
            })?;
            namespace.await_ready(CLUSTER)
        })?;
        namespace.rolled_once(|disruptions| {
            namespace.edit(BROKER_CONFIG, json!({"properties": {"num.partitions": 7}}))?;
            await_roll(namespace, disruptions)
        })?;
        let unsized_topic = create_topic(namespace, "unsized", json!({}))?;
        let what = "a new topic gets the new default";
        unsized_topic.await_description(what, |topic| topic.partitions.len() == 7).map(drop)
    })
}

pub fn a_pod_template_waits_for_its_window(namespace: &Namespace) -> Result<()> {
    let hour = SystemTime::UNIX_EPOCH.elapsed()?.as_secs() / 3600;
    let window = |start: u64, end: u64| {
        let time = |hours| format!("{:02}:00", (hour + hours) % 24);
        json!({"roll": {"windows": [{"start": time(start), "end": time(end)}]}})
    };
    let orders = found(namespace, window(3, 4))?;
    let toleration = json!({"key": "dedicated", "operator": "Exists"});
    let template = json!({"labels": {"team": "payments"}, "tolerations": [toleration]});
    orders.safely(|| {
        namespace.rolled_once(|disruptions| {
            namespace.edit(CLUSTER, json!({"brokers": {"podTemplate": template}}))?;
            namespace.await_reason(CLUSTER, "OutsideWindow")?;
            hold_still("the roll waits for its window", disruptions, 0)?;
            namespace.edit(CLUSTER, window(0, 2))?;
            namespace.await_ready(CLUSTER).map(drop)
        })?;
        Ok(())
    })?;
    for (name, pod) in namespace.pods()? {
        let tolerates =
            pod["spec"]["tolerations"].as_array().is_some_and(|it| it.contains(&toleration));
        ensure!(tolerates && pod["metadata"]["labels"]["team"] == "payments", "{name} is {pod}");
    }
    let labelled = namespace.list("pvc,services --selector team")?;
    ensure!(labelled.is_empty(), "the pods' label reached {:?}", labelled.keys());
    Ok(())
}

pub fn a_bad_change_stops_one_pod_and_its_revert_heals_it(namespace: &Namespace) -> Result<()> {
    let orders = found(namespace, json!({"brokers": {"replicas": 4}}))?;
    let image = |image: Value| json!({"image": image});
    let resources = |resources: Value| json!({"brokers": {"resources": resources}});
    let patience =
        |ms: Value| json!({"properties": {"initial.broker.registration.timeout.ms": ms}});
    let mistakes = [
        (CLUSTER, image(json!("localhost/klamm-broker:missing")), image(json!(null)), "image"),
        (CLUSTER, resources(json!({"requests": {"cpu": 5000}})), resources(json!(null)), "cpu"),
        // Valid, but the broker that does not vote gives up before anyone can answer it.
        (BROKER_CONFIG, patience(json!(1)), patience(json!(null)), "crashing"),
    ];
    orders.safely(|| {
        for (object, mistake, revert, word) in mistakes {
            let order = namespace.one_at_a_time(|disruptions| {
                namespace.edit(object, mistake)?;
                let victim = disruptions.await_first()?;
                namespace.await_blocker(CLUSTER, &[&victim, word])?;
                namespace.edit(object, revert)?;
                namespace.await_ready(CLUSTER).map(drop)
            })?;
            ensure!(order.iter().all(|pod| *pod == order[0]), "a bad {word} reached {order:?}");
            orders.await_in_sync()?;
        }
        Ok(())
    })
}

pub fn another_image_is_reverted_halfway_and_at_the_end(namespace: &Namespace) -> Result<()> {
    let orders = found(namespace, json!({}))?;
    let old = text(&namespace.await_ready(CLUSTER)?["image"]);
    let new = platform::next_image("klamm-broker")?;
    let running_new = || -> Result<usize> {
        let pods = namespace.pods()?.into_values();
        Ok(pods.filter(|pod| pod["spec"]["containers"][0]["image"] == new).count())
    };
    let roll_to = |image: &str| {
        namespace.edit(CLUSTER, json!({"image": image, "paused": false}))?;
        namespace.await_reason(CLUSTER, "Reconciled").map(drop)
    };
    let mixed = create_topic(namespace, "mixed", json!({"partitions": 3, "replicas": 3}))?;
    orders.safely(|| {
        let order = namespace.one_at_a_time(|disruptions| {
            namespace.edit(CLUSTER, json!({"image": new}))?;
            let first = disruptions.await_first()?;
            namespace.edit(CLUSTER, json!({"paused": true}))?;
            namespace.await_reason(CLUSTER, "Paused")?;
            namespace.await_that(&format!("pod/{first}"), "is Ready on the new image", |pod| {
                is_ready(pod) && pod["spec"]["containers"][0]["image"] == new
            })?;
            mixed.round_trip()?;
            hold_still("a paused roll stands still", disruptions, 1)?;
            roll_to(&old)
        })?;
        ensure!(order.len() == 2 && running_new()? == 0, "the revert restarted {order:?}");

        namespace.rolled_once(|_| roll_to(&new))?;
        ensure!(running_new()? == 3, "not every pod runs {new}");
        namespace.rolled_once(|_| roll_to(&old))?;
        ensure!(running_new()? == 0, "a pod still runs {new}");
        Ok(())
    })
}

pub fn a_restart_names_fragile_topics_and_waits_if_strict(namespace: &Namespace) -> Result<()> {
    let orders = found(namespace, json!({"roll": {"strict": true}}))?;
    let spec = json!({"partitions": 1, "replicas": 3, "config": {"min.insync.replicas": 3}});
    create_topic(namespace, "brittle", spec)?;
    orders.safely(|| {
        namespace.rolled_once(|disruptions| {
            namespace.request("restart", "now")?;
            namespace.await_stalled(CLUSTER, &["brittle"])?;
            hold_still("a strict roll waits", disruptions, 0)?;
            namespace.edit(CLUSTER, json!({"roll": {"strict": false}}))?;
            let status = namespace.await_ready(CLUSTER)?;
            ensure!(status["fragileTopics"] == json!(["brittle"]), "the status is {status}");
            Ok(())
        })?;
        Ok(())
    })
}

pub fn a_slow_roll_outlives_a_kill_of_the_operator_at_each_step(
    namespace: &Namespace,
) -> Result<()> {
    platform::need_own_nodes()?;
    let orders = found(namespace, json!({}))?;
    orders.safely(|| {
        let active = broker_pod(orders.survey()?.controller);
        orders.throttle_catch_up(1)?;
        let order = namespace.rolled_once(|disruptions| {
            // The operator reports each step in an event.
            let mut steps =
                namespace.watch("events --field-selector involvedObject.kind=KafkaCluster")?;
            let mut seen = 0;
            let mut kill_after_steps_until = |what, is_done: &mut dyn FnMut() -> Result<bool>| {
                wait::until(what, CONVERGENCE, || {
                    if steps.changes()?.len() > seen {
                        platform::kill_operator()?;
                        seen = steps.changes()?.len();
                    }
                    ensure!(is_done()?, "the operator has reported {seen} events");
                    Ok(())
                })
            };
            namespace
                .edit(CLUSTER, json!({"brokers": {"resources": {"requests": {"cpu": "90m"}}}}))?;
            kill_after_steps_until("a pod is deleted", &mut || {
                Ok(!disruptions.so_far()?.is_empty())
            })?;

            let first = disruptions.await_first()?;
            let is_new =
                |pod: &Value| pod["spec"]["containers"][0]["resources"]["requests"]["cpu"] == "90m";
            namespace.await_that(&format!("pod/{first}"), "runs again", |pod| {
                is_new(pod) && pod["status"]["phase"] == "Running"
            })?;
            hold_still("the roll waits for the broker to catch up", disruptions, 1)?;
            let status = namespace.get(CLUSTER)?["status"].take();
            mentions(&holding(&status, "Reconciling").unwrap_or_default(), &[&first])?;

            orders.throttle_catch_up(20_000)?;
            kill_after_steps_until(
                "all are deleted",
                &mut || Ok(disruptions.so_far()?.len() >= 3),
            )?;
            platform::kill_operator()?;
            namespace.await_ready(CLUSTER).map(drop)
        })?;
        ensure!(
            order.last() == Some(&active),
            "{active} was the controller, yet went as {order:?}"
        );
        orders.await_survey(|survey| survey.ensure_settled()).map(drop)
    })
}
