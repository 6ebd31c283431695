use super::*;

fn starting(instance_id: &str) -> JoinGroupRequest {
    joining("", &["range"]).with_group_instance_id(Some(text(instance_id)))
}

#[test]
fn a_restart_keeps_the_assignment_and_fences_the_former_self() {
    let mut bench = Bench::new();
    let [leader, old] = bench.form([starting("a"), starting("b")]);
    let restarted = bench.join_at(5, starting("b"));
    let JoinGroupResponse { member_id: new, generation_id, .. } = bench.joined(restarted);
    assert_eq!(generation_id, 1);
    bench.fail_over();

    let synced = bench.sync(&new, 1);
    assert_eq!(bench.synced(synced).assignment, old.as_bytes());
    assert_eq!(bench.heartbeat(&leader, 1), Ok(()));
    let former = MemberId { id: &old, instance_id: Some("b") };
    let catalog = bench.catalog.clone();
    let beat = bench.step(|shard, step| shard.heartbeat(step, &catalog, GROUP, former, 1));
    assert_eq!(beat, Err(FencedInstanceId));
}

#[test]
fn a_restarted_leader_is_kept_from_assigning() {
    let mut bench = Bench::new();
    let [old] = bench.form([starting("a")]);
    let ticket = bench.join_at(8, starting("a"));
    let older_client = bench.joined(ticket);
    assert_eq!((&*older_client.leader, older_client.skip_assignment), (&*old, false));

    let ticket = bench.join_at(9, starting("a"));
    let joined = bench.joined(ticket);
    assert_eq!((joined.leader, joined.skip_assignment), (joined.member_id, true));
    assert_eq!(bench.state(), ("Stable".into(), 1));
}

#[test]
fn an_absent_static_member_outlasts_the_rebalance_timeout() {
    let mut bench = Bench::new();
    let [absent] = bench.form([starting("a").with_session_timeout_ms(100_000)]);
    let newcomer = bench.join("");
    bench.pass(REBALANCE_MS);
    let joined = bench.joined(newcomer);
    assert_eq!(joined.leader, joined.member_id);
    assert!(joined.members.iter().any(|member| *member.member_id == *absent));
}

#[test]
fn an_administrator_removes_one_by_its_instance_id() {
    let mut bench = Bench::new();
    bench.form([starting("a")]);
    let named = |instance_id| MemberId { id: "", instance_id: Some(instance_id) };
    assert_eq!(bench.leave(named("b")), Err(UnknownMemberId));
    assert_eq!(bench.leave(named("a")), Ok(()));
    assert_eq!(bench.state(), ("Empty".into(), 0));
}

#[test]
fn an_instance_id_is_known_after_a_failover_and_free_once_its_member_has_left() {
    let mut bench = Bench::new();
    bench.form([starting("a"), starting("b")]);
    bench.fail_over();
    let named = MemberId { id: "", instance_id: Some("b") };
    assert_eq!([bench.leave(named), bench.leave(named)], [Ok(()), Err(UnknownMemberId)]);
    bench.join_at(9, starting("b"));
    bench.join_at(9, starting("a"));
    assert_eq!(bench.state(), ("CompletingRebalance".into(), 2));
}
