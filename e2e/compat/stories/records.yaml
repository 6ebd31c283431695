- story: produce
  covers: {Produce: 0+}
  steps:
    - Produce: {Acks: 1, TimeoutMs: 9000}
    - &topic
      CreateTopics: {Topics: [{Name: $name, NumPartitions: 2, ReplicationFactor: 1}]}
      keep: {id: /Topics/0/TopicId}
    - only: 3+
      Produce: {Acks: -1, TimeoutMs: 9000, TopicData: [
        {Name: $name, TopicId: $id, PartitionData: [
          {Index: 0, Records: [{timestamps: [1000, 2000]}]}, {Index: 1, Records: [{keyless: true}]},
          {Index: 2, Records: [{}]}, {Index: -1, Records: [{}]}]},
        {Name: $name-absent, TopicId: $unknown_id, PartitionData: [{Index: 0, Records: [{}]}]}]}
    - only: 3+
      Produce: {Acks: 1, TimeoutMs: 9000, TopicData: [{Name: $name, TopicId: $id, PartitionData: [{Index: 0, Records: [{}]}]}]}
    - only: 3+
      Produce: {Acks: 2, TimeoutMs: 9000, TopicData: [{Name: $name, TopicId: $id, PartitionData: [{Index: 0, Records: [{}]}, {Index: 9, Records: [{}]}]}]}
    # With acks=0, hanging up is the only way to report an error.
    - Produce: {Acks: 0, TimeoutMs: 9000, TopicData: [{Name: $name, TopicId: $id, PartitionData: [{Index: 9, Records: [{}]}]}]}
    - only: 3-12
      Produce: {Acks: 1, TimeoutMs: 9000, TopicData: [
        {Name: __consumer_offsets, PartitionData: [{Index: 0, Records: [{}]}]},
        {Name: __transaction_state, PartitionData: [{Index: 0, Records: [{}]}]},
        {Name: "no good", PartitionData: [{Index: 0, Records: [{}]}]}]}

- story: bad_batches
  covers: {Produce: 3+}
  steps:
    - CreateTopics: {Topics: [{Name: $name, NumPartitions: 1, ReplicationFactor: 1, Configs: [
        {Name: max.message.bytes, Value: "500"}, {Name: cleanup.policy, Value: compact}]}]}
      keep: {id: /Topics/0/TopicId}
    - Produce: {Acks: 1, TimeoutMs: 9000, TopicData: [{Name: $name, TopicId: $id, PartitionData: [{Records: [{bad_checksum: true}]}]}]}
    - Produce: {Acks: 1, TimeoutMs: 9000, TopicData: [{Name: $name, TopicId: $id, PartitionData: [{Records: [{value_bytes: 600}]}]}]}
    - Produce: {Acks: 1, TimeoutMs: 9000, TopicData: [{Name: $name, TopicId: $id, PartitionData: [{Records: [{keyless: true, timestamps: [1, 2]}]}]}]}
    - Produce: {Acks: 1, TimeoutMs: 9000, TopicData: [{Name: $name, TopicId: $id, PartitionData: [{Records: [{}, {}]}]}]}
    - Produce: {Acks: 1, TimeoutMs: 9000, TopicData: [{Name: $name, TopicId: $id, PartitionData: [{Records: []}]}]}
    - Produce: {Acks: 1, TimeoutMs: 9000, TopicData: [{Name: $name, TopicId: $id, PartitionData: [{Records: [{timestamps: []}]}]}]}
    - Produce: {Acks: 1, TimeoutMs: 9000, TopicData: [{Name: $name, TopicId: $id, PartitionData: [{Records: [{cut_bytes: 1}]}]}]}
    # The year 2100.
    - Produce: {Acks: 1, TimeoutMs: 9000, TopicData: [{Name: $name, TopicId: $id, PartitionData: [{Records: [{timestamps: [1, 4102444800000]}]}]}]}
    # A base offset, a control batch, too many records, and a producer with no sequence.
    - Produce: {Acks: 1, TimeoutMs: 9000, TopicData: [{Name: $name, TopicId: $id, PartitionData: [{Records: [{patch: [[7, [5]]]}]}]}]}
    - Produce: {Acks: 1, TimeoutMs: 9000, TopicData: [{Name: $name, TopicId: $id, PartitionData: [{Records: [{patch: [[22, [32]]]}]}]}]}
    - Produce: {Acks: 1, TimeoutMs: 9000, TopicData: [{Name: $name, TopicId: $id, PartitionData: [{Records: [{patch: [[60, [2]]]}]}]}]}
    - Produce: {Acks: 1, TimeoutMs: 9000, TopicData: [{Name: $name, TopicId: $id, PartitionData: [{Records: [{producer: [5, 0, -1]}]}]}]}
    # A format from the future.
    - Produce: {Acks: 1, TimeoutMs: 9000, TopicData: [{Name: $name, TopicId: $id, PartitionData: [{Records: [{patch: [[16, [3]]]}]}]}]}
    # zstd came with version 7.
    - only: 3-6
      Produce: {Acks: 1, TimeoutMs: 9000, TopicData: [{Name: $name, TopicId: $id, PartitionData: [{Records: [{patch: [[22, [4]]]}]}]}]}
    # A batch with no max timestamp is stored with the true one.
    - Produce: {Acks: 1, TimeoutMs: 9000, TopicData: [{Name: $name, TopicId: $id, PartitionData: [{Records: [
        {timestamps: [7, 9, 8], patch: [[35, [255, 255, 255, 255, 255, 255, 255, 255]]]}]}]}]}
    - &read
      Fetch: {Topics: [{Topic: $name, TopicId: $id, Partitions: [{PartitionMaxBytes: 9000}]}]}

- story: idempotence
  covers: {InitProducerId: 0+, Produce: 8+}
  steps:
    - *topic
    - InitProducerId: {TransactionalId: null}
      keep: {producer: /ProducerId}
    - &first
      Produce: {Acks: -1, TimeoutMs: 9000, TopicData: [{Name: $name, TopicId: $id, PartitionData: [{Records: [{producer: [$producer, 0, 0], timestamps: [1, 2]}]}]}]}
    - *first
    # A producer that the partition does not know, starting in the middle.
    - Produce: {Acks: -1, TimeoutMs: 9000, TopicData: [{Name: $name, TopicId: $id, PartitionData: [{Index: 1, Records: [{producer: [$producer, 0, 7]}]}]}]}
    - Produce: {Acks: -1, TimeoutMs: 9000, TopicData: [{Name: $name, TopicId: $id, PartitionData: [{Records: [{producer: [$producer, 0, 3]}]}]}]}
    - Produce: {Acks: -1, TimeoutMs: 9000, TopicData: [{Name: $name, TopicId: $id, PartitionData: [{Records: [{producer: [$producer, 0, 1]}]}]}]}
    - Produce: {Acks: -1, TimeoutMs: 9000, TopicData: [{Name: $name, TopicId: $id, PartitionData: [{Records: [{producer: [$producer, 1, 2]}]}]}]}
    - Produce: {Acks: -1, TimeoutMs: 9000, TopicData: [{Name: $name, TopicId: $id, PartitionData: [{Records: [{producer: [$producer, 1, 0]}]}]}]}
    - *first
    - InitProducerId: {TransactionalId: null, ProducerId: $producer, ProducerEpoch: 1}
    - InitProducerId: {TransactionalId: null, ProducerId: $producer}
    - *read

- story: log_append_time
  covers: {Produce: 12+}
  steps:
    - CreateTopics: {Topics: [{Name: $name, NumPartitions: 1, ReplicationFactor: 1, Configs: [{Name: message.timestamp.type, Value: LogAppendTime}]}]}
      keep: {id: /Topics/0/TopicId}
    - &three
      Produce: {Acks: -1, TimeoutMs: 9000, TopicData: [{Name: $name, TopicId: $id, PartitionData: [{Records: [{timestamps: [1000, 3000, 2000]}]}]}]}
    - *read
    - ListOffsets: {ReplicaId: -1, Topics: [{Name: $name, Partitions: [{Timestamp: -3}]}]}
    - ListOffsets: {ReplicaId: -1, Topics: [{Name: $name, Partitions: [{Timestamp: 5000}]}]}

- story: topic_compression
  covers: {Fetch: 9-10}
  steps:
    - CreateTopics: {Topics: [{Name: $name, NumPartitions: 1, ReplicationFactor: 1, Configs: [{Name: compression.type, Value: zstd}]}]}
      keep: {id: /Topics/0/TopicId}
    - *three
    - *read

- story: fetch
  covers: {Fetch: 0+}
  steps:
    - *topic
    - *read
    - *three
    - *three
    - Produce: {Acks: -1, TimeoutMs: 9000, TopicData: [{Name: $name, TopicId: $id, PartitionData: [{Index: 1, Records: [{}]}]}]}
    - Fetch: {MaxWaitMs: 9000, MinBytes: 1, Topics: [
        {Topic: $name, TopicId: $id, Partitions: [{FetchOffset: 4, PartitionMaxBytes: 9000}, {Partition: 1, PartitionMaxBytes: 9000}]},
        {Topic: $name-absent, TopicId: $unknown_id, Partitions: [{PartitionMaxBytes: 9000}]}]}
    - Fetch: {MaxWaitMs: 9000, MinBytes: 1, Topics: [{Topic: $name, TopicId: $id, Partitions: [{Partition: 2, PartitionMaxBytes: 9000}]}]}
    # Only the first batch of all may exceed a limit.
    - Fetch: {Topics: [{Topic: $name, TopicId: $id, Partitions: [{PartitionMaxBytes: 1}, {Partition: 1, PartitionMaxBytes: 1}]}]}
    - Fetch: {MaxBytes: 1, Topics: [{Topic: $name, TopicId: $id, Partitions: [{Partition: 1, PartitionMaxBytes: 9000}, {PartitionMaxBytes: 9000}]}]}
    - Fetch: {MaxWaitMs: 5, MinBytes: 1, IsolationLevel: 1, Topics: [{Topic: $name, TopicId: $id, Partitions: [{FetchOffset: 6, PartitionMaxBytes: 9000}, {Partition: 1, PartitionMaxBytes: 9000}]}]}
    - Fetch: {Topics: [{Topic: $name, TopicId: $id, Partitions: [{FetchOffset: 7, PartitionMaxBytes: 9000}, {Partition: 1, FetchOffset: -1, PartitionMaxBytes: 9000}]}]}
    - Fetch: {Topics: [{Topic: $name, TopicId: $id, Partitions: [{CurrentLeaderEpoch: 1, PartitionMaxBytes: 1}, {Partition: 1, CurrentLeaderEpoch: 0, PartitionMaxBytes: 1}]}]}
    - only: 12+
      Fetch: {Topics: [{Topic: $name, TopicId: $id, Partitions: [{FetchOffset: 9, LastFetchedEpoch: 0, PartitionMaxBytes: 1}, {Partition: 1, FetchOffset: 1, LastFetchedEpoch: 3, PartitionMaxBytes: 1}]}]}
    - Fetch: {}

- story: fetch_sessions
  covers: {Fetch: 7+}
  steps:
    - *topic
    - Fetch: {SessionEpoch: 0, Topics: [{Topic: $name, TopicId: $id, Partitions: [{PartitionMaxBytes: 9000}, {Partition: 1, PartitionMaxBytes: 9000}]}]}
      keep: {session: /SessionId}
    - Fetch: {SessionId: $session, SessionEpoch: 1}
    - *three
    - Fetch: {SessionId: $session, SessionEpoch: 2}
    - Fetch: {SessionId: $session, SessionEpoch: 2}
    - Fetch: {SessionId: $session, SessionEpoch: 3, ForgottenTopicsData: [{Topic: $name, TopicId: $id, Partitions: [0]}]}
    - Fetch: {SessionId: $session, SessionEpoch: 4, Topics: [{Topic: $name, TopicId: $id, Partitions: [{FetchOffset: 3, PartitionMaxBytes: 9000}, {Partition: 5}]}]}
    - Fetch: {SessionId: $session, SessionEpoch: 5}
    - Fetch: {SessionId: $session, SessionEpoch: -1}
    - Fetch: {SessionId: $session, SessionEpoch: 6}

- story: list_offsets
  covers: {ListOffsets: 0+}
  steps:
    - *topic
    - *three
    - &earliest
      ListOffsets: {ReplicaId: -1, Topics: [{Name: $name, Partitions: [{Timestamp: -2}, {PartitionIndex: 1, Timestamp: -2}]}]}
    - ListOffsets: {ReplicaId: -1, IsolationLevel: 1, Topics: [{Name: $name, Partitions: [{Timestamp: -1}, {PartitionIndex: 1, Timestamp: -1}]}]}
    - &by_time
      ListOffsets: {ReplicaId: -1, Topics: [{Name: $name, Partitions: [{Timestamp: 1500}, {PartitionIndex: 1, Timestamp: 0}]}]}
    - ListOffsets: {ReplicaId: -1, Topics: [{Name: $name, Partitions: [{Timestamp: 3001}, {PartitionIndex: 1, Timestamp: -9}]}]}
    - &newest
      ListOffsets: {ReplicaId: -1, Topics: [{Name: $name, Partitions: [{Timestamp: -3}, {PartitionIndex: 1, Timestamp: -3}]}]}
    - ListOffsets: {ReplicaId: -1, Topics: [{Name: $name, Partitions: [{Timestamp: -4}, {PartitionIndex: 1, Timestamp: -5}]}]}
    - ListOffsets: {ReplicaId: -1, Topics: [{Name: $name, Partitions: [{Timestamp: -6}, {PartitionIndex: 1, CurrentLeaderEpoch: 1, Timestamp: -1}]}]}
    - ListOffsets: {ReplicaId: -1, Topics: [
        {Name: $name, Partitions: [{Timestamp: -1}, {Timestamp: -2}, {PartitionIndex: 2, Timestamp: -1}]},
        {Name: $name-absent, Partitions: [{Timestamp: -1}]}]}

- story: offset_for_leader_epoch
  covers: {OffsetForLeaderEpoch: 0+}
  steps:
    - *topic
    - *three
    - OffsetForLeaderEpoch: {Topics: [{Topic: $name, Partitions: [{}, {Partition: 1}, {Partition: 2}]}, {Topic: $name-absent, Partitions: [{}]}]}
    - OffsetForLeaderEpoch: {Topics: [{Topic: $name, Partitions: [{LeaderEpoch: 1}, {Partition: 1, CurrentLeaderEpoch: 1}]}]}
    - OffsetForLeaderEpoch: {Topics: [{Topic: $name, Partitions: [{LeaderEpoch: -1, CurrentLeaderEpoch: 0}]}]}

- story: delete_records
  covers: {DeleteRecords: 0+}
  steps:
    - CreateTopics: {Topics: [
        {Name: $name-compact, NumPartitions: 1, ReplicationFactor: 1, Configs: [{Name: cleanup.policy, Value: compact}]}]}
    - *topic
    - *three
    - DeleteRecords: {TimeoutMs: 9000, Topics: [
        {Name: $name, Partitions: [{Offset: 2}, {PartitionIndex: 1, Offset: 1}, {PartitionIndex: 2}]},
        {Name: $name-absent, Partitions: [{}]}, {Name: $name-compact, Partitions: [{}]}, {Name: __consumer_offsets, Partitions: [{}]}]}
    - *earliest
    - *by_time
    - *read
    - Fetch: {Topics: [{Topic: $name, TopicId: $id, Partitions: [{FetchOffset: 2, PartitionMaxBytes: 9000}]}]}
    - DeleteRecords: {TimeoutMs: 9000, Topics: [{Name: $name, Partitions: [{Offset: 1}, {PartitionIndex: 1, Offset: -2}]}]}
    - DeleteRecords: {TimeoutMs: 9000, Topics: [{Name: $name, Partitions: [{Offset: -1}, {PartitionIndex: 1, Offset: -1}]}]}
    - *earliest
    - *three
