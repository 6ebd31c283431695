//! Decisions about who votes, made from what each listed node says of itself. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use klamm_protocol::{NodeId, id_text};
use openraft::{ChangeMembers, EmptyNode};

use crate::leadership::NO_LEADER_YET;
use crate::message::Presence;
use crate::raft::{Metrics, Voter};

pub struct Survey {
    pub own: Presence,
    /// Every other listed node's answer, or why there was none.
    pub others: BTreeMap<NodeId, Result<Presence, String>>,
}

impl Survey {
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
    pub fn founders(&self) -> Option<BTreeSet<Voter>> {
        let lowest = self.own.listed.first() == Some(&self.own.voter.node_id);
        let everyone_answered = self.others.values().all(Result::is_ok);
        let free = |node: &Presence| node.cluster_id.is_none() && node.listed == self.own.listed;
        (lowest && everyone_answered && self.present().all(free))
            .then(|| self.present().map(|node| node.voter).collect())
    }

    /// What the node of `voter` has become, if it answers from another disk.
    fn successor_of(&self, voter: Voter) -> Option<Voter> {
        let mut found = self.compatible().map(|node| node.voter);
        found.find(|found| found.node_id == voter.node_id && *found != voter)
    }

    /// The leader's next step toward replacing voters that lost their disks. Each step follows from
    /// the log alone, so any later leader can finish the work.
    pub fn repair(&self, metrics: &Metrics) -> Option<ChangeMembers<Voter, EmptyNode>> {
        let membership = metrics.membership_config.membership();
        let (voters, outgoing) = membership.get_joint_config().split_last()?;
        if !outgoing.is_empty() {
            return Some(ChangeMembers::ReplaceAllVoters(voters.clone()));
        }
        if let Some(gone) =
            membership.non_write_voter_ids().find(|id| self.successor_of(*id).is_some())
        {
            return Some(ChangeMembers::RemoveNodes([gone].into()));
        }
        let (old, new) = voters.iter().find_map(|old| Some((*old, self.successor_of(*old)?)))?;
        let Some(matched) = metrics.replication.as_ref()?.get(&new) else {
            return Some(ChangeMembers::AddNodes([(new, EmptyNode {})].into()));
        };
        let replaced = voters.iter().map(|voter| if *voter == old { new } else { *voter });
        // The entry that made it a learner follows all that its old self can have acknowledged.
        (matched >= metrics.membership_config.log_id())
            .then(|| ChangeMembers::ReplaceAllVoters(replaced.collect()))
    }

    /// Why this node is not a caught-up voter, and what would help.
    pub fn blocker(&self, leader: Option<NodeId>) -> String {
        let me = self.own.voter;
        let Some(cluster_id) = self.own.cluster_id.or(self.present().find_map(|n| n.cluster_id))
        else {
            return self.founding_blocker();
        };
        let cluster = id_text(cluster_id);
        let newest = self.compatible().max_by_key(|node| node.voters_since).unwrap_or(&self.own);
        let voters = &newest.voters;
        let wiped: Vec<_> =
            voters.iter().filter(|old| self.successor_of(**old).is_some()).collect();

        if voters.is_empty() {
            format!(
                "cluster {cluster} exists, so no new one is founded, but no voter that holds its \
                 log answers{}; start those voters with their disks",
                self.absences()
            )
        } else if wiped.len() * 2 >= voters.len() {
            format!(
                "cluster {cluster} has lost its quorum: of its {} voters, {} came back without \
                 their disks and may not vote; restore their volumes",
                voters.len(),
                wiped.iter().map(ToString::to_string).collect::<Vec<_>>().join(" and ")
            )
        } else if voters.iter().all(|voter| voter.node_id != me.node_id) {
            format!(
                "node {} is not a voter of cluster {cluster}, and listing it does not make it \
                 one; remove its controller role",
                me.node_id
            )
        } else if !voters.contains(&me) {
            format!(
                "this node has a new disk, and votes in cluster {cluster} again once a leader has \
                 copied the log to it{}",
                self.absences()
            )
        } else if let Some(leader) = leader {
            format!("catching up with the quorum's leader, node {leader}")
        } else {
            format!("{NO_LEADER_YET}, which takes a majority of its voters{}", self.absences())
        }
    }

    fn founding_blocker(&self) -> String {
        let listed = &self.own.listed;
        match self.present().find(|node| node.listed != *listed) {
            Some(other) => format!(
                "no cluster is founded while node {} lists the voters {:?} and this node lists \
                 {listed:?}; give all the same controller.quorum.voters",
                other.voter.node_id, other.listed
            ),
            None => format!(
                "waiting to found the cluster, which takes all of the voters {listed:?}{}",
                self.absences()
            ),
        }
    }

    /// The listed nodes that are of no help, as a remark in brackets.
    fn absences(&self) -> String {
        let describe = |(id, answer): (&NodeId, &Result<Presence, String>)| match answer {
            Err(cause) => Some(format!("node {id} does not answer: {cause}")),
            Ok(node) => self.foreign_cluster(node).map(|(theirs, ours)| {
                format!("node {id} is in cluster {}, not {}", id_text(theirs), id_text(ours))
            }),
        };
        let remarks: Vec<_> = self.others.iter().filter_map(describe).collect();
        if remarks.is_empty() { String::new() } else { format!(" ({})", remarks.join("; ")) }
    }
}
