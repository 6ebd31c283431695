//! Two troubles at once, where the way out of one must not wait for the other.

use serde_json::json;

use super::world::{World, further_pool, story};
use crate::cluster::Kind;

/// Everything goes on for a while, but the steps that mention `refused` fail.
fn run_refusing(world: &mut World, refused: &str) {
    for _ in 0..40 {
        for chain in world.plan().chains {
            let taken = chain.iter().take_while(|step| !step.to_string().contains(refused));
            taken.for_each(|step| world.apply(step));
        }
        world.tick();
    }
}

/// The pod's broker runs, and the pod has never been ready.
fn make_newcomer(world: &mut World, pod: &str) {
    world.falter(pod);
    let conditions = &mut world.get(Kind::Pod, pod)["status"]["conditions"];
    conditions[1]["lastTransitionTime"] = conditions[0]["lastTransitionTime"].clone();
    world.set_container(pod, json!({"state": {"running": {}}}));
}

#[test]
fn a_pool_whose_stateful_set_is_refused_can_be_taken_back() {
    let mut world = World::running();
    world.edit(json!({"pools": [further_pool("spare", 10, 2)]}));
    run_refusing(&mut world, "StatefulSet demo-spare");
    world.edit(json!({"pools": null}));
    run_refusing(&mut world, "StatefulSet demo-spare");
    assert_eq!(world.plan().verdict.reason, "Reconciled");
}

#[test]
fn a_setting_that_the_brokers_refuse_holds_up_no_drain() {
    let mut world = World::running();
    world.scale(4);
    world.expect_ready();
    world.set("log.retention.ms", json!(1_234_567));
    world.scale(3);
    run_refusing(&mut world, "log.retention.ms");
    assert_eq!(world.brokers.setting(None, "log.retention.ms"), None);
    assert!(world.find(Kind::Pod, "demo-broker-3").is_none());
}

#[test]
fn a_dead_voter_and_a_dead_broker_that_both_leave_do_not_wait_for_each_other() {
    story(json!({"brokers": {"replicas": 5}, "rackLabel": ""}), |world| {
        world.brokers.topics.clear();
        world.brokers.create("pair", &[&[0, 2], &[1, 4]]);
        world.failed_hosts.extend(["host-2".into(), "host-4".into()]);
        world.run_pods();
        world.scale(2);
        world.expect_ready();
        assert_eq!(world.voters(), [0, 1]);
    });
}

#[test]
fn a_pod_that_may_be_catching_up_is_not_restarted_on_a_guess() {
    let mut world = World::running();
    make_newcomer(&mut world, "demo-broker-2");
    world.outage = Some("timed out".into());
    world.request("restart", "now");
    assert!(world.restarts().is_empty());
    world.outage = None;
    assert_eq!(world.restarts(), ["demo-broker-2"]);
}

#[test]
fn a_crashing_pod_is_mended_before_one_that_is_catching_up() {
    story(json!({"brokers": {"replicas": 5}}), |world| {
        make_newcomer(world, "demo-broker-4");
        world.falter("demo-broker-3");
        world.set_container("demo-broker-3", json!({"restartCount": 3}));
        let mut processes = world.processes();
        processes.remove(&3);
        world.brokers.run(processes);
        world.request("restart", "now");
        // The model would start broker 3 again with every step.
        let brokers = world.brokers.clone();
        while world.find(Kind::Pod, "demo-broker-3").is_some() {
            world.brokers = brokers.clone();
            assert!(world.pass().0, "{:?}", world.plan().verdict);
        }
        assert_eq!(world.take_restarts(), ["demo-broker-3"]);
    });
}

#[test]
fn an_emptied_pool_keeps_its_stateful_set_while_a_departed_broker_has_a_replica() {
    story(json!({"pools": [further_pool("spare", 10, 1)]}), |world| {
        world.edit(json!({"pools": null}));
        for _ in 0..400 {
            if world.find(Kind::Pod, "demo-spare-0").is_some() {
                world.pass();
                world.tick();
            }
        }
        world.brokers.create("late", &[&[10]]);
        assert!(world.converge().message.contains("late-0 has no leader"));
        assert!(world.find(Kind::Pod, "demo-spare-0").is_none());
        assert!(world.find(Kind::StatefulSet, "demo-spare").is_some());
    });
}
