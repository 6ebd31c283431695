//! Which controllers a session keeps links to: the voters, wherever they have moved, and while no
//! controller is active, whatever the node's file lists.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use klamm_host::SocketOptions;
use klamm_peer::{Channel, Error, Identity, Link};
use klamm_protocol::NodeId;
use klamm_quorum::{Address, Contact};
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout};

use super::link;
use super::shared::{Shared, Target, Trouble};
use crate::Fatal;

/// Several attempts fit into the controller's grace for a closed link.
const FIRST_RETRY: Duration = Duration::from_millis(10);
const SLOWEST_RETRY: Duration = Duration::from_millis(250);

/// For a listed address that has never answered, while the cluster is reached without it.
const IDLE_RETRY: Duration = Duration::from_secs(10);

/// A controller that dies during one handshake looks like something that is not Klamm.
const CONVINCING_REFUSALS: u32 = 5;

pub async fn keep_linked(shared: &Arc<Shared>) {
    let (mut tasks, mut linked) = (JoinSet::new(), BTreeSet::new());
    let identified = Arc::new(Notify::new());
    for address in shared.book.anonymous() {
        tasks.spawn(identify(shared.clone(), address.clone(), identified.clone()));
    }
    let mut rosters = shared.roster.subscribe();
    loop {
        let mut known = shared.book.listed();
        known.extend(rosters.borrow_and_update().voters.keys());
        for node_id in known.into_iter().filter(|node_id| linked.insert(*node_id)) {
            tasks.spawn(keep_open(shared.clone(), node_id));
        }
        tokio::select! {
            biased;
            _ = rosters.changed() => {}
            () = identified.notified() => {}
        }
    }
}

/// Finds out whose an address is. Links go by node, because a controller heeds only one of them.
async fn identify(shared: Arc<Shared>, address: Address, identified: Arc<Notify>) {
    let contact = Contact { node_id: None, address };
    let mut attempts = Attempts::new(&shared, Target::Address(contact.address.clone()));
    let mut patience = IDLE_RETRY;
    loop {
        attempts.begin();
        match connect(&shared, &contact).await {
            Ok(link) => {
                shared.book.identify(&contact.address, link.peer.identity.node_id);
                identified.notify_one();
                attempts.give_up();
                patience = Duration::MAX;
            }
            Err(error) => attempts.failed(&contact.address, &error),
        }
        attempts.pause().await;
        let mut routes = shared.route.subscribe();
        timeout(patience, routes.wait_for(|route| route.active.is_none())).await.ok();
    }
}

async fn keep_open(shared: Arc<Shared>, node_id: NodeId) {
    let mut attempts = Attempts::new(&shared, Target::Node(node_id));
    let (mut rosters, mut routes) = (shared.roster.subscribe(), shared.route.subscribe());
    for connection in 0.. {
        let address = loop {
            let is_led = routes.borrow_and_update().active.is_some();
            let roster = rosters.borrow_and_update().clone();
            let address = shared.book.choose(node_id, roster.voters.get(&node_id));
            if let Some(address) = address.filter(|_| !(is_led && roster.leaves_out(node_id))) {
                break address;
            }
            attempts.give_up();
            tokio::select! {
                biased;
                _ = rosters.changed() => {}
                _ = routes.changed() => {}
            }
        };
        attempts.begin();
        let contact = Contact { node_id: Some(node_id), address };
        let Err(error): Result<Infallible, _> = match connect(&shared, &contact).await {
            Ok(link) => {
                attempts.succeeded();
                let ended = link::converse(&shared, link, connection).await;
                if attempts.began.elapsed() > SLOWEST_RETRY {
                    attempts.retry = FIRST_RETRY;
                }
                ended
            }
            Err(error) => {
                shared.book.note_failure(node_id, &contact.address);
                Err(error)
            }
        };
        attempts.failed(&contact.address, &error);
        attempts.pause().await;
    }
}

async fn connect(shared: &Shared, Contact { node_id, address }: &Contact) -> Result<Link, Error> {
    let us = Identity { node_id: shared.config.node_id, cluster_id: shared.cluster_id() };
    let (to, options) = ((address.host.as_str(), address.port), SocketOptions::default());
    klamm_peer::connect(&*shared.host.net, to, options, us, *node_id, Channel::Controller).await
}

/// The pace of attempts to reach one target, and the account of why they fail.
struct Attempts<'a> {
    shared: &'a Shared,
    target: Target,
    began: Instant,
    retry: Duration,
    refusals: u32,
    /// What has been logged since the last success.
    logged: BTreeSet<Address>,
}

impl<'a> Attempts<'a> {
    fn new(shared: &'a Shared, target: Target) -> Self {
        let (began, logged) = (Instant::now(), BTreeSet::new());
        Self { shared, target, began, retry: FIRST_RETRY, refusals: 0, logged }
    }

    fn begin(&mut self) {
        self.began = Instant::now();
        self.shared.troubles.lock().entry(self.target.clone()).or_default();
    }

    fn succeeded(&mut self) {
        self.logged.clear();
        self.shared.troubles.lock().insert(self.target.clone(), None);
    }

    fn give_up(&mut self) {
        self.shared.troubles.lock().remove(&self.target);
    }

    /// Refusals never stop a broker that is serving: they may come from stale addresses.
    fn failed(&mut self, address: &Address, error: &Error) {
        let is_refusal = matches!(error, Error::Refused(_) | Error::NotKlamm);
        self.refusals = if is_refusal { self.refusals.saturating_add(1) } else { 0 };
        let is_refusal = self.refusals >= CONVINCING_REFUSALS;
        let text = format!("controller {address}: {error}");
        if self.logged.insert(address.clone()) || self.refusals == CONVINCING_REFUSALS {
            tracing::info!("no link to {text}; trying again");
        }
        let mut troubles = self.shared.troubles.lock();
        troubles.insert(self.target.clone(), Some(Trouble { text: text.clone(), is_refusal }));
        let all_refuse = troubles.values().all(|it| it.as_ref().is_some_and(|it| it.is_refusal));
        if all_refuse && self.shared.config.roles.broker && self.shared.epoch.borrow().is_none() {
            self.shared.fail(Fatal::Refused(text));
        }
    }

    async fn pause(&mut self) {
        sleep_until(self.began + self.retry).await;
        self.retry = SLOWEST_RETRY.min(self.retry * 2);
    }
}
