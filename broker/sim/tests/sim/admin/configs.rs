use klamm_protocol::ResponseError::{self, *};
use klamm_protocol::messages::describe_configs_request::DescribeConfigsResource;
use klamm_protocol::messages::describe_configs_response::DescribeConfigsResourceResult;
use klamm_protocol::messages::*;
use klamm_sim::{A, Cluster, Sim};

use super::error;
use crate::common::versions;

/// A type and a name.
type Resource = (i8, &'static str);

const ORDERS: Resource = (2, "orders");
const THIS_BROKER: Resource = (4, "1");
const ALL_BROKERS: Resource = (4, "");

/// Resources that every request refuses.
const UNUSABLE: [(Resource, ResponseError); 4] = [
    ((2, "missing"), UnknownTopicOrPartition),
    ((4, "2"), InvalidRequest),
    ((4, "one"), InvalidRequest),
    ((99, "orders"), InvalidRequest),
];

const SET: i8 = 0;
const DELETE: i8 = 1;
const APPEND: i8 = 2;
const SUBTRACT: i8 = 3;

type Edit = (i8, &'static str, Option<&'static str>);

fn describable((kind, name): Resource, keys: &[&'static str]) -> DescribeConfigsResource {
    DescribeConfigsResource::default()
        .with_resource_type(kind)
        .with_resource_name(name.into())
        .with_configuration_keys(Some(keys.iter().map(|key| (*key).into()).collect()))
}

fn describe(
    cluster: &mut Cluster,
    version: i16,
    resource: Resource,
    keys: &[&'static str],
) -> Vec<DescribeConfigsResourceResult> {
    let request = DescribeConfigsRequest::default()
        .with_resources(vec![describable(resource, keys)])
        .with_include_synonyms(true)
        .with_include_documentation(version >= 3);
    let result = cluster.request(A, version, request).results.remove(0);
    assert_eq!((result.error_code, result.error_message), (0, None));
    result.configs
}

fn alter_incrementally(
    cluster: &mut Cluster,
    version: i16,
    changes: &[(Resource, &[Edit])],
    validate_only: bool,
) -> Vec<Option<ResponseError>> {
    use incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
    let config = |&(operation, key, value): &Edit| {
        let config = AlterableConfig::default().with_config_operation(operation);
        config.with_name(key.into()).with_value(value.map(Into::into))
    };
    let resources = changes.iter().map(|&((kind, name), edits)| {
        let resource = AlterConfigsResource::default().with_resource_type(kind);
        resource.with_resource_name(name.into()).with_configs(edits.iter().map(config).collect())
    });
    let request = IncrementalAlterConfigsRequest::default().with_resources(resources.collect());
    let reply = cluster.request(A, version, request.with_validate_only(validate_only));
    reply.responses.iter().map(|result| error(result.error_code)).collect()
}

/// The settings made on `orders`, as `key=value` words.
fn overrides(cluster: &Cluster) -> String {
    let configs = &cluster.image().topic("orders").unwrap().configs;
    configs.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(" ")
}

#[test]
fn settings_are_described_with_their_sources_at_every_version() {
    let mut cluster = Sim::seeded(1).set("message.max.bytes", 4000).start();
    cluster.topic("orders").set("max.message.bytes", 1000).create();
    let layers: [(_, &[Edit]); 2] = [
        (THIS_BROKER, &[(SET, "message.max.bytes", Some("2000"))]),
        (ALL_BROKERS, &[(SET, "message.max.bytes", Some("3000"))]),
    ];
    assert_eq!(alter_incrementally(&mut cluster, 1, &layers, false), [None, None]);

    for version in versions::<DescribeConfigsRequest>() {
        let found = describe(&mut cluster, version, ORDERS, &["max.message.bytes", "unheard.of"]);
        let [setting] = &found[..] else { panic!("{found:?}") };
        assert_eq!((setting.value.as_deref(), setting.config_source), (Some("1000"), 1));
        let synonyms: Vec<_> =
            setting.synonyms.iter().map(|it| (it.source, it.value.as_deref().unwrap())).collect();
        assert_eq!(synonyms[..4], [(1, "1000"), (2, "2000"), (3, "3000"), (4, "4000")]);
        assert_eq!(setting.config_type, if version >= 3 { 3 } else { 0 });
        let documented = setting.documentation.as_ref().is_some_and(|text| !text.is_empty());
        assert_eq!(documented, version >= 3);

        let broker = describe(&mut cluster, version, THIS_BROKER, &[]);
        let shown = |key| {
            let setting = broker.iter().find(|setting| setting.name.as_str() == key).unwrap();
            (setting.value.as_deref(), setting.config_source, setting.read_only)
        };
        assert_eq!(shown("message.max.bytes"), (Some("2000"), 2, false));
        assert_eq!(shown("node.id"), (Some("1"), 4, true));

        let defaults = describe(&mut cluster, version, ALL_BROKERS, &[]);
        assert_eq!(
            defaults.iter().map(|it| it.value.as_deref()).collect::<Vec<_>>(),
            [Some("3000")]
        );

        for (resource, expected) in UNUSABLE.into_iter().chain([((2, "?"), InvalidTopicException)])
        {
            let resources = vec![describable(resource, &[]), describable(ORDERS, &[])];
            let request = DescribeConfigsRequest::default().with_resources(resources);
            let results = cluster.request(A, version, request).results;
            assert_eq!(
                (error(results[0].error_code), results[0].configs.len()),
                (Some(expected), 0)
            );
            assert!(results[1].configs.len() > 20);
            assert!(results[1].configs.iter().all(|setting| setting.synonyms.is_empty()));
        }
    }
}

#[test]
fn single_settings_are_altered_at_every_version() {
    let mut cluster = Sim::seeded(2).start();
    cluster.topic("orders").set("retention.bytes", 9).create();
    for version in versions::<IncrementalAlterConfigsRequest>() {
        let mut alter = |edits: &[Edit], validate_only| {
            let errors =
                alter_incrementally(&mut cluster, version, &[(ORDERS, edits)], validate_only);
            (errors[0], overrides(&cluster))
        };
        let set = (SET, "retention.ms", Some("7"));
        let untouched = "retention.bytes=9".to_owned();
        assert_eq!(alter(&[set], true), (None, untouched.clone()));
        for (bad, expected) in [
            ((SET, "unheard.of", Some("1")), InvalidConfig),
            ((SET, "segment.ms", Some("soon")), InvalidConfig),
            ((APPEND, "segment.ms", Some("1")), InvalidConfig),
            ((SET, "segment.ms", None), InvalidRequest),
            ((9, "segment.ms", Some("1")), InvalidRequest),
            (set, InvalidRequest),
        ] {
            assert_eq!(alter(&[set, bad], false), (Some(expected), untouched.clone()), "{bad:?}");
        }

        let (_, after) = alter(&[set, (APPEND, "cleanup.policy", Some("delete"))], false);
        assert_eq!(after, "cleanup.policy=delete retention.bytes=9 retention.ms=7");
        let (_, after) = alter(&[(SUBTRACT, "cleanup.policy", Some("delete"))], false);
        assert_eq!(after, "cleanup.policy= retention.bytes=9 retention.ms=7");
        let reset = [(DELETE, "cleanup.policy", None), (DELETE, "retention.ms", None)];
        assert_eq!(alter(&reset, false), (None, untouched));

        for (resource, expected) in UNUSABLE {
            let changes: [(_, &[Edit]); 3] = [(ORDERS, &[set]), (resource, &[]), (ORDERS, &[])];
            let errors = alter_incrementally(&mut cluster, version, &changes, false);
            assert_eq!(errors, [InvalidRequest, expected, InvalidRequest].map(Some));
        }
    }
}

#[test]
fn all_settings_are_replaced_at_every_version() {
    use alter_configs_request::{AlterConfigsResource, AlterableConfig};
    let mut cluster = Sim::seeded(3).start();
    for version in versions::<AlterConfigsRequest>() {
        let orders = cluster.topic("orders").set("retention.bytes", 9).create();
        let mut replace = |(kind, name): Resource, value: Option<&'static str>| {
            let config = AlterableConfig::default().with_name("retention.ms".into());
            let resource = AlterConfigsResource::default()
                .with_resource_type(kind)
                .with_resource_name(name.into())
                .with_configs(vec![config.with_value(value.map(Into::into))]);
            let request = AlterConfigsRequest::default().with_resources(vec![resource]);
            let result = cluster.request(A, version, request).responses.remove(0);
            assert_eq!((result.resource_type, result.resource_name.as_str()), (kind, name));
            error(result.error_code)
        };
        for (resource, expected) in UNUSABLE {
            assert_eq!(replace(resource, Some("7")), Some(expected));
        }
        assert_eq!(replace(ORDERS, None), Some(InvalidRequest));
        assert_eq!(replace(ORDERS, Some("soon")), Some(InvalidConfig));
        assert_eq!(replace(ORDERS, Some("7")), None);
        assert_eq!(overrides(&cluster), "retention.ms=7");
        cluster.delete_topic(orders);
    }
}
