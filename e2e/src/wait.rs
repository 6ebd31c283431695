//! Waiting for a condition, never for a length of time.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;

/// Ample for anything a healthy cluster does, even on a busy machine. It only bounds a hang.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// Calls `probe` until it succeeds. After `timeout`, fails with `what` and the probe's last error.
pub fn until<T>(what: &str, timeout: Duration, mut probe: impl FnMut() -> Result<T>) -> Result<T> {
    let start = Instant::now();
    loop {
        match probe() {
            Ok(value) => return Ok(value),
            Err(error) if start.elapsed() >= timeout => {
                return Err(error.context(format!("waited {timeout:?} in vain until {what}")));
            }
            // Short waits end promptly, and long ones cost little.
            Err(_) => sleep((start.elapsed() / 10).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)),
        }
    }
}

const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
