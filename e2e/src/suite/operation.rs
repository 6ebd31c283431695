//! What the person who runs a broker sees: its start, its errors, its probes and its metrics.

use std::fs;
use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;

use anyhow::{Context, Result, bail, ensure};
use klamm_client::Client;
use rustix::process::Signal;

use super::{ensure_mentions, isolation};
use crate::clients::franz::Franz;
use crate::clients::{self, Target};
use crate::cluster::{Cluster, Node, Server, Site, block_on};
use crate::process::Run;
use crate::wait::{self, PATIENCE};

pub fn a_broker_with_no_arguments_serves(site: &Site) -> Result<()> {
    let _ports = isolation::default_ports()?;
    let target = Target { brokers: "127.0.0.1:9092".into(), topic: "greetings".into() };
    let log = site.directory.join("broker.log");
    let mut everything = Vec::new();
    for start in ["first start", "second start"] {
        let mut broker = Server::spawn(site.server.command().current_dir(&site.directory), &log)?;
        wait::until("it answers", PATIENCE, || block_on(Client::new(&target.brokers).metadata()))?;
        everything.push(start.to_owned());
        clients::Client::Librdkafka.produce(&target, &[start.to_owned()], None)?;
        let read = clients::Client::Librdkafka.consume(&target, start, everything.len())?;
        ensure!(read == everything, "after its {start} it serves {read:?}");
        broker.signal(Signal::INT)?;
        let status = broker.wait(PATIENCE)?;
        ensure!(status.success(), "Ctrl-C ended it with {status}");
    }
    ensure!(site.directory.join("klamm-data/greetings-0").is_dir(), "no data in ./klamm-data");
    Ok(())
}

pub fn a_bad_setting_is_refused_with_its_place(site: &Site) -> Result<()> {
    let mistakes: [(&str, &[&str]); 3] = [
        ("log.retention.hours=soon", &["log.retention.hours", "soon"]),
        ("num.partitions=0", &["num.partitions", "1"]),
        ("log.retention.huors=1", &["log.retention.huors", "log.retention.hours"]),
    ];
    for (line, phrases) in mistakes {
        fs::write(site.directory.join("server.properties"), format!("node.id=1\n{line}\n"))?;
        let mut broker = site.server.command();
        let ended =
            broker.current_dir(&site.directory).arg("server.properties").finish("", PATIENCE)?;
        ensure!(ended.status.code().is_some_and(|code| code != 0), "{line}: {}", ended.status);
        ensure_mentions(&ended.stderr, &["server.properties:2"])?;
        ensure_mentions(&ended.stderr, phrases)?;
        ensure!(!site.directory.join("klamm-data").exists(), "{line} left a data directory");
    }
    Ok(())
}

pub fn malformed_requests_are_logged_and_the_cluster_serves_on(site: &Site) -> Result<()> {
    const METADATA: i16 = 3;
    const PRODUCE: i16 = 0;
    let mut cluster = Cluster::start(site, 3)?;
    let orders = cluster.create_topic("orders", 3, &[])?;
    let requests = [
        (b"GET / HTTP/1.1\r\n\r\n".to_vec(), "speaks Kafka's protocol"),
        (vec![0, 0, 0, 1, 0], "header"),
        (frame(9999, 0, &[]), "unknown API key"),
        (frame(METADATA, 0, &[0, 0, 0, 1, 0, 9, b'o']), "Metadata"),
        (frame(METADATA, 0, &i32::MAX.to_be_bytes()), "Metadata"),
        (frame(PRODUCE, 3, &[0xff; 11]), "Produce"),
    ];
    for ((request, cause), node) in requests.iter().zip(cluster.nodes.iter().cycle()) {
        ensure_refused(node, request, cause).with_context(|| format!("sending {request:?}"))?;
    }
    Franz::local()?.round_trip(&orders)?;
    cluster.await_whole("orders")?;
    cluster.stop()
}

/// A request with correlation id 1 and no client id.
fn frame(key: i16, version: i16, body: &[u8]) -> Vec<u8> {
    let rest = [&key.to_be_bytes(), &version.to_be_bytes(), &[0, 0, 0, 1, 0xff, 0xff][..], body];
    let rest = rest.concat();
    [&(rest.len() as u32).to_be_bytes()[..], &rest].concat()
}

/// The protocol has no reply for this. The broker must hang up, and log who sent what.
fn ensure_refused(node: &Node, request: &[u8], cause: &str) -> Result<()> {
    let mut stream = TcpStream::connect(node.client_address)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    let sender = stream.local_addr()?.to_string();
    stream.write_all(request)?;
    match stream.read(&mut [0]).map_err(|error| error.kind()) {
        Ok(0) | Err(ErrorKind::ConnectionReset) => {}
        other => bail!("the connection stayed open: {other:?}"),
    }
    let line = wait::until("the broker logs the sender", PATIENCE, || {
        let line = node.log()?.lines().rfind(|line| line.contains(&sender)).map(str::to_owned);
        line.with_context(|| format!("no line names {sender}"))
    })?;
    ensure_mentions(&line, &[cause])
}

pub fn probes_and_metrics_answer(site: &Site) -> Result<()> {
    let mut cluster = Cluster::start(site, 3)?;
    let orders = cluster.create_topic("orders", 3, &[])?;
    Franz::local()?.round_trip(&orders)?;
    let mut produced = 0.0;
    for node in &cluster.nodes {
        await_status(node, "/readyz", 200)?;
        await_status(node, "/livez", 200)?;
        await_status(node, "/nowhere", 404)?;
        produced += node.metric(PRODUCED_RECORDS)?;
    }
    ensure!(produced >= 1000.0, "{PRODUCED_RECORDS} counts {produced} of 1000 records");

    // A node without its quorum is alive, so Kubernetes must not restart it, but it cannot serve.
    cluster.kill()?;
    cluster.nodes[0].start()?;
    await_status(&cluster.nodes[0], "/livez", 200)?;
    cluster.wait_until("it says what it waits for", |cluster| {
        ensure_mentions(&await_status(&cluster.nodes[0], "/readyz", 503)?, &["quorum"])
    })?;
    cluster.revive()?;
    await_status(&cluster.nodes[0], "/readyz", 200)?;
    cluster.stop()
}

const PRODUCED_RECORDS: &str = "klamm_produced_records_total";

fn await_status(node: &Node, path: &str, wanted: u16) -> Result<String> {
    wait::until(&format!("node {} answers {path} with {wanted}", node.id), PATIENCE, || {
        let (status, body) = node.http_get(path)?;
        ensure!(status == wanted, "it answers {status}: {body}");
        Ok(body)
    })
}
