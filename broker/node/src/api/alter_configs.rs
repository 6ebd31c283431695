//! AlterConfigs: replaces all of a resource's dynamic settings, so keys left out are reset.

use klamm_metadata::ConfigEdit;
use klamm_protocol::Failure;
use klamm_protocol::messages::alter_configs_request::AlterableConfig;
use klamm_protocol::messages::alter_configs_response::AlterConfigsResourceResponse;
use klamm_protocol::messages::{AlterConfigsRequest, AlterConfigsResponse};

use super::AdminCall;
use super::admin::verdict;
use super::config_resource::{Alteration, alter, required_value};

pub async fn handle(call: &AdminCall, request: AlterConfigsRequest) -> AlterConfigsResponse {
    let alterations = request.resources.iter().map(|resource| Alteration {
        kind: resource.resource_type,
        name: resource.resource_name.clone(),
        edits: resource.configs.iter().map(edit).collect(),
    });
    let replace_all = true;
    let results = alter(call, alterations.collect(), replace_all, request.validate_only).await;
    let entries = request.resources.into_iter().zip(results.iter().map(verdict));
    let entries = entries.map(|(resource, (error_code, error_message))| {
        AlterConfigsResourceResponse::default()
            .with_resource_type(resource.resource_type)
            .with_resource_name(resource.resource_name)
            .with_error_code(error_code)
            .with_error_message(error_message)
    });
    AlterConfigsResponse::default().with_responses(entries.collect())
}

fn edit(config: &AlterableConfig) -> Result<(String, ConfigEdit), Failure> {
    Ok((config.name.to_string(), ConfigEdit::Set(required_value(&config.name, &config.value)?)))
}
