//! The threads of one lane. They start when first needed, and a hand-off costs at most one wake-up.

use std::collections::VecDeque;
use std::sync::Arc;
use std::thread::{self, Thread};

use klamm_host::Job;
use parking_lot::{Mutex, MutexGuard};

pub struct Pool {
    name: &'static str,
    most_threads: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    jobs: VecDeque<Job>,
    /// The last to fall idle is woken first: its caches and its heap are the warmest.
    idle: Vec<Thread>,
    threads: usize,
}

impl Pool {
    pub fn new(name: &'static str, most_threads: usize) -> Arc<Self> {
        Arc::new(Self { name, most_threads, state: Mutex::default() })
    }

    pub fn submit(self: &Arc<Self>, job: Job) {
        let mut state = self.state.lock();
        state.jobs.push_back(job);
        if let Some(idle) = state.idle.pop() {
            drop(state);
            idle.unpark();
        } else if state.threads < self.most_threads {
            let pool = self.clone();
            match thread::Builder::new().name(self.name.into()).spawn(move || pool.work()) {
                Ok(_) => state.threads += 1,
                // The threads that exist will get to the job.
                Err(_) if state.threads > 0 => {}
                Err(error) => panic!("cannot start a thread: {error}; raise the process limit"),
            }
        }
    }

    fn work(&self) {
        let this = thread::current();
        let mut state = self.state.lock();
        loop {
            if let Some(job) = state.jobs.pop_front() {
                MutexGuard::unlocked(&mut state, job);
            } else {
                state.idle.push(this.clone());
                MutexGuard::unlocked(&mut state, thread::park);
                // Parking may end without a wake-up.
                state.idle.retain(|idle| idle.id() != this.id());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Barrier, mpsc};

    use super::*;

    #[test]
    fn one_thread_keeps_the_order() {
        let (pool, (sender, receiver)) = (Pool::new("test", 1), mpsc::channel());
        for burst in 0..200 {
            for number in 0..burst % 7 {
                let sender = sender.clone();
                pool.submit(Box::new(move || sender.send(number).unwrap()));
            }
            assert!(receiver.iter().take(burst % 7).eq(0..burst % 7));
        }
    }

    #[test]
    fn a_blocked_job_does_not_hold_up_the_next() {
        let (pool, barrier) = (Pool::new("test", 3), Arc::new(Barrier::new(4)));
        for _ in 0..100 {
            for _ in 0..3 {
                let barrier = barrier.clone();
                pool.submit(Box::new(move || _ = barrier.wait()));
            }
            barrier.wait();
        }
        assert_eq!(pool.state.lock().threads, 3);
    }
}
