use klamm_client::TopicPartition;
use serde_json::json;

use super::brokers::{RATE, THROTTLED};
use super::world::{World, story};
use crate::State;
use crate::cluster::{Kind, Replicas};

fn plan_id(world: &World) -> String {
    world.status().rebalance.as_ref().unwrap().plan.clone()
}

#[test]
fn in_manual_mode_a_plan_is_published_and_waits_for_its_own_approval() {
    story(json!({"rebalance": {"mode": "Manual"}, "rackLabel": ""}), |world| {
        world.request("approve-plan", "another");
        world.scale(4);
        world.expect(State::Ready, "AwaitingApproval", "klamm.dev/approve-plan=");
        assert_eq!(world.brokers.count_on(3), 0);
        let moves = world.get(Kind::ConfigMap, "demo-plan")["data"]["moves"].to_string();
        assert!(moves.contains("orders"), "{moves}");
        world.request("approve-plan", &plan_id(world));
        world.expect_ready();
        assert_eq!(world.brokers.count_on(3), 9);

        world.scale(3);
        world.expect(State::Stalled, "AwaitingApproval", "draining brokers 3");
        world.brokers.are_moves_slow = true;
        world.request("approve-plan", &plan_id(world));
        world.expect(State::Reconciling, "Draining", "");
        world.request("approve-plan", "withdrawn");
        world.expect(State::Stalled, "AwaitingApproval", "");
        assert!(world.brokers.reassignments.is_empty());
    });
}

#[test]
fn a_request_evens_out_once_and_leaves_pinned_topics_alone() {
    story(json!({"rackLabel": ""}), |world| {
        for topic in ["crowded", "pinned", "later"] {
            world.brokers.create(topic, &[&[0][..]; 3]);
        }
        let later = world.brokers.topics.remove("later").unwrap();
        world.wish("pinned", Replicas::Pinned(vec![vec![0]; 3]));
        world.expect_ready();
        assert_eq!(world.brokers.copied_replicas, 0);

        world.request("rebalance", "now");
        world.expect_ready();
        assert_eq!(world.brokers.replicas_of("pinned"), [[0]; 3]);
        assert!(!world.brokers.replicas_of("crowded").contains(&vec![0]));
        assert_eq!(world.status().requests.as_ref().unwrap().rebalance.as_deref(), Some("now"));

        world.brokers.topics.insert("later".into(), later);
        world.recreate(&[Kind::Claim, Kind::Volume]);
        world.expect_ready();
        assert_eq!(world.brokers.replicas_of("later"), [[0]; 3]);
    });
}

#[test]
fn a_pin_that_blocks_a_drain_is_named() {
    story(json!({"brokers": {"replicas": 4}}), |world| {
        world.brokers.create("pinned", &[&[3]]);
        world.wish("pinned", Replicas::Pinned(vec![vec![3]]));
        world.scale(3);
        world.expect(State::Stalled, "CannotDrain", "KafkaTopic shop/pinned pins it to broker 3");
        assert_eq!(world.brokers.count_on(3), 1);
        world.wish("pinned", Replicas::Pinned(vec![vec![1]]));
        world.expect_ready();
        assert_eq!(world.brokers.replicas_of("pinned"), [[1]]);
    });
}

#[test]
fn a_topics_wishes_need_no_approval_and_leave_the_cluster_ready() {
    story(json!({"rebalance": {"mode": "Manual"}}), |world| {
        world.brokers.create("small", &[&[0], &[1]]);
        world.brokers.are_moves_slow = true;
        world.wish("small", Replicas::Count(3));
        world.expect(State::Ready, "Reconciled", "");
        assert!(!world.brokers.reassignments.is_empty());
        world.wish("small", Replicas::Count(1));
        world.expect_ready();
        assert_eq!(world.brokers.replicas_of("small"), [[0], [1]]);

        world.brokers.are_moves_slow = false;
        for pins in [vec![vec![2, 0], vec![1, 2]], vec![vec![0, 2], vec![1, 2]]] {
            world.wish("small", Replicas::Pinned(pins.clone()));
            world.expect_ready();
            assert!(world.brokers.replicas_of("small") == pins && world.are_leaders_preferred());
        }
        world.wish("small", Replicas::Count(4));
        world.expect(State::Ready, "Reconciled", "KafkaTopic shop/small: 4 replicas do not fit");
    });
}

#[test]
fn moves_go_in_batches_and_follow_the_throttle() {
    story(json!({"brokers": {"replicas": 4}, "rebalance": {"throttle": "1Ki"}}), |world| {
        world.brokers.are_moves_slow = true;
        world.scale(3);
        world.converge();
        assert_eq!(world.brokers.setting(None, RATE), Some("1024"));
        assert_eq!(world.brokers.reassignments.len(), 3, "one for each broker that receives");

        world.edit(json!({"rebalance": {"throttle": "1Gi"}}));
        world.brokers.topic_settings.clear();
        world.converge();
        assert_eq!(world.brokers.setting(None, RATE), Some("1073741824"));
        assert_eq!(world.brokers.reassignments.len(), 12);
        world.brokers.reassignments.keys().for_each(|id| world.brokers.assert_throttled(id));
    });
}

#[test]
fn the_moves_and_throttles_of_others_are_left_as_they_are() {
    story(json!({"brokers": {"replicas": 5}, "rackLabel": ""}), |world| {
        let theirs = TopicPartition::new("orders", 2);
        world.brokers.are_moves_slow = true;
        world.brokers.reassign(&theirs, &[2, 3, 0]);
        world.brokers.settings.entry(None).or_default().insert(RATE.into(), "7".into());
        let lists = [(THROTTLED.to_owned(), "1:0,2:0".to_owned())];
        world.brokers.topic_settings.insert("orders".into(), lists.into());
        let before = world.brokers.clone();

        for replicas in [3, 5] {
            world.scale(replicas);
            world.converge();
            assert_eq!(world.brokers.reassignments[&theirs], before.reassignments[&theirs]);
            assert_eq!(world.brokers.setting(None, RATE), Some("7"));
        }
        assert_eq!(world.brokers.reassignments, before.reassignments);
        assert_eq!(world.brokers.topic_settings, before.topic_settings);
        assert_eq!(world.brokers.settings[&None], before.settings[&None]);
    });
}

#[test]
fn a_topic_that_is_deleted_while_it_moves_holds_up_nothing() {
    story(json!({"brokers": {"replicas": 4}}), |world| {
        world.brokers.are_moves_slow = true;
        world.scale(3);
        world.converge();
        world.brokers.topics.clear();
        world.brokers.reassignments.clear();
        world.brokers.topic_settings.clear();
        world.expect_ready();
    });
}

#[test]
fn a_slow_move_does_not_hold_up_a_roll() {
    story(json!({}), |world| {
        world.brokers.are_moves_slow = true;
        world.scale(4);
        world.converge();
        world.request("restart", "now");
        world.expect(State::Reconciling, "Rebalancing", "");
        assert_eq!(world.take_restarts().len(), 4);
    });
}
