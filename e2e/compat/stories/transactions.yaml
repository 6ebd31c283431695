- story: init
  covers: {InitProducerId: 0+}
  steps:
    - InitProducerId: {TransactionalId: "", TransactionTimeoutMs: 60000}
    - InitProducerId: {TransactionalId: $name, TransactionTimeoutMs: 0}
    - InitProducerId: {TransactionalId: $name, TransactionTimeoutMs: 2000000000}
    - &init
      InitProducerId: {TransactionalId: $name, TransactionTimeoutMs: 60000}
      keep: {producer: /ProducerId}
    - &bump
      InitProducerId: {TransactionalId: $name, TransactionTimeoutMs: 60000, ProducerId: $producer, ProducerEpoch: 0}
    - *bump
    - *init
    - *bump
    - InitProducerId: {TransactionalId: $name, TransactionTimeoutMs: 60000, ProducerId: 999999, ProducerEpoch: 2}
    - &describe
      DescribeTransactions: {TransactionalIds: [$name]}

- story: the_first_protocol
  covers: {AddPartitionsToTxn: 0-3, AddOffsetsToTxn: 0+, TxnOffsetCommit: 0-4, EndTxn: 0-4, Produce: 8-11, Fetch: 4-8}
  steps:
    # Kafka reads one segment at a time, and would start one between a record of 1970 and its marker.
    - &topic
      CreateTopics: {Topics: [{Name: $name, NumPartitions: 2, ReplicationFactor: 1, Configs: [{Name: segment.ms, Value: "9000000000000"}]}]}
      keep: {id: /Topics/0/TopicId}
    - &commit_unknown
      EndTxn: {TransactionalId: $name, ProducerId: 999999, Committed: true}
    - *init
    - &commit
      EndTxn: {TransactionalId: $name, ProducerId: $producer, Committed: true}
    - &write
      Produce: {TransactionalId: $name, Acks: -1, TimeoutMs: 9000, TopicData: [{Name: $name, TopicId: $id, PartitionData: [{Records: [{producer: [$producer, 0, 0], transactional: true}]}]}]}
    - &offsets
      TxnOffsetCommit: {TransactionalId: $name, GroupId: $name, ProducerId: $producer, Topics: [
        {Name: $name, TopicId: $id, Partitions: [{CommittedOffset: 5, CommittedLeaderEpoch: 2, CommittedMetadata: note}, {PartitionIndex: 1, CommittedMetadata: $huge}, {PartitionIndex: 9}]},
        {Name: $name-absent, TopicId: $unknown_id, Partitions: [{}]}]}
    - AddPartitionsToTxn: {V3AndBelowTransactionalId: $name, V3AndBelowProducerId: $producer, V3AndBelowTopics: [{Name: $name, Partitions: [0, 9]}]}
    - AddPartitionsToTxn: {V3AndBelowTransactionalId: $name, V3AndBelowProducerId: 999999, V3AndBelowTopics: [{Name: $name, Partitions: [0]}]}
    - AddPartitionsToTxn: {V3AndBelowTopics: [{Name: $name, Partitions: [0]}]}
    - &add
      AddPartitionsToTxn: {V3AndBelowTransactionalId: $name, V3AndBelowProducerId: $producer, V3AndBelowTopics: [{Name: $name, Partitions: [0]}]}
    - *write
    - AddOffsetsToTxn: {TransactionalId: $name, ProducerId: 999999, GroupId: $name}
    - &add_offsets
      AddOffsetsToTxn: {TransactionalId: $name, ProducerId: $producer, GroupId: $name}
    - *offsets
    - &stable
      OffsetFetch: {RequireStable: true, Groups: [{GroupId: $name, Topics: [{Name: $name, TopicId: $id, PartitionIndexes: [0, 1]}]}]}
    - &read
      Fetch: {IsolationLevel: 1, Topics: [{Topic: $name, TopicId: $id, Partitions: [{PartitionMaxBytes: 9000}]}]}
    - *describe
    - *commit_unknown
    - *commit
    - &committed
      DescribeTransactions: {TransactionalIds: [$name]}
      until: {/TransactionStates/0/TransactionState: CompleteCommit}
    - *commit
    - &abort
      EndTxn: {TransactionalId: $name, ProducerId: $producer}
    - *stable
    - *add
    - &write_more
      Produce: {TransactionalId: $name, Acks: -1, TimeoutMs: 9000, TopicData: [{Name: $name, TopicId: $id, PartitionData: [{Records: [{producer: [$producer, 0, 1], transactional: true}]}]}]}
    - *abort
    - &aborted
      DescribeTransactions: {TransactionalIds: [$name]}
      until: {/TransactionStates/0/TransactionState: CompleteAbort}
    - *read
    # A successor aborts the open transaction, and fences its producer.
    - *add
    - *init
    - *add
    - *add_offsets
    - *offsets
    - *write_more
    - *commit

- story: the_second_protocol
  covers: {Produce: 12+, TxnOffsetCommit: 5+, EndTxn: 5+}
  steps:
    - *topic
    - *init
    - *commit
    - *write
    - *offsets
    - *stable
    - ListOffsets: {ReplicaId: -1, IsolationLevel: 1, Topics: [{Name: $name, Partitions: [{Timestamp: -1}]}]}
    - Produce: {Acks: -1, TimeoutMs: 9000, TopicData: [{Name: $name, TopicId: $id, PartitionData: [{Records: [{producer: [$producer, 0, 1]}]}]}]}
    - Produce: {Acks: -1, TimeoutMs: 9000, TopicData: [{Name: $name, TopicId: $id, PartitionData: [{Records: [{producer: [$producer, 0, 1], transactional: true}]}]}]}
    - *describe
    - *commit
    - *committed
    - *commit
    - *abort
    - *stable
    - *write_more
    - *offsets
    # An abort with nothing to abort still raises the epoch.
    - EndTxn: {TransactionalId: $name, ProducerId: $producer, ProducerEpoch: 1}
    - *aborted
    - Produce: {TransactionalId: $name, Acks: -1, TimeoutMs: 9000, TopicData: [{Name: $name, TopicId: $id, PartitionData: [
        {Records: [{producer: [$producer, 2, 0], transactional: true}]}, {Index: 1, Records: [{producer: [$producer, 2, 4], transactional: true}]}]}]}
    - *init
    - *describe
    - *read

- story: offsets_of_a_member
  covers: {TxnOffsetCommit: 3+}
  steps:
    - *topic
    - *init
    - *add_offsets
    - &stranger
      TxnOffsetCommit: {TransactionalId: $name, GroupId: $name, ProducerId: $producer, MemberId: nobody, GenerationIdOrMemberEpoch: 1, Topics: &one [{Name: $name, TopicId: $id, Partitions: [{CommittedOffset: 8}]}]}
    - JoinGroup: {GroupId: $name, GroupInstanceId: one, SessionTimeoutMs: 60000, RebalanceTimeoutMs: 60000, ProtocolType: test, Protocols: [{Name: a}]}
      keep: {member: /MemberId}
    - *stranger
    - TxnOffsetCommit: {TransactionalId: $name, GroupId: $name, ProducerId: $producer, MemberId: nobody, GroupInstanceId: one, GenerationIdOrMemberEpoch: 1, Topics: *one}
    - TxnOffsetCommit: {TransactionalId: $name, GroupId: $name, ProducerId: $producer, MemberId: $member, GenerationIdOrMemberEpoch: 2, Topics: *one}
    - TxnOffsetCommit: {TransactionalId: $name, GroupId: $name, ProducerId: $producer, MemberId: $member, GenerationIdOrMemberEpoch: 1, Topics: *one}
    - *abort
    - *aborted
    - *stable

- story: a_broker_asks
  covers: {AddPartitionsToTxn: 4+}
  steps:
    - *topic
    - *init
    - &verify
      AddPartitionsToTxn: {Transactions: [{TransactionalId: $name, ProducerId: $producer, VerifyOnly: true, Topics: [{Name: $name, Partitions: [0, 1]}]}]}
    - AddPartitionsToTxn: {Transactions: [
        {TransactionalId: $name, ProducerId: $producer, Topics: [{Name: $name, Partitions: [0]}]},
        {TransactionalId: $name-absent, Topics: [{Name: $name, Partitions: [0]}]}]}
    - *verify
    - *abort

- story: an_administrator_looks_and_aborts
  covers: {ListTransactions: 0+, DescribeTransactions: 0+, DescribeProducers: 0+, WriteTxnMarkers: 0+}
  steps:
    - *topic
    - *init
    - *write
    - &producers
      DescribeProducers: {Topics: [{Name: $name, PartitionIndexes: [0, 1, 9]}, {Name: $name-absent, PartitionIndexes: [0]}, {Name: "no good", PartitionIndexes: [0]}]}
    - DescribeTransactions: {TransactionalIds: [$name, $name-absent, ""]}
    - ListTransactions: {}
    - ListTransactions: {StateFilters: [Ongoing, odd], ProducerIdFilters: [$producer], TransactionalIdPattern: "story.*"}
    - ListTransactions: {StateFilters: [Empty]}
    - ListTransactions: {ProducerIdFilters: [999999]}
    - ListTransactions: {DurationFilter: 9000000}
    - ListTransactions: {TransactionalIdPattern: story}
    - ListTransactions: {TransactionalIdPattern: "("}
    - WriteTxnMarkers: {Markers: [{ProducerId: $producer, Topics: [{Name: $name, PartitionIndexes: [0, 9]}]}]}
    - *producers
    - *read
    - *abort
