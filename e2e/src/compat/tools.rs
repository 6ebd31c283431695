//! Apache Kafka's tools for running a cluster. Each start of one costs seconds, so the scenarios
//! share three brokers and check outcomes with quicker clients where they can.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result, ensure};
use klamm_client::{NewTopic, Partition};
use serde_json::{Value, json};

use super::applications::read_committed;
use super::{Options, run_trials, site};
use crate::clients::franz::{self, Franz};
use crate::clients::{Client, Target, kafka};
use crate::cluster::{Cluster, Server, block_on, ensure_whole};
use crate::process::{Process, Run, tethered};
use crate::runner::trial;
use crate::suite::{ensure_mentions, ensure_same, isolation, values};
use crate::wait::{self, PATIENCE};

type Scenario = fn(&Desk) -> Result<()>;

const SCENARIOS: [(&str, Scenario); 7] = [
    ("consumer_groups", consumer_groups),
    ("reassign_partitions", reassign_partitions),
    ("leader_election", leader_election),
    ("delete_records_get_offsets_and_log_dirs", delete_records_get_offsets_and_log_dirs),
    ("transactions", transactions),
    ("metadata_quorum", metadata_quorum),
    ("features", features),
];

pub fn run(options: &Options) -> Result<ExitCode> {
    franz::program()?;
    kafka::classpath()?;
    isolation::enter_if_possible()?;
    let settings = ["auto.leader.rebalance.enable=false"];
    let site = site("tools", Server::klamm(&options.broker)?, &settings)?;
    let mut cluster = Cluster::start(&site, 3)?;
    let trials = SCENARIOS.map(|(name, scenario)| {
        let desk = Desk { target: cluster.target(name), plan: site.directory.join(name) };
        trial(name, move || scenario(&desk))
    });
    run_trials(options, (&site, &mut cluster), trials.into(), 1)
}

/// A scenario's own topic, which has one partition, and its file for the tools that read JSON.
struct Desk {
    target: Target,
    plan: PathBuf,
}

impl Desk {
    /// Runs a command line, in which TOPIC and PLAN stand for the topic and the file.
    fn run(&self, line: &str) -> Result<String> {
        let mut words = line.split_whitespace().map(|word| match word {
            "PLAN" => self.plan.to_string_lossy().into_owned(),
            word => word.replace("TOPIC", &self.target.topic),
        });
        let mut command: Command = kafka::tool(&words.next().context("no tool is named")?);
        let output =
            command.args(["--bootstrap-server", &self.target.brokers]).args(words).text()?;
        // Columns are padded to the width of their contents.
        let rows = output.lines().map(|row| row.split_whitespace().collect::<Vec<_>>().join(" "));
        Ok(rows.map(|row| row + "\n").collect())
    }

    fn expect(&self, line: &str, phrases: &[&str]) -> Result<()> {
        ensure_mentions(&self.run(line)?, phrases).with_context(|| format!("running {line}"))
    }

    fn admin(&self) -> klamm_client::Client {
        klamm_client::Client::new(&self.target.brokers)
    }

    /// Creates the topic with `count` records, and gives their values.
    fn fill(&self, replicas: i16, count: usize) -> Result<Vec<String>> {
        let Target { brokers, topic } = &self.target;
        let (partitions, replicas) = (Some(1), Some(replicas));
        let new = NewTopic { name: topic.clone(), partitions, replicas, ..Default::default() };
        block_on(self.admin().create_topic(&new))?;
        wait::until("every broker knows the topic", PATIENCE, || {
            brokers.split(',').try_for_each(|broker| ensure_whole(broker, topic))
        })?;
        let sent = values(topic, count);
        Client::FranzGo.produce(&self.target, &sent, Some(crate::clients::Tweak::Codec("none")))?;
        Ok(sent)
    }

    /// Writes the file, with one field about the partition.
    fn plan(&self, field: &str, value: Value) -> Result<()> {
        let partition = json!({"topic": self.target.topic, "partition": 0, field: value});
        Ok(fs::write(&self.plan, json!({"version": 1, "partitions": [partition]}).to_string())?)
    }

    fn await_partition(&self, is_right: impl Fn(&Partition) -> bool) -> Result<Partition> {
        wait::until("the partition is as it should be", PATIENCE, || {
            let topic = block_on(self.admin().topic(&self.target.topic))?;
            let partition = topic.context("the topic is unknown")?.partitions.remove(0);
            ensure!(is_right(&partition), "it is {partition:?}");
            Ok(partition)
        })
    }
}

fn consumer_groups(desk: &Desk) -> Result<()> {
    let sent = desk.fill(3, 100)?;
    Client::FranzGo.consume(&desk.target, "billing", 60)?;
    desk.expect("consumer-groups --list --state", &["billing Empty"])?;
    desk.expect("consumer-groups --describe --group billing", &["consumer_groups 0 60 100 40"])?;
    desk.run(
        "consumer-groups --reset-offsets --group billing --topic TOPIC --shift-by -50 --execute",
    )?;
    let read = Client::FranzGo.consume(&desk.target, "billing", 1)?;
    ensure!(read == sent[10..11], "after the reset it reads {read:?}");
    desk.expect("consumer-groups --delete --group billing", &["was successful"])?;
    let read = Client::FranzGo.consume(&desk.target, "billing", 1)?;
    ensure!(read == sent[..1], "after the deletion it reads {read:?}");
    Ok(())
}

/// At the first throttle the move would take hours, so it ends only because that is raised.
fn reassign_partitions(desk: &Desk) -> Result<()> {
    const TOOL: &str = "reassign-partitions --reassignment-json-file PLAN";
    let sent = desk.fill(1, 40_000)?;
    let from = desk.await_partition(|_| true)?.replicas[0];
    let to = [(from + 1) % 3, (from + 2) % 3];
    desk.plan("replicas", json!(to))?;
    desk.expect(&format!("{TOOL} --execute --throttle 1000"), &["Successfully started"])?;
    desk.expect(
        "reassign-partitions --list",
        &["reassign_partitions-0", &format!("removing: {from}")],
    )?;
    desk.expect(&format!("{TOOL} --verify"), &["is still in progress"])?;
    let throttles = || block_on(desk.admin().topic_configs(&desk.target.topic));
    ensure!(
        throttles()?.contains_key("leader.replication.throttled.replicas"),
        "no throttle is set"
    );

    desk.run(&format!("{TOOL} --execute --additional --throttle 100000000"))?;
    desk.await_partition(|partition| partition.replicas == to && partition.leader == Some(to[0]))?;
    desk.expect(&format!("{TOOL} --verify"), &["is completed", "Clearing topic-level throttles"])?;
    wait::until("the throttles are gone", PATIENCE, || {
        let left = throttles()?;
        ensure!(left.is_empty(), "the topic has {left:?}");
        Ok(())
    })?;
    let stored = Franz::local()?.dump(&desk.target)?.into_iter().map(|record| record.value);
    ensure_same("the records after the move", stored.collect(), sent)
}

fn leader_election(desk: &Desk) -> Result<()> {
    let sent = desk.fill(3, 10)?;
    let before = desk.await_partition(|_| true)?;
    let mut replicas = before.replicas;
    replicas.rotate_left(1);
    desk.plan("replicas", json!(replicas))?;
    desk.run("reassign-partitions --reassignment-json-file PLAN --execute")?;
    desk.await_partition(|now| now.replicas == replicas && now.leader == before.leader)?;
    let elect = "leader-election --election-type preferred --topic TOPIC --partition 0";
    desk.expect(elect, &["Successfully completed leader election"])?;
    desk.await_partition(|now| now.leader == Some(replicas[0]))?;
    desk.expect(elect, &["Valid replica already elected"])?;
    ensure_same("what the new leader serves", read_committed(&desk.target)?, sent)
}

fn delete_records_get_offsets_and_log_dirs(desk: &Desk) -> Result<()> {
    let sent = desk.fill(3, 100)?;
    let report = desk.run("log-dirs --describe --topic-list TOPIC")?;
    let report: Value = serde_json::from_str(report.lines().last().unwrap_or_default())?;
    let value_bytes = sent.concat().len() as u64;
    for broker in 0..3 {
        let replica = &report["brokers"][broker]["logDirs"][0]["partitions"][0];
        let is_named = replica["partition"] == format!("{}-0", desk.target.topic);
        ensure!(is_named && replica["size"].as_u64() > Some(value_bytes), "it reports {report}");
    }

    desk.plan("offset", json!(30))?;
    desk.expect("delete-records --offset-json-file PLAN", &["low_watermark: 30\n"])?;
    desk.expect("get-offsets --topic TOPIC --time earliest", &[":0:30\n"])?;
    desk.expect("get-offsets --topic TOPIC", &[":0:100\n"])?;
    ensure_same("the records that are left", read_committed(&desk.target)?, sent[30..].to_vec())
}

fn transactions(desk: &Desk) -> Result<()> {
    let mut visible = desk.fill(3, 10)?;
    let Target { brokers, topic } = &desk.target;
    // kcat commits when its input ends. It reads that in blocks, so a few lines would not be sent.
    let mut kcat = tethered("kcat");
    kcat.args(["-P", "-b", brokers, "-t", topic, "-Xtransactional.id=shop"]);
    let mut writer = Process::spawn(kcat.stdin(Stdio::piped()).stderr(Stdio::null()))?;
    let mut input = writer.child.stdin.take().context("kcat has no input")?;
    input.write_all(values("unfinished", 100).join("\n").as_bytes())?;
    wait::until("the transaction holds records", PATIENCE, || {
        ensure!(Franz::local()?.dump(&desk.target)?.len() > visible.len(), "it holds none");
        Ok(())
    })?;
    desk.expect("transactions list", &["\nshop ", " Ongoing\n"])?;
    desk.expect(
        "transactions describe --transactional-id shop",
        &["Ongoing", " transactions-0\n"],
    )?;
    desk.expect("transactions describe-producers --topic TOPIC --partition 0", &[" 10\n"])?;

    let later = values("later", 10);
    Client::FranzGo.produce(&desk.target, &later, None)?;
    ensure_same("what is visible meanwhile", read_committed(&desk.target)?, visible.clone())?;
    desk.run("transactions abort --topic TOPIC --partition 0 --start-offset 10")?;
    visible.extend(later);
    ensure_same("what is visible after the abort", read_committed(&desk.target)?, visible.clone())?;

    desk.run("transactions forceTerminateTransaction --transactionalId shop")?;
    drop(input);
    ensure!(!writer.wait(PATIENCE)?.success(), "the fenced producer committed");
    ensure_same("what is visible in the end", read_committed(&desk.target)?, visible)
}

fn metadata_quorum(desk: &Desk) -> Result<()> {
    let cluster = block_on(desk.admin().metadata())?;
    let cluster_id = cluster.cluster_id.context("the cluster has no id")?;
    let leader = cluster.controller.context("the cluster has no controller")?;
    let status = [format!("ClusterId: {cluster_id}\n"), format!("LeaderId: {leader}\n")];
    let voters = [r#"{"id": 0"#, r#"{"id": 1"#, r#"{"id": 2"#];
    let phrases: Vec<_> = status.iter().map(String::as_str).chain(voters).collect();
    desk.expect("metadata-quorum describe --status", &phrases)?;
    let table = desk.run("metadata-quorum describe --replication")?;
    let roles = table.lines().skip(1).filter_map(|row| row.rsplit(' ').next()).collect();
    ensure_same("the roles", roles, vec!["Leader", "Follower", "Follower"])
}

fn features(desk: &Desk) -> Result<()> {
    let await_level = |level: i16| {
        let row = format!(
            "group.version SupportedMinVersion: 0 SupportedMaxVersion: 1 FinalizedVersionLevel: {level}"
        );
        wait::until("the level shows", PATIENCE, || {
            desk.expect("features describe", &[&row, "metadata.version", "transaction.version"])
        })
    };
    desk.expect("features downgrade --feature group.version=0", &["was downgraded to 0"])?;
    await_level(0)?;
    desk.expect("features upgrade --feature group.version=1", &["was upgraded to 1"])?;
    await_level(1)
}
