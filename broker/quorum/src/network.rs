//! Calls to other voters, each with a deadline.

use std::collections::BTreeMap;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use futures::future::{BoxFuture, join_all};
use klamm_protocol::NodeId;
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendResult, SnapshotResponse, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::{EmptyNode, RaftNetworkFactory, RaftNetworkV2};
use tokio::sync::Notify;
use tokio::time::timeout;
use uuid::Uuid;

use crate::message::{Answer, Call, Presence, Refusal, Reply, Request, encode};
use crate::raft::{SILENCE_LIMIT, SNAPSHOT_DEADLINE, Snapshot, Types, Vote, Voter};
use crate::{Address, Transport};

/// For calls that wait for the other node's disk.
const SYNCED_CALL_DEADLINE: Duration = Duration::from_secs(2);

/// `Transport` as a trait object, so that openraft is compiled once, here.
trait AnyTransport: Send + Sync {
    fn call<'a>(&'a self, to: &'a Address, request: Bytes) -> BoxFuture<'a, io::Result<Bytes>>;
}

impl<T: Transport> AnyTransport for T {
    fn call<'a>(&'a self, to: &'a Address, request: Bytes) -> BoxFuture<'a, io::Result<Bytes>> {
        Box::pin(Transport::call(self, to, request))
    }
}

pub struct Network {
    transport: Box<dyn AnyTransport>,
    pub addresses: BTreeMap<NodeId, Address>,
    /// Set once it is synced to the store.
    pub cluster_id: OnceLock<Uuid>,
    /// Signalled when a call finds a node on another disk than the one it was meant for.
    pub met_other_voter: Notify,
    /// While set, Raft's calls fail unsent.
    pub muted: AtomicBool,
}

impl Network {
    pub fn new(transport: impl Transport, voters: Vec<Address>, cluster_id: Option<Uuid>) -> Self {
        Self {
            transport: Box::new(transport),
            addresses: voters.into_iter().map(|address| (address.node_id, address)).collect(),
            cluster_id: cluster_id.map(OnceLock::from).unwrap_or_default(),
            met_other_voter: Notify::new(),
            muted: AtomicBool::new(false),
        }
    }

    /// Asks every listed node but this one who it is.
    pub async fn probe_others(&self, me: NodeId) -> BTreeMap<NodeId, Result<Presence, String>> {
        let probes = self.addresses.keys().filter(|id| **id != me).map(|&id| async move {
            let presence = match self.call(id, &Request::Probe, SILENCE_LIMIT).await {
                Ok(Answer::Presence(presence)) if presence.voter.node_id == id => Ok(presence),
                Ok(Answer::Presence(presence)) => {
                    Err(format!("its address leads to node {}", presence.voter.node_id))
                }
                Ok(_) => Err(wrong_answer().to_string()),
                Err(error) => Err(error.to_string()),
            };
            (id, presence)
        });
        join_all(probes).await.into_iter().collect()
    }

    async fn call(&self, to: NodeId, request: &Request, deadline: Duration) -> io::Result<Answer> {
        let address = self.addresses.get(&to).ok_or_else(|| {
            io::Error::other(format!("node {to} is missing from controller.quorum.voters"))
        })?;
        let reply = timeout(deadline, self.transport.call(address, encode(request))).await??;
        let reply: Reply = postcard::from_bytes(&reply).map_err(io::Error::other)?;
        if let Err(Refusal::OtherVoter { .. }) = reply {
            self.met_other_voter.notify_one();
        }
        reply.map_err(io::Error::other)
    }
}

fn wrong_answer() -> io::Error {
    io::Error::other("the reply does not match the request")
}

fn failed(error: io::Error) -> Unreachable<Types> {
    Unreachable::new(&error)
}

pub struct Clients(pub Arc<Network>);

impl RaftNetworkFactory<Types> for Clients {
    type Network = Client;

    async fn new_client(&mut self, to: Voter, _: &EmptyNode) -> Client {
        Client { network: self.0.clone(), to }
    }
}

pub struct Client {
    network: Arc<Network>,
    to: Voter,
}

impl Client {
    async fn call(&self, call: Call, deadline: Duration) -> Result<Answer, Unreachable<Types>> {
        if self.network.muted.load(Ordering::Relaxed) {
            return Err(failed(io::Error::other("this leader is making way for another")));
        }
        let cluster_id = self.network.cluster_id.get().copied();
        let cluster_id =
            cluster_id.ok_or_else(|| failed(io::Error::other("this node is in no cluster")))?;
        let request = Request::Raft { cluster_id, to: self.to, call: Box::new(call) };
        self.network.call(self.to.node_id, &request, deadline).await.map_err(failed)
    }

    async fn ask_for_vote(&self, call: Call) -> Result<VoteResponse<Types>, RPCError<Types>> {
        match self.call(call, SYNCED_CALL_DEADLINE).await? {
            Answer::Vote(response) => Ok(response),
            _ => Err(failed(wrong_answer()).into()),
        }
    }
}

impl RaftNetworkV2<Types> for Client {
    type SnapshotData = Bytes;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendResult<Types>, RPCError<Types>> {
        let is_heartbeat = request.entries.is_empty();
        let deadline = if is_heartbeat { SILENCE_LIMIT } else { SYNCED_CALL_DEADLINE };
        match self.call(Call::Append(request), deadline).await? {
            Answer::Append(appended) => Ok(appended.into()),
            _ => Err(failed(wrong_answer()).into()),
        }
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.ask_for_vote(Call::Vote(request)).await
    }

    /// Openraft's default grants every pre-vote without asking.
    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.ask_for_vote(Call::PreVote(request)).await
    }

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        snapshot: Snapshot,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        // A short call first, so that a node that is away costs neither the transfer nor its deadline.
        let probe = self.network.call(self.to.node_id, &Request::Probe, SILENCE_LIMIT).await;
        if !matches!(probe.map_err(failed)?, Answer::Presence(found) if found.voter == self.to) {
            return Err(failed(io::Error::other("the node is on another disk")).into());
        }
        let call = Call::Snapshot { vote, meta: snapshot.meta, data: snapshot.snapshot };
        tokio::select! {
            biased;
            closed = cancel => Err(closed.into()),
            answer = self.call(call, SNAPSHOT_DEADLINE) => match answer? {
                Answer::Snapshot(vote) => Ok(SnapshotResponse::new(vote)),
                _ => Err(failed(wrong_answer()).into()),
            },
        }
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Result<TransferLeaderResponse<Types>, RPCError<Types>> {
        match self.call(Call::Transfer(request), SILENCE_LIMIT).await? {
            Answer::Transfer(response) => Ok(response),
            _ => Err(failed(wrong_answer()).into()),
        }
    }
}
