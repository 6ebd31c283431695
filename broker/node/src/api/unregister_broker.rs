//! UnregisterBroker: forgets a broker that has been retired.

use klamm_protocol::messages::{UnregisterBrokerRequest, UnregisterBrokerResponse};

use super::AdminCall;
use super::admin::verdict;

pub async fn handle(
    call: &AdminCall,
    request: UnregisterBrokerRequest,
) -> UnregisterBrokerResponse {
    let (code, message) = verdict(&call.cluster.unregister(request.broker_id.0).await);
    UnregisterBrokerResponse::default().with_error_code(code).with_error_message(message)
}
