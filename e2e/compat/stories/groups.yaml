# The classic protocol.
- story: find_coordinator
  covers: {FindCoordinator: 0+}
  steps:
    - FindCoordinator: {Key: $name, CoordinatorKeys: [$name, ""]}
    - FindCoordinator: {KeyType: 1, Key: $name, CoordinatorKeys: [$name]}
    - FindCoordinator: {}

- story: a_member_comes_and_goes
  covers: {JoinGroup: 0+, SyncGroup: 0+, Heartbeat: 0+, LeaveGroup: 0+, DescribeGroups: 0+, ListGroups: 0+, DeleteGroups: 0+}
  steps:
    - &describe
      DescribeGroups: {Groups: [$name], IncludeAuthorizedOperations: true}
    - &enter
      JoinGroup: {GroupId: $name, SessionTimeoutMs: 60000, RebalanceTimeoutMs: 60000, ProtocolType: test, Protocols: [{Name: a, Metadata: first}, {Name: b}]}
      keep: {first: /MemberId}
    - &rejoin
      JoinGroup: {GroupId: $name, MemberId: $first, SessionTimeoutMs: 60000, RebalanceTimeoutMs: 60000, ProtocolType: test, Protocols: [{Name: a, Metadata: first}, {Name: b}]}
    - *describe
    - &heartbeat
      Heartbeat: {GroupId: $name, MemberId: $first, GenerationId: 1}
    - SyncGroup: {GroupId: $name, MemberId: $first, GenerationId: 2, ProtocolType: test, ProtocolName: a}
    - SyncGroup: {GroupId: $name, MemberId: nobody, GenerationId: 1, ProtocolType: test, ProtocolName: a}
    - only: 5+
      SyncGroup: {GroupId: $name, MemberId: $first, GenerationId: 1, ProtocolType: test, ProtocolName: b}
    - &sync
      SyncGroup: {GroupId: $name, MemberId: $first, GenerationId: 1, ProtocolType: test, ProtocolName: a, Assignments: [{MemberId: $first, Assignment: all}]}
    - *sync
    - *heartbeat
    - Heartbeat: {GroupId: $name, MemberId: $first, GenerationId: 2}
    - Heartbeat: {GroupId: $name, MemberId: nobody, GenerationId: 1}
    - *describe
    - &list
      ListGroups: {}
    - ListGroups: {StatesFilter: [stable], TypesFilter: [CLASSIC]}
    - ListGroups: {StatesFilter: [Empty, odd]}
    - ListGroups: {TypesFilter: [consumer, odd]}
    - &delete
      DeleteGroups: {GroupsNames: [$name]}
    - LeaveGroup: {GroupId: $name, MemberId: nobody, Members: [{MemberId: nobody}, {GroupInstanceId: nobody}]}
    - LeaveGroup: {GroupId: $name, MemberId: $first, Members: [{MemberId: $first, Reason: done}]}
    - *heartbeat
    - *describe
    - *list
    - *delete
    - *delete
    - *list

- story: refusals
  covers: {JoinGroup: 0+, SyncGroup: 0+, Heartbeat: 0+, LeaveGroup: 0+, DescribeGroups: 0+, DeleteGroups: 0+}
  steps:
    - JoinGroup: {GroupId: "", SessionTimeoutMs: 60000, ProtocolType: test, Protocols: [{Name: a}]}
    - JoinGroup: {GroupId: $name, SessionTimeoutMs: 1, ProtocolType: test, Protocols: [{Name: a}]}
    - JoinGroup: {GroupId: $name, SessionTimeoutMs: 2000000000, ProtocolType: test, Protocols: [{Name: a}]}
    - JoinGroup: {GroupId: $name, MemberId: nobody, SessionTimeoutMs: 60000, ProtocolType: test, Protocols: [{Name: a}]}
    - SyncGroup: {GroupId: $name, MemberId: nobody}
    - Heartbeat: {GroupId: $name, MemberId: nobody}
    - LeaveGroup: {GroupId: $name, MemberId: nobody, Members: [{MemberId: nobody}]}
    - SyncGroup: {}
    - Heartbeat: {}
    - LeaveGroup: {Members: [{MemberId: nobody}]}
    - DescribeGroups: {Groups: ["", $name, $name]}
    - DeleteGroups: {GroupsNames: ["", $name, $name]}
    - JoinGroup: {GroupId: $name, SessionTimeoutMs: 60000, ProtocolType: test}
    - JoinGroup: {GroupId: $name, SessionTimeoutMs: 60000, Protocols: [{Name: a}]}
    - *enter
    - *rejoin
    - JoinGroup: {GroupId: $name, SessionTimeoutMs: 60000, ProtocolType: other, Protocols: [{Name: a}]}
    - JoinGroup: {GroupId: $name, SessionTimeoutMs: 60000, ProtocolType: test, Protocols: [{Name: c}]}
    - JoinGroup: {GroupId: $name, MemberId: nobody, SessionTimeoutMs: 60000, ProtocolType: test, Protocols: [{Name: a}]}

- story: a_rebalance
  covers: {JoinGroup: 4+, SyncGroup: 0+}
  steps:
    - *enter
    - *rejoin
    - *sync
    - JoinGroup: {GroupId: $name, SessionTimeoutMs: 60000, RebalanceTimeoutMs: 60000, ProtocolType: test, Protocols: [{Name: b, Metadata: second}]}
      keep: {second: /MemberId}
    - JoinGroup: {GroupId: $name, MemberId: $second, SessionTimeoutMs: 60000, RebalanceTimeoutMs: 60000, ProtocolType: test, Protocols: [{Name: b, Metadata: second}]}
      later: true
    - Heartbeat: {GroupId: $name, MemberId: $first, GenerationId: 1}
      until: {/ErrorCode: 27}
    - *describe
    - *sync
    - *rejoin
    - {}
    - SyncGroup: {GroupId: $name, MemberId: $second, GenerationId: 2, ProtocolType: test, ProtocolName: b}
      later: true
    - OffsetCommit: {GroupId: $name, MemberId: $first, GenerationIdOrMemberEpoch: 2, Topics: [{Name: __consumer_offsets, Partitions: [{}]}]}
      version: 9
    - SyncGroup: {GroupId: $name, MemberId: $first, GenerationId: 2, ProtocolType: test, ProtocolName: b, Assignments: [{MemberId: $second, Assignment: all}]}
    - {}
    - *describe

- story: a_static_member_restarts
  covers: {JoinGroup: 5+, SyncGroup: 3+, Heartbeat: 3+, LeaveGroup: 3+}
  steps:
    - JoinGroup: &static {GroupId: $name, GroupInstanceId: one, SessionTimeoutMs: 60000, RebalanceTimeoutMs: 60000, ProtocolType: test, Protocols: [{Name: a}]}
      keep: {first: /MemberId}
    - *sync
    - JoinGroup: *static
      keep: {second: /MemberId}
    - Heartbeat: {GroupId: $name, MemberId: $first, GroupInstanceId: one, GenerationId: 1}
    - SyncGroup: {GroupId: $name, MemberId: $first, GroupInstanceId: one, GenerationId: 1, ProtocolType: test, ProtocolName: a}
    - JoinGroup: {GroupId: $name, MemberId: $first, GroupInstanceId: one, SessionTimeoutMs: 60000, ProtocolType: test, Protocols: [{Name: a}]}
    - SyncGroup: {GroupId: $name, MemberId: $second, GroupInstanceId: one, GenerationId: 1, ProtocolType: test, ProtocolName: a}
    - *describe
    - LeaveGroup: {GroupId: $name, Members: [{MemberId: $first, GroupInstanceId: one}]}
    - LeaveGroup: {GroupId: $name, Members: [{GroupInstanceId: one}]}
    - *describe

- story: offsets
  covers: {OffsetCommit: 0+, OffsetFetch: 0+}
  steps:
    - &topic
      CreateTopics: {Topics: [{Name: $name, NumPartitions: 3, ReplicationFactor: 1}]}
      keep: {id: /Topics/0/TopicId}
    - &some
      OffsetFetch: {GroupId: $name, Topics: [
        {Name: $name, PartitionIndexes: [0, 1, 2, 9]}, {Name: $name-absent, PartitionIndexes: [0]}],
        Groups: [{GroupId: $name, Topics: [
          {Name: $name, TopicId: $id, PartitionIndexes: [0, 1, 2, 9]}, {Name: $name-absent, TopicId: $unknown_id, PartitionIndexes: [0]}]}]}
    - OffsetCommit: {GroupId: $name, MemberId: nobody, GenerationIdOrMemberEpoch: 3, Topics: &one [{Name: $name, TopicId: $id, Partitions: [{CommittedOffset: 8}]}]}
    - OffsetCommit: {GroupId: $name, Topics: [
        {Name: $name, TopicId: $id, Partitions: [
          {CommittedOffset: 5, CommittedLeaderEpoch: 2, CommittedMetadata: note}, {PartitionIndex: 1, CommittedOffset: -7, CommittedMetadata: null},
          {PartitionIndex: 2, CommittedMetadata: $huge}, {PartitionIndex: 9}]},
        {Name: $name-absent, TopicId: $unknown_id, Partitions: [{}]}]}
    - *some
    - &all
      only: 2+
      OffsetFetch: {GroupId: $name, Topics: null, RequireStable: true, Groups: [{GroupId: $name, Topics: null}, {GroupId: $name-absent, Topics: null}]}
    - *list
    - *describe
    - *enter
    - *rejoin
    - *sync
    - OffsetCommit: {GroupId: $name, Topics: *one}
    - OffsetCommit: {GroupId: $name, MemberId: nobody, GenerationIdOrMemberEpoch: 1, Topics: *one}
    - OffsetCommit: {GroupId: $name, MemberId: $first, GenerationIdOrMemberEpoch: 2, Topics: *one}
    - OffsetCommit: {GroupId: $name, MemberId: $first, GenerationIdOrMemberEpoch: 1, Topics: *one}
    - *all
    - DeleteTopics: {TimeoutMs: 9000, Topics: [{Name: $name}]}
    - only: 2-7
      OffsetFetch: {GroupId: $name, Topics: null}
      until: {/Topics: []}

- story: delete_offsets
  covers: {OffsetDelete: 0+}
  steps:
    - *topic
    - &forget
      OffsetDelete: {GroupId: $name, Topics: [
        {Name: $name, Partitions: [{}, {PartitionIndex: 1}, {PartitionIndex: 9}]}, {Name: $name-absent, Partitions: [{}]}]}
    - OffsetDelete: {}
    - OffsetCommit: {GroupId: $name, Topics: *one}
    - *forget
    - *all
    - *enter
    - *rejoin
    - *forget
