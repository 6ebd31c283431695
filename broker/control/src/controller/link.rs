//! The controller's end of one broker's link.

use std::time::Duration;

use klamm_peer::{Error, Link, Receiver, Sender};
use klamm_quorum::ChangeError;
use tokio::sync::mpsc::{self, error::TrySendError};
use tokio::time::timeout;

use super::active::Call;
use super::feed::catch_up;
use super::presence::{Caller, Presence};
use super::{Shared, voters};
use crate::wire::{Reply, Request, ToBroker, ToController};

/// Replies that a broker awaits or has not read. One that lets them pile up loses its link.
const MAX_UNSENT: usize = 1024;

/// Room for the registration of a broker with a million logs.
const MAX_REQUEST_BYTES: usize = 64 << 20;

/// Ends a link to a process that has gone without closing it. Fencing does not wait for this.
const ABANDON_AFTER: Duration = Duration::from_secs(30);

/// What the reading half and the decision loop ask of the writing half.
pub enum Outgoing {
    Message(ToBroker),
    Follow { offset: u64 },
}

/// Reports the link closed however its task ends.
struct Open<'a>(&'a Presence, Caller);

impl Drop for Open<'_> {
    fn drop(&mut self) {
        self.0.closed(self.1);
    }
}

pub async fn serve(shared: &Shared, link: Link) -> Result<(), Error> {
    let node_id = link.peer.identity.node_id;
    let (sender, receiver) = link.split();
    let mut receiver = receiver.limited_to(MAX_REQUEST_BYTES);
    let hello = timeout(ABANDON_AFTER, receiver.receive()).await.map_err(|_| Error::Closed)??;
    let caller = Caller { node_id, hello };
    shared.presence.opened(caller);
    let _open = Open(&shared.presence, caller);
    let (outbox, unsent) = mpsc::channel(MAX_UNSENT);
    tokio::select! {
        biased;
        ended = read(shared, caller, receiver, outbox) => ended,
        ended = write(shared, sender, unsent) => ended,
    }
}

async fn read(
    shared: &Shared,
    caller: Caller,
    mut receiver: Receiver,
    outbox: mpsc::Sender<Outgoing>,
) -> Result<(), Error> {
    let session_timeout = shared.settings.session_timeout;
    loop {
        let message = timeout(ABANDON_AFTER.max(session_timeout), receiver.receive());
        let outgoing = match message.await.map_err(|_| Error::Closed)?? {
            ToController::Ping { applied } => {
                shared.presence.heard(caller, applied);
                let is_fenced = shared.image().broker(caller.node_id).is_some_and(|it| it.fenced);
                if is_fenced && caller.hello.is_broker {
                    shared.presence.changed.notify_one();
                }
                let session_timeout_ms = session_timeout.as_millis() as u64;
                Outgoing::Message(ToBroker::Pong { session_timeout_ms })
            }
            ToController::Follow { offset } => Outgoing::Follow { offset },
            ToController::Call { id, term, is_retry, request } => {
                let active = shared.term.borrow().clone().filter(|active| active.number == term);
                let Some(active) = active else { continue };
                let outbox = outbox.clone().try_reserve_owned().map_err(|_| Error::Closed)?;
                let call = Call { caller, id, is_retry, request, outbox };
                if !matches!(call.request, Request::ChangeVoters { .. }) {
                    // This fails only when the term has ended, which the broker is told.
                    let _ = active.calls.send(call).await;
                } else if let Err(TrySendError::Full(call)) = active.voter_changes.try_send(call) {
                    // Waiting for room would leave this broker's pings unread.
                    call.reply(
                        0,
                        Reply::Each(vec![Err(voters::failure(&ChangeError::Unfinished))]),
                    );
                }
                continue;
            }
        };
        outbox.try_send(outgoing).map_err(|_| Error::Closed)?;
    }
}

async fn write(
    shared: &Shared,
    mut sender: Sender,
    mut unsent: mpsc::Receiver<Outgoing>,
) -> Result<(), Error> {
    let (mut terms, mut feed) = (shared.term.subscribe(), shared.feed.clone());
    let mut rosters = shared.quorum.roster();
    terms.mark_changed();
    rosters.mark_changed();
    let mut followed = None;
    loop {
        let message = tokio::select! {
            biased;
            Ok(()) = rosters.changed() => Some(ToBroker::Roster(rosters.borrow_and_update().clone())),
            Ok(()) = terms.changed() => {
                followed = None;
                Some(match &*terms.borrow_and_update() {
                    Some(term) => ToBroker::Active { term: term.number, cluster_id: term.cluster_id },
                    None => ToBroker::Standby,
                })
            }
            Ok(()) = feed.changed(), if followed.is_some() => None,
            outgoing = unsent.recv() => match outgoing.ok_or(Error::Closed)? {
                Outgoing::Message(message) => Some(message),
                Outgoing::Follow { offset } => {
                    followed = Some(offset);
                    None
                }
            },
        };
        // Entries go first, so that a reply finds the broker's image already up to date.
        let entries = followed.as_mut().map(|offset| catch_up(&mut feed, offset));
        for message in entries.into_iter().flatten().chain(message) {
            sender.queue(&message, None);
        }
        sender.flush().await?;
    }
}
