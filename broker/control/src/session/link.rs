//! The broker's end of its link to one controller.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use klamm_metadata::{FormatError, Image, decode_records};
use klamm_peer::{Error, Link, Receiver, Sender};
use klamm_protocol::{NodeId, id_text};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep_until};
use uuid::Uuid;

use super::shared::{Active, Call, Shared};
use crate::wire::{Entry, Hello, Reply, ToBroker, ToController};

/// A controller that leaves this many messages unread loses its link.
const MAX_UNSENT: usize = 1024;

/// Whatever a controller says, pings must not spin.
const SHORTEST_SESSION_MS: u64 = 40;

pub async fn converse(
    shared: &Shared,
    mut link: Link,
    connection: u64,
) -> Result<Infallible, Error> {
    let Shared { incarnation, disk_id, controller_disk_id, .. } = *shared;
    let is_broker = shared.config.roles.broker;
    link.send(&Hello { incarnation, disk_id, is_broker, controller_disk_id, connection }).await?;
    let node_id = link.peer.identity.node_id;
    let (sender, receiver) = link.split();
    let (outbox, unsent) = mpsc::channel(MAX_UNSENT);
    let conversation = Conversation { shared, node_id, outbox, term: None, last_call_id: 0 };
    tokio::select! {
        biased;
        ended = write(sender, unsent) => ended,
        ended = conversation.run(receiver) => ended,
    }
}

async fn write(
    mut sender: Sender,
    mut unsent: mpsc::Receiver<ToController>,
) -> Result<Infallible, Error> {
    loop {
        sender.send(&unsent.recv().await.ok_or(Error::Closed)?).await?;
    }
}

struct Conversation<'a> {
    shared: &'a Shared,
    node_id: NodeId,
    outbox: mpsc::Sender<ToController>,
    /// Set while this controller says it is active.
    term: Option<Term<'a>>,
    last_call_id: u64,
}

/// Dropping it makes every call that is queued or unanswered look for another controller.
struct Term<'a> {
    shared: &'a Shared,
    number: u64,
    calls: mpsc::Receiver<Call>,
    unanswered: BTreeMap<u64, oneshot::Sender<(u64, Reply)>>,
}

impl Drop for Term<'_> {
    fn drop(&mut self) {
        self.calls.close();
        self.shared.route.send_if_modified(|route| {
            route.active.take_if(|active| active.calls.is_closed()).is_some()
        });
    }
}

impl Conversation<'_> {
    async fn run(mut self, mut receiver: Receiver) -> Result<Infallible, Error> {
        let mut applied = self.shared.applied.subscribe();
        let (mut ping_at, mut silence) = (Instant::now(), Duration::ZERO);
        loop {
            let next_call = async { self.term.as_mut()?.calls.recv().await };
            tokio::select! {
                biased;
                // Silence is counted in pings, not time, so this process's own stall is not silence.
                () = sleep_until(ping_at) => {
                    if silence >= self.shared.session_timeout() {
                        return Err(std::io::Error::from(std::io::ErrorKind::TimedOut).into());
                    }
                    silence += self.shared.ping_interval();
                    ping_at = Instant::now() + self.shared.ping_interval();
                    self.ping()?;
                }
                message = receiver.receive() => {
                    silence = Duration::ZERO;
                    self.receive(message?)?;
                    ping_at = ping_at.min(Instant::now() + self.shared.ping_interval());
                }
                Ok(()) = applied.changed() => {
                    // The controller is waiting for this only to unfence.
                    if !self.shared.image().is_live(self.shared.config.node_id) {
                        self.ping()?;
                    }
                }
                Some(call) = next_call => self.send_call(call)?,
            }
        }
    }

    fn send(&self, message: ToController) -> Result<(), Error> {
        // Reading must never wait for writing, or both ends could wait for each other.
        self.outbox.try_send(message).map_err(|_| Error::Closed)
    }

    fn ping(&self) -> Result<(), Error> {
        let applied = match self.shared.config.roles.broker {
            true => *self.shared.applied.borrow(),
            false => self.shared.image().offset(),
        };
        self.send(ToController::Ping { applied })
    }

    fn send_call(&mut self, Call { request, is_retry, reply }: Call) -> Result<(), Error> {
        let Some(term) = &mut self.term else { return Ok(()) };
        term.unanswered.retain(|_, caller| !caller.is_closed());
        self.last_call_id += 1;
        term.unanswered.insert(self.last_call_id, reply);
        let (id, term) = (self.last_call_id, term.number);
        self.send(ToController::Call { id, term, is_retry, request })
    }

    fn receive(&mut self, message: ToBroker) -> Result<(), Error> {
        match message {
            ToBroker::Pong { session_timeout_ms } => {
                self.shared
                    .session_timeout_ms
                    .store(session_timeout_ms.max(SHORTEST_SESSION_MS), Ordering::Relaxed);
            }
            ToBroker::Active { term, cluster_id } => self.follow(term, cluster_id)?,
            ToBroker::Standby => self.term = None,
            ToBroker::Roster(roster) => self.shared.learn(&roster),
            ToBroker::Snapshot(snapshot) => self.advance(|_| Image::restore(&snapshot).map(Some)),
            ToBroker::Entry(Entry { previous, offset, records }) => self.advance(|image| {
                // Otherwise the entry has already come from another controller.
                if image.offset() != previous {
                    return Ok(None);
                }
                let mut image = image.clone();
                image.replay(offset, decode_records(&records)?);
                Ok(Some(image))
            }),
            ToBroker::Reply { id, offset, reply } => {
                if let Some(caller) =
                    self.term.as_mut().and_then(|term| term.unanswered.remove(&id))
                {
                    // The caller may have stopped waiting.
                    let _ = caller.send((offset, reply));
                }
            }
        }
        Ok(())
    }

    fn follow(&mut self, number: u64, cluster_id: Uuid) -> Result<(), Error> {
        self.term = None;
        let shared = self.shared;
        if let Some(ours) = shared.cluster_id().filter(|ours| *ours != cluster_id) {
            return Err(Error::Refused(format!(
                "this node belongs to cluster {} and the controller to cluster {}; correct the \
                 controllers' addresses, or start from an empty data directory",
                id_text(ours),
                id_text(cluster_id)
            )));
        }
        let (sender, calls) = mpsc::channel(1);
        let is_newest = shared.route.send_if_modified(|route| {
            let is_newest = number >= route.highest_term.max(route.recovered_at);
            if is_newest {
                route.highest_term = number;
                route.active = Some(Active { node_id: self.node_id, calls: sender });
            }
            is_newest
        });
        if is_newest {
            self.term = Some(Term { shared, number, calls, unanswered: BTreeMap::new() });
            self.send(ToController::Follow { offset: shared.image().offset() })?;
        }
        Ok(())
    }

    /// Publishes the image that `next` makes of the present one, unless that would go backwards.
    fn advance(&self, next: impl FnOnce(&Image) -> Result<Option<Image>, FormatError>) {
        match next(&self.shared.image()) {
            Ok(Some(next)) => {
                let recovered_at = next.recovered_at();
                self.shared.route.send_if_modified(|route| {
                    let known = route.recovered_at;
                    route.recovered_at = known.max(recovered_at);
                    known < recovered_at
                });
                self.shared.images.send_if_modified(|image| {
                    let is_newer = next.offset() > image.offset();
                    if is_newer {
                        *image = Arc::new(next);
                    }
                    is_newer
                });
            }
            Ok(None) => {}
            Err(error) => self.shared.fail(error.into()),
        }
    }
}
