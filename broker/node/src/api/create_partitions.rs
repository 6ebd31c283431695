//! CreatePartitions: grows topics to a total number of partitions.

use klamm_metadata::NewPartitions;
use klamm_protocol::messages::create_partitions_request::{
    CreatePartitionsAssignment, CreatePartitionsTopic,
};
use klamm_protocol::messages::create_partitions_response::CreatePartitionsTopicResult;
use klamm_protocol::messages::{CreatePartitionsRequest, CreatePartitionsResponse};

use super::Call;
use super::admin::{first_of_each, patience, verdict};

pub async fn handle(call: &Call, request: CreatePartitionsRequest) -> CreatePartitionsResponse {
    let topics = request.topics.iter().map(new_partitions).collect();
    let results = (call.broker.cluster)
        .create_partitions(topics, request.validate_only, patience(request.timeout_ms))
        .await;

    let outcomes = request.topics.into_iter().map(|topic| topic.name).zip(results);
    let entries = first_of_each(outcomes, |(name, _)| name.clone()).map(|(name, result)| {
        let (code, message) = verdict(&result);
        CreatePartitionsTopicResult::default()
            .with_name(name)
            .with_error_code(code)
            .with_error_message(message)
    });
    CreatePartitionsResponse::default().with_results(entries.collect())
}

fn new_partitions(topic: &CreatePartitionsTopic) -> NewPartitions {
    let replicas =
        |assigned: &CreatePartitionsAssignment| assigned.broker_ids.iter().map(|id| id.0).collect();
    NewPartitions {
        topic: topic.name.to_string(),
        count: topic.count,
        assignments: topic.assignments.as_ref().map(|all| all.iter().map(replicas).collect()),
    }
}
