//! The features that ApiVersions announces. Clients choose their protocols by the levels in force.

use klamm_metadata::FEATURES;
use klamm_protocol::messages::ApiVersionsResponse;
use klamm_protocol::messages::api_versions_response::{FinalizedFeatureKey, SupportedFeatureKey};

use super::AdminCall;

const FIRST_VERSION_WITH_FEATURES: i16 = 3;
/// Older clients cannot read a supported range that starts at 0.
const FIRST_VERSION_WITH_LEVEL_0: i16 = 4;

pub fn announce(call: &AdminCall, mut response: ApiVersionsResponse) -> ApiVersionsResponse {
    if call.version < FIRST_VERSION_WITH_FEATURES {
        return response;
    }
    let image = call.cluster.image();
    for (name, levels) in FEATURES {
        let (least, most) = (*levels.start(), *levels.end());
        if most > 0 && (least > 0 || call.version >= FIRST_VERSION_WITH_LEVEL_0) {
            let supported = SupportedFeatureKey::default().with_name((*name).into());
            response
                .supported_features
                .push(supported.with_min_version(least).with_max_version(most));
        }
        if let level @ 1.. = image.feature(name) {
            let finalized = FinalizedFeatureKey::default().with_name((*name).into());
            let finalized = finalized.with_min_version_level(level).with_max_version_level(level);
            response.finalized_features.push(finalized);
        }
    }
    response.with_finalized_features_epoch(image.offset() as i64)
}
