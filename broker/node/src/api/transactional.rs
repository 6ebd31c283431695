//! What the requests of transactional producers share.

use klamm_protocol::ResponseError;

use super::Call;

/// The code for an outcome. Before `fencing_version`, a fenced producer is told of a bad epoch.
pub fn error_code<T>(call: &Call, result: &Result<T, ResponseError>, fencing_version: i16) -> i16 {
    match result {
        Ok(_) => 0,
        Err(ResponseError::ProducerFenced) if call.version < fencing_version => {
            ResponseError::InvalidProducerEpoch.code()
        }
        Err(error) => error.code(),
    }
}

pub async fn new_producer_id(call: &Call) -> Result<i64, ResponseError> {
    let id = call.broker.producer_ids.next(&call.broker.cluster).await;
    // Every client retries this code.
    id.map_err(|_| ResponseError::CoordinatorLoadInProgress)
}

/// A new producer id, if the transactional id is new here or its epochs are running out.
pub async fn spare_id(call: &Call, id: &str) -> Option<i64> {
    let coordinator = call.broker.transactions.coordinators.coordinator(id).ok()?;
    coordinator.glance(|shard, _| shard.needs_spare_id(id)).ok().filter(|is_needed| *is_needed)?;
    new_producer_id(call).await.ok()
}
