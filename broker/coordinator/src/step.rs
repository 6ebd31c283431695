//! What goes into one operation on a shard, and what comes out of it.

use klamm_protocol::messages::{JoinGroupResponse, SyncGroupResponse};

use crate::Record;

/// The most that one group's members may hold, which also bounds the group's records.
const LARGEST_GROUP_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Now {
    /// From any fixed start. Timeouts use it, so that setting the clock evicts nobody.
    pub steady_ms: u64,
    /// Since 1970. Records and retention use it.
    pub wall_ms: i64,
}

/// The caller's name for a request whose answer may come in a later step.
pub type Ticket = u64;

#[derive(Clone, Debug, PartialEq)]
pub enum Reply {
    Join(JoinGroupResponse),
    Sync(SyncGroupResponse),
}

#[derive(Debug)]
pub struct Step {
    pub now: Now,
    /// How much more memory the shard may take. Requests that need more are refused.
    pub room_bytes: usize,
    /// To append, in this order.
    pub records: Vec<Record>,
    /// To send once the log is replicated up to and including `records`.
    pub replies: Vec<(Ticket, Reply)>,
    /// What an administrator would want in the log, each starting with the group it is about.
    pub events: Vec<String>,
}

impl Step {
    pub fn new(now: Now, room_bytes: usize) -> Self {
        Self { now, room_bytes, records: Vec::new(), replies: Vec::new(), events: Vec::new() }
    }

    pub(crate) fn after(&self, delay_ms: i32) -> u64 {
        self.now.steady_ms + u64::try_from(delay_ms).unwrap_or(0)
    }

    /// Whether `bytes` more would fit, in a group whose members hold `held_bytes`.
    pub(crate) fn has_room_in_group(&mut self, id: &str, held_bytes: usize, bytes: usize) -> bool {
        if bytes > 0 && held_bytes + bytes > LARGEST_GROUP_BYTES {
            self.events.push(format!(
                "{id:?} cannot grow, since its members would hold over {LARGEST_GROUP_BYTES} \
                 bytes; split it into smaller groups"
            ));
            return false;
        }
        self.has_room(id, bytes)
    }

    /// Whether `bytes` more would fit. A refusal leaves its reason among the events.
    pub(crate) fn has_room(&mut self, group_id: &str, bytes: usize) -> bool {
        if bytes > self.room_bytes {
            self.events.push(format!(
                "{group_id:?} cannot grow, since groups have used up their share of memory; \
                 delete unused groups, or raise klamm.memory.bytes"
            ));
        }
        bytes <= self.room_bytes
    }
}
