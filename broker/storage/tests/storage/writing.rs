//! What the write path costs, its budgets, and retention.

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use klamm_storage::{AppendError, Class, DataDirectory, LogOptions, Offsets, Read, Store};
use parking_lot::Mutex;
use tokio::time::timeout;

use crate::rig::{Machine, ORDERS, ROOT, append_at, commit, partition, read_all, settle};

#[tokio::test(start_paused = true)]
async fn appends_to_a_hundred_logs_share_one_disk_operation_and_idle_logs_cost_none() {
    let machine = Machine::new(1);
    let directory = DataDirectory::open(&machine.host, ROOT, 1).await.unwrap();
    let store = Store::open(&machine.host, &directory, machine.options.clone()).await.unwrap();
    let reports = Arc::new(Mutex::new(Vec::new()));
    let (running, reported) = (store.clone(), reports.clone());
    tokio::spawn(async move { running.run(|synced| reported.lock().push(synced.len())).await });
    let create = |index| store.create(partition(1, index), "orders", LogOptions::default());
    let logs: Vec<_> = (0..100).map(create).collect();
    settle().await;

    let operations = machine.disk.operations();
    for log in &logs {
        append_at(log, 0, &[1; 200]);
        assert_eq!(log.offsets().synced_end, 0);
    }
    tokio::time::sleep(Duration::from_secs(3600)).await;
    assert_eq!((machine.disk.operations() - operations, &reports.lock()[..]), (1, &[100][..]));
}

#[tokio::test(start_paused = true)]
async fn a_batch_larger_than_the_journal_is_written_once() {
    let machine = Machine::new(1);
    let running = machine.start().await;
    let batches = [
        commit(&running.orders(), b"small").await,
        commit(&running.orders(), &[2; 2_500_000]).await,
    ];
    assert_eq!(running.store.stats().committed_bytes, 2 * 4096);
    machine.power_cut(running).await;
    assert!(read_all(&machine.start().await.orders()).await == batches);
}

#[tokio::test(start_paused = true)]
async fn batches_that_do_not_continue_the_log_are_refused_together() {
    let running = Machine::new(1).start().await;
    let other = running.store.create(partition(2, 0), "other", LogOptions::default());
    let batch = append_at(&other, 0, b"at offset 0");
    let refusal = running.orders().append(batch.repeat(2).into());
    assert_eq!(refusal, Err(AppendError::Offset { expected: 1, first: 0, last: 0 }));
    assert!(matches!(running.orders().append(batch.slice(..65)), Err(AppendError::Malformed(_))));
    assert_eq!(running.orders().offsets().end, 0);
}

#[tokio::test(start_paused = true)]
async fn a_cut_off_record_is_never_counted_as_synced() {
    let running = Machine::new(1).start().await;
    let log = running.orders();
    commit(&log, b"kept").await;
    append_at(&log, 0, b"being committed");
    tokio::task::yield_now().await;
    log.truncate(1);
    append_at(&log, 0, b"in its place");
    let commits = running.store.stats().commits;
    while running.store.stats().commits < commits + 2 {
        assert_eq!(log.offsets().synced_end, 1);
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    assert_eq!(log.offsets().synced_end, 2);
}

#[tokio::test(start_paused = true)]
async fn the_newest_batches_are_read_from_memory_and_a_read_overtaken_by_a_cut_is_refused() {
    let machine = Machine::new(1);
    let running = machine.start().await;
    let log = running.orders();
    for _ in 0..30 {
        commit(&log, &[3; 100_000]).await;
    }
    let stats = running.store.stats();
    assert!(stats.unwritten_bytes == 0 && stats.cached_bytes <= machine.options.memory_bytes / 2);
    assert!(matches!(log.read(26, 30, 1, true), Ok(Read::Memory(_))));
    let Ok(Read::Disk(read)) = log.read(20, 30, 1, true) else { panic!("it was evicted") };
    log.truncate(10);
    assert_eq!(read.locate().await.err().map(|error| error.kind()), Some(ErrorKind::Interrupted));
}

#[tokio::test(start_paused = true)]
async fn a_stalled_disk_holds_clients_back_before_replication() {
    let machine = Machine::new(1);
    let running = machine.start().await;
    let admit = |class| timeout(Duration::from_secs(5), running.store.admit(class));
    machine.disk.set_stalled(true);
    for class in [Class::Client, Class::Replication] {
        assert!(admit(class).await.is_ok());
        while admit(class).await.is_ok() {
            append_at(&running.orders(), 0, &[4; 1000]);
        }
    }
    assert!(running.store.stats().unwritten_bytes < machine.options.memory_bytes + 2000);
    machine.disk.set_stalled(false);
    assert_eq!(admit(Class::Client).await, Ok(Ok(())));
}

#[tokio::test(start_paused = true)]
async fn a_nearly_full_disk_refuses_clients_until_retention_makes_room() {
    let mut machine = Machine::new(1);
    machine.disk.set_capacity(Some(2_000_000));
    machine.options.reserve_bytes = 400_000;
    let running = machine.start().await;
    let options =
        LogOptions { segment_bytes: 100_000, retention_bytes: Some(0), ..LogOptions::default() };
    let log = running.store.create(ORDERS, "orders", options);
    while running.store.admit(Class::Client).await.is_ok() {
        append_at(&log, 0, &[5; 10_000]);
    }
    settle().await;
    assert!(log.size_bytes() > 1_200_000 && log.offsets().synced_end == log.offsets().end);
    assert_eq!(running.store.admit(Class::Replication).await, Ok(()));

    log.set_high_watermark(i64::MAX);
    log.apply_retention(0);
    settle().await;
    assert_eq!(running.store.admit(Class::Client).await, Ok(()));
}

#[tokio::test(start_paused = true)]
async fn retention_by_time_stops_at_the_high_watermark_and_may_take_every_segment() {
    let machine = Machine::new(1);
    let running = machine.start().await;
    let options = LogOptions { segment_bytes: 1, retention_ms: Some(100), ..LogOptions::default() };
    let log = running.store.create(ORDERS, "orders", options);
    for timestamp in [10, 20, 30] {
        append_at(&log, timestamp, b"");
    }
    let retain = |high_watermark, now_ms| {
        log.set_high_watermark(high_watermark);
        log.apply_retention(now_ms);
        log.offsets().start
    };
    assert_eq!([retain(1, 1000), retain(3, 120), retain(3, 121), retain(3, 131)], [1, 1, 2, 3]);
    settle().await;
    assert_eq!(machine.list("orders-0"), ["partition.metadata"]);
    machine.power_cut(running).await;
    let empty = Offsets { start: 3, last_stable: 3, high_watermark: 3, synced_end: 3, end: 3 };
    assert_eq!(machine.start().await.orders().offsets(), empty);
}

#[tokio::test(start_paused = true)]
async fn retention_by_size_leaves_at_least_the_limit() {
    let running = Machine::new(1).start().await;
    let options =
        LogOptions { segment_bytes: 2500, retention_bytes: Some(5000), ..LogOptions::default() };
    let log = running.store.create(ORDERS, "orders", options);
    for _ in 0..10 {
        append_at(&log, 0, &[6; 1000]);
    }
    log.set_high_watermark(10);
    log.apply_retention(0);
    assert_eq!(log.offsets().start, 4);
}

#[tokio::test(start_paused = true)]
async fn an_old_segment_rolls() {
    let machine = Machine::new(1);
    let running = machine.start().await;
    let options = LogOptions { segment_ms: 7000, ..LogOptions::default() };
    for _ in 0..3 {
        commit(&running.store.create(ORDERS, "orders", options), b"five seconds apart").await;
    }
    running.stop().await;
    let logs = machine.list("orders-0").into_iter().filter(|name| name.ends_with(".log"));
    assert!(logs.eq(["00000000000000000000.log", "00000000000000000002.log"]));
}
