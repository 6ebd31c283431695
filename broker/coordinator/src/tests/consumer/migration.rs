//! Live groups that change protocol.

use super::*;
use crate::records::embedded::{read_assignment, write_assignment};

/// A consumer on the classic protocol.
struct Guest {
    id: String,
    generation: i32,
    owned: Vec<i32>,
    /// It goes on reading while it rejoins.
    is_cooperative: bool,
}

impl Guest {
    fn joining(&self) -> JoinGroupRequest {
        let kept = if self.is_cooperative { self.owned.clone() } else { Vec::new() };
        // Version 1: the topics, no user data, and the partitions as an assignment lists them.
        let owned = write_assignment(&[], &vec![("orders", kept)]);
        let parts = [&[0, 1], &SUBSCRIPTION[2..], &[0xff; 4], &owned[2..owned.len() - 4]];
        let mut request = joining(&self.id, &["range"]);
        request.protocols[0].metadata = parts.concat().into();
        request
    }

    /// Rejoins if its heartbeat says so.
    fn poll(&mut self, bench: &mut Bench) {
        if bench.heartbeat(&self.id, self.generation) == Ok(()) {
            return;
        }
        let ticket = bench.join_at(9, self.joining());
        self.generation = bench.joined(ticket).generation_id;
        let ticket = bench.sync(&self.id, self.generation);
        let synced = bench.synced(ticket);
        assert_eq!(synced.error_code, 0);
        let assigned = read_assignment(&synced.assignment).unwrap();
        self.owned = assigned.into_iter().flat_map(|(_, indexes)| indexes).collect();
    }
}

/// A classic group whose one member has all of `orders`.
fn classic(world: &mut World, is_cooperative: bool) -> Guest {
    let mut guest = Guest { id: String::new(), generation: 1, owned: Vec::new(), is_cooperative };
    let ticket = world.bench.join_at(3, guest.joining());
    world.bench.pass(INITIAL_DELAY_MS);
    (guest.id, guest.owned) = (world.bench.joined(ticket).member_id.to_string(), vec![0, 1, 2, 3]);
    let own = SyncGroupRequestAssignment::default()
        .with_member_id(text(&guest.id))
        .with_assignment(write_assignment(&[], &vec![("orders", guest.owned.clone())]));
    world.bench.sync_with(&guest.id, 1, vec![own]);
    guest
}

#[test]
fn a_live_group_goes_to_the_consumer_protocol_and_back_with_no_partition_shared() {
    for is_cooperative in [false, true] {
        let mut world = World::new();
        let mut guest = classic(&mut world, is_cooperative);
        let mut reader = Reader::new("new");
        for _ in 0..4 {
            world.beat(&mut reader).unwrap();
            assert!(reader.indexes().iter().all(|index| !guest.owned.contains(index)));
            world.fail_over();
            assert_eq!(world.bench.commit(&guest.id, guest.generation, at("orders", 1)), Ok(()));
            guest.poll(&mut world.bench);
        }
        assert_eq!((&guest.owned, reader.indexes()), (&vec![0, 1], vec![2, 3]));
        assert_eq!(world.state(), ("Stable".into(), 2));
        assert_eq!(world.bench.commit(&guest.id, 9, at("orders", 1)), Err(IllegalGeneration));

        world.beat(&mut reader.in_epoch(-1)).unwrap();
        guest.poll(&mut world.bench);
        assert_eq!(guest.owned, [0, 1, 2, 3]);
        assert_eq!(world.bench.heartbeat(&guest.id, guest.generation), Err(RebalanceInProgress));
        assert_eq!(world.bench.state(), ("PreparingRebalance".into(), 1));
        world.fail_over();
        assert_eq!(world.bench.commit(&guest.id, guest.generation, at("orders", 2)), Ok(()));
    }
}

#[test]
fn a_guest_joins_a_group_on_the_consumer_protocol_and_is_evicted_if_it_will_not_rejoin() {
    let mut world = World::new();
    let mut reader = Reader::new("new");
    world.settle([&mut reader]);
    let mut guest =
        Guest { id: String::new(), generation: -1, owned: Vec::new(), is_cooperative: false };
    let ticket = world.bench.join_at(9, guest.joining());
    assert_eq!(world.bench.joined(ticket).error_code, MemberIdRequired.code());
    guest.id = world.bench.joined(ticket).member_id.to_string();
    for _ in 0..3 {
        guest.poll(&mut world.bench);
        world.beat(&mut reader).unwrap();
    }
    assert_eq!(guest.owned, [2, 3]);

    world.set_topic("orders", ORDERS.as_u128(), 6);
    for _ in 0..REBALANCE_MS / 5000 {
        assert_eq!(world.bench.heartbeat(&guest.id, guest.generation), Err(RebalanceInProgress));
        world.bench.pass(5000);
    }
    world.settle([&mut reader]);
}

#[test]
fn an_upgrade_answers_the_joins_that_were_waiting() {
    let mut world = World::new();
    let guest = classic(&mut world, false);
    let newcomer = Guest { id: String::new(), ..guest };
    let ticket = world.bench.join_at(3, newcomer.joining());
    world.beat(&mut Reader::new("new")).unwrap();
    assert_eq!(world.bench.joined(ticket).error_code, RebalanceInProgress.code());
    assert_eq!(world.state().1, 3);
}

#[test]
fn the_policy_can_forbid_mixing_the_protocols() {
    let mut world = World::on(Bench::with([("group.consumer.migration.policy", "disabled")]));
    let guest = classic(&mut world, false);
    assert_eq!(world.beat(&mut Reader::new("new")), Err(GroupIdNotFound));
    world.bench.leave(dynamic(&guest.id)).unwrap();
    world.beat(&mut Reader::new("new")).unwrap();
    let ticket = world.bench.join_at(9, guest.joining());
    assert_eq!(world.bench.joined(ticket).error_code, InconsistentGroupProtocol.code());
}
