//! ConsumerGroupHeartbeat: by it a member joins, stays, learns its partitions and leaves.

use std::collections::BTreeSet;

use klamm_config::BrokerConfig;
use klamm_protocol::messages::ConsumerGroupHeartbeatResponse;
use klamm_protocol::messages::consumer_group_heartbeat_response::{Assignment, TopicPartitions};
use klamm_protocol::{Failure, PartitionId, ResponseError};

use super::member::{Holding, Profile, Stage};
use super::reconcile::Outlook;
use super::{ConsumerGroup, Heartbeat, LEAVING, RESTARTING, Topics, by_topic};
use crate::{MemberId, Pattern, Record, Step, text};

/// Each of a group's patterns is matched against every topic whenever topics change.
const MOST_PATTERNS: usize = 256;

impl ConsumerGroup {
    /// A refused heartbeat changes nothing.
    pub(crate) fn heartbeat(
        &mut self,
        step: &mut Step,
        config: &BrokerConfig,
        topics: &dyn Topics,
        beat: &Heartbeat,
    ) -> Result<ConsumerGroupHeartbeatResponse, Failure> {
        let id = beat.who().id;
        let response = ConsumerGroupHeartbeatResponse::default().with_member_id(Some(text(id)));
        if beat.epoch() < 0 {
            self.depart(step, beat)?;
            return Ok(response.with_member_epoch(beat.epoch()));
        }

        let former_id = self.admit(config, beat)?;
        let former = self.roster.members().get(&former_id);
        let visit = Visit {
            former_id: &former_id,
            id,
            profile: beat.revise(former.map_or(&Profile::default(), |member| &member.profile)),
            is_return: beat.is_joining() && beat.who().instance_id.is_some(),
            owned: beat.owned.as_ref(),
        };
        let has_moved = self.attend(step, config, topics, visit)?;
        self.keep_alive(step, id, self.roster.members()[id].due_by_ms);

        let member = &self.roster.members()[id];
        let assignment = (has_moved || beat.is_full()).then(|| {
            let topics = by_topic(member.holding.assigned.keys().copied()).into_iter();
            let topics = topics.map(|(topic, indexes)| {
                TopicPartitions::default().with_topic_id(topic).with_partitions(indexes)
            });
            Assignment::default().with_topic_partitions(topics.collect())
        });
        Ok(response
            .with_member_epoch(member.holding.epoch)
            .with_heartbeat_interval_ms(self.settings.heartbeat_interval_ms)
            .with_assignment(assignment))
    }

    /// Takes in what a member says, and moves it towards its target. Returns whether its
    /// partitions changed.
    pub(super) fn attend(
        &mut self,
        step: &mut Step,
        config: &BrokerConfig,
        topics: &dyn Topics,
        visit: Visit,
    ) -> Result<bool, Failure> {
        let Visit { former_id, id, owned, .. } = visit;
        let old = self.roster.members().get(former_id).map(|member| &member.profile);
        let has_resubscribed =
            visit.profile.subscription != old.map(|it| it.subscription.clone()).unwrap_or_default();
        if visit.is_return || old != Some(&visit.profile) {
            self.make_room(step, config, former_id, id, &visit.profile)?;
            self.enrol(step, config, topics, visit, has_resubscribed);
        }
        self.catch_up(step, config, topics);
        Ok(self.reconcile(step, id, owned, has_resubscribed))
    }

    /// Restarts a member's session, and sets its other deadline.
    pub(super) fn keep_alive(&mut self, step: &Step, id: &str, due_by_ms: Option<u64>) {
        let terms = self.roster.members()[id].profile.classic.as_ref();
        let expires_at_ms =
            step.after(terms.map_or(self.settings.session_timeout_ms, |it| it.session_timeout_ms));
        self.roster.set_deadlines(id, expires_at_ms, due_by_ms);
        self.look_at_ms = self.look_at_ms.into_iter().chain(due_by_ms).chain([expires_at_ms]).min();
    }

    /// Returns the id that the sender has had so far: another only if it is a restarted static one.
    pub(super) fn find_seat(
        &self,
        config: &BrokerConfig,
        who: MemberId,
    ) -> Result<String, Failure> {
        let members = self.roster.members();
        let holder = who.instance_id.and_then(|instance| self.roster.holder_of(instance));
        let former_id = holder.unwrap_or(who.id);
        let most = config.group_consumer_max_size;
        if members.len() >= most && !members.contains_key(former_id) {
            let message =
                format!("the group has its {most} members; raise group.consumer.max.size");
            return Err(Failure::new(ResponseError::GroupMaxSizeReached, message));
        }
        Ok(former_id.to_owned())
    }

    /// As `find_seat`. A guest cannot say that it is restarting, so its instance id is always free.
    /// The holder itself joins again when it has missed the answer or been fenced.
    fn admit(&self, config: &BrokerConfig, beat: &Heartbeat) -> Result<String, Failure> {
        let (who, former_id) = (beat.who(), self.find_seat(config, beat.who())?);
        let holder = who.instance_id.and_then(|instance| self.roster.holder_of(instance));
        let holder = holder.filter(|id| *id != who.id).map(|id| &self.roster.members()[id]);
        if !beat.is_joining() {
            check_epoch(&self.identify(who)?.holding, beat)?;
        } else if holder
            .is_some_and(|it| it.holding.epoch != RESTARTING && it.profile.classic.is_none())
        {
            let message = format!(
                "member {former_id:?} still has this instance id; \
                 stop it, or give each consumer a group.instance.id of its own"
            );
            return Err(Failure::new(ResponseError::UnreleasedInstanceId, message));
        }
        Ok(former_id)
    }

    fn make_room(
        &self,
        step: &mut Step,
        config: &BrokerConfig,
        former_id: &str,
        id: &str,
        profile: &Profile,
    ) -> Result<(), Failure> {
        let pattern = &profile.subscription.pattern;
        let is_new_pattern = !pattern.is_empty() && !self.roster.has_pattern(pattern);
        if is_new_pattern {
            Pattern::compile(pattern)?;
        }
        let former = self.roster.members().get(former_id);
        let growth_bytes = (profile.size_bytes(id) + self.roster.cost_of(&profile.subscription))
            .saturating_sub(former.map_or(0, |member| member.profile.size_bytes(former_id)));
        let message = if is_new_pattern && self.roster.patterns().count() >= MOST_PATTERNS {
            format!("the group has {MOST_PATTERNS} different patterns; split it")
        } else if !step.has_room_in_group(&self.id, self.roster.profile_bytes(), growth_bytes) {
            format!("the group has no memory left; see the log of broker {}", config.node_id)
        } else {
            return Ok(());
        };
        Err(Failure::new(ResponseError::GroupMaxSizeReached, message))
    }

    /// Adds a member, or changes what is known of one.
    fn enrol(
        &mut self,
        step: &mut Step,
        config: &BrokerConfig,
        topics: &dyn Topics,
        Visit { former_id, id, profile, is_return, .. }: Visit,
        has_resubscribed: bool,
    ) {
        if self.is_empty() {
            step.records.push(Record::group_epoch(&self.id, Some((self.epoch, self.fingerprint))));
        }
        if former_id != id && self.roster.members().contains_key(id) {
            self.evict(step, &[(id.to_owned(), "a static member took its id")]);
        }
        let assignor = self.assignor(config);
        let mut member = self.roster.take(former_id).unwrap_or_default();
        member.profile = profile;
        if is_return {
            (member.holding.epoch, member.holding.previous_epoch, member.due_by_ms) = (0, 0, None);
        }
        self.roster.put(id, member);
        self.resurvey(step, topics, has_resubscribed || assignor != self.assignor(config));

        let member = &self.roster.members()[id];
        step.records.push(Record::profile(&self.id, id, Some(&member.profile)));
        if former_id != id {
            step.records.push(Record::target(&self.id, id, Some(&member.target)));
            step.records.push(Record::holding(&self.id, id, Some(&member.holding)));
            self.erase_member(step, former_id);
        }
    }

    /// Returns whether the member's partitions changed.
    fn reconcile(
        &mut self,
        step: &mut Step,
        id: &str,
        owned: Option<&BTreeSet<PartitionId>>,
        has_resubscribed: bool,
    ) -> bool {
        if !has_resubscribed && self.roster.members()[id].holding.has_reached(self.target_epoch) {
            return false;
        }
        let mut member = self.roster.take(id).expect("the sender is enrolled");
        let before = member.holding.clone();
        let outlook = Outlook {
            target_epoch: self.target_epoch,
            target: &member.target,
            topics: &self.survey.topics_of(&member.profile.subscription),
            owned,
            has_resubscribed,
        };
        member.holding.reconcile(&outlook, |partition| self.roster.is_held(partition));
        if member.holding != before {
            step.records.push(Record::holding(&self.id, id, Some(&member.holding)));
            member.due_by_ms = (member.holding.stage == Stage::Revoking)
                .then(|| step.after(member.profile.rebalance_timeout_ms));
        }
        let has_moved = member.holding.assigned != before.assigned;
        self.roster.put(id, member);
        has_moved
    }

    /// A static member that restarts keeps its partitions for as long as its session lasts.
    fn depart(&mut self, step: &mut Step, beat: &Heartbeat) -> Result<(), Failure> {
        let id = beat.who().id;
        self.identify(beat.who())?;
        if beat.epoch() == LEAVING {
            self.evict(step, &[(id.to_owned(), "it left")]);
        } else if let Some(mut member) = self.roster.take(id) {
            member.due_by_ms = None;
            member.holding.epoch = RESTARTING;
            member.holding.revoking.clear();
            member.holding.assigned.values_mut().for_each(|since_epoch| *since_epoch = 0);
            step.records.push(Record::holding(&self.id, id, Some(&member.holding)));
            self.roster.put(id, member);
        }
        Ok(())
    }
}

/// What a member says, in either protocol.
pub(super) struct Visit<'a> {
    pub former_id: &'a str,
    pub id: &'a str,
    pub profile: Profile,
    /// A static member is starting afresh, with the partitions that it had before, if any.
    pub is_return: bool,
    /// What it reads. `None` means the same as before.
    pub owned: Option<&'a BTreeSet<PartitionId>>,
}

/// A member one epoch behind has missed an answer. That is harmless if it reads only what it may.
fn check_epoch(holding: &Holding, beat: &Heartbeat) -> Result<(), Failure> {
    let (theirs, ours) = (beat.epoch(), holding.epoch);
    let reads_only_its_own = || {
        let owned = beat.owned.as_ref();
        owned.is_some_and(|owned| owned.iter().all(|id| holding.assigned.contains_key(id)))
    };
    if theirs == ours || (theirs < ours && theirs == holding.previous_epoch && reads_only_its_own())
    {
        return Ok(());
    }
    let message =
        format!("the member is in epoch {ours}, not {theirs}; give up all partitions and rejoin");
    Err(Failure::new(ResponseError::FencedMemberEpoch, message))
}
