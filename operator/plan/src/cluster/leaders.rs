//! Giving leadership back to the preferred replicas, after the operator has displaced it.

use klamm_client::Election;

use super::pass::Pass;
use super::scene::Scene;
use super::{Kafka, Request};

/// Bounds the disturbance of one election.
const MAX_PARTITIONS: usize = 1000;

pub fn restore(scene: &Scene, kafka: &Kafka, pass: &mut Pass) {
    let is_calm = !pass.is_disruptive && scene.nodes().all(|node| node.is_ready());
    if !pass.record.work.owes_elections || !is_calm {
        return;
    }
    let displaced = kafka.partitions().filter(|partition| {
        partition.state.replicas.first().is_some_and(|preferred| {
            partition.moving.is_none()
                && partition.state.leader != Some(*preferred)
                && partition.is_in_sync(*preferred)
        })
    });
    let displaced: Vec<_> = displaced.map(|partition| partition.id()).collect();
    if displaced.is_empty() {
        pass.record.work.owes_elections = !pass.record.work.batch.is_idle();
    } else {
        let rounds = displaced.chunks(MAX_PARTITIONS);
        pass.send(kafka, rounds.map(|round| Request::Elect(Election::Preferred, round.to_vec())));
    }
}
