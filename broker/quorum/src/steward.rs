//! Founds the cluster, keeps its voters in repair, and explains what is holding this node up. It
//! sleeps while the quorum is healthy.

use std::sync::Arc;
use std::time::Duration;

use klamm_host::Entropy;
use tokio::time::{Instant, sleep, timeout};

use crate::Status;
use crate::leadership::COMMIT_DEADLINE;
use crate::member::Member;
use crate::raft::HEARTBEAT_INTERVAL;
use crate::store::{Charter, Founders};
use crate::survey::Survey;

/// An ordinary election or start is over sooner than this, and deserves no warning.
const FIRST_WARNING_AFTER: Duration = Duration::from_secs(3);
const WARNING_INTERVAL: Duration = Duration::from_secs(30);

/// `founders` is what the stored charter holds, if there is one.
pub async fn run(member: &Member, entropy: Arc<dyn Entropy>, founders: Founders) {
    // A founder may have crashed between writing the charter and the log's first entry.
    if !founders.is_empty() && member.raft.is_initialized().await == Ok(false) {
        write_first_entry(member, founders).await;
    }
    let mut status = member.status.subscribe();
    let mut next_warning = Instant::now() + FIRST_WARNING_AFTER;
    // Each term starts with a survey, since the last leader may have left a change unfinished.
    let mut sound_in_term = None;
    loop {
        let is_due = |status: &Status| {
            status.blocker.is_some() || status.leading.is_some() && status.leading != sound_in_term
        };
        if !is_due(&status.borrow()) {
            tokio::select! {
                biased;
                () = member.network.attention.notified() => {}
                _ = status.wait_for(is_due) => {}
            }
            next_warning = Instant::now() + FIRST_WARNING_AFTER;
        }
        let membership = member.metrics().membership_config;
        let mut survey = Survey::take(&member.network, member.presence(), &membership).await;
        survey.others.values().flatten().for_each(|other| member.learn(&other.roster));
        // Probing takes a while, in which this node may have joined a cluster.
        survey.own = member.presence();
        let leading = status.borrow().leading;
        if let Some(founders) = survey.founders() {
            found(member, Charter { cluster_id: entropy.uuid(), founders }).await;
        } else if leading.is_some() {
            let is_sound = repair(member, &survey).await;
            sound_in_term = leading.filter(|_| is_sound);
        } else {
            explain(member, &survey, &mut next_warning);
        }
        sleep(HEARTBEAT_INTERVAL).await;
    }
}

async fn found(member: &Member, charter: Charter) {
    if member.bind(charter.clone()).await.is_ok_and(|bound| bound == charter.cluster_id) {
        write_first_entry(member, charter.founders).await;
    }
}

async fn write_first_entry(member: &Member, founders: Founders) {
    tracing::info!(voters = founders.len(), "founding the cluster");
    if let Err(error) = member.raft.initialize(founders).await {
        member.fail(error);
    }
}

/// Takes one step, if one is due. Says whether there was nothing left to do.
async fn repair(member: &Member, survey: &Survey) -> bool {
    let _only_change = member.change_lock.lock().await;
    let metrics = member.metrics();
    let Some(step) = survey.repair(&metrics) else {
        return metrics.membership_config.membership().non_write_voter_ids().next().is_none();
    };
    // A step that fails is worked out again, by this leader or the next.
    timeout(COMMIT_DEADLINE, member.reconfigure(&metrics, step)).await.ok();
    false
}

fn explain(member: &Member, survey: &Survey, next_warning: &mut Instant) {
    member.status.send_if_modified(|status| {
        if status.blocker.is_none() || status.failure.is_some() {
            return false;
        }
        let blocker = survey.blocker(status.leader);
        if Instant::now() >= *next_warning {
            *next_warning = Instant::now() + WARNING_INTERVAL;
            tracing::warn!("{blocker}");
        }
        status.blocker.replace(blocker) != status.blocker
    });
}
