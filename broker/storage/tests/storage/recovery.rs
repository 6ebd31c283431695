//! Starting again: after a kill, with many logs, and on a full disk.

use klamm_host::memory::SeededEntropy;
use klamm_storage::{Class, Log, LogOptions};

use crate::rig::{self, Machine, ORDERS, Running, append_at, partition, read_all, settle};

/// The killed process wrote a commit that deletes segments, and never learnt whether it was synced.
#[tokio::test(start_paused = true)]
async fn recovery_syncs_the_journal_before_it_acts_on_it() {
    for (seed, operations) in (0..6).flat_map(|seed| (0..24).map(move |count| (seed, count))) {
        let machine = Machine::new(seed);
        let running = machine.start().await;
        let options = LogOptions { segment_bytes: 1, ..LogOptions::default() };
        let log = running.store.create(ORDERS, "orders", options);
        let last = [b"a", b"b"].map(|value| append_at(&log, 0, value))[1].clone();
        running.stop().await;

        let running = machine.start().await;
        settle().await;
        machine.disk.fail_after(0);
        running.orders().set_high_watermark(2);
        running.orders().advance_start(1);
        running.task.await.unwrap().unwrap_err();
        machine.disk.restart();
        machine.disk.fail_after(operations);
        if let Ok(running) = machine.try_start().await {
            running.kill().await;
        }
        machine.disk.power_cut();

        let running = machine.start().await;
        assert_eq!(running.store.damaged(), [], "seed {seed}, after {operations} operations");
        assert_eq!(read_all(&running.orders()).await.last(), Some(&last));
    }
}

/// With this many, recovery syncs the filesystem and not each file.
#[test]
fn many_logs_survive_crashes_during_and_after_their_recovery() {
    let logs = |running: &Running| -> Vec<Log> {
        let create =
            |index| running.store.create(partition(1, index), "orders", LogOptions::default());
        (0..40).map(create).collect()
    };
    rig::for_each_seed(10, async |seed| {
        let (machine, random) = (Machine::new(seed), SeededEntropy::new(seed));
        let running = machine.start().await;
        let written: Vec<_> = logs(&running).iter().map(|log| append_at(log, 0, b"paid")).collect();
        settle().await;
        running.kill().await;
        for operations in [random.below(400), u64::MAX] {
            machine.reboot(&random);
            machine.disk.fail_after(operations);
            if let Ok(running) = machine.try_start().await {
                running.kill().await;
            }
        }
        machine.disk.power_cut();
        let running = machine.start().await;
        assert_eq!((running.store.damaged(), machine.strays()), (vec![], vec![]));
        for (log, batch) in logs(&running).iter().zip(written) {
            assert_eq!(read_all(log).await, [batch]);
        }
    });
}

#[tokio::test(start_paused = true)]
async fn a_disk_that_something_else_has_filled_still_takes_what_was_acknowledged() {
    for stops_cleanly in [true, false] {
        let mut machine = Machine::new(1);
        machine.options.reserve_bytes = 400_000;
        let running = machine.start().await;
        let batch = rig::commit(&running.orders(), &[1; 10_000]).await;
        machine.disk.set_capacity(Some(machine.disk.used_bytes()));
        if stops_cleanly {
            running.stop().await;
        } else {
            running.kill().await;
            machine.disk.restart();
        }

        let running = machine.start().await;
        assert_eq!(read_all(&running.orders()).await, [batch]);
        assert!(running.store.admit(Class::Client).await.is_err());
        assert_eq!(running.store.admit(Class::Internal).await, Ok(()));

        machine.disk.set_capacity(Some(5_000_000));
        settle().await;
        assert_eq!(running.store.admit(Class::Client).await, Ok(()));
        assert!(machine.list("").contains(&"reserve".into()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_journal_that_would_fill_the_disk_is_made_smaller_until_the_disk_is_grown() {
    let mut machine = Machine::new(1);
    machine.options.journal_bytes = 3 << 20;
    for (capacity_bytes, journal_bytes) in
        [(2 << 20, 900_000..1 << 20), (9 << 20, 3 << 20..4 << 20)]
    {
        machine.disk.set_capacity(Some(capacity_bytes));
        let running = machine.start().await;
        rig::commit(&running.orders(), b"paid").await;
        running.stop().await;
        assert!(journal_bytes.contains(&machine.read("journal").len()));
    }
}
