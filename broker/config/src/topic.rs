//! The table of topic settings: all of Kafka 4.4's.

use crate::key::Effect::{Immediately, Never};
use crate::key::{Field, Kind, config_keys};
use crate::unserved::*;
use crate::value::Valid::{self, AnyOf, Boolean, OneOf, Ratio};
use crate::value::{between, int, items, long, only};

pub(crate) const CLEANUP_POLICIES: Valid = AnyOf(&["compact", "delete"]);
pub(crate) const TIMESTAMP_TYPES: Valid = OneOf(&["CreateTime", "LogAppendTime"]);
pub(crate) const COMPRESSION_TYPES: Valid =
    OneOf(&["uncompressed", "zstd", "lz4", "snappy", "gzip", "producer"]);
pub(crate) const LOCAL_ONLY: Valid = only(Kind::Boolean, "false", "remote storage");

config_keys! {
    /// One topic's settings. [`crate::BrokerConfig::topic`] makes it.
    #[derive(Clone, Debug, PartialEq)]
    pub struct TopicConfig;

    derived {}

    typed {
        /// With `delete`, old segments go as the retention settings say. With `compact`, a record
        /// goes once a later one has its key.
        cleanup_policy: CleanupPolicy { "cleanup.policy", "delete", CLEANUP_POLICIES, Immediately, else "log.cleanup.policy" }
        /// A segment is deleted once its newest record is this old. -1 keeps it.
        retention_ms: Option<u64> { "retention.ms", "604800000", long(-1), Immediately, else "log.retention.ms" }
        /// A partition's oldest segments are deleted while the rest hold this much. -1 is no limit.
        retention_bytes: Option<u64> { "retention.bytes", "-1", long(-1), Immediately, else "log.retention.bytes" }
        /// How long a tombstone or a spent transaction marker stays once compaction has seen it.
        delete_retention_ms: i64 { "delete.retention.ms", "86400000", long(0), Immediately, else "log.cleaner.delete.retention.ms" }
        /// How long a record is safe from compaction.
        min_compaction_lag_ms: i64 { "min.compaction.lag.ms", "0", long(0), Immediately, else "log.cleaner.min.compaction.lag.ms" }
        /// How long a record may wait for compaction, even in a topic that has fallen idle.
        max_compaction_lag_ms: i64 { "max.compaction.lag.ms", "9223372036854775807", long(1), Immediately, else "log.cleaner.max.compaction.lag.ms" }
        /// The share of a log that must be new for it to be compacted.
        min_cleanable_dirty_ratio: f64 { "min.cleanable.dirty.ratio", "0.5", Ratio, Immediately, else "log.cleaner.min.cleanable.ratio" }
        /// The codec of stored batches. `producer` keeps the one they came with.
        compression_type: CompressionType { "compression.type", "producer", COMPRESSION_TYPES, Immediately, else "compression.type" }
        /// The level for recompressing with gzip. -1 is its default, 6.
        compression_gzip_level: Option<i32> { "compression.gzip.level", "-1", between(-1, 9), Immediately, else "compression.gzip.level" }
        /// The level for recompressing with zstd.
        compression_zstd_level: i32 { "compression.zstd.level", "3", between(-131_072, 22), Immediately, else "compression.zstd.level" }
        /// The size at which a new segment begins. Retention deletes whole segments.
        segment_bytes: u64 { "segment.bytes", "1073741824", int(1_048_576), Immediately, else "log.segment.bytes" }
        /// The age at which a new segment begins, even if the last is not full.
        segment_ms: u64 { "segment.ms", "604800000", long(1), Immediately, else "log.roll.ms" }
        /// A new segment begins when the offset index of the last reaches this size.
        segment_index_bytes: u64 { "segment.index.bytes", "10485760", int(4), Immediately, else "log.index.size.max.bytes" }
        /// How much data lies between two index entries.
        index_interval_bytes: u64 { "index.interval.bytes", "4096", int(0), Immediately, else "log.index.interval.bytes" }
        /// The largest record batch that a producer may send, as compressed.
        max_message_bytes: usize { "max.message.bytes", "1048588", int(0), Immediately, else "message.max.bytes" }
        /// The largest that a compressed record may be once it is decompressed.
        max_decompressed_message_bytes: usize { "max.decompressed.message.bytes", "2147483639", between(1, 2_147_483_639), Immediately, else "max.decompressed.message.bytes" }
        /// How many replicas must be in sync for an `acks=all` write to be accepted.
        /// Unset, it is 2 for three or more replicas, and otherwise 1.
        min_insync_replicas: Option<usize> { "min.insync.replicas", -, int(1), Immediately, else "min.insync.replicas" }
        /// Lets a replica that was out of sync lead when no other can. That loses acknowledged
        /// records.
        unclean_leader_election_enable: bool { "unclean.leader.election.enable", "false", Boolean, Immediately, else "unclean.leader.election.enable" }
        /// Whether records carry the producer's time or the leader's.
        message_timestamp_type: TimestampType { "message.timestamp.type", "CreateTime", TIMESTAMP_TYPES, Immediately, else "log.message.timestamp.type" }
        /// How far a producer's timestamp may lie behind the leader's clock.
        message_timestamp_before_max_ms: i64 { "message.timestamp.before.max.ms", "9223372036854775807", long(0), Immediately, else "log.message.timestamp.before.max.ms" }
        /// How far a producer's timestamp may lie ahead of the leader's clock.
        message_timestamp_after_max_ms: i64 { "message.timestamp.after.max.ms", "3600000", long(0), Immediately, else "log.message.timestamp.after.max.ms" }
    }

    untyped {
        /// Whether old segments move to remote storage.
        { "remote.storage.enable", "false", LOCAL_ONLY, Immediately }
        /// The level for recompressing with lz4.
        { "compression.lz4.level", "9", between(1, 17), ONE_LZ4_LEVEL, else "compression.lz4.level" }
        /// The most records between two syncs.
        { "flush.messages", "9223372036854775807", long(1), ALWAYS_SYNCED, else "log.flush.interval.messages" }
        /// The longest time between two syncs.
        { "flush.ms", "9223372036854775807", long(0), ALWAYS_SYNCED, else "log.flush.interval.ms" }
        /// The most that is randomly taken off `segment.ms`.
        { "segment.jitter.ms", "0", long(0), NO_JITTER, else "log.roll.jitter.ms" }
        /// How long a deleted segment's files remain.
        { "file.delete.delay.ms", "60000", long(0), NO_DELETE_DELAY, else "log.segment.delete.delay.ms" }
        /// Whether a new segment takes its full size at once.
        { "preallocate", "false", Boolean, NO_PREALLOCATION, else "log.preallocate" }
        /// The leaders whose sending counts against `leader.replication.throttled.rate`.
        { "leader.replication.throttled.replicas", "", Valid::Replicas, Immediately }
        /// The followers whose receiving counts against `follower.replication.throttled.rate`.
        { "follower.replication.throttled.replicas", "", Valid::Replicas, Immediately }
        /// How long a segment stays on the broker once it is in remote storage.
        { "local.retention.ms", "-2", long(-2), NO_REMOTE_STORAGE, else "log.local.retention.ms" }
        /// How much stays on the broker of what is in remote storage.
        { "local.retention.bytes", "-2", long(-2), NO_REMOTE_STORAGE, else "log.local.retention.bytes" }
        /// How old a segment must be to be copied to remote storage.
        { "remote.copy.lag.ms", "0", long(-1), NO_REMOTE_STORAGE, else "log.remote.copy.lag.ms" }
        /// How much must follow a segment for it to be copied to remote storage.
        { "remote.copy.lag.bytes", "-1", long(-1), NO_REMOTE_STORAGE, else "log.remote.copy.lag.bytes" }
        /// Pauses copying to remote storage.
        { "remote.log.copy.disable", "false", Boolean, NO_REMOTE_STORAGE }
        /// Whether turning remote storage off deletes what is there.
        { "remote.log.delete.on.disable", "false", Boolean, NO_REMOTE_STORAGE }
        /// Whether share groups may use the topic for their dead letters.
        { "errors.deadletterqueue.group.enable", "false", Boolean, Never("Klamm has no share groups") }
    }
}

impl TopicConfig {
    /// [`min_insync`] under this topic's setting.
    pub fn min_insync(&self, replicas: usize) -> usize {
        min_insync(self.min_insync_replicas, replicas)
    }
}

/// The replicas of a topic that no setting gives a count for.
pub fn safe_replication_factor(brokers: usize) -> usize {
    brokers.clamp(1, 3)
}

/// How many of a partition's `replicas` must be in sync for an `acks=all` write.
///
/// As in Kafka 4, a setting above the replica count means all of them.
pub fn min_insync(configured: Option<usize>, replicas: usize) -> usize {
    configured.unwrap_or(if replicas >= 3 { 2 } else { 1 }).min(replicas)
}

/// What happens to old records. With neither, they are kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CleanupPolicy {
    /// Whether `retention.ms` and `retention.bytes` apply.
    pub delete: bool,
    /// Whether the topic is compacted, so that records must have keys.
    pub compact: bool,
}

impl Field for CleanupPolicy {
    fn read(value: Option<&str>) -> Self {
        let has = |policy| items(value.unwrap_or_default()).any(|item| item == policy);
        Self { delete: has("delete"), compact: has("compact") }
    }
}

/// The codec that a topic stores batches in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CompressionType {
    /// Whichever each came with.
    Producer,
    Uncompressed,
    Gzip,
    Snappy,
    Lz4,
    Zstd,
}

impl Field for CompressionType {
    fn read(value: Option<&str>) -> Self {
        match value {
            Some("uncompressed") => Self::Uncompressed,
            Some("gzip") => Self::Gzip,
            Some("snappy") => Self::Snappy,
            Some("lz4") => Self::Lz4,
            Some("zstd") => Self::Zstd,
            _ => Self::Producer,
        }
    }
}

/// Whose clock a record's timestamp comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimestampType {
    CreateTime,
    LogAppendTime,
}

impl Field for TimestampType {
    fn read(value: Option<&str>) -> Self {
        if value == Some("LogAppendTime") { Self::LogAppendTime } else { Self::CreateTime }
    }
}
