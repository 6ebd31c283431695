//! Requests, as annotations on a KafkaCluster. Each value is acted on once, so an annotation may
//! stay in Git for good.

/// Any new value restarts every pod, one at a time. On a pod, any value restarts that pod.
pub const RESTART: &str = "klamm.dev/restart";

/// Any new value evens out the brokers.
pub const REBALANCE: &str = "klamm.dev/rebalance";

/// The id in `status.rebalance.plan`, which lets that plan run in manual mode.
pub const APPROVE_PLAN: &str = "klamm.dev/approve-plan";

/// A node id, which rebuilds that node on a new claim. `1/again` is a second request for node 1.
pub const REPLACE: &str = "klamm.dev/replace";

/// The value of [`REPLACE`], which gives up the partitions that have no other copy.
pub const ACCEPT_DATA_LOSS: &str = "klamm.dev/accept-data-loss";

/// The value that the status names when the quorum is lost, which rebuilds it from one voter.
pub const RECOVER_QUORUM: &str = "klamm.dev/recover-quorum";
