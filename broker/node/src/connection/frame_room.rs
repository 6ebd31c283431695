//! The memory for large frames that are still arriving, shared by all connections.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::task::{Poll, Waker};

use parking_lot::Mutex;

/// Clients' requests are no larger by default. Smaller frames go ahead of larger ones above this.
const USUAL_FRAME_BYTES: usize = 2 << 20;
/// Only usual frames may use this much, so that a few huge ones hold up none of them.
const RESERVE_BYTES: usize = 16 << 20;

pub struct FrameRoom(Mutex<State>);

struct State {
    free_bytes: usize,
    next_number: u64,
    waiting: BTreeMap<Ticket, Option<Waker>>,
}

/// In the order in which they are served.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Ticket {
    /// Rounded up, so that frames of much the same size are served in the order they came.
    class_bytes: usize,
    number: u64,
    bytes: usize,
}

/// A place in the queue, and then the room itself, until it is dropped.
pub struct Claim<'a> {
    room: &'a FrameRoom,
    ticket: Ticket,
}

impl FrameRoom {
    pub fn new(share_bytes: usize, largest_frame_bytes: usize) -> Self {
        let free_bytes = share_bytes.max(largest_frame_bytes + RESERVE_BYTES);
        Self(Mutex::new(State { free_bytes, next_number: 0, waiting: BTreeMap::new() }))
    }

    pub fn claim(&self, bytes: usize) -> Claim<'_> {
        let mut state = self.0.lock();
        state.next_number += 1;
        let class_bytes = bytes.max(USUAL_FRAME_BYTES).next_power_of_two();
        let ticket = Ticket { class_bytes, number: state.next_number, bytes };
        state.waiting.insert(ticket, None);
        state.grant();
        Claim { room: self, ticket }
    }

    /// Whether any frame is waiting for room.
    pub fn is_wanted(&self) -> bool {
        !self.0.lock().waiting.is_empty()
    }
}

impl State {
    fn grant(&mut self) {
        while let Some(first) = self.waiting.first_entry() {
            let bytes = first.key().bytes;
            if self.free_bytes < bytes + if bytes > USUAL_FRAME_BYTES { RESERVE_BYTES } else { 0 } {
                return;
            }
            self.free_bytes -= bytes;
            if let Some(waker) = first.remove() {
                waker.wake();
            }
        }
    }
}

impl Claim<'_> {
    /// May be cancelled without losing the place.
    pub async fn granted(&self) {
        poll_fn(|context| match self.room.0.lock().waiting.get_mut(&self.ticket) {
            Some(waker) => {
                *waker = Some(context.waker().clone());
                Poll::Pending
            }
            None => Poll::Ready(()),
        })
        .await
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        let mut state = self.room.0.lock();
        if state.waiting.remove(&self.ticket).is_none() {
            state.free_bytes += self.ticket.bytes;
        }
        state.grant();
    }
}
