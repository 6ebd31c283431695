//! Continuing from one voter's store when the majority is lost for good.
//!
//! The store is rewritten before Raft starts, in one commit, into a snapshot whose only voter is
//! this node. The lost majority may have gone further than this log shows, and brokers may have seen
//! that, so the term and the index leap past anything that it can have reached.

use std::collections::BTreeMap;
use std::io;

use klamm_host::Host;
use openraft::{EntryPayload, Membership};

use crate::message::Presence;
use crate::network::Network;
use crate::raft::{SnapshotMeta, StoredMembership, Vote, Voter};
use crate::store::{Contents, Database, Machine};
use crate::survey::Survey;

const LOST_TERMS: u64 = 1 << 20;
const LOST_ENTRIES: u64 = 1 << 32;

/// More than a quorum can commit. Indexes drawn from the clock rise from one recovery to the next,
/// even if the second starts from a store that never heard of the first.
const ENTRIES_PER_MS: u64 = 100;

/// Acts only if `point` names this store exactly as it is, which it never does again afterwards.
pub async fn recover_if_named(
    point: &str,
    host: &Host,
    network: &Network,
    (database, contents): (&Database, &mut Contents),
    machine: &mut Machine,
) -> io::Result<()> {
    let snapshot = database.snapshot().await?;
    let start = snapshot.as_ref().map(|snapshot| snapshot.meta.clone()).unwrap_or_default();
    let start_index = start.last_log_id.map(|last| last.index);
    let mut entries = contents.entries.clone();
    entries.retain(|it| Some(it.log_id) > start.last_log_id && Some(it.log_id.index) > start_index);
    let membership = entries.iter().rev().find_map(|entry| match &entry.payload {
        EntryPayload::Membership(it) => Some(StoredMembership::new(Some(entry.log_id), it.clone())),
        _ => None,
    });
    let membership = membership.unwrap_or(start.last_membership);
    let last = entries.last().map(|entry| entry.log_id).or(start.last_log_id);
    let own = Presence {
        cluster_id: network.cluster_id.get().copied(),
        ..Presence::new(contents.voter, &membership, last)
    };
    let (Some(mut last), true) = (last, own.recovery_point().as_deref() == Some(point)) else {
        tracing::info!("klamm.recover.from does not name this store as it is, and has no effect");
        return Ok(());
    };
    let survey = Survey::take(network, own, &membership).await;
    let address = survey.addresses.get(&contents.voter.node_id).cloned();
    let address = match survey.objection_to_recovery() {
        None => address.ok_or("this node is not a voter".to_owned()),
        Some(objection) => Err(objection),
    };
    let Ok(address) = address.inspect_err(|why| tracing::warn!("not recovering, as {why}")) else {
        return Ok(());
    };

    // As a new voter, it refuses the calls of any old ones that return.
    let me = Voter { store_id: contents.voter.store_id.wrapping_add(1), ..contents.voter };
    let voted = contents.vote.map_or(0, |vote| vote.leader_id().term);
    let term = last.leader_id.term.max(voted) + LOST_TERMS;
    let by_clock = u64::try_from(host.clock.now_ms()).unwrap_or(0).saturating_mul(ENTRIES_PER_MS);
    (last.leader_id.term, last.leader_id.node_id) = (term, me);
    last.index = by_clock.max(last.index + LOST_ENTRIES);
    let alone = Membership::new(vec![[me].into()], BTreeMap::from([(me, address)]));
    let last_membership = StoredMembership::new(Some(last), alone.map_err(io::Error::other)?);
    let meta = SnapshotMeta { last_log_id: Some(last), last_membership };
    let vote = Vote::new(term, me);

    let recovered = machine.recover(snapshot, entries, meta)?;
    database.begin_anew(me, vote, recovered).await?;
    (contents.voter, contents.vote, contents.purged) = (me, Some(vote), Some(last));
    contents.entries.clear();
    tracing::warn!(
        "recovered the quorum from this node's store, with this node as its only voter; start \
         every broker again, add the other voters, and finish the steps in docs/recovery.md"
    );
    Ok(())
}
