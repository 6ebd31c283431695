//! Founds the cluster, replaces voters that lost their disks, and explains what is holding this node
//! up. It sleeps while the quorum is healthy.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use klamm_host::Entropy;
use tokio::time::{Instant, sleep, timeout};

use crate::leadership::COMMIT_DEADLINE;
use crate::member::Member;
use crate::raft::{HEARTBEAT_INTERVAL, Voter};
use crate::store::Charter;
use crate::survey::Survey;

/// An ordinary election or start is over sooner than this, and deserves no warning.
const FIRST_WARNING_AFTER: Duration = Duration::from_secs(3);
const WARNING_INTERVAL: Duration = Duration::from_secs(30);

/// `founders` is what the stored charter holds, if there is one.
pub async fn run(member: &Member, entropy: Arc<dyn Entropy>, founders: BTreeSet<Voter>) {
    // A founder may have crashed between writing the charter and the log's first entry.
    if !founders.is_empty() && member.raft.is_initialized().await == Ok(false) {
        write_first_entry(member, founders).await;
    }
    let mut status = member.status.subscribe();
    let mut next_warning = Instant::now() + FIRST_WARNING_AFTER;
    loop {
        if status.borrow().caught_up {
            tokio::select! {
                biased;
                () = member.network.met_other_voter.notified() => {}
                _ = status.wait_for(|status| !status.caught_up) => {}
            }
            next_warning = Instant::now() + FIRST_WARNING_AFTER;
        }
        let others = member.network.probe_others(member.me.node_id).await;
        let survey = Survey { own: member.presence(), others };
        if let Some(founders) = survey.founders() {
            found(member, Charter { cluster_id: entropy.uuid(), founders }).await;
        } else if status.borrow().leading.is_some() {
            repair(member, &survey).await;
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

async fn write_first_entry(member: &Member, founders: BTreeSet<Voter>) {
    tracing::info!(voters = founders.len(), "founding the cluster");
    if let Err(error) = member.raft.initialize(founders).await {
        member.fail(error);
    }
}

async fn repair(member: &Member, survey: &Survey) {
    let Some(step) = survey.repair(&member.metrics()) else { return };
    tracing::info!(%step, "replacing a voter that lost its disk");
    // A step that fails is worked out again, by this leader or the next.
    let change = member.raft.change_membership(step, false);
    if let Ok(Err(error)) = timeout(COMMIT_DEADLINE, change).await {
        tracing::debug!(%error, "the voters were not changed");
    }
}

fn explain(member: &Member, survey: &Survey, next_warning: &mut Instant) {
    member.status.send_if_modified(|status| {
        if status.caught_up || status.failure.is_some() {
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
