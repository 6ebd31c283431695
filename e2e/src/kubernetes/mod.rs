//! The chart and both images on a real Kubernetes, driven with kubectl as a user would.
//!
//! Each scenario gets a namespace of its own at the `restricted` pod security level, and starts
//! from `examples/`. The scripts in `e2e/kubernetes` provide the cluster.

mod clusters;
mod faults;
mod kafka;
mod namespace;
mod platform;
mod refusals;
mod topics;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result};

use self::namespace::Namespace;
use self::platform::Platform;
use crate::runner::{self, trial};

#[derive(clap::Subcommand)]
pub enum Command {
    /// The main path
    Test(Options),
    /// Every scenario
    All(Options),
}

#[derive(clap::Args)]
pub struct Options {
    /// The folder that holds klamm-broker.tar and klamm-operator.tar
    #[arg(long)]
    images: PathBuf,
    /// Leave Kubernetes up, with the namespaces of failed scenarios, for `e2e/kubernetes/cluster test run`
    #[arg(long)]
    keep: bool,
    #[command(flatten)]
    runner: runner::Options,
}

type Scenario = (&'static str, fn(&Namespace) -> Result<()>);

macro_rules! scenarios {
    ($($scenario:path),* $(,)?) => { &[$((stringify!($scenario), $scenario)),*] };
}

const MAIN_PATH: &[Scenario] = scenarios![
    clusters::the_examples_serve_a_client,
    faults::killing_the_leader_loses_nothing,
    faults::killing_every_broker_at_once_loses_nothing,
    refusals::bad_manifests_are_explained,
    refusals::bad_settings_are_explained,
    topics::partitions_and_configs_follow_the_spec,
    topics::an_existing_topic_is_adopted,
];

const FURTHER: &[Scenario] = scenarios![
    clusters::dedicated_controllers_hold_the_quorum,
    clusters::a_static_setting_rolls_each_pod_once,
    clusters::added_brokers_serve_without_a_restart,
    clusters::a_deleted_cluster_returns_with_its_data,
    clusters::a_deleted_namespace_returns_with_its_data,
    clusters::a_bad_image_stops_one_pod_and_the_revert_heals_it,
    topics::deleting_a_topic_is_opt_in,
    clusters::the_operator_writes_nothing_at_rest,
];

pub fn run(command: Command) -> Result<ExitCode> {
    let (options, scenarios) = match command {
        Command::Test(options) => (options, MAIN_PATH.to_vec()),
        Command::All(options) => (options, [MAIN_PATH, FURTHER].concat()),
    };
    let platform = Arc::new(Platform::new(options.images));
    let trials = scenarios.into_iter().enumerate().map(|(index, (name, scenario))| {
        let platform = platform.clone();
        // The operator would give a namespace its old volumes back, if a killed run left any.
        let namespace_name = format!("klamm-test-{}-{index}", std::process::id());
        trial(format!("kubernetes::{name}"), move || {
            let namespace = Namespace::create(&platform, namespace_name)?;
            let outcome = scenario(&namespace).map_err(|error| namespace.with_diagnosis(error));
            if outcome.is_err() && options.keep {
                return outcome;
            }
            outcome.and(namespace.delete().context("cannot delete the namespace"))
        })
    });
    let code = options.runner.run(trials.collect());
    if !options.keep {
        platform.stop()?;
    }
    Ok(code)
}
