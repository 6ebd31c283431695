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

const SCENARIOS: [(&str, Scenario); 9] = [
    ("consumer_groups", consumer_groups),
    ("reassign_partitions", reassign_partitions),
    ("reassign_between_log_dirs", reassign_between_log_dirs),
    ("leader_election", leader_election),
    ("delete_records_get_offsets_and_log_dirs", delete_records_get_offsets_and_log_dirs),
    ("transactions", transactions),
    ("metadata_quorum", metadata_quorum),
    ("features", features),
    ("bootstrap_controller", bootstrap_controller),
];

pub fn run(options: &Options) -> Result<ExitCode> {
    franz::program()?;
    kafka::classpath()?;
    isolation::enter_if_possible()?;
    let settings = ["auto.leader.rebalance.enable=false"];
    let mut site = site("tools", Server::klamm(&options.broker)?, &settings)?;
    let root = site.directory.display();
    site.settings.push(format!("log.dirs={root}/first-{{id}},{root}/second-{{id}}"));
    let mut cluster = Cluster::start(&site, 3)?;
    let trials = SCENARIOS.map(|(name, scenario)| {
        let node = &cluster.nodes[0];
        let desk = Desk {
            target: cluster.target(name),
            plan: site.directory.join(name),
            controller: node.controller_address.to_string(),
            properties: node.properties.clone(),
        };
        trial(name, move || scenario(&desk))
    });
    run_trials(options, (&site, &mut cluster), trials.into(), 1)
}

/// A scenario's own topic, which has one partition, and its file for the tools that read JSON.
struct Desk {
    target: Target,
    plan: PathBuf,
    /// The controller's address and the file of node 0.
    controller: String,
    properties: PathBuf,
}

impl Desk {
    /// Runs a command line, in which TOPIC and PLAN stand for the topic and the file. It is given the
    /// brokers, unless it has CONTROLLER for a controller.
    fn run(&self, line: &str) -> Result<String> {
        let mut words = line.split_whitespace().map(|word| match word {
            "PLAN" => self.plan.to_string_lossy().into_owned(),
            "CONTROLLER" => format!("--bootstrap-controller={}", self.controller),
            word => word.replace("TOPIC", &self.target.topic),
        });
        let mut command: Command = kafka::tool(&words.next().context("no tool is named")?);
        if !line.contains("CONTROLLER") {
            command.args(["--bootstrap-server", &self.target.brokers]);
        }
        let output = command.args(words).text()?;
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

    fn log_dirs(&self) -> Result<Value> {
        let report = self.run("log-dirs --describe --topic-list TOPIC")?;
        Ok(serde_json::from_str(report.lines().last().unwrap_or_default())?)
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

/// One replica moves on its broker, and another is added in a chosen directory.
fn reassign_between_log_dirs(desk: &Desk) -> Result<()> {
    const TOOL: &str = "reassign-partitions --reassignment-json-file PLAN";
    let sent = desk.fill(1, 40_000)?;
    let from = desk.await_partition(|_| true)?.replicas[0];
    let replicas = [from, (from + 1) % 3];
    let report = desk.log_dirs()?;
    let vacant = |id: i32| {
        let broker = report["brokers"].as_array()?.iter().find(|it| it["broker"] == id)?;
        let directories = broker["logDirs"].as_array()?.iter();
        directories.rev().find(|it| it["partitions"][0].is_null()).map(|it| &it["logDir"])
    };
    let wanted = replicas.map(vacant);
    let topic = &desk.target.topic;
    let plan = json!({"topic": topic, "partition": 0, "replicas": replicas, "log_dirs": wanted});
    fs::write(&desk.plan, json!({"version": 1, "partitions": [plan]}).to_string())?;

    let execute = format!("{TOOL} --execute --additional --replica-alter-log-dirs-throttle");
    desk.expect(&format!("{execute} 1000"), &["Successfully started moving log directory"])?;
    desk.expect("log-dirs --describe --topic-list TOPIC", &[r#""isFuture":true"#])?;
    desk.run(&format!("{execute} 100000000"))?;
    let done = replicas.map(|id| format!("replica {topic}-0-{id} completed successfully"));
    wait::until("the tool sees both replicas in their directories", PATIENCE, || {
        desk.expect(&format!("{TOOL} --verify"), &[&done[0], &done[1], "Clearing broker-level"])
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
    let report = desk.log_dirs()?;
    let value_bytes = sent.concat().len() as u64;
    for broker in 0..3 {
        let mut replicas =
            (0..2).map(|at| &report["brokers"][broker]["logDirs"][at]["partitions"][0]);
        let replica = replicas.find(|replica| !replica.is_null()).unwrap_or_default();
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

fn bootstrap_controller(desk: &Desk) -> Result<()> {
    desk.expect("cluster list-endpoints CONTROLLER", &["\n0 ", "\n1 ", "\n2 ", " controller\n"])?;
    desk.expect("features CONTROLLER describe", &["kraft.version SupportedMinVersion: 0"])?;
    let configs = "configs CONTROLLER --entity-type brokers --entity-name 1";
    desk.run(&format!("{configs} --alter --add-config log.retention.ms=86400000"))?;
    wait::until("the setting shows", PATIENCE, || {
        desk.expect(&format!("{configs} --describe"), &["log.retention.ms=86400000"])
    })?;

    let tool = "metadata-quorum CONTROLLER";
    let row_of_node_0 = || {
        let table = desk.run(&format!("{tool} describe --replication"))?;
        let row = table.lines().find(|row| row.starts_with("0 "));
        row.map(str::to_owned).with_context(|| format!("node 0 is not in {table}"))
    };
    let row = row_of_node_0()?;
    let directory = row.split(' ').nth(1).context("the row has no directory id")?;
    let leaver = format!("--controller-id=0 --controller-directory-id={directory}");
    desk.expect(&format!("{tool} remove-controller {leaver}"), &["Removed"])?;
    wait::until("node 0 observes", PATIENCE, || ensure_mentions(&row_of_node_0()?, &["Observer"]))?;

    let own = fs::read_to_string(&desk.properties)?;
    let directories = own.lines().filter_map(|line| line.strip_prefix("log.dirs=")).next_back();
    let first = directories.and_then(|list| list.split(',').next()).context("log.dirs is unset")?;
    fs::write(&desk.plan, format!("{own}metadata.log.dir={first}/quorum\n"))?;
    desk.expect(&format!("{tool} --command-config PLAN add-controller"), &["Added controller 0"])?;
    let row = row_of_node_0()?;
    ensure!(row.ends_with("Follower") || row.ends_with("Leader"), "node 0 is {row}");
    Ok(())
}
