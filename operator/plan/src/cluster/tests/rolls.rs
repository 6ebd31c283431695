use k8s_openapi::jiff::SignedDuration;
use serde_json::{Value, json};

use super::world::World;
use crate::State;
use crate::cluster::Kind;

fn changed_image() -> World {
    let mut world = World::running();
    world.cluster.spec.image = Some("broker:2".into());
    world
}

#[test]
fn every_change_restarts_each_pod_once_and_the_controller_last() {
    let changes: [fn(&mut World); 4] = [
        |world| world.cluster.spec.image = Some("broker:2".into()),
        |world| world.set("log.retention.hours", json!(1)),
        |world| world.cluster.spec.listeners[0].port = 9192,
        |world| {
            world.cluster.spec.brokers.resources =
                serde_yaml::from_str("limits: {cpu: 1}").unwrap();
        },
    ];
    for change in changes {
        let mut world = World::running();
        change(&mut world);
        for pod in ["demo-broker-2", "demo-broker-0", "demo-broker-1"] {
            assert_eq!(world.restarts(), [pod]);
            assert_eq!(world.plan().verdict.state, State::Reconciling);
            world.run_pods();
        }
        assert!(world.restarts().is_empty());
        assert_eq!(world.plan().verdict.state, State::Ready);
        assert_eq!(world.all::<Value>(Kind::ConfigMap).len(), 2, "old settings are cleared away");
    }
}

#[test]
fn a_pod_keeps_its_settings_until_its_turn() {
    let mut world = World::running();
    world.set("num.partitions", json!(9));
    world.settle();
    world.run_pods();
    assert_eq!(world.settings_of("demo-broker-2").num_partitions, 9);
    assert_eq!(world.settings_of("demo-broker-1").num_partitions, 6);
}

#[test]
fn a_new_default_image_or_a_respelt_value_restarts_nothing() {
    let mut world = World::running();
    world.environment.broker_image = "broker:2".into();
    world.set("num.partitions", json!("6"));
    assert!(world.settle().0.is_empty());
    assert_eq!(world.plan().status.image.unwrap(), "broker:1");
}

#[test]
fn the_guard_waits_and_names_what_for() {
    type Harm = fn(&mut World);
    let cases: [(Harm, &str); 4] = [
        (|world| world.partition().isr = vec![0, 2], "broker 1 is not in sync for orders-0"),
        (|world| world.partition().leader = None, "partition orders-0 has no leader"),
        (|world| world.metadata = Err("timed out".into()), "timed out"),
        (
            |world| {
                ["demo-broker-0", "demo-broker-1"].into_iter().for_each(|pod| world.falter(pod))
            },
            "pod demo-broker-0 is not ready",
        ),
    ];
    for (harm, blocker) in cases {
        let mut world = changed_image();
        harm(&mut world);
        assert!(world.restarts().is_empty());
        let verdict = world.plan().verdict;
        assert!(verdict.message.contains(blocker), "{verdict:?}");
    }
}

#[test]
fn no_pod_is_deleted_until_its_stateful_set_has_seen_the_change() {
    let mut world = changed_image();
    world.partition().isr = vec![];
    world.settle();
    world.run_pods();
    let set = world.get(Kind::StatefulSet, "demo-broker");
    set["metadata"]["generation"] = json!(2);
    set["status"] = json!({"observedGeneration": 1});
    assert!(world.restarts().is_empty());
}

#[test]
fn a_bad_image_takes_one_pod_and_the_revert_heals_it() {
    let mut world = changed_image();
    assert_eq!(world.restarts(), ["demo-broker-2"]);
    world.create_pods();
    world.set_container("demo-broker-2", json!({"state": {"waiting": {"reason": "ErrImagePull"}}}));
    world.partition().isr = vec![0, 1];

    // A healthy pod that stumbles now must not be given the bad image too.
    world.falter("demo-broker-0");
    let (done, verdict) = world.settle();
    assert_eq!(
        (done.len(), verdict.state, verdict.reason),
        (0, State::Stalled, "ImageUnavailable")
    );

    world.cluster.spec.image = None;
    assert_eq!(world.restarts(), ["demo-broker-2"]);
}

#[test]
fn a_cluster_that_never_started_takes_a_correction_on_every_pod() {
    let mut world = World::new();
    world.cluster.spec.image = Some("misspelt".into());
    world.settle();
    world.create_pods();
    world.cluster.spec.image = None;
    assert_eq!(world.restarts().len(), 3);
}

#[test]
fn pods_that_keep_crashing_are_quoted_and_take_a_correction() {
    let mut world = World::running();
    for pod in ["demo-broker-0", "demo-broker-1"] {
        world.falter(pod);
        let end = json!({"exitCode": 1, "reason": "Error", "message": "starting\nno space\n"});
        world.set_container(pod, json!({"restartCount": 3, "lastState": {"terminated": end}}));
    }
    assert_eq!(world.plan().verdict.message, "pod demo-broker-0 keeps crashing: no space");
    world.cluster.spec.image = Some("broker:2".into());
    assert_eq!(world.restarts(), ["demo-broker-0", "demo-broker-1"]);
}

#[test]
fn an_unschedulable_pod_stalls_the_cluster_in_the_end() {
    let mut world = World::running();
    world.get(Kind::Pod, "demo-broker-1")["status"]["conditions"] = json!([{
        "type": "PodScheduled", "status": "False", "message": "Insufficient cpu",
        "lastTransitionTime": world.now.to_string(),
    }]);
    let verdict = world.plan().verdict;
    assert_eq!(verdict.message, "pod demo-broker-1 cannot be scheduled: Insufficient cpu");
    assert_eq!(verdict.state, State::Reconciling);
    world.now += SignedDuration::from_mins(6);
    assert_eq!(world.plan().verdict.state, State::Stalled);
}

#[test]
fn a_webhook_that_rewrites_the_template_does_not_hold_up_a_roll() {
    let mut world = changed_image();
    world.settle();
    world.run_pods();
    let template = &mut world.get(Kind::StatefulSet, "demo-broker")["spec"]["template"];
    template["spec"]["containers"][0]["image"] = json!("mirror/broker:2");
    let steps: Vec<_> = world.plan().steps().map(ToString::to_string).collect();
    assert_eq!(steps, ["update StatefulSet demo-broker", "delete Pod demo-broker-0"]);
}

#[test]
fn a_renamed_listener_still_reaches_the_pods_that_have_yet_to_roll() {
    let mut world = World::running();
    world.cluster.spec.listeners[0].name = "renamed".into();
    world.settle();
    for service in ["demo-bootstrap", "demo-broker-0"] {
        let port = &world.get(Kind::Service, service)["spec"]["ports"][0];
        assert_eq!(*port, json!({"name": "renamed", "port": 9092, "targetPort": 9092}));
    }
}

#[test]
fn a_long_wait_stalls_says_where_to_look_and_clears_by_itself() {
    type Harm = fn(&mut World);
    let cases: [(Harm, &str); 4] = [
        (|world| world.falter("demo-broker-1"), "kubectl logs demo-broker-1"),
        (
            |world| {
                world.falter("demo-broker-0");
                world.objects.remove(&(Kind::Pod, "demo-broker-1".into()));
            },
            "kubectl describe statefulset demo-broker",
        ),
        (
            |world| {
                let now = json!(world.now.to_string());
                world.get(Kind::Pod, "demo-broker-1")["metadata"]["deletionTimestamp"] = now;
            },
            "kubectl describe pod demo-broker-1",
        ),
        (|world| world.metadata = Err("timed out".into()), "port 9091"),
    ];
    for (harm, remedy) in cases {
        let mut world = World::running();
        harm(&mut world);
        for state in [State::Reconciling, State::Reconciling, State::Stalled, State::Stalled] {
            let verdict = world.report();
            assert_eq!(verdict.state, state, "{verdict:?}");
            assert_eq!(verdict.message.contains(remedy), state == State::Stalled);
            world.now += SignedDuration::from_mins(6);
        }
        world.objects.retain(|(kind, _), _| *kind != Kind::Pod);
        world.run_pods();
        assert_eq!(world.report().state, State::Ready);
    }
}

#[test]
fn a_slow_roll_does_not_use_up_the_patience_for_a_missing_pod() {
    let mut world = changed_image();
    world.partition().isr = vec![0, 2];
    world.settle();
    assert_eq!(world.report().reason, "Rolling");
    world.now += SignedDuration::from_mins(60);
    world.partition().isr = vec![0, 1, 2];
    world.settle();
    for _ in 0..2 {
        let verdict = world.report();
        assert_eq!((verdict.state, verdict.reason), (State::Reconciling, "PodMissing"));
    }
}
