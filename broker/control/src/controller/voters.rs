//! The active controller's answers about the quorum itself.

use std::time::Duration;

use klamm_protocol::{Failure, ResponseError};
use klamm_quorum::{ChangeError, Progress, Reader, VoterChange};
use tokio::sync::mpsc;

use super::Shared;
use super::active::Call;
use crate::wire::{Reply, Request};

/// A change takes as long as a new voter needs to catch up, so it is kept out of the decision loop.
pub async fn change_on_request(shared: &Shared, mut queue: mpsc::Receiver<Call>) {
    while let Some(call) = queue.recv().await {
        if let Request::ChangeVoters { change, patience_ms } = &call.request
            && shared.presence.is_current(call.caller)
        {
            let patience = Duration::from_millis(u64::from(*patience_ms));
            let outcome = match shared.quorum.change_voters(change.clone(), patience).await {
                Err(error) if !(call.is_retry && is_done(change, &error)) => Err(failure(&error)),
                _ => Ok(()),
            };
            call.reply(shared.image().offset(), Reply::Each(vec![outcome]));
        }
    }
}

/// Whether the error only shows that an earlier attempt succeeded.
fn is_done(change: &VoterChange, error: &ChangeError) -> bool {
    match (change, error) {
        (VoterChange::Add { disk_id, .. }, ChangeError::AlreadyVoter { disk_id: found, .. }) => {
            disk_id == found
        }
        (_, error) => *error == ChangeError::NoSuchVoter,
    }
}

pub fn failure(error: &ChangeError) -> Failure {
    let code = match error {
        ChangeError::AlreadyVoter { .. } => ResponseError::DuplicateVoter,
        ChangeError::NoSuchVoter | ChangeError::LastVoter => ResponseError::VoterNotFound,
        ChangeError::NoMajority { .. } => ResponseError::InvalidRequest,
        ChangeError::NotReady { .. } | ChangeError::Unfinished => ResponseError::RequestTimedOut,
    };
    Failure::new(code, error.to_string())
}

/// The quorum's own members, and then the other nodes that are following the log.
pub fn progress(shared: &Shared) -> Progress {
    let (image, mut progress) = (shared.image(), shared.quorum.progress());
    for (caller, applied, silence) in shared.presence.heard_lately() {
        let (node_id, hello) = (caller.node_id, caller.hello);
        let registered = image.broker(node_id).map(|broker| broker.incarnation);
        if (!hello.is_broker || registered == Some(hello.incarnation))
            && progress.readers.iter().all(|reader| reader.node_id != node_id)
        {
            // They are not sent the quorum's own entries.
            let is_current = applied >= image.offset();
            progress.readers.push(Reader {
                node_id,
                disk_id: hello.controller_disk_id.unwrap_or(hello.disk_id),
                votes: false,
                end: Some(if is_current { progress.committed_end } else { applied + 1 }),
                silence: Some(silence),
            });
        }
    }
    progress
}
