//! The groups of one partition of `__consumer_offsets`, and every operation on them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use klamm_config::BrokerConfig;
use klamm_protocol::ResponseError;
use klamm_protocol::messages::describe_groups_response::DescribedGroup;
use klamm_protocol::messages::list_groups_response::ListedGroup;
use klamm_protocol::messages::{JoinGroupRequest, SyncGroupRequest};

use crate::classic::{self, ClassicGroup, Client, MemberId};
use crate::records::{Entry, LONGEST_TEXT_BYTES};
use crate::{Commit, Committed, Offsets, Record, RecordError, Step, Ticket, text};

/// About what a group costs in memory, besides its id, members and offsets.
const GROUP_BYTES: usize = 1024;
/// Every offset's record repeats the group's id, so a small request could write a huge batch.
const LARGEST_COMMIT_BYTES: usize = 16 << 20;

pub struct Shard {
    config: Arc<BrokerConfig>,
    groups: BTreeMap<String, Group>,
    /// When each group with members next needs a look. A heartbeat only moves deadlines later, so
    /// it leaves this alone, and the look finds nothing to do.
    timers: BTreeSet<(u64, String)>,
    /// When expired offsets are next looked for; `None` while there are no groups.
    sweep_at_ms: Option<u64>,
    memory_bytes: usize,
}

struct Group {
    /// A group that only commits offsets is an empty classic one.
    classic: ClassicGroup,
    offsets: Offsets,
    timer_ms: Option<u64>,
    memory_bytes: usize,
}

impl Group {
    fn forget_offsets(&mut self, step: &mut Step, is_doomed: impl Fn(&str, &Committed) -> bool) {
        for (topic, partition) in self.offsets.remove_if(is_doomed) {
            step.records.push(Record::offset(self.classic.id(), &topic, partition, None));
        }
    }

    fn delete(&mut self, step: &mut Step) {
        self.forget_offsets(step, |_, _| true);
        step.records.push(Record::group(self.classic.id(), None));
        self.classic = ClassicGroup::new(self.classic.id());
    }
}

impl Shard {
    pub fn new(config: Arc<BrokerConfig>) -> Self {
        let (groups, timers) = Default::default();
        Self { config, groups, timers, sweep_at_ms: None, memory_bytes: 0 }
    }

    /// About how much memory the groups take.
    pub fn memory_bytes(&self) -> usize {
        self.memory_bytes
    }

    /// Runs `change` on a group, which exists afterwards only if there is something to remember.
    fn update<T>(
        &mut self,
        step: &mut Step,
        group_id: &str,
        change: impl FnOnce(&mut Group, &mut Step) -> T,
    ) -> T {
        let (id, mut group) = self.groups.remove_entry(group_id).unwrap_or_else(|| {
            let (classic, offsets) = (ClassicGroup::new(group_id), Offsets::default());
            (group_id.to_owned(), Group { classic, offsets, timer_ms: None, memory_bytes: 0 })
        });
        let result = change(&mut group, step);

        let timer_ms = group.classic.next_deadline_ms();
        if timer_ms != group.timer_ms {
            if let Some(at_ms) = group.timer_ms {
                self.timers.remove(&(at_ms, id.clone()));
            }
            self.timers.extend(timer_ms.map(|at_ms| (at_ms, id.clone())));
            group.timer_ms = timer_ms;
        }
        self.memory_bytes -= group.memory_bytes;
        if !(group.classic.is_blank() && group.offsets.is_empty()) {
            group.memory_bytes = GROUP_BYTES
                + 3 * id.len()
                + group.classic.memory_bytes()
                + group.offsets.memory_bytes();
            self.memory_bytes += group.memory_bytes;
            self.groups.insert(id, group);
            self.sweep_at_ms.get_or_insert(next_sweep_ms(&self.config, step));
        }
        result
    }

    /// Applies one record of the log. Call [`Self::finish_loading`] after the last.
    pub fn replay(
        &mut self,
        step: &mut Step,
        key: &[u8],
        value: Option<&[u8]>,
    ) -> Result<(), RecordError> {
        match Entry::read(key, value)? {
            Some(Entry::Offset { group_id, topic, partition, value }) => {
                self.update(step, group_id, |group, _| match value {
                    Some(committed) => group.offsets.insert(topic, partition, committed),
                    None => group.offsets.remove(topic, partition),
                });
            }
            Some(Entry::Group { group_id, value }) => self.update(step, group_id, |group, _| {
                group.classic = match value {
                    Some(stored) => ClassicGroup::restore(group_id, stored),
                    None => ClassicGroup::new(group_id),
                };
            }),
            None => {}
        }
        Ok(())
    }

    /// Gives every member a whole session in which to find its new coordinator.
    pub fn finish_loading(&mut self, step: &mut Step) {
        self.update_all(step, |group, step| group.classic.restart_sessions(step));
    }

    fn update_all(&mut self, step: &mut Step, change: impl Fn(&mut Group, &mut Step)) {
        for id in self.groups.keys().cloned().collect::<Vec<_>>() {
            self.update(step, &id, &change);
        }
    }

    /// Answered through `step`, or a later one, under `ticket`.
    pub fn join(
        &mut self,
        step: &mut Step,
        ticket: Ticket,
        client: &Client,
        request: &JoinGroupRequest,
    ) {
        let config = self.config.clone();
        match check_group_id(&request.group_id) {
            Ok(()) => self.update(step, &request.group_id, |group, step| {
                group.classic.join(step, &config, ticket, client, request);
            }),
            Err(error) => classic::refuse_join(step, ticket, &request.member_id, error),
        }
    }

    /// Answered through `step`, or a later one, under `ticket`.
    pub fn sync(&mut self, step: &mut Step, ticket: Ticket, request: &SyncGroupRequest) {
        match check_group_id(&request.group_id) {
            Ok(()) => self.update(step, &request.group_id, |group, step| {
                group.classic.sync(step, ticket, request);
            }),
            Err(error) => classic::refuse_sync(step, ticket, error),
        }
    }

    pub fn heartbeat(
        &mut self,
        step: &mut Step,
        group_id: &str,
        member: MemberId,
        generation: i32,
    ) -> Result<(), ResponseError> {
        check_group_id(group_id)?;
        let group = self.groups.get_mut(group_id).ok_or(ResponseError::UnknownMemberId)?;
        group.classic.heartbeat(step, member, generation)
    }

    /// Returns a result for each of `members`.
    pub fn leave(
        &mut self,
        step: &mut Step,
        group_id: &str,
        members: &[MemberId],
    ) -> Result<Vec<Result<(), ResponseError>>, ResponseError> {
        check_group_id(group_id)?;
        Ok(self.update(step, group_id, |group, step| group.classic.leave(step, members)))
    }

    /// Returns a result for each of `commits`. A negative `generation` commits from outside the
    /// group, which is allowed while it has no members.
    pub fn commit(
        &mut self,
        step: &mut Step,
        group_id: &str,
        member: MemberId,
        generation: i32,
        commits: &[Commit],
    ) -> Result<Vec<Result<(), ResponseError>>, ResponseError> {
        // Unlike the other requests, this one takes an empty id: old clients use it by default.
        if group_id.len() > LONGEST_TEXT_BYTES {
            return Err(ResponseError::InvalidGroupId);
        }
        if generation >= 0 && !self.groups.contains_key(group_id) {
            return Err(ResponseError::GroupIdNotFound);
        }
        let longest_metadata_bytes = self.config.offset_metadata_max_bytes;
        self.update(step, group_id, |group, step| {
            group.classic.admit_commit(step, member, generation)?;
            let growth_bytes =
                commits.iter().map(|commit| group.offsets.growth_bytes(commit)).sum();
            if commits.len().saturating_mul(group_id.len()) > LARGEST_COMMIT_BYTES
                || !step.has_room(group_id, growth_bytes)
            {
                return Err(ResponseError::InvalidCommitOffsetSize);
            }
            let now_ms = step.now.wall_ms;
            let store = |commit: &Commit| {
                if commit.metadata.len() > longest_metadata_bytes {
                    return Err(ResponseError::OffsetMetadataTooLarge);
                }
                let committed = Committed {
                    offset: commit.offset,
                    leader_epoch: commit.leader_epoch,
                    metadata: text(commit.metadata),
                    committed_at_ms: now_ms,
                    expires_at_ms: commit
                        .retention_ms
                        .map(|kept_ms| now_ms.saturating_add(kept_ms)),
                    topic_id: commit.topic_id,
                };
                let Commit { topic, partition, .. } = *commit;
                step.records.push(Record::offset(group_id, topic, partition, Some(&committed)));
                group.offsets.insert(topic, partition, committed);
                Ok(())
            };
            Ok(commits.iter().map(store).collect())
        })
    }

    pub fn offsets(&self, group_id: &str) -> Option<&Offsets> {
        self.groups.get(group_id).map(|group| &group.offsets)
    }

    pub fn describe(&self, group_id: &str) -> Option<DescribedGroup> {
        self.groups.get(group_id).map(|group| group.classic.describe())
    }

    pub fn list(&self) -> impl Iterator<Item = ListedGroup> {
        self.groups.values().map(|group| group.classic.listed())
    }

    /// Deletes a group that has no members, with its offsets.
    pub fn delete(&mut self, step: &mut Step, group_id: &str) -> Result<(), ResponseError> {
        if !self.groups.get(group_id).ok_or(ResponseError::GroupIdNotFound)?.classic.is_empty() {
            return Err(ResponseError::NonEmptyGroup);
        }
        self.update(step, group_id, Group::delete);
        Ok(())
    }

    /// Drops the offsets of deleted topics, which `exists` knows by name and offset.
    pub fn retain_topics(&mut self, step: &mut Step, exists: impl Fn(&str, &Committed) -> bool) {
        self.update_all(step, |group, step| {
            group.forget_offsets(step, |topic, committed| !exists(topic, committed));
        });
    }

    /// When to call [`Self::tick`] next, in steady time.
    pub fn next_deadline_ms(&self) -> Option<u64> {
        self.timers.first().map(|(at_ms, _)| *at_ms).into_iter().chain(self.sweep_at_ms).min()
    }

    /// Acts on every deadline that has passed.
    pub fn tick(&mut self, step: &mut Step) {
        let now_ms = step.now.steady_ms;
        let due = self.timers.iter().take_while(|(at_ms, _)| *at_ms <= now_ms);
        for id in due.map(|(_, id)| id.clone()).collect::<Vec<_>>() {
            self.update(step, &id, |group, step| group.classic.tick(step));
        }
        if self.sweep_at_ms.is_some_and(|at_ms| at_ms <= now_ms) {
            // Any group that outlives the sweep schedules the next.
            self.sweep_at_ms = None;
            self.expire_offsets(step);
        }
    }

    fn expire_offsets(&mut self, step: &mut Step) {
        let now_ms = step.now.wall_ms;
        let cutoff_ms = now_ms - self.config.offsets_retention_minutes as i64 * 60_000;
        self.update_all(step, |group, step| {
            let Some(usage) = group.classic.offset_usage() else { return };
            group.forget_offsets(step, |topic, committed| {
                // A commit from outside an empty group, such as a reset, counts as use.
                let used_at_ms = committed.committed_at_ms.max(usage.emptied_at_ms);
                let is_old = committed
                    .expires_at_ms
                    .map_or(used_at_ms <= cutoff_ms, |at_ms| at_ms <= now_ms);
                is_old && !usage.topics.contains(topic)
            });
            if group.offsets.is_empty() && group.classic.is_deserted() {
                group.delete(step);
            }
        });
    }
}

fn next_sweep_ms(config: &BrokerConfig, step: &Step) -> u64 {
    step.now.steady_ms.saturating_add(config.offsets_retention_check_interval_ms)
}

fn check_group_id(group_id: &str) -> Result<(), ResponseError> {
    let is_valid = (1..=LONGEST_TEXT_BYTES).contains(&group_id.len());
    if is_valid { Ok(()) } else { Err(ResponseError::InvalidGroupId) }
}
