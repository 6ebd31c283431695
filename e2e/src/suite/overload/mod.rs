//! A broker under a memory cap and on a slow disk, with clients that misbehave in every way.

mod confinement;
mod loads;
mod requests;

use std::fs;

use anyhow::{Context, Result, ensure};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use self::confinement::Confinement;
use self::loads::{Load, Victim};
use super::isolation;
use crate::bench::failover::Gaps;
use crate::clients::franz::Franz;
use crate::cluster::{Cluster, Disk, Site};
use crate::history::Writer;
use crate::runner::Unavailable;

const MEMORY_BYTES: u64 = 512 << 20;
const DISK_BYTES_PER_SECOND: u64 = 40 << 20;
/// For the idle connections, with the quarter that the broker keeps for files.
const LEAST_OPEN_FILES: u64 = 10_000;

pub fn a_capped_broker_serves_a_good_client_beside_bad_ones(site: &Site) -> Result<()> {
    isolation::require("mount a slow disk")?;
    allow_open_files()?;
    let _disk = Disk::create(&site.volume(0))?;
    let confinement = Confinement::create(MEMORY_BYTES, &site.volume(0), DISK_BYTES_PER_SECOND)?;
    let mut site = confinement.apply_to(site)?;
    site.settings.extend(
        ["klamm.journal.bytes=33554432", "log.retention.check.interval.ms=500"].map(String::from),
    );
    let mut cluster = Cluster::start(&site, 1)?;
    let pid = cluster.nodes[0].pid().context("the broker has started")?;
    confinement.ensure_holds(pid)?;

    // Snappy's bomb takes 5 MB, and the disk is small.
    let large = [("max.message.bytes", "8000000"), ("segment.bytes", "32000000")];
    let flooded = [large[0], large[1], ("retention.bytes", "100000000")];
    cluster.create_topic(requests::TOPIC, 1, &flooded)?;
    let victim = Victim::new(cluster.nodes[0].client_address)?;

    let franz = Franz::local()?;
    let (numbered, timed) =
        (cluster.create_topic("numbered", 1, &[])?, cluster.create_topic("timed", 1, &[])?);
    let (writer, mut gaps) = (Writer::start(&franz, &numbered, 1)?, Gaps::start(&timed, 1, 10)?);

    for loads in Load::ALL.chunks(1).chain([&Load::ALL[..]]) {
        let fresh =
            cluster.create_topic(&format!("fresh-{:?}-{}", loads[0], loads.len()), 1, &[])?;
        let running = victim.start(loads)?;
        let served =
            cluster.wait_until("each load has done its part", |_| running.have_done_enough());
        let served = served.and_then(|verdict| verdict).and_then(|()| franz.round_trip(&fresh));
        cluster.ensure_none_died().with_context(|| format!("under {loads:?}"))?;
        served.with_context(|| format!("under {loads:?}"))?;
        let (wait_seconds, peak_mib) =
            (gaps.longest_seconds()?, take_peak_resident_kib(pid)? >> 10);
        eprintln!("{loads:?}: peak resident {peak_mib} MiB, longest wait {wait_seconds:.2} s");
    }

    let history = writer.finish()?;
    history.ensure_all_acknowledged()?;
    history.check("franz-go", &franz.dump(&numbered)?)?;
    let (_, metrics) = cluster.nodes[0].http_get("/metrics")?;
    ensure!(!metrics.contains("klamm_evicted_connections_total 0"), "no load filled its share");
    cluster.kill()
}

fn allow_open_files() -> Result<()> {
    let maximum = getrlimit(Resource::Nofile).maximum;
    if maximum.is_some_and(|maximum| maximum < LEAST_OPEN_FILES) {
        return Err(Unavailable(format!("it needs ulimit -Hn {LEAST_OPEN_FILES}")).into());
    }
    Ok(setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?)
}

/// The most since the last call.
fn take_peak_resident_kib(pid: u32) -> Result<u64> {
    const RESET_PEAK: &str = "5";
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    fs::write(format!("/proc/{pid}/clear_refs"), RESET_PEAK)?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    Ok(peak.context("the process has no peak")?.trim().parse()?)
}
