//! What a broker does about its disks: it scrubs them, replaces damaged replicas, and takes those
//! of a failed directory offline.

use std::sync::Arc;
use std::time::Duration;

use klamm_protocol::PartitionId;
use klamm_storage::{Log, Store};
use tokio::time::sleep;

use super::Replicas;

/// So that a broker which is restarted often is scrubbed all the same.
const FIRST_SCRUB_WITHIN: Duration = Duration::from_secs(600);
/// Paced work goes in steps that take about this long, so that a new rate soon has its effect.
const STEPS_PER_SECOND: u64 = 4;
const LARGEST_STEP_BYTES: u64 = 1 << 20;

/// Bytes a second for background work on the disks, where 0 stops it.
pub(super) struct Rate(pub u64);

impl Rate {
    /// Waits until `rate` is not 0, and gives it.
    pub async fn running(rate: impl Fn() -> u64) -> Self {
        loop {
            match rate() {
                0 => sleep(Duration::from_secs(1)).await,
                rate => return Self(rate),
            }
        }
    }

    pub fn step_bytes(&self) -> u64 {
        (self.0 / STEPS_PER_SECOND).clamp(1, LARGEST_STEP_BYTES)
    }

    pub async fn pay_for(&self, bytes: u64) {
        // A timer would round this up, and so slow down work that has no limit.
        let pause = Duration::from_secs_f64(bytes as f64 / self.0 as f64);
        if pause >= Duration::from_micros(100) {
            sleep(pause).await;
        }
    }
}

impl Replicas {
    pub(super) async fn scrub_logs(self: Arc<Self>) {
        let interval = Duration::from_millis(self.config.klamm_scrub_interval_ms);
        sleep(interval.min(FIRST_SCRUB_WITHIN)).await;
        loop {
            let mut logs = self.store.logs();
            // Otherwise rounds that are cut short would never reach the last logs.
            let first = self.host.entropy.next_u64() as usize % logs.len().max(1);
            logs.rotate_left(first);
            for log in logs {
                self.scrub(&log).await;
            }
            self.shared.metrics.scrubs.inc();
            sleep(interval).await;
        }
    }

    async fn scrub(&self, log: &Log) {
        let mut scrub = log.scrub();
        while !self.is_offline(log.id()) {
            let rate = Rate::running(|| self.settings().klamm_scrub_bytes_per_second).await;
            let Some(bytes) = scrub.step(rate.step_bytes()).await else { return };
            self.shared.metrics.scrubbed_bytes.inc_by(bytes);
            rate.pay_for(bytes).await;
        }
    }

    /// Whether the directory that has this log has failed.
    pub(super) fn is_offline(&self, id: PartitionId) -> bool {
        self.store.each().any(Store::has_failed)
            && self.store.holder(id).is_some_and(|(store, _)| store.has_failed())
    }

    pub(super) async fn mind_disks(self: Arc<Self>) {
        let mut images = self.applied();
        let mut has_flawed = false;
        loop {
            tokio::select! {
                biased;
                () = self.store.troubled() => {}
                // Another replica may have become able to lead.
                _ = images.changed(), if has_flawed => {}
            }
            images.mark_unchanged();
            let (offline, flawed) = self.stand_down_unfit();
            if !offline.is_empty() {
                self.cluster().take_offline(offline).await;
            }
            has_flawed = !flawed.is_empty();
            self.replace(flawed).await;
        }
    }

    /// Returns the offline replicas that the controller has yet to hear of, and the flawed ones.
    fn stand_down_unfit(&self) -> (Vec<PartitionId>, Vec<PartitionId>) {
        let _applying = self.applying.lock();
        let (image, us) = (self.cluster().image(), self.shared.node_id);
        let (mut offline, mut flawed) = (Vec::new(), Vec::new());
        for store in self.store.each() {
            for log in store.logs() {
                let (id, partition) = (log.id(), self.get(log.id()));
                if store.has_failed() {
                    partition.inspect(|partition| partition.stand_down());
                    let is_known = image.partition(id).is_some_and(|it| it.offline.contains(&us));
                    offline.extend((!is_known).then_some(id));
                } else if log.flaw().is_some() {
                    partition.inspect(|partition| partition.stop_following());
                    flawed.push(id);
                }
            }
        }
        (offline, flawed)
    }

    /// Sets flawed logs aside to be copied again, once the controller no longer counts on them.
    async fn replace(self: &Arc<Self>, mut flawed: Vec<PartitionId>) {
        let (image, us) = (self.cluster().image(), self.shared.node_id);
        flawed.retain(|&id| {
            image.partition(id).is_some_and(|known| {
                known.leader.is_some() && known.isr.iter().chain(&known.elr).any(|&it| it != us)
            })
        });
        if flawed.is_empty() {
            return;
        }
        self.cluster().forfeit(flawed.clone()).await;
        let decided = self.cluster().image().offset();
        self.apply_latest();
        let applying = &mut *self.applying.lock();
        let image = self.applied.borrow().clone();
        for id in flawed.into_iter().filter(|_| image.offset() >= decided) {
            let is_spare = image.partition(id).is_some_and(|known| {
                known.leader.is_some() && !known.isr.contains(&us) && !known.elr.contains(&us)
            });
            // Only while it has a flaw does it keep from following, and so from rejoining the ISR.
            if is_spare && self.get(id).is_some_and(|partition| partition.log.flaw().is_some()) {
                self.start_afresh(id, &image, applying);
            }
        }
    }
}
