//! Seeded runs in which members, topics and coordinators come and go, and answers get lost.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::*;

struct Dice(DefaultHasher);

impl Dice {
    fn roll(&mut self, sides: usize) -> usize {
        sides.hash(&mut self.0);
        self.0.finish() as usize % sides
    }
}

fn rejoining(reader: &Reader) -> Reader {
    Reader { owned: BTreeSet::new(), ..reader.in_epoch(0) }
}

fn beat_or_rejoin(world: &mut World, reader: &mut Reader) {
    match world.beat(reader) {
        Ok(()) => {}
        Err(FencedMemberEpoch | UnknownMemberId) => *reader = rejoining(reader),
        Err(error) => panic!("{error}"),
    }
}

#[test]
fn no_partition_ever_has_two_readers_and_in_the_end_each_has_one() {
    for seed in 0..20_u64 {
        let mut dice = Dice(DefaultHasher::new());
        seed.hash(&mut dice.0);
        let mut world = World::on(Bench::with([("group.consumer.session.timeout.ms", "9999999")]));
        let mut readers = ["a", "b", "c", "d", "e"].map(Reader::new);
        for reader in &mut readers {
            reader.request.rebalance_timeout_ms = i32::MAX;
        }
        readers[0].request.server_assignor = (seed % 2 == 0).then(|| text("range"));
        for turn in 0..300 {
            let reader = &mut readers[dice.roll(5)];
            match dice.roll(20) {
                0 => {
                    let _may_not_have_joined = world.beat(&mut reader.in_epoch(-1));
                    *reader = rejoining(reader);
                }
                1 => {
                    *reader = reader.clone().with_pattern(["orders", "other", "o.*"][dice.roll(3)])
                }
                2 => world.set_topic("other", 100 + turn, dice.roll(8)),
                3 => world.fail_over(),
                4 | 5 => beat_or_rejoin(&mut world, &mut reader.clone()),
                6 => {
                    // The coordinator dies before it answers, with only some records replicated.
                    let kept_count = world.bench.log.len() + dice.roll(6);
                    beat_or_rejoin(&mut world, &mut reader.clone());
                    world.bench.log.truncate(kept_count);
                    world.bench.fail_over();
                }
                7 | 8 => world.bench.pass(700),
                _ => beat_or_rejoin(&mut world, reader),
            }
            let mut read = BTreeSet::new();
            let mut owned = readers.iter().flat_map(|reader| &reader.owned);
            assert!(owned.all(|id| read.insert(id)), "seed {seed}, turn {turn}");
        }
        readers[0] = readers[0].clone().with_pattern(".*");
        for _ in 0..6 {
            world.bench.pass(1000);
            readers.iter_mut().for_each(|reader| beat_or_rejoin(&mut world, reader));
        }
        let read_count: usize = readers.iter().map(|reader| reader.owned.len()).sum();
        let partition_count =
            world.bench.catalog.topics.values().map(|it| it.partition_count).sum();
        assert_eq!((world.state().0.as_str(), read_count), ("Stable", partition_count), "{seed}");
    }
}
