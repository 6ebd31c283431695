use klamm_protocol::id_text;
use klamm_quorum::StartError;
use tokio::time::sleep;
use uuid::Uuid;

use crate::cluster::{Cluster, a_long_while};

#[tokio::test(start_paused = true)]
async fn a_lone_voter_leads_without_waiting_for_an_election_timeout() {
    let mut cluster = Cluster::new(1, 1);
    for entry in ["new", "restarted"] {
        cluster.start(1).await;
        sleep(std::time::Duration::from_millis(50)).await;
        assert!(cluster.status(1).leading.is_some(), "{entry}: {:?}", cluster.status(1));
        let before = cluster.leading();
        a_long_while().await;
        cluster.commit(entry).await;
        assert_eq!(cluster.leading(), before);
        cluster.power_cut(1);
    }
    assert_eq!(cluster.entries(1), ["new", "restarted"]);
}

#[tokio::test(start_paused = true)]
async fn founding_waits_for_every_listed_voter() {
    let mut cluster = Cluster::new(2, 3);
    cluster.start(1).await;
    cluster.start(2).await;
    a_long_while().await;
    cluster.blocked_by(1, "node 3 does not answer").await;
    assert_eq!(cluster.status(1).cluster_id, None);

    cluster.start(3).await;
    cluster.settle().await;
    let status = cluster.status(1);
    assert!(status.cluster_id.is_some());
    assert_eq!((status.voters, status.blocker), (vec![1, 2, 3], None));
    assert!([2, 3].iter().all(|id| cluster.status(*id).cluster_id == status.cluster_id));
}

#[tokio::test(start_paused = true)]
async fn one_voter_that_expects_a_cluster_forbids_founding() {
    for expecting in [1, 3] {
        let mut cluster = Cluster::new(3, 3);
        let expected = Uuid::from_u128(7);
        cluster.node(expecting).options.expected_cluster_id = Some(expected);
        cluster.start_stopped().await;
        a_long_while().await;
        cluster.blocked_by(1, &format!("cluster {} exists", id_text(expected))).await;
        assert!((1..=3).all(|id| cluster.status(id).cluster_id.is_none()));
    }
}

#[tokio::test(start_paused = true)]
async fn voters_with_different_lists_found_nothing() {
    let mut cluster = Cluster::new(4, 3);
    cluster.node(1).options.voters.pop();
    cluster.start_stopped().await;
    a_long_while().await;
    cluster.blocked_by(1, "give all the same controller.quorum.voters").await;
    assert_eq!(cluster.leading(), None);
}

#[tokio::test(start_paused = true)]
async fn founding_resumes_after_a_power_cut_at_any_write() {
    for operations in 0.. {
        let mut cluster = Cluster::new(operations, 3);
        cluster.start(2).await;
        cluster.start(3).await;
        cluster.node(1).disk.fail_after(operations);
        let mut first_id = None;
        if cluster.try_start(1).await.is_ok() {
            let ended = |c: &Cluster| c.nodes[&1].disk.has_failed() || c.leading().is_some();
            cluster.run_until("the disk fails or founding ends", ended).await;
            first_id = cluster.status(1).cluster_id;
        }
        let outlasted_founding = !cluster.node(1).disk.has_failed();

        cluster.power_cut(1);
        cluster.start(1).await;
        cluster.settle().await;
        let cluster_id = first_id.or(cluster.status(1).cluster_id);
        assert!((1..=3).all(|id| cluster.status(id).cluster_id == cluster_id));
        if outlasted_founding {
            assert!(operations > 10);
            break;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn after_founding_the_list_is_only_addresses() {
    let mut cluster = Cluster::founded(5, 3).await;
    (1..=3).for_each(|id| cluster.power_cut(id));
    cluster.node(1).options.voters.truncate(1);
    cluster.start(1).await;
    a_long_while().await;
    assert_eq!((cluster.leading(), cluster.status(1).voters), (None, vec![1, 2, 3]));
}

#[tokio::test(start_paused = true)]
async fn a_node_of_another_cluster_is_refused_by_name() {
    let mut other = Cluster::founded(6, 3).await;
    other.commit("theirs").await;
    let theirs = id_text(other.status(3).cluster_id.unwrap());
    (1..=3).for_each(|id| other.power_cut(id));

    let mut cluster = Cluster::founded(7, 3).await;
    let ours = cluster.status(1).cluster_id.unwrap();
    cluster.power_cut(3);
    cluster.nodes.insert(3, other.nodes.remove(&3).unwrap());
    cluster.start(3).await;
    a_long_while().await;
    cluster.commit("ours").await;
    cluster.blocked_by(3, &format!("is in cluster {}, not {theirs}", id_text(ours))).await;
    a_long_while().await;
    assert_eq!([cluster.entries(1), cluster.entries(2)], [["ours"], ["ours"]]);
    assert!(!cluster.entries(3).contains(&"ours".to_owned()));

    cluster.power_cut(3);
    cluster.node(3).options.expected_cluster_id = Some(ours);
    let error = cluster.try_start(3).await.unwrap_err();
    assert!(matches!(&error, StartError::OtherCluster { found, .. } if *found == theirs));
}

#[tokio::test(start_paused = true)]
async fn a_node_starts_only_on_its_own_store() {
    let mut cluster = Cluster::founded(8, 1).await;
    cluster.power_cut(1);
    cluster.node(1).options.disk_id = Uuid::from_u128(9);
    let error = cluster.try_start(1).await.unwrap_err().to_string();
    assert!(error.contains("mount the right volume"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn a_malformed_request_is_refused() {
    let cluster = Cluster::founded(9, 1).await;
    let refusal = cluster.quorum(1).handle(Default::default()).await;
    assert_eq!(cluster.quorum(1).handle(vec![0xff; 64].into()).await, refusal);
    cluster.commit("still serving").await;
}
