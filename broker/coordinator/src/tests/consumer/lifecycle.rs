use super::*;

#[test]
fn a_partition_moves_only_after_its_reader_has_given_it_up() {
    let mut world = World::new();
    let [mut a, mut b] = ["a", "b"].map(Reader::new);
    world.beat(&mut a).unwrap();
    assert_eq!((a.epoch(), a.indexes()), (2, vec![0, 1, 2, 3]));
    world.beat(&mut b).unwrap();
    assert_eq!((b.epoch(), b.indexes()), (3, vec![]));

    world.beat(&mut a).unwrap();
    assert_eq!((a.epoch(), a.indexes()), (2, vec![0, 1]));
    world.fail_over();
    world.beat(&mut b).unwrap();
    assert_eq!((b.indexes(), world.state()), (vec![], ("Reconciling".into(), 2)));

    world.beat(&mut a).unwrap();
    world.beat(&mut b).unwrap();
    assert_eq!((a.epoch(), b.indexes(), world.state()), (3, vec![2, 3], ("Stable".into(), 2)));
}

#[test]
fn a_quiet_heartbeat_writes_nothing_and_repeats_no_assignment() {
    let mut world = World::new();
    let [a, _] = world.pair();
    world.set_topic("unrelated", 1, 1);
    let record_count = world.bench.log.len();
    let request = a.request.with_subscribed_topic_names(None).with_rebalance_timeout_ms(-1);
    assert_eq!(world.send(&request).unwrap().assignment, None);
    assert_eq!(world.bench.log.len(), record_count);
}

#[test]
fn only_a_missed_answer_excuses_a_wrong_epoch() {
    let mut world = World::new();
    let [mut a, b] = world.pair();
    assert_eq!(world.beat(&mut a.in_epoch(4)), Err(FencedMemberEpoch));
    assert_eq!(world.beat(&mut a.in_epoch(1)), Err(FencedMemberEpoch));
    assert_eq!(world.beat(&mut Reader { owned: b.owned, ..a.in_epoch(2) }), Err(FencedMemberEpoch));
    assert_eq!(world.beat(&mut Reader::new("stranger").in_epoch(3)), Err(UnknownMemberId));
    a = a.in_epoch(2);
    world.beat(&mut a).unwrap();
    assert_eq!(a.epoch(), 3);
}

#[test]
fn the_silent_and_the_stubborn_are_evicted() {
    let mut world = World::new();
    let [mut a, mut b] = world.pair();
    world.bench.pass(44_999);
    world.beat(&mut a).unwrap();
    world.bench.pass(1);
    assert_eq!(world.beat(&mut b), Err(UnknownMemberId));
    world.settle([&mut a]);

    let mut c = Reader::new("c");
    world.beat(&mut c).unwrap();
    world.beat(&mut a.clone()).unwrap();
    world.bench.pass(REBALANCE_MS - 1);
    world.beat(&mut a.clone()).unwrap();
    world.bench.pass(1);
    world.settle([&mut c]);
    assert_eq!(c.owned.len(), 4);
}

#[test]
fn a_static_member_restarts_without_a_new_epoch() {
    let mut world = World::new();
    let (mut a, mut b) = (Reader::new("a").with_instance("pod"), Reader::new("b"));
    world.settle([&mut a, &mut b]);
    let mut restarted = Reader::new("z").with_instance("pod");
    assert_eq!(world.beat(&mut restarted), Err(UnreleasedInstanceId));

    world.beat(&mut a.in_epoch(-2)).unwrap();
    world.fail_over();
    world.beat(&mut restarted).unwrap();
    assert_eq!((restarted.epoch(), &restarted.owned), (a.epoch(), &a.owned));
    world.fail_over();
    assert_eq!(world.beat(&mut a), Err(FencedInstanceId));

    assert_eq!(world.bench.leave(MemberId { id: "", instance_id: Some("pod") }), Ok(()));
    world.settle([&mut b]);
}

#[test]
fn members_who_start_together_share_one_target() {
    let mut world = World::on(Bench::new());
    let [mut a, mut b, mut c] = ["a", "b", "c"].map(Reader::new);
    [&mut a, &mut b, &mut c].into_iter().for_each(|reader| world.beat(reader).unwrap());
    assert_eq!((c.epoch(), world.state()), (2, ("Assigning".into(), 3)));
    world.bench.pass(1000);
    world.settle([&mut a, &mut b, &mut c]);
    assert_eq!(c.epoch(), 4);
}

#[test]
fn a_dropped_topic_is_revoked_before_the_next_target() {
    let mut world = World::on(Bench::new());
    let mut a = Reader::new("a");
    world.beat(&mut a).unwrap();
    a.request.subscribed_topic_names = Some(Vec::new());
    world.beat(&mut a).unwrap();
    assert_eq!((a.epoch(), a.indexes()), (2, vec![]));
}

#[test]
fn the_assignor_that_most_ask_for_is_used() {
    let mut world = World::new();
    let [mut a, mut b] = world.pair();
    b.request.server_assignor = Some(text("sticky"));
    assert_eq!(world.beat(&mut b), Err(UnsupportedAssignor));
    b = b.with_instance("pod").in_epoch(0);
    (b.request.server_assignor, b.owned) = (Some(text("range")), BTreeSet::new());
    world.settle([&mut a, &mut b]);
    assert_eq!(&*world.describe().unwrap().assignor_name, "range");
    assert_eq!((b.indexes(), a.indexes()), (vec![0, 1], vec![2, 3]));
}

#[test]
fn a_pattern_follows_topics_as_they_come_grow_and_go() {
    let mut world = World::new();
    let mut a = Reader::new("a").with_pattern(r"\Qlog.\E\d+|\pL+ers");
    world.set_topic("log.1x", 1, 1);
    world.set_topic("logs1", 2, 1);
    for (id, partition_count, owned_count) in [(3, 2, 6), (3, 5, 9), (3, 0, 4), (4, 1, 5)] {
        world.set_topic("log.1", id, partition_count);
        world.fail_over();
        world.settle([&mut a]);
        assert_eq!(a.owned.len(), owned_count);
    }
}

#[test]
fn a_refused_member_leaves_no_group_behind() {
    let mut world = World::new();
    for pattern in ["[", "a)(b", r"(a)\1", "((a{1000}){1000}){1000}"] {
        let mut reader = Reader::new("a").with_pattern(pattern);
        assert_eq!(world.beat(&mut reader), Err(InvalidRegularExpression), "{pattern}");
    }
    let joining = Reader::new("a").request.with_topic_partitions(Some(Vec::new()));
    for flawed in [
        joining.clone().with_member_id(text(" ")),
        joining.clone().with_group_id(text("").into()),
        joining.clone().with_rack_id(Some(text(&"r".repeat(40_000)))),
        joining.clone().with_rebalance_timeout_ms(-1),
        joining.clone().with_topic_partitions(None),
        joining.clone().with_subscribed_topic_names(None),
        joining.clone().with_member_epoch(-2),
        joining.clone().with_member_epoch(-3),
    ] {
        assert_eq!(world.send(&flawed), Err(InvalidRequest));
    }
    assert_eq!(world.send(&joining.clone().with_member_epoch(1)), Err(GroupIdNotFound));
    world.bench.room_bytes = 0;
    assert_eq!(world.send(&joining), Err(GroupMaxSizeReached));
    assert_eq!((world.bench.log.len(), world.bench.shard.memory_bytes()), (0, 0));
}

#[test]
fn a_full_group_admits_only_its_own() {
    let mut world = World::on(Bench::with([("group.consumer.max.size", "1")]));
    world.beat(&mut Reader::new("a")).unwrap();
    assert_eq!(world.beat(&mut Reader::new("b")), Err(GroupMaxSizeReached));
    assert_eq!(world.beat(&mut Reader::new("a")), Ok(()));
}

#[test]
fn an_older_epoch_commits_only_what_it_has_had_since() {
    let mut world = World::new();
    world.pair();
    let bench = &mut world.bench;
    let third = Commit { partition: 2, ..at("orders", 1) };
    assert_eq!(bench.commit("a", 2, at("orders", 1)), Ok(()));
    assert_eq!(bench.commit("a", 1, at("orders", 1)), Err(StaleMemberEpoch));
    assert_eq!(bench.commit("a", 4, at("orders", 1)), Err(StaleMemberEpoch));
    assert_eq!(bench.commit("a", 2, third.clone()), Err(StaleMemberEpoch));
    assert_eq!(bench.commit("b", 2, third.clone()), Err(StaleMemberEpoch));
    assert_eq!(bench.commit("b", 3, third), Ok(()));
    assert_eq!(bench.commit("", -1, at("orders", 1)), Err(UnknownMemberId));

    assert_eq!(bench.shard.admit_fetch(GROUP, None, -1), Ok(()));
    assert_eq!(bench.shard.admit_fetch(GROUP, Some("a"), 3), Ok(()));
    assert_eq!(bench.shard.admit_fetch(GROUP, Some("a"), 2), Err(StaleMemberEpoch));
    assert_eq!(bench.shard.admit_fetch(GROUP, Some("c"), 3), Err(UnknownMemberId));
}

#[test]
fn an_empty_group_changes_protocol_and_keeps_its_offsets() {
    let mut world = World::new();
    let [classic] = world.bench.stable();
    world.bench.commit(&classic, 1, at("orders", 5)).unwrap();
    let mut a = Reader::new("a");
    assert_eq!(world.beat(&mut a), Err(GroupIdNotFound));
    world.bench.leave(dynamic(&classic)).unwrap();
    world.settle([&mut a]);
    world.fail_over();
    assert_eq!(world.bench.shard.describe(GROUP), None);

    let refused = world.bench.join("");
    assert_eq!(world.bench.joined(refused).error_code, InconsistentGroupProtocol.code());
    world.beat(&mut a.in_epoch(-1)).unwrap();
    world.bench.stable::<1>();
    world.fail_over();
    assert_eq!((world.describe(), world.bench.state()), (None, ("Stable".into(), 1)));
    assert_eq!(world.bench.offset("orders"), Some(5));
}

#[test]
fn offsets_expire_unless_subscribed_and_the_group_goes_with_the_last() {
    let mut world = World::on(Bench::expiring());
    let mut a = Reader::new("a").with_pattern("ord.*");
    world.beat(&mut a).unwrap();
    world.bench.commit("a", a.epoch(), at("orders", 1)).unwrap();
    world.bench.commit("a", a.epoch(), at("other", 1)).unwrap();
    for _ in 0..5 {
        world.fail_over();
        world.bench.pass(40_000);
    }
    assert_eq!((world.bench.offset("orders"), world.bench.offset("other")), (Some(1), None));
    assert_eq!(world.bench.step(|shard, step| shard.delete(step, GROUP)), Err(NonEmptyGroup));

    world.bench.pass(10_000);
    assert_eq!((world.bench.shard.memory_bytes(), world.bench.shard.next_deadline_ms()), (0, None));
    world.fail_over();
    assert!(world.bench.log.iter().all(|record| record.value.is_none()));
}

#[test]
fn a_groups_own_session_timeout_holds_under_a_new_coordinator_too() {
    let mut world = World::new();
    let setting = ("consumer.session.timeout.ms".to_owned(), "60000".to_owned());
    world.bench.catalog.group_settings.extend([setting]);
    world.pair();
    world.bench.pass(59_999);
    world.fail_over();
    world.bench.pass(59_999);
    assert_eq!(world.state().1, 2);
    world.bench.pass(1);
    assert_eq!(world.state().1, 0);
}

#[test]
fn a_group_has_only_so_many_patterns() {
    let mut world = World::new();
    let mut join = |member: i32, pattern: i32| {
        let reader = Reader::new(&format!("m{member}")).with_pattern(&format!("p{pattern}"));
        world.send(&reader.request.with_topic_partitions(Some(Vec::new()))).map(drop)
    };
    (0..256).for_each(|number| join(number, number).unwrap());
    assert_eq!([join(256, 256), join(256, 0)], [Err(GroupMaxSizeReached), Ok(())]);
}

#[test]
fn a_new_assignment_interval_holds_for_the_wait_under_way_and_within_its_bounds() {
    let set = |world: &mut World, interval_ms: &str| {
        let setting = ("group.consumer.assignment.interval.ms".to_owned(), interval_ms.to_owned());
        let settings =
            world.bench.config.with_dynamic(&Values::from_iter([setting]), &Values::default());
        world.bench.catalog.settings = Arc::new(settings);
    };
    let mut world = World::on(Bench::new());
    let [mut a, mut b, mut c] = ["a", "b", "c"].map(Reader::new);
    world.settle([&mut a]);
    world.beat(&mut b).unwrap();
    assert_eq!(world.state().0, "Assigning");
    set(&mut world, "0");
    world.settle([&mut a, &mut b]);

    set(&mut world, "2000000000");
    world.bench.pass(14_999);
    world.beat(&mut c).unwrap();
    assert_eq!(world.state().0, "Assigning");
    world.bench.pass(1);
    world.settle([&mut a, &mut b, &mut c]);
}

#[test]
fn a_static_member_that_missed_the_answer_to_its_join_may_join_again() {
    let mut world = World::new();
    let mut reader = Reader::new("a").with_instance("pod");
    world.beat(&mut reader.clone()).unwrap();
    world.fail_over();
    world.settle([&mut reader]);
    assert_eq!(reader.indexes(), [0, 1, 2, 3]);
    world.fail_over();
}

#[test]
fn subscriptions_that_come_to_too_many_topics_get_no_assignment() {
    let mut world = World::on(Bench::with([("group.consumer.assignment.interval.ms", "1000")]));
    for number in 0..5000 {
        let shape = TopicShape { id: Uuid::from_u128(100 + number), partition_count: 1 };
        world.bench.catalog.topics.insert(format!("topic-{number}").leak(), shape);
    }
    let mut readers: Vec<_> =
        (0..201).map(|it| Reader::new(&it.to_string()).with_pattern(".*")).collect();
    for reader in &mut readers {
        reader.request.subscribed_topic_names = Some(vec![reader.request.member_id.clone().into()]);
        world.beat(reader).unwrap();
    }
    world.bench.pass(1000);
    world.beat(&mut readers[0]).unwrap();
    assert_eq!(world.state(), ("Assigning".into(), 201));
}
