//! Before a transaction's first write to a partition, the leader has the coordinator confirm that
//! the partition is in it, or in protocol 2, add it (KIP-890). So every write gets its marker.

use std::sync::Arc;

use klamm_coordinator::partition_for;
use klamm_coordinator::transactions::{Producer, Protocol, TRANSACTIONS_TOPIC};
use klamm_protocol::ResponseError::{self, *};

use super::Transactions;
use super::calls::{Answer, Question};
use crate::replicas::{Partition, Verified};

impl Transactions {
    /// Leave for `producer` to append to each of `partitions`, which this broker must lead.
    pub async fn verify(
        &self,
        id: &str,
        producer: Producer,
        partitions: &[Arc<Partition>],
        add: bool,
    ) -> Vec<Result<Verified, ResponseError>> {
        let results = self.verify_once(id, producer, partitions, add).await;
        // Adding waits for the markers of the producer's last transaction, which look just like
        // markers that end this one. They are all written by now, so asking again tells which.
        let is_overtaken = |(partition, result): (&Arc<Partition>, &Result<Verified, _>)| {
            result.is_ok_and(|verified| partition.is_overtaken(verified))
        };
        if add && partitions.iter().zip(&results).any(is_overtaken) {
            return self.verify_once(id, producer, partitions, add).await;
        }
        results
    }

    async fn verify_once(
        &self,
        id: &str,
        producer: Producer,
        partitions: &[Arc<Partition>],
        add: bool,
    ) -> Vec<Result<Verified, ResponseError>> {
        let must_ask = add || self.replicas.settings().transaction_partition_verification_enable;
        let (mut results, mut doubtful, mut names) = (Vec::new(), Vec::new(), Vec::new());
        for (position, partition) in partitions.iter().enumerate() {
            let begun = partition.begin_verifying(producer);
            if must_ask && matches!(begun, Ok((_, false))) {
                doubtful.push(position);
                names.push((partition.log().topic_name().to_owned(), partition.log().id().index));
            }
            results.push(begun.map(|(verified, _)| verified));
        }
        if doubtful.is_empty() {
            return results;
        }
        let question = Question::Verify { id: id.to_owned(), producer, partitions: names, add };
        let answer = self.ask_coordinator(id, question).await;
        for (asked, position) in doubtful.into_iter().enumerate() {
            let known = partitions[position].log().producer(producer.id);
            // A marker from a later coordinator shows that this one has been replaced.
            let is_stale = (answer.coordinator_epoch.zip(known))
                .is_some_and(|(epoch, known)| epoch < known.coordinator_epoch);
            results[position] = match answer.result(asked) {
                _ if is_stale => Err(CoordinatorNotAvailable),
                Ok(()) => continue,
                Err(ProducerFenced) => Err(InvalidProducerEpoch),
                Err(NotCoordinator | CoordinatorLoadInProgress | RequestTimedOut) => {
                    Err(CoordinatorNotAvailable)
                }
                Err(error) => Err(error),
            };
        }
        results
    }

    async fn ask_coordinator(&self, id: &str, question: Question) -> Answer {
        let leader = (self.replicas.cluster().image().topic(TRANSACTIONS_TOPIC))
            .and_then(|topic| topic.partition(partition_for(id, topic.partitions.len()))?.leader);
        match leader {
            Some(leader) => self.ask(leader, question).await,
            None => Answer::missing(),
        }
    }

    pub(super) async fn answer_verify(
        &self,
        id: &str,
        producer: Producer,
        partitions: &[(String, i32)],
        add: bool,
    ) -> Answer {
        let partitions: Vec<_> = partitions.iter().map(|(name, it)| (name.as_str(), *it)).collect();
        let results = self.enrol(id, producer, &partitions, add).await;
        let mut answer = Answer::new(results);
        answer.coordinator_epoch =
            self.coordinators.coordinator(id).ok().map(|it| it.leader_epoch());
        answer
    }

    /// As the coordinator: whether each partition is in the transaction, after adding it if `add`.
    pub async fn enrol(
        &self,
        id: &str,
        producer: Producer,
        partitions: &[(&str, i32)],
        add: bool,
    ) -> Vec<Result<(), ResponseError>> {
        let enrolled = async {
            // Markers go only to topics that the coordinator has heard of.
            if !partitions.iter().all(|&partition| self.exists(partition)) {
                return Err(UnknownTopicOrPartition);
            }
            if add {
                let (coordinator, protocol) =
                    (self.after_markers(id).await?, Protocol::EpochPerTransaction);
                coordinator
                    .write(|shard, step| shard.add(step, id, producer, partitions, protocol))
                    .await??;
                return Ok(vec![Ok(()); partitions.len()]);
            }
            let coordinator = self.coordinators.coordinator(id)?;
            let verifying = coordinator.settle(|shard, _| {
                partitions.iter().map(|&it| shard.verify(id, producer, it)).collect::<Vec<_>>()
            });
            verifying.await
        };
        enrolled.await.unwrap_or_else(|error| vec![Err(error); partitions.len()])
    }

    pub fn exists(&self, (topic, index): (&str, i32)) -> bool {
        self.replicas.cluster().image().topic(topic).is_some_and(|it| it.partition(index).is_some())
    }
}
