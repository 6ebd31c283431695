use klamm_client::TopicPartition;
use serde_json::{Value, json};

use super::world::{World, story};
use crate::State;
use crate::cluster::{Kind, Replicas};

fn volume(world: &mut World, id: i32) -> Value {
    world.get(Kind::Claim, &format!("data-demo-broker-{id}"))["spec"]["volumeName"].clone()
}

#[test]
fn a_broker_is_rebuilt_once_unless_it_has_the_only_copy() {
    story(json!({"brokers": {"replicas": 4}}), |world| {
        world.brokers.create("lonely", &[&[1]]);
        world.request("replace", "1");
        world.request("accept-data-loss", "1/earlier");
        world.expect(State::Stalled, "OnlyCopy", "only in-sync copy of lonely-0");
        assert_eq!(volume(world, 1), "volume-1");

        world.wish("lonely", Replicas::Count(2));
        world.expect_ready();
        assert_eq!(volume(world, 1), "volume-4");
        assert_eq!(world.take_restarts(), ["demo-broker-1"]);
        assert!(world.brokers.lost.is_empty() && world.brokers.votes(1));
        assert_eq!(
            world.get(Kind::Volume, "volume-1")["spec"]["persistentVolumeReclaimPolicy"],
            "Retain"
        );

        // Neither going back in Git nor applying it all again replaces anything.
        for request in ["3", "1"] {
            world.request("replace", request);
            world.expect_ready();
        }
        world.recreate(&[Kind::Volume]);
        world.expect_ready();
        assert_eq!(world.take_restarts(), ["demo-broker-3"]);
        assert_eq!(volume(world, 1), "volume-4");

        world.request("replace", "1/again");
        world.expect_ready();
        assert_eq!(volume(world, 1), "volume-6");
    });
}

#[test]
fn a_destroyed_voter_is_cleared_away_only_on_request_and_with_consent() {
    story(json!({}), |world| {
        world.brokers.create("lonely", &[&[0], &[1]]);
        world.failed_hosts.insert("host-1".into());
        world.run_pods();
        world.expect(State::Reconciling, "NodeDown", "host-1, which is down; if its disk is lost");
        world.now += k8s_openapi::jiff::SignedDuration::from_hours(1);
        world.expect(State::Stalled, "NodeDown", "klamm.dev/replace=1");
        world.request("replace", "1");
        world.expect(State::Stalled, "OnlyCopy", "klamm.dev/accept-data-loss=1");
        assert!(world.take_steps().is_empty());

        world.request("accept-data-loss", "1");
        world.expect_ready();
        assert!(world.take_steps().contains(&"force out Pod demo-broker-1".into()));
        assert_eq!(world.brokers.lost, [TopicPartition::new("lonely", 1)]);
        assert!(world.brokers.votes(1));
    });
}

#[test]
fn two_destroyed_brokers_do_not_wait_for_each_other() {
    story(json!({"brokers": {"replicas": 5}}), |world| {
        world.failed_hosts.extend(["host-2".into(), "host-3".into()]);
        world.run_pods();
        for id in ["2", "3"] {
            world.request("replace", id);
            world.converge();
        }
        world.expect_ready();
        assert!(world.brokers.lost.is_empty());
    });
}

#[test]
fn a_working_node_is_not_replaced_at_the_cost_of_the_quorum_or_the_isr() {
    story(json!({"brokers": {"replicas": 4}}), |world| {
        world.failed_hosts.insert("host-0".into());
        world.run_pods();
        world.request("replace", "1");
        world.expect(State::Stalled, "QuorumAtRisk", "node 1 is not replaced");
        world.request("replace", "3");
        world.expect(State::Reconciling, "Replacing", "pod demo-broker-0 is not ready");
        world.request("replace", "seven");
        world.expect(State::Stalled, "InvalidRequest", "names no node");

        // A request that is withdrawn in time leaves nothing behind.
        world.request("replace", "");
        world.failed_hosts.clear();
        world.expect_ready();
        assert!(world.take_restarts().is_empty());
    });
}

#[test]
fn a_request_that_a_new_cluster_comes_with_is_not_acted_on() {
    let mut world = World::new();
    ["replace", "restart", "rebalance"].into_iter().for_each(|what| world.request(what, "1"));
    world.expect_ready();
    assert!(world.take_restarts().is_empty());
}

#[test]
fn a_claim_that_was_deleted_by_hand_is_given_up_through_the_guard() {
    story(json!({}), |world| {
        let now = json!(world.now.to_string());
        world.get(Kind::Claim, "data-demo-broker-0")["metadata"]["deletionTimestamp"] = now;
        world.edit(json!({"stopped": true}));
        world.expect(State::Stalled, "ClaimDeleted", "klamm.dev/replace=0");
        assert_eq!(world.status().ready_brokers, Some(3));

        world.edit(json!({"stopped": false}));
        world.request("replace", "0");
        world.expect_ready();
        assert_eq!(volume(world, 0), "volume-3");
    });
}
