//! The benchmark: Klamm on its durable defaults beside Apache Kafka on its own, which never sync,
//! with the same files and client, one after the other. Progress goes to standard error, and a
//! Markdown report to standard output.

mod measure;
mod report;
mod usage;
mod workloads;

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::builder::PossibleValuesParser;

use crate::clients::kafka;
use crate::cluster::{Server, Site};
use crate::paths;
use report::Comparison;
use workloads::{WORKLOADS, Workload};

#[derive(clap::Args)]
pub struct Options {
    /// A release build of klamm-broker
    #[arg(long, env = "KLAMM_BROKER")]
    broker: Option<PathBuf>,
    /// Run this workload and not all; may be repeated
    #[arg(
        long = "workload",
        value_name = "NAME",
        value_parser = PossibleValuesParser::new(WORKLOADS.iter().map(|workload| workload.name))
    )]
    workloads: Vec<String>,
    /// Measure one of the two alone
    #[arg(long)]
    only: Option<Side>,
    /// How many runs the median is taken over
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// The length of a run
    #[arg(long, default_value_t = 8, value_parser = clap::value_parser!(u32).range(1..))]
    seconds: u32,
    /// How long Kafka's JVM is warmed on the workload. Less than the default flatters Klamm
    #[arg(long, value_name = "SECONDS", default_value_t = 90)]
    warm_up: u32,
    /// The same for Klamm, where only the clients have to connect and settle
    #[arg(long, value_name = "SECONDS", default_value_t = 5)]
    klamm_warm_up: u32,
    /// Add a line to each server.properties
    #[arg(long = "set", value_name = "KEY=VALUE")]
    settings: Vec<String>,
    /// Write the brokers' process ids to this file as the runs begin, for `perf record -p`
    #[arg(long, value_name = "FILE")]
    pid_file: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Side {
    Klamm,
    Kafka,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let mut servers = [None, None];
    if options.only != Some(Side::Kafka) {
        let binary = options.broker.as_ref().context("name a klamm-broker with --broker")?;
        servers[0] = Some(Server::klamm(binary)?);
    }
    if options.only != Some(Side::Klamm) {
        kafka::classpath()?;
        servers[1] = Some(Server::Kafka);
    }
    println!("{}", report::preamble(options));
    let mut comparisons = Vec::new();
    let is_chosen = |name| options.workloads.iter().any(|chosen| chosen == name);
    for workload in WORKLOADS {
        if options.workloads.is_empty() || is_chosen(workload.name) {
            let runs_on = |server: &Option<Server>| match server {
                Some(server) => measure_afresh(server, workload, options),
                None => Ok(Vec::new()),
            };
            let (klamm, kafka) = (runs_on(&servers[0])?, runs_on(&servers[1])?);
            comparisons.push(Comparison { workload, klamm, kafka });
        }
    }
    print!("{}", report::table(&comparisons));
    Ok(ExitCode::SUCCESS)
}

/// Deletes the data whatever happens, since it may be many gigabytes. The logs stay.
fn measure_afresh(
    server: &Server,
    workload: &Workload,
    options: &Options,
) -> Result<Vec<measure::Run>> {
    let settings = workload.broker_settings.iter().map(|&setting| setting.to_owned());
    let site = Site {
        server: server.clone(),
        directory: paths::built().join("bench"),
        settings: settings.chain(options.settings.iter().cloned()).collect(),
    };
    site.clear()?;
    let runs = measure::measure(&site, workload, options);
    let deleted = (0..workload.brokers).try_for_each(|id| fs::remove_dir_all(site.volume(id)));
    let runs = runs.with_context(|| {
        let logs = site.directory.display();
        format!("{} on {} does not count; the logs are in {logs}", workload.name, server.name())
    })?;
    deleted?;
    // The next cluster must not pay for this one's dirty pages.
    rustix::fs::sync();
    Ok(runs)
}
