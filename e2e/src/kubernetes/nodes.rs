//! Trouble from below: Kubernetes' nodes are drained, and its DNS fails.

use std::thread;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use serde_json::json;

use super::kafka::{CLUSTER, found};
use super::namespace::{Namespace, hold_for, text};
use super::platform::{self, need_local, with_fault};
use super::pods::is_ready;
use crate::process::Run;
use crate::wait::{self, PATIENCE};

/// Drains all the brokers' nodes at once, and gives each back when its drain ends.
fn drain_every_node(namespace: &Namespace) -> Result<()> {
    let drain = |node: String| {
        // Only these brokers: the client and the operator would have nowhere to go.
        let drain = format!("drain {node} --pod-selector drained={} --timeout 4m", namespace.name);
        let drained = namespace.kubectl(&drain).text();
        namespace.kubectl("uncordon").arg(&node).text().and(drained).map(drop)
    };
    let nodes = namespace.pods()?.into_values().map(|pod| text(&pod["spec"]["nodeName"]));
    thread::scope(|scope| {
        let drains: Vec<_> = nodes.map(|node| scope.spawn(move || drain(node))).collect();
        drains.into_iter().try_for_each(|it| it.join().map_err(|_| anyhow!("a drain panicked"))?)
    })?;
    wait::until("the pods are back", PATIENCE, || {
        ensure!(namespace.ready_nodes()?.len() == 3, "one is missing");
        Ok(())
    })
}

pub fn drains_take_one_broker_at_a_time(namespace: &Namespace) -> Result<()> {
    platform::need_own_nodes()?;
    let template = json!({"labels": {"drained": namespace.name}});
    let orders = found(namespace, json!({"brokers": {"podTemplate": template}}))?;
    orders.safely(|| {
        // So that a pod runs for a while before it is in sync.
        orders.throttle_catch_up(20_000)?;
        let during_a_roll = namespace.one_at_a_time(|disruptions| {
            namespace.request("restart", "now")?;
            disruptions.await_first()?;
            drain_every_node(namespace)?;
            namespace.await_ready(CLUSTER).map(drop)
        })?;
        ensure!(during_a_roll.len() >= 3, "only {during_a_roll:?} were restarted");
        platform::with_operator_stopped(|| namespace.rolled_once(|_| drain_every_node(namespace)))?;
        namespace.await_ready(CLUSTER).map(drop)
    })
}

pub fn pods_that_start_without_dns_wait_and_recover(namespace: &Namespace) -> Result<()> {
    need_local("make DNS fail")?;
    let orders = found(namespace, json!({}))?;
    orders.under_load(|| {
        let started = with_fault(["break-dns", "mend-dns"], &[&namespace.name], || {
            namespace.kubectl("delete pods --selector klamm.dev/cluster").text()?;
            let started = wait::until("the pods are created again", PATIENCE, || {
                let nodes = namespace.nodes()?;
                ensure!(nodes.len() == 3, "there are only {nodes:?}");
                Ok(nodes)
            })?;
            hold_for("the pods wait", Duration::from_secs(60), || {
                ensure!(!namespace.pods()?.values().any(is_ready), "a pod is Ready without DNS");
                Ok(())
            })?;
            Ok(started)
        })?;
        namespace.await_ready(CLUSTER)?;
        let recovered = namespace.ready_nodes()?;
        let is_calm = recovered == started && recovered.values().all(|pod| pod.restarts == 0);
        ensure!(is_calm, "the pods went from {started:?} to {recovered:?}");
        Ok(())
    })?;
    Ok(())
}
