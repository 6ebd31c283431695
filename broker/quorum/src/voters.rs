//! Adding and removing a voter on request, one change at a time.

use std::time::Duration;

use klamm_protocol::{NodeId, id_text};
use openraft::ChangeMembers;
use serde::{Deserialize, Serialize};
use tokio::sync::MutexGuard;
use tokio::time::{sleep, timeout};
use uuid::Uuid;

use crate::leadership::is_heard;
use crate::member::Member;
use crate::raft::{HEARTBEAT_INTERVAL, Metrics, Voter};
use crate::{Address, Contact};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum VoterChange {
    Add { node_id: NodeId, disk_id: Uuid, address: Address },
    Remove { node_id: NodeId, disk_id: Uuid },
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ChangeError {
    #[error("node {node_id} is already a voter, with directory id {}", id_text(*disk_id))]
    AlreadyVoter { node_id: NodeId, disk_id: Uuid },

    #[error(
        "no voter has that node id and directory id; kafka-metadata-quorum.sh describe lists them"
    )]
    NoSuchVoter,

    #[error("the last voter cannot be removed; add another first")]
    LastVoter,

    #[error(
        "only {live} of the other {remaining} voters answer, which is no majority; start the \
         others, or remove those that are gone first"
    )]
    NoMajority { live: usize, remaining: usize },

    #[error("the new voter is not ready at {address}: {cause}")]
    NotReady { address: Address, cause: String },

    #[error(
        "the change did not finish in time, and may yet take effect; check that the voters and any \
         new one keep up, and ask again"
    )]
    Unfinished,
}

/// Has the steward clear up after a change that stopped halfway, however it stopped.
struct Turn<'a> {
    member: &'a Member,
    _only_change: MutexGuard<'a, ()>,
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.member.network.attention.notify_one();
    }
}

pub async fn change(
    member: &Member,
    change: VoterChange,
    patience: Duration,
) -> Result<(), ChangeError> {
    let work = async {
        let (_turn, metrics) = take_turn(member).await;
        match change {
            VoterChange::Add { node_id, disk_id, address } => {
                add(member, &metrics, (node_id, disk_id), address).await
            }
            VoterChange::Remove { node_id, disk_id } => {
                remove(member, &metrics, (node_id, disk_id)).await
            }
        }
    };
    timeout(patience, work).await.unwrap_or(Err(ChangeError::Unfinished))
}

/// Waits until every earlier change is final.
async fn take_turn(member: &Member) -> (Turn<'_>, Metrics) {
    loop {
        let turn = Turn { member, _only_change: member.change_lock.lock().await };
        let metrics = member.metrics();
        let membership = &metrics.membership_config;
        if *membership == metrics.committed_membership_config
            && membership.membership().get_joint_config().len() == 1
        {
            return (turn, metrics);
        }
        drop(turn);
        sleep(HEARTBEAT_INTERVAL).await;
    }
}

async fn add(
    member: &Member,
    metrics: &Metrics,
    (node_id, disk_id): (NodeId, Uuid),
    address: Address,
) -> Result<(), ChangeError> {
    let mut voters = metrics.membership_config.voter_ids();
    if let Some(Voter { disk_id, .. }) = voters.find(|voter| voter.node_id == node_id) {
        return Err(ChangeError::AlreadyVoter { node_id, disk_id });
    }
    let newcomer = meet(member, (node_id, disk_id), &address).await;
    let newcomer =
        newcomer.map_err(|cause| ChangeError::NotReady { address: address.clone(), cause })?;

    let learning = ChangeMembers::SetNodes([(newcomer, address)].into());
    let metrics = member.reconfigure(metrics, learning).await.ok_or(ChangeError::Unfinished)?;
    let learner_since = *metrics.membership_config.log_id();
    let has_caught_up = |now: &Metrics| {
        now.replication.as_ref().and_then(|all| all.get(&newcomer)) >= Some(&learner_since)
    };
    let caught_up = member.raft.wait(None).metrics(has_caught_up, "a new voter catches up").await;
    caught_up.map_err(|_| ChangeError::Unfinished)?;

    let voting = ChangeMembers::AddVoterIds([newcomer].into());
    member.reconfigure(&metrics, voting).await.map(drop).ok_or(ChangeError::Unfinished)
}

/// The voter that the node at `address` would be, if it is the one that was asked for.
async fn meet(
    member: &Member,
    (node_id, disk_id): (NodeId, Uuid),
    address: &Address,
) -> Result<Voter, String> {
    let contact = Contact { node_id: Some(node_id), address: address.clone() };
    let found = member.network.probe(&contact).await;
    let found = found.map_err(|cause| format!("{cause}; start it with the controller role"))?;
    if let Some(theirs) = found.cluster_id.filter(|theirs| Some(*theirs) != member.cluster_id()) {
        return Err(format!("it belongs to another cluster, {}", id_text(theirs)));
    }
    if found.voter.disk_id != disk_id {
        return Err(format!("it has another directory id, {}", id_text(found.voter.disk_id)));
    }
    Ok(found.voter)
}

async fn remove(
    member: &Member,
    metrics: &Metrics,
    leaving: (NodeId, Uuid),
) -> Result<(), ChangeError> {
    let voters = metrics.membership_config.voter_ids();
    let (leaving, staying): (Vec<_>, Vec<_>) =
        voters.partition(|voter| (voter.node_id, voter.disk_id) == leaving);
    let live = staying.iter().filter(|voter| is_heard(metrics, voter)).count();
    match (leaving.len(), staying.len()) {
        (0, _) => return Err(ChangeError::NoSuchVoter),
        (_, 0) => return Err(ChangeError::LastVoter),
        (_, remaining) if live * 2 <= remaining => {
            return Err(ChangeError::NoMajority { live, remaining });
        }
        _ => {}
    }
    let step = ChangeMembers::RemoveVoters(leaving.into_iter().collect());
    member.reconfigure(metrics, step).await.map(drop).ok_or(ChangeError::Unfinished)
}
