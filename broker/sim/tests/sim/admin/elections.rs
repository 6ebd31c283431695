//! Who leads: on request, on a timer, and when brokers die.

use klamm_protocol::ResponseError::{self, *};
use klamm_protocol::messages::ElectLeadersRequest;
use klamm_protocol::messages::elect_leaders_request::TopicPartitions;
use klamm_sim::{A, Acks, B, C, Cluster, Sim, Topic};

use super::error;
use crate::common::{fail_over, three, versions};

const PREFERRED: i8 = 0;
const UNCLEAN: i8 = 1;

/// Asks C for an election in one partition, or in all.
fn elect(
    cluster: &mut Cluster,
    version: i16,
    kind: i8,
    only: Option<Topic>,
) -> Vec<Option<ResponseError>> {
    let named = only.map(|topic| {
        let named = TopicPartitions::default().with_topic(topic.wire_name());
        vec![named.with_partitions(vec![topic.index])]
    });
    let request = ElectLeadersRequest::default().with_election_type(kind);
    let topics = cluster.request(C, version, request.with_topic_partitions(named));
    let results = topics.replica_election_results.into_iter().flat_map(|it| it.partition_result);
    results.map(|result| error(result.error_code)).collect()
}

#[test]
fn the_preferred_leader_is_elected_on_request_at_every_version() {
    let (mut cluster, orders) = three();
    for version in versions::<ElectLeadersRequest>() {
        let ask = |cluster: &mut Cluster, only| elect(cluster, version, PREFERRED, only);
        assert_eq!(ask(&mut cluster, Some(orders)), [Some(ElectionNotNeeded)]);
        assert_eq!(ask(&mut cluster, Some(orders.partition(7))), [Some(UnknownTopicOrPartition)]);
        assert_eq!(ask(&mut cluster, None), []);
        fail_over(&mut cluster, orders);
        assert_eq!(ask(&mut cluster, Some(orders)), [Some(PreferredLeaderNotAvailable)]);
        cluster.recover();
        assert_eq!(ask(&mut cluster, None), [None]);
        cluster.run_until("A leads", |c| c.leader(orders) == Some(A));
    }
    assert_eq!(elect(&mut cluster, 2, 9, Some(orders)), [Some(InvalidRequest)]);
}

#[test]
fn an_offline_partition_names_the_election_that_brings_it_back() {
    for version in 1..=*versions::<ElectLeadersRequest>().end() {
        let mut cluster = Sim::seeded(1).controllers(1).brokers([A, B, C]).start();
        let orders = cluster.topic("orders").on([A, B]).create();
        let ask = |cluster: &mut Cluster| elect(cluster, version, UNCLEAN, Some(orders));
        cluster.produce(orders, "paid", Acks::All).expect_acked();
        assert_eq!(ask(&mut cluster), [Some(ElectionNotNeeded)]);
        cluster.stop(B);
        cluster.produce(orders, "lost", Acks::All).expect_acked();
        cluster.stop(A);
        assert_eq!(ask(&mut cluster), [Some(EligibleLeadersNotAvailable)]);

        cluster.wipe(A);
        cluster.recover();
        let command = "--election-type unclean --topic orders --partition 0";
        assert!(cluster.trace().iter().any(|line| line.contains(command)));
        assert_eq!(ask(&mut cluster), [None]);
        assert_eq!(cluster.consume(orders), ["paid"]);
    }
}

#[test]
fn leadership_returns_on_a_timer_unless_that_is_turned_off() {
    for (is_enabled, leader) in [(true, A), (false, B)] {
        let sim = Sim::seeded(1).brokers([A, B, C]).set("auto.leader.rebalance.enable", is_enabled);
        let mut cluster = sim.set("leader.imbalance.check.interval.seconds", 3).start();
        let orders = cluster.topic("orders").create();
        assert_eq!(fail_over(&mut cluster, orders), B);
        cluster.recover();
        cluster.run_for(std::time::Duration::from_secs(4));
        assert_eq!(cluster.leader(orders), Some(leader));
    }
}

#[test]
fn two_replicas_outlive_either_dead_broker() {
    for dead in [A, B] {
        let mut cluster = Sim::seeded(1).brokers([A, B, C]).start();
        let orders = cluster.topic("orders").on([A, B]).create();
        cluster.produce(orders, "paid", Acks::All).expect_acked();
        cluster.power_cut(dead);
        cluster.produce(orders, "shipped", Acks::All).expect_acked();
        assert_eq!(cluster.consume(orders), ["paid", "shipped"]);
    }
}

#[test]
fn three_replicas_outlive_any_two_dead_brokers_with_dedicated_controllers_and_min_isr_1() {
    for dead in [[A, B], [A, C], [B, C]] {
        let mut cluster = Sim::seeded(1).controllers(3).brokers([A, B, C]).start();
        let orders = cluster.topic("orders").min_insync(1).create();
        cluster.produce(orders, "paid", Acks::All).expect_acked();
        dead.into_iter().for_each(|node| cluster.power_cut(node));
        cluster.produce(orders, "shipped", Acks::All).expect_acked();
        assert_eq!(cluster.consume(orders), ["paid", "shipped"]);
    }
}
