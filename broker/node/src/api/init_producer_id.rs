//! InitProducerId: an id for an idempotent producer.

use klamm_protocol::ResponseError;
use klamm_protocol::messages::{InitProducerIdRequest, InitProducerIdResponse, ProducerId};

use super::Call;

pub async fn handle(call: &Call, request: InitProducerIdRequest) -> InitProducerIdResponse {
    let response = InitProducerIdResponse::default();
    match allocate(call, &request).await {
        Ok(id) => response.with_producer_id(ProducerId(id)).with_producer_epoch(0),
        Err(error) => response.with_error_code(error.code()).with_producer_epoch(-1),
    }
}

async fn allocate(call: &Call, request: &InitProducerIdRequest) -> Result<i64, ResponseError> {
    let is_half_named = (request.producer_id.0 == -1) != (request.producer_epoch == -1);
    if is_half_named || request.transactional_id.is_some() {
        return Err(ResponseError::InvalidRequest);
    }
    let id = call.broker.producer_ids.next(&call.broker.cluster).await;
    // Every client retries this code.
    id.map_err(|_| ResponseError::CoordinatorLoadInProgress)
}
