use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::brokers::PARTITION_BYTES;
use super::world::{World, further_pool, story};
use crate::State;
use crate::cluster::{Kind, Replicas};

fn five() -> Value {
    json!({"brokers": {"replicas": 5}, "rackLabel": ""})
}

fn registered(world: &World) -> Vec<i32> {
    world.brokers.registered.keys().copied().collect()
}

#[test]
fn added_brokers_get_their_share_with_the_fewest_copies_and_no_restart() {
    story(json!({"rackLabel": ""}), |world| {
        world.brokers.create_spread("more", 18, 3);
        world.scale(5);
        world.expect_ready();
        assert_eq!([0, 1, 2, 3, 4].map(|id| world.brokers.count_on(id)), [18; 5]);
        assert_eq!(world.brokers.copied_replicas, 36);
        let led = |id| world.brokers.partitions().filter(|one| one.leader == Some(id)).count();
        assert_eq!([0, 1, 2, 3, 4].map(led), [6; 5]);
        assert!(world.take_restarts().is_empty());
        assert_eq!(world.brokers.setting(None, "klamm.expected.brokers"), Some("5"));
    });
}

#[test]
fn every_partition_keeps_a_replica_in_every_zone() {
    story(json!({}), |world| {
        world.scale(6);
        world.expect_ready();
        assert_eq!(world.brokers.setting(Some(4), "broker.rack"), Some("zone-1"));
        for replicas in world.brokers.replicas_of("orders") {
            assert_eq!(BTreeSet::from_iter(replicas.iter().map(|id| id % 3)).len(), 3);
        }
        assert_eq!(world.brokers.count_on(5), 6);
    });
}

#[test]
fn leavers_are_cordoned_and_go_only_when_empty_whatever_is_killed() {
    story(five(), |world| {
        world.brokers.create("lonely", &[&[4]]);
        world.brokers.create_spread("__consumer_offsets", 5, 3);
        world.brokers.are_moves_slow = true;
        world.scale(3);
        world.expect(State::Reconciling, "Draining", "draining brokers 3, 4");
        let progress = world.status().rebalance.clone().unwrap();
        assert!(progress.approved && progress.moves_left == progress.moves);
        assert_eq!(progress.bytes_left as u64, 31 * PARTITION_BYTES);
        world.brokers.create_spread("during", 5, 3);
        assert!(world.brokers.replicas_of("during").concat().iter().all(|id| *id < 3));

        world.failed_hosts.insert("host-4".into());
        world.run_pods();
        world.brokers.are_moves_slow = false;
        world.expect(State::Reconciling, "NodeDown", "lonely-0 has no leader to copy from");
        assert_eq!(world.all::<Value>(Kind::Pod).len(), 5);

        world.failed_hosts.clear();
        world.expect_ready();
        assert_eq!(registered(world), [0, 1, 2]);
        assert!(world.find(Kind::Service, "demo-broker-3").is_none());
        assert_eq!(world.get(Kind::Budget, "demo-nodes")["spec"]["minAvailable"], 2);
        assert!(world.take_restarts().is_empty() && world.are_leaders_preferred());
        assert_eq!(world.all::<Value>(Kind::Claim).len(), 5);
    });
}

#[test]
fn scaling_back_cancels_the_drain_and_leaves_no_trace() {
    story(five(), |world| {
        let before = world.brokers.replicas_of("orders");
        world.brokers.are_moves_slow = true;
        world.scale(3);
        world.expect(State::Reconciling, "Draining", "");
        assert!(!world.brokers.reassignments.is_empty());
        world.scale(5);
        world.expect_ready();
        assert_eq!(world.brokers.replicas_of("orders"), before);
        assert_eq!(world.brokers.setting(Some(4), "cordoned.log.dirs"), None);
    });
}

#[test]
fn a_broker_returns_to_its_claim_and_gets_its_share_again() {
    story(five(), |world| {
        let claim = world.get(Kind::Claim, "data-demo-broker-4")["metadata"]["uid"].clone();
        for replicas in [3, 5] {
            world.scale(replicas);
            world.expect_ready();
        }
        assert_eq!(world.get(Kind::Claim, "data-demo-broker-4")["metadata"]["uid"], claim);
        assert_eq!(world.brokers.count_on(4), 12);
    });
}

#[test]
fn a_cluster_that_returns_smaller_starts_every_broker_and_then_drains() {
    story(five(), |world| {
        world.recreate(&[Kind::Volume]);
        world.scale(3);
        world.expect_ready();
        assert_eq!(registered(world), [0, 1, 2]);
    });
}

#[test]
fn brokers_that_never_started_can_be_taken_back() {
    story(json!({}), |world| {
        let mut broken = further_pool("spare", 10, 2);
        broken["podTemplate"] = json!({"nodeSelector": {"none": "such"}});
        world.edit(json!({"pools": [broken]}));
        world.settle();
        world.create_pods();
        world.edit(json!({"pools": null}));
        world.settle();
        world.create_pods();
        world.expect_ready();
        assert_eq!(world.all::<Value>(Kind::StatefulSet).len(), 1);
    });
}

#[test]
fn a_scale_down_that_cannot_succeed_does_not_begin() {
    story(json!({}), |world| {
        world.brokers.create_spread("__consumer_offsets", 3, 3);
        world.scale(1);
        world.expect(State::Stalled, "CannotDrain", "orders have more replicas than the 1 brokers");
        assert_eq!(world.brokers.setting(Some(2), "cordoned.log.dirs"), None);
        assert_eq!(world.voters(), [0, 1, 2]);

        world.wish("orders", Replicas::Count(1));
        world.expect_ready();
        assert_eq!((world.voters(), registered(world)), (vec![0], vec![0]));

        world.scale(3);
        world.expect_ready();
        assert_eq!(world.brokers.replicas_of("__consumer_offsets")[0].len(), 3);
    });
}

#[test]
fn a_drain_never_fills_its_targets() {
    story(five(), |world| {
        world.brokers.ballast.insert(0, 836 * PARTITION_BYTES);
        world.scale(3);
        world.expect(State::Stalled, "CannotDrain", "broker 0 would be over 85% full");
        assert_eq!(world.brokers.count_on(0), 14);
        assert!(world.status().warnings[0].contains("over 80% full on data-demo-broker-0;"));
        world.brokers.ballast.clear();
        world.expect_ready();
    });
}

#[test]
fn nothing_is_removed_or_moved_while_something_is_unknown() {
    let unknowns: [fn(&mut World); 2] =
        [|world| world.outage = Some("timed out".into()), |world| world.wishes = None];
    for unknown in unknowns {
        story(five(), |world| {
            unknown(world);
            world.scale(3);
            assert_eq!(world.converge().state, State::Reconciling);
            assert_eq!((world.all::<Value>(Kind::Pod).len(), world.brokers.count_on(4)), (5, 12));
        });
    }
}

#[test]
fn an_empty_leaver_waits_for_the_guard() {
    story(json!({}), |world| {
        world.edit(json!({"brokers": {"replicas": 4}, "rebalance": {"mode": "Manual"}}));
        world.converge();
        world.brokers.is_catching_up_slow = true;
        world.partition().isr = vec![0, 2];
        world.scale(3);
        world.expect(State::Reconciling, "RemovingNodes", "pod demo-broker-1 is not ready");
        world.brokers.is_catching_up_slow = false;
        world.expect_ready();
        assert_eq!(registered(world), [0, 1, 2]);
    });
}

#[test]
fn pools_keep_their_ids_while_they_have_nodes() {
    story(json!({"pools": [further_pool("old", 10, 2)]}), |world| {
        world.edit(json!({"pools": [further_pool("old", 20, 2)]}));
        world.expect(State::Stalled, "PoolsDiffer", "set its firstNodeId to 10");
        world.edit(json!({"pools": [further_pool("new", 11, 2)]}));
        world.expect(
            State::Stalled,
            "PoolsDiffer",
            "node 11 would be in both pool old and pool new",
        );

        world.edit(json!({"pools": null}));
        world.recreate(&[Kind::Claim, Kind::Volume]);
        world.expect(State::Stalled, "PoolsDiffer", "add a pool old with firstNodeId 10");
        world.edit(json!({"pools": [further_pool("old", 10, 0)]}));
        world.expect_ready();
        assert_eq!(registered(world), [0, 1, 2]);
    });
}
