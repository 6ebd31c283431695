//! The settings whose effect only a real process has: addresses, threads and socket buffers.

use std::fs;
use std::net::TcpStream;

use anyhow::{Context, Result, ensure};
use klamm_client::Client;

use super::ensure_mentions;
use crate::clients::franz::Franz;
use crate::cluster::{Cluster, Server, Site, block_on, free_address};
use crate::process::{Run, tethered};
use crate::wait::{self, PATIENCE};

fn lone_with(site: &Site, settings: &[&str]) -> Result<Cluster> {
    let mut site = site.clone();
    site.settings.extend(settings.iter().map(|&line| line.to_owned()));
    Cluster::start(&site, 1)
}

pub fn the_older_address_keys_say_where_to_listen_and_what_to_advertise(site: &Site) -> Result<()> {
    let address = free_address()?;
    let (host, port) = (address.ip(), address.port());
    let text = format!(
        "broker.id=7\nhost.name={host}\nport={port}\nlog.dir=logs\n\
         advertised.host.name=localhost\nadvertised.port=19092\n"
    );
    fs::write(site.directory.join("server.properties"), text)?;
    let mut command = site.server.command();
    command.current_dir(&site.directory).arg("server.properties");
    let _broker = Server::spawn(&mut command, &site.directory.join("broker.log"))?;
    let client = Client::new(&address.to_string());
    let brokers = wait::until("it answers", PATIENCE, || block_on(client.metadata()))?.brokers;
    ensure!(brokers == [(7, "localhost:19092".to_owned())].into(), "it advertises {brokers:?}");
    ensure!(site.directory.join("logs").is_dir(), "log.dir was not made");
    Ok(())
}

pub fn threads_and_socket_buffers_are_as_set(site: &Site) -> Result<()> {
    let settings = [
        "num.network.threads=3",
        "num.io.threads=1",
        "background.threads=1",
        "socket.send.buffer.bytes=50000",
        "socket.receive.buffer.bytes=60000",
    ];
    let mut cluster = lone_with(site, &settings)?;
    let orders = cluster.create_topic("orders", 50, &[])?;
    Franz::local()?.round_trip(&orders)?;
    // Recovery and reading from the segments keep more threads busy, if there may be more.
    cluster.kill()?;
    cluster.revive()?;
    Franz::local()?.round_trip(&orders)?;

    let node = &cluster.nodes[0];
    let threads = fs::read_dir(format!("/proc/{}/task", node.pid().context("it is not running")?))?;
    let names = threads.map(|task| Ok(fs::read_to_string(task?.path().join("comm"))?));
    let names = names.collect::<Result<Vec<_>>>()?;
    let counts = ["network", "foreground", "background"]
        .map(|wanted| names.iter().filter(|name| name.trim() == wanted).count());
    ensure!(counts == [3, 1, 1], "its threads are {names:?}");

    let _connection = TcpStream::connect(node.client_address)?;
    let filter = format!("sport = :{}", node.client_address.port());
    let sockets = tethered("ss").args(["-tmn", "state", "established", &filter]).text()?;
    // Linux doubles what it is given, to allow for its own bookkeeping.
    ensure_mentions(&sockets, &["tb100000", "rb120000"])?;
    cluster.stop()
}

pub fn each_key_that_has_no_effect_says_so_at_the_start(site: &Site) -> Result<()> {
    let settings = [
        "log.flush.interval.messages=10000",
        "log.flush.interval.ms=1000",
        "replica.lag.max.messages=4000",
        "replica.fetch.wait.max.ms=500",
        "num.replica.fetchers=2",
        "replica.high.watermark.checkpoint.interval.ms=5000",
        "replica.socket.receive.buffer.bytes=65536",
        "fetch.purgatory.purge.interval.requests=100",
        "producer.purgatory.purge.interval.requests=100",
        "leader.imbalance.per.broker.percentage=10",
        "offsets.commit.required.acks=-1",
        "zookeeper.sync.time.ms=2000",
    ];
    let mut cluster = lone_with(site, &settings)?;
    let log = cluster.nodes[0].log()?;
    for (key, _) in settings.iter().filter_map(|line| line.split_once('=')) {
        let line = log.lines().find(|line| line.contains(key)).unwrap_or_default();
        ensure_mentions(line, &[key, "no effect"])?;
    }
    cluster.stop()
}
