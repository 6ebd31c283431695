//! `klamm-operator`: watches the custom resources, and for each one observes, plans, applies and
//! reports.
//!
//! Every decision belongs to `klamm-plan`; this crate only reads and writes. It keeps no state
//! that matters, so it may be killed at any moment. Read `reconcile.rs` first.

mod broker_config;
mod cluster;
mod outage;
mod reconcile;
mod shallow;
mod topic;

use std::io::{IsTerminal, stderr};

use anyhow::Context;
use clap::Parser;
use klamm_plan::cluster::Environment;
use tracing_subscriber::EnvFilter;

/// Runs Klamm clusters and their topics, in every namespace of the Kubernetes that it runs in.
/// Outside a pod, that is the current context of KUBECONFIG. RUST_LOG sets what is logged.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// The image for new clusters that name none
    #[arg(long, default_value = concat!("localhost/klamm-broker:", env!("CARGO_PKG_VERSION")))]
    broker_image: String,

    /// A Secret, in each cluster's namespace, for pulling its image; may be repeated
    #[arg(long = "image-pull-secret", value_name = "NAME")]
    image_pull_secrets: Vec<String>,

    /// The DNS suffix of Services
    #[arg(long, default_value = "cluster.local")]
    cluster_domain: String,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let Arguments { broker_image, image_pull_secrets, cluster_domain } = Arguments::parse();
    let environment = Environment { broker_image, image_pull_secrets, cluster_domain };
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::try_from_default_env().unwrap_or_else(|_| "info".into()))
        .with_writer(stderr)
        .with_ansi(stderr().is_terminal())
        .init();

    let kubernetes = shallow::client()
        .await
        .context("Kubernetes was not found; run the operator in a pod, or set KUBECONFIG")?;
    tracing::info!(version = env!("CARGO_PKG_VERSION"), ?environment, "starting");
    tokio::join!(
        broker_config::run(kubernetes.clone()),
        cluster::run(kubernetes.clone(), environment.clone()),
        topic::run(kubernetes, environment),
    );
    Ok(())
}
