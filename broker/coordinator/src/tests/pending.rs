//! Offsets in transactions.

use super::offsets::at;
use super::*;

const OUTSIDER: Committer = Committer {
    member: MemberId { id: "", instance_id: None },
    epoch: -1,
    version: 4,
    producer_id: None,
};

impl Bench {
    fn commit_pending(&mut self, by: Committer, producer_id: i64, offset: i64) -> Outcomes {
        let by = Committer { producer_id: Some(producer_id), ..by };
        self.step(|shard, step| shard.commit(step, GROUP, &by, &[at("orders", offset)]))
    }

    fn end(&mut self, producer_id: i64, is_commit: bool) {
        self.step(|shard, step| shard.end_transaction(step, producer_id, is_commit));
    }

    /// The offset, and whether it may yet change.
    fn position(&self) -> (Option<i64>, bool) {
        let is_pending = self.shard.offsets(GROUP).is_some_and(|it| it.is_pending("orders", 0));
        (self.offset("orders"), is_pending)
    }
}

#[test]
fn an_offset_counts_only_once_its_transaction_commits() {
    let mut bench = Bench::new();
    bench.commit_pending(OUTSIDER, 7, 1).unwrap();
    assert_eq!(bench.position(), (None, true));
    bench.end(7, false);
    assert_eq!((bench.position(), bench.shard.memory_bytes()), ((None, false), 0));

    bench.commit_pending(OUTSIDER, 7, 2).unwrap();
    bench.commit_pending(OUTSIDER, 7, 3).unwrap();
    bench.end(8, true);
    assert_eq!(bench.position(), (None, true));
    bench.end(7, true);
    assert_eq!(bench.position(), (Some(3), false));
}

#[test]
fn the_offset_written_last_wins_as_it_does_in_compaction() {
    let mut bench = Bench::new();
    bench.commit_pending(OUTSIDER, 7, 1).unwrap();
    bench.commit("", -1, at("orders", 2)).unwrap();
    bench.end(7, true);
    assert_eq!(bench.position(), (Some(2), false));

    for producer_id in [3, 4, 5] {
        bench.commit_pending(OUTSIDER, producer_id, producer_id).unwrap();
    }
    bench.end(5, false);
    bench.end(4, true);
    assert_eq!(bench.position(), (Some(4), true));
    bench.end(3, true);
    assert_eq!(bench.position(), (Some(4), false));
}

#[test]
fn a_producer_is_fenced_by_the_generation_that_it_names() {
    let mut bench = Bench::new();
    let [member] = bench.stable();
    let by = |id, epoch| Committer { member: dynamic(id), epoch, ..OUTSIDER };
    assert_eq!(bench.commit_pending(by("stranger", 1), 7, 1), Err(UnknownMemberId));
    assert_eq!(bench.commit_pending(by(&member, 0), 7, 1), Err(IllegalGeneration));
    assert_eq!(bench.position(), (None, false));
    assert_eq!(bench.commit_pending(by(&member, 1), 7, 1), Ok(vec![Ok(())]));
    assert_eq!(bench.commit_pending(OUTSIDER, 7, 1), Ok(vec![Ok(())]));
}

#[test]
fn what_the_log_refuses_leaves_no_trace() {
    let by = Committer { producer_id: Some(7), ..OUTSIDER };
    let mut bench = Bench::new();
    let outcomes = bench.step(|shard, step| {
        shard.commit_through(step, GROUP, &by, &[at("orders", 1)], |_, _| Err(ProducerFenced))
    });
    assert_eq!((outcomes, bench.shard.memory_bytes()), (Err(ProducerFenced), 0));
}

#[test]
fn a_pending_offset_holds_off_expiry_but_not_deletion() {
    let mut bench = Bench::expiring();
    bench.commit("", -1, at("orders", 1)).unwrap();
    bench.commit_pending(OUTSIDER, 7, 2).unwrap();
    bench.pass(600_000);
    assert_eq!(bench.position(), (Some(1), true));
    bench.step(|shard, step| shard.delete(step, GROUP)).unwrap();
    bench.end(7, true);
    assert_eq!((bench.position(), bench.shard.memory_bytes()), ((None, false), 0));
}
