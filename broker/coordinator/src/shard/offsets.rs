//! Committing, reading and deleting offsets, inside transactions and outside them.

use klamm_protocol::ResponseError;

use super::Shard;
use crate::records::LONGEST_TEXT_BYTES;
use crate::{Commit, Committed, Committer, Offsets, Record, Step, text};

/// Every offset's record repeats the group's id, so a small request could write a huge batch.
const LARGEST_COMMIT_BYTES: usize = 16 << 20;

/// A result for each partition, or one error for them all.
pub type Outcomes = Result<Vec<Result<(), ResponseError>>, ResponseError>;

impl Shard {
    /// Commits outside a transaction.
    pub fn commit(
        &mut self,
        step: &mut Step,
        group_id: &str,
        by: &Committer,
        commits: &[Commit],
    ) -> Outcomes {
        self.commit_through(step, group_id, by, commits, |step, records| {
            step.records.extend(records);
            Ok(())
        })
    }

    /// Commits, and hands the records to `append` before anything changes. A transaction's records
    /// go that way, since the log may refuse its producer. They wait for [`Self::end_transaction`].
    pub fn commit_through(
        &mut self,
        step: &mut Step,
        group_id: &str,
        by: &Committer,
        commits: &[Commit],
        append: impl FnOnce(&mut Step, Vec<Record>) -> Result<(), ResponseError>,
    ) -> Outcomes {
        // Unlike the other requests, this one takes an empty id: old clients use it by default.
        if group_id.len() > LONGEST_TEXT_BYTES {
            return Err(ResponseError::InvalidGroupId);
        }
        if by.epoch >= 0 && !self.groups.contains_key(group_id) {
            return Err(ResponseError::GroupIdNotFound);
        }
        let longest_metadata_bytes = self.config.offset_metadata_max_bytes;
        let fits = |commit: &&Commit| commit.metadata.len() <= longest_metadata_bytes;
        self.update_offsets(step, group_id, |group, step| {
            match &group.consumer {
                Some(consumer) => consumer.admit_commit(by, commits)?,
                None => group.classic.admit_commit(step, by)?,
            }
            let growths = commits.iter().map(|it| group.offsets.growth_bytes(it, by.producer_id));
            if commits.len().saturating_mul(group_id.len()) > LARGEST_COMMIT_BYTES
                || !step.has_room(group_id, growths.sum())
            {
                return Err(ResponseError::InvalidCommitOffsetSize);
            }
            let now_ms = step.now.wall_ms;
            let accepted: Vec<_> =
                commits.iter().filter(fits).map(|commit| (commit, stamp(commit, now_ms))).collect();
            let records = accepted.iter().map(|(commit, committed)| {
                Record::offset(group_id, commit.topic, commit.partition, Some(committed))
            });
            append(step, records.collect())?;
            for (commit, committed) in accepted {
                group.offsets.insert(commit.topic, commit.partition, committed, by.producer_id);
            }
            Ok(())
        })?;
        if commits.iter().any(|commit| fits(&commit)) {
            self.note_transaction(by.producer_id, group_id);
        }
        let outcomes = commits.iter().map(|commit| fits(&commit).then_some(()));
        Ok(outcomes.map(|it| it.ok_or(ResponseError::OffsetMetadataTooLarge)).collect())
    }

    pub(super) fn note_transaction(&mut self, producer_id: Option<i64>, group_id: &str) {
        if let Some(producer_id) = producer_id {
            self.transactions.entry(producer_id).or_default().insert(group_id.to_owned());
        }
    }

    /// Settles a producer's pending offsets. Its marker is in the log, and stands for this.
    pub fn end_transaction(&mut self, step: &mut Step, producer_id: i64, is_commit: bool) {
        for id in self.transactions.remove(&producer_id).unwrap_or_default() {
            self.update_offsets(step, &id, |group, _| group.offsets.settle(producer_id, is_commit));
        }
    }

    pub fn offsets(&self, group_id: &str) -> Option<&Offsets> {
        self.groups.get(group_id).map(|group| &group.offsets)
    }

    /// A member on the consumer protocol may read offsets only in its current epoch.
    pub fn admit_fetch(
        &self,
        group_id: &str,
        member_id: Option<&str>,
        epoch: i32,
    ) -> Result<(), ResponseError> {
        self.consumer(group_id).map_or(Ok(()), |group| group.admit_fetch(member_id, epoch))
    }

    /// Writes a record that changes nothing. An answer that waits for it cannot come from a
    /// coordinator that has been replaced and has yet to hear of it.
    pub fn confirm(&self, step: &mut Step) {
        step.records.push(Record::offset("", "", 0, None));
    }

    /// Deletes the offsets of those `partitions` whose topic no member reads.
    pub fn delete_offsets(
        &mut self,
        step: &mut Step,
        group_id: &str,
        partitions: &[(&str, i32)],
    ) -> Outcomes {
        let group = self.groups.get(group_id).ok_or(ResponseError::GroupIdNotFound)?;
        let in_use = group.subscribed_topics()?;
        let is_free = |topic: &str| in_use.as_ref().is_some_and(|topics| !topics.contains(topic));
        let doomed = partitions.iter().filter(|(topic, _)| is_free(topic));
        let doomed = doomed.map(|&(topic, partition)| (topic.to_owned(), partition)).collect();
        self.update(step, group_id, |group, step| group.forget_offsets(step, doomed));
        let outcomes = partitions.iter().map(|(topic, _)| is_free(topic).then_some(()));
        Ok(outcomes.map(|it| it.ok_or(ResponseError::GroupSubscribedToTopic)).collect())
    }

    /// Drops the offsets of deleted topics, which `exists` knows by name and offset.
    pub fn retain_topics(&mut self, step: &mut Step, exists: impl Fn(&str, &Committed) -> bool) {
        self.update_all(step, |group, step| {
            let doomed = group.offsets.select(|topic, committed| !exists(topic, committed));
            group.forget_offsets(step, doomed);
        });
    }
}

fn stamp(commit: &Commit, now_ms: i64) -> Committed {
    Committed {
        offset: commit.offset,
        leader_epoch: commit.leader_epoch,
        metadata: text(commit.metadata),
        committed_at_ms: now_ms,
        expires_at_ms: commit.retention_ms.map(|kept_ms| now_ms.saturating_add(kept_ms)),
        topic_id: commit.topic_id,
    }
}
