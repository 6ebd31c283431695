//! Mount and network namespaces of the suite's own. Its mounts then vanish with it however it
//! ends, and its clients can reach no broker but its own, even on Kafka's default port.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};

use crate::process::Run;
use crate::runner::Unavailable;

/// Holds the id of the process that entered, so that no other can inherit the claim.
const MARKER: &str = "KLAMM_E2E_ISOLATED";

/// Where that is permitted, replaces this process by itself in new namespaces.
pub fn enter_if_possible() -> Result<()> {
    if is_isolated() {
        let raised = Command::new("ip").args(["link", "set", "lo", "up"]).text();
        return raised.map(drop).context("cannot raise the loopback interface; install iproute2");
    }
    if unshare().arg("true").text().is_err() {
        return Ok(());
    }
    let mut again = unshare();
    again.arg(std::env::current_exe()?).args(std::env::args_os().skip(1));
    Err(again.env(MARKER, std::process::id().to_string()).exec().into())
}

pub fn require(purpose: &str) -> Result<()> {
    if is_isolated() {
        return Ok(());
    }
    Err(Unavailable(format!("it needs root on Linux, for a namespace to {purpose} in")).into())
}

/// Leave to use port 9092 and its like, for one scenario at a time. Outside a namespace they may
/// well be somebody's real broker.
pub fn default_ports() -> Result<MutexGuard<'static, ()>> {
    static PORTS: Mutex<()> = Mutex::new(());
    require("use port 9092")?;
    Ok(PORTS.lock().unwrap_or_else(PoisonError::into_inner))
}

fn is_isolated() -> bool {
    std::env::var(MARKER).is_ok_and(|id| id == std::process::id().to_string())
}

fn unshare() -> Command {
    let mut command = Command::new("unshare");
    command.args(["--net", "--mount", "--propagation", "private"]);
    command
}
