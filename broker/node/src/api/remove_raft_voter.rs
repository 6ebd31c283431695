//! RemoveRaftVoter: takes a voter out of the quorum, even its leader. It goes on as an observer.

use std::time::Duration;

use klamm_control::VoterChange;
use klamm_protocol::messages::{RemoveRaftVoterRequest, RemoveRaftVoterResponse};

use super::AdminCall;
use super::admin::verdict;
use super::voter::check_voter;

pub async fn handle(call: &AdminCall, request: RemoveRaftVoterRequest) -> RemoveRaftVoterResponse {
    let (node_id, disk_id) = (request.voter_id, request.voter_directory_id);
    let outcome = async {
        check_voter(call, request.cluster_id.as_deref(), node_id, disk_id)?;
        let change = VoterChange::Remove { node_id, disk_id };
        call.cluster.change_voters(change, Duration::ZERO).await
    };
    let (code, message) = verdict(&outcome.await);
    RemoveRaftVoterResponse::default().with_error_code(code).with_error_message(message)
}
