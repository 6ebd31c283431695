use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use klamm_api::DeletionPolicy;
use serde_json::{Value, json};

use super::world::{CLUSTER_ID, World};
use crate::State;
use crate::cluster::Kind;

fn reclaim_policies(world: &World) -> Vec<Value> {
    let volumes = world.all::<Value>(Kind::Volume).into_values();
    volumes.map(|volume| volume["spec"]["persistentVolumeReclaimPolicy"].clone()).collect()
}

#[test]
fn volumes_are_retained_until_deletion_is_asked_for() {
    let mut world = World::running();
    assert_eq!(reclaim_policies(&world), ["Retain"; 3]);

    world.cluster.spec.brokers.storage.deletion_policy = DeletionPolicy::Delete;
    assert!(world.restarts().is_empty());
    assert_eq!(reclaim_policies(&world), ["Delete"; 3]);
    let set = world.get(Kind::StatefulSet, "demo-broker");
    assert_eq!(set["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"], "Delete");
}

#[test]
fn without_the_right_to_volumes_the_status_says_so() {
    let mut world = World::new();
    world.may_read_volumes = false;
    assert!(world.started().plan().verdict.message.contains("can destroy the data"));
}

#[test]
fn a_cluster_returns_to_its_claims_or_volumes_as_it_was_founded() {
    for kept in [&[Kind::Claim, Kind::Volume][..], &[Kind::Volume]] {
        let mut world = World::new();
        world.cluster.spec.brokers.replicas = 1;
        let mut world = world.started();
        world.recreate(kept);
        world.cluster.spec.brokers.replicas = 3;
        world.environment.broker_image = "broker:2".into();
        world.settle();

        assert_eq!(world.get(Kind::ConfigMap, "demo-identity")["data"]["clusterId"], CLUSTER_ID);
        assert_eq!(world.get(Kind::Claim, "data-demo-broker-0")["spec"]["volumeName"], "volume-0");
        let status = world.plan().status;
        assert_eq!((status.voters, status.image.unwrap()), (vec![0], "broker:1".into()));
    }
}

#[test]
fn a_stateful_set_is_made_only_after_its_volumes_are_claimed() {
    let mut world = World::running();
    world.recreate(&[Kind::Volume]);
    let chain: Vec<_> = world.plan().chains.pop().unwrap().iter().map(|step| step.kind).collect();
    assert_eq!(chain.iter().filter(|kind| **kind == Kind::Claim).count(), 3);
    assert_eq!(chain.last(), Some(&Kind::StatefulSet));
}

#[test]
fn a_disk_that_was_replaced_on_purpose_does_not_come_back() {
    let mut world = World::running();
    world.objects.retain(|(kind, name), _| *kind == Kind::Service || !name.ends_with("broker-1"));
    assert!(world.settle().0.is_empty());
    world.run_pods();
    world.settle();

    world.recreate(&[Kind::Volume]);
    world.settle();
    assert_eq!(world.get(Kind::Claim, "data-demo-broker-1")["spec"]["volumeName"], "volume-3");
    assert_eq!(reclaim_policies(&world), ["Retain"; 4]);

    // Nor when the others have been deleted, and a new cluster takes the name.
    world.recreate(&[Kind::Volume]);
    world.objects.retain(|(_, name), _| name == "volume-1");
    world.settle();
    assert!(world.all::<Value>(Kind::Claim).is_empty());
    assert_eq!(world.plan().status.cluster_id, None);
}

#[test]
fn old_disks_refuse_a_smaller_cluster_or_another_quorum() {
    let mut world = World::new();
    world.cluster.spec.brokers.replicas = 5;
    let mut world = world.started();
    world.recreate(&[Kind::Volume]);
    world.cluster.spec.brokers.replicas = 3;
    let (done, verdict) = world.settle();
    assert!(done.is_empty() && verdict.message.ends_with("set it to 5"), "{verdict:?}");

    world.cluster.spec.brokers.replicas = 5;
    world.cluster.spec.controllers = Some(world.cluster.spec.brokers.clone());
    let (done, verdict) = world.settle();
    assert_eq!((done.len(), verdict.reason), (0, "QuorumChanged"));
}

#[test]
fn what_is_left_of_a_deleted_cluster_is_waited_for() {
    let mut world = World::running();
    world.recreate(&[Kind::Service, Kind::Claim]);
    let (done, verdict) = world.settle();
    assert_eq!((done.len(), verdict.reason), (0, "PredecessorLeaving"));

    world.recreate(&[Kind::Claim]);
    let claim = world.get(Kind::Claim, "data-demo-broker-0");
    claim["metadata"]["deletionTimestamp"] = json!("2030-01-01T00:00:00Z");
    assert!(world.settle().0.is_empty());
}

#[test]
fn a_record_from_a_newer_operator_is_refused_by_name() {
    let mut world = World::running();
    world.get(Kind::ConfigMap, "demo-identity")["data"]["identity"] = json!(r#"{"version": 2}"#);
    let (done, verdict) = world.settle();
    assert_eq!((done.len(), verdict.state), (0, State::Stalled));
    assert!(verdict.message.contains("ConfigMap demo-identity cannot be read (its version is 2"));
}

#[test]
fn a_deleted_claim_is_reported_and_stops_every_restart() {
    let mut world = World::running();
    let claim = world.get(Kind::Claim, "data-demo-broker-0");
    claim["metadata"]["deletionTimestamp"] = json!("2030-01-01T00:00:00Z");
    world.cluster.spec.image = Some("broker:2".into());
    assert!(world.restarts().is_empty());
    let verdict = world.plan().verdict;
    assert_eq!((verdict.state, verdict.reason), (State::Stalled, "ClaimDeleted"));
    assert!(verdict.message.contains("claim data-demo-broker-0 has been deleted"));
    assert!(verdict.message.contains("to keep the data, delete the KafkaCluster"));

    world.falter("demo-broker-0");
    world.set_container("demo-broker-0", json!({"restartCount": 3}));
    assert!(world.restarts().is_empty(), "not even a broken pod");

    world.config = None;
    world.cluster.spec.brokers.storage.deletion_policy = DeletionPolicy::Delete;
    assert!(world.plan().verdict.message.contains("deletionPolicy to Retain, then delete"));
}

#[test]
fn old_volumes_come_back_if_their_replacements_never_served() {
    let mut world = World::running();
    world.objects.retain(|(kind, _), _| ![Kind::Pod, Kind::Claim].contains(kind));
    world.create_pods();
    world.settle();
    assert_eq!(reclaim_policies(&world), ["Retain"; 6]);

    world.recreate(&[Kind::Volume]);
    world.settle();
    let claims = world.all::<Value>(Kind::Claim).into_values();
    let volumes: Vec<_> = claims.map(|claim| claim["spec"]["volumeName"].clone()).collect();
    assert_eq!(volumes, ["volume-0", "volume-1", "volume-2"]);
}

#[test]
fn old_disks_of_another_class_or_too_small_are_named() {
    for kept in [&[Kind::Claim, Kind::Volume][..], &[Kind::Volume]] {
        for (class, size, problem) in [
            (Some("fast"), "2Gi", Some(r#"class "slow" where storage.className is "fast""#)),
            (Some("slow"), "3G", Some("size 2Gi where storage.size is 3G")),
            (Some("slow"), "2048Mi", None),
            (None, "1Gi", None),
        ] {
            let mut world = World::new();
            let storage = &mut world.cluster.spec.brokers.storage;
            (storage.class_name, storage.size) = (Some("slow".into()), Quantity("2Gi".into()));
            let mut world = world.started();
            world.recreate(kept);
            let storage = &mut world.cluster.spec.brokers.storage;
            (storage.class_name, storage.size) = (class.map(Into::into), Quantity(size.into()));

            let (done, verdict) = world.settle();
            assert_eq!(done.is_empty(), problem.is_some(), "{verdict:?}");
            if let Some(problem) = problem {
                assert_eq!((verdict.state, verdict.reason), (State::Stalled, "StorageDiffers"));
                assert!(verdict.message.contains("data-demo-broker-0 is kept"), "{verdict:?}");
                assert!(verdict.message.contains(problem), "{verdict:?}");
            }
        }
    }
}

#[test]
fn an_unbound_claim_of_another_class_is_to_be_deleted() {
    let mut world = World::running();
    world.recreate(&[Kind::Claim]);
    world.get(Kind::Claim, "data-demo-broker-0")["spec"]["volumeName"].take();
    world.cluster.spec.brokers.storage.class_name = Some("fast".into());
    assert!(world.settle().1.message.ends_with("holds no data, so delete it"));
}

#[test]
fn going_back_to_retain_needs_no_valid_config() {
    let harms: [fn(&mut World); 3] = [
        |world| world.config = None,
        |world| world.set("num.partitions", json!("many")),
        |world| world.cluster.spec.listeners[0].tls = true,
    ];
    for harm in harms {
        let mut world = World::new();
        world.cluster.spec.brokers.storage.deletion_policy = DeletionPolicy::Delete;
        let mut world = world.started();
        harm(&mut world);
        world.cluster.spec.brokers.storage.deletion_policy = DeletionPolicy::Retain;
        assert!(world.restarts().is_empty());
        let set = world.get(Kind::StatefulSet, "demo-broker");
        assert_eq!(set["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"], "Retain");
        assert_eq!(reclaim_policies(&world), ["Retain"; 3]);
    }
}
