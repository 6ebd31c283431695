//! The record of a run: faults, outcomes, the nodes' logs, and digests of every byte sent.

use std::cell::RefCell;
use std::fmt::Display;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Once, Weak};

use klamm_host::Clock;
use klamm_host::memory::TokioClock;
use klamm_protocol::NodeId;
use parking_lot::Mutex;

use crate::CLIENTS;

const FILTER_VARIABLE: &str = "KLAMM_SIM_LOG";
const LINES_ON_FAILURE: usize = 120;

thread_local! {
    /// Whose code this thread is running. One global subscriber reads it, because subscribers
    /// that come and go on several threads can miss events.
    static SPEAKER: RefCell<Option<(Arc<Trace>, NodeId)>> = const { RefCell::new(None) };
    static NEWEST: RefCell<Weak<Trace>> = const { RefCell::new(Weak::new()) };
}

/// Prints the end of the trace of the cluster that this thread is running, for a panic hook.
pub fn print_trace_end() {
    NEWEST.with_borrow(Weak::upgrade).inspect(|trace| trace.print_end());
}

/// It also keeps the time, since every line needs it.
pub struct Trace {
    elapsed_ms: AtomicU64,
    lines: Mutex<Vec<String>>,
    is_live: bool,
}

impl Trace {
    pub fn new() -> Arc<Self> {
        static SUBSCRIBER: Once = Once::new();
        let wanted = std::env::var(FILTER_VARIABLE).ok();
        SUBSCRIBER.call_once(|| {
            tracing_subscriber::fmt()
                .with_env_filter(format!("info,openraft=off,{}", wanted.as_deref().unwrap_or("")))
                .without_time()
                .with_ansi(false)
                .with_writer(|| LogWriter)
                .init();
        });
        let is_live = wanted.is_some();
        let trace =
            Arc::new(Self { elapsed_ms: AtomicU64::new(0), lines: Mutex::default(), is_live });
        NEWEST.set(Arc::downgrade(&trace));
        trace
    }

    pub fn elapsed_ms(&self) -> u64 {
        self.elapsed_ms.load(Ordering::Relaxed)
    }

    pub fn advance(&self) {
        self.elapsed_ms.fetch_add(1, Ordering::Relaxed);
    }

    pub fn note(&self, node: NodeId, text: impl Display) {
        let speaker = if node == CLIENTS { "test".to_owned() } else { node.to_string() };
        let line = format!("{:8.3} {speaker:>4} {text}", self.elapsed_ms() as f64 / 1000.0);
        if self.is_live {
            eprintln!("{line}");
        }
        self.lines.lock().push(line);
    }

    /// What `action` logs is put down to `node`.
    pub fn listening_to<T>(self: &Arc<Self>, node: NodeId, action: impl FnOnce() -> T) -> T {
        SPEAKER.set(Some((self.clone(), node)));
        let outcome = action();
        SPEAKER.set(None);
        outcome
    }

    pub fn lines(&self) -> Vec<String> {
        self.lines.lock().clone()
    }

    pub fn print_end(&self) {
        if !self.is_live {
            let lines = self.lines.lock();
            eprintln!("{}", lines[lines.len().saturating_sub(LINES_ON_FAILURE)..].join("\n"));
        }
    }
}

impl Clock for Trace {
    fn now_ms(&self) -> i64 {
        TokioClock::START_MS + self.elapsed_ms() as i64
    }
}

/// The subscriber writes each event whole.
struct LogWriter;

impl io::Write for LogWriter {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        SPEAKER.with_borrow(|speaker| {
            if let Some((trace, node)) = speaker {
                trace.note(*node, String::from_utf8_lossy(event).trim());
            }
        });
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
