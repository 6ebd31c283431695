//! The two ends of the control plane: the `Controller`, which decides, and a broker's `Session`.
//!
//! This crate owns connections, timers and retries. The rules are in `klamm-metadata` and consensus
//! is in `klamm-quorum`. It must not know about logs or clients. Read `wire.rs` first, then
//! `controller/active.rs`.

mod controller;
mod session;
mod settings;
mod wire;

pub use controller::Controller;
use klamm_metadata::FormatError;
use klamm_protocol::NodeId;
pub use klamm_quorum::{Address, Progress, Reader, Roster, StartError, VoterChange};
pub use session::{Home, Registration, Session};
pub use settings::expected_cluster_id;

/// Why this process must exit.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fatal {
    #[error(
        "the broker could not register within {patience_ms} ms ({trouble}); start the controllers, \
         correct their addresses, or raise initial.broker.registration.timeout.ms"
    )]
    Unregistered { patience_ms: u64, trouble: String },

    #[error(
        "a running broker with another data directory already has node.id={0}; \
         give this one an id of its own, or stop the other first"
    )]
    NodeIdInUse(NodeId),

    #[error(
        "a newer process has registered with node.id={0} and replaced this one; \
         if both should run, give each its own id and data directory"
    )]
    Replaced(NodeId),

    #[error("broker {0} has been unregistered; leave it stopped, or start it to register again")]
    Removed(NodeId),

    #[error(
        "the quorum has been recovered, and needs to hear which logs this broker holds; \
         start the broker again"
    )]
    Recovered,

    #[error("no controller accepts this broker: {0}")]
    Refused(String),

    #[error(transparent)]
    Format(#[from] FormatError),

    #[error("the quorum has stopped: {0}")]
    Quorum(String),
}

/// Waits until `pick` finds something in a watched value. If the sender is gone, that is never.
async fn watch_for<V, T>(
    mut values: tokio::sync::watch::Receiver<V>,
    pick: impl Fn(&V) -> Option<T>,
) -> T {
    loop {
        if let Some(found) = pick(&values.borrow_and_update()) {
            return found;
        }
        if values.changed().await.is_err() {
            return std::future::pending().await;
        }
    }
}
