//! A group as its records rebuild it, and as administrators see it.

use std::collections::BTreeSet;

use klamm_config::BrokerConfig;
use klamm_protocol::messages::consumer_group_describe_response::{
    self as described, Assignment, DescribedGroup, TopicPartitions,
};
use klamm_protocol::messages::list_groups_response::ListedGroup;
use klamm_protocol::{PartitionId, StrBytes};

use super::member::Member;
use super::{ConsumerGroup, PROTOCOL_TYPE, Topics, by_topic};
use crate::records::ConsumerEntry;
use crate::{Step, text};

impl ConsumerGroup {
    /// Compaction keeps only each key's last record, so any of them may be the first one seen.
    pub(crate) fn replay(group: &mut Option<Self>, id: &str, entry: ConsumerEntry) {
        if !entry.is_tombstone() {
            group.get_or_insert_with(|| Self::new(id));
        }
        let Some(this) = group else { return };
        match entry {
            ConsumerEntry::GroupEpoch(None) => *group = None,
            ConsumerEntry::GroupEpoch(Some(value)) => (this.epoch, this.fingerprint) = value,
            ConsumerEntry::TargetEpoch(epoch) => this.target_epoch = epoch.unwrap_or(1),
            ConsumerEntry::Matches(pattern, None) => drop(this.survey.matches.remove(pattern)),
            ConsumerEntry::Matches(pattern, Some(names)) => {
                this.survey.matches.insert(pattern.to_owned(), names);
            }
            ConsumerEntry::Profile(id, None) => drop(this.roster.take(id)),
            ConsumerEntry::Profile(id, profile) => this.restore(id, profile, |it| &mut it.profile),
            ConsumerEntry::Target(id, target) => this.restore(id, target, |it| &mut it.target),
            ConsumerEntry::Holding(id, holding) => this.restore(id, holding, |it| &mut it.holding),
        }
    }

    fn restore<T: Default>(&mut self, id: &str, value: Option<T>, part: fn(&mut Member) -> &mut T) {
        if let Some(mut member) = self.roster.take(id).or(value.is_some().then(Member::default)) {
            *part(&mut member) = value.unwrap_or_default();
            self.roster.put(id, member);
        }
    }

    pub(crate) fn restart_sessions(&mut self, step: &Step, topics: &dyn Topics) {
        self.settings = topics.group_settings(&self.id);
        for id in self.roster.members().keys().cloned().collect::<Vec<_>>() {
            let Member { profile, holding, .. } = &self.roster.members()[&id];
            let due_by_ms =
                (!holding.revoking.is_empty()).then(|| step.after(profile.rebalance_timeout_ms));
            self.keep_alive(step, &id, due_by_ms);
        }
    }

    pub(crate) fn subscribed_topics(&self) -> BTreeSet<String> {
        self.survey.subscribed(&self.roster).cloned().collect()
    }

    fn state_name(&self) -> StrBytes {
        let mut members = self.roster.members().values();
        StrBytes::from_static_str(if self.is_empty() {
            "Empty"
        } else if self.target_epoch != self.epoch {
            "Assigning"
        } else if members.all(|member| member.holding.has_reached(self.epoch)) {
            "Stable"
        } else {
            "Reconciling"
        })
    }

    pub(crate) fn describe(&self, config: &BrokerConfig, topics: &dyn Topics) -> DescribedGroup {
        let members = self.roster.members().iter().map(|(id, member)| {
            let Member { profile, holding, target, .. } = member;
            let names = profile.subscription.names.iter().map(|name| text(name).into());
            described::Member::default()
                .with_member_id(text(id))
                .with_instance_id(profile.instance_id.as_deref().map(text))
                .with_rack_id(profile.rack_id.as_deref().map(text))
                .with_member_epoch(holding.epoch)
                .with_client_id(text(&profile.client_id))
                .with_client_host(text(&profile.client_host))
                .with_subscribed_topic_names(names.collect())
                .with_subscribed_topic_regex(Some(text(&profile.subscription.pattern)))
                .with_assignment(named(topics, holding.partitions()))
                .with_target_assignment(named(topics, target.iter().copied()))
                .with_member_type(i8::from(profile.classic.is_none()))
        });
        DescribedGroup::default()
            .with_group_id(text(&self.id).into())
            .with_group_state(self.state_name())
            .with_group_epoch(self.epoch)
            .with_assignment_epoch(self.target_epoch)
            .with_assignor_name(StrBytes::from_static_str(self.assignor(config).name()))
            .with_members(members.collect())
    }

    pub(crate) fn listed(&self) -> ListedGroup {
        ListedGroup::default()
            .with_group_id(text(&self.id).into())
            .with_protocol_type(StrBytes::from_static_str(PROTOCOL_TYPE))
            .with_group_state(self.state_name())
            .with_group_type(StrBytes::from_static_str("consumer"))
    }
}

/// Deleted topics are left out.
fn named(topics: &dyn Topics, partitions: impl Iterator<Item = PartitionId>) -> Assignment {
    let named = by_topic(partitions).into_iter().filter_map(|(id, indexes)| {
        let topic = TopicPartitions::default().with_topic_name(text(topics.name(id)?).into());
        Some(topic.with_topic_id(id).with_partitions(indexes))
    });
    Assignment::default().with_topic_partitions(named.collect())
}
