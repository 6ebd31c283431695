//! IncrementalAlterConfigs: sets, deletes, appends to or subtracts from single settings.

use klamm_metadata::ConfigEdit;
use klamm_protocol::Failure;
use klamm_protocol::messages::incremental_alter_configs_request::AlterableConfig;
use klamm_protocol::messages::incremental_alter_configs_response::AlterConfigsResourceResponse;
use klamm_protocol::messages::{IncrementalAlterConfigsRequest, IncrementalAlterConfigsResponse};

use super::AdminCall;
use super::admin::{invalid_request, verdict};
use super::config_resource::{Alteration, alter, required_value};

pub async fn handle(
    call: &AdminCall,
    request: IncrementalAlterConfigsRequest,
) -> IncrementalAlterConfigsResponse {
    let alterations = request.resources.iter().map(|resource| Alteration {
        kind: resource.resource_type,
        name: resource.resource_name.clone(),
        edits: resource.configs.iter().map(edit).collect(),
    });
    let replace_all = false;
    let results = alter(call, alterations.collect(), replace_all, request.validate_only).await;
    let entries = request.resources.into_iter().zip(results).map(|(resource, result)| {
        let (code, message) = verdict(&result);
        AlterConfigsResourceResponse::default()
            .with_error_code(code)
            .with_error_message(message)
            .with_resource_type(resource.resource_type)
            .with_resource_name(resource.resource_name)
    });
    IncrementalAlterConfigsResponse::default().with_responses(entries.collect())
}

fn edit(config: &AlterableConfig) -> Result<(String, ConfigEdit), Failure> {
    let value = || required_value(&config.name, &config.value);
    let edit = match config.config_operation {
        0 => ConfigEdit::Set(value()?),
        1 => ConfigEdit::Delete,
        2 => ConfigEdit::Append(value()?),
        3 => ConfigEdit::Subtract(value()?),
        other => {
            return Err(invalid_request(format!(
                "operation {other} is unknown; use set (0), delete (1), append (2) or subtract (3)"
            )));
        }
    };
    Ok((config.name.to_string(), edit))
}
