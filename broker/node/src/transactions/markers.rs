//! Ending a decided transaction: a marker in each of its partitions, however long that takes.
//!
//! The decision is replicated before any marker is written, so a new coordinator carries on with it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use klamm_coordinator::OFFSETS_TOPIC;
use klamm_coordinator::transactions::{Decided, Protocol, TransactionShard};
use klamm_protocol::batch::Marker;
use klamm_protocol::{NodeId, PartitionId, ResponseError};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::Transactions;
use super::calls::{Question, WORK_LIMIT};
use crate::coordinating::Coordinator;
use crate::replicas::Ending;

const BACKOFF: (Duration, Duration) = (Duration::from_millis(10), Duration::from_secs(1));
/// A transaction whose markers have failed this often is logged, as they take about a second each.
const ATTEMPTS_PER_WARNING: u64 = 30;

type Shard = Arc<Coordinator<TransactionShard>>;

impl Transactions {
    /// Runs for as long as the coordinator's shard is loaded.
    pub(super) async fn end_decided(self: Arc<Self>, coordinator: Shard) {
        let mut ending = JoinSet::new();
        loop {
            let written = coordinator.written();
            let Ok(decided) = coordinator.glance(|shard, _| shard.take_decided()) else { return };
            for decided in decided {
                ending.spawn(self.clone().end(coordinator.clone(), decided));
            }
            written.await;
            while ending.try_join_next().is_some() {}
        }
    }

    async fn end(self: Arc<Self>, coordinator: Shard, decided: Decided) {
        let (Decided { id, producer, commit, protocol, partitions }, (mut backoff, most)) =
            (decided, BACKOFF);
        while coordinator.settle(|_, _| ()).await.is_err() {
            sleep(most).await;
        }
        let marker = Marker { commit, coordinator_epoch: coordinator.leader_epoch() };
        let bumps_epoch = protocol == Protocol::EpochPerTransaction;
        let ending = Ending { producer, marker, bumps_epoch };

        // Every partition was in an image no newer than ours, so a missing topic has been deleted.
        let image = self.replicas.cluster().image();
        let topics = partitions.iter().filter_map(|(name, it)| Some((image.topic(name)?.id, it)));
        let mut unmarked: Vec<_> = topics
            .flat_map(|(topic, it)| it.iter().map(move |&index| PartitionId { topic, index }))
            .collect();
        drop(image);
        for attempts in 1_u64.. {
            let failed = self.mark_everywhere(ending, unmarked).await;
            let Some((partition, error)) = failed.first() else { break };
            if attempts.is_multiple_of(ATTEMPTS_PER_WARNING) {
                tracing::warn!(
                    %partition, %error,
                    "transaction {id:?} cannot end until this partition takes writes; still trying"
                );
            }
            unmarked = failed.into_iter().map(|(partition, _)| partition).collect();
            sleep(backoff).await;
            backoff = most.min(backoff * 2);
        }
        let _successor_does_it = coordinator.glance(|shard, step| shard.complete(step, &id));
    }

    /// Gives the partitions to try again.
    async fn mark_everywhere(
        &self,
        ending: Ending,
        partitions: Vec<PartitionId>,
    ) -> Vec<(PartitionId, ResponseError)> {
        let image = self.replicas.cluster().image();
        let (mut by_leader, mut failed) = (BTreeMap::<NodeId, Vec<_>>::new(), Vec::new());
        for id in partitions {
            match image.partition(id).map(|partition| partition.leader) {
                Some(Some(leader)) => by_leader.entry(leader).or_default().push(id),
                Some(None) => failed.push((id, ResponseError::LeaderNotAvailable)),
                None => {}
            }
        }
        let asked = by_leader.iter().map(|(&leader, partitions)| {
            self.ask(leader, Question::Mark { ending, partitions: partitions.clone() })
        });
        for (answer, partitions) in join_all(asked).await.into_iter().zip(by_leader.values()) {
            for (position, &id) in partitions.iter().enumerate() {
                match answer.result(position) {
                    // A newer epoch shows that the transaction has already ended there.
                    Ok(()) | Err(ResponseError::InvalidProducerEpoch) => {}
                    Err(error) => failed.push((id, error)),
                }
            }
        }
        failed
    }

    /// Writes a marker to a partition that this broker leads, and waits for it to be replicated.
    pub async fn mark(&self, ending: Ending, id: PartitionId) -> Result<(), ResponseError> {
        let marking = timeout(WORK_LIMIT, self.append_marker(ending, id));
        marking.await.unwrap_or(Err(ResponseError::RequestTimedOut))
    }

    async fn append_marker(&self, ending: Ending, id: PartitionId) -> Result<(), ResponseError> {
        use ResponseError::*;
        let partition = self.replicas.get(id).ok_or(NotLeaderOrFollower)?;
        if partition.log().topic_name() == OFFSETS_TOPIC {
            return self.groups.on_marker(id.index, ending).await.map_err(|error| match error {
                NotCoordinator | CoordinatorNotAvailable | CoordinatorLoadInProgress => {
                    NotLeaderOrFollower
                }
                error => error,
            });
        }
        let appended = partition.append_marker(ending, self.host.clock.now_ms(), None);
        appended.map_err(|failure| failure.code)?.await
    }
}
