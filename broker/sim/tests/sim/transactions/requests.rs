//! Each request about transactions, at every version.

use klamm_protocol::ResponseError::{self, *};
use klamm_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTransaction;
use klamm_protocol::messages::describe_producers_request::TopicRequest;
use klamm_protocol::messages::write_txn_markers_request::{
    WritableTxnMarker, WritableTxnMarkerTopic,
};
use klamm_protocol::messages::*;
use klamm_sim::client::produced;

use super::*;
use crate::common::{refused, versions};
use klamm_sim::client::{FIRST, SECOND};

/// As `kafka-transactions.sh abort` sends it.
pub fn abort_request(
    writer: &Writer,
    topic: Topic,
    coordinator_epoch: i32,
) -> WriteTxnMarkersRequest {
    let topics = WritableTxnMarkerTopic::default().with_name(topic.wire_name());
    let marker = WritableTxnMarker::default()
        .with_producer_id(writer.producer_id)
        .with_producer_epoch(writer.epoch)
        .with_coordinator_epoch(coordinator_epoch)
        .with_topics(vec![topics.with_partition_indexes(vec![topic.index])]);
    WriteTxnMarkersRequest::default().with_markers(vec![marker])
}

fn fenced(version: i16, fencing_version: i16) -> i16 {
    if version < fencing_version { InvalidProducerEpoch.code() } else { ProducerFenced.code() }
}

#[test]
fn find_coordinator_names_the_leader_of_a_topic_made_to_the_settings() {
    let (mut cluster, _, writer) = begin(sim(1), SECOND);
    for version in versions::<FindCoordinatorRequest>().skip(1) {
        let request = FindCoordinatorRequest::default().with_key_type(1);
        let request = match version {
            ..4 => request.with_key(writer.id.0.clone()),
            _ => request.with_coordinator_keys(vec![writer.id.0.clone()]),
        };
        let response = cluster.request(A, version, request);
        let found = response.coordinators.first().map_or(response.node_id, |it| it.node_id);
        assert_eq!(found.0, coordinator(&cluster));
    }
    let topic = cluster.image().topic(STATE_TOPIC).unwrap();
    assert_eq!((topic.partitions[0].replicas.len(), topic.partitions[0].min_isr), (3, 2));
    assert_eq!(topic.configs["cleanup.policy"], "compact");
}

#[test]
fn init_producer_id_bumps_the_epoch() {
    let (mut cluster, orders, first) = begin(sim(2), SECOND);
    let (node, (_, other)) = (coordinator(&cluster), elsewhere(&cluster, orders));
    let anew = Writer::new(&cluster, "pay", SECOND).init_request();
    for version in versions::<InitProducerIdRequest>() {
        let mut init = |node, request: InitProducerIdRequest| {
            let it = cluster.request(node, version, request);
            (it.error_code, it.producer_id.0, it.producer_epoch)
        };
        assert_eq!(init(node, anew.clone()), (0, first.producer_id.0, version + 1));
        assert_eq!(init(other, anew.clone()), (NotCoordinator.code(), -1, -1));
        let endless = anew.clone().with_transaction_timeout_ms(i32::MAX);
        assert_eq!(init(node, endless).0, InvalidTransactionTimeout.code());
        let unnamed = anew.clone().with_transactional_id(Some(TransactionalId::default()));
        assert_eq!(init(node, unnamed).0, InvalidRequest.code());
        if version >= 3 {
            assert_eq!(init(node, first.init_request()).0, fenced(version, 4));
        }
    }
}

/// The code for each partition.
fn add(
    cluster: &mut Cluster,
    version: i16,
    asked: AddPartitionsToTxnRequest,
    verify_only: bool,
) -> Vec<i16> {
    let node = coordinator(cluster);
    let topics = if version < 4 {
        cluster.request(node, version, asked).results_by_topic_v3_and_below
    } else {
        let transaction = AddPartitionsToTxnTransaction::default()
            .with_transactional_id(asked.v3_and_below_transactional_id)
            .with_producer_id(asked.v3_and_below_producer_id)
            .with_producer_epoch(asked.v3_and_below_producer_epoch)
            .with_topics(asked.v3_and_below_topics)
            .with_verify_only(verify_only);
        let request = AddPartitionsToTxnRequest::default().with_transactions(vec![transaction]);
        cluster.request(node, version, request).results_by_transaction.remove(0).topic_results
    };
    topics.iter().map(|topic| topic.results_by_partition[0].partition_error_code).collect()
}

#[test]
fn add_partitions_adds_all_or_none() {
    let (mut cluster, orders, mut writer) = begin(sim(3), FIRST);
    for version in versions::<AddPartitionsToTxnRequest>() {
        let partly = writer.add_request(&[orders.partition(1), orders.partition(9)]);
        let expected = [OperationNotAttempted, UnknownTopicOrPartition].map(|it| it.code());
        assert_eq!(add(&mut cluster, version, partly, false), expected);
        let stale = writer.add_request(&[orders]).with_v3_and_below_producer_epoch(9);
        assert_eq!(add(&mut cluster, version, stale, false), [fenced(version, 2)]);
        assert_eq!(add(&mut cluster, version, writer.add_request(&[orders]), false), [0]);
        if version >= 4 {
            let asked = writer.add_request(&[orders, orders.partition(1)]);
            assert_eq!(add(&mut cluster, version, asked, true), [0, TransactionAbortable.code()]);
        } else {
            let asked = writer.add_request(&[state_topic(&cluster)]);
            assert_eq!(add(&mut cluster, version, asked, false), [TopicAuthorizationFailed.code()]);
        }
        assert_eq!(describe(&mut cluster, "pay").topics[0].partitions, [0]);
        cluster.block_on(writer.end(false)).unwrap();
    }
}

#[test]
fn add_offsets_adds_the_groups_partition_which_then_gets_a_marker() {
    let (mut cluster, _, mut writer) = begin(sim(4), FIRST);
    for version in versions::<AddOffsetsToTxnRequest>() {
        let request = AddOffsetsToTxnRequest::default()
            .with_transactional_id(writer.id.clone())
            .with_producer_id(writer.producer_id)
            .with_group_id(GroupId("billing".into()));
        let node = coordinator(&cluster);
        let stale = request.clone().with_producer_epoch(9);
        assert_eq!(cluster.request(node, version, stale).error_code, fenced(version, 2));
        assert_eq!(cluster.request(node, version, request).error_code, 0);
        let added = describe(&mut cluster, "pay").topics.remove(0);
        cluster.block_on(writer.end(true)).unwrap();
        await_state(&mut cluster, "pay", "CompleteCommit");

        let (name, index) = ("__consumer_offsets", added.partitions[0]);
        let offsets = Topic { name, id: cluster.image().topic(&added.topic).unwrap().id, index };
        assert_eq!(last_stable(&mut cluster, offsets), i64::from(version) + 1);
    }
}

#[test]
fn end_txn_can_be_retried_and_bumps_the_epoch_from_version_5() {
    let (mut cluster, orders, mut writer) = begin(sim(5), FIRST);
    let node = coordinator(&cluster);
    for version in versions::<EndTxnRequest>() {
        cluster.block_on(writer.write(orders, "paid")).unwrap();
        let mut end = |request: EndTxnRequest| {
            let it = cluster.request(node, version, request);
            (it.error_code, it.producer_id.0, it.producer_epoch)
        };
        assert_eq!(
            end(writer.end_request(true).with_producer_epoch(9)),
            (fenced(version, 2), -1, -1)
        );
        let unknown = writer.end_request(true).with_producer_id(ProducerId(1 << 40));
        assert_eq!(end(unknown).0, InvalidProducerIdMapping.code());
        let expected = if version >= 5 { (0, writer.producer_id.0, 1) } else { (0, -1, -1) };
        assert_eq!([(); 2].map(|()| end(writer.end_request(true))), [expected; 2]);
        assert_eq!(end(writer.end_request(false)).0, InvalidTxnState.code());
    }
    assert_eq!(committed(&mut cluster, orders).len(), versions::<EndTxnRequest>().len());
}

#[test]
fn produce_is_verified_before_version_12_and_adds_its_partition_from_then_on() {
    let (mut cluster, orders, mut writer) = begin(sim(6), FIRST);
    for version in versions::<ProduceRequest>() {
        cluster.block_on(writer.init()).unwrap();
        let request = writer.produce_request(orders, "void");
        let send = |cluster: &mut Cluster, node, request| {
            produced(cluster.request(node, version, request))
        };
        let anonymous = request.clone().with_transactional_id(None);
        assert_eq!(send(&mut cluster, A, anonymous), refused(TransactionalIdAuthorizationFailed));
        let misnamed = request.clone().with_transactional_id(Some(TransactionalId("x".into())));
        assert_eq!(send(&mut cluster, A, misnamed), refused(InvalidProducerIdMapping));
        assert_eq!(send(&mut cluster, B, request.clone()), refused(NotLeaderOrFollower));
        if version < 12 {
            let error = if version < 11 { InvalidTxnState } else { TransactionAbortable };
            assert_eq!(send(&mut cluster, A, request.clone()), refused(error));
            cluster.block_on(writer.add(orders)).unwrap();
        }
        assert!(send(&mut cluster, A, request).is_ok());
        assert_eq!(describe(&mut cluster, "pay").topics[0].partitions, [0]);
    }
}

#[test]
fn a_hanging_transaction_is_found_and_aborted_as_kafkas_tool_does_it() {
    let sim = sim(7).set("transaction.partition.verification.enable", false);
    let (mut cluster, orders, mut writer) = begin(sim, FIRST);
    let asked = [orders.wire_name(), TopicName("missing".into()), TopicName("a b".into())]
        .map(|name| TopicRequest::default().with_name(name).with_partition_indexes(vec![0]));
    let producers = DescribeProducersRequest::default().with_topics(asked.into());
    for (round, version) in (0..).zip(versions::<WriteTxnMarkersRequest>()) {
        let never_added = writer.produce_request(orders, "void");
        let offset = cluster.block_on(writer.send(&never_added)).unwrap();
        assert_eq!(last_stable(&mut cluster, orders), offset);

        let topics = cluster.request(A, 0, producers.clone()).topics;
        let codes: Vec<_> = topics.iter().map(|topic| topic.partitions[0].error_code).collect();
        assert_eq!(codes, [0, UnknownTopicOrPartition.code(), InvalidTopicException.code()]);
        let found = &topics[0].partitions[0].active_producers[0];
        assert_eq!((found.producer_id, found.last_sequence), (writer.producer_id, round));
        assert_eq!(found.current_txn_start_offset, offset);

        let mut abort = |node, topic, epoch| {
            let response = cluster.request(node, version, abort_request(&writer, topic, epoch));
            ResponseError::try_from_code(response.markers[0].topics[0].partitions[0].error_code)
        };
        assert_eq!(abort(B, orders, 5), Some(NotLeaderOrFollower));
        assert_eq!(abort(A, orders.partition(9), 5), Some(UnknownTopicOrPartition));
        assert_eq!(abort(A, orders, 5), None);
        assert_eq!(abort(A, orders, 4), Some(TransactionCoordinatorFenced));
        assert_eq!(last_stable(&mut cluster, orders), offset + 2);
    }
    assert!(committed(&mut cluster, orders).is_empty());
}

#[test]
fn transactions_are_described_and_listed_by_state_producer_age_and_pattern() {
    let (mut cluster, orders, mut writer) = begin(sim(8), SECOND);
    let mut idle = Writer::new(&cluster, "payroll", SECOND);
    cluster.block_on(idle.init()).unwrap();
    let (node, before_ms) = (coordinator(&cluster), cluster.now_ms());
    cluster.block_on(writer.write(orders.partition(2), "open")).unwrap();

    let open = describe(&mut cluster, "pay");
    assert_eq!((open.producer_id, open.transaction_timeout_ms), (writer.producer_id, 600_000));
    assert!((before_ms..=cluster.now_ms()).contains(&open.transaction_start_time_ms));
    assert_eq!((open.topics[0].topic.as_str(), &open.topics[0].partitions), ("orders", &vec![2]));
    let ids = ["", "missing"].map(|id| TransactionalId(id.into())).into();
    let request = DescribeTransactionsRequest::default().with_transactional_ids(ids);
    let states = cluster.request(node, 0, request).transaction_states;
    let codes: Vec<_> = states.iter().map(|state| state.error_code).collect();
    assert_eq!(codes, [InvalidRequest.code(), TransactionalIdNotFound.code()]);

    let all = ListTransactionsRequest::default;
    for version in versions::<ListTransactionsRequest>() {
        let mut list = |request: ListTransactionsRequest| {
            let response = cluster.request(node, version, request);
            let ids = response.transaction_states.iter().map(|it| it.transactional_id.as_str());
            let unknown = response.unknown_state_filters.iter().map(|it| it.as_str());
            Refusal::check(response.error_code)
                .map(|()| ids.chain(unknown).collect::<Vec<_>>().join(" "))
        };
        assert_eq!(list(all()).unwrap(), "pay payroll");
        let states = vec!["Ongoing".into(), "Odd".into()];
        assert_eq!(list(all().with_state_filters(states)).unwrap(), "pay Odd");
        assert_eq!(
            list(all().with_producer_id_filters(vec![idle.producer_id])).unwrap(),
            "payroll"
        );
        if version >= 1 {
            let ongoing = all().with_state_filters(vec!["Ongoing".into()]);
            assert_eq!(list(ongoing.with_duration_filter(60_000)).unwrap(), "");
        }
        if version >= 2 {
            let matching =
                |text: &'static str| all().with_transactional_id_pattern(Some(text.into()));
            assert_eq!(list(matching("p.y")).unwrap(), "pay");
            assert_eq!(list(matching("(")), refused(InvalidRegularExpression));
        }
    }
}
