use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use klamm_e2e::{bench, compat, kubernetes, soak, suite};

/// Klamm's end-to-end scenarios and benchmark.
#[derive(Parser)]
enum Command {
    /// Run the scenarios on broker processes, with real clients
    Processes(suite::Options),
    /// Run the scenarios on Kubernetes, with the chart and the images
    #[command(subcommand)]
    Kubernetes(kubernetes::Command),
    /// Compare Klamm with Apache Kafka, and run the test suites of clients
    #[command(subcommand)]
    Compat(compat::Command),
    /// Measure Klamm beside Apache Kafka
    Bench(bench::Options),
    /// Inflict random faults on broker processes, and check that nothing is lost
    Soak(soak::Options),
    /// Build the Go and Java client programs, with Java's warnings as errors
    BuildClients,
}

fn main() -> Result<ExitCode> {
    match Command::parse() {
        Command::Processes(options) => suite::run(options),
        Command::Kubernetes(command) => kubernetes::run(command),
        Command::Compat(command) => compat::run(command),
        Command::Bench(options) => bench::run(&options),
        Command::Soak(options) => soak::run(options),
        Command::BuildClients => suite::build_clients().map(|()| ExitCode::SUCCESS),
    }
}
