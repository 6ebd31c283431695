//! Who is in sync, who is eligible, and who leads. Every change to a partition goes through `Edit`.

use klamm_protocol::{Failure, NodeId, PartitionId, ResponseError};

use super::topics::unknown_partition;
use super::{Draft, Policy};
use crate::{Election, Image, LogEnd, Partition, Topic};

/// Bounds the entry, and the disturbance, of one round of moving leadership back.
const MAX_PREFERRED_ELECTIONS: usize = 1000;

/// Whether an election may wait for eligible replicas that are still away.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Patience {
    Wait,
    Spent,
}

pub(super) struct Edit<'a> {
    pub image: &'a Image,
    pub state: Partition,
    pub postponed: bool,
    topic: &'a Topic,
    fallback: Policy,
}

impl<'a> Edit<'a> {
    pub fn new(image: &'a Image, fallback: Policy, topic: &'a Topic, state: Partition) -> Self {
        Self { image, state, postponed: false, topic, fallback }
    }

    /// Replaces the ISR, and keeps the ELR true: the high watermark moves only while the ISR is
    /// large enough, so exactly those who leave as it gets too small are still complete.
    pub fn set_isr(&mut self, isr: Vec<NodeId>) {
        let state = &mut self.state;
        let before = std::mem::replace(&mut state.isr, isr);
        if state.isr.len() >= state.min_isr {
            state.elr.clear();
        } else {
            state.elr.extend(before);
            state.elr.retain(|replica| !state.isr.contains(replica));
        }
        state.restarted.retain(|(replica, _)| !state.isr.contains(replica));
    }

    /// Takes `leaving` out of the ISR together, and elects another leader if it was among them.
    pub fn withdraw(&mut self, leaving: &[NodeId]) {
        let staying = self.state.isr.iter().copied().filter(|replica| !leaving.contains(replica));
        self.set_isr(staying.collect());
        self.elect(Patience::Wait);
    }

    /// Notes that `replica`, already out of the ISR, restarted. `None` means it lost its log.
    pub fn note_restart(&mut self, replica: NodeId, log: Option<LogEnd>) {
        let state = &mut self.state;
        if log.is_none() {
            state.elr.retain(|eligible| *eligible != replica);
        }
        state.offline.retain(|other| *other != replica);
        state.restarted.retain(|(other, _)| *other != replica);
        if log.is_none() || state.leader.is_none() || state.elr.contains(&replica) {
            state.restarted.push((replica, log.unwrap_or(LogEnd::EMPTY)));
        }
    }

    /// Brings `min_isr` in line with the settings.
    pub fn follow_min_isr(&mut self) {
        let min_isr = self.policy().min_isr_among(self.state.original_replicas().len());
        // Under the new minimum a leader may move on without the ELR. With no leader nothing
        // moves, and the ELR is the only way back.
        if min_isr != self.state.min_isr && self.state.leader.is_some() {
            self.state.elr.clear();
        }
        self.state.min_isr = min_isr;
    }

    /// Finds a leader, unless the present one is still in the ISR.
    pub fn elect(&mut self, patience: Patience) {
        if self.state.leader.is_some_and(|leader| self.state.isr.contains(&leader)) {
            return;
        }
        if self.state.recovering {
            return self.elect_after_recovery();
        }
        if let Some(in_sync) = self.first_in_sync() {
            return self.set_leader(Some(in_sync));
        }
        if let Some(eligible) = self.most_complete(&self.state.elr) {
            // A restarted replica may have come back from an old copy of its volume. Only the
            // others' logs can show that.
            let others_away = self.state.elr.iter().any(|other| !self.is_present(*other));
            let is_doubtful = others_away && self.log_at_restart(eligible).is_some();
            if is_doubtful && (patience == Patience::Wait || !self.is_vouched_for(eligible)) {
                if patience == Patience::Spent && self.policy().is_unclean() {
                    return self.elect_unclean();
                }
                self.postponed = true;
                return self.set_leader(None);
            }
            self.set_isr(vec![eligible]);
            return self.set_leader(Some(eligible));
        }
        if self.policy().is_unclean() { self.elect_unclean() } else { self.set_leader(None) }
    }

    /// Whether enough replicas are here to have seen every acknowledged write, and none of them
    /// came back with more than `candidate`.
    fn is_vouched_for(&self, candidate: NodeId) -> bool {
        let Partition { replicas, adding, elr, min_isr, .. } = &self.state;
        let mut witnesses = replicas.iter().filter(|replica| {
            self.is_present(**replica) && (!adding.contains(replica) || elr.contains(replica))
        });
        let log = self.log_at_restart(candidate);
        witnesses.clone().count() >= *min_isr
            && witnesses.all(|witness| self.log_at_restart(*witness) <= log)
    }

    pub fn elect_unclean(&mut self) {
        // An eligible replica that is here gives way only to a log known to be longer. One that is
        // being added may hold next to nothing, though it never restarted.
        let restarted: Vec<_> = self.state.restarted.iter().map(|(replica, _)| *replica).collect();
        let any = (self.most_complete(&self.state.elr).and(self.most_complete(&restarted)))
            .or_else(|| self.most_complete(&self.state.original_replicas()))
            .or_else(|| self.most_complete(&self.state.adding));
        self.set_leader(any);
        if let Some(leader) = any {
            self.state.elr.clear();
            self.set_isr(vec![leader]);
            self.state.last_unclean_epoch = Some(self.state.leader_epoch);
        }
    }

    /// The leader gives way, unless no other replica could take over without losing records.
    pub fn resign(&mut self) {
        let Some(leader) = self.state.leader else { return };
        let mut others = self.state.isr.clone();
        others.retain(|replica| *replica != leader);
        if others.is_empty() {
            others.extend(self.most_complete(&self.state.elr));
        }
        if !others.is_empty() {
            self.set_isr(others);
            self.elect(Patience::Spent);
        }
    }

    pub fn set_leader(&mut self, leader: Option<NodeId>) {
        if self.state.leader != leader {
            (self.state.leader, self.state.recovering) = (leader, false);
            self.state.leader_epoch += 1;
        }
    }

    fn first_in_sync(&self) -> Option<NodeId> {
        self.state.replicas.iter().copied().find(|replica| self.state.isr.contains(replica))
    }

    /// Of the live `candidates`: one that did not restart, or else the longest log.
    pub fn most_complete(&self, candidates: &[NodeId]) -> Option<NodeId> {
        // In reverse, because the last of equals wins and the first replica is preferred.
        let replicas = self.state.replicas.iter().rev().copied();
        replicas
            .filter(|replica| candidates.contains(replica) && self.is_present(*replica))
            .max_by_key(|&replica| {
                let log = self.log_at_restart(replica);
                (log.is_none(), log)
            })
    }

    fn is_present(&self, replica: NodeId) -> bool {
        self.image.is_live(replica) && !self.state.offline.contains(&replica)
    }

    fn log_at_restart(&self, replica: NodeId) -> Option<LogEnd> {
        self.state.restarted.iter().find(|(other, _)| *other == replica).map(|(_, log)| *log)
    }

    pub fn policy(&self) -> Policy {
        let replicas = self.state.original_replicas();
        Policy::resolve(self.image, &self.topic.configs, &replicas, self.fallback)
    }
}

impl Draft {
    /// Tries every partition that has no leader.
    pub fn elect_leaderless(&mut self) {
        for id in self.partitions_where(|partition| partition.leader.is_none()) {
            self.update(id, |edit| edit.elect(Patience::Wait));
        }
    }

    /// Stops waiting for absent eligible replicas, if those that are here vouch for the longest log.
    pub fn elect_overdue(&mut self, id: PartitionId) {
        self.update(id, |edit| edit.elect(Patience::Spent));
    }

    /// An election that a client asks for.
    pub fn elect_leader(&mut self, election: Election, id: PartitionId) -> Result<(), Failure> {
        let partition = self.image.partition(id).ok_or_else(unknown_partition)?;
        if !election.is_needed(partition) {
            let message = "the partition already has the leader that this election would give it";
            return Err(Failure::new(ResponseError::ElectionNotNeeded, message));
        }
        let (preferred, replicas) = (partition.replicas[0], &partition.replicas);
        let is_present = |id: &NodeId| self.image.is_live(*id) && !partition.offline.contains(id);
        match election {
            Election::Preferred if partition.isr.contains(&preferred) => {
                self.update(id, |edit| edit.set_leader(Some(preferred)));
            }
            Election::Preferred => {
                let message = format!("broker {preferred} is not in sync; try again once it is");
                return Err(Failure::new(ResponseError::PreferredLeaderNotAvailable, message));
            }
            Election::Unclean if replicas.iter().any(is_present) => {
                self.update(id, |edit| {
                    edit.elect(Patience::Spent);
                    if edit.state.leader.is_none() {
                        edit.elect_unclean();
                    }
                });
            }
            Election::Unclean => {
                let message = format!("none of the brokers {replicas:?} is running; start one");
                return Err(Failure::new(ResponseError::EligibleLeadersNotAvailable, message));
            }
        }
        Ok(())
    }

    /// Moves leadership back to preferred replicas that are in sync.
    pub fn elect_preferred(&mut self) {
        let displaced = self.partitions_where(|partition| {
            let preferred = partition.replicas[0];
            partition.leader != Some(preferred) && partition.isr.contains(&preferred)
        });
        for id in displaced.into_iter().take(MAX_PREFERRED_ELECTIONS) {
            self.update(id, |edit| edit.set_leader(edit.first_in_sync()));
        }
    }
}
