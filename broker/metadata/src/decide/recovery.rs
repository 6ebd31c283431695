//! Going on from metadata that may lack its last committed entries.
//!
//! Whatever those decided, the brokers' logs are now the only record of it. So every epoch leaps
//! past any that they can have used, no earlier leave to delete a log stands, and each partition
//! waits for all brokers to say what they hold. Retention and compaction wait for the user, since
//! their settings may be ones that had been replaced.

use klamm_config::BrokerConfig;

use super::election::Edit;
use super::{Draft, Policy};
use crate::{Image, LogEnd, Process, Record};

const CLEANUP_PAUSED: &str = "klamm.cleanup.paused";
const LOST_EPOCHS: i32 = 1 << 20;

/// Producer ids are handed out in blocks of this many, far more slowly than offsets can rise.
const PRODUCER_IDS_PER_OFFSET: i64 = super::PRODUCER_ID_BLOCK;
const LOST_PRODUCER_IDS: i64 = 1 << 40;

impl Draft {
    /// `offset` is where the log goes on, beyond every lost entry.
    pub fn recovery(image: &Image, offset: u64) -> Vec<Record> {
        let mut draft = Self::new(image, Policy::of(&BrokerConfig::default()));
        draft.recover(offset);
        draft.into_records()
    }

    fn recover(&mut self, offset: u64) {
        self.write(Record::Recovered { offset });
        let mut configs = self.image.default_broker_configs().clone();
        configs.insert(CLEANUP_PAUSED.into(), "true".into());
        self.write(Record::BrokerConfigs { id: None, configs });
        let next = self.image.next_producer_id() + LOST_PRODUCER_IDS;
        self.write(Record::ProducerIds { next: next.max(offset as i64 * PRODUCER_IDS_PER_OFFSET) });
        for id in self.partitions_where(|_| true) {
            self.update(id, |Edit { state, .. }| {
                state.elr.append(&mut state.isr);
                state.restarted.clear();
                state.removed.clear();
                (state.leader, state.recovering) = (None, true);
                state.leader_epoch += LOST_EPOCHS;
                state.partition_epoch += LOST_EPOCHS;
            });
        }
    }

    /// A lost reassignment may have moved a partition to this broker, so any log with records makes
    /// it a replica.
    pub(super) fn claim_logs(&mut self, process: &Process) {
        for &(id, log) in &process.logs {
            if !self.image.partition(id).is_some_and(|partition| partition.recovering) {
                continue;
            }
            self.update(id, |Edit { state, .. }| {
                if log.end_offset > 0 && !state.replicas.contains(&process.id) {
                    state.replicas.insert(state.replicas.len() - state.removing.len(), process.id);
                }
                // It has seen an earlier recovery, which this metadata had not.
                if log.last_epoch >= state.leader_epoch {
                    state.leader_epoch = log.last_epoch.saturating_add(LOST_EPOCHS);
                }
            });
        }
    }
}

impl Edit<'_> {
    /// The longest log leads, provided that a replica last known to be complete still has its own.
    pub(super) fn elect_after_recovery(&mut self) {
        let is_away = |id: &_| self.image.broker(*id).is_some() && !self.image.is_live(*id);
        if self.image.brokers().any(|broker| broker.incarnation.is_nil())
            || self.state.replicas.iter().any(is_away)
        {
            self.postponed = true;
            return;
        }
        let log_of = |replica| {
            let reported = self.state.restarted.iter().find(|(other, _)| *other == replica);
            reported.map_or(LogEnd::EMPTY, |(_, log)| *log)
        };
        let Some(eligible) = self.most_complete(&self.state.elr) else {
            if self.policy().is_unclean() {
                self.elect_unclean();
            }
            return;
        };
        let mut ahead = self.state.replicas.clone();
        ahead.retain(|replica| log_of(*replica) > log_of(eligible));
        let leader = self.most_complete(&ahead).unwrap_or(eligible);
        self.state.elr.clear();
        self.set_isr(vec![leader]);
        self.set_leader(Some(leader));
    }
}
