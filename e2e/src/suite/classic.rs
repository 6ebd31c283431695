//! The recipe of `examples/classic`, with its files as they are.

use anyhow::{Context, Result, ensure};
use klamm_client::{Client, NewTopic};
use rustix::process::Signal;

use super::{ensure_same, isolation, values};
use crate::clients::franz::Franz;
use crate::clients::{self, Target};
use crate::cluster::{Server, Site, block_on, ensure_whole};
use crate::paths;
use crate::wait::{self, PATIENCE};

pub fn the_zookeeper_recipe_outlives_a_broker(site: &Site) -> Result<()> {
    let _ports = isolation::default_ports()?;
    let start = |name: &str, arguments: &[&str]| {
        let mut command = site.server.command();
        command.current_dir(&site.directory).args(arguments);
        Server::spawn(&mut command, &site.directory.join(format!("{name}.log")))
    };
    let start_broker = |id: usize| {
        let file = paths::repository().join(format!("examples/classic/server-{id}.properties"));
        start(&format!("broker-{id}"), &[&file.to_string_lossy()])
    };
    let controller = start("controller", &["--controller", "localhost:2181"])?;
    let mut brokers = (0..3).map(start_broker).collect::<Result<Vec<_>>>()?;

    let addresses = ["localhost:9092", "localhost:9093", "localhost:9094"];
    let orders = Target { brokers: addresses.join(","), topic: "orders".into() };
    let admin = || Client::new(addresses[0]);
    wait::until("three brokers have joined", PATIENCE, || {
        let brokers = block_on(admin().metadata())?.brokers;
        ensure!(brokers.keys().eq(&[0, 1, 2]), "there are {brokers:?}");
        Ok(())
    })?;
    let name = orders.topic.clone();
    let topic = NewTopic { name, partitions: Some(1), replicas: Some(3), ..Default::default() };
    block_on(admin().create_topic(&topic))?;
    let await_whole = || {
        wait::until("every replica is in sync", PATIENCE, || {
            addresses.iter().try_for_each(|address| ensure_whole(address, "orders"))
        })
    };
    await_whole()?;

    let sent = values("order", 200);
    clients::Client::FranzGo.produce(&orders, &sent[..100], None)?;
    let leader = block_on(admin().topic("orders"))?.and_then(|topic| topic.partitions[0].leader);
    let leader = usize::try_from(leader.context("orders has no leader")?)?;
    brokers[leader].signal(Signal::KILL)?;
    brokers[leader].wait(PATIENCE)?;
    clients::Client::FranzGo.produce(&orders, &sent[100..], None)?;
    let stored = Franz::local()?.dump(&orders)?.into_iter().map(|record| record.value);
    ensure_same("the records with one broker dead", stored.collect(), sent)?;
    brokers[leader] = start_broker(leader)?;
    await_whole()?;

    for mut process in brokers.into_iter().chain([controller]) {
        process.signal(Signal::INT)?;
        let status = process.wait(PATIENCE)?;
        ensure!(status.success(), "Ctrl-C ended one with {status}");
    }
    for id in 0..3 {
        let replica = site.directory.join(format!("kafka-logs-{id}/orders-0"));
        ensure!(replica.is_dir(), "there is no {}", replica.display());
    }
    Ok(())
}
