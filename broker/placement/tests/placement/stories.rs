//! Small clusters, and the plans that a person would expect for them.

use klamm_placement::rebalance::{Cause, Disk, Goal, Move, Plan, Standing, Wanted};

use crate::world::{GIB, World};

fn causes(plan: &Plan) -> Vec<Cause> {
    plan.obstacles.iter().map(|obstacle| obstacle.cause.clone()).collect()
}

#[test]
fn an_even_cluster_is_left_alone() {
    let mut world = World::new(6, 3);
    world.add_topic(12, 3, || GIB);
    assert_eq!(world.plan(Goal::Even), Plan::default());
    assert_eq!(World::default().plan(Goal::Even), Plan::default());
}

#[test]
fn new_brokers_get_a_share_of_the_busy_topic_and_not_only_empty_partitions() {
    let mut world = World::new(3, 0);
    world.add_topic(10, 3, || 1000);
    world.add_topic(50, 3, || 0);
    world.grow_to(5, 0);
    assert_eq!(world.settle(Goal::Even), 72);
    assert_eq!((world.replicas(), world.leaders()), (vec![36; 5], vec![12; 5]));
    assert!(world.gap(&world.bytes()) <= 2000, "{:?}", world.bytes());
}

#[test]
fn a_drain_copies_only_what_the_leavers_hold() {
    let mut world = World::new(5, 0);
    world.add_topic(20, 2, || GIB);
    world.brokers[4].standing = Standing::Leaving;
    assert_eq!(world.settle(Goal::Required), 8);
    assert_eq!(world.replicas(), [10, 10, 10, 10, 0]);
}

#[test]
fn a_replica_on_an_unknown_broker_is_replaced_on_the_missing_rack() {
    let mut world = World::new(6, 3);
    world.add(&[0, 1, 77], GIB, Wanted::AsIs);
    world.add(&[2], 0, Wanted::AsIs);
    let moves = world.plan(Goal::Required).moves;
    assert_eq!(moves, [Move { partition: 0, replicas: vec![0, 1, 5], copied_bytes: GIB }]);
}

#[test]
fn a_lower_count_drops_the_absent_then_the_rack_mate_and_keeps_the_leader() {
    let mut world = World::new(6, 3);
    world.brokers[2].standing = Standing::Unavailable;
    world.add(&[0, 2, 3, 1], GIB, Wanted::Count(2));
    let moves = world.plan(Goal::Required).moves;
    assert_eq!(moves, [Move { partition: 0, replicas: vec![0, 1], copied_bytes: 0 }]);
}

#[test]
fn large_replicas_are_traded_for_small_ones() {
    let mut world = World::new(2, 0);
    for _ in 0..4 {
        world.add(&[0], 10 * GIB, Wanted::AsIs);
        world.add(&[1], 0, Wanted::AsIs);
    }
    assert_eq!(world.settle(Goal::Even), 4);
    assert_eq!(world.bytes(), [20 * GIB; 2]);
}

#[test]
fn leadership_is_passed_along_a_chain() {
    let mut world = World::new(3, 0);
    for replicas in [[0, 1], [0, 1], [1, 2]] {
        world.add(&replicas, 0, Wanted::AsIs);
    }
    world.add(&[2], 0, Wanted::Pinned(&[2]));
    world.add(&[0], 0, Wanted::Pinned(&[0]));
    world.add(&[1, 2], 0, Wanted::Pinned(&[1, 2]));
    world.add(&[2, 0], 0, Wanted::Pinned(&[2, 0]));
    world.add(&[0, 2], 0, Wanted::Pinned(&[0, 2]));
    world.add(&[1], 0, Wanted::Pinned(&[1]));
    assert_eq!(world.leaders(), [4, 3, 2]);
    assert_eq!(world.settle(Goal::Even), 0);
    assert_eq!(world.leaders(), [3, 3, 3]);
}

#[test]
fn what_cannot_be_done_is_explained() {
    let mut world = World::new(3, 0);
    world.brokers[1].disk = Some(Disk { total_bytes: 10 * GIB, free_bytes: 2 * GIB });
    world.brokers[2].standing = Standing::Leaving;
    world.add(&[0, 1, 2], 0, Wanted::AsIs);
    world.add(&[0, 2], GIB, Wanted::AsIs);
    world.add(&[2], 0, Wanted::Pinned(&[2]));
    let plan = world.plan(Goal::Required);
    assert_eq!(plan.moves, []);
    let expected = [
        Cause::TooFewBrokers { replicas: 3, brokers: 2 },
        Cause::NoRoom { broker: 1, bytes: GIB },
        Cause::PinnedToLeaver { broker: 2 },
    ];
    assert_eq!(causes(&plan), expected);
}

#[test]
fn evening_out_waits_for_an_absent_broker_and_names_a_full_one() {
    let mut world = World::new(1, 0);
    world.add_topic(4, 1, || GIB);
    world.grow_to(2, 0);
    world.brokers[1].standing = Standing::Unavailable;
    let plan = world.plan(Goal::Even);
    assert_eq!((plan.moves.len(), causes(&plan)), (0, vec![Cause::Unavailable { broker: 1 }]));

    world.brokers[1].standing = Standing::Active;
    world.brokers[1].disk = Some(Disk { total_bytes: 2 * GIB, free_bytes: 2 * GIB });
    let plan = world.plan(Goal::Even);
    assert_eq!(
        (plan.moves.len(), causes(&plan)),
        (1, vec![Cause::NoRoom { broker: 1, bytes: GIB }])
    );
}
