//! The Kubernetes that the scenarios share, with the operator installed.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};

use crate::paths;
use crate::process::{Run, tethered};
use crate::runner::Unavailable;
use crate::wait::{self, PATIENCE};

/// Apart from the demo's cluster, so that both can be up at once.
const OWN_CLUSTER: &str = "test";
pub const OPERATOR_NAMESPACE: &str = "klamm-operator";

/// A first run downloads Kubernetes itself.
const INSTALL_DEADLINE: Duration = Duration::from_secs(1200);

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// The folder that holds klamm-broker.tar and klamm-operator.tar
    #[arg(long)]
    images: PathBuf,
    /// Leave Kubernetes up, with the namespaces of failed scenarios, for `e2e/kubernetes/cluster test run`
    #[arg(long)]
    keep: bool,
    /// Use this running cluster and its operator, such as `test` after --keep, and leave both up
    #[arg(long, value_name = "NAME")]
    on: Option<String>,
}

static OPTIONS: OnceLock<Options> = OnceLock::new();

/// Set by the first scenario that runs, so that `--list` or a filter starts nothing in vain.
static INSTALLED: OnceLock<Result<(), String>> = OnceLock::new();

pub fn choose(options: Options) {
    OPTIONS.get_or_init(|| options);
}

fn options() -> &'static Options {
    OPTIONS.get().expect("the platform is chosen before it is used")
}

fn cluster_name() -> &'static str {
    options().on.as_deref().unwrap_or(OWN_CLUSTER)
}

pub fn keeps_failures() -> bool {
    options().keep
}

pub fn start() -> Result<()> {
    driver()?;
    if options().on.is_some() {
        return Ok(());
    }
    let installed = INSTALLED.get_or_init(|| install().map_err(|error| format!("{error:#}")));
    installed.clone().map_err(|message| anyhow!(message))
}

pub fn stop() -> Result<()> {
    if INSTALLED.get().is_some() && !options().keep {
        script("deploy").arg("remove").text()?;
    }
    Ok(())
}

fn install() -> Result<()> {
    // An earlier run may have been kept or killed.
    script("deploy").arg("remove").text()?;
    let run =
        script("deploy").arg("operator").arg(&options().images).finish("", INSTALL_DEADLINE)?;
    eprint!("{}", run.stderr);
    ensure!(run.status.success(), "cannot install the operator:\n{}", run.stderr);
    Ok(())
}

#[derive(Clone, Copy, PartialEq)]
pub enum Company {
    Shared,
    /// It disturbs the operator or the nodes.
    Alone,
}

/// Waits for a scenario's turn, which lasts as long as the file is open. Files, so that several
/// runs can share a cluster.
pub fn await_turn(company: Company) -> Result<File> {
    fs::create_dir_all(paths::built())?;
    let open = |role| File::create(paths::built().join(format!("{}.{role}", cluster_name())));
    let (queue, turn) = (open("queue")?, open("turn")?);
    // Nobody overtakes a scenario that waits to be alone.
    queue.lock()?;
    if company == Company::Alone { turn.lock() } else { turn.lock_shared() }?;
    Ok(turn)
}

/// `local`, `kind` or `context`.
pub fn driver() -> Result<String> {
    let run = script("cluster").arg("driver").finish("", PATIENCE)?;
    ensure!(run.status.success(), Unavailable(run.stderr.trim().to_owned()));
    Ok(run.stdout.trim().to_owned())
}

/// Skips the scenario on any other cluster. `ability` continues "only the local cluster can".
pub fn need_local(ability: &str) -> Result<()> {
    let reason = format!("only the local cluster (root on cgroup v1) can {ability}");
    ensure!(driver()? == "local", Unavailable(reason));
    Ok(())
}

/// Skips the scenario on a cluster of the user's, whose nodes are not the tests' to disturb.
pub fn need_own_nodes() -> Result<()> {
    let reason = "processes and nodes are disturbed only in a Kubernetes that the tests started";
    ensure!(driver()? != "context", Unavailable(reason.into()));
    Ok(())
}

/// One of those in `e2e/kubernetes/local/faults.sh`. Returns what it prints.
pub fn fault(name: &str, arguments: &[&str]) -> Result<String> {
    Ok(script("cluster").args(["fault", name]).args(arguments).text()?.trim().to_owned())
}

/// Runs `action` between the faults `begin` and `end`. The end comes even if it fails.
pub fn with_fault<T>(
    [begin, end]: [&str; 2],
    arguments: &[&str],
    action: impl FnOnce() -> Result<T>,
) -> Result<T> {
    fault(begin, arguments)?;
    let outcome = action();
    let ended = fault(end, arguments);
    outcome.and_then(|value| ended.map(|_| value))
}

/// Loads a second image of `klamm-broker` or `klamm-operator`, and returns its reference.
pub fn next_image(program: &str) -> Result<String> {
    let archive = options().images.join(format!("{program}.tar"));
    Ok(script("deploy").arg("variant").arg(archive).text()?.trim().to_owned())
}

/// Sends SIGKILL to the operator, once it runs. Kubernetes starts it again.
pub fn kill_operator() -> Result<()> {
    need_own_nodes()?;
    wait::until("the operator is killed", PATIENCE, || {
        let pods = "--field-selector=status.phase=Running";
        script("cluster").args(["kill", OPERATOR_NAMESPACE, pods]).text().map(drop)
    })
}

/// The operator is started again even if `action` fails.
pub fn with_operator_stopped<T>(action: impl FnOnce() -> Result<T>) -> Result<T> {
    let run = |words| kubectl(OPERATOR_NAMESPACE, words).text();
    run("scale deployment/klamm-operator --replicas 0")?;
    let stopped = wait::until("the operator has stopped", PATIENCE, || {
        let pods = run("get pods --output name")?;
        ensure!(pods.is_empty(), "there is still {pods}");
        Ok(())
    });
    let outcome = stopped.and_then(|()| action());
    run("scale deployment/klamm-operator --replicas 1")?;
    run("rollout status deployment/klamm-operator")?;
    outcome
}

/// One of the scripts in `e2e/kubernetes`, aimed at the tests' cluster.
pub fn script(name: &str) -> Command {
    let mut command = tethered(paths::repository().join("e2e/kubernetes").join(name));
    command.arg(cluster_name()).current_dir(paths::repository());
    command
}

/// `words` is split at white space.
pub fn kubectl(namespace: &str, words: &str) -> Command {
    let mut command = script("cluster");
    command.args(["run", "kubectl", "--namespace", namespace]).args(words.split_whitespace());
    command
}
