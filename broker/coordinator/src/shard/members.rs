//! Members' requests in both protocols, and which of the two a group follows.
//!
//! A member that joins an empty group sets its protocol. A live group follows the consumer protocol
//! while any member speaks it. Offsets stay through every change.

use klamm_config::BrokerConfig;
use klamm_protocol::messages::{
    ConsumerGroupHeartbeatResponse, JoinGroupRequest, SyncGroupRequest,
};
use klamm_protocol::{Failure, ResponseError};

use super::{Outcomes, Shard};
use crate::classic::{check_join, refuse_join, refuse_sync};
use crate::consumer::ConsumerGroup;
use crate::group::Group;
use crate::records::LONGEST_TEXT_BYTES;
use crate::{Client, Heartbeat, MemberId, Reply, Step, Ticket, Topics};

impl Shard {
    pub fn consumer_heartbeat(
        &mut self,
        step: &mut Step,
        topics: &dyn Topics,
        beat: &Heartbeat,
    ) -> Result<ConsumerGroupHeartbeatResponse, Failure> {
        let config = self.config.clone();
        self.update(step, beat.group_id(), |group, step| match &mut group.consumer {
            Some(consumer) => consumer.heartbeat(step, &config, topics, beat),
            None => take_over(group, step, &config, topics, beat),
        })
    }

    /// Answered through `step`, or a later one, under `ticket`.
    pub fn join(
        &mut self,
        step: &mut Step,
        topics: &dyn Topics,
        ticket: Ticket,
        client: &Client,
        request: &JoinGroupRequest,
    ) {
        let config = self.config.clone();
        let joined = check_group_id(&request.group_id).and_then(|()| {
            check_join(&config, request)?;
            self.update(step, &request.group_id, |group, step| {
                if let Some(consumer) = group.consumer.as_mut().filter(|it| !it.is_empty()) {
                    if config.group_consumer_migration_policy == "disabled" {
                        return Err(ResponseError::InconsistentGroupProtocol);
                    }
                    let response = consumer.guest_join(step, &config, topics, client, request)?;
                    step.replies.push((ticket, Reply::Join(response)));
                    return Ok(());
                }
                group.classic.join(step, &config, ticket, client, request);
                if let Some(consumer) = group.consumer.take_if(|_| !group.classic.is_blank()) {
                    consumer.erase(step);
                }
                Ok(())
            })
        });
        if let Err(error) = joined {
            refuse_join(step, ticket, &request.member_id, error);
        }
    }

    /// Answered through `step`, or a later one, under `ticket`.
    pub fn sync(
        &mut self,
        step: &mut Step,
        topics: &dyn Topics,
        ticket: Ticket,
        request: &SyncGroupRequest,
    ) {
        if let Err(error) = check_group_id(&request.group_id) {
            return refuse_sync(step, ticket, error);
        }
        self.update(step, &request.group_id, |group, step| match &mut group.consumer {
            Some(consumer) => match consumer.guest_sync(step, topics, request) {
                Ok(response) => step.replies.push((ticket, Reply::Sync(response))),
                Err(error) => refuse_sync(step, ticket, error),
            },
            None => group.classic.sync(step, ticket, request),
        });
    }

    pub fn heartbeat(
        &mut self,
        step: &mut Step,
        topics: &dyn Topics,
        group_id: &str,
        member: MemberId,
        generation: i32,
    ) -> Result<(), ResponseError> {
        check_group_id(group_id)?;
        let group = self.groups.get_mut(group_id).ok_or(ResponseError::UnknownMemberId)?;
        if group.consumer.is_none() {
            return group.classic.heartbeat(step, member, generation);
        }
        let config = self.config.clone();
        self.update(step, group_id, |group, step| {
            let consumer = group.consumer.as_mut().ok_or(ResponseError::UnknownMemberId)?;
            consumer.guest_heartbeat(step, &config, topics, member, generation)?;
            let Some(classic) = consumer.downgraded(step, &config, topics) else { return Ok(()) };
            if let Some(consumer) = group.consumer.take() {
                consumer.erase(step);
            }
            group.classic = classic;
            group.classic.resume(step);
            step.events.push(format!("{group_id:?} went back to the classic protocol"));
            Err(ResponseError::RebalanceInProgress)
        })
    }

    /// Returns a result for each of `members`.
    pub fn leave(&mut self, step: &mut Step, group_id: &str, members: &[MemberId]) -> Outcomes {
        check_group_id(group_id)?;
        Ok(self.update(step, group_id, |group, step| match &mut group.consumer {
            Some(consumer) => consumer.leave(step, members),
            None => group.classic.leave(step, members),
        }))
    }
}

/// Puts a classic or a new group on the consumer protocol, unless the heartbeat is refused.
fn take_over(
    group: &mut Group,
    step: &mut Step,
    config: &BrokerConfig,
    topics: &dyn Topics,
    beat: &Heartbeat,
) -> Result<ConsumerGroupHeartbeatResponse, Failure> {
    let id = beat.group_id();
    let not_found = |message: String| Failure::new(ResponseError::GroupIdNotFound, message);
    if !beat.is_joining() {
        return Err(not_found(format!("there is no group {id:?} on the consumer protocol")));
    }
    let mut consumer = match group.classic.is_empty() {
        true => ConsumerGroup::new(id),
        false => ConsumerGroup::upgraded_from(&group.classic, config, topics).map_err(|cause| {
            not_found(format!(
                "the members of group {id:?} cannot leave the classic protocol, since {cause}; \
                 stop them all before starting any with group.protocol=consumer"
            ))
        })?,
    };
    consumer.restart_sessions(step, topics);
    let (guests, first_record) = (consumer.records_of_guests(), step.records.len());
    let response = consumer.heartbeat(step, config, topics, beat)?;

    group.classic.dismiss_all(step);
    let tombstone = (!group.classic.is_blank()).then(|| group.erase_classic());
    step.records.splice(first_record..first_record, tombstone.into_iter().chain(guests));
    group.consumer = Some(consumer);
    Ok(response)
}

fn check_group_id(group_id: &str) -> Result<(), ResponseError> {
    let is_valid = (1..=LONGEST_TEXT_BYTES).contains(&group_id.len());
    if is_valid { Ok(()) } else { Err(ResponseError::InvalidGroupId) }
}
