//! The oldest clients that work: those that write record format 2.

use anyhow::{Context, Result, ensure};

use super::jvm::Program;
use crate::clients::Target;
use crate::cluster::{Cluster, Site};
use crate::process::{Run, tethered};
use crate::suite::ensure_mentions;
use crate::wait::PATIENCE;

pub fn java_0_11_transacts_and_commits(site: &Site) -> Result<()> {
    let program = Program::build(site, "oldest")?;
    let mut cluster = Cluster::start(site, 3)?;
    let mut client = program.start("client", "OldestClient", &[&cluster.bootstrap()])?;
    let status = client.process.wait(PATIENCE)?;
    ensure!(status.success(), "the client ended with {status}");
    let (read, committed) = (client.printed("read ")?, client.printed("committed ")?);
    ensure!(read == ["paid"], "it read {read:?}");
    let offset: i64 = committed.first().context("it committed nothing")?.parse()?;
    ensure!(offset >= 3, "it committed {offset}, which is before the record that it read");
    cluster.stop()
}

pub fn librdkafka_works_with_api_version_request_off(site: &Site) -> Result<()> {
    let mut cluster = Cluster::start(site, 1)?;
    let orders = cluster.create_topic("orders", 1, &[])?;
    let versions = ["0.10.0", "0.11.0", "2.1.0"];
    for (position, version) in versions.into_iter().enumerate() {
        guessing(version, &orders)
            .args(["-P", "-t", &orders.topic])
            .feed(&format!("{version}\n"))?;
        let mut member = guessing(version, &orders);
        member.args(["-Xauto.offset.reset=earliest", "-c", "1", "-G", "billing", &orders.topic]);
        let read = member.text()?;
        ensure!(read.trim() == versions[position], "as {version}, the group read {read:?}");
    }

    // Kafka 4 refuses this too. What matters is that the broker says why.
    let mut older = guessing("0.9.0", &orders);
    older.args(["-P", "-Xmessage.timeout.ms=2000", "-t", &orders.topic]);
    let ended = older.finish("lost\n", PATIENCE)?;
    ensure!(!ended.status.success(), "a record in format 0 was acknowledged");
    ensure_mentions(&cluster.nodes[0].log()?, &["0.11"])?;
    cluster.stop()
}

/// kcat, which takes the broker to be of this Kafka version. From 0.10 on, it then asks after all.
fn guessing(version: &str, target: &Target) -> std::process::Command {
    let mut kcat = tethered("kcat");
    kcat.args(["-b", &target.brokers, "-Xapi.version.request=false"]);
    kcat.arg(format!("-Xbroker.version.fallback={version}"));
    kcat
}
