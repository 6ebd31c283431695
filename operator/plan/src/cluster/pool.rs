//! The nodes of one StatefulSet.

use std::ops::Range;

use klamm_api::NodePool;
use klamm_protocol::NodeId;

use super::Layout;

pub const BROKERS: &str = "broker";
pub const CONTROLLERS: &str = "controller";
pub const FIRST_CONTROLLER_ID: NodeId = 1000;
pub const DATA_VOLUME: &str = "data";
/// How many brokers vote where there are no dedicated controllers.
pub const COMBINED_VOTERS: usize = 3;

#[derive(Clone, Debug)]
pub struct Pool {
    pub name: String,
    /// The StatefulSet's name.
    pub set: String,
    pub first_id: NodeId,
    /// The last one that it had, if it is no longer in the cluster's spec.
    pub spec: NodePool,
    /// How many nodes it is to have.
    pub wanted: i32,
    /// How many nodes it has.
    pub size: i32,
}

pub fn is_broker(id: NodeId) -> bool {
    id < FIRST_CONTROLLER_ID
}

impl Pool {
    pub fn new(layout: Layout, name: &str, first_id: NodeId, spec: &NodePool) -> Self {
        Self {
            name: name.into(),
            set: format!("{}-{name}", layout.name()),
            first_id,
            spec: spec.clone(),
            wanted: spec.replicas,
            size: spec.replicas,
        }
    }

    pub fn has_brokers(&self) -> bool {
        is_broker(self.first_id)
    }

    pub fn ids(&self) -> Range<NodeId> {
        self.first_id..self.first_id + self.size
    }

    pub fn staying(&self) -> Range<NodeId> {
        self.first_id..self.first_id + self.wanted
    }

    pub fn leaving(&self) -> Range<NodeId> {
        self.staying().end..self.ids().end
    }

    /// The nodes that may come to vote. A pool shrinks from its end, so wherever the quorum has to
    /// move, it moves to these. They follow it from the start, and so need no restart for that.
    pub fn candidates(&self) -> Range<NodeId> {
        let count = if self.has_brokers() { COMBINED_VOTERS as i32 } else { FIRST_CONTROLLER_ID };
        self.first_id..self.first_id + count
    }

    /// Also the name of the node's Service.
    pub fn pod(&self, id: NodeId) -> String {
        format!("{}-{}", self.set, id - self.first_id)
    }

    pub fn claim(&self, id: NodeId) -> String {
        format!("{DATA_VOLUME}-{}", self.pod(id))
    }

    /// The place in the pool of the node that a claim of this name is for.
    pub fn ordinal_of_claim(&self, claim: &str) -> Option<i32> {
        let ordinal = claim.strip_prefix(&format!("{DATA_VOLUME}-{}-", self.set))?.parse().ok();
        ordinal.filter(|ordinal| (0..FIRST_CONTROLLER_ID).contains(ordinal))
    }
}
