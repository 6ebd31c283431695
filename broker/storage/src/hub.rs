//! What the logs and the driver share.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use klamm_host::Clock;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::budget::Budget;
use crate::files::Files;
use crate::options::Limits;
use crate::{Log, Stats};

pub(crate) struct Hub {
    pub clock: Arc<dyn Clock>,
    pub files: Arc<Files>,
    pub budget: Arc<Budget>,
    pub limits: Limits,
    pub stats: Mutex<Stats>,
    /// Rung by any change. The driver listens only when it could commit at once, so the appends
    /// that arrive during a commit wake nobody.
    pub changed: Notify,
    /// Rung when a log has enough for a bypass, and on close. The driver always listens.
    pub urgent: Notify,
    /// Rung when a log shows a flaw, and when the store fails.
    pub troubled: Notify,
    changed_logs: Mutex<Vec<Log>>,
    stopped: AtomicBool,
}

impl Hub {
    pub fn new(
        clock: Arc<dyn Clock>,
        files: Arc<Files>,
        budget: Arc<Budget>,
        limits: Limits,
    ) -> Self {
        Self {
            clock,
            files,
            budget,
            limits,
            stats: Mutex::default(),
            changed: Notify::new(),
            urgent: Notify::new(),
            troubled: Notify::new(),
            changed_logs: Mutex::default(),
            stopped: AtomicBool::new(false),
        }
    }

    pub fn list_changed(&self, log: Log) {
        let mut changed_logs = self.changed_logs.lock();
        changed_logs.push(log);
        if changed_logs.len() == 1 {
            drop(changed_logs);
            self.changed.notify_one();
        }
    }

    /// Trades the list for an empty one, so that neither is allocated again.
    pub fn take_changed(&self, empty: &mut Vec<Log>) {
        std::mem::swap(&mut *self.changed_logs.lock(), empty);
    }

    pub fn stop(&self) {
        self.stopped.store(true, Ordering::SeqCst);
        self.budget.stop_waiting();
        self.urgent.notify_one();
    }

    pub fn is_stopped(&self) -> bool {
        self.stopped.load(Ordering::SeqCst)
    }
}
