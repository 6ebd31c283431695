//! Changes and faults in any order, with passes cut short anywhere. The models check each step.

use serde_json::json;

use super::kubernetes::BAD_IMAGE;
use super::world::{World, further_pool, pool};
use crate::cluster::{Kind, Replicas};

fn change(world: &mut World, random: &mut fastrand::Rng) {
    let token = random.u16(..).to_string();
    match random.u8(..13) {
        0..=2 => world.scale(random.i32(2..=5)),
        3 => world.edit(json!({"pools": [further_pool("more", 10, random.i32(1..=3))]})),
        4 => world.edit(json!({"pools": null})),
        5 => world.edit(json!({"controllers": random.bool().then(|| pool(3))})),
        6 => world.edit(json!({"image": random.choice(["broker:1", "broker:2", BAD_IMAGE])})),
        7 => world.request("rebalance", &token),
        8 => world.request("replace", &format!("{}/{token}", random.i32(0..2))),
        9 => world.wish("orders", Replicas::Count(random.usize(1..=2))),
        10 => world.brokers.are_moves_slow ^= true,
        11 => world
            .edit(json!({"brokers": {"storage": {"size": format!("{}Gi", random.u8(10..20))}}})),
        _ => {
            // A node is drained.
            let pods = world.all::<serde_json::Value>(Kind::Pod).into_keys();
            if let Some(pod) = random.choice(pods).filter(|_| world.disruptions_allowed() > 0) {
                world.remove(Kind::Pod, &pod);
                world.brokers.run(world.kubernetes.processes());
            }
        }
    }
}

#[test]
fn the_cluster_gets_to_its_last_spec_and_loses_nothing() {
    let seeds = std::env::var("KLAMM_SEEDS").unwrap_or("0..2".into());
    let (first, end) = seeds.split_once("..").expect("KLAMM_SEEDS is a range, such as 100..200");
    let start = World::running();
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        println!("seed {seed}");
        let (mut world, mut random) = (start.clone(), fastrand::Rng::with_seed(seed));
        world.wish("orders", Replicas::Count(2));
        for _ in 0..100 {
            if random.u8(..6) == 0 {
                change(&mut world, &mut random);
            }
            for chain in world.plan().chains {
                let taken =
                    if random.u8(..4) == 0 { random.usize(..chain.len()) } else { chain.len() };
                chain[..taken].iter().for_each(|step| world.apply(step));
            }
            (0..random.u8(..3)).for_each(|_| world.tick());
        }
        world.edit(json!({"image": "broker:1"}));
        world.request("replace", "");
        world.brokers.are_moves_slow = false;
        world.expect_ready();
        let registered = world.brokers.registered.keys().copied();
        assert!(registered.eq(world.cluster.spec.broker_ids()) && world.brokers.lost.is_empty());
    }
}
