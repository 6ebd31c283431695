//! A replicated log of opaque entries: openraft and its store, behind a small interface.
//!
//! This crate owns founding a cluster, elections, the voters' identities and snapshots. It must not
//! know what the entries mean, nor how bytes reach another node. Read `interface.rs` first, then
//! `quorum.rs`. Who may vote is decided in `survey.rs` and acted on in `steward.rs`, unless a client
//! asks (`voters.rs`) or the majority is lost (`recovery.rs`).

mod interface;
mod leadership;
mod member;
mod message;
mod network;
mod quorum;
mod raft;
mod recovery;
mod roster;
mod steward;
mod store;
mod survey;
mod voters;

pub use interface::{
    Progress, ProposeError, QuorumOptions, Reader, StartError, StateMachine, Status, Transport,
};
pub use klamm_protocol::NodeId;
pub use quorum::Quorum;
pub use roster::{Address, AddressBook, Contact, Roster};
pub use voters::{ChangeError, VoterChange};
