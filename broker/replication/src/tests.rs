use std::time::Duration;

use klamm_protocol::batch::{self, Builder};

use super::*;

const LAG_LIMIT: Duration = Duration::from_secs(30);

fn at(seconds: u64) -> Time {
    Duration::from_secs(seconds)
}

fn assigned(isr: &[i32]) -> Assignment {
    Assignment { replicas: vec![1, 2, 3], isr: isr.to_vec(), partition_epoch: 0, min_isr: 2 }
}

/// Node 1 leads a log of ten records, which all three replicas have synced.
fn leader(isr: &[i32]) -> Leader {
    let mut leader = Leader::new(at(0), 1, 5, assigned(isr), 10, 10);
    leader.on_follow(2, 20, 1).unwrap();
    leader.on_follow(3, 30, 1).unwrap();
    sync(&mut leader, 0, &[1, 2, 3], 10);
    leader
}

fn sync(leader: &mut Leader, seconds: u64, nodes: &[i32], end: i64) {
    nodes.iter().for_each(|&node| leader.on_synced(at(seconds), node, end).unwrap());
}

fn members(proposal: Option<Proposal>) -> Vec<i32> {
    let Some(Proposal::Isr { isr, .. }) = proposal else { panic!("got {proposal:?}") };
    isr.into_iter().map(|(node, _)| node).collect()
}

#[test]
fn the_high_watermark_waits_for_the_leaders_own_sync() {
    let mut leader = leader(&[1, 2, 3]);
    leader.on_append(at(1), 12);
    sync(&mut leader, 1, &[2, 3], 12);
    assert_eq!((leader.high_watermark(), leader.is_at_rest()), (10, false));
    sync(&mut leader, 1, &[1], 12);
    assert_eq!((leader.high_watermark(), leader.is_at_rest()), (12, true));
}

#[test]
fn nothing_is_committed_below_min_isr() {
    let mut leader = leader(&[1]);
    leader.on_append(at(1), 12);
    sync(&mut leader, 1, &[1, 2], 12);
    assert_eq!(leader.high_watermark(), 10);
    leader.on_assignment(at(1), assigned(&[1, 2]));
    assert_eq!(leader.high_watermark(), 12);
}

#[test]
fn a_proposed_joiner_counts_until_it_is_refused() {
    let mut leader = leader(&[1, 2]);
    assert_eq!(members(leader.propose_joiners(at(0), |_, _| true)), [1, 2, 3]);
    leader.on_append(at(1), 12);
    sync(&mut leader, 1, &[1, 2], 12);
    assert_eq!(leader.high_watermark(), 10);
    leader.on_answer(at(1), false);
    assert_eq!(leader.high_watermark(), 12);
}

#[test]
fn a_joiner_must_reach_the_epochs_start_and_be_eligible() {
    let mut leader = Leader::new(at(0), 1, 5, assigned(&[1, 2]), 10, 4);
    leader.on_follow(3, 30, 1).unwrap();
    sync(&mut leader, 0, &[3], 6);
    assert_eq!(leader.propose_joiners(at(0), |_, _| true), None);
    sync(&mut leader, 0, &[3], 10);
    assert_eq!(leader.propose_joiners(at(0), |_, epoch| epoch == 31), None);
    assert_eq!(members(leader.propose_joiners(at(0), |_, epoch| epoch == 30)), [1, 2, 3]);
}

#[test]
fn a_restarted_follower_starts_from_nothing() {
    let mut leader = leader(&[1, 2]);
    leader.on_follow(3, 31, 1).unwrap();
    assert_eq!(leader.propose_joiners(at(0), |_, _| true), None);
    assert_eq!(leader.on_follow(3, 30, 2), Err(Refusal::Superseded));
    assert_eq!(leader.on_follow(3, 31, 0), Err(Refusal::Superseded));
    assert_eq!(leader.on_synced(at(0), 3, 11), Err(Refusal::PastTheEnd));
}

#[test]
fn a_stalled_follower_leaves_but_counts_until_the_controller_agrees() {
    let mut leader = leader(&[1, 2, 3]);
    leader.on_append(at(100), 12);
    sync(&mut leader, 100, &[1, 2], 12);
    assert_eq!(leader.propose_leavers(at(102), LAG_LIMIT, false), None);
    assert_eq!(members(leader.propose_leavers(at(104), LAG_LIMIT, false)), [1, 2]);
    assert_eq!(leader.high_watermark(), 10);
    leader.on_assignment(at(104), assigned(&[1, 2]));
    leader.on_answer(at(104), true);
    assert_eq!(leader.high_watermark(), 12);
}

#[test]
fn a_follower_that_moves_but_never_catches_up_leaves() {
    let mut leader = leader(&[1, 2, 3]);
    for second in 1..=32 {
        assert_eq!(leader.propose_leavers(at(second - 1), LAG_LIMIT, false), None);
        leader.on_append(at(second), 100 * second as i64);
        sync(&mut leader, second, &[1, 2], 100 * second as i64);
        sync(&mut leader, second, &[3], 10 + second as i64);
    }
    assert_eq!(members(leader.propose_leavers(at(32), LAG_LIMIT, false)), [1, 2]);
}

#[test]
fn a_leader_resigns_if_its_disk_hangs() {
    let mut leader = leader(&[1, 2, 3]);
    leader.on_append(at(1), 12);
    sync(&mut leader, 1, &[2, 3], 12);
    assert_eq!(leader.propose_leavers(at(5), LAG_LIMIT, false), Some(Proposal::Resign));
}

#[test]
fn a_leader_resigns_if_nobody_reaches_it_but_not_if_their_disks_hang() {
    for isr in [&[1, 2, 3][..], &[1]] {
        let mut leader = leader(isr);
        leader.on_append(at(1), 12);
        sync(&mut leader, 1, &[1], 12);
        assert!(!leader.is_at_rest());
        assert_eq!(leader.propose_leavers(at(5), LAG_LIMIT, false), None);
        assert_eq!(leader.propose_leavers(at(6), LAG_LIMIT, true), None);
        assert_eq!(leader.propose_leavers(at(10), LAG_LIMIT, true), Some(Proposal::Resign));
    }
}

/// The epoch of each record from offset 0, and the high watermark.
struct Epochs(Vec<i32>, i64);

impl History for Epochs {
    fn start(&self) -> i64 {
        0
    }
    fn end(&self) -> i64 {
        self.0.len() as i64
    }
    fn high_watermark(&self) -> i64 {
        self.1
    }
    fn epoch_at(&self, offset: i64) -> Option<i32> {
        self.0.get(offset as usize).copied()
    }
    fn end_of_epoch(&self, epoch: i32) -> Option<(i32, i64)> {
        let last = self.0.iter().rposition(|&held| held <= epoch)?;
        Some((self.0[last], last as i64 + 1))
    }
}

fn reconcile(leader: &[i32], mut log: Epochs, last_unclean_epoch: Option<i32>) -> Option<Vec<i32>> {
    let leader = Epochs(leader.to_vec(), 0);
    let mut follower = Follower::new(9, last_unclean_epoch);
    while let Some(divergence) = compare(&leader, log.position()) {
        match follower.on_diverged(divergence, &log) {
            Repair::Truncate(offset) | Repair::Restart(offset) => log.0.truncate(offset as usize),
            Repair::Halt(_) => return None,
        }
    }
    Some(log.0)
}

#[test]
fn alternating_leaders_are_unpicked_to_the_common_prefix() {
    let log = Epochs(vec![0, 0, 2, 2, 4, 4], 1);
    assert_eq!(reconcile(&[0, 1, 1, 3, 3, 5], log, None), Some(vec![0]));
    assert_eq!(reconcile(&[0, 0, 1], Epochs(vec![0, 0], 0), None), Some(vec![0, 0]));
    assert_eq!(reconcile(&[1, 1], Epochs(vec![0, 0, 0], 0), None), Some(vec![]));
}

#[test]
fn a_log_that_parted_before_the_leaders_start_is_copied_afresh() {
    /// Holds offsets 10 to 20 in epoch 7, and answers for older epochs as storage does.
    struct Trimmed;

    impl History for Trimmed {
        fn start(&self) -> i64 {
            10
        }
        fn end(&self) -> i64 {
            20
        }
        fn high_watermark(&self) -> i64 {
            20
        }
        fn epoch_at(&self, _: i64) -> Option<i32> {
            Some(7)
        }
        fn end_of_epoch(&self, epoch: i32) -> Option<(i32, i64)> {
            Some((epoch, if epoch < 7 { 10 } else { 20 }))
        }
    }
    let divergence = compare(&Trimmed, Position { end: 15, last_epoch: Some(6) });
    assert_eq!(divergence, Some(Divergence::Disjoint { start: 10 }));
}

#[test]
fn only_an_unclean_election_cuts_below_the_high_watermark() {
    let log = || Epochs(vec![1, 1, 1], 3);
    assert_eq!(reconcile(&[1, 2], log(), None), None);
    assert_eq!(reconcile(&[1, 2], log(), Some(1)), None);
    assert_eq!(reconcile(&[1, 2], log(), Some(2)), Some(vec![1]));
}

#[test]
fn a_follower_takes_only_sound_batches_that_continue_its_log() {
    let offer = |offset, epoch, flip| {
        let mut builder = Builder::new();
        builder.push(0, None, Some(b"value"));
        let mut bytes = builder.finish();
        batch::stamp(&mut bytes, offset, epoch);
        *bytes.last_mut().unwrap() ^= flip;
        let mut follower = Follower::new(4, None);
        follower.on_records(&bytes, 9, &Epochs(vec![3, 3], 0)).map(|()| follower.committed(2))
    };
    assert_eq!(offer(2, 4, 0), Ok(Some(2)));
    for (offset, epoch, flip) in [(1, 4, 0), (2, 5, 0), (2, 2, 0), (2, 4, 1)] {
        offer(offset, epoch, flip).unwrap_err();
    }
}
