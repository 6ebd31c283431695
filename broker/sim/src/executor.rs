//! The tasks of one process, on a clock that only the simulation moves.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use futures::FutureExt;
use tokio::runtime::event_loop::EventLoop;
use tokio::runtime::{Builder, Handle, RngSeed, UnhandledPanic};

const TASKS_PER_TICK: usize = 1024;
/// Tasks that never wait would otherwise hang the run, since no time passes until they do.
const MOST_TICKS_AT_ONCE: usize = 1_000_000;

/// A millisecond in which no task has anything to do costs next to nothing.
pub struct Executor {
    /// A paused clock leaps to its next timer unless a blocking task is running, so one waits on
    /// this. It is dropped first, since the event loop waits for that task.
    _brake: mpsc::Sender<()>,
    event_loop: EventLoop,
    clock_ms: u64,
    next_timer_ms: u64,
    alarm: Arc<Alarm>,
}

struct Alarm(AtomicBool);

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

impl Executor {
    /// A panic in any of its tasks fails the run.
    pub fn new(seed: u64, now_ms: u64) -> Self {
        let alarm = Arc::new(Alarm(AtomicBool::new(true)));
        let waker = Waker::from(alarm.clone());
        let event_loop = Builder::new_current_thread()
            .enable_time()
            .start_paused(true)
            .rng_seed(RngSeed::from_bytes(&seed.to_be_bytes()))
            .unhandled_panic(UnhandledPanic::ShutdownRuntime)
            .on_work_available(move || waker.wake_by_ref())
            .build_event_loop()
            .expect("a runtime without I/O needs nothing from the system");
        let (brake, released) = mpsc::channel();
        event_loop.handle().spawn_blocking(move || released.recv());
        Self { _brake: brake, event_loop, clock_ms: now_ms, next_timer_ms: now_ms, alarm }
    }

    pub fn handle(&self) -> &Handle {
        self.event_loop.handle()
    }

    pub fn wake(&self) {
        self.alarm.0.store(true, Relaxed);
    }

    pub fn is_due(&self, now_ms: u64) -> bool {
        self.alarm.0.load(Relaxed) || now_ms >= self.next_timer_ms
    }

    /// Moves the clock to `now_ms`, and runs every task and `foreground` until all are waiting.
    pub fn run(&mut self, now_ms: u64, mut foreground: impl FnMut(&mut Context<'_>)) {
        let leap = Duration::from_millis(now_ms - std::mem::replace(&mut self.clock_ms, now_ms));
        let context = self.event_loop.enter();
        // Its first poll moves the clock, and the rest only yields.
        tokio::time::advance(leap).now_or_never();
        drop(context);

        let waker = Waker::from(self.alarm.clone());
        for _ in 0..MOST_TICKS_AT_ONCE {
            self.alarm.0.store(false, Relaxed);
            self.event_loop
                .tick_with(TASKS_PER_TICK, || foreground(&mut Context::from_waker(&waker)));
            let sleep = self.event_loop.next_sleep();
            if sleep != Some(Duration::ZERO) && !self.alarm.0.load(Relaxed) {
                let sleep_ms = sleep.map_or(u64::MAX, |sleep| sleep.as_millis() as u64);
                self.next_timer_ms = now_ms.saturating_add(sleep_ms);
                return;
            }
        }
        panic!("a task is spinning");
    }
}
