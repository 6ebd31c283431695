//! ListGroups: the groups that this broker coordinates, filtered by state and by type.

use klamm_protocol::messages::{ListGroupsRequest, ListGroupsResponse};
use klamm_protocol::{ResponseError, StrBytes};

use super::Call;

pub async fn handle(call: &Call, request: ListGroupsRequest) -> ListGroupsResponse {
    let mut groups = Vec::new();
    for coordinator in call.broker.groups.coordinators() {
        match coordinator.glance(|shard, _| groups.extend(shard.list())) {
            Ok(()) | Err(ResponseError::NotCoordinator) => {}
            // A list that lacks some groups would pass for the whole.
            Err(error) => return ListGroupsResponse::default().with_error_code(error.code()),
        }
    }
    groups.retain(|group| {
        admits(&request.states_filter, &group.group_state)
            && admits(&request.types_filter, &group.group_type)
    });
    ListGroupsResponse::default().with_groups(groups)
}

fn admits(filter: &[StrBytes], value: &str) -> bool {
    filter.is_empty() || filter.iter().any(|wanted| wanted.trim().eq_ignore_ascii_case(value))
}
