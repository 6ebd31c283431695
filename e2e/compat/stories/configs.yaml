# Resource types: 2 topic, 4 broker, 8 broker logger, 16 client metrics, 32 group.
# Operations: 0 set, 1 delete, 2 append, 3 subtract.
- story: describe
  covers: {DescribeConfigs: 0+}
  steps:
    - &topic
      CreateTopics: {Topics: [{Name: $name, NumPartitions: 1, ReplicationFactor: 1, Configs: [{Name: retention.ms, Value: "5000"}]}]}
    - DescribeConfigs: {IncludeSynonyms: true, IncludeDocumentation: true, Resources: [{ResourceType: 2, ResourceName: $name, ConfigurationKeys: null}]}
    - DescribeConfigs: {Resources: [
        {ResourceType: 2, ResourceName: $name, ConfigurationKeys: [retention.ms, no.such.key]},
        {ResourceType: 2, ResourceName: $name-absent}, {ResourceType: 2, ResourceName: "no good"},
        {ResourceType: 4, ResourceName: "7"}, {ResourceType: 4, ResourceName: seven}, {ResourceType: 4, ResourceName: ""}]}
    - DescribeConfigs: {Resources: [{ResourceType: 2, ResourceName: __consumer_offsets, ConfigurationKeys: [cleanup.policy, compression.type, segment.bytes]}]}
    - DescribeConfigs: {IncludeSynonyms: true, Resources: [{ResourceType: 4, ResourceName: "0", ConfigurationKeys: [
        node.id, broker.id, broker.rack, num.partitions, default.replication.factor, auto.create.topics.enable, delete.topic.enable,
        message.max.bytes, min.insync.replicas, log.retention.ms, log.retention.hours, log.cleanup.policy, log.segment.bytes,
        offsets.retention.minutes, transaction.max.timeout.ms, group.max.session.timeout.ms, ssl.key.password]}]}
    - DescribeConfigs: {Resources: [{ResourceType: 99, ResourceName: $name}]}

- story: replace
  covers: {AlterConfigs: 0+}
  steps:
    - *topic
    - AlterConfigs: {ValidateOnly: true, Resources: [{ResourceType: 2, ResourceName: $name, Configs: [{Name: segment.ms, Value: "70000"}]}]}
    - &describe
      DescribeConfigs: {IncludeSynonyms: true, Resources: [{ResourceType: 2, ResourceName: $name, ConfigurationKeys: [retention.ms, segment.ms, cleanup.policy]}]}
    - AlterConfigs: {Resources: [
        {ResourceType: 2, ResourceName: $name, Configs: [{Name: segment.ms, Value: "80000"}]},
        {ResourceType: 2, ResourceName: $name-absent, Configs: [{Name: segment.ms, Value: "80000"}]},
        {ResourceType: 2, ResourceName: "no good"}, {ResourceType: 4, ResourceName: "7"}, {ResourceType: 4, ResourceName: seven}, {ResourceType: 99, ResourceName: $name-odd}]}
    - *describe
    - AlterConfigs: {Resources: [{ResourceType: 2, ResourceName: $name, Configs: [{Name: segment.ms, Value: soon}]}]}
    - AlterConfigs: {Resources: [{ResourceType: 2, ResourceName: $name, Configs: [{Name: no.such.key, Value: "1"}]}]}
    - AlterConfigs: {Resources: [{ResourceType: 2, ResourceName: $name, Configs: [{Name: segment.ms, Value: null}]}]}
    - AlterConfigs: {Resources: [{ResourceType: 2, ResourceName: $name, Configs: [{Name: segment.ms, Value: "1"}, {Name: segment.ms, Value: "2"}]}]}
    - *describe

- story: change
  covers: {IncrementalAlterConfigs: 0+}
  steps:
    - *topic
    - IncrementalAlterConfigs: {Resources: [
        {ResourceType: 2, ResourceName: $name, Configs: [{Name: segment.ms, Value: " 80000 "}, {Name: retention.ms, ConfigOperation: 1}, {Name: cleanup.policy, ConfigOperation: 2, Value: compact}]},
        {ResourceType: 2, ResourceName: $name-absent, Configs: [{Name: segment.ms, Value: "80000"}]},
        {ResourceType: 4, ResourceName: "7"}, {ResourceType: 4, ResourceName: seven}, {ResourceType: 99, ResourceName: $name-odd}]}
    - *describe
    - IncrementalAlterConfigs: {Resources: [{ResourceType: 2, ResourceName: $name, Configs: [{Name: cleanup.policy, ConfigOperation: 3, Value: delete}]}]}
    - IncrementalAlterConfigs: {ValidateOnly: true, Resources: [{ResourceType: 2, ResourceName: $name, Configs: [{Name: segment.ms, Value: "70000"}]}]}
    - IncrementalAlterConfigs: {Resources: [{ResourceType: 2, ResourceName: $name, Configs: [{Name: segment.ms, ConfigOperation: 2, Value: "1"}]}]}
    - IncrementalAlterConfigs: {Resources: [{ResourceType: 2, ResourceName: $name, Configs: [{Name: segment.ms, Value: soon}]}]}
    - IncrementalAlterConfigs: {Resources: [{ResourceType: 2, ResourceName: $name, Configs: [{Name: segment.ms, Value: null}]}]}
    - IncrementalAlterConfigs: {Resources: [{ResourceType: 2, ResourceName: $name, Configs: [{Name: no.such.key, Value: "1"}]}]}
    - IncrementalAlterConfigs: {Resources: [{ResourceType: 2, ResourceName: $name, Configs: [{Name: no.such.key, ConfigOperation: 1}]}]}
    - IncrementalAlterConfigs: {Resources: [{ResourceType: 2, ResourceName: $name, Configs: [{Name: segment.ms, Value: "1"}, {Name: segment.ms, ConfigOperation: 1}]}]}
    - IncrementalAlterConfigs: {Resources: [{ResourceType: 2, ResourceName: $name}, {ResourceType: 2, ResourceName: $name}]}
    - *describe

- story: brokers
  covers: {IncrementalAlterConfigs: 1+}
  steps:
    - *topic
    - IncrementalAlterConfigs: {Resources: [
        {ResourceType: 4, ResourceName: "", Configs: [{Name: log.roll.ms, Value: "60000"}]},
        {ResourceType: 4, ResourceName: "0", Configs: [{Name: log.roll.ms, Value: "70000"}]}]}
    - *describe
    - DescribeConfigs: {IncludeSynonyms: true, Resources: [
        {ResourceType: 4, ResourceName: "", ConfigurationKeys: [log.roll.ms]}, {ResourceType: 4, ResourceName: "0", ConfigurationKeys: [log.roll.ms]}]}
    - IncrementalAlterConfigs: {ValidateOnly: true, Resources: [{ResourceType: 4, ResourceName: "0", Configs: [{Name: sasl.kerberos.min.time.before.relogin, Value: "58000"}]}]}
    - IncrementalAlterConfigs: {Resources: [{ResourceType: 4, ResourceName: "0", Configs: [{Name: node.id, Value: "5"}]}]}
    - IncrementalAlterConfigs: {Resources: [{ResourceType: 4, ResourceName: "0", Configs: [{Name: log.roll.ms, Value: soon}]}]}
    - IncrementalAlterConfigs: {Resources: [
        {ResourceType: 4, ResourceName: "", Configs: [{Name: log.roll.ms, ConfigOperation: 1}]},
        {ResourceType: 4, ResourceName: "0", Configs: [{Name: log.roll.ms, ConfigOperation: 1}]}]}
    - *describe

- story: groups
  covers: {IncrementalAlterConfigs: 1+}
  steps:
    - IncrementalAlterConfigs: {Resources: [{ResourceType: 32, ResourceName: $name, Configs: [{Name: consumer.session.timeout.ms, Value: "50000"}]}]}
    - IncrementalAlterConfigs: {Resources: [{ResourceType: 32, ResourceName: $name, Configs: [{Name: consumer.session.timeout.ms, Value: "5"}]}]}
    - DescribeConfigs: {Resources: [{ResourceType: 32, ResourceName: $name, ConfigurationKeys: [consumer.session.timeout.ms, consumer.heartbeat.interval.ms]}]}

- story: list
  covers: {ListConfigResources: 0+}
  steps:
    - *topic
    - ListConfigResources: {ResourceTypes: [2, 4]}
    - ListConfigResources: {ResourceTypes: [16, 32]}
    - ListConfigResources: {ResourceTypes: [99]}
    - ListConfigResources: {}
