//! The cluster's plan of moves, published in a ConfigMap. It is made once and then worked off, so
//! that what was approved is what happens.

use klamm_protocol::NodeId;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::change::Move;
use crate::cluster::children::{Child, digest};
use crate::cluster::scene::Scene;
use crate::cluster::{Kind, Layout};

const SUMMARY_KEY: &str = "summary";
const MOVES_KEY: &str = "moves";
/// A ConfigMap holds 1 MiB.
const MAX_MOVES_BYTES: usize = 700_000;

/// A plan is dropped when this changes.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Purpose {
    /// The brokers that stay.
    pub brokers: Vec<NodeId>,
    /// Whether it evens them out, and does not only drain the others.
    pub evens: bool,
    /// The value of `klamm.dev/rebalance` that asked for it.
    pub request: Option<String>,
}

#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Proposal {
    pub id: String,
    pub purpose: Purpose,
    /// Whether there were more moves than fit, so that another plan follows.
    pub is_partial: bool,
    #[serde(skip)]
    pub moves: Vec<Move>,
}

impl Proposal {
    /// `serial` is the record's, so that an old approval does not fit the same moves a year later.
    pub fn new(purpose: Purpose, mut moves: Vec<Move>, serial: u64) -> Self {
        let (all, mut bytes) = (moves.len(), 0);
        moves.retain(|one| {
            bytes += line(one).len();
            bytes <= MAX_MOVES_BYTES
        });
        let id = digest(&json!([serial, purpose, moves]));
        Self { id, purpose, is_partial: moves.len() < all, moves }
    }

    /// Nothing if there is none, or it cannot be read.
    pub fn find(scene: &Scene) -> Option<Self> {
        let data = &scene.observed.child(Kind::ConfigMap, &scene.layout.proposal())?.data["data"];
        let summary: Self = serde_json::from_str(data[SUMMARY_KEY].as_str()?).ok()?;
        let moves = data[MOVES_KEY].as_str()?.lines().map(serde_json::from_str);
        Some(Self { moves: moves.collect::<Result<_, _>>().ok()?, ..summary })
    }

    pub fn child(&self, layout: Layout) -> Child {
        let moves: String = self.moves.iter().map(line).collect();
        let data = json!({"data": {SUMMARY_KEY: json!(self).to_string(), MOVES_KEY: moves}});
        Child::new(layout, Kind::ConfigMap, layout.proposal(), data)
    }
}

fn line(one: &Move) -> String {
    serde_json::to_string(one).expect("plain data") + "\n"
}
