//! Every move of a replica that the operator makes. `rebalance.rs` plans those for drains and for
//! evening out, and `topics.rs` those that KafkaTopics ask for. `batch.rs` carries out both.

mod batch;
mod change;
mod placing;
mod proposal;
mod rebalance;
mod throttle;
mod topics;

pub use self::batch::Batch;
use self::change::Move;
use super::pass::Pass;
use super::scene::Scene;
use super::{Kafka, Wishes};
use crate::Verdict;
use crate::settings::BrokerSettings;

/// What the moves are decided from.
#[derive(Clone, Copy)]
struct Ground<'a> {
    scene: &'a Scene<'a>,
    kafka: &'a Kafka,
    wishes: &'a Wishes,
    settings: &'a BrokerSettings,
    /// Whether the brokers have their racks and cordons.
    is_configured: bool,
}

pub fn advance(
    scene: &Scene,
    kafka: &Kafka,
    settings: &BrokerSettings,
    is_configured: bool,
    pass: &mut Pass,
) {
    // Any topic may turn out to be pinned.
    let Some(wishes) = &scene.observed.wishes else {
        pass.is_busy = true;
        if rebalance::is_due(scene, kafka, &pass.record.identity) {
            let message = "waiting to move data until every KafkaTopic has been read";
            pass.report(Verdict::reconciling(rebalance::REBALANCING, message));
        }
        return;
    };
    let ground = Ground { scene, kafka, wishes, settings, is_configured };
    let mut queue: Vec<Move> = topics::queue(ground, pass);
    queue.extend(rebalance::queue(ground, pass));
    batch::advance(ground, &queue, pass);
}
