use serde_json::{Value, json};

use super::world::{World, further_pool, pool, story};
use crate::State;
use crate::cluster::Kind;

#[test]
fn one_voter_grows_to_three_with_no_restart() {
    story(json!({"brokers": {"replicas": 1}}), |world| {
        world.scale(4);
        world.expect_ready();
        assert_eq!(world.voters(), [0, 1, 2]);
        assert!(world.take_restarts().is_empty());
        assert_eq!(world.brokers.count_on(3), 1);
    });
}

#[test]
fn the_voters_leave_a_pool_before_it_is_emptied_and_nothing_restarts() {
    story(json!({}), |world| {
        world.edit(json!({"brokers": {"replicas": 0}, "pools": [further_pool("fast", 100, 3)]}));
        world.expect_ready();
        assert_eq!(world.voters(), [100, 101, 102]);
        let steps = world.take_steps();
        let removals: Vec<_> = steps.iter().filter(|it| it.starts_with("remove voter")).collect();
        assert_eq!(removals, ["remove voter 2", "remove voter 0", "remove voter 1"]);
        assert!(!steps.iter().any(|step| step.contains(" Pod ")), "{steps:?}");

        // A node that starts now has to find the quorum without its founders.
        world.remove(Kind::Pod, "demo-fast-0");
        world.expect_ready();

        world.edit(json!({"brokers": {"replicas": 3}, "pools": null}));
        world.expect_ready();
        assert_eq!(world.voters(), [0, 1, 2]);
        assert!(
            world.objects.keys().all(|(kind, name)| *kind == Kind::Claim || !name.contains("fast"))
        );
    });
}

#[test]
fn dedicated_controllers_are_added_resized_and_removed() {
    story(json!({}), |world| {
        for (replicas, last) in [(3, 1002), (5, 1004), (1, 1000)] {
            world.edit(json!({"controllers": pool(replicas)}));
            world.expect_ready();
            assert_eq!(world.voters(), Vec::from_iter(1000..=last));
            assert!(world.take_restarts().is_empty());
        }
        world.request("restart", "now");
        world.expect_ready();
        assert_eq!(world.take_restarts().last().unwrap(), "demo-controller-0");
        assert_eq!(world.settings_of("demo-broker-0").roles.to_string(), "broker");

        world.scale(4);
        world.edit(json!({"controllers": null}));
        world.expect_ready();
        assert_eq!(world.voters(), [0, 1, 2]);
        assert_eq!(world.take_restarts(), ["demo-broker-2", "demo-broker-1", "demo-broker-0"]);
    });
}

#[test]
fn a_cluster_of_several_pools_is_founded_by_three_of_their_nodes() {
    story(json!({"brokers": {"replicas": 1}, "pools": [further_pool("more", 10, 4)]}), |world| {
        assert_eq!(world.voters(), [0, 10, 11]);
        assert_eq!(world.status().ready_brokers, Some(5));
    });
}

#[test]
fn a_voter_that_does_not_follow_the_quorum_stops_a_roll() {
    let mut world = World::running();
    world.brokers.voters.insert(0, 99);
    world.request("restart", "now");
    let (_, verdict) = world.settle();
    assert!(verdict.message.contains("voter 0 is not caught up"), "{verdict:?}");
    assert_eq!(world.all::<Value>(Kind::Pod).len(), 3);
}

#[test]
fn a_lost_quorum_is_recovered_only_with_the_value_that_the_status_names() {
    const OFFER: &str =
        "; only if lost for good: set klamm.recover.from=a-B_c:17 on node 2 and restart it";
    story(json!({}), |world| {
        world.brokers.voters.extend([(0, 98), (1, 99)]);
        world.excuses.insert("demo-broker-0".into(), format!("there is no leader yet{OFFER}"));
        world.run_pods();
        world.expect(State::Reconciling, "PodNotReady", "not ready yet (there is no leader yet)");

        world.excuses.insert("demo-broker-0".into(), format!("it has lost its quorum{OFFER}"));
        world.request("recover-quorum", "a-B_c:16");
        world.expect(State::Stalled, "QuorumLost", "klamm.dev/recover-quorum=a-B_c:17");
        assert!(world.take_restarts().is_empty());

        world.request("recover-quorum", "a-B_c:17");
        world.expect(State::Reconciling, "RecoveringQuorum", "from node 2");
        assert_eq!(world.get(Kind::ConfigMap, "demo-identity")["data"]["recoverFrom"], "a-B_c:17");
        world.brokers.voters.retain(|id, _| *id == 2);
        world.excuses.clear();
        world.expect_ready();
        assert_eq!(world.voters(), [0, 1, 2]);
        assert_eq!(world.take_restarts(), ["demo-broker-2"]);
        let shared = world.brokers.settings.entry(None).or_default();
        shared.insert("klamm.cleanup.paused".into(), "true".into());
        world.expect(State::Ready, "Reconciled", "retention and compaction are paused");
    });
}
