//! Brokers and voters come and go, and the data follows.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::kafka::{CLUSTER, ORDERS, create_topic, found, pool};
use super::namespace::{Namespace, hold, text};
use super::platform;
use super::pods::{broker_pod, is_ready};
use crate::process::Run;

fn scale(namespace: &Namespace, replicas: i32) -> Result<()> {
    namespace.kubectl(&format!("scale {CLUSTER} --replicas {replicas}")).text().map(drop)
}

fn await_brokers(namespace: &Namespace, count: usize) -> Result<Value> {
    let status = namespace.await_ready(CLUSTER)?;
    ensure!(
        status["brokers"] == count && status["readyBrokers"] == count,
        "the status is {status}"
    );
    Ok(status)
}

pub fn brokers_join_leave_and_return_to_their_old_claims(namespace: &Namespace) -> Result<()> {
    let orders = found(namespace, json!({}))?;
    let spec = json!({"partitions": 10, "replicas": 2, "deletionPolicy": "Delete"});
    let stale = create_topic(namespace, "stale", spec.clone())?;
    stale.fill(1 << 20)?;
    orders.safely(|| {
        namespace.without_restarts(|| {
            let before = orders.await_survey(|survey| survey.ensure_even())?;
            scale(namespace, 5)?;
            await_brokers(namespace, 5)?;
            let after = orders.await_survey(|survey| survey.ensure_even())?;
            after.ensure_brokers(0..5)?;
            let receivers = after.receivers_since(&before);
            ensure!(receivers.contains(&3) && receivers.contains(&4), "{receivers:?} got replicas");
            // The broker that is left alone on its rack has to make up for no other.
            let is_alone =
                |id: &&i32| after.racks.values().filter(|it| **it == after.racks[id]).count() == 1;
            ensure!(
                receivers.iter().filter(|id| !is_alone(id)).all(|&id| id >= 3),
                "{receivers:?} got replicas"
            );
            ensure_racks_are_zones(namespace, &after.racks)?;
            orders.await_no_throttle()?;

            let claims = namespace.list("pvc")?;
            scale(namespace, 3)?;
            await_brokers(namespace, 3)?;
            orders.await_survey(|survey| survey.ensure_brokers(0..3))?;
            namespace.kubectl("delete kafkatopic/stale").text()?;
            create_topic(namespace, "stale", spec)?;

            scale(namespace, 5)?;
            await_brokers(namespace, 5)?;
            for (name, claim) in namespace.list("pvc")? {
                ensure!(
                    claim["metadata"]["uid"] == claims[&name]["metadata"]["uid"],
                    "{name} is new"
                );
            }
            orders.await_survey(|survey| survey.ensure_even())?.ensure_brokers(0..5)
        })
    })?;
    ensure!(stale.records()?.is_empty(), "a deleted topic's records came back");
    Ok(())
}

fn ensure_racks_are_zones(
    namespace: &Namespace,
    racks: &BTreeMap<i32, Option<String>>,
) -> Result<()> {
    let (pods, nodes) = (namespace.pods()?, namespace.list("nodes")?);
    for (&id, rack) in racks {
        let node = &nodes[&format!("Node/{}", text(&pods[&broker_pod(id)]["spec"]["nodeName"]))];
        let zone = node["metadata"]["labels"]["topology.kubernetes.io/zone"].as_str();
        ensure!(rack.as_deref() == zone, "broker {id} is in {zone:?}, but its rack is {rack:?}");
    }
    Ok(())
}

pub fn a_slow_drain_is_cancelled_and_then_outlives_kills(namespace: &Namespace) -> Result<()> {
    platform::need_own_nodes()?;
    let orders = found(namespace, json!({"brokers": {"replicas": 5}, "rackLabel": ""}))?;
    let lonely = create_topic(namespace, "lonely", json!({"partitions": 5, "replicas": 1}))?;
    // A group brings the internal topic into being.
    lonely.round_trip()?;
    lonely.fill(10 << 20)?;
    let records = lonely.records()?;
    let resize = |replicas: i32, throttle: &str| {
        let spec = json!({"brokers": {"replicas": replicas}, "rebalance": {"throttle": throttle}});
        namespace.edit(CLUSTER, spec)
    };
    let start_draining = || {
        resize(3, "1Ki")?;
        namespace.await_reason(CLUSTER, "Draining")?;
        orders.await_survey(|survey| {
            ensure!(
                survey.partitions().any(|it| it.isr.len() < it.replicas.len()),
                "nothing moves"
            );
            Ok(())
        })
    };
    let holders_of_new = |name| {
        create_topic(namespace, name, json!({"partitions": 5, "replicas": 3}))?;
        let survey =
            orders.await_survey(|it| it.topics.get(name).map(drop).context("it is unknown"));
        survey.map(|survey| survey.holders(name))
    };

    orders.safely(|| {
        namespace.without_restarts(|| {
            start_draining()?;
            let holders = holders_of_new("during")?;
            ensure!(holders == (0..3).collect(), "a new topic went to {holders:?}");
            resize(5, "50Mi")?;
            await_brokers(namespace, 5)?;
            orders.await_survey(|survey| survey.ensure_settled())?;
            orders.await_no_throttle()?;
            let holders = holders_of_new("afterwards")?;
            ensure!(holders == (0..5).collect(), "a new topic went only to {holders:?}");
            Ok(())
        })?;

        let survey = start_draining()?;
        let leaver = survey.holders("lonely").into_iter().max().filter(|&id| id >= 3);
        let leaver = broker_pod(leaver.context("no leaver holds the lonely topic")?);
        platform::kill_operator()?;
        namespace.kill(&[&leaver])?;
        platform::kill_operator()?;
        hold("the leaver stays", || {
            ensure!(namespace.pods()?.get(&leaver).is_some_and(is_ready), "{leaver} has gone");
            Ok(())
        })?;
        let progress = namespace.get(CLUSTER)?["status"]["rebalance"].take();
        ensure!(progress["bytesLeft"].as_i64() > Some(0), "the progress is {progress}");

        resize(3, "50Mi")?;
        await_brokers(namespace, 3)?;
        ensure!(namespace.ready_nodes()?.len() == 3, "the leavers' pods are still there");
        let survey = orders.await_survey(|survey| survey.ensure_brokers(0..3))?;
        ensure!(survey.topics.contains_key("__consumer_offsets"), "no internal topic was drained");
        orders.await_no_throttle()
    })?;
    ensure!(lonely.records()? == records, "the topic with one replica has changed");
    Ok(())
}

pub fn one_broker_grows_to_three_voters_on_approval(namespace: &Namespace) -> Result<()> {
    let spec = json!({"brokers": {"replicas": 1}, "rebalance": {"mode": "Manual"}});
    let orders = found(namespace, spec)?;
    orders.safely(|| {
        scale(namespace, 3)?;
        let status = namespace.await_reason(CLUSTER, "AwaitingApproval")?;
        hold("nothing moves unasked", || {
            let holders = orders.survey()?.holders("orders");
            ensure!(holders == [0].into(), "the topic is on {holders:?}");
            Ok(())
        })?;
        ensure!(status["rebalance"]["moves"] == 4, "the status is {status}");
        let plan = namespace.get("configmap/demo-plan")?["data"].to_string();
        ensure!(plan.contains("orders"), "the published plan is {plan}");

        namespace.request("approve-plan", &text(&status["rebalance"]["plan"]))?;
        let status = namespace.await_reason(CLUSTER, "Reconciled")?;
        ensure!(status["voters"] == json!([0, 1, 2]), "the status is {status}");
        let survey = orders.await_survey(|survey| survey.ensure_even())?;
        ensure!(survey.voters == (0..3).collect(), "the voters are {:?}", survey.voters);

        namespace.edit(ORDERS, json!({"replicas": 3}))?;
        namespace.await_ready(ORDERS).map(drop)
    })?;
    // The founder is no longer needed.
    let afterwards =
        create_topic(namespace, "afterwards", json!({"partitions": 3, "replicas": 3}))?;
    afterwards.safely(|| namespace.kill(&["demo-broker-0"]))
}

pub fn a_rebalance_runs_on_request_and_not_before(namespace: &Namespace) -> Result<()> {
    let orders = found(namespace, json!({"rackLabel": ""}))?;
    let crowded = json!({"partitions": 3, "assignments": [[0], [0], [0]]});
    create_topic(namespace, "crowded", crowded)?.fill(1 << 20)?;
    namespace.kubectl("delete kafkatopic/crowded").text()?;
    let holders = || orders.survey().map(|survey| survey.holders("crowded"));
    orders.safely(|| {
        hold("nothing moves unasked", || {
            ensure!(holders()? == [0].into(), "the topic was moved");
            Ok(())
        })?;
        namespace.request("rebalance", "now")?;
        namespace.await_taken_up("rebalance", "now")?;
        orders.await_survey(|survey| survey.ensure_even()).map(drop)
    })
}

pub fn the_voters_leave_a_pool_before_it_is_emptied(namespace: &Namespace) -> Result<()> {
    let orders = found(namespace, json!({}))?;
    let mut fresh = pool(3);
    (fresh["name"], fresh["firstNodeId"]) = (json!("fresh"), json!(100));
    orders.safely(|| {
        namespace.edit(CLUSTER, json!({"brokers": {"replicas": 0}, "pools": [fresh]}))?;
        // Ordinals leave from the top.
        namespace.await_that("pod/demo-broker-2", "is deleted", |pod| {
            !pod["metadata"]["deletionTimestamp"].is_null()
        })?;
        let survey = orders.survey()?;
        ensure!(!survey.voters.contains(&2), "a voter's pod was deleted: {:?}", survey.voters);

        let status = await_brokers(namespace, 3)?;
        ensure!(status["voters"] == json!([100, 101, 102]), "the status is {status}");
        let survey = orders.await_survey(|survey| survey.ensure_brokers(100..103))?;
        ensure!(survey.voters == (100..103).collect(), "the voters are {:?}", survey.voters);
        let pods: BTreeSet<_> = namespace.ready_nodes()?.into_keys().collect();
        ensure!(pods.iter().all(|name| name.starts_with("demo-fresh-")), "the pods are {pods:?}");
        // It has to find the quorum without any of the founders.
        namespace.kill(&["demo-fresh-0"])
    })
}

pub fn dedicated_controllers_hold_the_quorum_and_hand_it_over(namespace: &Namespace) -> Result<()> {
    let orders = found(namespace, json!({"controllers": pool(3)}))?;
    let status = namespace.await_ready(CLUSTER)?;
    ensure!(status["voters"] == json!([1000, 1001, 1002]), "the status is {status}");
    let budgets = namespace.list("poddisruptionbudgets")?;
    ensure!(budgets.len() == 1, "the budgets are {:?}", budgets.keys());

    orders.safely(|| {
        let active = orders.survey()?.controller;
        namespace.kill(&[&format!("demo-controller-{}", active - 1000)])?;
        create_topic(namespace, "afterwards", json!({}))?;

        namespace.edit(CLUSTER, json!({"controllers": null}))?;
        let status = namespace.await_ready(CLUSTER)?;
        ensure!(status["voters"] == json!([0, 1, 2]), "the status is {status}");
        ensure!(namespace.ready_nodes()?.len() == 3, "the controllers' pods are still there");
        create_topic(namespace, "at-last", json!({})).map(drop)
    })
}
