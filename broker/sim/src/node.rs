//! One machine: its disk, and the process that is running on it, if any.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use klamm_config::BrokerConfig;
use klamm_host::Host;
use klamm_host::memory::{MemoryDisk, SeededEntropy};
use klamm_node::Monitor;
use tokio::runtime::{Builder, RngSeed, Runtime, UnhandledPanic};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::network::Interface;
use crate::trace::Trace;

pub const STEP: Duration = Duration::from_millis(1);

/// Its clock moves only when it sleeps, and a panic in any of its tasks fails the test.
pub fn seeded_runtime(seed: u64) -> Runtime {
    Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .rng_seed(RngSeed::from_bytes(&seed.to_be_bytes()))
        .unhandled_panic(UnhandledPanic::ShutdownRuntime)
        .build()
        .expect("a runtime without I/O needs nothing from the system")
}

pub struct Node {
    pub config: BrokerConfig,
    pub disk: Arc<MemoryDisk>,
    pub interface: Interface,
    pub process: Option<Process>,
}

pub struct Process {
    pub monitor: Monitor,
    pub stop: CancellationToken,
    /// A frozen process stands still, while its kernel keeps its connections.
    pub frozen_for: Option<Duration>,
    main: JoinHandle<Result<(), klamm_node::Error>>,
    runtime: Runtime,
}

impl Node {
    pub fn start(&mut self, seed: u64, trace: &Arc<Trace>) {
        assert!(self.process.is_none(), "node {} is already running", self.config.node_id);
        self.interface.network.lock().power_on(self.config.node_id);
        let host = Host {
            disk: self.disk.clone(),
            net: Arc::new(self.interface.clone()),
            clock: trace.clone(),
            entropy: SeededEntropy::new(seed),
        };
        let (monitor, stop) = (Monitor::new(), CancellationToken::new());
        let runtime = seeded_runtime(seed);
        let run = klamm_node::run(self.config.clone(), host, monitor.clone(), stop.clone());
        let main = runtime.spawn(run);
        self.process = Some(Process { monitor, stop, frozen_for: None, main, runtime });
    }

    /// Runs the process for one step. If that ends it, gives what it returned.
    pub fn step(&mut self, trace: &Arc<Trace>) -> Option<Result<(), klamm_node::Error>> {
        let process = self.process.as_mut()?;
        if let Some(frozen_for) = &mut process.frozen_for {
            *frozen_for += STEP;
            return None;
        }
        trace.listening_to(self.config.node_id, || {
            process.runtime.block_on(async { tokio::time::sleep(STEP).await });
        });
        let outcome = (&mut process.main).now_or_never()?;
        Some(outcome.expect("a panic has already stopped the runtime"))
    }

    /// The process wakes to find that all of its timers have expired at once.
    pub fn thaw(&mut self, trace: &Arc<Trace>) {
        if let Some(process) = &mut self.process
            && let Some(frozen_for) = process.frozen_for.take()
        {
            let leap = || process.runtime.block_on(tokio::time::advance(frozen_for));
            trace.listening_to(self.config.node_id, leap);
        }
    }

    /// Tasks are dropped in no fixed order, so the disk and the network stop listening first.
    pub fn kill(&mut self) {
        self.disk.fail();
        self.interface.network.lock().end_process(self.config.node_id);
        self.process = None;
        self.disk.restart();
    }

    pub fn monitor(&self) -> Option<&Monitor> {
        self.process.as_ref().map(|process| &process.monitor)
    }
}
