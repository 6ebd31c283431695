- story: api_versions
  covers: {ApiVersions: 0+}
  steps:
    - ApiVersions: {ClientSoftwareName: test, ClientSoftwareVersion: "1.0"}
    - only: 3+
      ApiVersions: {ClientSoftwareName: "no good", ClientSoftwareVersion: "1.0"}
    - only: 5+
      ApiVersions: {ClientSoftwareName: test, ClientSoftwareVersion: "1.0", ClusterId: another, NodeId: 0}
    - only: 5+
      ApiVersions: {ClientSoftwareName: test, ClientSoftwareVersion: "1.0", NodeId: 0}
    - {version: 99, ApiVersions: {}}
    - {version: 99, Metadata: {}}

- story: describe
  covers: {DescribeCluster: 0+}
  steps:
    - DescribeCluster: {}
    - DescribeCluster: {IncludeClusterAuthorizedOperations: true, IncludeFencedBrokers: true}
    - DescribeCluster: {EndpointType: 2}
    - DescribeCluster: {EndpointType: 9}

- story: log_dirs
  covers: {DescribeLogDirs: 0+}
  steps:
    - &topic
      CreateTopics: {Topics: [{Name: $name, NumPartitions: 2, ReplicationFactor: 1}]}
      keep: {id: /Topics/0/TopicId}
    - Produce: {Acks: -1, TimeoutMs: 9000, TopicData: [{Name: $name, TopicId: $id, PartitionData: [{Records: [{}]}]}]}
    - DescribeLogDirs: {Topics: [{Topic: $name, Partitions: [0, 5]}, {Topic: $name-absent, Partitions: [0]}]}
    - DescribeLogDirs: {Topics: []}
    - DescribeLogDirs: {Topics: null}
      ignore: [PartitionSize]

- story: move_between_log_dirs
  covers: {AlterReplicaLogDirs: 0+}
  steps:
    - *topic
    - DescribeLogDirs: {Topics: []}
      keep: {folder: /Results/0/LogDir}
    - AlterReplicaLogDirs: {Dirs: [
        {Path: $folder, Topics: [{Name: $name, Partitions: [0]}]},
        {Path: /no/such/folder, Topics: [{Name: $name, Partitions: [1]}]}]}
    - AlterReplicaLogDirs: {Dirs: [{Path: $folder, Topics: [{Name: $name, Partitions: [5]}, {Name: $name-absent, Partitions: [0]}]}]}

- story: elections
  covers: {ElectLeaders: 0+}
  steps:
    - *topic
    - ElectLeaders: {TopicPartitions: [{Topic: $name, Partitions: [0, 5]}, {Topic: $name-absent, Partitions: [0]}]}
    - ElectLeaders: {ElectionType: 1, TopicPartitions: [{Topic: $name, Partitions: [0]}]}
    - ElectLeaders: {TopicPartitions: []}
    - ElectLeaders: {TopicPartitions: null}

- story: reassignment
  covers: {AlterPartitionReassignments: 0+}
  steps:
    - *topic
    - AlterPartitionReassignments: {Topics: [
        {Name: $name, Partitions: [{Replicas: [0]}, {PartitionIndex: 1}, {PartitionIndex: 5, Replicas: [0]}]},
        {Name: $name-absent, Partitions: [{Replicas: [0]}]}]}
    - AlterPartitionReassignments: {Topics: [{Name: $name, Partitions: [{Replicas: [7]}, {PartitionIndex: 1, Replicas: [0, 0]}]}]}
    - AlterPartitionReassignments: {AllowReplicationFactorChange: false, Topics: [{Name: $name, Partitions: [{Replicas: []}, {PartitionIndex: 1, Replicas: [0]}]}]}
    - Metadata: {Topics: [{Name: $name}]}

- story: list_reassignments
  covers: {ListPartitionReassignments: 0+}
  steps:
    - *topic
    - ListPartitionReassignments: {}
    - ListPartitionReassignments: {Topics: [{Name: $name, PartitionIndexes: [0, 5]}, {Name: $name-absent, PartitionIndexes: [0]}]}

- story: quorum
  covers: {DescribeQuorum: 0+}
  steps:
    - DescribeQuorum: {Topics: [{TopicName: __cluster_metadata, Partitions: [{}]}]}
      ignore: [HighWatermark, LeaderEpoch]
    - DescribeQuorum: {Topics: [{TopicName: __cluster_metadata, Partitions: [{PartitionIndex: 1}]}]}
    - DescribeQuorum: {Topics: [{TopicName: $name, Partitions: [{}]}]}

# The quorum has one voter, and nothing listens on port 1.
- story: add_voter
  covers: {AddRaftVoter: 0+}
  steps:
    - DescribeQuorum: {Topics: [{TopicName: __cluster_metadata, Partitions: [{}]}]}
      ignore: [HighWatermark, LeaderEpoch]
      keep: {directory: /Topics/0/Partitions/0/CurrentVoters/0/ReplicaDirectoryId}
    - AddRaftVoter: {ClusterId: null, TimeoutMs: 9000, VoterId: 0, VoterDirectoryId: $directory, Listeners: &nowhere [{Name: CONTROLLER, Host: 127.0.0.1, Port: 1}]}
    - AddRaftVoter: {ClusterId: null, TimeoutMs: 9000, VoterId: 0, VoterDirectoryId: $unknown_id, Listeners: *nowhere}
    - AddRaftVoter: {ClusterId: other, TimeoutMs: 9000, VoterId: 7, VoterDirectoryId: $unknown_id, Listeners: *nowhere}
    - AddRaftVoter: {ClusterId: null, TimeoutMs: 9000, VoterId: -1, VoterDirectoryId: $unknown_id, Listeners: *nowhere}
    - AddRaftVoter: {ClusterId: null, TimeoutMs: 9000, VoterId: 7, Listeners: *nowhere}
    - AddRaftVoter: {ClusterId: null, TimeoutMs: 9000, VoterId: 7, VoterDirectoryId: $unknown_id, Listeners: [{Name: OTHER, Host: 127.0.0.1, Port: 1}]}
    - AddRaftVoter: {ClusterId: null, TimeoutMs: 9000, VoterId: 7, VoterDirectoryId: $unknown_id, Listeners: *nowhere}

- story: remove_voter
  covers: {RemoveRaftVoter: 0+}
  steps:
    - DescribeQuorum: {Topics: [{TopicName: __cluster_metadata, Partitions: [{}]}]}
      ignore: [HighWatermark, LeaderEpoch]
      keep: {directory: /Topics/0/Partitions/0/CurrentVoters/0/ReplicaDirectoryId}
    - RemoveRaftVoter: {ClusterId: null, VoterId: 0, VoterDirectoryId: $directory}
    - RemoveRaftVoter: {ClusterId: null, VoterId: 0, VoterDirectoryId: $unknown_id}
    - RemoveRaftVoter: {ClusterId: null, VoterId: 7, VoterDirectoryId: $unknown_id}
    - RemoveRaftVoter: {ClusterId: other, VoterId: 7, VoterDirectoryId: $unknown_id}
    - RemoveRaftVoter: {ClusterId: null, VoterId: -1, VoterDirectoryId: $unknown_id}
    - RemoveRaftVoter: {ClusterId: null, VoterId: 0}

- story: features
  covers: {UpdateFeatures: 0+}
  steps:
    - UpdateFeatures: {FeatureUpdates: [{Feature: transaction.version, MaxVersionLevel: 2}]}
    - UpdateFeatures: {FeatureUpdates: [{Feature: transaction.version, MaxVersionLevel: 9}]}
    - UpdateFeatures: {FeatureUpdates: [{Feature: transaction.version, MaxVersionLevel: 1}]}
    - UpdateFeatures: {FeatureUpdates: [{Feature: no.such.feature, MaxVersionLevel: 1}]}
    - UpdateFeatures: {}

- story: unregister
  covers: {UnregisterBroker: 0+}
  steps:
    - UnregisterBroker: {BrokerId: 7}
