//! What each key of `server.properties` does. A test sets the key, and where the effect could have
//! another cause, shows that it is absent without it.

mod cluster;
mod logs;
mod network;

use std::time::Duration;

use klamm_sim::{Cluster, Sim, Topic};

/// Node A by itself with these settings, and an empty topic that has none of its own.
fn lone_with(settings: &[(&str, &str)]) -> (Cluster, Topic) {
    started(Sim::seeded(1), settings)
}

fn started(sim: Sim, settings: &[(&str, &str)]) -> (Cluster, Topic) {
    let mut cluster = settings.iter().fold(sim, |sim, (key, value)| sim.set(key, value)).start();
    let orders = cluster.topic("orders").create();
    (cluster, orders)
}

/// The simulated time until `is_reached`.
#[track_caller]
fn time_until(
    cluster: &mut Cluster,
    what: &str,
    is_reached: impl FnMut(&Cluster) -> bool,
) -> Duration {
    let began_ms = cluster.now_ms();
    cluster.run_until(what, is_reached);
    Duration::from_millis((cluster.now_ms() - began_ms) as u64)
}

#[track_caller]
fn assert_about(found: Duration, wanted_ms: std::ops::Range<u128>) {
    assert!(wanted_ms.contains(&found.as_millis()), "it took {found:?}, not {wanted_ms:?} ms");
}
