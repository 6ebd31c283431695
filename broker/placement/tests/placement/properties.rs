//! What every plan promises, on clusters made from seeds.

use std::collections::BTreeSet;

use fastrand::Rng;
use klamm_placement::rebalance::{Disk, FULL_PERCENT, Goal, Standing, Wanted};

use crate::world::{GIB, RACKS, World, for_seeds};

const PINS: [&[i32]; 5] = [&[0], &[1, 0], &[2, 1, 0], &[1, 1], &[99]];

/// Replicas anywhere, in topics whose sizes are far apart.
fn scattered(random: &mut Rng, racks: usize, largest_bytes: u64) -> World {
    let mut world = World::new(random.usize(3..9), racks);
    for topic in 0..random.usize(1..8) {
        let (replicas, bytes) = (random.usize(1..=3), largest_bytes >> random.u32(0..8));
        let mut ids: Vec<i32> = (0..random.i32(3..=world.brokers.len() as i32)).collect();
        for _ in 0..random.usize(1..14) {
            random.shuffle(&mut ids);
            world.add(&ids[..replicas], random.u64(bytes / 2..=bytes), Wanted::AsIs);
            world.partitions.last_mut().unwrap().topic = topic.to_string();
        }
    }
    world
}

/// Also with uneven racks, brokers of every standing, and wishes that may be impossible.
fn troubled(random: &mut Rng) -> World {
    let mut world = scattered(random, 0, 8 * GIB);
    let racks = &RACKS[..random.usize(0..=4)];
    for broker in &mut world.brokers {
        broker.rack = random.choice(racks).copied();
        broker.standing = match random.u8(..20) {
            0 => Standing::Unavailable,
            1 => Standing::Cordoned,
            2..5 => Standing::Leaving,
            _ => Standing::Active,
        };
    }
    for held in &mut world.partitions {
        held.wanted = match random.u8(..12) {
            0 => Wanted::Pinned(random.choice(PINS).unwrap()),
            1 => Wanted::Count(random.usize(0..6)),
            _ => Wanted::AsIs,
        };
    }
    world
}

fn limit_disks(world: &mut World, random: &mut Rng) {
    for (used, broker) in world.bytes().into_iter().zip(&mut world.brokers) {
        let free_bytes = random.u64(..30 * GIB);
        broker.disk = Some(Disk { total_bytes: used + free_bytes, free_bytes });
    }
}

fn either_goal(random: &mut Rng) -> Goal {
    if random.bool() { Goal::Even } else { Goal::Required }
}

#[test]
fn a_partition_gets_what_it_wants_or_an_obstacle() {
    for_seeds(|random| {
        let mut world = troubled(random);
        if random.bool() {
            limit_disks(&mut world, random);
        }
        let (before, goal) = (world.clone(), either_goal(random));
        let plan = world.plan(goal);
        assert_eq!(plan, before.plan(goal));
        world.apply(&plan.moves);
        let standing = |id: &i32| before.brokers[*id as usize].standing;
        for (at, (old, new)) in before.partitions.iter().zip(&world.partitions).enumerate() {
            let count = new.replicas.len();
            assert_eq!(BTreeSet::from_iter(&new.replicas).len(), count);
            let mut added = new.replicas.iter().filter(|id| !old.replicas.contains(id));
            assert!(added.all(|id| standing(id) == Standing::Active));
            let is_content = |replicas: &[i32]| {
                replicas.iter().all(|id| standing(id) != Standing::Leaving)
                    && match old.wanted {
                        Wanted::AsIs => replicas.len() == old.replicas.len(),
                        Wanted::Count(wanted) => replicas.len() == wanted,
                        Wanted::Pinned(ids) => replicas == ids,
                    }
            };
            let is_blocked = plan.obstacles.iter().any(|it| it.partition == Some(at));
            assert_ne!(is_content(&new.replicas), is_blocked, "{old:?} became {new:?}");
            assert!(!is_blocked || count == old.replicas.len());
            if is_content(&old.replicas) {
                assert!(goal == Goal::Even || old.replicas == new.replicas);
                assert!(world.racks_of(&new.replicas) >= world.racks_of(&old.replicas));
            }
        }
    });
}

#[test]
fn no_disk_fills_even_if_every_copy_lands_before_anything_is_deleted() {
    for_seeds(|random| {
        let mut world = troubled(random);
        limit_disks(&mut world, random);
        let moves = world.plan(Goal::Even).moves;
        for broker in &world.brokers {
            let arriving = moves.iter().filter(|it| it.replicas.contains(&broker.id));
            let arriving = arriving.map(|it| &world.partitions[it.partition]);
            let new = arriving.filter(|held| !held.replicas.contains(&broker.id));
            let bytes: u64 = new.map(|held| held.bytes).sum();
            let Disk { total_bytes, free_bytes } = broker.disk.unwrap();
            let used = total_bytes - free_bytes + bytes;
            assert!(bytes == 0 || used <= total_bytes * FULL_PERCENT / 100 + 1);
        }
    });
}

#[test]
fn a_finished_plan_leaves_nothing_to_do() {
    for_seeds(|random| {
        let (mut world, goal) = (troubled(random), either_goal(random));
        world.settle(goal);
        assert_eq!(world.plan(goal).moves, []);
    });
}

/// Applies a few moves of each new plan until there are none, and returns the bytes copied.
fn settle_piecemeal(world: &mut World, random: &mut Rng) -> u64 {
    let mut copied_bytes = 0;
    for _ in 0..4 * world.partitions.len() {
        let mut moves = world.plan(Goal::Even).moves;
        if moves.is_empty() {
            return copied_bytes;
        }
        if random.bool() {
            random.shuffle(&mut moves);
        }
        moves.truncate(random.usize(1..6));
        world.apply(&moves);
        copied_bytes += moves.iter().map(|it| it.copied_bytes).sum::<u64>();
    }
    panic!("still planning {:?}", world.plan(Goal::Even));
}

#[test]
fn planning_again_after_any_part_of_a_plan_finishes_it() {
    for_seeds(|random| {
        let mut world = troubled(random);
        let planned: u64 = world.plan(Goal::Even).moves.iter().map(|it| it.copied_bytes).sum();
        let copied = settle_piecemeal(&mut world, random);
        // A later plan may pick other replicas, of other sizes.
        assert!(copied <= planned * 3 / 2 + 16 * GIB, "planned {planned}, copied {copied}");
    });
}

#[test]
fn tight_disks_do_not_make_it_go_round_in_circles() {
    for_seeds(|random| {
        let mut world = troubled(random);
        limit_disks(&mut world, random);
        settle_piecemeal(&mut world, random);
    });
}

#[test]
fn counts_even_out_with_the_fewest_copies_possible_however_often_it_plans() {
    for_seeds(|random| {
        let mut world = scattered(random, 0, 0);
        world.partitions.iter_mut().for_each(|held| held.bytes = 1);
        let mut counts = world.replicas();
        counts.sort_unstable();
        let (total, brokers) = (counts.iter().sum::<u64>(), counts.len() as u64);
        let surplus = |(rank, count): (u64, &u64)| count.saturating_sub((total + rank) / brokers);
        let fewest: u64 = (0..).zip(&counts).map(surplus).sum();

        assert_eq!(world.clone().settle(Goal::Even), fewest);
        assert_eq!(settle_piecemeal(&mut world, random), fewest);
        assert!(world.gap(&world.replicas()) <= 1, "{:?}", world.replicas());
    });
}

#[test]
fn every_partition_comes_to_span_all_the_racks_it_can() {
    for_seeds(|random| {
        let racks = random.usize(1..=3);
        let mut world = scattered(random, racks, GIB);
        world.settle(Goal::Even);
        for held in &world.partitions {
            assert_eq!(world.racks_of(&held.replicas), racks.min(held.replicas.len()));
        }
        for rack in 0..racks {
            let counts = world.replicas().into_iter().skip(rack).step_by(racks);
            assert!(counts.clone().max().unwrap() - counts.min().unwrap() <= 1);
        }
    });
}

#[test]
fn added_brokers_get_their_share_of_replicas_leaders_and_bytes_and_little_more_is_copied() {
    for_seeds(|random| {
        let racks = 3 * random.usize(0..2);
        let mut world = World::new(3, racks);
        for _ in 0..random.usize(3..8) {
            let bytes = (8 * GIB) >> random.u32(0..6);
            world.add_topic(random.usize(12..30), 3, || random.u64(bytes / 2..=bytes));
        }
        world.grow_to(if racks == 0 { random.usize(4..8) } else { 6 }, racks);
        let plan = world.plan(Goal::Even);
        world.apply(&plan.moves);

        assert!(world.gap(&world.replicas()) <= 1, "{:?}", world.replicas());
        assert!(world.gap(&world.leaders()) <= 1, "{:?}", world.leaders());
        let bytes = world.bytes();
        let mean = bytes.iter().sum::<u64>() / bytes.len() as u64;
        assert!(world.gap(&bytes) <= (mean / 10).max(8 * GIB), "{bytes:?}");
        let copied: u64 = plan.moves.iter().map(|it| it.copied_bytes).sum();
        let share = mean * (bytes.len() as u64 - 3);
        assert!(copied <= share * 11 / 10, "copied {copied} for a share of {share}");
    });
}
