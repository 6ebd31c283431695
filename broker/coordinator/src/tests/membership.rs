use super::*;

#[test]
fn a_new_member_first_gets_its_id_and_then_the_generation() {
    let mut bench = Bench::new();
    let first = bench.join_at(4, joining("", &["range"]));
    let JoinGroupResponse { error_code, member_id, .. } = bench.joined(first);
    assert_eq!(error_code, MemberIdRequired.code());
    assert!(member_id.starts_with("app-"));

    let second = bench.join_at(4, joining(&member_id, &["range"]));
    bench.pass(INITIAL_DELAY_MS - 1);
    assert!(bench.is_waiting(second));
    bench.pass(1);
    let joined = bench.joined(second);
    assert_eq!((joined.generation_id, &joined.leader), (1, &member_id));
    assert_eq!(joined.members[0].metadata, SUBSCRIPTION);
}

#[test]
fn an_id_that_is_never_used_leaves_nothing_behind() {
    let mut bench = Bench::new();
    bench.join_at(4, joining("", &["range"]));
    assert!(bench.shard.memory_bytes() > 0);
    bench.pass(600_000);
    assert_eq!((bench.shard.memory_bytes(), bench.shard.next_deadline_ms()), (0, None));
    assert!(bench.log.is_empty());
}

#[test]
fn newcomers_extend_the_initial_delay_up_to_the_rebalance_timeout() {
    let mut bench = Bench::new();
    let first = bench.join("");
    for _ in 0..REBALANCE_MS / 1000 {
        assert!(bench.is_waiting(first));
        bench.join("");
        bench.pass(1000);
    }
    assert_eq!(bench.joined(first).members.len(), 31);
}

#[test]
fn followers_wait_for_the_leaders_assignment() {
    let mut bench = Bench::new();
    let [leader] = bench.stable();
    let newcomer = bench.join("");
    assert_eq!(bench.heartbeat(&leader, 1), Err(RebalanceInProgress));
    let rejoined = bench.join(&leader);
    assert_eq!(bench.joined(rejoined).members.len(), 2);
    let JoinGroupResponse { member_id: follower, members, .. } = bench.joined(newcomer);
    assert!(members.is_empty());

    let waiting = bench.sync(&follower, 2);
    assert!(bench.is_waiting(waiting));
    assert_eq!(bench.heartbeat(&leader, 1), Err(IllegalGeneration));
    bench.sync(&leader, 2);
    assert_eq!(bench.synced(waiting).assignment, follower.as_bytes());
}

#[test]
fn the_protocol_is_voted_among_those_that_all_support() {
    let mut bench = Bench::new();
    let offers: [&[&str]; 3] =
        [&["odd", "range", "sticky"], &["sticky", "range"], &["sticky", "range"]];
    bench.form(offers.map(|protocols| joining("", protocols)));
    assert_eq!(&*bench.shard.describe(GROUP).unwrap().protocol_data, "sticky");
}

#[test]
fn bad_joins_are_refused_and_disturb_nobody() {
    let mut bench = Bench::with([("group.max.size", "2")]);
    let [member] = bench.stable();
    let join = || joining("", &["range"]);
    for (request, error) in [
        (joining("", &["odd"]), InconsistentGroupProtocol),
        (joining("", &[]), InconsistentGroupProtocol),
        (joining("stranger", &["range"]), UnknownMemberId),
        (joining("", &["range"; 65]), InvalidRequest),
        (join().with_protocol_type(text("connect")), InconsistentGroupProtocol),
        (join().with_session_timeout_ms(1), InvalidSessionTimeout),
        (join().with_group_id(text("").into()), InvalidGroupId),
        (join().with_group_id(text(&"g".repeat(40_000)).into()), InvalidGroupId),
        (join().with_group_instance_id(Some(text(&"i".repeat(40_000)))), InvalidRequest),
    ] {
        let ticket = bench.join_at(9, request);
        assert_eq!(bench.joined(ticket).error_code, error.code());
    }
    assert_eq!(bench.heartbeat(&member, 1), Ok(()));

    bench.join("");
    bench.join(&member);
    let third = bench.join("");
    assert_eq!(bench.joined(third).error_code, GroupMaxSizeReached.code());
}

#[test]
fn without_room_members_stay_and_newcomers_are_refused() {
    let mut bench = Bench::new();
    let [member] = bench.stable();
    bench.room_bytes = 0;
    let newcomer = bench.join("");
    assert_eq!(bench.joined(newcomer).error_code, GroupMaxSizeReached.code());
    bench.join(&member);
    let synced = bench.sync(&member, 2);
    assert_eq!(bench.synced(synced).error_code, 0);
}

#[test]
fn a_silent_member_is_evicted_after_its_session() {
    let mut bench = Bench::new();
    let [alive, silent] = bench.stable();
    bench.pass(SESSION_MS - 1);
    assert_eq!(bench.heartbeat(&alive, 1), Ok(()));
    bench.pass(1);
    assert_eq!(bench.heartbeat(&alive, 1), Err(RebalanceInProgress));
    assert_eq!(bench.heartbeat(&silent, 1), Err(UnknownMemberId));
    bench.pass(SESSION_MS);
    assert_eq!(bench.state(), ("Empty".into(), 0));
}

#[test]
fn a_member_that_beats_but_never_rejoins_is_evicted_after_the_rebalance_timeout() {
    let mut bench = Bench::new();
    let [stuck] = bench.stable();
    let newcomer = bench.join("");
    for _ in 0..REBALANCE_MS / 1000 {
        assert_eq!(bench.heartbeat(&stuck, 1), Err(RebalanceInProgress));
        bench.pass(1000);
    }
    let joined = bench.joined(newcomer);
    assert_eq!((joined.leader, joined.members.len()), (joined.member_id, 1));
}

#[test]
fn a_leader_that_never_assigns_is_evicted() {
    let mut bench = Bench::new();
    let [leader, follower] = bench.stable();
    bench.join(&leader);
    bench.join(&follower);
    let waiting = bench.sync(&follower, 2);
    for _ in 0..REBALANCE_MS / 1000 {
        assert_eq!(bench.heartbeat(&leader, 2), Ok(()));
        bench.pass(1000);
    }
    assert_eq!(bench.synced(waiting).error_code, RebalanceInProgress.code());
    assert_eq!(bench.state(), ("PreparingRebalance".into(), 1));
}

#[test]
fn an_unchanged_follower_rejoins_without_a_rebalance_and_a_changed_one_with() {
    let mut bench = Bench::new();
    let [leader, follower] = bench.stable();
    let again = bench.join(&follower);
    assert_eq!(bench.joined(again).generation_id, 1);
    assert_eq!(bench.heartbeat(&leader, 1), Ok(()));

    let changed = bench.join_at(3, joining(&follower, &["sticky", "range"]));
    assert_eq!(bench.heartbeat(&leader, 1), Err(RebalanceInProgress));
    let retried = bench.join_at(3, joining(&follower, &["sticky", "range"]));
    assert_eq!(bench.joined(changed).error_code, RebalanceInProgress.code());
    assert_eq!(bench.leave(dynamic(&leader)), Ok(()));
    assert_eq!(&*bench.joined(retried).leader, follower);
    assert_eq!(bench.leave(dynamic(&leader)), Err(UnknownMemberId));
}

#[test]
fn members_go_on_under_a_new_coordinator() {
    let mut bench = Bench::new();
    let [member, _silent] = bench.stable();
    let before = bench.shard.describe(GROUP);
    bench.pass(SESSION_MS - 1);
    bench.fail_over();
    assert_eq!(bench.shard.describe(GROUP), before);
    bench.pass(SESSION_MS - 1);
    assert_eq!(bench.heartbeat(&member, 1), Ok(()));
    bench.pass(1);
    assert_eq!(bench.state(), ("PreparingRebalance".into(), 1));
}

/// Whatever clients do, each request is answered once, and silence empties the group.
#[test]
fn no_request_is_left_waiting() {
    for seed in 1..200_u64 {
        let mut random = seed;
        let mut below = |bound: usize| {
            random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (random >> 33) as usize % bound
        };
        let mut bench = Bench::with([("group.max.size", "4")]);
        for _ in 0..60 {
            let told = bench.replies.values().rev().filter_map(|reply| match reply {
                Reply::Join(it) => Some((it.member_id.to_string(), it.generation_id)),
                Reply::Sync(_) => None,
            });
            let (id, generation) = told.clone().nth(below(4)).unwrap_or_default();
            let instance = Some(text(["x", "y"][below(2)]));
            let protocols: &[&str] = [&["range"][..], &["sticky", "range"], &["sticky"]][below(3)];
            match below(9) {
                0 => _ = bench.join_at([3, 9][below(2)], joining("", protocols)),
                1 => _ = bench.join_at(9, joining("", protocols).with_group_instance_id(instance)),
                2 | 3 => _ = bench.join_at(9, joining(&id, protocols)),
                4 | 5 => _ = bench.sync(&id, generation),
                6 => _ = bench.leave(dynamic(&id)),
                7 => _ = bench.heartbeat(&id, generation),
                _ => bench.pass(below(12_000) as u64),
            }
        }
        bench.pass(1_200_000);
        assert_eq!(bench.replies.len() as u64, bench.last_ticket, "seed {seed}");
        assert_eq!(bench.shard.memory_bytes(), 0, "seed {seed}");
        bench.fail_over();
        assert_eq!(bench.shard.list().count(), 0, "seed {seed}");
    }
}

#[test]
fn a_member_with_too_many_protocols_or_too_much_data_is_refused() {
    let mut bench = Bench::new();
    let versatile = bench.join_at(3, joining("", &["range"; 65]));
    assert_eq!(bench.joined(versatile).error_code, InvalidRequest.code());
    let mut heavy = joining("", &["range"]);
    heavy.protocols[0].metadata = vec![0; 16 << 20].into();
    let heavy = bench.join_at(3, heavy);
    assert_eq!(bench.joined(heavy).error_code, GroupMaxSizeReached.code());
}

#[test]
fn a_group_above_a_lowered_size_shrinks_without_waiting_for_those_it_refuses() {
    let mut bench = Bench::new();
    let [a, b, c] = bench.stable();
    bench.config = Bench::with([("group.max.size", "2")]).config;
    bench.fail_over();
    assert_eq!(bench.heartbeat(&c, 1), Err(RebalanceInProgress));
    let [first, _, last] = [a, b, c].map(|id| bench.join(&id));
    assert_eq!(bench.joined(last).error_code, GroupMaxSizeReached.code());
    assert_eq!((bench.joined(first).generation_id, bench.state().1), (2, 2));
}
