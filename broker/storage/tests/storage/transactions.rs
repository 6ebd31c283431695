//! Open and aborted transactions, across restarts, cuts and retention.

use klamm_protocol::batch::{Builder, Marker};
use klamm_storage::SequenceError::{InTransaction, OutOfOrder, StaleCoordinator, StaleEpoch};
use klamm_storage::{Log, LogOptions, Sequence, SequenceError};

use crate::keyed::{commit_all, end, put, put_with, transactional};
use crate::rig::{Machine, ORDERS, header, settle};

fn check(log: &Log, mut builder: Builder) -> Result<Sequence, SequenceError> {
    builder.push(0, None, None);
    log.check_sequence(&header(&builder.finish()))
}

#[tokio::test(start_paused = true)]
async fn the_last_stable_offset_waits_until_the_marker_is_committed() {
    let log = Machine::new(1).start().await.orders();
    put(&log, "a=1");
    put_with(&log, transactional(7, 0), "b=1");
    put_with(&log, transactional(8, 0), "c=1");
    assert_eq!(log.offsets().last_stable, 0);
    commit_all(&log);
    end(&log, 7, 0, true);
    assert_eq!(log.offsets().last_stable, 1);
    commit_all(&log);
    assert_eq!(log.offsets().last_stable, 2);
    end(&log, 8, 0, false);
    commit_all(&log);
    assert_eq!((log.offsets().last_stable, log.aborted(0, 5).await.unwrap()), (5, vec![(8, 2)]));
    assert_eq!(log.aborted(0, 2).await.unwrap(), []);
}

#[tokio::test(start_paused = true)]
async fn cutting_a_marker_reopens_its_transaction_even_after_a_restart() {
    let machine = Machine::new(1);
    let running = machine.start().await;
    let log = running.orders();
    put_with(&log, transactional(7, 0), "a=1");
    commit_all(&log);
    end(&log, 7, 1, false);
    put_with(&log, Builder::new().producer(7, 1, 0).transactional(), "a=2");
    running.stop().await;

    let running = machine.start().await;
    let log = running.orders();
    assert_eq!(log.aborted(0, 3).await.unwrap(), [(7, 0)]);
    log.truncate(1);
    let known = log.producer(7).unwrap();
    assert_eq!((known.epoch, known.transaction_start, known.last_marker), (0, Some(0), None));
    end(&log, 7, 1, true);
    commit_all(&log);
    assert_eq!((log.offsets().last_stable, log.aborted(0, 2).await.unwrap()), (2, vec![]));
    settle().await;
    machine.power_cut(running).await;
    assert_eq!(machine.start().await.orders().aborted(0, 2).await.unwrap(), []);
}

#[tokio::test(start_paused = true)]
async fn markers_fence_producers_and_coordinators() {
    let log = Machine::new(1).start().await.orders();
    let marker = |coordinator_epoch| Marker { commit: true, coordinator_epoch };
    put_with(&log, transactional(7, 0), "a=1");
    assert_eq!(check(&log, Builder::new().producer(7, 0, 1)), Err(InTransaction));
    assert_eq!(log.check_marker(7, 0, marker(3), false), Ok(()));
    assert_eq!(log.check_marker(7, 0, marker(3), true), Err(StaleEpoch { current: 0, found: 0 }));

    end(&log, 7, 1, true);
    assert_eq!(log.check_marker(7, 1, marker(3), true), Ok(()));
    assert_eq!(
        log.check_marker(7, 1, marker(2), true),
        Err(StaleCoordinator { current: 3, found: 2 })
    );
    for sequence in [-1, 0, 1] {
        assert_eq!(
            check(&log, transactional(7, sequence)),
            Err(StaleEpoch { current: 1, found: 0 })
        );
    }
    let next = |sequence| check(&log, Builder::new().producer(7, 1, sequence).transactional());
    assert_eq!([next(-1), next(0)], [Ok(Sequence::New); 2]);
    assert_eq!(next(1), Err(OutOfOrder { expected: 0, found: 1 }));
}

#[tokio::test(start_paused = true)]
async fn a_retry_is_never_taken_for_an_aborted_batch() {
    let log = Machine::new(1).start().await.orders();
    put_with(&log, transactional(7, 0), "a=1");
    assert!(matches!(check(&log, transactional(7, 0)), Ok(Sequence::Duplicate { .. })));
    for commit in [false, true, true] {
        end(&log, 7, 0, commit);
        commit_all(&log);
        assert_eq!(check(&log, transactional(7, 0)), Err(OutOfOrder { expected: 1, found: 0 }));
        assert_eq!(check(&log, transactional(7, 1)), Ok(Sequence::New));
    }
}

#[tokio::test(start_paused = true)]
async fn a_producer_with_an_open_transaction_is_never_forgotten() {
    let machine = Machine::new(1);
    let log = machine.start().await.orders();
    put_with(&log, transactional(7, 0), "a=1");
    (100..11_000).for_each(|id| drop(put_with(&log, Builder::new().producer(id, 0, 0), "b=1")));
    commit_all(&log);
    log.advance_start(5);
    log.expire_producers(machine.host.clock.now_ms() + 1, 1);
    let known: Vec<_> = log.producers().iter().map(|one| (one.id, one.transaction_start)).collect();
    assert_eq!((known, log.offsets().last_stable), (vec![(7, Some(0))], 5));
}

#[tokio::test(start_paused = true)]
async fn aborts_are_kept_beside_their_segments_and_not_in_the_checkpoint() {
    let machine = Machine::new(1);
    let running = machine.start().await;
    let options = LogOptions { segment_bytes: 100_000, ..LogOptions::default() };
    let log = running.store.create(ORDERS, "orders", options);
    for sequence in 0..5000 {
        put_with(&log, transactional(7, sequence), "a=1");
        end(&log, 7, 0, false);
        commit_all(&log);
    }
    running.stop().await;
    assert!(machine.read("checkpoint").len() < 5000);

    let running = machine.start().await;
    let log = running.orders();
    let expected: Vec<_> = (500..4500).map(|index| (7, index * 2)).collect();
    assert_eq!(log.aborted(1001, 9000).await.unwrap(), expected);
    log.advance_start(10_000);
    running.stop().await;
    assert_eq!(machine.list("orders-0"), ["partition.metadata"]);
}

#[tokio::test(start_paused = true)]
async fn a_cut_across_forgotten_transactions_empties_the_log() {
    let log = Machine::new(1).start().await.orders();
    for sequence in 0..1000 {
        put_with(&log, transactional(7, sequence), "a=1");
        end(&log, 7, 0, true);
    }
    commit_all(&log);
    log.truncate(1901);
    assert_eq!((log.offsets().last_stable, log.offsets().end), (1900, 1901));
    log.truncate(101);
    assert_eq!((log.offsets().end, log.producer(7)), (0, None));
}
