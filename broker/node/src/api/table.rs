//! Every request that is served. ApiVersions, dispatch and the metrics all read this table.

use kafka_protocol::protocol::{Message, VersionRange};
use klamm_protocol::messages::*;

use self::Access::*;
use self::Operation::*;
use super::admin_call::{AdminHandler, administered};
use super::dispatch::{Handler, decoded};

/// What a principal must be allowed in order to make a request, in the terms of Kafka's ACLs.
#[derive(Clone, Copy, Debug)]
pub enum Access {
    Anyone,
    Topic(Operation),
    Group(Operation),
    Transaction(Operation),
    Cluster(Operation),
    /// On each topic that the request names, and on the cluster if it names a broker.
    Resource(Operation),
}

impl std::fmt::Display for Access {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (resource, operation) = match self {
            Anyone => return formatter.write_str("nothing"),
            Topic(operation) => ("topic", operation),
            Group(operation) => ("group", operation),
            Transaction(operation) => ("transactional id", operation),
            Cluster(operation) => ("cluster", operation),
            Resource(operation) => ("named resource", operation),
        };
        write!(formatter, "{operation:?} on the {resource}")
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Operation {
    Read,
    Write,
    Describe,
    IdempotentWrite,
    Create,
    Delete,
    Alter,
    DescribeConfigs,
    AlterConfigs,
}

pub struct Api {
    pub key: ApiKey,
    pub versions: VersionRange,
    pub access: Access,
    pub(super) handler: Handler,
    pub(super) at_controller: Option<AdminHandler>,
}

impl Api {
    pub(super) fn serves(&self, version: i16) -> bool {
        (self.versions.min..=self.versions.max).contains(&version)
    }
}

/// A row names a file with `async fn handle(&Call, Request) -> Response`, or after `raw`, a
/// function that reads or writes the bytes itself. With `anywhere` it takes an `&AdminCall`, and
/// controllers serve it too.
macro_rules! table {
    ($($key:ident, $request:ty, $access:expr => $file:ident $($how:ident)*;)*) => {
        pub static TABLE: &[Api] = &[$(Api {
            key: ApiKey::$key,
            versions: <$request>::VERSIONS,
            access: $access,
            handler: table!(@handler $request, $file $($how)*),
            at_controller: table!(@at_controller $request, $file $($how)*),
        }),*];
    };
    (@handler $request:ty, $file:ident raw $raw:ident) => { super::$file::$raw };
    (@handler $request:ty, $file:ident anywhere) => {
        |call, body, _| decoded(call, body, |call, request: $request| async move {
            super::$file::handle(&call.admin(), request).await
        })
    };
    (@handler $request:ty, $file:ident) => {
        |call, body, _| decoded(call, body, |call, request: $request| async move {
            super::$file::handle(&call, request).await
        })
    };
    (@at_controller $request:ty, $file:ident anywhere) => {
        Some(|call, heading, body| {
            administered(call, heading, body, |call, request: $request| async move {
                super::$file::handle(&call, request).await
            })
        })
    };
    (@at_controller $request:ty, $($other:ident)*) => { None };
}

table! {
    Produce, ProduceRequest, Topic(Write) => produce raw start;
    Fetch, FetchRequest, Topic(Read) => fetch raw start;
    ListOffsets, ListOffsetsRequest, Topic(Describe) => list_offsets;
    ApiVersions, ApiVersionsRequest, Anyone => api_versions anywhere;
    InitProducerId, InitProducerIdRequest, Cluster(IdempotentWrite) => init_producer_id;
    OffsetForLeaderEpoch, OffsetForLeaderEpochRequest, Topic(Describe) => offset_for_leader_epoch;
    Metadata, MetadataRequest, Topic(Describe) => metadata;
    DescribeCluster, DescribeClusterRequest, Anyone => describe_cluster anywhere;
    DescribeTopicPartitions, DescribeTopicPartitionsRequest, Topic(Describe)
        => describe_topic_partitions;
    ListPartitionReassignments, ListPartitionReassignmentsRequest, Cluster(Describe)
        => list_partition_reassignments;
    AlterPartitionReassignments, AlterPartitionReassignmentsRequest, Cluster(Alter)
        => alter_partition_reassignments;
    ElectLeaders, ElectLeadersRequest, Cluster(Alter) => elect_leaders;
    DescribeQuorum, DescribeQuorumRequest, Cluster(Describe) => describe_quorum anywhere;
    AddRaftVoter, AddRaftVoterRequest, Cluster(Alter) => add_raft_voter anywhere;
    RemoveRaftVoter, RemoveRaftVoterRequest, Cluster(Alter) => remove_raft_voter anywhere;
    UnregisterBroker, UnregisterBrokerRequest, Cluster(Alter) => unregister_broker anywhere;
    UpdateFeatures, UpdateFeaturesRequest, Cluster(Alter) => update_features anywhere;
    ListConfigResources, ListConfigResourcesRequest, Cluster(DescribeConfigs)
        => list_config_resources;
    CreateTopics, CreateTopicsRequest, Topic(Create) => create_topics;
    DeleteTopics, DeleteTopicsRequest, Topic(Delete) => delete_topics;
    DeleteRecords, DeleteRecordsRequest, Topic(Delete) => delete_records;
    DescribeLogDirs, DescribeLogDirsRequest, Cluster(Describe) => describe_log_dirs;
    AlterReplicaLogDirs, AlterReplicaLogDirsRequest, Cluster(Alter) => alter_replica_log_dirs;
    CreatePartitions, CreatePartitionsRequest, Topic(Alter) => create_partitions;
    DescribeConfigs, DescribeConfigsRequest, Resource(DescribeConfigs) => describe_configs anywhere;
    AlterConfigs, AlterConfigsRequest, Resource(AlterConfigs) => alter_configs anywhere;
    IncrementalAlterConfigs, IncrementalAlterConfigsRequest, Resource(AlterConfigs)
        => incremental_alter_configs anywhere;
    AddPartitionsToTxn, AddPartitionsToTxnRequest, Transaction(Write) => add_partitions_to_txn;
    AddOffsetsToTxn, AddOffsetsToTxnRequest, Transaction(Write) => add_offsets_to_txn;
    EndTxn, EndTxnRequest, Transaction(Write) => end_txn;
    WriteTxnMarkers, WriteTxnMarkersRequest, Cluster(Alter) => write_txn_markers;
    DescribeProducers, DescribeProducersRequest, Topic(Read) => describe_producers;
    DescribeTransactions, DescribeTransactionsRequest, Transaction(Describe)
        => describe_transactions;
    ListTransactions, ListTransactionsRequest, Transaction(Describe) => list_transactions;
    FindCoordinator, FindCoordinatorRequest, Group(Describe) => find_coordinator;
    JoinGroup, JoinGroupRequest, Group(Read) => join_group;
    SyncGroup, SyncGroupRequest, Group(Read) => sync_group;
    Heartbeat, HeartbeatRequest, Group(Read) => heartbeat;
    LeaveGroup, LeaveGroupRequest, Group(Read) => leave_group;
    OffsetCommit, OffsetCommitRequest, Group(Read) => offset_commit;
    OffsetFetch, OffsetFetchRequest, Group(Describe) => offset_fetch;
    DescribeGroups, DescribeGroupsRequest, Group(Describe) => describe_groups;
    ListGroups, ListGroupsRequest, Group(Describe) => list_groups;
    DeleteGroups, DeleteGroupsRequest, Group(Delete) => delete_groups;
    OffsetDelete, OffsetDeleteRequest, Group(Delete) => offset_delete;
    TxnOffsetCommit, TxnOffsetCommitRequest, Group(Read) => txn_offset_commit;
    ConsumerGroupHeartbeat, ConsumerGroupHeartbeatRequest, Group(Read) => consumer_group_heartbeat;
    ConsumerGroupDescribe, ConsumerGroupDescribeRequest, Group(Describe)
        => consumer_group_describe;
}
