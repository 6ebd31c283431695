//! Turns a live group of one protocol into one of the other. Members keep their ids and partitions.

use klamm_config::BrokerConfig;

use super::guests::{assignment_of, resolve};
use super::member::{ClassicTerms, Holding, Member, Profile};
use super::{ConsumerGroup, PROTOCOL_TYPE, Topics};
use crate::classic::ClassicGroup;
use crate::records::embedded::{read_assignment, read_subscription};
use crate::records::{StoredGroup, StoredMember};
use crate::{Record, Step};

impl ConsumerGroup {
    /// The members of `classic` as guests, or why they cannot be.
    pub(crate) fn upgraded_from(
        classic: &ClassicGroup,
        config: &BrokerConfig,
        topics: &dyn Topics,
    ) -> Result<Self, &'static str> {
        let protocol = classic.common_protocol();
        let stored = classic.stored(protocol.as_deref());
        if !matches!(&*config.group_consumer_migration_policy, "bidirectional" | "upgrade") {
            return Err("group.consumer.migration.policy allows no upgrade");
        } else if stored.protocol_type != PROTOCOL_TYPE {
            return Err("they are not consumers");
        } else if stored.members.len() > config.group_consumer_max_size {
            return Err("they are more than group.consumer.max.size");
        }
        let epoch = stored.generation;
        let mut group = Self { epoch, target_epoch: epoch, ..Self::new(classic.id()) };
        for member in &stored.members {
            let subscription =
                read_subscription(&member.subscription).or(Err("a subscription is malformed"))?;
            let assigned = read_assignment(&member.assignment)
                .ok_or("their assignor keeps data of its own")?;
            let target = Vec::from_iter(resolve(topics, &assigned));
            let terms = ClassicTerms {
                session_timeout_ms: member.session_timeout_ms,
                protocols: Vec::from_iter(protocol.clone().zip(Some(member.subscription.clone()))),
            };
            let profile = Profile {
                instance_id: member.instance_id.map(str::to_owned),
                client_id: member.client_id.to_owned(),
                client_host: member.client_host.to_owned(),
                rebalance_timeout_ms: member.rebalance_timeout_ms,
                ..Profile::default()
            };
            let assigned = target.iter().map(|id| (*id, epoch)).collect();
            let holding = Holding { epoch, previous_epoch: epoch, assigned, ..Holding::default() };
            let profile = profile.of_guest(terms, &subscription);
            group.roster.put(member.id, Member { profile, target, holding, ..Member::default() });
        }
        Ok(group)
    }

    /// The records of a group that has only guests.
    pub(crate) fn records_of_guests(&self) -> Vec<Record> {
        let mut records = Vec::new();
        if !self.is_empty() {
            records.push(Record::group_epoch(&self.id, Some((self.epoch, self.fingerprint))));
            for (id, member) in self.roster.members() {
                records.push(Record::profile(&self.id, id, Some(&member.profile)));
                records.push(Record::target(&self.id, id, Some(&member.target)));
                records.push(Record::holding(&self.id, id, Some(&member.holding)));
            }
            records.push(Record::target_epoch(&self.id, Some((self.target_epoch, 0))));
        }
        records
    }

    /// The classic group that this should become, once only guests are left and they are at rest.
    /// They are then all in one epoch, which makes a generation, so none of them is fenced.
    pub(crate) fn downgraded(
        &self,
        step: &Step,
        config: &BrokerConfig,
        topics: &dyn Topics,
    ) -> Option<ClassicGroup> {
        let members = self.roster.members();
        let is_at_rest =
            |member: &Member| member.holding.has_reached(self.epoch) && member.due_by_ms.is_none();
        let is_due = self.roster.has_only_guests()
            && matches!(&*config.group_consumer_migration_policy, "bidirectional" | "downgrade")
            && members.len() <= config.group_max_size
            && members.values().all(is_at_rest);
        let (leader, first) = members.first_key_value().filter(|_| is_due)?;
        let mut offered = first.profile.classic.as_ref()?.protocols.iter().map(|(name, _)| name);
        let protocol = offered.find(|name| self.all_guests_offer(name))?;
        let stored_members = members.iter().map(|(id, member)| {
            let terms = member.profile.classic.as_ref()?;
            let subscription = terms.subscription(protocol)?.clone();
            Some(StoredMember {
                id,
                instance_id: member.profile.instance_id.as_deref(),
                client_id: &member.profile.client_id,
                client_host: &member.profile.client_host,
                rebalance_timeout_ms: member.profile.rebalance_timeout_ms,
                session_timeout_ms: terms.session_timeout_ms,
                assignment: assignment_of(member, &subscription, topics),
                subscription,
            })
        });
        let stored = StoredGroup {
            protocol_type: PROTOCOL_TYPE,
            generation: self.epoch,
            protocol: Some(protocol),
            leader: Some(leader),
            changed_at_ms: step.now.wall_ms,
            members: stored_members.collect::<Option<_>>()?,
        };
        Some(ClassicGroup::restore(&self.id, stored))
    }
}
