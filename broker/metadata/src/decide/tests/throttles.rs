use super::*;

const LEADER_RATE: &str = "leader.replication.throttled.rate";
const FOLLOWER_RATE: &str = "follower.replication.throttled.rate";

fn rates(cluster: &Cluster, leader: NodeId, follower: NodeId) -> Option<Rates> {
    cluster.image.throttled(leader, follower).get(&ORDERS).copied()
}

#[test]
fn only_a_listed_replica_that_is_out_of_sync_is_throttled() {
    let mut cluster = Cluster::with_topic();
    cluster.sync(&[1, 2]);
    let for_all = [(LEADER_RATE, set("100")), (FOLLOWER_RATE, set("100"))];
    cluster.alter(ConfigResource::AllBrokers, &for_all).unwrap();
    cluster.alter(ConfigResource::Broker(3), &[(FOLLOWER_RATE, set("0"))]).unwrap();
    cluster.set_on_orders("leader.replication.throttled.replicas", "0:2,1:1");
    assert_eq!(rates(&cluster, 1, 3), None);

    cluster.set_on_orders("leader.replication.throttled.replicas", "0:2,0:1");
    assert_eq!(rates(&cluster, 1, 3), Some(Rates { leader: Some(100), follower: None }));
    cluster.set_on_orders("follower.replication.throttled.replicas", "*");
    assert_eq!(rates(&cluster, 1, 3), Some(Rates { leader: Some(100), follower: Some(1) }));
    assert_eq!(rates(&cluster, 1, 2), None);
}

#[test]
fn a_followers_rate_is_split_among_its_leaders() {
    let mut cluster = Cluster::of(3);
    let assignments = vec![(0, vec![1, 3]), (1, vec![2, 3])];
    let orders = [(ORDERS.topic, NewTopic { assignments, ..topic("orders") })];
    cluster.decide(|draft| draft.create_topics(&orders, DEFAULTS, false)).remove(0).unwrap();
    cluster.set_on_orders("follower.replication.throttled.replicas", "*");
    let settings = Configs::from([(FOLLOWER_RATE.into(), "100".into())]);
    let process = Process { settings, ..cluster.process(3, 0) };
    cluster.start(&process);
    assert_eq!(rates(&cluster, 1, 3), Some(Rates { leader: None, follower: Some(50) }));
}
