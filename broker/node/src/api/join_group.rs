//! JoinGroup: enter a group, or its next generation. The answer waits for the other members.
//!
//! From version 4 a new member joins twice, the first time only to get its id.

use klamm_coordinator::{Client, Reply};
use klamm_protocol::messages::{JoinGroupRequest, JoinGroupResponse};
use klamm_protocol::{ResponseError, StrBytes};

use super::Call;

pub async fn handle(call: &Call, request: JoinGroupRequest) -> JoinGroupResponse {
    let mut response = join(call, &request).await.unwrap_or_else(|error| {
        JoinGroupResponse::default().with_error_code(error.code()).with_member_id(request.member_id)
    });
    // The name may be null only from version 7.
    if response.error_code != 0 {
        response.protocol_name = (call.version < 7).then(StrBytes::default);
    }
    response
}

async fn join(call: &Call, request: &JoinGroupRequest) -> Result<JoinGroupResponse, ResponseError> {
    let coordinator = call.broker.groups.coordinator(&request.group_id)?;
    let client = Client {
        id: &call.client_id,
        // As Java prints an address, which Kafka's tools show unchanged.
        host: &format!("/{}", call.client_host),
        version: call.version,
        nonce: call.broker.host.entropy.uuid(),
    };
    match coordinator.meet(|shard, step, ticket| shard.join(step, ticket, &client, request)).await?
    {
        Reply::Join(response) => Ok(response),
        Reply::Sync(_) => unreachable!("a join is answered as one"),
    }
}
