//! Who leads, as the user sees it: turns openraft's metrics into `Status`, and writes proposals.

use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use openraft::async_runtime::WatchReceiver;
use openraft::errors::ClientWriteError;
use openraft::impls::ProgressResponder;
use openraft::metrics::SerdeInstant;
use openraft::{Instant, ServerState, TokioInstant};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{sleep, timeout};

use crate::member::Member;
use crate::raft::{
    HEARTBEAT_INTERVAL, LeaderId, Metrics, Opaque, SILENCE_LIMIT, StoredMembership, Voter,
};
use crate::{Progress, ProposeError, Reader, Roster};

/// A majority that answers heartbeats but commits nothing for this long has hung disks.
pub const COMMIT_DEADLINE: Duration = Duration::from_secs(10);

const RETRY_INTERVAL: Duration = Duration::from_millis(10);

pub const NO_LEADER_YET: &str = "waiting for the quorum to elect a leader";

pub struct Proposal {
    pub term: u64,
    pub entry: Bytes,
    pub outcome: oneshot::Sender<Result<u64, ProposeError>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mandate {
    /// This node is not Raft's leader.
    None,
    /// It is, but no majority has answered it lately.
    Lapsed,
    Held(LeaderId),
}

/// Keeps the status, the roster and the mandate current, until Raft stops.
pub async fn observe(member: &Member, mandate: &watch::Sender<Mandate>) {
    let (mut changes, mut rosters) = (member.raft.metrics(), member.roster.subscribe());
    let (mut caught_up_with, mut published) = (None, None);
    let (mut ticking, mut campaigning) = (true, true);
    loop {
        let metrics = changes.borrow_and_update().clone();
        if let Err(fatal) = &metrics.running_state {
            return member.fail(fatal);
        }
        let committed = &metrics.committed_membership_config;
        if published != *committed.log_id() {
            published = *committed.log_id();
            member.learn(&roster_of(member, committed));
        }
        let (observes, roster_since) = {
            let roster = rosters.borrow_and_update();
            (roster.leaves_out(member.me.node_id), roster.since)
        };
        // A removed voter is not always sent the entry that removes it.
        let is_outdated = observes && roster_since > position(&metrics.membership_config);

        let lifetime = leader_lifetime(&metrics).filter(|_| !is_outdated);
        let leader = lifetime.map(|_| *metrics.vote.leader_id());
        let mine = match (metrics.state, leader) {
            (ServerState::Leader, Some(leader)) => Mandate::Held(leader),
            (ServerState::Leader, None) => Mandate::Lapsed,
            _ => Mandate::None,
        };
        mandate.send_if_modified(|held| std::mem::replace(held, mine) != mine);

        // Remembered, or every new entry would make this node fall behind for a moment.
        let applied = metrics.last_applied;
        if applied.map(|last| last.leader_id) == leader && applied >= metrics.cluster_committed {
            caught_up_with = leader;
        }
        // A replacement counts once it is final, since only then can another voter be spared.
        let voter_sets = committed.membership().get_joint_config();
        let votes = !observes && voter_sets.iter().all(|voters| voters.contains(&member.me));
        let caught_up = leader.is_some() && caught_up_with == leader && votes;
        let voters = metrics.membership_config.voter_ids();
        let mut voters: Vec<_> = voters.map(|voter| voter.node_id).collect();
        voters.dedup();

        // A lone leader sends no heartbeats and an observer awaits none, so they need not wake up.
        // Switching wakes Raft, and so this loop: it must happen only on a change.
        let is_alone = metrics.membership_config.nodes().all(|(node, _)| *node == member.me);
        let is_idle = match metrics.state {
            ServerState::Leader => is_outdated || is_alone,
            state => is_outdated || observes && state == ServerState::Learner,
        };
        if ticking == is_idle {
            ticking = !ticking;
            member.raft.runtime_config().tick(ticking);
        }
        if campaigning == is_outdated {
            campaigning = !campaigning;
            member.raft.runtime_config().elect(campaigning);
        }

        let leader = leader.map(|leader| leader.node_id.node_id);
        member.status.send_if_modified(|status| {
            let now = (leader, caught_up, observes);
            let same = (status.leader, status.caught_up, status.observes) == now;
            if status.failure.is_some() || (same && status.voters == voters) {
                return false;
            }
            if status.leader != leader {
                tracing::info!(?leader, "the quorum's leader changed");
            }
            (status.leader, status.caught_up, status.observes) = now;
            status.voters = voters;
            status.leading = status.leading.filter(|_| matches!(mine, Mandate::Held(_)));
            let blocker = status.blocker.take().unwrap_or_else(|| NO_LEADER_YET.into());
            status.blocker = (!caught_up && !observes).then_some(blocker);
            true
        });

        tokio::select! {
            biased;
            woken = timeout(lifetime.unwrap_or(Duration::MAX), changes.changed()) => {
                if let Ok(Err(_)) = woken {
                    return member.fail("Raft ended unexpectedly");
                }
            }
            _ = rosters.changed() => {}
        }
    }
}

fn position(membership: &StoredMembership) -> (u64, u64) {
    membership.log_id().map_or((0, 0), |entry| (entry.leader_id.term, entry.index))
}

fn roster_of(member: &Member, membership: &StoredMembership) -> Roster {
    let seat =
        |voter: Voter| Some((voter.node_id, membership.membership().get_node(&voter)?.clone()));
    Roster {
        cluster_id: member.cluster_id().unwrap_or_default(),
        since: position(membership),
        voters: membership.voter_ids().filter_map(seat).collect(),
    }
}

/// Whether a leader has heard from `voter` lately.
pub fn is_heard(metrics: &Metrics, voter: &Voter) -> bool {
    let heard = metrics.heartbeat.as_ref().and_then(|all| *all.get(voter)?);
    *voter == metrics.id || time_left(heard).is_some()
}

/// How much longer the leader counts as live if nothing more is heard. `None` if none does.
fn leader_lifetime(metrics: &Metrics) -> Option<Duration> {
    if metrics.state != ServerState::Leader {
        return metrics.current_leader.and(time_left(metrics.last_leader_contact));
    }
    if metrics.membership_config.voter_ids().all(|voter| voter == metrics.id) {
        return Some(Duration::MAX);
    }
    time_left(metrics.last_quorum_acked)
}

fn time_left(heard: Option<SerdeInstant<TokioInstant>>) -> Option<Duration> {
    SILENCE_LIMIT.checked_sub(heard?.into_inner().elapsed()).filter(|left| !left.is_zero())
}

/// Followers that hear a leader elect no other, even if it cannot hear them. So a leader without a
/// majority falls silent by turns. Openraft can do this too, but starts the moment its lease ends,
/// which would turn every short stall into an election.
pub async fn make_way(member: &Member, mut mandate: watch::Receiver<Mandate>) {
    let resolved = |mandate: &Mandate| *mandate != Mandate::Lapsed;
    while mandate.wait_for(|mandate| !resolved(mandate)).await.is_ok() {
        if timeout(SILENCE_LIMIT, mandate.wait_for(resolved)).await.is_err() {
            member.network.muted.store(true, Ordering::Relaxed);
            timeout(SILENCE_LIMIT + HEARTBEAT_INTERVAL, mandate.wait_for(resolved)).await.ok();
            member.network.muted.store(false, Ordering::Relaxed);
        }
    }
}

/// Serves one term after another. Proposals are written one at a time and only from here, so none
/// can slip in after a failed one, or after the blank entry that opens the next term.
pub async fn lead(
    member: &Member,
    mut mandate: watch::Receiver<Mandate>,
    mut proposals: mpsc::Receiver<Proposal>,
) {
    loop {
        let held = *mandate.borrow_and_update();
        let mut in_flight = None;
        let serving = async {
            match held {
                Mandate::Held(leader) => {
                    serve_term(member, leader, &mut proposals, &mut in_flight).await
                }
                Mandate::None | Mandate::Lapsed => {
                    next_proposal(&mut proposals, None).await;
                }
            }
        };
        tokio::select! {
            biased;
            _ = mandate.changed() => {}
            () = serving => {}
        }
        member.status.send_if_modified(|status| status.leading.take().is_some());
        // Only now, so that a proposer that hears of the failure finds the term over.
        drop(in_flight);
    }
}

async fn serve_term(
    member: &Member,
    leader: LeaderId,
    proposals: &mut mpsc::Receiver<Proposal>,
    in_flight: &mut Option<Proposal>,
) {
    let term = match timeout(COMMIT_DEADLINE, member.raft.write_blank()).await {
        Ok(Ok(opening)) if opening.log_id.leader_id == leader => opening.log_id.index,
        _ => return sleep(RETRY_INTERVAL).await,
    };
    member.status.send_modify(|status| status.leading = Some(term));
    loop {
        let proposal = in_flight.insert(next_proposal(proposals, Some(term)).await);
        let written = timeout(COMMIT_DEADLINE, write(member, leader, &proposal.entry)).await;
        let Ok(Some(index)) = written else { return };
        if let Some(proposal) = in_flight.take() {
            proposal.outcome.send(Ok(index)).ok();
        }
    }
}

/// Waits for a proposal made in `term`, refusing all others.
async fn next_proposal(proposals: &mut mpsc::Receiver<Proposal>, term: Option<u64>) -> Proposal {
    while let Some(proposal) = proposals.recv().await {
        if Some(proposal.term) == term {
            return proposal;
        }
        proposal.outcome.send(Err(ProposeError::NotLeading)).ok();
    }
    std::future::pending().await
}

async fn write(member: &Member, leader: LeaderId, entry: &Bytes) -> Option<u64> {
    loop {
        let (responder, applied) = ProgressResponder::complete_only();
        let request = member.raft.write(Opaque(entry.clone()));
        request.with_leader(leader).responder(responder).await.ok()?;
        match applied.await.ok()? {
            Ok(response) => return Some(response.log_id.index),
            // Nothing was written. Openraft's lease is shorter than our patience, so that a brief
            // stall does not end the term.
            Err(ClientWriteError::ForwardToLeader(_)) => sleep(RETRY_INTERVAL).await,
            Err(_) => return None,
        }
    }
}

pub fn progress(member: &Member) -> Progress {
    let metrics = member.metrics();
    let membership = &metrics.membership_config;
    let reader = |node: &Voter| {
        let matched = metrics.replication.as_ref().and_then(|all| *all.get(node)?);
        let heard = metrics.heartbeat.as_ref().and_then(|all| *all.get(node)?);
        let (last, silence) = match *node == member.me {
            true => (metrics.last_log_index, Some(Duration::ZERO)),
            false => (matched.map(|last| last.index), heard.map(|at| at.into_inner().elapsed())),
        };
        let votes = membership.voter_ids().any(|voter| voter == *node);
        let (node_id, disk_id) = (node.node_id, node.disk_id);
        Reader { node_id, disk_id, votes, end: last.map(|last| last + 1), silence }
    };
    Progress {
        leader: member.me.node_id,
        epoch: metrics.current_term,
        committed_end: metrics.last_applied.map_or(0, |last| last.index + 1),
        readers: membership.nodes().map(|(node, _)| reader(node)).collect(),
        addresses: roster_of(member, membership).voters,
    }
}

/// Passes the lead to the live voter with the longest log, and waits briefly for it to take over.
pub async fn hand_over(member: &Member) {
    member.raft.runtime_config().elect(false);
    let metrics = member.metrics();
    let (Some(matched), Some(heard)) = (&metrics.replication, &metrics.heartbeat) else { return };
    let heard_from = |voter: &_| heard.get(voter).copied().flatten();
    let successor = (metrics.membership_config.voter_ids())
        .filter(|voter| *voter != member.me && is_heard(&metrics, voter))
        .max_by_key(|voter| (matched.get(voter), heard_from(voter).map(SerdeInstant::into_inner)));
    let Some(successor) = successor else { return };

    let transfer = async {
        member.raft.trigger().transfer_leader(successor).await.ok()?;
        // This node's vote and acknowledgement may be needed, so it stays until the successor leads.
        let succeeded = |now: &Metrics| {
            now.last_applied.is_some_and(|last| last.leader_id.node_id != member.me)
        };
        member.raft.wait(None).metrics(succeeded, "a successor leads").await.ok()
    };
    if !matches!(timeout(SILENCE_LIMIT, transfer).await, Ok(Some(_))) {
        tracing::info!(%successor, "the successor did not take over; the others will elect one");
    }
}
