//! DescribeGroups: each group's state and members.
//!
//! An unknown group is `Dead`, and from version 6 also an error.

use std::collections::BTreeSet;

use klamm_protocol::messages::describe_groups_response::DescribedGroup;
use klamm_protocol::messages::{DescribeGroupsRequest, DescribeGroupsResponse, GroupId};
use klamm_protocol::{ResponseError, StrBytes};

use super::Call;

/// One bit for each ACL operation on a group: read (3), delete (6), describe (8) and both on
/// configs (10, 11). With no authorizer, a client may do them all.
const GROUP_OPERATIONS: i32 = 0b1101_0100_1000;

pub async fn handle(call: &Call, request: DescribeGroupsRequest) -> DescribeGroupsResponse {
    // A repeat is answered once, or a small request could ask for a huge reply.
    let mut seen = BTreeSet::new();
    let groups = request.groups.iter().filter(|id| seen.insert(*id)).map(|id| {
        let mut group = describe(call, id).with_group_id(id.clone());
        if request.include_authorized_operations && group.error_code == 0 {
            group.authorized_operations = GROUP_OPERATIONS;
        }
        group
    });
    DescribeGroupsResponse::default().with_groups(groups.collect())
}

fn describe(call: &Call, id: &GroupId) -> DescribedGroup {
    let coordinator = call.broker.groups.coordinator(id);
    let dead = DescribedGroup::default().with_group_state(StrBytes::from_static_str("Dead"));
    match coordinator.and_then(|coordinator| coordinator.glance(|shard, _| shard.describe(id))) {
        Ok(Some(group)) => group,
        Ok(None) if call.version < 6 => dead,
        Ok(None) => dead
            .with_error_code(ResponseError::GroupIdNotFound.code())
            .with_error_message(Some(format!("Group {} not found.", id.as_str()).into())),
        Err(error) => DescribedGroup::default().with_error_code(error.code()),
    }
}
