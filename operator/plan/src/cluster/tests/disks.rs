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
    world.objects.remove(&(Kind::Claim, "data-demo-broker-1".into()));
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
