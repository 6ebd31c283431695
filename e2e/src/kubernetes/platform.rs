//! The Kubernetes that the scenarios share, with the operator installed.

use std::path::PathBuf;
use std::process::Command;
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};

use crate::paths;
use crate::process::{Run, tethered};
use crate::runner::Unavailable;
use crate::wait::PATIENCE;

/// Apart from the demo's cluster, so that both can be up at once.
const CLUSTER_NAME: &str = "test";
pub const OPERATOR_NAMESPACE: &str = "klamm-operator";

/// A first run downloads Kubernetes itself.
const INSTALL_DEADLINE: Duration = Duration::from_secs(1200);

pub struct Platform {
    images: PathBuf,
    /// Set by the first scenario that runs, so that `--list` or a filter starts nothing in vain.
    installed: OnceLock<Result<(), String>>,
}

impl Platform {
    pub fn new(images: PathBuf) -> Self {
        Self { images, installed: OnceLock::new() }
    }

    pub fn start(&self) -> Result<()> {
        driver()?;
        let install = || self.install().map_err(|error| format!("{error:#}"));
        self.installed.get_or_init(install).clone().map_err(|message| anyhow!(message))
    }

    pub fn stop(&self) -> Result<()> {
        if self.installed.get().is_some() {
            script("deploy").arg("remove").text()?;
        }
        Ok(())
    }

    fn install(&self) -> Result<()> {
        // An earlier run may have been kept or killed.
        script("deploy").arg("remove").text()?;
        let run =
            script("deploy").arg("operator").arg(&self.images).finish("", INSTALL_DEADLINE)?;
        eprint!("{}", run.stderr);
        ensure!(run.status.success(), "cannot install the operator:\n{}", run.stderr);
        Ok(())
    }
}

/// `local`, `kind` or `context`.
pub fn driver() -> Result<String> {
    let run = script("cluster").arg("driver").finish("", PATIENCE)?;
    ensure!(run.status.success(), Unavailable(run.stderr.trim().to_owned()));
    Ok(run.stdout.trim().to_owned())
}

/// One of the scripts in `e2e/kubernetes`, aimed at the tests' cluster.
pub fn script(name: &str) -> Command {
    let mut command = tethered(paths::repository().join("e2e/kubernetes").join(name));
    command.arg(CLUSTER_NAME).current_dir(paths::repository());
    command
}

/// `words` is split at white space.
pub fn kubectl(namespace: &str, words: &str) -> Command {
    let mut command = script("cluster");
    command.args(["run", "kubectl", "--namespace", namespace]).args(words.split_whitespace());
    command
}
