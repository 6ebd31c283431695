use serde_json::json;

use super::world::{World, pool, story};
use crate::State;
use crate::cluster::Kind;

fn override_on(world: &mut World, node: i32, key: &str, value: i64) {
    let entry = json!([{"nodes": [node], "properties": {key: value}}]);
    world.config.as_mut().unwrap().spec.overrides = serde_json::from_value(entry).unwrap();
}

#[test]
fn a_dynamic_setting_is_set_repaired_and_removed_with_no_restart() {
    const KEY: &str = "message.max.bytes";
    story(json!({}), |world| {
        world.config.as_mut().unwrap().spec.overrides.clear();
        world.expect_ready();
        assert_eq!(world.take_restarts(), ["demo-broker-2"], "only the node whose file changed");

        world.brokers.settings.entry(None).or_default().insert("by.hand".into(), "1".into());
        world.set(KEY, json!(2e6));
        override_on(world, 1, KEY, 3_000_000);
        for _ in 0..2 {
            world.expect_ready();
            let values = [None, Some(0), Some(1)].map(|id| world.brokers.setting(id, KEY));
            assert_eq!(values, [Some("2000000"), None, Some("3000000")]);
            world.brokers.settings.get_mut(&None).unwrap().insert(KEY.into(), "5".into());
        }
        assert!(!world.file_of("demo-broker-1").contains(KEY), "it would outlast its removal");

        world.set(KEY, json!(null));
        world.config.as_mut().unwrap().spec.overrides.clear();
        world.recreate(&[Kind::Claim, Kind::Volume]);
        world.expect_ready();
        assert_eq!([None, Some(1)].map(|id| world.brokers.setting(id, KEY)), [None, None]);
        assert_eq!(world.brokers.setting(None, "by.hand"), Some("1"));
        assert!(world.take_restarts().is_empty());
    });
}

#[test]
fn a_rack_is_the_users_or_else_the_nodes() {
    story(json!({}), |world| {
        let racks = |world: &mut World| {
            world.expect_ready();
            [0, 1].map(|id| world.brokers.setting(Some(id), "broker.rack").map(str::to_owned))
        };
        assert_eq!(racks(world), [Some("zone-0".into()), Some("zone-1".into())]);
        world.set("broker.rack", json!("cellar"));
        assert_eq!(racks(world), [Some("cellar".into()), Some("cellar".into())]);
        world.set("broker.rack", json!(null));
        world.edit(json!({"rackLabel": ""}));
        assert_eq!(racks(world), [None, None]);
        assert!(world.take_restarts().is_empty());
    });
}

#[test]
fn no_value_adds_a_line_and_every_key_of_the_operators_is_refused() {
    let mut world = World::new();
    // A controller's overrides are the only free text that gets into a file.
    let rack = "a\nnode.id=7";
    let overrides = json!([{"nodes": [1000], "properties": {"broker.rack": rack}}]);
    world.config.as_mut().unwrap().spec.overrides = serde_json::from_value(overrides).unwrap();
    world.edit(json!({"controllers": pool(1)}));
    world.settle();
    world.create_pods();
    let settings = world.settings_of("demo-controller-0");
    assert_eq!((settings.node_id, settings.broker_rack.as_deref()), (1000, Some(rack)));

    let mut world = World::new();
    world.config.as_mut().unwrap().spec = Default::default();
    let file = world.clone().started().file_of("demo-broker-0");
    let defaults = ["auto.create.topics.enable", "initial.broker.registration.timeout.ms"];
    let keys = file.lines().map(|line| line.split_once('=').unwrap());
    for (key, value) in keys.filter(|(key, _)| !defaults.contains(key)) {
        let mut world = world.clone();
        world.set(key, json!(value));
        world.expect(State::Stalled, "InvalidSetting", &format!("the operator sets {key} "));
    }
}

#[test]
fn a_pod_template_adds_to_the_pods_and_overrides_nothing_of_the_operators() {
    let template = json!({
        "labels": {"team": "payments", "klamm.dev/cluster": "other"},
        "annotations": {"klamm.dev/revision": "mine"},
        "tolerations": [{"operator": "Exists"}],
        "topologySpreadConstraints": [],
        "serviceAccountName": "brokers",
        "env": [{"name": "RUST_LOG", "value": "debug"}, {"name": "KLAMM_POD", "value": "other"}],
    });
    story(json!({"brokers": {"podTemplate": template}}), |world| {
        let pod = world.get(Kind::Pod, "demo-broker-0").clone();
        let labels = &pod["metadata"]["labels"];
        assert_eq!([&labels["team"], &labels["klamm.dev/cluster"]], ["payments", "demo"]);
        for field in ["tolerations", "topologySpreadConstraints", "serviceAccountName"] {
            assert_eq!(pod["spec"][field], template[field]);
        }
        let env = pod["spec"]["containers"][0]["env"].to_string();
        assert!(env.contains("debug") && !env.contains("other"), "{env}");
        assert!(
            world.get(Kind::Claim, "data-demo-broker-0")["metadata"]["labels"]["team"].is_null()
        );
    });
}
