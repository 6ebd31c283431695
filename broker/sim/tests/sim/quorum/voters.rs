//! A quorum that grows, shrinks and moves.

use std::time::Duration;

use klamm_protocol::ResponseError::*;
use klamm_sim::{A, Acks, B, C, D, FIRST_CONTROLLER, Traffic};

use super::*;
use crate::common::{lone, three, versions};
use crate::seeded::seeds;

const POOL: [NodeId; 3] = [FIRST_CONTROLLER, FIRST_CONTROLLER + 1, FIRST_CONTROLLER + 2];

/// Each broker's epoch and the offset at which it was last fenced or unfenced.
fn standings(cluster: &Cluster) -> Vec<(i64, u64)> {
    cluster.image().brokers().map(|broker| (broker.epoch, broker.changed_after)).collect()
}

#[test]
fn one_voter_grows_to_three_and_can_then_be_lost() {
    let (mut cluster, _) = lone();
    start_as(&mut cluster, B, BOTH, &[A]);
    start_as(&mut cluster, C, BOTH, &[A, B, C]);
    cluster.run_until_healthy();
    assert_eq!(ids(&describe(&mut cluster).observers), [B, C]);
    let (spread, before) = (cluster.topic("spread").create(), standings(&cluster));

    for (version, node) in versions::<AddRaftVoterRequest>().zip([B, C]) {
        let request = adding(&mut cluster, node);
        assert_eq!(cluster.request(node, version, request).error_code, 0);
    }
    assert_eq!((voters(&mut cluster), standings(&cluster)), (vec![A, B, C], before));
    cluster.kill(A);
    cluster.produce(spread, "paid", Acks::All).expect_acked();
    // Its file still says that it is the only voter.
    cluster.recover();
    assert_eq!(voters(&mut cluster), [A, B, C]);
}

#[test]
fn the_voters_move_to_dedicated_controllers_and_no_broker_is_fenced() {
    let mut cluster = Sim::seeded(2).brokers([A, B, C, D]).start();
    let orders = cluster.topic("orders").on([B, C, D]).partitions(3).create();
    let (traffic, before) = (Traffic::start(&cluster, orders), standings(&cluster));
    for node in POOL {
        start_as(&mut cluster, node, "controller", &[A, B, C]);
    }
    cluster.run_until_healthy();
    POOL.into_iter().for_each(|node| add(&mut cluster, node));
    // The leader goes first each time, which is the hardest order.
    for _ in [A, B, C] {
        let (leader, left) = (describe(&mut cluster).leader_id.0, voters(&mut cluster));
        let node = if left.contains(&leader) && !POOL.contains(&leader) { leader } else { left[0] };
        assert_eq!(remove(&mut cluster, node), None);
    }
    traffic.await_progress(&mut cluster);
    cluster.run_for(Duration::from_secs(4));
    cluster.run_until_healthy();
    assert_eq!((voters(&mut cluster), standings(&cluster)), (POOL.to_vec(), before));

    // Every file names only nodes that are now plain brokers.
    for node in [A, B, C] {
        cluster.stop(node);
        start_as(&mut cluster, node, "broker", &[A, B, C]);
        cluster.run_until_healthy();
    }
    for node in cluster.nodes() {
        cluster.power_cut(node);
    }
    cluster.recover();

    // A disk that once voted can do so again.
    start_as(&mut cluster, A, BOTH, &[B, POOL[0]]);
    cluster.run_until_healthy();
    add(&mut cluster, A);
    cluster.kill(POOL[0]);
    assert_eq!(remove(&mut cluster, POOL[0]), None);
    assert_eq!(voters(&mut cluster), [A, POOL[1], POOL[2]]);
    traffic.finish(&mut cluster);
}

#[test]
fn a_removed_voter_is_not_put_back_and_disturbs_no_election() {
    let (mut cluster, _) = three();
    let leader = cluster.active_controller().unwrap();
    let removed = if leader == A { B } else { A };
    // Cut off, it never gets the entry that removes it.
    let request = removing(&mut cluster, removed);
    cluster.isolate(removed);
    assert_eq!(cluster.request(leader, 0, request).error_code, 0);
    let epoch = describe(&mut cluster).leader_epoch;
    cluster.run_for(Duration::from_secs(2));
    cluster.recover();
    cluster.wipe(removed);
    cluster.recover();
    cluster.run_for(Duration::from_secs(2));

    let quorum = describe(&mut cluster);
    assert_eq!((quorum.leader_epoch, quorum.current_voters.len()), (epoch, 2));
    assert_eq!(ids(&quorum.observers), [removed]);
}

#[test]
fn unsafe_or_mistaken_changes_are_refused() {
    let (mut cluster, _) = lone();
    assert_eq!(remove(&mut cluster, A), Some(VoterNotFound));

    let mut cluster = Sim::seeded(3).brokers([A, B, C, D]).start();
    start_as(&mut cluster, POOL[0], "controller", &[A]);
    cluster.run_until_healthy();
    let (good, voter, broker) = (POOL[0], A, D);
    let [good, voter, broker] = [good, voter, broker].map(|node| adding(&mut cluster, node));
    for (request, expected) in [
        (good.clone().with_cluster_id(Some("other".into())), InconsistentClusterId),
        (good.clone().with_voter_id(-1), InvalidRequest),
        (good.clone().with_voter_directory_id(<_>::default()), InvalidRequest),
        (good.clone().with_listeners(Vec::new()), InvalidRequest),
        (good.with_voter_directory_id(voter.voter_directory_id), RequestTimedOut),
        (voter, DuplicateVoter),
        (broker, RequestTimedOut),
    ] {
        assert_eq!(cluster.request(D, 1, request).error_code, expected.code());
    }
    assert_eq!(remove(&mut cluster, D), Some(VoterNotFound));

    let leader = cluster.active_controller().unwrap();
    let dead = if leader == A { B } else { A };
    cluster.kill(dead);
    cluster.run_for(Duration::from_secs(1));
    assert_eq!(remove(&mut cluster, leader), Some(InvalidRequest));
    assert_eq!(remove(&mut cluster, dead), None);
}

#[test]
fn a_newcomer_votes_only_once_it_has_caught_up() {
    let (mut cluster, _) = lone();
    start_as(&mut cluster, POOL[0], "controller", &[A]);
    cluster.run_until_healthy();
    cluster.stall_disk(POOL[0]);
    let request = adding(&mut cluster, POOL[0]).with_timeout_ms(0);
    let asked = cluster.begin_request(A, 1, request);
    cluster.run_for(Duration::from_secs(1));
    cluster.topic("meanwhile").create();
    assert_eq!(cluster.wait(asked).error_code, RequestTimedOut.code());
    assert_eq!(voters(&mut cluster), [A]);

    cluster.heal();
    add(&mut cluster, POOL[0]);
    assert_eq!(remove(&mut cluster, A), None);
    cluster.run_until("the newcomer leads", |c| c.active_controller() == Some(POOL[0]));
}

#[test]
fn a_change_outlives_the_leader_that_began_it() {
    for delay_ms in [2, 6, 10, 15, 20, 30] {
        let mut cluster = Sim::seeded(delay_ms).controllers(3).brokers([A]).start();
        start_as(&mut cluster, B, BOTH, &POOL);
        cluster.run_until_healthy();
        let (request, leader) = (adding(&mut cluster, B), cluster.active_controller().unwrap());
        let asked = cluster.begin_request(A, 1, request);
        cluster.run_for(Duration::from_millis(delay_ms));
        cluster.power_cut(leader);
        assert_eq!(cluster.wait(asked).error_code, 0);
        cluster.recover();
        assert_eq!(voters(&mut cluster), [B, POOL[0], POOL[1], POOL[2]]);
    }
}

#[test]
fn controllers_listed_without_ids_found_one_cluster() {
    let addresses = [A, B, C].map(|node| format!("node-{node}:{CONTROLLER_PORT}")).join(",");
    let sim = Sim::seeded(4).brokers([A, B, C, D]).set("controller.quorum.voters", "");
    let mut cluster = sim.set("controller.quorum.bootstrap.servers", &addresses).start();
    assert_eq!(voters(&mut cluster), [A, B, C]);

    // One that is not among them, or that names only another, joins and founds nothing.
    let newcomer = file(POOL[0], "controller", &[]);
    let first = addresses.split(',').next().unwrap();
    cluster.rewrite_settings(POOL[0], &newcomer.set("controller.quorum.bootstrap.servers", first));
    cluster.recover();
    add(&mut cluster, POOL[0]);
    cluster.wipe(A);
    cluster.recover();
    assert_eq!(voters(&mut cluster), [A, B, C, POOL[0]]);
}

#[test]
fn a_voter_whose_address_changes_in_the_files_is_followed_there() {
    let (mut cluster, _) = three();
    let listed = format!("1@node-1:7000,2@node-2:{CONTROLLER_PORT},3@node-3:{CONTROLLER_PORT}");
    for node in [B, C, A] {
        let mut moved = file(node, BOTH, &[]).set("controller.quorum.voters", &listed);
        moved = moved.set_on(A, "listeners", "PLAINTEXT://node-1:9092,CONTROLLER://node-1:7000");
        cluster.rewrite_settings(node, &moved);
        cluster.stop(node);
        cluster.recover();
    }
    cluster.run_for(Duration::from_secs(1));
    let nodes = cluster.request(B, 2, describe_request()).nodes;
    assert_eq!(nodes[0].listeners[0].port, 7000);
}

/// Each change meets a fault at a moment that the seed chooses.
#[test]
fn voters_change_under_faults_and_nothing_is_lost() {
    const NODES: [NodeId; 5] = [A, B, C, D, D + 1];
    for seed in seeds().step_by(4) {
        let mut cluster = Sim::seeded(seed).brokers([A, B, C]).start();
        let orders = cluster.topic("orders").create();
        NODES[3..].iter().for_each(|node| start_as(&mut cluster, *node, BOTH, &[A, B, C]));
        cluster.run_until_healthy();
        let mut written = Vec::new();
        for round in 0..8 {
            let pick = || NODES[cluster.entropy().below(5) as usize];
            let (changed, victim, asked) = (pick(), pick(), pick());
            let mut wanted = voters(&mut cluster);
            let was_voter = wanted.contains(&changed);
            if asked == victim || wanted == [changed] {
                continue;
            }
            let (client, add, remove) =
                (cluster.client(), adding(&mut cluster, changed), removing(&mut cluster, changed));
            let outcome = cluster.spawn(async move {
                match was_voter {
                    true => client.call(asked, 0, &remove).await.unwrap().error_code,
                    false => client.call(asked, 1, &add).await.unwrap().error_code,
                }
            });
            cluster.run_for(Duration::from_millis(cluster.entropy().below(25)));
            match cluster.entropy().below(3) {
                0 => cluster.power_cut(victim),
                1 => cluster.isolate(victim),
                _ => cluster.freeze(victim),
            }
            cluster.run_for(Duration::from_millis(cluster.entropy().below(1500)));
            cluster.recover();
            let succeeded = cluster.wait(outcome) == 0;
            cluster.run_until_healthy();

            wanted.retain(|voter| *voter != changed);
            wanted.extend((!was_voter).then_some(changed));
            wanted.sort_unstable();
            assert!(!succeeded || voters(&mut cluster) == wanted, "seed {seed}");
            written.push(round.to_string());
            cluster.produce(orders, &round.to_string(), Acks::All).expect_acked();
        }
        assert_eq!(cluster.consume(orders), written);
    }
}
