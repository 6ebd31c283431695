mod assignors;
mod consumer;
mod membership;
mod offsets;
mod pending;
mod records;
mod static_members;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;
use klamm_config::{BrokerConfig, GroupConfig, Values};
use klamm_protocol::ResponseError::{self, *};
use klamm_protocol::TopicId;
use klamm_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use klamm_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use klamm_protocol::messages::*;
use uuid::Uuid;

use crate::*;

const GROUP: &str = "g";
const SESSION_MS: u64 = 10_000;
const REBALANCE_MS: u64 = 30_000;
const INITIAL_DELAY_MS: u64 = 3000;
/// A consumer's subscription to the topic `orders`.
const SUBSCRIPTION: &[u8] = b"\0\0\0\0\0\x01\0\x06orders";

#[derive(Clone)]
struct Catalog {
    /// The broker's, with the dynamic ones applied.
    settings: Arc<BrokerConfig>,
    version: u64,
    group_settings: Values,
    topics: BTreeMap<&'static str, TopicShape>,
}

impl Topics for Catalog {
    fn group_settings(&self, _: &str) -> GroupConfig {
        self.settings.group(&self.group_settings)
    }

    fn version(&self) -> u64 {
        self.version
    }

    fn names(&self) -> Box<dyn Iterator<Item = &str> + '_> {
        Box::new(self.topics.keys().map(|name| &**name))
    }

    fn shape(&self, name: &str) -> Option<TopicShape> {
        self.topics.get(name).copied()
    }

    fn name(&self, id: TopicId) -> Option<&str> {
        self.topics.iter().find(|(_, shape)| shape.id == id).map(|(name, _)| *name)
    }
}

/// A shard, with the log, the clock and the waiting requests that its driver would keep.
struct Bench {
    config: Arc<BrokerConfig>,
    shard: Shard,
    catalog: Catalog,
    now_ms: u64,
    room_bytes: usize,
    log: Vec<Record>,
    replies: BTreeMap<Ticket, Reply>,
    last_ticket: Ticket,
}

fn joining(member_id: &str, protocols: &[&str]) -> JoinGroupRequest {
    let protocols = protocols.iter().map(|name| {
        JoinGroupRequestProtocol::default().with_name(text(name)).with_metadata(SUBSCRIPTION.into())
    });
    JoinGroupRequest::default()
        .with_group_id(text(GROUP).into())
        .with_member_id(text(member_id))
        .with_session_timeout_ms(SESSION_MS as i32)
        .with_rebalance_timeout_ms(REBALANCE_MS as i32)
        .with_protocol_type(text("consumer"))
        .with_protocols(protocols.collect())
}

fn dynamic(id: &str) -> MemberId<'_> {
    MemberId { id, instance_id: None }
}

impl Bench {
    fn new() -> Self {
        Self::with([])
    }

    fn with<const N: usize>(settings: [(&str, &str); N]) -> Self {
        let config = Arc::new(BrokerConfig::from_pairs(settings).unwrap());
        let (shard, log, replies) = (Shard::new(config.clone()), Vec::new(), BTreeMap::new());
        let (group_settings, topics) = Default::default();
        let catalog = Catalog { settings: config.clone(), version: 0, group_settings, topics };
        Self {
            config,
            shard,
            catalog,
            now_ms: 0,
            room_bytes: usize::MAX,
            log,
            replies,
            last_ticket: 0,
        }
    }

    fn step<T>(&mut self, act: impl FnOnce(&mut Shard, &mut Step) -> T) -> T {
        let now = Now { steady_ms: self.now_ms, wall_ms: 1_000_000 + self.now_ms as i64 };
        let mut step = Step::new(now, self.room_bytes);
        let result = act(&mut self.shard, &mut step);
        self.log.append(&mut step.records);
        for (ticket, reply) in step.replies {
            assert!(self.replies.insert(ticket, reply).is_none(), "answered twice");
        }
        result
    }

    /// Ticks only when the shard asks for it.
    fn pass(&mut self, duration_ms: u64) {
        let end_ms = self.now_ms + duration_ms;
        while let Some(at_ms) = self.shard.next_deadline_ms().filter(|at_ms| *at_ms <= end_ms) {
            self.now_ms = self.now_ms.max(at_ms);
            self.step(Shard::tick);
            assert!(self.shard.next_deadline_ms().is_none_or(|next_ms| next_ms > self.now_ms));
        }
        self.now_ms = end_ms;
    }

    /// Replaces the shard with one loaded from the log.
    fn fail_over(&mut self) {
        self.shard = Shard::new(self.config.clone());
        for Record { key, value } in self.log.clone() {
            self.step(|shard, step| shard.replay(step, None, &key, value.as_deref())).unwrap();
        }
        let catalog = self.catalog.clone();
        self.step(|shard, step| shard.finish_loading(step, &catalog));
    }

    fn join_at(&mut self, version: i16, request: JoinGroupRequest) -> Ticket {
        self.last_ticket += 1;
        let ticket = self.last_ticket;
        let client =
            Client { id: "app", host: "/h", version, nonce: Uuid::from_u128(ticket.into()) };
        let catalog = self.catalog.clone();
        self.step(|shard, step| shard.join(step, &catalog, ticket, &client, &request));
        ticket
    }

    /// Joins in one step, as before version 4.
    fn join(&mut self, member_id: &str) -> Ticket {
        self.join_at(3, joining(member_id, &["range"]))
    }

    /// Every member is assigned its own id.
    fn sync(&mut self, member_id: &str, generation: i32) -> Ticket {
        let members = self.shard.describe(GROUP).unwrap_or_default().members;
        let assignments = members.into_iter().map(|member| {
            SyncGroupRequestAssignment::default()
                .with_assignment(Bytes::from(member.member_id.clone()))
                .with_member_id(member.member_id)
        });
        self.sync_with(member_id, generation, assignments.collect())
    }

    fn sync_with(
        &mut self,
        member_id: &str,
        generation: i32,
        assignments: Vec<SyncGroupRequestAssignment>,
    ) -> Ticket {
        let request = SyncGroupRequest::default()
            .with_group_id(text(GROUP).into())
            .with_member_id(text(member_id))
            .with_generation_id(generation)
            .with_assignments(assignments);
        self.last_ticket += 1;
        let ticket = self.last_ticket;
        let catalog = self.catalog.clone();
        self.step(|shard, step| shard.sync(step, &catalog, ticket, &request));
        ticket
    }

    fn heartbeat(&mut self, member_id: &str, generation: i32) -> Result<(), ResponseError> {
        let catalog = self.catalog.clone();
        self.step(|shard, step| {
            shard.heartbeat(step, &catalog, GROUP, dynamic(member_id), generation)
        })
    }

    fn leave(&mut self, member: MemberId) -> Result<(), ResponseError> {
        self.step(|shard, step| shard.leave(step, GROUP, &[member]))?[0]
    }

    fn is_waiting(&self, ticket: Ticket) -> bool {
        !self.replies.contains_key(&ticket)
    }

    #[track_caller]
    fn joined(&self, ticket: Ticket) -> JoinGroupResponse {
        let Some(Reply::Join(response)) = self.replies.get(&ticket) else { panic!("not joined") };
        response.clone()
    }

    #[track_caller]
    fn synced(&self, ticket: Ticket) -> SyncGroupResponse {
        let Some(Reply::Sync(response)) = self.replies.get(&ticket) else { panic!("not synced") };
        response.clone()
    }

    /// The group's state and its number of members.
    fn state(&self) -> (String, usize) {
        let group = self.shard.describe(GROUP).unwrap_or_default();
        (group.group_state.to_string(), group.members.len())
    }

    /// Takes these joins to a stable generation 1, and returns the member ids, the leader's first.
    fn form<const N: usize>(&mut self, joins: [JoinGroupRequest; N]) -> [String; N] {
        let tickets = joins.map(|request| self.join_at(3, request));
        self.pass(INITIAL_DELAY_MS * if N > 1 { 2 } else { 1 });
        let ids = tickets.map(|ticket| self.joined(ticket).member_id.to_string());
        for id in &ids {
            self.sync(id, 1);
        }
        assert_eq!(self.state(), ("Stable".into(), N));
        ids
    }

    fn stable<const N: usize>(&mut self) -> [String; N] {
        self.form(std::array::from_fn(|_| joining("", &["range"])))
    }
}
