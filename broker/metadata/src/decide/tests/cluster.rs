//! What an administrator asks of the cluster as a whole.

use klamm_protocol::ResponseError::*;

use super::*;

#[test]
fn the_preferred_leader_is_elected_only_when_it_is_in_sync() {
    let mut cluster = Cluster::with_topic();
    assert_eq!(cluster.elect(Election::Preferred), Err(ElectionNotNeeded));
    cluster.restart(1, 0);
    assert_eq!(cluster.elect(Election::Preferred), Err(PreferredLeaderNotAvailable));
    cluster.sync(&[2, 3, 1]);
    assert_eq!(cluster.elect(Election::Preferred), Ok(()));
    assert_eq!(cluster.orders().leader, Some(1));
}

#[test]
fn an_unclean_election_takes_the_longest_live_log_of_an_offline_partition() {
    let mut cluster = Cluster::with_topic();
    cluster.set_on_orders("min.insync.replicas", "1");
    assert_eq!(cluster.elect(Election::Unclean), Err(ElectionNotNeeded));
    cluster.fence(&[2, 3]);
    cluster.fence(&[1]);
    assert_eq!(cluster.elect(Election::Unclean), Err(EligibleLeadersNotAvailable));
    cluster.restart(2, 10);
    cluster.restart(3, 20);
    assert_eq!(cluster.orders().leader, None);
    assert_eq!(cluster.elect(Election::Unclean), Ok(()));
    assert_eq!(cluster.roles(), (Some(3), vec![3], vec![]));
    assert_eq!(cluster.orders().last_unclean_epoch, Some(cluster.orders().leader_epoch));
}

#[test]
fn asking_for_an_unclean_election_gets_a_clean_one_if_there_is_one() {
    let mut cluster = Cluster::with_topic();
    cluster.fence(&[1, 2, 3]);
    cluster.restart(2, 10);
    cluster.restart(3, 5);
    assert_eq!(cluster.elect(Election::Unclean), Ok(()));
    assert_eq!((cluster.orders().leader, cluster.orders().last_unclean_epoch), (Some(2), None));
}

#[test]
fn a_replica_from_an_old_volume_is_not_elected_for_starting_first() {
    let mut cluster = Cluster::with_topic();
    cluster.fence(&[3]);
    cluster.fence(&[1, 2]);
    for (replica, end_offset) in [(1, 10), (3, 40)] {
        cluster.restart(replica, end_offset);
        cluster.decide(|draft| draft.elect_overdue(ORDERS));
        assert_eq!((cluster.orders().leader, &cluster.postponed[..]), (None, &[ORDERS][..]));
    }
    let mut impatient = Cluster { image: cluster.image.clone(), ..Cluster::default() };
    impatient.elect(Election::Unclean).unwrap();
    assert_eq!(impatient.orders().leader, Some(3));
    assert!(impatient.orders().last_unclean_epoch.is_some());

    cluster.restart(2, 50);
    assert_eq!((cluster.orders().leader, cluster.orders().last_unclean_epoch), (Some(2), None));
}

#[test]
fn an_unregistered_broker_keeps_its_replicas_and_loses_its_standing() {
    let mut cluster = Cluster::with_topic();
    cluster.fence(&[3]);
    assert_eq!(cluster.decide(|draft| draft.unregister(1)), Ok(()));
    assert_eq!(code(cluster.decide(|draft| draft.unregister(1))), Err(BrokerIdNotRegistered));
    assert_eq!(cluster.roles(), (Some(2), vec![2], vec![]));
    assert_eq!(cluster.orders().replicas, [1, 2, 3]);
    assert_eq!(cluster.reassign(Some(&[1, 2])), Err(InvalidReplicaAssignment));
}

#[test]
fn the_first_name_that_a_broker_gives_the_cluster_stays() {
    let mut cluster = Cluster::of(1);
    let mut check = |name: Option<&str>| {
        let process = Process { cluster_name: name.map(Into::into), ..cluster.process(2, 0) };
        cluster.decide(|draft| draft.check_cluster_name(&process))
    };
    assert_eq!([check(Some("/a")), check(Some("/a")), check(None)], [Ok(()), Ok(()), Ok(())]);
    assert!(check(Some("/b")).unwrap_err().contains("the cluster at /a"));
}

#[test]
fn features_change_together_within_their_levels_and_in_the_stated_direction() {
    for (name, levels) in FEATURES {
        let (mut cluster, (low, high)) = (Cluster::of(1), levels.clone().into_inner());
        let to = |level, is_downgrade| FeatureUpdate { name: (*name).into(), level, is_downgrade };
        let unknown = FeatureUpdate { name: "no.such".into(), ..to(0, true) };
        let mut update = |updates: &[FeatureUpdate], validate_only| {
            let outcome = cluster.decide(|draft| draft.update_features(updates, validate_only));
            (code(outcome), cluster.image.feature(name))
        };
        let refused = Err(InvalidUpdateVersion);
        assert_eq!(update(&[to(high + 1, false)], false), (refused, high));
        assert_eq!(update(&[to(low - 1, true)], false), (refused, high));
        assert_eq!(update(&[to(low, true), unknown], false), (refused, high));
        if *name == "kraft.version" {
            assert_eq!(update(&[to(low, true)], false), (refused, high));
            continue;
        }
        assert_eq!(update(&[to(low, true)], true), (Ok(()), high));
        if low < high {
            assert_eq!(update(&[to(low, false)], false), (refused, high));
            assert_eq!(update(&[to(low, true)], false), (Ok(()), low));
            assert_eq!(update(&[to(high, true)], false), (refused, low));
        }
        assert_eq!(update(&[to(high, false)], false), (Ok(()), high));
    }
}
