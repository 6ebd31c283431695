//! What each real client must be able to do.

use anyhow::{Result, ensure};

use super::{ensure_same, values};
use crate::clients::franz::Franz;
use crate::clients::{Client, Tweak, kafka};
use crate::cluster::{Cluster, Site};

const PARTITIONS: i32 = 3;

pub fn consumes_in_a_group_and_resumes(site: &Site, client: Client) -> Result<()> {
    let mut cluster = Cluster::start(site, 3)?;
    let orders = cluster.create_topic("orders", PARTITIONS, &[])?;
    // A member that found no committed offsets would read the first round again.
    let mut everything = Vec::new();
    for round in ["first round", "second round", "round after a restart"] {
        if round.ends_with("restart") {
            cluster.kill()?;
            cluster.revive()?;
            cluster.await_whole("orders")?;
        }
        let sent = values(round, 500);
        everything.extend_from_slice(&sent);
        client.produce(&orders, &sent, None)?;
        ensure_same(round, client.consume(&orders, "shipping", sent.len())?, sent)?;
    }
    let read = client.consume(&orders, "audit", everything.len())?;
    ensure_same("another group", read, everything)?;
    cluster.stop()
}

pub fn uses_every_codec_and_acks(site: &Site, client: Client) -> Result<()> {
    let mut cluster = Cluster::start(site, 3)?;
    let orders = cluster.create_topic("orders", PARTITIONS, &[])?;
    let codecs = ["gzip", "snappy", "lz4", "zstd"];
    let tweaks = codecs.map(Tweak::Codec).into_iter().chain(["0", "1", "all"].map(Tweak::Acks));
    let mut sent = Vec::new();
    for tweak in tweaks {
        let (Tweak::Codec(label) | Tweak::Acks(label)) = tweak;
        let values = values(label, 300);
        client.produce(&orders, &values, Some(tweak))?;
        sent.extend(values);
    }
    ensure_same("the values read", client.consume(&orders, "shipping", sent.len())?, sent)?;

    // A client that doubts the broker's support sends plain batches, and says nothing.
    let served = Franz::local()?.dump(&orders)?;
    for record in &served {
        let asked = codecs.into_iter().find(|codec| record.value.starts_with(codec));
        ensure!(asked.is_none_or(|codec| codec == record.codec), "not compressed: {record:?}");
    }

    cluster.stop()?;
    let on_disk = kafka::dump_segments(&cluster.nodes[0].segments("orders", 0..PARTITIONS)?)?;
    ensure_same("the records in the segments", on_disk, served)
}
