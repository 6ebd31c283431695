//! A ConsumerGroupHeartbeat that has passed the checks which need no group.

use std::collections::BTreeSet;
use std::sync::Arc;

use klamm_config::BrokerConfig;
use klamm_protocol::messages::ConsumerGroupHeartbeatRequest;
use klamm_protocol::{Failure, PartitionId, ResponseError, StrBytes, id_text};

use super::member::{Profile, Subscription};
use super::{Assignor, JOINING, LEAVING, RESTARTING};
use crate::records::LONGEST_TEXT_BYTES;
use crate::{Client, MemberId};

/// In a heartbeat, this timeout and every null mean "as before".
const SAME_TIMEOUT: i32 = -1;

pub struct Heartbeat<'a> {
    request: &'a ConsumerGroupHeartbeatRequest,
    client: &'a Client<'a>,
    /// The request's, unless version 0 left the choice to us.
    member_id: String,
    pub(super) owned: Option<BTreeSet<PartitionId>>,
}

impl<'a> Heartbeat<'a> {
    pub fn check(
        config: &BrokerConfig,
        client: &'a Client<'a>,
        request: &'a ConsumerGroupHeartbeatRequest,
    ) -> Result<Self, Failure> {
        if let Some(flaw) = flaw_in(request, client.version) {
            return Err(Failure::new(ResponseError::InvalidRequest, flaw));
        }
        if let Some(name) = request.server_assignor.as_deref()
            && !Assignor::enabled(config).any(|assignor| assignor.name() == name)
        {
            let names: Vec<_> = Assignor::enabled(config).map(Assignor::name).collect();
            let message = format!(
                "the assignor {name:?} is not supported; set group.remote.assignor to one of {}",
                names.join(", ")
            );
            return Err(Failure::new(ResponseError::UnsupportedAssignor, message));
        }
        let member_id = match &*request.member_id {
            "" => id_text(client.nonce),
            id => id.to_owned(),
        };
        let owned = request.topic_partitions.as_ref().map(|topics| {
            let partitions = topics.iter().flat_map(|owned| {
                owned.partitions.iter().map(|&index| PartitionId { topic: owned.topic_id, index })
            });
            partitions.collect()
        });
        Ok(Self { request, client, member_id, owned })
    }

    pub(crate) fn group_id(&self) -> &str {
        &self.request.group_id
    }

    pub(crate) fn is_joining(&self) -> bool {
        self.epoch() == JOINING
    }

    pub(super) fn epoch(&self) -> i32 {
        self.request.member_epoch
    }

    pub(super) fn who(&self) -> MemberId<'_> {
        MemberId { id: &self.member_id, instance_id: self.request.instance_id.as_deref() }
    }

    /// A member sends everything when it joins, and when it may have missed an answer.
    pub(super) fn is_full(&self) -> bool {
        let request = self.request;
        request.rebalance_timeout_ms != SAME_TIMEOUT
            && (request.subscribed_topic_names.is_some()
                || request.subscribed_topic_regex.is_some())
            && request.topic_partitions.is_some()
    }

    /// The member's profile once this heartbeat is applied to it.
    pub(super) fn revise(&self, old: &Profile) -> Profile {
        let request = self.request;
        let latest = |new: &Option<StrBytes>, old: &Option<String>| {
            new.as_deref().or(old.as_deref()).map(str::to_owned)
        };
        let subscription = match (&request.subscribed_topic_names, &request.subscribed_topic_regex)
        {
            (None, None) => old.subscription.clone(),
            (names, pattern) => Arc::new(Subscription {
                names: match names {
                    Some(names) => names.iter().map(|name| name.as_str().to_owned()).collect(),
                    None => old.subscription.names.clone(),
                },
                pattern: pattern.as_deref().unwrap_or(&old.subscription.pattern).to_owned(),
            }),
        };
        Profile {
            instance_id: latest(&request.instance_id, &old.instance_id),
            rack_id: latest(&request.rack_id, &old.rack_id),
            client_id: self.client.id.to_owned(),
            client_host: self.client.host.to_owned(),
            subscription,
            rebalance_timeout_ms: match request.rebalance_timeout_ms {
                SAME_TIMEOUT => old.rebalance_timeout_ms,
                timeout_ms => timeout_ms,
            },
            assignor: latest(&request.server_assignor, &old.assignor),
            classic: None,
        }
    }
}

fn flaw_in(request: &ConsumerGroupHeartbeatRequest, version: i16) -> Option<&'static str> {
    let is_blank = |text: &str| text.trim().is_empty();
    let epoch = request.member_epoch;
    let mut texts = [&request.group_id.0, &request.member_id]
        .into_iter()
        .chain(&request.instance_id)
        .chain(&request.rack_id)
        .chain(&request.subscribed_topic_regex)
        .chain(request.subscribed_topic_names.iter().flatten().map(|name| &name.0));
    let flaws = [
        (
            is_blank(&request.member_id) && (version >= 1 || epoch > 0 || epoch == LEAVING),
            "the member id is empty",
        ),
        (is_blank(&request.group_id), "the group id is empty"),
        (request.instance_id.as_deref().is_some_and(is_blank), "the instance id is empty"),
        (request.rack_id.as_deref().is_some_and(is_blank), "the rack is empty"),
        (texts.any(|text| text.len() > LONGEST_TEXT_BYTES), "a name is over 32767 bytes long"),
        (
            epoch == JOINING && request.rebalance_timeout_ms == SAME_TIMEOUT,
            "a member that joins must give its rebalance timeout",
        ),
        (
            epoch == JOINING && request.topic_partitions.as_ref().is_none_or(|it| !it.is_empty()),
            "a member that joins must give an empty list of partitions",
        ),
        (
            epoch == JOINING
                && request.subscribed_topic_names.is_none()
                && request.subscribed_topic_regex.is_none(),
            "a member that joins must give its topics or a pattern",
        ),
        (
            epoch == RESTARTING && request.instance_id.is_none(),
            "a static member that leaves must give its instance id",
        ),
        (epoch < RESTARTING, "the member epoch is below -2"),
    ];
    flaws.into_iter().find_map(|(is_present, flaw)| is_present.then_some(flaw))
}
