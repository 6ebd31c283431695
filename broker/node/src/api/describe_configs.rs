//! DescribeConfigs: the settings of a topic, a group or this broker, and where each comes from.

use klamm_config::{BrokerConfig, Described};
use klamm_metadata::{ConfigResource, Image, unknown_topic};
use klamm_protocol::Failure;
use klamm_protocol::messages::describe_configs_response::{
    DescribeConfigsResourceResult, DescribeConfigsResult, DescribeConfigsSynonym,
};
use klamm_protocol::messages::{DescribeConfigsRequest, DescribeConfigsResponse};

use super::Call;
use super::admin::{first_of_each, verdict};
use super::config_resource::{parse, settings_in_force};

pub async fn handle(call: &Call, request: DescribeConfigsRequest) -> DescribeConfigsResponse {
    let image = call.broker.cluster.image();
    let settings = settings_in_force(call, &image);
    // Answering repeats would let a few bytes of request cost many kilobytes of reply each.
    let resources = first_of_each(&request.resources, |it| (it.resource_type, &it.resource_name));
    let results = resources.map(|resource| {
        let described = parse(call, resource.resource_type, &resource.resource_name)
            .and_then(|resource| describe(&settings, &image, resource));
        let (code, message) = verdict(&described);
        let keys = resource.configuration_keys.as_deref().unwrap_or_default();
        let wanted = |name| keys.is_empty() || keys.iter().any(|key| key.as_str() == name);
        let shown = described.into_iter().flatten().filter(|setting| wanted(setting.key.name));
        DescribeConfigsResult::default()
            .with_error_code(code)
            .with_error_message(message)
            .with_resource_type(resource.resource_type)
            .with_resource_name(resource.resource_name.clone())
            .with_configs(shown.map(|setting| entry(&request, setting)).collect())
    });
    DescribeConfigsResponse::default().with_results(results.collect())
}

fn describe(
    settings: &BrokerConfig,
    image: &Image,
    resource: ConfigResource,
) -> Result<Vec<Described>, Failure> {
    match resource {
        ConfigResource::Broker(_) => {
            let expected = settings.klamm_expected_brokers.unwrap_or(0);
            Ok(settings.describe(image.brokers().count().max(expected)))
        }
        ConfigResource::AllBrokers => Ok(settings.describe_cluster()),
        ConfigResource::Group(id) => Ok(settings.describe_group(image.group_configs(&id))),
        ConfigResource::Topic(name) => {
            let topic = image.topic(&name).ok_or_else(|| unknown_topic(&name))?;
            let replicas = topic.partition(0).map_or(1, |first| first.original_replicas().len());
            Ok(settings.describe_topic(&topic.configs, replicas))
        }
    }
}

fn entry(request: &DescribeConfigsRequest, setting: Described) -> DescribeConfigsResourceResult {
    let synonyms = setting.synonyms.into_iter().filter(|_| request.include_synonyms).map(|it| {
        DescribeConfigsSynonym::default()
            .with_name(it.name.into())
            .with_value(Some(it.value.into()))
            .with_source(it.source as i8)
    });
    let documentation = request.include_documentation.then(|| setting.key.documentation().into());
    DescribeConfigsResourceResult::default()
        .with_name(setting.key.name.into())
        .with_value(setting.value.map(Into::into))
        .with_read_only(setting.read_only)
        .with_config_source(setting.source as i8)
        .with_synonyms(synonyms.collect())
        .with_config_type(setting.key.kind() as i8)
        .with_documentation(documentation)
}
