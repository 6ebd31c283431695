//! One node's part in the quorum: the state that its tasks share, and its answers to other nodes.

use std::fmt::Display;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use klamm_protocol::id_text;
use openraft::Precondition;
use openraft::async_runtime::WatchReceiver;
use tokio::sync::{Mutex, watch};
use uuid::Uuid;

use crate::message::{Answer, Call, Presence, Refusal, Reply, Request};
use crate::network::Network;
use crate::raft::{Metrics, Raft, Runtime, Snapshot, Step, Voter};
use crate::store::{Charter, Database, Founders, LogStore};
use crate::{Roster, Status};

pub struct Member {
    pub me: Voter,
    pub expected_cluster_id: Option<Uuid>,
    pub raft: Raft,
    pub network: Arc<Network>,
    pub database: Database,
    pub log: LogStore,
    pub status: watch::Sender<Status>,
    /// The newest that this node has heard of, from its own log or from anyone else.
    pub roster: watch::Sender<Roster>,
    /// Held while the voters are changed.
    pub change_lock: Mutex<()>,
    /// Held while the charter is written, so that only one ever is.
    pub charter_lock: Mutex<()>,
    pub next_seed: AtomicU64,
}

impl Member {
    /// Openraft draws randomness from a seed that every task calling it must carry.
    pub fn seeded<F: Future>(&self, future: F) -> impl Future<Output = F::Output> + use<F> {
        Runtime::scope(self.next_seed.fetch_add(1, Ordering::Relaxed), future)
    }

    pub fn metrics(&self) -> Metrics {
        self.raft.metrics().borrow_watched().clone()
    }

    pub fn cluster_id(&self) -> Option<Uuid> {
        self.network.cluster_id.get().copied().or(self.expected_cluster_id)
    }

    pub fn presence(&self) -> Presence {
        Presence {
            cluster_id: self.cluster_id(),
            listed: self.network.book.founding_list(),
            leads: self.status.borrow().leading.is_some(),
            roster: self.roster.borrow().clone(),
            ..Presence::new(self.me, &self.metrics().membership_config, self.log.last())
        }
    }

    pub fn learn(&self, roster: &Roster) {
        self.roster.send_if_modified(|known| known.adopt(roster, self.cluster_id()));
    }

    /// Commits `step`, unless the voters have changed since `seen`. Gives metrics that show it.
    pub async fn reconfigure(&self, seen: &Metrics, step: Step) -> Option<Metrics> {
        tracing::info!(%step, "changing the quorum's members");
        let last_membership_log_id = *seen.membership_config.log_id();
        let unchanged = [Precondition::LastMembershipLogId { last_membership_log_id }];
        let written = self.raft.change_membership_if(step, false, unchanged).await;
        let written = written.inspect_err(|error| tracing::info!(%error, "the change failed"));
        let entry = Some(written.ok()?.log_id);
        let is_shown = |now: &Metrics| *now.committed_membership_config.log_id() >= entry;
        self.raft.wait(None).metrics(is_shown, "a change is shown").await.ok()
    }

    /// Binds this node to a cluster unless it has one, and returns the one it is bound to.
    pub async fn bind(&self, charter: Charter) -> io::Result<Uuid> {
        let _only_writer = self.charter_lock.lock().await;
        if let Some(bound) = self.network.cluster_id.get() {
            return Ok(*bound);
        }
        let cluster_id = charter.cluster_id;
        self.database.save_charter(charter).await.inspect_err(|error| self.fail(error))?;
        self.network.cluster_id.get_or_init(|| cluster_id);
        self.status.send_modify(|status| status.cluster_id = Some(cluster_id));
        tracing::info!(cluster_id = id_text(cluster_id), "this node now belongs to a cluster");
        Ok(cluster_id)
    }

    /// Reports that the quorum cannot go on. The first cause is kept.
    pub fn fail(&self, cause: impl Display) {
        let failure = format!("the quorum stopped: {cause}; mend the cause and restart this node");
        self.status.send_modify(|status| {
            let failure = status.failure.get_or_insert(failure).clone();
            status.stand_down(failure);
        });
    }

    pub async fn answer(&self, request: Request) -> Reply {
        let Request::Raft { cluster_id, to, call } = request else {
            return Ok(Answer::Presence(Box::new(self.presence())));
        };
        self.admit(cluster_id, to).await?;
        let raft = &self.raft;
        Ok(match *call {
            Call::Append(request) => {
                Answer::Append(raft.append_entries(request).await.map_err(stopped)?.into())
            }
            Call::PreVote(request) => Answer::Vote(raft.pre_vote(request).await.map_err(stopped)?),
            Call::Vote(request) => Answer::Vote(raft.vote(request).await.map_err(stopped)?),
            Call::Snapshot { vote, meta, data } => {
                let installed = raft.install_full_snapshot(vote, Snapshot { meta, snapshot: data });
                Answer::Snapshot(installed.await.map_err(stopped)?.vote)
            }
            Call::Transfer(request) => {
                Answer::Transfer(raft.handle_transfer_leader(request).await.map_err(stopped)?)
            }
        })
    }

    /// An empty node joins the first cluster that calls it by its present disk.
    async fn admit(&self, theirs: Uuid, wanted: Voter) -> Result<(), Refusal> {
        let check = |ours| match ours == theirs {
            true => Ok(()),
            false => Err(Refusal::OtherCluster { ours, theirs }),
        };
        let bound = self.network.cluster_id.get().copied();
        bound.or(self.expected_cluster_id).map_or(Ok(()), check)?;
        if wanted != self.me {
            return Err(Refusal::OtherVoter { wanted, found: self.me });
        }
        if bound.is_none() {
            let charter = Charter { cluster_id: theirs, founders: Founders::new() };
            check(self.bind(charter).await.map_err(stopped)?)?;
        }
        Ok(())
    }
}

impl Status {
    pub(crate) fn stand_down(&mut self, reason: String) {
        (self.leader, self.leading, self.caught_up) = (None, None, false);
        self.blocker = Some(reason);
    }
}

fn stopped(cause: impl Display) -> Refusal {
    Refusal::Stopped(cause.to_string())
}
