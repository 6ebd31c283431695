use std::time::Duration;

use tokio::time::sleep;

use crate::cluster::{Cluster, UNREADABLE};

#[tokio::test(start_paused = true)]
async fn a_voter_behind_the_purged_log_is_sent_a_snapshot() {
    let mut cluster = Cluster::founded(1, 3).await;
    let (leader, _) = cluster.leading().unwrap();
    let behind = cluster.others(leader)[0];
    cluster.power_cut(behind);
    let entries: Vec<_> = (0..40).map(|number| number.to_string()).collect();
    let entries: Vec<_> = entries.iter().map(String::as_str).collect();
    for entry in &entries {
        cluster.commit(entry).await;
    }
    cluster.start(behind).await;
    cluster.expect_everywhere(&entries).await;
    assert_eq!(cluster.node(behind).applied.lock().restores, 1);

    cluster.wipe(behind);
    cluster.start(behind).await;
    cluster.expect_everywhere(&entries).await;

    (1..=3).for_each(|id| cluster.power_cut(id));
    cluster.start_stopped().await;
    cluster.expect_everywhere(&entries).await;
    assert!(cluster.nodes.values().all(|node| node.applied.lock().restores > 0));
}

#[tokio::test(start_paused = true)]
async fn a_few_large_entries_also_bring_a_snapshot() {
    let mut cluster = Cluster::founded(2, 1).await;
    cluster.commit(&"x".repeat(5 << 20)).await;
    sleep(Duration::from_secs(1)).await;
    cluster.power_cut(1);
    cluster.start(1).await;
    assert_eq!(cluster.node(1).applied.lock().restores, 1);
}

/// Proposes while disks fail at random, cuts the power of all, and checks what was acknowledged.
async fn power_cuts_under_load(seed: u64) -> Cluster {
    let mut cluster = Cluster::founded(seed, 3).await;
    let mut acknowledged = Vec::new();
    for round in 0..4 {
        let (leader, term) = cluster.settle().await;
        for node in cluster.nodes.values() {
            node.disk.fail_after(cluster.entropy.below(200));
        }
        for number in 0.. {
            let entry = format!("{round}.{number}");
            if cluster.quorum(leader).propose(term, entry.clone().into()).await.is_err() {
                break;
            }
            acknowledged.push(entry);
        }
        (1..=3).for_each(|id| cluster.power_cut(id));
        cluster.start_stopped().await;

        let (leader, _) = cluster.settle().await;
        let mut entries = cluster.entries(leader);
        entries.retain(|entry| acknowledged.contains(entry));
        assert_eq!(entries, acknowledged, "seed {seed}");
    }
    assert!(!acknowledged.is_empty(), "seed {seed}");
    cluster
}

#[tokio::test(start_paused = true)]
async fn no_acknowledged_entry_is_lost_to_power_cuts() {
    for seed in 0..4 {
        power_cuts_under_load(seed).await;
    }
}

#[test]
fn a_seed_replays_exactly() {
    let trace = |seed| {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        // Tokio wakes the receivers of a watch channel in a random order.
        runtime.rng_seed(tokio::runtime::RngSeed::from_bytes(b"fixed"));
        let runtime = runtime.enable_time().start_paused(true).build().unwrap();
        runtime.block_on(async { power_cuts_under_load(seed).await.trace() })
    };
    let first = trace(7);
    assert!(first == trace(7));
    assert!(first != trace(8));
}

#[tokio::test(start_paused = true)]
async fn a_failed_disk_or_an_unreadable_entry_stops_the_quorum() {
    for entry in ["fails to sync", UNREADABLE] {
        let mut cluster = Cluster::founded(3, 1).await;
        let (_, term) = cluster.leading().unwrap();
        if entry != UNREADABLE {
            cluster.node(1).disk.fail();
        }
        assert!(cluster.quorum(1).propose(term, entry.into()).await.is_err());
        cluster.run_until("it fails", |cluster| cluster.status(1).failure.is_some()).await;
        let status = cluster.status(1);
        assert_eq!((status.leading, status.caught_up), (None, false));
        assert_eq!(status.failure.unwrap().contains("newer format"), entry == UNREADABLE);
    }
}
