//! Disks that are damaged, fail or fill, and replicas that move between them.

mod damage;
mod failing;
mod full;
mod moving;

use klamm_protocol::NodeId;
use klamm_protocol::messages::DescribeLogDirsRequest;
use klamm_protocol::messages::describe_log_dirs_response::DescribeLogDirsResult;
use klamm_sim::{Cluster, Sim, Topic};

fn with_two_directories(seed: u64) -> Sim {
    Sim::seeded(seed).set("log.dirs", "/one,/two")
}

fn describe(cluster: &mut Cluster, node: NodeId) -> Vec<DescribeLogDirsResult> {
    cluster.request(node, 5, DescribeLogDirsRequest::default().with_topics(None)).results
}

/// The directories that list the partition, with a `+` after one where it is a future replica.
fn places(cluster: &mut Cluster, node: NodeId, topic: Topic) -> Vec<String> {
    let mut places = Vec::new();
    for directory in describe(cluster, node) {
        let listed = directory.topics.iter().filter(|it| it.name == topic.wire_name());
        for it in
            listed.flat_map(|it| &it.partitions).filter(|it| it.partition_index == topic.index)
        {
            places.push(format!(
                "{}{}",
                directory.log_dir,
                if it.is_future_key { "+" } else { "" }
            ));
        }
    }
    places
}

/// The segments that a node has set aside.
fn strays(cluster: &Cluster, node: NodeId) -> usize {
    let paths = cluster.files(node).into_iter().map(|path| path.display().to_string());
    paths.filter(|path| path.contains("-stray/") && path.ends_with(".log")).count()
}
