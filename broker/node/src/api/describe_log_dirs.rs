//! DescribeLogDirs: each data directory, its free space and the size of its logs.

use std::collections::{BTreeMap, BTreeSet};

use klamm_protocol::ResponseError;
use klamm_protocol::messages::describe_log_dirs_response::{
    DescribeLogDirsPartition, DescribeLogDirsResult, DescribeLogDirsTopic,
};
use klamm_protocol::messages::{DescribeLogDirsRequest, DescribeLogDirsResponse, TopicName};
use klamm_storage::Store;

use super::Call;

/// `None` asks for every partition.
type Wanted<'a> = Option<BTreeSet<(&'a str, i32)>>;

pub async fn handle(call: &Call, request: DescribeLogDirsRequest) -> DescribeLogDirsResponse {
    let wanted: Wanted = request.topics.as_ref().map(|topics| {
        let partitions = topics.iter().flat_map(|topic| {
            topic.partitions.iter().map(move |&index| (topic.topic.as_str(), index))
        });
        partitions.collect()
    });
    let mut results = Vec::new();
    for store in call.broker.replicas.store().each() {
        let path = std::path::absolute(store.path()).unwrap_or_else(|_| store.path().to_owned());
        let name = path.components().as_path().display().to_string();
        let result = DescribeLogDirsResult::default().with_log_dir(name.into());
        results.push(match store.space().await {
            Ok(space) => result
                .with_topics(describe(store, &wanted))
                .with_total_bytes(space.total_bytes.try_into().unwrap_or(i64::MAX))
                .with_usable_bytes(space.free_bytes.try_into().unwrap_or(i64::MAX)),
            Err(_) => result.with_error_code(ResponseError::KafkaStorageError.code()),
        });
    }
    DescribeLogDirsResponse::default().with_results(results)
}

fn describe(store: &Store, wanted: &Wanted<'_>) -> Vec<DescribeLogDirsTopic> {
    let mut topics: BTreeMap<String, Vec<_>> = BTreeMap::new();
    for log in store.logs() {
        let (name, index) = (log.topic_name(), log.id().index);
        if wanted.as_ref().is_none_or(|wanted| wanted.contains(&(name, index))) {
            let partition = DescribeLogDirsPartition::default()
                .with_partition_index(index)
                .with_partition_size(log.size_bytes() as i64);
            topics.entry(name.to_owned()).or_default().push(partition);
        }
    }
    let describe = |(name, partitions): (String, _)| {
        DescribeLogDirsTopic::default()
            .with_name(TopicName(name.into()))
            .with_partitions(partitions)
    };
    topics.into_iter().map(describe).collect()
}
