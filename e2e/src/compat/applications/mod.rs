//! Applications as teams run them, each on three brokers of its own. Their sources and settings
//! are in `compat/applications`.

mod connect;
mod jvm;
mod mirror_maker;
mod oldest;
mod spring;
mod streams;

use std::collections::BTreeMap;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use klamm_client::messages::OffsetFetchRequest;
use klamm_client::{Connection, Request, StrBytes};

use super::{Options, site};
use crate::clients::Target;
use crate::cluster::{Server, Site, block_on};
use crate::process::{Run, tethered};
use crate::runner::trial;
use crate::suite::{self, isolation};
use crate::wait::{self, PATIENCE};

type Scenario = fn(&Site) -> Result<()>;

const SCENARIOS: [(&str, Scenario); 8] = [
    ("streams_counts_exactly_through_kills", streams::counts_exactly_through_kills),
    ("connect_outlives_a_worker", connect::outlives_a_worker),
    ("mirror_maker_moves_a_group_there_and_back", mirror_maker::moves_a_group_there_and_back),
    ("spring_follows_growth_in_a_classic_group", |site| spring::follows_growth(site, "classic")),
    ("spring_follows_growth_in_a_consumer_group", |site| spring::follows_growth(site, "consumer")),
    ("spring_evicts_a_slow_listener", spring::evicts_a_slow_listener),
    ("oldest_java_client_transacts_and_commits", oldest::java_0_11_transacts_and_commits),
    (
        "oldest_librdkafka_works_with_api_version_request_off",
        oldest::librdkafka_works_with_api_version_request_off,
    ),
];

const SETTINGS: [&str; 4] = [
    "offsets.topic.num.partitions=3",
    "transaction.state.log.num.partitions=3",
    "group.consumer.min.heartbeat.interval.ms=500",
    "group.consumer.heartbeat.interval.ms=500",
];

pub fn run(options: &Options) -> Result<ExitCode> {
    let server = Server::klamm(&options.broker)?;
    let mut arguments = options.runner.arguments();
    if !arguments.list {
        // First, since there is no network to fetch them from afterwards.
        crate::clients::franz::program()?;
        jvm::fetch_libraries()?;
        isolation::enter_if_possible()?;
    }
    let trials = SCENARIOS.map(|(name, scenario)| {
        let server = server.clone();
        trial(name, move || suite::run_at(&site(name, server, &SETTINGS)?, Box::new(scenario)))
    });
    // One JVM that is starting keeps two cores busy.
    arguments.test_threads.get_or_insert(1);
    Ok(libtest_mimic::run(&arguments, trials.into()).exit_code())
}

/// The values that a `read_committed` consumer can read now.
pub(super) fn read_committed(Target { brokers, topic }: &Target) -> Result<Vec<String>> {
    let mut kcat = tethered("kcat");
    kcat.args(["-C", "-e", "-b", brokers, "-t", topic, "-Xisolation.level=read_committed"]);
    Ok(kcat.arg("-Xfetch.wait.max.ms=50").text()?.lines().map(str::to_owned).collect())
}

/// Reads values of the form `NAME COUNT`, and gives each name's last count. Fails unless each name
/// counts 1, 2, 3, ... with no gap and no repeat.
fn exact_counts(values: &[String]) -> Result<BTreeMap<String, usize>> {
    let mut counts = BTreeMap::new();
    for value in values {
        let (name, count) = value.split_once(' ').with_context(|| format!("odd value {value}"))?;
        let last: &mut usize = counts.entry(name.to_owned()).or_default();
        ensure!(count.parse() == Ok(*last + 1), "{name} went from {last} to {count}");
        *last += 1;
    }
    Ok(counts)
}

/// Each broker's reply to `request`.
fn ask_each<R: Request>(target: &Target, request: &R, version: i16) -> Result<Vec<R::Response>> {
    let ask = |address| {
        block_on(async {
            Connection::open(address, PATIENCE).await?.send_version(request, version).await
        })
    };
    target.brokers.split(',').map(ask).collect()
}

/// Waits until the offsets that `group` has committed on the topic add up to `total`.
fn await_committed(target: &Target, group: &'static str, total: usize) -> Result<()> {
    let request = OffsetFetchRequest::default()
        .with_group_id(StrBytes::from_static_str(group).into())
        .with_topics(None);
    wait::until(&format!("{group} has committed {total} offsets"), PATIENCE, || {
        let replies = ask_each(target, &request, 7)?;
        let topics = replies.iter().flat_map(|reply| &reply.topics);
        let topics = topics.filter(|topic| topic.name.as_str() == target.topic);
        let partitions = topics.flat_map(|topic| &topic.partitions);
        let offsets: Vec<_> = partitions.map(|partition| partition.committed_offset).collect();
        ensure!(offsets.iter().sum::<i64>() == total as i64, "it is at {offsets:?}");
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gap_or_a_repeat_is_not_exact() {
        let counts = |values: [&str; 3]| exact_counts(&values.map(str::to_owned));
        assert_eq!(counts(["a 1", "b 1", "a 2"]).unwrap()["a"], 2);
        assert!(counts(["a 1", "b 1", "a 1"]).is_err());
        assert!(counts(["a 1", "b 1", "a 3"]).is_err());
    }
}
