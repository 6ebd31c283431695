//! The executor. It writes down a move before it starts it, and touches no other.

use std::collections::{BTreeMap, BTreeSet};

use klamm_protocol::NodeId;
use serde::{Deserialize, Serialize};

use super::Ground;
use super::change::{Move, Stage};
use super::rebalance::REBALANCING;
use super::throttle::{self, Entries};
use crate::Verdict;
use crate::cluster::Request;
use crate::cluster::pass::Pass;
use crate::cluster::quantity::bytes;

/// The batch has to fit into the record.
const MAX_MOVES: usize = 500;
/// A broker takes on what it can copy in this long. More would only be lost by a cancellation.
const WINDOW_SECONDS: u64 = 30;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Batch {
    /// Those that have been started, or are about to be.
    pub(super) moves: Vec<Move>,
    /// What the operator has added to the lists of throttled replicas.
    pub(super) entries: Entries,
}

impl Batch {
    pub fn is_idle(&self) -> bool {
        self.moves.is_empty()
    }
}

/// `queue` has all the moves that are wanted, started or not, the most urgent first.
pub fn advance(Ground { scene, kafka, .. }: Ground, queue: &[Move], pass: &mut Pass) {
    let wanted: BTreeMap<_, _> = queue.iter().map(|one| (one.key(), &one.to)).collect();
    let (mut moves, mut cancelled, mut reordered) = (vec![], vec![], BTreeMap::new());
    for one in std::mem::take(&mut pass.record.work.batch.moves) {
        match (one.stage(kafka), wanted.get(&one.key()) == Some(&&one.to)) {
            (Stage::Running | Stage::Waiting, true) => moves.push(one),
            (Stage::Running, false) => {
                cancelled.push(one.clone());
                moves.push(one);
            }
            // A cancellation leaves the replicas in another order, and so another leader preferred.
            (Stage::Waiting, false) => {
                let partition = kafka.partition(&one.topic, one.partition);
                if partition.is_some_and(|partition| partition.state.replicas != one.from) {
                    reordered.insert(one.id(), one.from.clone());
                    moves.push(one);
                }
            }
            (Stage::Over, _) => {}
        }
    }
    let rate = bytes(&scene.spec().rebalance.throttle).unwrap_or(1).max(1);
    let startable = queue.iter().filter(|one| one.stage(kafka) == Stage::Waiting);
    fill(&mut moves, startable.filter(|one| one.blocker(kafka).is_none()), rate);

    let waiting = moves.iter().filter(|one| one.stage(kafka) == Stage::Waiting);
    let started: BTreeMap<_, _> = (waiting.map(|one| (one.id(), one.to.clone())))
        .filter(|(id, _)| !reordered.contains_key(id))
        .collect();
    if cancelled.iter().any(|one| !one.is_wished) || !reordered.is_empty() {
        pass.report(Verdict::reconciling(
            REBALANCING,
            "cancelling moves that are no longer wanted",
        ));
    }
    pass.record.work.owes_elections |= !moves.is_empty();
    pass.is_busy |= !moves.is_empty();
    pass.record.work.batch.moves = moves;

    if !cancelled.is_empty() {
        pass.send(kafka, [Request::Cancel(cancelled.iter().map(Move::id).collect())]);
    }
    pass.send(kafka, (!reordered.is_empty()).then_some(Request::Reassign(reordered)));
    // One chain, so that nothing is ever copied at full speed.
    match throttle::requests(kafka, rate, pass) {
        Ok(throttles) => {
            let start = (!started.is_empty()).then_some(Request::Reassign(started));
            pass.send(kafka, throttles.into_iter().chain(start));
        }
        Err(cause) => {
            let message = format!("waiting to read the topics' throttles: {cause}");
            pass.report(Verdict::reconciling(REBALANCING, message));
        }
    }
}

/// Topics and the cluster's plan each have a window, so that neither waits for the other.
fn fill<'a>(moves: &mut Vec<Move>, candidates: impl Iterator<Item = &'a Move>, rate: u64) {
    let taken: BTreeSet<_> = moves.iter().map(Move::id).collect();
    let mut counts = [0, 0];
    let mut loads = BTreeMap::<(NodeId, bool), u64>::new();
    let mut admit = |one: &Move, is_started: bool| {
        let count = &mut counts[usize::from(one.is_wished)];
        let is_full =
            |id| loads.get(&(id, one.is_wished)) >= Some(&rate.saturating_mul(WINDOW_SECONDS));
        if !is_started && (*count >= MAX_MOVES || one.added().any(is_full)) {
            return false;
        }
        *count += 1;
        one.added().for_each(|id| {
            *loads.entry((id, one.is_wished)).or_default() += one.bytes_per_replica()
        });
        true
    };
    for one in moves.iter() {
        admit(one, true);
    }
    moves.extend(candidates.filter(|one| !taken.contains(&one.id()) && admit(one, false)).cloned());
}
