//! ListPartitionReassignments, which `kafka-topics --describe` sends.

use klamm_protocol::messages::{
    ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse,
};

use super::Call;

/// A partition keeps the replicas it was created with, so none is ever being moved.
pub async fn handle(
    _: &Call,
    _: ListPartitionReassignmentsRequest,
) -> ListPartitionReassignmentsResponse {
    ListPartitionReassignmentsResponse::default().with_error_message(None)
}
