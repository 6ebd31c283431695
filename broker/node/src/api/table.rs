//! Every request that is served. ApiVersions, dispatch and the metrics all read this table.

use kafka_protocol::protocol::{Message, VersionRange};
use klamm_protocol::messages::*;

use self::Access::*;
use self::Operation::*;
use super::dispatch::{Handler, decoded};

/// What a principal must be allowed in order to make a request, in the terms of Kafka's ACLs.
#[derive(Clone, Copy, Debug)]
pub enum Access {
    Anyone,
    Topic(Operation),
    Cluster(Operation),
}

impl std::fmt::Display for Access {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (resource, operation) = match self {
            Anyone => return formatter.write_str("nothing"),
            Topic(operation) => ("topic", operation),
            Cluster(operation) => ("cluster", operation),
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
}

pub struct Api {
    pub key: ApiKey,
    pub versions: VersionRange,
    pub access: Access,
    pub(super) handler: Handler,
}

/// A row names a file with `async fn handle(&Call, Request) -> Response`, or after `raw`, a
/// function that reads or writes the bytes itself.
macro_rules! table {
    ($($key:ident, $request:ty, $access:expr => $file:ident $(raw $raw:ident)?;)*) => {
        pub static TABLE: &[Api] = &[$(Api {
            key: ApiKey::$key,
            versions: <$request>::VERSIONS,
            access: $access,
            handler: table!(@handler $request, $file $(, $raw)?),
        }),*];
    };
    (@handler $request:ty, $file:ident, $raw:ident) => { super::$file::$raw };
    (@handler $request:ty, $file:ident) => {
        |call, body, _| decoded(call, body, |call, request: $request| async move {
            super::$file::handle(&call, request).await
        })
    };
}

table! {
    Produce, ProduceRequest, Topic(Write) => produce raw start;
    Fetch, FetchRequest, Topic(Read) => fetch raw start;
    ListOffsets, ListOffsetsRequest, Topic(Describe) => list_offsets;
    ApiVersions, ApiVersionsRequest, Anyone => api_versions;
    InitProducerId, InitProducerIdRequest, Cluster(IdempotentWrite) => init_producer_id;
    OffsetForLeaderEpoch, OffsetForLeaderEpochRequest, Topic(Describe) => offset_for_leader_epoch;
}
