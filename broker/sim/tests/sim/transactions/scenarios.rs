//! Whole transactions, through kills, timeouts and takeovers.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use klamm_protocol::ResponseError::*;

use super::*;
use crate::common::{fail_over, refused, write_values};
use klamm_sim::client::{BOTH, FIRST, SECOND};

fn assert_everywhere(cluster: &mut Cluster, topic: Topic, expected: &[&str]) {
    for index in 0..3 {
        assert_eq!(committed(cluster, topic.partition(index)), expected, "partition {index}");
    }
}

#[test]
fn read_committed_shows_commits_hides_aborts_and_waits_for_open_transactions() {
    for protocol in BOTH {
        let (mut cluster, orders, mut writer) = begin(sim(1), protocol);
        for (value, commit) in [("paid", true), ("void", false), ("sent", true)] {
            cluster.block_on(writer.transact(orders, value, commit)).unwrap();
        }
        await_state(&mut cluster, "pay", "CompleteCommit");
        assert_everywhere(&mut cluster, orders, &["paid", "sent"]);

        assert_eq!(cluster.block_on(writer.write(orders, "open")), Ok(6));
        write_values(&mut cluster, orders, &["plain"]);
        assert_eq!(last_stable(&mut cluster, orders), 6);
        let fetch = client::fetch(orders, 6).with_isolation_level(READ_COMMITTED);
        let fetch = fetch.with_min_bytes(1).with_max_wait_ms(600_000);
        let waiting = cluster.begin_request(A, FETCH_VERSION, fetch);
        cluster.run_for(Duration::from_millis(200));
        assert!(!waiting.is_done());
        cluster.block_on(writer.end(true)).unwrap();
        assert_eq!(client::fetched(&cluster.wait(waiting)).unwrap()[0], (6, "open".into()));
        assert_eq!(committed(&mut cluster, orders), ["paid", "sent", "open", "plain"]);
    }
}

#[test]
fn a_lone_broker_is_its_own_coordinator() {
    let mut cluster = Sim::seeded(1).start();
    let orders = cluster.topic("orders").partitions(3).create();
    let mut writer = Writer::new(&cluster, "pay", SECOND);
    cluster.block_on(writer.init()).unwrap();
    cluster.block_on(writer.transact(orders, "paid", true)).unwrap();
    await_state(&mut cluster, "pay", "CompleteCommit");
    assert_everywhere(&mut cluster, orders, &["paid"]);
}

#[test]
fn an_open_transaction_outlives_its_coordinator_its_leader_and_a_power_cut() {
    for protocol in BOTH {
        let (mut cluster, orders, mut writer) = begin(sim(2), protocol);
        cluster.block_on(writer.transact(orders, "void", false)).unwrap();
        for (index, led) in [(0, state_topic(&cluster)), (1, orders.partition(1))] {
            cluster.block_on(writer.write(orders.partition(index), "paid")).unwrap();
            fail_over(&mut cluster, led);
            cluster.recover();
        }
        cluster.block_on(writer.write(orders.partition(2), "paid")).unwrap();
        for node in [A, B, C] {
            cluster.power_cut(node);
        }
        cluster.recover();
        assert_everywhere(&mut cluster, orders, &[]);
        cluster.block_on(writer.end(true)).unwrap();
        await_state(&mut cluster, "pay", "CompleteCommit");
        assert_everywhere(&mut cluster, orders, &["paid"]);
    }
}

#[test]
fn a_new_coordinator_writes_the_markers_that_the_old_one_could_not() {
    for (protocol, commit) in [(FIRST, true), (SECOND, true), (SECOND, false)] {
        let (mut cluster, orders, mut writer) = begin(sim(3).controllers(1), protocol);
        let (old, (_, away)) = (coordinator(&cluster), elsewhere(&cluster, orders));
        let single = cluster.topic("single").on([away]).create();
        for topic in [orders, single] {
            cluster.block_on(writer.write(topic, "paid")).unwrap();
        }
        cluster.kill(away);
        cluster.block_on(writer.end(commit)).unwrap();
        cluster.run_for(Duration::from_secs(1));
        assert!(describe(&mut cluster, "pay").transaction_state.starts_with("Prepare"));
        cluster.kill(old);
        cluster.restart(away);
        await_state(&mut cluster, "pay", if commit { "CompleteCommit" } else { "CompleteAbort" });
        for topic in [orders, single] {
            assert!(last_stable(&mut cluster, topic) >= 2);
            assert_eq!(committed(&mut cluster, topic).len(), usize::from(commit));
        }
    }
}

#[test]
fn a_successor_aborts_the_open_transaction_and_fences_the_zombie() {
    for protocol in BOTH {
        let (mut cluster, orders, mut zombie) = begin(sim(4), protocol);
        cluster.block_on(zombie.write(orders, "void")).unwrap();
        let mut successor = Writer::new(&cluster, "pay", protocol);
        cluster.block_on(successor.init()).unwrap();
        assert_eq!((successor.producer_id, successor.epoch), (zombie.producer_id, 2));
        for index in 0..2 {
            let late = zombie.produce_request(orders.partition(index), "late");
            assert_eq!(cluster.block_on(zombie.send(&late)), refused(InvalidProducerEpoch));
        }
        assert_eq!(cluster.block_on(zombie.end(true)), refused(ProducerFenced));
        assert_eq!(cluster.block_on(zombie.init()), refused(ProducerFenced));
        cluster.block_on(successor.transact(orders, "paid", true)).unwrap();
        await_state(&mut cluster, "pay", "CompleteCommit");
        assert_everywhere(&mut cluster, orders, &["paid"]);
    }
}

#[test]
fn a_transaction_times_out_and_its_producer_recovers_until_its_id_expires() {
    for (protocol, error) in [(FIRST, ProducerFenced), (SECOND, InvalidTxnState)] {
        let sim = (sim(5).set("transactional.id.expiration.ms", 2000))
            .set("transaction.remove.expired.transaction.cleanup.interval.ms", 100);
        let (mut cluster, orders, mut writer) = begin(sim, protocol);
        writer.timeout_ms = 1000;
        cluster.block_on(writer.init()).unwrap();
        cluster.block_on(writer.write(orders, "void")).unwrap();
        let states = state_topic(&cluster);
        fail_over(&mut cluster, states);
        await_state(&mut cluster, "pay", "CompleteAbort");
        assert_eq!(cluster.block_on(writer.end(true)), refused(error));
        writer.timeout_ms = 600_000;
        cluster.block_on(writer.init()).unwrap();
        cluster.block_on(writer.transact(orders, "paid", true)).unwrap();
        cluster.run_for(Duration::from_secs(3));
        assert_everywhere(&mut cluster, orders, &["paid"]);
        assert_eq!(cluster.block_on(writer.write(orders, "x")), refused(InvalidProducerIdMapping));
    }
}

#[test]
fn a_transaction_ends_though_one_of_its_topics_is_deleted() {
    let (mut cluster, orders, mut writer) = begin(sim(6), SECOND);
    let doomed = cluster.topic("doomed").create();
    cluster.block_on(writer.write(doomed, "paid")).unwrap();
    cluster.delete_topic(doomed);
    cluster.block_on(writer.transact(orders, "paid", true)).unwrap();
    await_state(&mut cluster, "pay", "CompleteCommit");
    assert_everywhere(&mut cluster, orders, &["paid"]);
}

/// Commits and aborts until told to stop, and gives the values that it committed.
async fn keep_transacting(mut writer: Writer, topic: Topic, stop: Arc<AtomicBool>) -> Vec<String> {
    writer.init().await.unwrap();
    let mut values = Vec::new();
    for number in (0..u32::MAX).take_while(|_| !stop.load(Relaxed)) {
        let (value, commit) = (format!("{}{number}", writer.id.as_str()), number % 3 != 1);
        writer.transact(topic, &value, commit).await.unwrap();
        values.extend(commit.then_some(value));
    }
    // It waits for the last markers.
    writer.init().await.unwrap();
    values
}

#[test]
fn transactions_stay_whole_under_seeded_faults() {
    let faults = [Cluster::kill, Cluster::power_cut, Cluster::stop, Cluster::reset_connections];
    for seed in 0..4 {
        let mut cluster = sim(seed).set("transaction.state.log.num.partitions", 3).start();
        let (orders, stop) = (cluster.topic("orders").partitions(3).create(), Arc::default());
        let writers = [("a", FIRST), ("b", SECOND), ("c", SECOND)].map(|(id, protocol)| {
            let writer = Writer::new(&cluster, id, protocol);
            (id, cluster.spawn(keep_transacting(writer, orders, Arc::clone(&stop))))
        });
        for _ in 0..5 {
            let [time_ms, fault, node] = [400, 4, 3].map(|bound| cluster.entropy().below(bound));
            cluster.run_for(Duration::from_millis(100 + time_ms));
            faults[fault as usize](&mut cluster, A + node as NodeId);
            cluster.run_for(Duration::from_millis(time_ms));
            cluster.recover();
        }
        stop.store(true, Relaxed);
        for (id, expected) in writers.map(|(id, writing)| (id, cluster.wait(writing))) {
            assert!(!expected.is_empty());
            for index in 0..3 {
                let mut values = committed(&mut cluster, orders.partition(index));
                values.retain(|value| value.starts_with(id));
                assert_eq!(values, expected);
            }
        }
    }
}
