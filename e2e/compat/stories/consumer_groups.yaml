# The protocol of KIP-848.
- story: members_come_and_go
  covers: {ConsumerGroupHeartbeat: 0+, ConsumerGroupDescribe: 0+}
  steps:
    - &topic
      CreateTopics: {Topics: [{Name: $name, NumPartitions: 2, ReplicationFactor: 1}]}
      keep: {id: /Topics/0/TopicId}
    - &describe
      ConsumerGroupDescribe: {GroupIds: [$name], IncludeAuthorizedOperations: true}
    - &enter
      ConsumerGroupHeartbeat: {GroupId: $name, MemberId: a, RackId: rack, RebalanceTimeoutMs: 60000, SubscribedTopicNames: [$name, $name-absent], ServerAssignor: range, TopicPartitions: []}
      keep: {a: /MemberId, epoch: /MemberEpoch}
    - ConsumerGroupHeartbeat: {GroupId: $name, MemberId: a, MemberEpoch: $epoch, TopicPartitions: [{TopicId: $id, Partitions: [0, 1]}]}
    - *describe
    - ListGroups: {}
    - DescribeGroups: {Groups: [$name]}
    - DeleteGroups: {GroupsNames: [$name]}
    - ConsumerGroupHeartbeat: {GroupId: $name, MemberId: b, RebalanceTimeoutMs: 60000, SubscribedTopicNames: [$name], ServerAssignor: range, TopicPartitions: []}
      keep: {b: /MemberId, next: /MemberEpoch}
    - *describe
    - ConsumerGroupHeartbeat: {GroupId: $name, MemberId: a, MemberEpoch: $epoch}
    - ConsumerGroupHeartbeat: {GroupId: $name, MemberId: b, MemberEpoch: $next}
    - ConsumerGroupHeartbeat: {GroupId: $name, MemberId: a, MemberEpoch: $epoch, TopicPartitions: [{TopicId: $id, Partitions: [0]}]}
    - ConsumerGroupHeartbeat: {GroupId: $name, MemberId: b, MemberEpoch: $next}
    - *describe
    - ConsumerGroupHeartbeat: {GroupId: $name, MemberId: a, MemberEpoch: 99}
    - ConsumerGroupHeartbeat: {GroupId: $name, MemberId: nobody, MemberEpoch: 1}
    - ConsumerGroupHeartbeat: {GroupId: $name, MemberId: a, MemberEpoch: -1}
    - ConsumerGroupHeartbeat: {GroupId: $name, MemberId: b, MemberEpoch: -1}
    - *describe
    - DeleteGroups: {GroupsNames: [$name]}

- story: refusals
  covers: {ConsumerGroupHeartbeat: 0+, ConsumerGroupDescribe: 0+}
  steps:
    - ConsumerGroupHeartbeat: {MemberId: a, RebalanceTimeoutMs: 60000, SubscribedTopicNames: [$name], TopicPartitions: []}
    - ConsumerGroupHeartbeat: {GroupId: $name, MemberId: a, SubscribedTopicNames: [$name], TopicPartitions: []}
    - ConsumerGroupHeartbeat: {GroupId: $name, MemberId: a, RebalanceTimeoutMs: 60000, TopicPartitions: []}
    - ConsumerGroupHeartbeat: {GroupId: $name, MemberId: a, RebalanceTimeoutMs: 60000, SubscribedTopicNames: [$name]}
    - ConsumerGroupHeartbeat: {GroupId: $name, MemberId: a, RebalanceTimeoutMs: 60000, SubscribedTopicNames: [$name], ServerAssignor: odd, TopicPartitions: []}
    - ConsumerGroupHeartbeat: {GroupId: $name, MemberId: a, MemberEpoch: 1}
    - ConsumerGroupHeartbeat: {GroupId: $name, MemberId: a, MemberEpoch: -1}
    - ConsumerGroupHeartbeat: {GroupId: $name, MemberId: a, MemberEpoch: -2}
    - ConsumerGroupHeartbeat: {GroupId: $name, MemberId: a, MemberEpoch: -3}
    - only: 1+
      ConsumerGroupHeartbeat: {GroupId: $name, MemberId: a, RebalanceTimeoutMs: 60000, SubscribedTopicRegex: "(", TopicPartitions: []}
    # Only in version 0 does the broker choose the member's id.
    - ConsumerGroupHeartbeat: {GroupId: $name-unnamed, RebalanceTimeoutMs: 60000, SubscribedTopicNames: [$name], TopicPartitions: []}
    - JoinGroup: {GroupId: $name-classic, GroupInstanceId: one, SessionTimeoutMs: 60000, RebalanceTimeoutMs: 60000, ProtocolType: test, Protocols: [{Name: a}]}
    - ConsumerGroupHeartbeat: {GroupId: $name-classic, MemberId: a, RebalanceTimeoutMs: 60000, SubscribedTopicNames: [$name], TopicPartitions: []}
    - ConsumerGroupDescribe: {GroupIds: ["", $name-classic]}

- story: a_static_member_restarts
  covers: {ConsumerGroupHeartbeat: 0+}
  steps:
    - *topic
    - ConsumerGroupHeartbeat: {GroupId: $name, MemberId: a, InstanceId: one, RebalanceTimeoutMs: 60000, SubscribedTopicNames: [$name], TopicPartitions: []}
      keep: {a: /MemberId, epoch: /MemberEpoch}
    - &successor
      ConsumerGroupHeartbeat: {GroupId: $name, MemberId: b, InstanceId: one, RebalanceTimeoutMs: 60000, SubscribedTopicNames: [$name], TopicPartitions: []}
    - ConsumerGroupHeartbeat: {GroupId: $name, MemberId: a, InstanceId: one, MemberEpoch: -2}
    - *describe
    - *successor
    - ConsumerGroupHeartbeat: {GroupId: $name, MemberId: a, InstanceId: one, MemberEpoch: $epoch}
    - LeaveGroup: {GroupId: $name, Members: [{GroupInstanceId: one}]}
    - *describe

- story: offsets
  covers: {OffsetCommit: 8+, OffsetFetch: 8+, OffsetDelete: 0+}
  steps:
    - *topic
    - *enter
    - OffsetCommit: {GroupId: $name, MemberId: a, GenerationIdOrMemberEpoch: $epoch, Topics: &one [{Name: $name, TopicId: $id, Partitions: [{CommittedOffset: 8}]}]}
    - OffsetCommit: {GroupId: $name, MemberId: a, GenerationIdOrMemberEpoch: 99, Topics: *one}
    - OffsetCommit: {GroupId: $name, MemberId: a, GenerationIdOrMemberEpoch: 0, Topics: *one}
    - OffsetCommit: {GroupId: $name, MemberId: nobody, GenerationIdOrMemberEpoch: $epoch, Topics: *one}
    - OffsetCommit: {GroupId: $name, Topics: *one}
    - OffsetFetch: {Groups: [{GroupId: $name, MemberId: a, MemberEpoch: $epoch, Topics: null}]}
    - OffsetFetch: {Groups: [{GroupId: $name, MemberId: a, MemberEpoch: 99, Topics: null}]}
    - OffsetFetch: {Groups: [{GroupId: $name, MemberId: nobody, MemberEpoch: 1, Topics: null}]}
    - OffsetDelete: {GroupId: $name, Topics: [{Name: $name, Partitions: [{}]}, {Name: __consumer_offsets, Partitions: [{}]}]}
