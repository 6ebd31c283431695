use std::time::Duration;

use tokio::time::sleep;

use crate::cluster::{Cluster, a_long_while};

#[tokio::test(start_paused = true)]
async fn every_voter_in_turn_can_lose_its_disk() {
    let mut cluster = Cluster::founded(1, 3).await;
    let cluster_id = cluster.status(1).cluster_id;
    for (id, entry) in [(1, "a"), (2, "b"), (3, "c")] {
        cluster.commit(entry).await;
        cluster.wipe(id);
        cluster.start(id).await;
        cluster.settle().await;
        let status = cluster.status(id);
        assert_eq!((status.cluster_id, status.voters), (cluster_id, vec![1, 2, 3]));
    }
    cluster.expect_everywhere(&["a", "b", "c"]).await;
}

#[tokio::test(start_paused = true)]
async fn a_wiped_voter_cannot_elect_a_stale_one() {
    for keeps_its_disk_id in [false, true] {
        let mut cluster = Cluster::founded(2, 3).await;
        let (leader, _) = cluster.leading().unwrap();
        let (stale, wiped) = (cluster.others(leader)[0], cluster.others(leader)[1]);
        cluster.power_cut(stale);
        cluster.commit("on two disks").await;

        cluster.power_cut(leader);
        let old_disk_id = cluster.node(wiped).options.disk_id;
        cluster.wipe(wiped);
        if keeps_its_disk_id {
            cluster.node(wiped).options.disk_id = old_disk_id;
        }
        cluster.start(stale).await;
        cluster.start(wiped).await;
        a_long_while().await;
        assert_eq!(cluster.leading(), None);
        cluster.blocked_by(wiped, "this node has a new disk").await;

        cluster.start(leader).await;
        cluster.expect_everywhere(&["on two disks"]).await;
    }
}

#[tokio::test(start_paused = true)]
async fn two_wiped_voters_of_three_stop_and_say_why() {
    for survivor in [1, 3] {
        let mut cluster = Cluster::founded(3, 3).await;
        cluster.commit("precious").await;
        cluster.settle().await;
        let lost = cluster.others(survivor);
        cluster.power_cut(lost[0]);
        let spare = Cluster::new(4, 3).nodes.remove(&lost[0]).unwrap();
        let old_volume = cluster.nodes.insert(lost[0], spare).unwrap();
        cluster.wipe(lost[1]);
        cluster.start_stopped().await;
        a_long_while().await;

        assert_eq!(cluster.leading(), None);
        for id in 1..=3 {
            cluster.blocked_by(id, "has lost its quorum").await;
        }

        cluster.power_cut(lost[0]);
        cluster.nodes.insert(lost[0], old_volume);
        cluster.start(lost[0]).await;
        cluster.expect_everywhere(&["precious"]).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_replacement_survives_being_interrupted_at_any_moment() {
    for delay_ms in (0..500).step_by(50) {
        let mut cluster = Cluster::founded(delay_ms, 3).await;
        cluster.commit("kept").await;
        let (leader, _) = cluster.leading().unwrap();
        let wiped = cluster.others(leader)[0];
        cluster.wipe(wiped);
        cluster.start(wiped).await;
        sleep(Duration::from_millis(delay_ms)).await;

        cluster.power_cut(leader);
        cluster.wipe(wiped);
        cluster.start_stopped().await;
        cluster.expect_everywhere(&["kept"]).await;

        // The new disk really votes: the other two are now a majority.
        a_long_while().await;
        cluster.power_cut(leader);
        cluster.settle().await;
        cluster.commit("later").await;
    }
}
