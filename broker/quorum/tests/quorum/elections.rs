use std::time::Duration;

use klamm_quorum::ProposeError;
use tokio::time::sleep;

use crate::cluster::{Cluster, a_long_while};

#[tokio::test(start_paused = true)]
async fn a_committed_entry_outlives_its_leader() {
    for seed in 0..5 {
        let mut cluster = Cluster::founded(seed, 3).await;
        cluster.commit("before").await;
        let (old, old_term) = cluster.leading().unwrap();
        cluster.power_cut(old);
        sleep(Duration::from_millis(700)).await;

        let (new, new_term) = cluster.leading().expect("one election timeout is enough");
        assert!(new_term > old_term);
        assert_eq!(cluster.entries(new), ["before"]);
        let stale = cluster.quorum(new).propose(old_term, "stale".into()).await;
        assert_eq!(stale, Err(ProposeError::NotLeading));

        cluster.commit("after").await;
        cluster.start(old).await;
        cluster.expect_everywhere(&["before", "after"]).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_restarted_leader_does_not_depose_its_successor() {
    let mut cluster = Cluster::founded(0, 3).await;
    // Enough rounds for a successor with a lower id, which loses a tie between equal terms.
    for _ in 0..4 {
        let (old, _) = cluster.settle().await;
        cluster.power_cut(old);
        cluster.run_until("a successor leads", |cluster| cluster.leading().is_some()).await;
        let successor = cluster.leading();
        cluster.start(old).await;
        sleep(Duration::from_secs(2)).await;
        assert_eq!(cluster.leading(), successor);
    }
}

#[tokio::test(start_paused = true)]
async fn an_isolated_leader_stands_down_and_its_entry_is_dropped() {
    let cluster = Cluster::founded(1, 3).await;
    let (old, term) = cluster.leading().unwrap();
    cluster.isolate(old);
    let doomed = cluster.quorum(old).propose(term, "lost".into()).await;
    assert_eq!(doomed, Err(ProposeError::Unknown));
    let status = cluster.status(old);
    assert_eq!((status.leading, status.leader, status.caught_up), (None, None, false));
    cluster.blocked_by(old, "does not answer").await;

    cluster.commit("kept").await;
    cluster.heal();
    cluster.expect_everywhere(&["kept"]).await;
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_regains_its_majority_starts_a_new_term() {
    let cluster = Cluster::founded(2, 3).await;
    let (leader, old_term) = cluster.leading().unwrap();
    (1..=3).for_each(|id| cluster.isolate(id));
    let quorum = cluster.quorum(leader);
    let outcomes = tokio::join!(
        biased;
        quorum.propose(old_term, "unknown".into()),
        quorum.propose(old_term, "builds on it".into())
    );
    assert_eq!(outcomes, (Err(ProposeError::Unknown), Err(ProposeError::NotLeading)));

    // Only the old leader has the entry, so its one neighbour cannot win.
    cluster.heal();
    cluster.isolate(cluster.others(leader)[0]);
    cluster.run_until("a node leads", |cluster| cluster.leading().is_some()).await;
    assert!(cluster.status(leader).leading > Some(old_term));
    assert_eq!(cluster.entries(leader), ["unknown"]);
}

#[tokio::test(start_paused = true)]
async fn a_short_stall_does_not_end_the_term() {
    let cluster = Cluster::founded(3, 3).await;
    let before = cluster.leading();
    // Just after a commit, and for longer than Raft's lease but less than an election timeout.
    cluster.commit("before").await;
    cluster.hold_messages(Duration::from_millis(350));
    sleep(Duration::from_millis(320)).await;
    cluster.commit("during").await;
    a_long_while().await;
    assert_eq!(cluster.leading(), before);
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_hears_nobody_makes_way() {
    let cluster = Cluster::founded(7, 3).await;
    let (old, term) = cluster.leading().unwrap();
    cluster.deafen(old);
    let unheard = cluster.quorum(old).propose(term, "stored by both followers".into()).await;
    assert_eq!(unheard, Err(ProposeError::Unknown));
    cluster.commit("after").await;
    cluster.heal();
    cluster.expect_everywhere(&["stored by both followers", "after"]).await;
}

#[tokio::test(start_paused = true)]
async fn a_flapping_follower_forces_no_election() {
    let cluster = Cluster::founded(4, 3).await;
    let before = cluster.leading().unwrap();
    let follower = cluster.others(before.0)[0];
    for only_from_the_leader in [false, true, false] {
        match only_from_the_leader {
            true => cluster.cut(follower, before.0),
            false => cluster.isolate(follower),
        }
        a_long_while().await;
        assert!(!cluster.status(follower).caught_up);
        cluster.heal();
        assert_eq!(cluster.settle().await, before);
    }
}

#[tokio::test(start_paused = true)]
async fn a_leader_with_a_stalled_disk_commits_through_its_followers() {
    let mut cluster = Cluster::founded(5, 3).await;
    let (leader, _) = cluster.leading().unwrap();
    cluster.node(leader).disk.set_stalled(true);
    cluster.commit("on two disks").await;
    cluster.power_cut(leader);
    cluster.expect_everywhere(&["on two disks"]).await;
}

#[tokio::test(start_paused = true)]
async fn a_stopping_leader_hands_over_to_a_live_voter() {
    for one_is_down in [false, true] {
        let mut cluster = Cluster::founded(6, 3).await;
        cluster.commit("before").await;
        let (old, _) = cluster.leading().unwrap();
        if one_is_down {
            cluster.power_cut(cluster.others(old)[1]);
            a_long_while().await;
        }
        cluster.quorum(old).shutdown().await;
        assert_eq!(cluster.status(old).leading, None);
        let successor = |id: &i32| cluster.status(*id).leader == Some(*id);
        assert!(cluster.running().iter().any(successor), "no election timeout has passed");

        cluster.power_cut(old);
        cluster.start_stopped().await;
        cluster.expect_everywhere(&["before"]).await;
    }
}
