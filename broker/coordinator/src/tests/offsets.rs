use super::*;

const MINUTE_MS: u64 = 60_000;

pub(super) fn at(topic: &str, offset: i64) -> Commit<'_> {
    let topic_id = Uuid::from_u128(9);
    Commit {
        topic,
        topic_id,
        partition: 0,
        offset,
        leader_epoch: 1,
        metadata: "",
        retention_ms: None,
    }
}

impl Bench {
    pub(super) fn commit(
        &mut self,
        member_id: &str,
        epoch: i32,
        commit: Commit,
    ) -> Result<(), ResponseError> {
        let by = Committer { member: dynamic(member_id), epoch, version: 9, producer_id: None };
        self.step(|shard, step| shard.commit(step, GROUP, &by, &[commit]))?[0]
    }

    pub(super) fn offset(&self, topic: &str) -> Option<i64> {
        Some(self.shard.offsets(GROUP)?.get(topic, 0)?.offset)
    }

    pub(super) fn expiring() -> Self {
        Self::with([
            ("offsets.retention.minutes", "2"),
            ("offsets.retention.check.interval.ms", "1000"),
        ])
    }
}

#[test]
fn only_a_current_member_commits_while_there_are_members() {
    let mut bench = Bench::new();
    assert_eq!(bench.commit("m", 1, at("orders", 1)), Err(GroupIdNotFound));
    assert_eq!(bench.commit("", -1, at("orders", 2)), Ok(()));

    let [member] = bench.stable();
    assert_eq!(bench.commit("", -1, at("orders", 3)), Err(UnknownMemberId));
    assert_eq!(bench.commit(&member, 0, at("orders", 4)), Err(IllegalGeneration));
    bench.join("");
    assert_eq!(bench.commit(&member, 1, at("orders", 5)), Ok(()));
    bench.join(&member);
    assert_eq!(bench.commit(&member, 2, at("orders", 6)), Err(RebalanceInProgress));
    bench.fail_over();
    assert_eq!(bench.offset("orders"), Some(5));
}

#[test]
fn commits_are_bounded_but_known_partitions_always_move_on() {
    let mut bench = Bench::with([("offset.metadata.max.bytes", "2")]);
    let wordy = Commit { metadata: "abc", ..at("orders", 1) };
    assert_eq!(bench.commit("", -1, wordy), Err(OffsetMetadataTooLarge));
    assert_eq!(bench.shard.memory_bytes(), 0);

    bench.commit("", -1, at("orders", 1)).unwrap();
    bench.room_bytes = 0;
    assert_eq!(bench.commit("", -1, at("orders", 2)), Ok(()));
    assert_eq!(bench.commit("", -1, at("other", 2)), Err(InvalidCommitOffsetSize));
}

#[test]
fn offsets_in_use_never_expire_and_the_rest_do() {
    let mut bench = Bench::expiring();
    let [member] = bench.form([joining("", &["range"]).with_session_timeout_ms(1_000_000)]);
    bench.commit(&member, 1, at("orders", 1)).unwrap();
    bench.commit(&member, 1, at("unsubscribed", 1)).unwrap();
    bench.pass(10 * MINUTE_MS);
    assert_eq!((bench.offset("orders"), bench.offset("unsubscribed")), (Some(1), None));

    bench.leave(dynamic(&member)).unwrap();
    bench.pass(MINUTE_MS);
    bench.fail_over();
    bench.pass(MINUTE_MS - 1);
    assert_eq!(bench.offset("orders"), Some(1));
    bench.pass(1000);
    assert_eq!((bench.shard.memory_bytes(), bench.shard.next_deadline_ms()), (0, None));
    bench.fail_over();
    assert_eq!(bench.shard.list().count(), 0);
}

#[test]
fn an_old_client_sets_its_own_retention() {
    let mut bench = Bench::expiring();
    let retention_ms = Some(5 * MINUTE_MS as i64);
    bench.commit("", -1, Commit { retention_ms, ..at("orders", 1) }).unwrap();
    bench.fail_over();
    bench.pass(5 * MINUTE_MS - 1);
    assert_eq!(bench.offset("orders"), Some(1));
    bench.pass(1);
    assert_eq!(bench.offset("orders"), None);
}

#[test]
fn deletions_are_in_the_log() {
    let mut bench = Bench::new();
    let [member] = bench.stable();
    bench.commit(&member, 1, at("orders", 1)).unwrap();
    bench.commit(&member, 1, at("deleted", 1)).unwrap();
    bench.step(|shard, step| shard.retain_topics(step, |topic, _| topic == "orders"));
    bench.fail_over();
    assert_eq!((bench.offset("orders"), bench.offset("deleted")), (Some(1), None));

    let delete = |shard: &mut Shard, step: &mut Step| shard.delete(step, GROUP);
    assert_eq!(bench.step(delete), Err(NonEmptyGroup));
    bench.leave(dynamic(&member)).unwrap();
    assert_eq!(bench.step(delete), Ok(()));
    bench.fail_over();
    assert_eq!(bench.step(delete), Err(GroupIdNotFound));
}

#[test]
fn only_offsets_of_topics_that_nobody_reads_may_be_deleted() {
    let delete = |shard: &mut Shard, step: &mut Step| {
        shard.delete_offsets(step, GROUP, &[("orders", 0), ("other", 0), ("never", 0)])
    };
    let mut bench = Bench::new();
    assert_eq!(bench.step(delete), Err(GroupIdNotFound));
    let [member] = bench.stable();
    bench.commit(&member, 1, at("orders", 1)).unwrap();
    bench.commit(&member, 1, at("other", 1)).unwrap();
    assert_eq!(bench.step(delete), Ok(vec![Err(GroupSubscribedToTopic), Ok(()), Ok(())]));
    bench.fail_over();
    assert_eq!((bench.offset("orders"), bench.offset("other")), (Some(1), None));

    let mut workers = Bench::new();
    workers.form([joining("", &["sessioned"]).with_protocol_type(text("connect"))]);
    assert_eq!(workers.step(delete), Err(NonEmptyGroup));
}

#[test]
fn the_offsets_of_a_group_with_members_are_counted_as_they_change() {
    let mut bench = Bench::new();
    let [member] = bench.stable();
    let before_bytes = bench.shard.memory_bytes();
    for metadata in ["a long note", "short"] {
        bench.commit(&member, 1, Commit { metadata, ..at("other", 1) }).unwrap();
    }
    let after_bytes = bench.shard.memory_bytes();
    assert!(after_bytes > before_bytes);
    bench.fail_over();
    assert_eq!(bench.shard.memory_bytes(), after_bytes);
    bench.step(|shard, step| shard.delete_offsets(step, GROUP, &[("other", 0)])).unwrap();
    assert_eq!(bench.shard.memory_bytes(), before_bytes);
}
