//! Starting, using and stopping one node's quorum.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use klamm_host::{Entropy, Host};
use klamm_protocol::id_text;
use tokio::sync::{Notify, mpsc, oneshot, watch};
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};
use tracing::Instrument;

use crate::leadership::{self, COMMIT_DEADLINE, Mandate, NO_LEADER_YET, Proposal};
use crate::member::Member;
use crate::message::{Refusal, encode};
use crate::network::{Clients, Network};
use crate::raft::{self, Raft, Runtime, Voter};
use crate::store::{Database, Founders, LogStore, Machine};
use crate::{
    ChangeError, Progress, ProposeError, QuorumOptions, Roster, StartError, StateMachine, Status,
    Transport, VoterChange, recovery, steward, voters,
};

/// Further proposers wait their turn.
const QUEUED_PROPOSALS: usize = 64;

/// A handle to this node's part in the quorum, which stops when the last handle is dropped.
#[derive(Clone)]
pub struct Quorum {
    member: Arc<Member>,
    proposals: mpsc::Sender<Proposal>,
    stop: CancellationToken,
    _stop_on_drop: Arc<DropGuard>,
}

impl Quorum {
    /// Opens the store and restores its snapshot into `machine`. It does not wait for other nodes.
    pub async fn start(
        host: Host,
        options: QuorumOptions,
        machine: impl StateMachine,
        transport: impl Transport,
    ) -> Result<Self, StartError> {
        let QuorumOptions { node_id, disk_id, directory, voters, expected_cluster_id, .. } =
            options;
        let unusable = |cause| StartError::Store { directory: directory.clone(), cause };
        let new_voter = Voter { node_id, disk_id, store_id: host.entropy.next_u64() as u32 };
        let (database, mut contents) =
            Database::open(host.disk.clone(), directory.clone(), new_voter)
                .await
                .map_err(unusable)?;

        let me = contents.voter;
        if (me.node_id, me.disk_id) != (node_id, disk_id) {
            let cause = format!("it belongs to {me}, not {new_voter}; mount the right volume");
            return Err(unusable(io::Error::other(cause)));
        }
        let charter = contents.charter.take();
        let cluster_id = charter.as_ref().map(|charter| charter.cluster_id);
        if let Some((found, expected)) = cluster_id.zip(expected_cluster_id)
            && found != expected
        {
            let (found, expected) = (id_text(found), id_text(expected));
            return Err(StartError::OtherCluster { found, expected });
        }

        let network = Arc::new(Network::new(transport, voters, cluster_id));
        let snapshot_due = Arc::new(Notify::new());
        let mut machine = Machine::new(machine, database.clone(), snapshot_due.clone());
        if let Some(point) = &options.recover_from {
            let store = (&database, &mut contents);
            let recovery = recovery::recover_if_named(point, &host, &network, store, &mut machine);
            recovery.await.map_err(unusable)?;
        }
        let me = contents.voter;
        let log = LogStore::new(database.clone(), contents);
        let raft = start_raft(
            host.entropy.next_u64(),
            me,
            raft::config(options.snapshot_interval_entries),
            Clients(network.clone()),
            log.clone(),
            machine,
        );
        let status =
            Status { cluster_id, blocker: Some(NO_LEADER_YET.into()), ..Status::default() };
        let member = Member {
            me,
            expected_cluster_id,
            raft: raft.await?,
            network,
            database,
            log,
            status: watch::Sender::new(status),
            roster: watch::Sender::default(),
            change_lock: Default::default(),
            charter_lock: Default::default(),
            next_seed: host.entropy.next_u64().into(),
        };
        let founders = charter.map(|charter| charter.founders).unwrap_or_default();
        Ok(Self::spawn(Arc::new(member), host.entropy, founders, snapshot_due))
    }

    fn spawn(
        member: Arc<Member>,
        entropy: Arc<dyn Entropy>,
        founders: Founders,
        snapshot_due: Arc<Notify>,
    ) -> Self {
        let (proposals, queue) = mpsc::channel(QUEUED_PROPOSALS);
        let stop = CancellationToken::new();
        let quorum = Self {
            member: member.clone(),
            proposals,
            stop: stop.clone(),
            _stop_on_drop: Arc::new(stop.clone().drop_guard()),
        };
        let tasks = async move {
            let mandate = watch::Sender::new(Mandate::None);
            let snapshots = async {
                snapshot_due.notified().await;
                while member.raft.trigger().snapshot().await.is_ok() {
                    snapshot_due.notified().await;
                }
                std::future::pending().await
            };
            tokio::select! {
                biased;
                () = stop.cancelled() => {}
                () = leadership::observe(&member, &mandate) => {}
                () = leadership::lead(&member, mandate.subscribe(), queue) => {}
                () = leadership::make_way(&member, mandate.subscribe()) => {}
                () = steward::run(&member, entropy, founders) => {}
                () = snapshots => {}
            }
        };
        tokio::spawn(quorum.member.seeded(Box::pin(tasks)).in_current_span());
        quorum
    }

    /// Answers a request that another node's `Transport` carried here.
    pub async fn handle(&self, request: Bytes) -> Bytes {
        let reply = match postcard::from_bytes(&request) {
            Ok(request) => self.member.seeded(Box::pin(self.member.answer(request))).await,
            Err(_) => Err(Refusal::Malformed),
        };
        encode(&reply)
    }

    /// Commits and applies an entry, and returns its index. `term` is what `Status::leading` was
    /// when the entry was decided on. Entries are committed one at a time, in the order proposed.
    pub async fn propose(&self, term: u64, entry: Bytes) -> Result<u64, ProposeError> {
        let (outcome, decided) = oneshot::channel();
        let queued = self.proposals.send(Proposal { term, entry, outcome }).await;
        queued.map_err(|_| ProposeError::NotLeading)?;
        decided.await.unwrap_or(Err(ProposeError::Unknown))
    }

    /// Returns once the change is committed. Only a leader can finish one.
    pub async fn change_voters(
        &self,
        change: VoterChange,
        patience: Duration,
    ) -> Result<(), ChangeError> {
        self.member.seeded(Box::pin(voters::change(&self.member, change, patience))).await
    }

    /// The newest that this node knows of.
    pub fn roster(&self) -> watch::Receiver<Roster> {
        self.member.roster.subscribe()
    }

    /// Tells this node of a roster. One that does not vote gets no entries, so it has no other news.
    pub fn learn(&self, roster: &Roster) {
        self.member.learn(roster);
    }

    pub fn status(&self) -> watch::Receiver<Status> {
        self.member.status.subscribe()
    }

    /// Only a leader knows of the other nodes' progress.
    pub fn progress(&self) -> Progress {
        leadership::progress(&self.member)
    }

    /// Hands leadership over, if this node has it, and stops. Requests must still reach `handle`
    /// meanwhile.
    pub async fn shutdown(&self) {
        let member = &self.member;
        self.stop.cancel();
        member.status.send_modify(|status| status.stand_down("this node is stopping".into()));
        let stopping = async {
            leadership::hand_over(member).await;
            member.raft.shutdown().await.ok();
            member.database.drain().await;
        };
        if timeout(COMMIT_DEADLINE, member.seeded(Box::pin(stopping))).await.is_err() {
            tracing::warn!("the quorum's last writes did not finish; check the disk");
        }
    }
}

/// Not generic, so that openraft is compiled in this crate and not in its user's.
fn start_raft(
    seed: u64,
    me: Voter,
    config: openraft::Config,
    clients: Clients,
    log: LogStore,
    machine: Machine,
) -> futures::future::BoxFuture<'static, Result<Raft, StartError>> {
    Box::pin(Runtime::scope(seed, async move {
        let raft = Raft::new(me, Arc::new(config), clients, log, machine).await;
        raft.map_err(|error| StartError::Raft(error.to_string()))
    }))
}
