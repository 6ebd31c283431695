//! Kafka Connect in distributed mode: two workers, an exactly-once source and a sink.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::jvm::{self, Program, Running};
use super::{exact_counts, read_committed};
use crate::clients::Target;
use crate::cluster::{Cluster, Site, free_address};
use crate::process::Run;

const WORKER: &str = "org.apache.kafka.connect.cli.ConnectDistributed";
const TASKS: usize = 2;

/// The survivor finds the connectors' settings and the source's offsets in Connect's own topics.
pub fn outlives_a_worker(site: &Site) -> Result<()> {
    let program = Program::build(site, "connect")?;
    let mut cluster = Cluster::start(site, 3)?;
    let counts = cluster.create_topic("counts", 3, &[])?;
    let start = |label: &str| {
        let url = format!("http://{}", free_address()?);
        let shared = fs::read_to_string(jvm::sources("connect").join("worker.properties"))?;
        let file = site.directory.join(format!("{label}.properties"));
        fs::write(
            &file,
            format!("{shared}bootstrap.servers={}\nlisteners={url}\n", counts.brokers),
        )?;
        anyhow::Ok((program.start(label, WORKER, &[&file.to_string_lossy()])?, url))
    };
    let (mut victim, victim_url) = start("victim")?;
    let (mut survivor, survivor_url) = start("survivor")?;
    survivor.wait_until("it is ready", |_| curl(&survivor_url, "health").text())?;
    let connectors = [
        ("source", json!({"connector.class": "CountingSource", "tasks.max": TASKS})),
        (
            "sink",
            json!({"connector.class": "PrintingSink", "tasks.max": TASKS, "topics": "counts"}),
        ),
    ];
    victim.wait_until("it is ready", |_| curl(&victim_url, "health").text())?;
    for (name, settings) in &connectors {
        // A worker refuses while the group rebalances.
        victim.wait_until("the connector is created", |_| {
            let mut put = curl(&victim_url, &format!("connectors/{name}/config"));
            put.args(["-XPUT", "-HContent-Type: application/json", "-d", &settings.to_string()]);
            put.text()
        })?;
    }
    await_workers(&mut survivor, &survivor_url, &[&victim_url, &survivor_url])?;
    await_progress(&mut survivor, &counts)?;

    victim.process.signal(rustix::process::Signal::KILL)?;
    await_workers(&mut survivor, &survivor_url, &[&survivor_url])?;
    let written = await_progress(&mut survivor, &counts)?;
    survivor.wait_until("the sink has received every value", |survivor| {
        let received = [victim.printed("received ")?, survivor.printed("received ")?].concat();
        let received = BTreeSet::from_iter(received);
        let missing: Vec<_> = written.iter().filter(|value| !received.contains(*value)).collect();
        ensure!(missing.is_empty(), "it lacks {missing:?}");
        Ok(())
    })?;
    drop(survivor);
    cluster.stop()
}

fn curl(worker: &str, path: &str) -> Command {
    let mut curl = Command::new("curl");
    curl.args(["--silent", "--show-error", "--fail-with-body", "--noproxy", "*"]);
    curl.arg(format!("{worker}/{path}"));
    curl
}

/// Waits until each connector's tasks are all running, spread over exactly these workers.
fn await_workers(worker: &mut Running, url: &str, wanted: &[&str]) -> Result<()> {
    let wanted: BTreeSet<_> = wanted.iter().map(|url| url.strip_prefix("http://")).collect();
    worker.wait_until(&format!("the tasks run on {wanted:?}"), |_| {
        for name in ["source", "sink"] {
            let status = curl(url, &format!("connectors/{name}/status")).text()?;
            let status: Value = serde_json::from_str(&status)?;
            let tasks = (0..TASKS).map(|index| &status["tasks"][index]);
            let workers: BTreeSet<_> =
                tasks.clone().map(|task| task["worker_id"].as_str()).collect();
            let is_running = tasks.into_iter().all(|task| task["state"] == "RUNNING");
            ensure!(is_running && workers == wanted, "the status is {status}");
        }
        Ok(())
    })
}

/// Waits until each source task has committed more, with no gap and no repeat, and gives it all.
fn await_progress(worker: &mut Running, counts: &Target) -> Result<Vec<String>> {
    let before: BTreeMap<_, _> = exact_counts(&read_committed(counts)?)?;
    worker.wait_until("every source task has counted on", |_| {
        let values = read_committed(counts)?;
        let now = match exact_counts(&values) {
            Ok(now) => now,
            Err(flaw) => return Ok(Err(flaw)),
        };
        let moved = now.iter().filter(|&(task, count)| *count > before.get(task).unwrap_or(&0) + 5);
        ensure!(moved.count() == TASKS, "the counts went from {before:?} to {now:?}");
        Ok(Ok(values))
    })?
}
