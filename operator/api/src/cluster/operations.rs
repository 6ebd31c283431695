//! When the operator may move data and restart pods.

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

const TIME_OF_DAY: &str = r"^([01][0-9]|2[0-3]):[0-5][0-9]$";

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct Rebalance {
    /// `Manual` publishes each plan, and waits for the annotation `klamm.dev/approve-plan`.
    pub mode: RebalanceMode,

    /// The bytes a second that each broker sends, and receives, for moves.
    #[schemars(schema_with = "rate")]
    pub throttle: Quantity,
}

impl Default for Rebalance {
    fn default() -> Self {
        Self { mode: RebalanceMode::Auto, throttle: Quantity("50Mi".into()) }
    }
}

fn rate(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "x-kubernetes-int-or-string": true,
        "minimum": 1,
        "pattern": r"^[1-9][0-9]{0,11}(\.[0-9]{1,3})?([KMG]i|[kMG])?$",
    })
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub enum RebalanceMode {
    Auto,
    Manual,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct Roll {
    /// Waits while a restart would make a topic refuse `acks=all` writes, because its min ISR
    /// equals its replica count. Otherwise the roll names such topics and goes on.
    pub strict: bool,

    /// Maintenance windows. If there are any, a working pod is restarted only during one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub windows: Vec<Window>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Window {
    /// The days on which the window opens. Absent, every day.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 7))]
    pub days: Vec<Day>,

    /// When it opens, in UTC, such as `"22:00"`.
    #[schemars(pattern(TIME_OF_DAY))]
    pub start: String,

    /// When it closes, in UTC. A time that is not after `start` is on the next day.
    #[schemars(pattern(TIME_OF_DAY))]
    pub end: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub enum Day {
    Mon,
    Tue,
    Wed,
    Thu,
    Fri,
    Sat,
    Sun,
}
