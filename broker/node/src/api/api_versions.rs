//! ApiVersions: which requests this listener serves, in which versions, and from version 3 the
//! levels of its features.

use klamm_protocol::messages::api_versions_response::ApiVersion;
use klamm_protocol::messages::{ApiKey, ApiVersionsRequest, ApiVersionsResponse};
use klamm_protocol::{ResponseError, id_text};

use super::table::Api;
use super::{AdminCall, TABLE, features};

pub async fn handle(call: &AdminCall, request: ApiVersionsRequest) -> ApiVersionsResponse {
    match check(call, &request) {
        Ok(()) => {
            let is_served = |api: &&Api| api.at_controller.is_some() || !call.is_at_controller();
            let rows = TABLE.iter().filter(is_served).map(row).collect();
            features::announce(call, ApiVersionsResponse::default().with_api_keys(rows))
        }
        Err(error) => ApiVersionsResponse::default().with_error_code(error.code()),
    }
}

/// The reply to a version of this request that is too new: enough for the client to ask again.
pub fn unsupported() -> ApiVersionsResponse {
    let own_row = TABLE.iter().filter(|api| api.key == ApiKey::ApiVersions).map(row);
    ApiVersionsResponse::default()
        .with_error_code(ResponseError::UnsupportedVersion.code())
        .with_api_keys(own_row.collect())
}

fn row(api: &Api) -> ApiVersion {
    // Older librdkafka compresses only if it sees Produce v0, so Kafka lists it without serving it.
    let min_version = if api.key == ApiKey::Produce { 0 } else { api.versions.min };
    ApiVersion::default()
        .with_api_key(api.key as i16)
        .with_min_version(min_version)
        .with_max_version(api.versions.max)
}

fn check(call: &AdminCall, request: &ApiVersionsRequest) -> Result<(), ResponseError> {
    let names = [&request.client_software_name, &request.client_software_version];
    if call.version >= 3 && !names.into_iter().all(|name| is_software_name(name)) {
        return Err(ResponseError::InvalidRequest);
    }
    // A client may say whom it means to reach, and start afresh if the address has moved.
    let is_us = |cluster: &str, node| {
        node == call.config.node_id && cluster == id_text(call.cluster.image().cluster_id())
    };
    match (&request.cluster_id, request.node_id) {
        (None, -1) => Ok(()),
        (None, _) | (Some(_), -1) => Err(ResponseError::InvalidRequest),
        (Some(cluster), node) if is_us(cluster, node) => Ok(()),
        (Some(_), _) => Err(ResponseError::RebootstrapRequired),
    }
}

fn is_software_name(text: &str) -> bool {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric();
    text.starts_with(is_plain)
        && text.ends_with(is_plain)
        && text.chars().all(|letter| is_plain(letter) || "-.".contains(letter))
}
