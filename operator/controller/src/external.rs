//! A KafkaCluster that stands for an existing Apache Kafka.

use std::time::Duration;

use klamm_api::{External, KafkaClusterStatus};
use klamm_client::Client;
use klamm_plan::Plan;

/// Short, because passes share a few slots with other clusters'.
const TIMEOUT: Duration = Duration::from_secs(5);

pub async fn observe_and_plan<Step>(external: &External) -> Plan<Step, KafkaClusterStatus> {
    let found = Client::new(&external.bootstrap_servers).with_timeout(TIMEOUT).cluster().await;
    klamm_plan::external::plan(external, found.map_err(|error| error.to_string()))
}
