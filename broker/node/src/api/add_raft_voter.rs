//! AddRaftVoter: makes a running controller a voter, once it has caught up.
//!
//! Version 1 may ask for a reply before the change is committed. It comes afterwards all the same.

use klamm_control::{Address, VoterChange};
use klamm_protocol::Failure;
use klamm_protocol::messages::{AddRaftVoterRequest, AddRaftVoterResponse};

use super::AdminCall;
use super::admin::{invalid_request, patience, verdict};
use super::voter::{check_voter, quorum_listener};

pub async fn handle(call: &AdminCall, request: AddRaftVoterRequest) -> AddRaftVoterResponse {
    let (code, message) = verdict(&add(call, request).await);
    AddRaftVoterResponse::default().with_error_code(code).with_error_message(message)
}

async fn add(call: &AdminCall, request: AddRaftVoterRequest) -> Result<(), Failure> {
    let (node_id, disk_id) = (request.voter_id, request.voter_directory_id);
    check_voter(call, request.cluster_id.as_deref(), node_id, disk_id)?;
    // A broker whose file names no controller listener cannot tell which is meant.
    let (config, name) = (&call.config, quorum_listener(call));
    let named = request.listeners.iter().find(|it| it.name.eq_ignore_ascii_case(name));
    let any = request.listeners.first().filter(|_| config.controller_listener_names.is_empty());
    let listener = named.or(any).ok_or_else(|| {
        invalid_request(format!("the request has no address for listener {name}; give the voter's"))
    })?;
    let address = Address { host: listener.host.to_string(), port: listener.port };
    let change = VoterChange::Add { node_id, disk_id, address };
    call.cluster.change_voters(change, patience(request.timeout_ms)).await
}
