//! Thousands of KafkaTopics: the time until they are Ready, and what they cost the operator.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::json;

use super::bench::Figure;
use super::kafka::{ORDERS, apply_examples, topic_manifest};
use super::namespace::{Namespace, holding};
use super::operator::{await_leader, metrics};
use super::platform::{self, OPERATOR_NAMESPACE};
use crate::process::Run;
use crate::wait;

const READY: &str = r#"klamm_operator_resources{kind="KafkaTopic",state="Ready"}"#;
const PEAK_BYTES: &str = "klamm_operator_peak_memory_bytes";
const MIB: f64 = (1 << 20) as f64;
const DEADLINE: Duration = Duration::from_secs(1200);
/// Two looks at every topic.
const REST: Duration = Duration::from_secs(60);

pub fn measure(namespace: &Namespace) -> Result<Vec<Figure>> {
    apply_examples(namespace)?;
    namespace.kubectl("delete").arg(ORDERS).text()?;
    let mut figures = arrival(namespace, "1,000", 1000, 15.0, 64.0)?;
    let collection = format!("/apis/klamm.dev/v1alpha1/namespaces/{}/kafkatopics", namespace.name);
    namespace.kubectl("delete --raw").arg(collection).text()?;
    figures.extend(arrival(namespace, "10,000", 10_000, 150.0, 150.0)?);
    figures.extend(rest()?);
    Ok(figures)
}

/// Each topic has one partition, three replicas and one setting. The time includes kubectl's.
fn arrival(
    namespace: &Namespace,
    label: &str,
    count: usize,
    seconds: f64,
    mib: f64,
) -> Result<Vec<Figure>> {
    let leader = await_leader()?;
    await_ready_count(&leader, 0)?;
    let spec = json!({"partitions": 1, "replicas": 3, "config": {"retention.ms": 86_400_000}});
    let topics =
        (0..count).map(|index| topic_manifest(&format!("of-{count}-{index}"), spec.clone()));
    let list = json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(topics)});

    let start = Instant::now();
    let applied = namespace
        .kubectl("apply --server-side --filename -")
        .finish(&list.to_string(), DEADLINE)?;
    ensure!(applied.status.success(), "{}", applied.stderr);
    await_ready_count(&leader, count)?;
    let elapsed = start.elapsed().as_secs_f64();

    // The operator's own count is cheap to poll, and Kubernetes has to agree with it.
    let topics = namespace.list("kafkatopics")?;
    let ready = topics.values().filter(|it| holding(&it["status"], "Ready").is_some()).count();
    ensure!(ready == count, "{ready} of {count} are Ready");
    Ok(vec![
        figure(&format!("{label} KafkaTopics are Ready, from the apply"), elapsed, seconds, "s"),
        figure(
            &format!("Its peak memory with {label}"),
            metrics(&leader)?[PEAK_BYTES] / MIB,
            mib,
            "MiB",
        ),
    ])
}

/// A new process, which has to list all 10,000 and must find nothing to write.
fn rest() -> Result<Vec<Figure>> {
    platform::kubectl(OPERATOR_NAMESPACE, "delete pods --all").text()?;
    let leader = await_leader()?;
    await_ready_count(&leader, 10_000)?;
    let before = metrics(&leader)?["process_cpu_seconds_total"];
    sleep(REST);
    let after = metrics(&leader)?;
    let share = (after["process_cpu_seconds_total"] - before) / REST.as_secs_f64();
    Ok(vec![
        figure(
            "Its peak memory after a restart with 10,000",
            after[PEAK_BYTES] / MIB,
            150.0,
            "MiB",
        ),
        figure(
            "What it writes in the minute after",
            after["klamm_operator_writes_total"],
            0.0,
            "writes",
        ),
        figure("Its CPU in that minute", share * 100.0, 5.0, "% of a core"),
    ])
}

fn await_ready_count(leader: &str, count: usize) -> Result<()> {
    wait::until(&format!("{count} topics are Ready"), DEADLINE, || {
        let ready = metrics(leader)?.get(READY).copied().unwrap_or(0.0);
        ensure!(ready == count as f64, "{ready} are");
        Ok(())
    })
}

fn figure(what: &str, measured: f64, limit: f64, unit: &'static str) -> Figure {
    Figure { what: what.into(), measured, limit, unit }
}
