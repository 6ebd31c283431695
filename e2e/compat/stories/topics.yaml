- story: create
  covers: {CreateTopics: 0+}
  steps:
    - &topic
      CreateTopics: {Topics: [{Name: $name, NumPartitions: 2, ReplicationFactor: 1, Configs: [{Name: retention.ms, Value: "5000"}]}]}
    - *topic
    - CreateTopics: {validateOnly: true, Topics: [{Name: $name-dry, NumPartitions: 1, ReplicationFactor: 1}, {Name: $name, NumPartitions: 1, ReplicationFactor: 1}]}
    - CreateTopics: {Topics: [
        {Name: $name-defaults, NumPartitions: -1, ReplicationFactor: -1},
        {Name: $name.placed, NumPartitions: -1, ReplicationFactor: -1, Assignments: [{BrokerIds: [0]}, {PartitionIndex: 1, BrokerIds: [0]}]}]}
    - CreateTopics: {Topics: [
        {Name: $name_placed, NumPartitions: 1, ReplicationFactor: 1},
        {Name: "", NumPartitions: 1, ReplicationFactor: 1},
        {Name: "..", NumPartitions: 1, ReplicationFactor: 1},
        {Name: "no good", NumPartitions: 1, ReplicationFactor: 1},
        {Name: $long, NumPartitions: 1, ReplicationFactor: 1},
        {Name: __cluster_metadata, NumPartitions: 1, ReplicationFactor: 1},
        {Name: $name-twice, NumPartitions: 1, ReplicationFactor: 1},
        {Name: $name-twice, NumPartitions: 1, ReplicationFactor: 1},
        {Name: $name-no-partitions, NumPartitions: 0, ReplicationFactor: 1},
        {Name: $name-negative, NumPartitions: -2, ReplicationFactor: 1},
        {Name: $name-no-replicas, NumPartitions: 1, ReplicationFactor: 0},
        {Name: $name-neither, NumPartitions: 0, ReplicationFactor: 0},
        {Name: $name-too-wide, NumPartitions: 1, ReplicationFactor: 2},
        {Name: $name-both, NumPartitions: 1, ReplicationFactor: 1, Assignments: [{BrokerIds: [0]}]},
        {Name: $name-stranger, NumPartitions: -1, ReplicationFactor: -1, Assignments: [{BrokerIds: [7]}]},
        {Name: $name-repeat, NumPartitions: -1, ReplicationFactor: -1, Assignments: [{BrokerIds: [0, 0]}]},
        {Name: $name-nowhere, NumPartitions: -1, ReplicationFactor: -1, Assignments: [{BrokerIds: []}]},
        {Name: $name-gap, NumPartitions: -1, ReplicationFactor: -1, Assignments: [{PartitionIndex: 1, BrokerIds: [0]}]},
        {Name: $name-key, NumPartitions: 1, ReplicationFactor: 1, Configs: [{Name: no.such.key, Value: "1"}]},
        {Name: $name-value, NumPartitions: 1, ReplicationFactor: 1, Configs: [{Name: retention.ms, Value: soon}]},
        {Name: $name-range, NumPartitions: 1, ReplicationFactor: 1, Configs: [{Name: segment.bytes, Value: "100"}]},
        {Name: $name-remote, NumPartitions: 1, ReplicationFactor: 1, Configs: [{Name: remote.storage.enable, Value: "true"}]},
        {Name: $name-null, NumPartitions: 1, ReplicationFactor: 1, Configs: [{Name: retention.ms, Value: null}]}]}
    - CreateTopics: {Topics: [{Name: $name-vast, NumPartitions: 2000000000, ReplicationFactor: 1}]}
    - CreateTopics: {}
    - &all
      Metadata: {Topics: null}

- story: delete
  covers: {DeleteTopics: 0+}
  steps:
    - CreateTopics: {Topics: [{Name: $name-by-id, NumPartitions: 1, ReplicationFactor: 1}]}
      keep: {id: /Topics/0/TopicId}
    - *topic
    - DeleteTopics: {TimeoutMs: 9000, TopicNames: [$name, $name], Topics: [{Name: $name}, {Name: $name}]}
    - DeleteTopics: {TimeoutMs: 9000, TopicNames: [$name, $name-absent, "no good"], Topics: [{Name: $name}, {Name: $name-absent}, {Name: "no good"}]}
    - only: 6+
      DeleteTopics: {TimeoutMs: 9000, Topics: [{Name: $name-by-id, TopicId: $id}, {}, {TopicId: $unknown_id}]}
    - only: 6+
      DeleteTopics: {TimeoutMs: 9000, Topics: [{Name: $name-by-id}, {TopicId: $id}]}
    - only: 6+
      DeleteTopics: {TimeoutMs: 9000, Topics: [{TopicId: $id}, {TopicId: $id}]}
    - DeleteTopics: {TimeoutMs: 9000, Topics: [{TopicId: $id}]}
    - *all

- story: grow
  covers: {CreatePartitions: 0+}
  steps:
    - *topic
    - CreatePartitions: {TimeoutMs: 9000, ValidateOnly: true, Topics: [{Name: $name, Count: 9, Assignments: null}]}
    - CreatePartitions: {TimeoutMs: 9000, Topics: [{Name: $name, Count: 3, Assignments: null}, {Name: $name-absent, Count: 3, Assignments: null}]}
    - CreatePartitions: {TimeoutMs: 9000, Topics: [{Name: $name, Count: 3, Assignments: null}]}
    - CreatePartitions: {TimeoutMs: 9000, Topics: [{Name: $name, Count: 1, Assignments: null}]}
    - CreatePartitions: {TimeoutMs: 9000, Topics: [{Name: $name, Count: 4, Assignments: null}, {Name: $name, Count: 5, Assignments: null}]}
    - CreatePartitions: {TimeoutMs: 9000, Topics: [{Name: $name, Count: 4, Assignments: []}]}
    - CreatePartitions: {TimeoutMs: 9000, Topics: [{Name: $name, Count: 4, Assignments: [{BrokerIds: [7]}]}]}
    - CreatePartitions: {TimeoutMs: 9000, Topics: [{Name: $name, Count: 4, Assignments: [{BrokerIds: [0, 0]}]}]}
    - CreatePartitions: {TimeoutMs: 9000, Topics: [{Name: $name, Count: 4, Assignments: [{BrokerIds: [0]}]}]}
    - *all

- story: metadata
  covers: {Metadata: 0+}
  steps:
    - CreateTopics: {Topics: [{Name: $name, NumPartitions: 2, ReplicationFactor: 1}]}
      keep: {id: /Topics/0/TopicId}
    - Metadata: {Topics: []}
    - only: 1+
      Metadata: {Topics: null, IncludeClusterAuthorizedOperations: true, IncludeTopicAuthorizedOperations: true}
    - Metadata: {Topics: [{Name: $name}, {Name: $name}, {Name: "no good"}, {Name: ""}, {Name: __consumer_offsets}]}
    - only: 4+
      Metadata: {AllowAutoTopicCreation: false, IncludeTopicAuthorizedOperations: true, Topics: [{Name: $name-absent}, {Name: "no good"}]}
    - only: 10+
      Metadata: {Topics: [{Name: null, TopicId: $id}, {Name: null, TopicId: $unknown_id}]}
    - only: 12+
      Metadata: {Topics: [{Name: $name-ignored, TopicId: $id}, {Name: __consumer_offsets}]}
    - Metadata: {Topics: [{Name: $name-automatic}]}
      until: {/Topics/0/ErrorCode: 0}

- story: describe_partitions
  covers: {DescribeTopicPartitions: 0+}
  steps:
    - *topic
    - CreateTopics: {Topics: [{Name: $name-b, NumPartitions: 2, ReplicationFactor: 1}]}
    - DescribeTopicPartitions: {Topics: [{Name: $name}, {Name: $name-absent}, {Name: "no good"}]}
    - DescribeTopicPartitions: {}
    - DescribeTopicPartitions: {Topics: [{Name: $name-b}, {Name: $name}], ResponsePartitionLimit: 3}
    - DescribeTopicPartitions: {Topics: [{Name: $name-b}, {Name: $name}], ResponsePartitionLimit: 2}
    - DescribeTopicPartitions: {Topics: [{Name: $name}], ResponsePartitionLimit: 0}
    - DescribeTopicPartitions: {Topics: [{Name: $name-b}, {Name: $name}], Cursor: {TopicName: $name-b, PartitionIndex: 1}}
    - DescribeTopicPartitions: {Topics: [{Name: $name}], Cursor: {TopicName: $name, PartitionIndex: 9}}
    - DescribeTopicPartitions: {Topics: [{Name: $name}], Cursor: {TopicName: $name-b}}
    - DescribeTopicPartitions: {Topics: [{Name: $name}], Cursor: {TopicName: $name, PartitionIndex: -1}}
