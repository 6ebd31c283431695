//! The coordinators' stored records, and the subscriptions and assignments inside classic groups.
//!
//! Each part of an input is a letter and its bytes. Records are loaded first, and members then act.

use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use klamm_config::{BrokerConfig, GroupConfig, Values};
use klamm_coordinator::transactions::{Protocol, TransactionShard};
use klamm_coordinator::{
    Client, Commit, Committer, Heartbeat, MemberId, Now, Record, Shard, Step, TopicShape, Topics,
};
use klamm_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use klamm_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use klamm_protocol::messages::{ConsumerGroupHeartbeatRequest, JoinGroupRequest, SyncGroupRequest};
use klamm_protocol::{StrBytes, TopicId};
use uuid::Uuid;

use crate::{SEPARATOR, parts};

const GROUP_RECORD: u8 = b'G';
const TRANSACTION_RECORD: u8 = b'T';
const JOIN: u8 = b'J';
const SYNC: u8 = b'S';
const HEARTBEAT: u8 = b'H';
const WAIT: u8 = b'W';

const GROUP: &str = "g";
const ORDERS: TopicShape = TopicShape { id: Uuid::from_u128(9), partition_count: 3 };

static CONFIG: LazyLock<Arc<BrokerConfig>> = LazyLock::new(|| {
    let settings = [("group.initial.rebalance.delay.ms", "0")];
    Arc::new(BrokerConfig::from_pairs(settings).expect("they are valid"))
});

#[derive(Default)]
struct OneTopic(Values);

impl Topics for OneTopic {
    fn version(&self) -> u64 {
        0
    }

    fn names(&self) -> Box<dyn Iterator<Item = &str> + '_> {
        Box::new(["orders"].into_iter())
    }

    fn shape(&self, name: &str) -> Option<TopicShape> {
        (name == "orders").then_some(ORDERS)
    }

    fn name(&self, id: TopicId) -> Option<&str> {
        (id == ORDERS.id).then_some("orders")
    }

    fn group_settings(&self, _: &str) -> GroupConfig {
        CONFIG.group(&self.0)
    }
}

pub fn run(input: &[u8]) {
    play(input);
}

fn new_step() -> Step {
    Step::new(Now { steady_ms: 0, wall_ms: 1_000_000 }, 64 << 20)
}

fn play(input: &[u8]) -> (Shard, Step) {
    let (mut groups, mut transactions) =
        (Shard::new(CONFIG.clone()), TransactionShard::new(CONFIG.clone()));
    let (mut step, topics) = (new_step(), OneTopic::default());
    let actions = || parts(input).filter_map(<[u8]>::split_first);
    for (&kind, bytes) in actions() {
        let Some((&key_bytes, rest)) = bytes.split_first() else { continue };
        let Some((key, value)) = rest.split_at_checked(key_bytes.into()) else { continue };
        let value = Some(value).filter(|value| !value.is_empty());
        let _unreadable = match kind {
            GROUP_RECORD => groups.replay(&mut step, None, key, value),
            TRANSACTION_RECORD => transactions.replay(&step, key, value),
            _ => continue,
        };
    }
    groups.finish_loading(&mut step, &topics);

    for (ticket, (&kind, bytes)) in (0..).zip(actions()) {
        let client =
            Client { id: "f", host: "/h", version: 1, nonce: Uuid::from_u64_pair(0, ticket) };
        match kind {
            JOIN => groups.join(&mut step, &topics, ticket, &client, &join(bytes)),
            SYNC => groups.sync(&mut step, &topics, ticket, &sync(&groups, bytes)),
            HEARTBEAT => {
                let request = heartbeat(bytes);
                if let Ok(beat) = Heartbeat::check(&CONFIG, &client, &request) {
                    let _refused = groups.consumer_heartbeat(&mut step, &topics, &beat);
                }
            }
            WAIT => {
                let wait_ms = 1_u32 << (bytes.first().unwrap_or(&0) % 32);
                step.now.steady_ms += u64::from(wait_ms);
                step.now.wall_ms += i64::from(wait_ms);
                groups.tick(&mut step);
                transactions.tick(&mut step);
                transactions
                    .take_decided()
                    .iter()
                    .for_each(|it| transactions.complete(&mut step, &it.id));
            }
            _ => {}
        }
    }
    for group in groups.list().collect::<Vec<_>>() {
        let id = &group.group_id;
        assert!(groups.describe(id).is_some() || groups.describe_consumers(id, &topics).is_some());
        // This reads the members' subscriptions.
        let _in_use = groups.delete_offsets(&mut step, id, &[("orders", 0)]);
    }
    (groups, step)
}

fn join(subscription: &[u8]) -> JoinGroupRequest {
    let protocol = JoinGroupRequestProtocol::default().with_name("range".into());
    JoinGroupRequest::default()
        .with_group_id(StrBytes::from_static_str(GROUP).into())
        .with_session_timeout_ms(10_000)
        .with_rebalance_timeout_ms(10_000)
        .with_protocol_type("consumer".into())
        .with_protocols(vec![protocol.with_metadata(Bytes::copy_from_slice(subscription))])
}

/// The first member of the first generation assigns itself `assignment`.
fn sync(groups: &Shard, assignment: &[u8]) -> SyncGroupRequest {
    let members = groups.describe(GROUP).unwrap_or_default().members;
    let id = members.into_iter().next().unwrap_or_default().member_id;
    let own = SyncGroupRequestAssignment::default().with_member_id(id.clone());
    SyncGroupRequest::default()
        .with_group_id(StrBytes::from_static_str(GROUP).into())
        .with_generation_id(1)
        .with_member_id(id)
        .with_assignments(vec![own.with_assignment(Bytes::copy_from_slice(assignment))])
}

fn heartbeat(member_id: &[u8]) -> ConsumerGroupHeartbeatRequest {
    ConsumerGroupHeartbeatRequest::default()
        .with_group_id(StrBytes::from_static_str(GROUP).into())
        .with_member_id(String::from_utf8_lossy(member_id).into_owned().into())
        .with_rebalance_timeout_ms(10_000)
        .with_subscribed_topic_names(Some(vec![StrBytes::from_static_str("orders").into()]))
        .with_topic_partitions(Some(Vec::new()))
}

pub fn seeds() -> Vec<Vec<u8>> {
    let orders_0: &[u8] = b"\0\0\0\x01\0\x06orders\0\0\0\x01\0\0\0\0";
    let no_data = &[0xff; 4][..];
    let subscription =
        [b"J\0\x03", &orders_0[..12], no_data, orders_0, b"\0\0\0\x01\0\x01r"].concat();
    let assignment = [b"S\0\x03", orders_0, no_data].concat();
    let classic = [&subscription[..], b"W\x01", &assignment].join(SEPARATOR);
    let mixed = [&classic[..], b"Hm", &subscription].join(SEPARATOR);
    let later = [&b"Hn"[..], &subscription, b"W\x10", b"W\x1f"].join(SEPARATOR);

    let mut seeds = vec![classic, mixed, b"Hm".to_vec()];
    for story in seeds.clone() {
        let (mut groups, mut step) = play(&story);
        assert!(!step.records.is_empty(), "the story has gone out of date");
        commit(&mut groups, &mut step);
        seeds.push([stored(GROUP_RECORD, step.records), later.clone()].join(SEPARATOR));
    }
    seeds.push([stored(TRANSACTION_RECORD, transaction()), later].join(SEPARATOR));
    seeds
}

fn commit(groups: &mut Shard, step: &mut Step) {
    let member = MemberId { id: "", instance_id: None };
    let by = Committer { member, epoch: -1, version: 9, producer_id: None };
    let commit = Commit::new("orders", ORDERS.id, 1, (5, 0), "note");
    groups.commit(step, "lone", &by, &[commit]).expect("anyone may commit to an empty group");
}

fn transaction() -> Vec<Record> {
    let (mut shard, mut step) = (TransactionShard::new(CONFIG.clone()), new_step());
    let protocol = Protocol::EpochPerTransaction;
    let producer = shard.init(&mut step, "t", None, 1000, Some(7)).expect("the id is new");
    shard.add(&mut step, "t", producer, &[("orders", 0)], protocol).expect("it may begin");
    shard.end(&mut step, "t", producer, true, protocol, None).expect("it is open");
    step.records
}

fn stored(kind: u8, records: Vec<Record>) -> Vec<u8> {
    let part = |Record { key, value }| {
        [vec![kind, key.len() as u8], key, value.unwrap_or_default()].concat()
    };
    records.into_iter().map(part).collect::<Vec<_>>().join(SEPARATOR)
}
