//! Members that speak the classic protocol, while a group changes from one protocol to the other.
//!
//! For them a join is a heartbeat that waits for nobody, the generation is the member epoch, a sync
//! fetches the partitions, and a heartbeat says when another join would get them further.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use klamm_config::BrokerConfig;
use klamm_protocol::messages::{
    JoinGroupRequest, JoinGroupResponse, SyncGroupRequest, SyncGroupResponse,
};
use klamm_protocol::{PartitionId, ResponseError, StrBytes, id_text};

use super::heartbeat::Visit;
use super::member::{ClassicTerms, Member, Profile, Stage, Subscription};
use super::{ConsumerGroup, PROTOCOL_TYPE, Topics, by_topic};
use crate::records::LONGEST_TEXT_BYTES;
use crate::records::embedded::{
    ClassicSubscription, NamedPartitions, read_subscription, write_assignment,
};
use crate::{Client, MemberId, Step, text};

impl Profile {
    /// This profile, for a guest on these `terms` that subscribes so.
    pub(super) fn of_guest(self, terms: ClassicTerms, subscription: &ClassicSubscription) -> Self {
        let names = subscription.topics.iter().map(|name| (*name).to_owned()).collect();
        Self {
            rack_id: subscription.rack_id.filter(|rack| !rack.is_empty()).map(str::to_owned),
            subscription: Arc::new(Subscription { names, pattern: String::new() }),
            classic: Some(terms),
            ..self
        }
    }
}

/// Those of the partitions that exist.
pub(super) fn resolve(topics: &dyn Topics, named: &NamedPartitions) -> BTreeSet<PartitionId> {
    let known = named.iter().filter_map(|(name, indexes)| Some((topics.shape(name)?, indexes)));
    let partitions = known.flat_map(|(topic, indexes)| {
        let indexes =
            indexes.iter().filter(move |index| (**index as usize) < topic.partition_count);
        indexes.map(move |&index| PartitionId { topic: topic.id, index })
    });
    partitions.collect()
}

/// A guest's partitions, as the classic protocol carries them.
pub(super) fn assignment_of(member: &Member, subscription: &[u8], topics: &dyn Topics) -> Bytes {
    let assigned = by_topic(member.holding.assigned.keys().copied()).into_iter();
    let named = assigned.filter_map(|(id, indexes)| Some((topics.name(id)?, indexes)));
    write_assignment(subscription, &named.collect())
}

impl ConsumerGroup {
    /// Whether every guest offers this protocol, so that the group could go back to it.
    pub(super) fn all_guests_offer(&self, protocol: &str) -> bool {
        let mut guests =
            self.roster.members().values().filter_map(|it| it.profile.classic.as_ref());
        guests.all(|terms| terms.subscription(protocol).is_some())
    }

    pub(crate) fn guest_join(
        &mut self,
        step: &mut Step,
        config: &BrokerConfig,
        topics: &dyn Topics,
        client: &Client,
        request: &JoinGroupRequest,
    ) -> Result<JoinGroupResponse, ResponseError> {
        let is_new = request.member_id.is_empty();
        let id = if is_new { id_text(client.nonce) } else { request.member_id.to_string() };
        let who = MemberId { id: &id, instance_id: request.group_instance_id.as_deref() };
        if id.len() > LONGEST_TEXT_BYTES {
            return Err(ResponseError::InvalidRequest);
        }
        let former_id = self.find_seat(config, who).map_err(|failure| failure.code)?;
        let is_consistent = &*request.protocol_type == PROTOCOL_TYPE
            && request.protocols.iter().any(|protocol| self.all_guests_offer(&protocol.name));
        let first = request.protocols.first().filter(|_| is_consistent);
        let first = first.ok_or(ResponseError::InconsistentGroupProtocol)?;
        let subscription =
            read_subscription(&first.metadata).or(Err(ResponseError::InconsistentGroupProtocol))?;
        let response = JoinGroupResponse::default().with_member_id(text(&id));
        if is_new && who.instance_id.is_none() && client.version >= 4 {
            return Ok(response.with_error_code(ResponseError::MemberIdRequired.code()));
        }
        if !is_new && who.instance_id.is_some() {
            self.identify(who).map_err(|failure| failure.code)?;
        }

        let terms = ClassicTerms {
            session_timeout_ms: request.session_timeout_ms,
            protocols: crate::classic::offered_protocols(request),
        };
        let profile = Profile {
            instance_id: who.instance_id.map(str::to_owned),
            client_id: client.id.to_owned(),
            client_host: client.host.to_owned(),
            rebalance_timeout_ms: crate::classic::rebalance_timeout_ms(request),
            ..Profile::default()
        };
        let sync_by_ms = step.after(profile.rebalance_timeout_ms);
        let visit = Visit {
            former_id: &former_id,
            id: &id,
            profile: profile.of_guest(terms, &subscription),
            is_return: is_new && who.instance_id.is_some(),
            owned: Some(&resolve(topics, &subscription.owned)),
        };
        self.attend(step, config, topics, visit).map_err(|failure| failure.code)?;
        self.keep_alive(step, &id, Some(sync_by_ms));
        Ok(response
            .with_generation_id(self.roster.members()[&id].holding.epoch)
            .with_protocol_type(Some(StrBytes::from_static_str(PROTOCOL_TYPE)))
            .with_protocol_name(Some(text(&first.name))))
    }

    fn guest(
        &self,
        who: MemberId,
        generation: i32,
    ) -> Result<(&Member, &ClassicTerms), ResponseError> {
        let member = self.identify(who).map_err(|failure| failure.code)?;
        let terms = member.profile.classic.as_ref().ok_or(ResponseError::UnknownMemberId)?;
        let is_current = member.holding.epoch == generation;
        if is_current { Ok((member, terms)) } else { Err(ResponseError::IllegalGeneration) }
    }

    pub(crate) fn guest_sync(
        &mut self,
        step: &Step,
        topics: &dyn Topics,
        request: &SyncGroupRequest,
    ) -> Result<SyncGroupResponse, ResponseError> {
        let who =
            MemberId { id: &request.member_id, instance_id: request.group_instance_id.as_deref() };
        let (member, terms) = self.guest(who, request.generation_id)?;
        let (protocol, subscription) =
            terms.protocols.first().ok_or(ResponseError::InconsistentGroupProtocol)?;
        if request.protocol_type.as_deref().is_some_and(|name| name != PROTOCOL_TYPE)
            || request.protocol_name.as_deref().is_some_and(|name| name != protocol)
        {
            return Err(ResponseError::InconsistentGroupProtocol);
        }
        if member.holding.epoch != self.target_epoch && member.holding.stage != Stage::Revoking {
            return Err(ResponseError::RebalanceInProgress);
        }
        let response = SyncGroupResponse::default()
            .with_protocol_type(Some(StrBytes::from_static_str(PROTOCOL_TYPE)))
            .with_protocol_name(Some(text(protocol)))
            .with_assignment(assignment_of(member, subscription, topics));
        self.keep_alive(step, who.id, None);
        Ok(response)
    }

    pub(crate) fn guest_heartbeat(
        &mut self,
        step: &mut Step,
        config: &BrokerConfig,
        topics: &dyn Topics,
        who: MemberId,
        generation: i32,
    ) -> Result<(), ResponseError> {
        self.guest(who, generation)?;
        self.catch_up(step, config, topics);
        let Member { holding, target, profile, due_by_ms, .. } = &self.roster.members()[who.id];
        let mut missing = target.iter().filter(|id| !holding.assigned.contains_key(id));
        let must_rejoin = match holding.stage {
            _ if holding.epoch != self.target_epoch => true,
            Stage::Stable => false,
            Stage::Revoking => true,
            Stage::Waiting => missing.all(|id| !self.roster.is_held(*id)),
        };
        let rejoin_by_ms = must_rejoin.then(|| step.after(profile.rebalance_timeout_ms));
        let due_by_ms = due_by_ms.or(rejoin_by_ms);
        self.keep_alive(step, who.id, due_by_ms);
        if must_rejoin { Err(ResponseError::RebalanceInProgress) } else { Ok(()) }
    }
}
