//! A KafkaCluster that stands for an existing Apache Kafka.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct External {
    /// `host:port,host:port` of a plaintext listener, as the operator's pod reaches it.
    #[schemars(length(max = 4096), pattern(r"^[^\s,/]+:[0-9]{1,5}(, ?[^\s,/]+:[0-9]{1,5})*$"))]
    pub bootstrap_servers: String,
}
