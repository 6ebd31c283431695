//! What `assign` promises, on clusters made from seeds.

use std::collections::BTreeSet;

use crate::world::{RACKS, World, for_seeds};

#[test]
fn new_partitions_span_all_the_racks_they_can_and_their_leaders_are_even() {
    for_seeds(|random| {
        let mut world = World::new(random.usize(1..12), 0);
        world.brokers.iter_mut().for_each(|broker| broker.rack = random.choice(RACKS));
        let racks = BTreeSet::from_iter(world.brokers.iter().map(|broker| broker.rack)).len();
        for _ in 0..3 {
            let (first, replicas) = (world.partitions.len(), random.usize(1..=world.brokers.len()));
            world.add_topic(random.usize(1..20), replicas, || 0);
            for held in &world.partitions[first..] {
                assert_eq!(BTreeSet::from_iter(&held.replicas).len(), replicas);
                assert_eq!(world.racks_of(&held.replicas), racks.min(replicas));
            }
            assert!(world.gap(&world.leaders()) <= 1, "{:?}", world.leaders());
        }
    });
}
