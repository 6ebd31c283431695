//! The brokers' defaults for segments, indexes, retention and compaction.

use std::path::Path;
use std::time::Duration;

use klamm_host::{Disk, OpenMode};
use klamm_protocol::batch::Builder;
use klamm_sim::{A, Cluster, DATA_FOLDER, Topic, client};

use super::lone_with;
use crate::common::{write, write_values};

const MINUTE_MS: i64 = 60_000;
const SECOND: Duration = Duration::from_secs(1);

/// Stops the broker, and gives the sizes of the topic's files with this ending.
fn files(cluster: &mut Cluster, ending: &str) -> Vec<u64> {
    cluster.stop(A);
    let (disk, folder) = (cluster.disk(A), Path::new(DATA_FOLDER).join("orders-0"));
    let names = disk.list(&folder).unwrap().into_iter().filter(|name| name.ends_with(ending));
    names
        .map(|name| disk.open(&folder.join(name), OpenMode::Existing).unwrap().size().unwrap())
        .collect()
}

fn fill(cluster: &mut Cluster, topic: Topic, batches: usize, bytes: usize) {
    for _ in 0..batches {
        write_values(cluster, topic, &[&"x".repeat(bytes)]);
    }
}

fn start(cluster: &Cluster, topic: Topic) -> i64 {
    cluster.log(A, topic).unwrap().offsets().start
}

#[test]
fn log_segment_bytes_rolls_by_size() {
    let segments = ["1048576", "2097152"].map(|bytes| {
        let (mut cluster, orders) = lone_with(&[("log.segment.bytes", bytes)]);
        fill(&mut cluster, orders, 8, 500_000);
        files(&mut cluster, ".log").len()
    });
    assert_eq!(segments, [4, 2]);
}

#[test]
fn log_roll_ms_rolls_by_age_and_outranks_log_roll_hours() {
    let segments = ["500", ""].map(|roll_ms| {
        let (mut cluster, orders) = lone_with(&[("log.roll.ms", roll_ms), ("log.roll.hours", "1")]);
        fill(&mut cluster, orders, 2, 10);
        cluster.run_for(SECOND);
        fill(&mut cluster, orders, 2, 10);
        files(&mut cluster, ".log").len()
    });
    assert_eq!(segments, [2, 1]);
}

#[test]
fn log_index_interval_bytes_spaces_the_entries() {
    let [dense, sparse] = ["100", "4096"].map(|bytes| {
        let (mut cluster, orders) = lone_with(&[("log.index.interval.bytes", bytes)]);
        fill(&mut cluster, orders, 20, 1000);
        files(&mut cluster, ".index")[0]
    });
    assert!(dense >= 4 * sparse && sparse > 0, "the indexes have {dense} and {sparse} bytes");
}

#[test]
fn log_index_size_max_bytes_rolls_a_segment_whose_index_is_full() {
    let settings = [("log.index.interval.bytes", "0"), ("log.index.size.max.bytes", "48")];
    let (mut cluster, orders) = lone_with(&settings);
    fill(&mut cluster, orders, 20, 10);
    let sizes = files(&mut cluster, "index");
    assert!(sizes.len() > 2 && sizes.iter().all(|bytes| *bytes <= 48), "{sizes:?}");
}

#[test]
fn each_unit_of_log_retention_deletes_what_is_older_and_nothing_else() {
    let two_hours = [
        ("log.retention.ms", "7200000"),
        ("log.retention.minutes", "120"),
        ("log.retention.hours", "2"),
    ];
    for setting in two_hours {
        let starts = [119, 121].map(|age_minutes| {
            let (mut cluster, orders) = lone_with(&[setting]);
            let batch = client::batch(cluster.now_ms() - age_minutes * MINUTE_MS, ["old"]);
            write(&mut cluster, orders, batch).unwrap();
            cluster.run_for(2 * SECOND);
            start(&cluster, orders)
        });
        assert_eq!(starts, [0, 1], "with {setting:?}");
    }
}

#[test]
fn log_retention_bytes_keeps_at_least_that_much() {
    let (mut cluster, orders) = lone_with(&[("log.retention.bytes", "1500000")]);
    fill(&mut cluster, orders, 8, 500_000);
    cluster.run_for(2 * SECOND);
    assert_eq!(start(&cluster, orders), 4);
}

#[test]
fn log_retention_check_interval_ms_says_when_expired_records_go() {
    let settings = [("log.retention.ms", "1"), ("log.retention.check.interval.ms", "5000")];
    let (mut cluster, orders) = lone_with(&settings);
    fill(&mut cluster, orders, 1, 10);
    cluster.run_for(2 * SECOND);
    assert_eq!(start(&cluster, orders), 0);
    cluster.run_for(4 * SECOND);
    assert_eq!(start(&cluster, orders), 1);
}

/// How many of two records with one key are left after a few seconds.
fn left_after_compaction(settings: &[(&str, &str)]) -> usize {
    let eager = [("log.cleaner.max.compaction.lag.ms", "300"), ("log.cleaner.backoff.ms", "200")];
    let (mut cluster, orders) = lone_with(&[&eager, settings].concat());
    let mut builder = Builder::new();
    for value in ["old", "new"] {
        builder.push(cluster.now_ms(), Some(b"key"), Some(value.as_bytes()));
    }
    write(&mut cluster, orders, builder.finish().freeze()).unwrap();
    cluster.run_for(3 * SECOND);
    cluster.consume(orders).len()
}

#[test]
fn log_cleanup_policy_compacts_unless_the_cleaner_is_off_or_resting() {
    let compact = ("log.cleanup.policy", "compact");
    assert_eq!(left_after_compaction(&[]), 2);
    assert_eq!(left_after_compaction(&[compact]), 1);
    assert_eq!(left_after_compaction(&[compact, ("log.cleaner.enable", "false")]), 2);
    assert_eq!(left_after_compaction(&[compact, ("log.cleaner.threads", "0")]), 2);
    assert_eq!(left_after_compaction(&[compact, ("log.cleaner.backoff.ms", "60000")]), 2);
}
