//! SIGKILL of brokers' processes, under load.

use anyhow::Result;

use super::kafka::{CLUSTER, apply_examples};
use super::namespace::Namespace;

pub fn killing_the_leader_loses_nothing(namespace: &Namespace) -> Result<()> {
    let orders = apply_examples(namespace)?;
    let history = orders.under_load(|| {
        let leader = orders.await_in_sync()?.partitions[0].leader;
        namespace.kill(&[&format!("demo-broker-{leader}")])
    })?;
    history.ensure_all_acknowledged()?;
    namespace.await_ready(CLUSTER).map(drop)
}

pub fn killing_every_broker_at_once_loses_nothing(namespace: &Namespace) -> Result<()> {
    let orders = apply_examples(namespace)?;
    orders.under_load(|| namespace.kill(&["demo-broker-0", "demo-broker-1", "demo-broker-2"]))?;
    namespace.await_ready(CLUSTER).map(drop)
}
