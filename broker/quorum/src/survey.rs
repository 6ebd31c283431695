//! Decisions about who votes, made from what each node says of itself.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use klamm_protocol::{NodeId, id_text};
use openraft::ChangeMembers;

use crate::leadership::NO_LEADER_YET;
use crate::message::Presence;
use crate::network::Network;
use crate::raft::{Metrics, Step, StoredMembership, Voter};
use crate::store::Founders;
use crate::{Address, Contact};

pub struct Survey {
    pub own: Presence,
    /// The answer of every other node that is listed or votes, or why there was none.
    pub others: BTreeMap<NodeId, Result<Presence, String>>,
    /// Where each was asked, and where this node's own file or the log says that it is.
    pub addresses: BTreeMap<NodeId, Address>,
    /// The addresses listed without an id at which nobody answered, and why.
    unanswered: Vec<String>,
}

impl Survey {
    pub async fn take(network: &Network, own: Presence, membership: &StoredMembership) -> Self {
        let (book, me) = (&network.book, own.voter.node_id);
        let identified = book.anonymous().map(|address| async move {
            match network.probe(&Contact { node_id: None, address: address.clone() }).await {
                Ok(found) => book.identify(address, found.voter.node_id),
                Err(cause) => return Some(format!("{address} does not answer: {cause}")),
            }
            None
        });
        let unanswered = join_all(identified).await.into_iter().flatten().collect();

        let mut stored = own.roster.voters.clone();
        stored.extend(membership.nodes().map(|(node, at)| (node.node_id, at.clone())));
        let mut addresses = BTreeMap::new();
        for id in book.listed().into_iter().chain(stored.keys().copied()) {
            let own_listing = book.choose(id, None).filter(|_| id == me);
            let address = own_listing.or_else(|| book.choose(id, stored.get(&id)));
            addresses.extend(address.map(|address| (id, address)));
        }
        let probes = addresses.iter().filter(|(id, _)| **id != me).map(|(&id, at)| async move {
            let found = network.probe(&Contact { node_id: Some(id), address: at.clone() }).await;
            (id, found.inspect_err(|_| book.note_failure(id, at)))
        });
        let others = join_all(probes).await.into_iter().collect();
        Self { own, others, addresses, unanswered }
    }

    fn present(&self) -> impl Iterator<Item = &Presence> {
        self.others.values().flatten().chain([&self.own])
    }

    /// The nodes that are in this node's cluster, or could come to be.
    fn compatible(&self) -> impl Iterator<Item = &Presence> {
        self.present().filter(|node| self.foreign_cluster(node).is_none())
    }

    /// The node's cluster and ours, if they differ.
    fn foreign_cluster(&self, node: &Presence) -> Option<(uuid::Uuid, uuid::Uuid)> {
        node.cluster_id.zip(self.own.cluster_id).filter(|(theirs, ours)| theirs != ours)
    }

    /// The first voters, if this node is to found a cluster now. One absent or used node is enough
    /// to forbid it, because that node may hold an existing cluster's only log.
    pub fn founders(&self) -> Option<Founders> {
        let listed = &self.own.listed;
        let lowest = listed.first() == Some(&self.own.voter.node_id);
        let everyone_answered = self.present().count() == listed.len()
            && self.addresses.keys().eq(listed)
            && self.unanswered.is_empty();
        let free = |node: &Presence| node.cluster_id.is_none() && node.listed == *listed;
        let seat = |node: &Presence| (node.voter, self.addresses[&node.voter.node_id].clone());
        (lowest && everyone_answered && self.present().all(free))
            .then(|| self.present().map(seat).collect())
    }

    /// What the node of `voter` has become, if it answers from another disk.
    fn successor_of(&self, voter: Voter) -> Option<Voter> {
        let mut found = self.compatible().map(|node| node.voter);
        found.find(|found| found.node_id == voter.node_id && *found != voter)
    }

    /// The leader's next step toward voters that are all on their present disks and addresses. Each
    /// step follows from the log alone, so any later leader can finish the work.
    pub fn repair(&self, metrics: &Metrics) -> Option<Step> {
        let since = metrics.membership_config.log_id();
        // The cluster has gone on without this leader, whose voters are no longer its own.
        if self.compatible().any(|node| node.voters_since > *since) {
            return None;
        }
        let membership = metrics.membership_config.membership();
        let (voters, outgoing) = membership.get_joint_config().split_last()?;
        if !outgoing.is_empty() {
            return Some(ChangeMembers::ReplaceAllVoters(voters.clone()));
        }
        let is_awaited = |new: &Voter| voters.iter().any(|it| self.successor_of(*it) == Some(*new));
        if let Some(stray) = membership.non_write_voter_ids().find(|id| !is_awaited(id)) {
            return Some(ChangeMembers::RemoveNodes([stray].into()));
        }
        let seat = |voter: Voter| Some((voter, self.addresses.get(&voter.node_id)?.clone()));
        let Some((old, new)) = voters.iter().find_map(|old| Some((*old, self.successor_of(*old)?)))
        else {
            // Only the others can show that an address works, unless there are none.
            let reached = self.compatible().map(|node| node.voter);
            let reached = reached.filter(|it| *it != self.own.voter || voters.len() == 1);
            let mut seats = reached.filter_map(seat);
            let moved = seats.find(|(it, at)| membership.get_node(it).is_some_and(|old| old != at));
            return Some(ChangeMembers::SetNodes([moved?].into()));
        };
        let Some(matched) = metrics.replication.as_ref()?.get(&new) else {
            return Some(ChangeMembers::AddNodes([seat(new)?].into()));
        };
        let replaced = voters.iter().map(|voter| if *voter == old { new } else { *voter });
        // The entry that made it a learner follows all that its old self can have acknowledged.
        (matched >= since).then(|| ChangeMembers::ReplaceAllVoters(replaced.collect()))
    }

    /// The voters, according to whoever knows the latest.
    fn voters(&self) -> &BTreeSet<Voter> {
        &self.compatible().max_by_key(|node| node.voters_since).unwrap_or(&self.own).voters
    }

    /// The voters that answer with their disks, unless they could still elect a leader.
    fn survivors(&self) -> Option<Vec<&Presence>> {
        let voters = self.voters();
        let here: Vec<_> = self.compatible().filter(|node| voters.contains(&node.voter)).collect();
        (here.len() * 2 <= voters.len() && self.compatible().all(|node| !node.leads))
            .then_some(here)
    }

    /// Why the quorum must not be recovered from this node's store.
    pub fn objection_to_recovery(&self) -> Option<String> {
        let Some(survivors) = self.survivors() else {
            return Some("the quorum is not lost: a leader or a majority answers".into());
        };
        match survivors.iter().find(|node| node.last > self.own.last) {
            Some(ahead) => Some(format!("{} has a longer log", ahead.voter)),
            None if self.voters().contains(&self.own.voter) => None,
            None => Some("this node is not a voter".into()),
        }
    }

    /// Why this node is not a caught-up voter, and what would help.
    pub fn blocker(&self, leader: Option<NodeId>) -> String {
        let Some(cluster_id) = self.own.cluster_id.or(self.present().find_map(|n| n.cluster_id))
        else {
            return self.founding_blocker();
        };
        let (cluster, voters, absences) = (id_text(cluster_id), self.voters(), self.absences());
        let wiped: Vec<_> =
            voters.iter().filter(|old| self.successor_of(**old).is_some()).collect();
        let way_out = self.way_out().unwrap_or_default();

        if voters.is_empty() {
            format!(
                "cluster {cluster} exists, so no new one is founded, but no voter that holds its \
                 log answers{absences}; start those voters with their disks"
            )
        } else if wiped.len() * 2 >= voters.len() {
            format!(
                "cluster {cluster} has lost its quorum: of its {} voters, {} came back without \
                 their disks and may not vote; restore their volumes{way_out}",
                voters.len(),
                wiped.iter().map(ToString::to_string).collect::<Vec<_>>().join(" and ")
            )
        } else if wiped.iter().any(|old| old.node_id == self.own.voter.node_id) {
            format!(
                "this node has a new disk, and votes in cluster {cluster} again once a leader has \
                 copied the log to it{absences}{way_out}"
            )
        } else if let Some(leader) = leader {
            format!("catching up with the quorum's leader, node {leader}")
        } else {
            format!("{NO_LEADER_YET}, which takes a majority of its voters{absences}{way_out}")
        }
    }

    fn way_out(&self) -> Option<String> {
        let survivors = self.survivors()?.into_iter();
        let best = survivors.max_by_key(|node| (node.last, Reverse(node.voter)))?;
        Some(format!(
            "; only if the other voters' disks are lost for good, follow docs/recovery.md: set \
             klamm.recover.from={} on node {} and restart it",
            best.recovery_point()?,
            best.voter.node_id
        ))
    }

    fn founding_blocker(&self) -> String {
        let (listed, absences) = (&self.own.listed, self.absences());
        if !listed.contains(&self.own.voter.node_id) {
            return format!(
                "no cluster answers{absences}, and this node helps to found one only if every \
                 listed controller answers and it is one of them; start them, or list each by id \
                 in controller.quorum.voters"
            );
        }
        match self.present().find(|node| !node.listed.is_empty() && node.listed != *listed) {
            Some(other) => format!(
                "no cluster is founded while node {} lists the voters {:?} and this node lists \
                 {listed:?}; give all the same controller.quorum.voters",
                other.voter.node_id, other.listed
            ),
            None => format!(
                "waiting to found the cluster, which takes all of the voters {listed:?}{absences}"
            ),
        }
    }

    /// The nodes that are of no help, as a remark in brackets.
    fn absences(&self) -> String {
        let describe = |(id, answer): (&NodeId, &Result<Presence, String>)| match answer {
            Err(cause) => Some(format!("node {id} does not answer: {cause}")),
            Ok(node) => self.foreign_cluster(node).map(|(theirs, ours)| {
                format!("node {id} is in cluster {}, not {}", id_text(theirs), id_text(ours))
            }),
        };
        let remarks = self.others.iter().filter_map(describe).chain(self.unanswered.clone());
        let remarks: Vec<_> = remarks.collect();
        if remarks.is_empty() { String::new() } else { format!(" ({})", remarks.join("; ")) }
    }
}
