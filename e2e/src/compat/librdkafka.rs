//! librdkafka's tests that need a broker, a process for each, since a failure can abort the runner.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Result, ensure};

use super::{Options, isolated_cluster, left_out, run_logged, run_trials};
use crate::clients::kafka;
use crate::paths;
use crate::process::{Run, tail, tethered};
use crate::runner::trial;

const SETTINGS: [&str; 4] = [
    "num.partitions=4",
    "default.replication.factor=3",
    "broker.rack=RACK{id}",
    "replica.selector.class=org.apache.kafka.common.replica.RackAwareReplicaSelector",
];

const SECURITY: &str = "TLS, SASL and ACLs are not built";
/// By a part of their names.
const LEFT_OUT: [(&str, &str); 14] = [
    ("share_consumer", "share groups are not built"),
    ("0097_ssl_verify", SECURITY),
    ("0098_consumer_txn", "it needs a Java program of its own, and fails on Kafka too"),
    ("0109_auto_create_topics", SECURITY),
    ("0115_producer_auth", SECURITY),
    ("0119_consumer_auth", SECURITY),
    ("0126_oauthbearer_oidc", SECURITY),
    ("0135_sasl_credentials", SECURITY),
    ("0142_reauthentication", SECURITY),
    ("::CreateAcls", SECURITY),
    ("::DescribeAcls", SECURITY),
    ("::DeleteAcls", SECURITY),
    ("::UserScramCredentials", SECURITY),
    ("::DescribeConsumerGroups_with_authorized_ops", SECURITY),
];
/// This one has parts that need ACLs, so each of its parts is run by itself.
const ADMIN: &str = "0081_admin";

pub fn run(options: &Options) -> Result<ExitCode> {
    let sources = paths::built().join("librdkafka");
    Command::new(paths::repository().join("e2e/compat/build-librdkafka")).arg(&sources).text()?;
    kafka::classpath()?;
    let (site, mut cluster) = isolated_cluster("librdkafka", options, &SETTINGS)?;
    let (brokers, conf) = (cluster.bootstrap(), site.directory.join("test.conf"));
    fs::write(&conf, format!("metadata.broker.list={brokers}\ntest.timeout.multiplier=3\n"))?;
    provide_topics_tool(&site.directory)?;

    let tests = sources.join("tests");
    let trials = list(&tests)?.into_iter().map(|name| {
        if let Some((_, reason)) = LEFT_OUT.iter().find(|(part, _)| name.contains(part)) {
            return left_out(&name, reason);
        }
        let mut command = tethered("./test-runner");
        command
            .current_dir(&tests)
            .args(["-L", "-Q"])
            // The newest version at which it does not expect share groups.
            .envs([("TEST_KAFKA_VERSION", "4.1.0"), ("LD_LIBRARY_PATH", "../src:../src-cpp")])
            .envs([("TESTS", &name[..4]), ("BROKERS", &brokers)])
            .envs(name.split_once("::").map(|(_, part)| ("SUBTESTS", format!("do_test_{part}:"))))
            .envs([("RDKAFKA_TEST_CONF", &conf), ("KAFKA_PATH", &site.directory)]);
        let log = site.directory.join(format!("{name}.txt"));
        trial(name, move || {
            let output = run_logged(&mut command, &log)?;
            ensure!(output.contains(" PASSED |"), "it skipped itself:\n{}", tail(&output, 30));
            Ok(())
        })
    });
    run_trials(options, (&site, &mut cluster), trials.collect(), 5)
}

/// A name for each number in the runner's table that has a test for brokers.
fn list(tests: &Path) -> Result<Vec<String>> {
    let mut by_number = BTreeMap::new();
    for row in fs::read_to_string(tests.join("test.c"))?.split("_TEST(").skip(1) {
        let mut arguments = row.split([',', ')']);
        let (name, flags) = (arguments.next().unwrap_or(""), arguments.next().unwrap_or(""));
        if name.starts_with('0') && !flags.contains("_LOCAL") && !flags.contains("_MANUAL") {
            by_number.entry(name[..4].to_owned()).or_insert(name.to_owned());
        }
    }
    let mut names: Vec<_> = by_number.into_values().filter(|name| name != ADMIN).collect();
    let admin = fs::read_to_string(tests.join("0081-admin.c"))?;
    let calls = admin.split("do_test_").filter_map(|call| Some(call.split_once('(')?.0));
    let parts = calls.filter(|part| part.starts_with(char::is_uppercase) && !part.contains(' '));
    names.extend(parts.map(|part| format!("{ADMIN}::{part}")));
    names.sort();
    names.dedup();
    Ok(names)
}

/// Some tests run `$KAFKA_PATH/bin/kafka-topics.sh`.
fn provide_topics_tool(kafka_path: &Path) -> Result<()> {
    let script = kafka_path.join("bin/kafka-topics.sh");
    let kafka = paths::repository().join("e2e/kafka/kafka");
    fs::create_dir(kafka_path.join("bin"))?;
    fs::write(&script, format!("#!/bin/sh\nexec '{}' topics \"$@\"\n", kafka.display()))?;
    Ok(fs::set_permissions(script, fs::Permissions::from_mode(0o755))?)
}
