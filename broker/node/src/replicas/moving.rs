//! Which of this broker's data directories each replica is in.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use klamm_metadata::check_topic_name;
use klamm_protocol::{PartitionId, ResponseError};
use klamm_storage::{Move, MoveRefusal, Store};

use super::Replicas;
use super::disks::Rate;

const MOST_WISHES: usize = 10_000;

/// The directories wanted for replicas that have yet to arrive, by topic and partition.
#[derive(Default)]
pub(super) struct Wishes(BTreeMap<(String, i32), PathBuf>);

impl Wishes {
    fn note(&mut self, topic: &str, index: i32, directory: &Path) {
        if self.0.len() >= MOST_WISHES {
            self.0.pop_first();
        }
        self.0.insert((topic.to_owned(), index), directory.to_owned());
    }

    pub fn take(&mut self, topic: &str, index: i32) -> Option<PathBuf> {
        if self.0.is_empty() { None } else { self.0.remove(&(topic.to_owned(), index)) }
    }
}

impl Replicas {
    /// Starts moving a replica to `target`, and cancels any other move of it. A replica that is not
    /// here is refused, but will be put there if it comes.
    pub fn move_to(&self, target: &Store, topic: &str, index: i32) -> Result<(), ResponseError> {
        if target.has_failed() {
            return Err(ResponseError::KafkaStorageError);
        }
        if self.settings().is_cordoned(target.path()) {
            return Err(ResponseError::InvalidReplicaAssignment);
        }
        let mut applying = self.applying.lock();
        let image = self.applied.borrow().clone();
        let known = image.topic(topic).filter(|topic| topic.partition(index).is_some());
        let id = known.map(|topic| PartitionId { topic: topic.id, index });
        match id.map_or(Err(MoveRefusal::Absent), |id| self.store.begin_move(id, target)) {
            Ok(()) => {
                self.moves_wanted.notify_one();
                Ok(())
            }
            Err(MoveRefusal::Unusable) => Err(ResponseError::KafkaStorageError),
            Err(MoveRefusal::Absent) => {
                if check_topic_name(topic).is_ok() {
                    applying.wishes.note(topic, index, target.path());
                }
                let unknown = ResponseError::UnknownTopicOrPartition;
                Err(id.map_or(unknown, |_| ResponseError::ReplicaNotAvailable))
            }
        }
    }

    /// One at a time, which is kindest to the disks and keeps the rate simple.
    pub(super) async fn move_logs(self: Arc<Self>) {
        loop {
            match self.store.next_move() {
                Some(next) => self.carry_out(next).await,
                None => self.moves_wanted.notified().await,
            }
        }
    }

    async fn carry_out(&self, mut moving: Move) {
        let partition = format!("{}-{}", moving.log().topic_name(), moving.log().id().index);
        loop {
            let rate = || self.settings().replica_alter_log_dirs_io_max_bytes_per_second;
            let rate = Rate::running(rate).await;
            match moving.step(rate.step_bytes()).await {
                Ok(Some(bytes)) => rate.pay_for(bytes).await,
                Ok(None) => return tracing::info!(%partition, "moved to another directory"),
                Err(error) if error.kind() == ErrorKind::Interrupted => return,
                Err(error) => {
                    return tracing::error!(
                        %partition,
                        "cannot move this replica, which stays in its directory: {error}; \
                         check both disks, then ask for the move again"
                    );
                }
            }
        }
    }
}
