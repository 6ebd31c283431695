//! One member of a classic group.

use bytes::Bytes;
use klamm_protocol::ResponseError;
use klamm_protocol::messages::JoinGroupRequest;

use super::{refuse_join, refuse_sync};
use crate::{Step, Ticket};

/// About what a member, or an id handed to a future one, costs in memory besides its text.
pub(super) const MEMBER_BYTES: usize = 512;
const PROTOCOL_BYTES: usize = 64;

#[derive(Debug, Default)]
pub(super) struct Member {
    pub instance_id: Option<String>,
    pub client_id: String,
    pub client_host: String,
    pub session_timeout_ms: i32,
    pub rebalance_timeout_ms: i32,
    /// The member's assignors, the preferred first, each with its subscription.
    pub protocols: Vec<(String, Bytes)>,
    pub assignment: Bytes,
    pub expires_at_ms: u64,
    /// Its JoinGroup, while that waits for the other members.
    pub joining: Option<Ticket>,
    /// Its SyncGroup, while that waits for the leader's.
    pub syncing: Option<Ticket>,
    /// It has not yet been told of any generation.
    pub is_new: bool,
    /// It has not yet asked for its assignment in this generation.
    pub owes_sync: bool,
}

impl Member {
    pub fn subscription(&self, protocol: &str) -> Option<&Bytes> {
        self.protocols.iter().find(|(name, _)| name == protocol).map(|(_, bytes)| bytes)
    }

    pub fn subscribes_as_in(&self, request: &JoinGroupRequest) -> bool {
        let asked = request.protocols.iter().map(|protocol| (&*protocol.name, &protocol.metadata));
        self.protocols.iter().map(|(name, bytes)| (name.as_str(), bytes)).eq(asked)
    }

    pub fn adopt(&mut self, request: &JoinGroupRequest) {
        self.session_timeout_ms = request.session_timeout_ms;
        self.rebalance_timeout_ms = rebalance_timeout_ms(request);
        self.protocols = offered_protocols(request);
    }

    pub fn keep_alive(&mut self, step: &Step) {
        self.expires_at_ms = step.after(self.session_timeout_ms);
    }

    /// A member that waits for an answer sends no heartbeats, so its session is on hold. A new one
    /// may have given up and joined again under another id, so it cannot wait for ever.
    pub fn deadline_ms(&self) -> Option<u64> {
        let is_waiting = self.joining.is_some() || self.syncing.is_some();
        (self.is_new || !is_waiting).then_some(self.expires_at_ms)
    }

    /// Answers its waiting requests with `error`.
    pub fn dismiss(&mut self, step: &mut Step, id: &str, error: ResponseError) {
        if let Some(ticket) = self.joining.take() {
            refuse_join(step, ticket, id, error);
        }
        if let Some(ticket) = self.syncing.take() {
            refuse_sync(step, ticket, error);
        }
    }

    pub fn protocol_bytes(&self) -> usize {
        self.protocols.iter().map(|(name, bytes)| PROTOCOL_BYTES + name.len() + bytes.len()).sum()
    }

    pub fn memory_bytes(&self) -> usize {
        let names =
            [self.instance_id.as_deref().unwrap_or_default(), &self.client_id, &self.client_host];
        let name_bytes: usize = names.iter().map(|name| name.len()).sum();
        MEMBER_BYTES + name_bytes + self.protocol_bytes() + self.assignment.len()
    }
}

/// What [`Member::protocol_bytes`] would be for the sender of `request`.
pub(super) fn requested_bytes(request: &JoinGroupRequest) -> usize {
    let protocols = request.protocols.iter();
    protocols.map(|protocol| PROTOCOL_BYTES + protocol.name.len() + protocol.metadata.len()).sum()
}

/// Version 0 has one timeout for both purposes.
pub(crate) fn rebalance_timeout_ms(request: &JoinGroupRequest) -> i32 {
    match request.rebalance_timeout_ms {
        ..0 => request.session_timeout_ms,
        timeout_ms => timeout_ms,
    }
}

pub(crate) fn offered_protocols(request: &JoinGroupRequest) -> Vec<(String, Bytes)> {
    (request.protocols.iter())
        .map(|protocol| (protocol.name.to_string(), Bytes::copy_from_slice(&protocol.metadata)))
        .collect()
}
