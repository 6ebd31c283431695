//! What all of a broker's connections draw on. `docs/limits.md` states these shares for users.

use klamm_config::BrokerConfig;
use tokio::sync::Semaphore;

use super::frame_room::FrameRoom;
use super::holdings::Holdings;

const LEAST_HOLDINGS_BYTES: usize = 32 << 20;

pub struct Commons {
    pub holdings: Holdings,
    /// Fetches that are opening files, which count among the holdings only once they are sent.
    pub file_readers: Semaphore,
    pub(super) frame_room: FrameRoom,
    /// Produces that wait for the disk do so in order. Small ones have a queue of their own.
    pub(super) small_produces: Semaphore,
    pub(super) large_produces: Semaphore,
    /// Large ones that have yet to be read join that queue one at a time.
    pub(super) announced_produces: Semaphore,
    /// Connections whose requests take long to run take turns, so others get in between.
    pub(super) long_turns: Semaphore,
}

/// `klamm.memory.bytes`, which the server always sets.
pub fn memory_bytes(config: &BrokerConfig) -> usize {
    config.klamm_memory_bytes.unwrap_or(0) as usize
}

impl Commons {
    pub fn new(config: &BrokerConfig) -> Self {
        let share_bytes = memory_bytes(config) / 2;
        Self {
            holdings: Holdings::new(share_bytes.max(LEAST_HOLDINGS_BYTES)),
            file_readers: Semaphore::new(config.num_io_threads),
            frame_room: FrameRoom::new(share_bytes, config.socket_request_max_bytes),
            small_produces: Semaphore::new(1),
            large_produces: Semaphore::new(1),
            announced_produces: Semaphore::new(1),
            long_turns: Semaphore::new(config.num_network_threads.unwrap_or(1)),
        }
    }
}
