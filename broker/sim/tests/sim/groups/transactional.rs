//! Offsets that are committed as part of a transaction.

use klamm_protocol::messages::txn_offset_commit_request::*;
use klamm_sim::client::{FIRST, Refusal, SECOND, Writer, insist};

use super::*;
use crate::common::refused;

/// A transactional producer, with the `version` of TxnOffsetCommit that it speaks.
struct Pipeline {
    writer: Writer,
    version: i16,
}

fn start(seed: u64) -> (Cluster, Topic) {
    let sim = sim(seed).brokers([A, B, C]).set("transaction.state.log.num.partitions", 1);
    let mut cluster = sim.set("offsets.topic.num.partitions", 3).start();
    let orders = cluster.topic("orders").create();
    (cluster, orders)
}

impl Pipeline {
    fn start(cluster: &mut Cluster, version: i16) -> Self {
        let mut writer = Writer::new(cluster, "pipe", if version < 5 { FIRST } else { SECOND });
        cluster.block_on(writer.init()).unwrap();
        Self { writer, version }
    }

    /// From version 5 the commit itself adds the group to the transaction.
    fn commit(
        &self,
        cluster: &mut Cluster,
        by: &Consumer,
        topic: Topic,
        offset: i64,
    ) -> Result<(), Refusal> {
        if self.version < 5 {
            let request = AddOffsetsToTxnRequest::default()
                .with_transactional_id(self.writer.id.clone())
                .with_producer_id(self.writer.producer_id)
                .with_producer_epoch(self.writer.epoch)
                .with_group_id(by.group.clone());
            let client = cluster.client();
            cluster.block_on(insist(&client, 3, &request, |it| Refusal::check(it.error_code)))?;
        }
        Refusal::check(self.commit_unannounced(cluster, by, topic, offset))
    }

    fn commit_unannounced(
        &self,
        cluster: &mut Cluster,
        by: &Consumer,
        topic: Topic,
        offset: i64,
    ) -> i16 {
        let partition = TxnOffsetCommitRequestPartition::default()
            .with_partition_index(topic.index)
            .with_committed_offset(offset);
        let asked = TxnOffsetCommitRequestTopic::default().with_partitions(vec![partition]);
        let mut request = TxnOffsetCommitRequest::default()
            .with_transactional_id(self.writer.id.clone())
            .with_producer_id(self.writer.producer_id)
            .with_producer_epoch(self.writer.epoch)
            .with_group_id(by.group.clone())
            .with_topics(vec![asked.with_name(topic.wire_name()).with_topic_id(topic.id)]);
        if self.version >= 3 {
            request.member_id = by.member_id.clone();
            request.generation_id_or_member_epoch = by.generation;
        }
        cluster.request(by.coordinator, self.version, request).topics[0].partitions[0].error_code
    }

    fn end(&mut self, cluster: &mut Cluster, is_commit: bool) {
        cluster.block_on(self.writer.end(is_commit)).unwrap();
    }
}

impl Consumer {
    /// The group's offset, once no transaction can change it.
    fn stable_offset(&self, cluster: &mut Cluster, topic: Topic) -> i64 {
        let patient = Self { wants_stable: true, ..self.clone() };
        for _ in 0..300 {
            match patient.fetch(cluster, Some(topic)) {
                Ok(offsets) => return offsets[0],
                Err(code) => assert_eq!(code, UnstableOffsetCommit.code()),
            }
            cluster.run_for(Duration::from_millis(100));
        }
        panic!("the offset stays unstable");
    }
}

#[test]
fn offsets_follow_their_transaction_at_every_version() {
    let (mut cluster, orders) = start(1);
    let cluster = &mut cluster;
    for version in versions::<TxnOffsetCommitRequest>() {
        let mut member = Consumer::new(&format!("group-{version}"), 7 + version % 4);
        member.settle(cluster);
        let patient = Consumer { wants_stable: true, ..member.clone() };
        let mut writer = Pipeline::start(cluster, version);
        if version < 5 {
            let unknown = if version < 4 { InvalidTxnState } else { TransactionAbortable };
            assert_eq!(writer.commit_unannounced(cluster, &member, orders, 9), unknown.code());
        }

        assert_eq!(writer.commit(cluster, &member, orders, 1), Ok(()));
        assert_eq!(member.fetch(cluster, Some(orders)), Ok(vec![-1]));
        assert_eq!(patient.fetch(cluster, Some(orders)), Err(UnstableOffsetCommit.code()));
        writer.end(cluster, true);
        assert_eq!(member.stable_offset(cluster, orders), 1);

        assert_eq!(writer.commit(cluster, &member, orders, 2), Ok(()));
        assert_eq!(patient.fetch(cluster, None), Err(UnstableOffsetCommit.code()));
        let missing = orders.partition(1);
        assert_eq!(writer.commit(cluster, &member, missing, 2), refused(UnknownTopicOrPartition));
        if version >= 3 {
            let zombie = Consumer { generation: 0, ..member.clone() };
            assert_eq!(writer.commit(cluster, &zombie, orders, 2), refused(IllegalGeneration));
        }
        writer.end(cluster, false);
        assert_eq!(member.stable_offset(cluster, orders), 1);
    }
}

#[test]
fn a_successor_aborts_the_offsets_of_the_producer_that_it_fences() {
    let (mut cluster, orders) = start(2);
    let cluster = &mut cluster;
    let mut outsider = Consumer::new("g", 9);
    outsider.find(cluster, A);
    let zombie = Pipeline::start(cluster, 5);
    assert_eq!(zombie.commit(cluster, &outsider, orders, 1), Ok(()));
    Pipeline::start(cluster, 5);
    assert_eq!(zombie.commit(cluster, &outsider, orders, 2), refused(InvalidProducerEpoch));
    assert_eq!(outsider.stable_offset(cluster, orders), -1);
}

#[test]
fn pending_offsets_and_their_endings_outlive_coordinators() {
    let (mut cluster, orders) = start(3);
    let cluster = &mut cluster;
    let mut outsider = Consumer::new("g", 9);
    outsider.find(cluster, A);
    let mut writer = Pipeline::start(cluster, 5);
    let mut expected = -1;
    for (offset, is_commit) in [(1, true), (2, false), (3, true)] {
        assert_eq!(writer.commit(cluster, &outsider, orders, offset), Ok(()));
        cluster.kill(outsider.coordinator);
        outsider.find(cluster, outsider.another_broker());
        assert_eq!(outsider.fetch(cluster, Some(orders)), Ok(vec![expected]));
        let patient = Consumer { wants_stable: true, ..outsider.clone() };
        assert_eq!(patient.fetch(cluster, Some(orders)), Err(UnstableOffsetCommit.code()));

        writer.end(cluster, is_commit);
        expected = if is_commit { offset } else { expected };
        assert_eq!(outsider.stable_offset(cluster, orders), expected);
        cluster.recover();
        cluster.run_for(Duration::from_secs(1));
        outsider.find(cluster, A);
    }
}
