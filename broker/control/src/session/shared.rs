//! What a session's handles and links have in common, and the one way that requests are sent.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use klamm_config::BrokerConfig;
use klamm_host::Host;
use klamm_metadata::Image;
use klamm_protocol::NodeId;
use klamm_quorum::{Address, AddressBook, Roster};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, mpsc, oneshot, watch};
use uuid::Uuid;

use super::Home;
use crate::wire::{Reply, Request};
use crate::{Fatal, settings, watch_for};

/// Keeps clients' requests from filling the controller's queue, which would hold up the pings.
const MAX_CALLS_IN_FLIGHT: usize = 128;

pub struct Shared {
    pub host: Host,
    pub config: BrokerConfig,
    pub incarnation: Uuid,
    pub disk_id: Uuid,
    pub controller_disk_id: Option<Uuid>,
    pub book: AddressBook,
    pub roster: watch::Sender<Roster>,
    pub images: watch::Sender<Arc<Image>>,
    pub applied: watch::Sender<u64>,
    pub epoch: watch::Sender<Option<i64>>,
    pub fatal: watch::Sender<Option<Fatal>>,
    pub route: watch::Sender<Route>,
    /// Why each controller was last out of reach. `None` while its link is open.
    pub troubles: Mutex<BTreeMap<Target, Option<Trouble>>>,
    /// The controllers' value, once one has said it: it is they who fence.
    pub session_timeout_ms: AtomicU64,
    expected_cluster_id: Option<Uuid>,
    in_flight: Semaphore,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    Node(NodeId),
    /// One that is listed without an id.
    Address(Address),
}

pub struct Trouble {
    pub text: String,
    pub is_refusal: bool,
}

#[derive(Default)]
pub struct Route {
    /// A controller with a lower term has been deposed, though it may not know yet.
    pub highest_term: u64,
    /// One with a lower term than this belongs to a quorum that was given up for lost.
    pub recovered_at: u64,
    pub active: Option<Active>,
}

/// The link to the active controller. `calls` closes when the link or the term ends.
#[derive(Clone)]
pub struct Active {
    pub node_id: NodeId,
    pub calls: mpsc::Sender<Call>,
}

pub struct Call {
    pub request: Request,
    pub is_retry: bool,
    pub reply: oneshot::Sender<(u64, Reply)>,
}

impl Shared {
    pub fn new(
        host: Host,
        config: &BrokerConfig,
        home: &Home,
        disk_id: Uuid,
        cluster_id: Option<Uuid>,
    ) -> Self {
        Self {
            incarnation: host.entropy.uuid(),
            host,
            config: config.clone(),
            disk_id,
            controller_disk_id: home.controller.as_ref().map(|controller| controller.disk_id),
            book: AddressBook::new(settings::voters(config)),
            roster: watch::Sender::default(),
            images: watch::Sender::default(),
            applied: watch::Sender::default(),
            epoch: watch::Sender::default(),
            fatal: watch::Sender::default(),
            route: watch::Sender::default(),
            troubles: Mutex::default(),
            session_timeout_ms: AtomicU64::new(settings::session_timeout(config).as_millis() as u64),
            expected_cluster_id: settings::expected_cluster_id(config).or(cluster_id),
            in_flight: Semaphore::new(MAX_CALLS_IN_FLIGHT),
        }
    }

    pub fn image(&self) -> Arc<Image> {
        self.images.borrow().clone()
    }

    pub fn cluster_id(&self) -> Option<Uuid> {
        self.expected_cluster_id.or(Some(self.image().cluster_id()).filter(|id| !id.is_nil()))
    }

    pub fn learn(&self, roster: &Roster) {
        let cluster_id = self.cluster_id();
        self.roster.send_if_modified(|known| known.adopt(roster, cluster_id));
    }

    pub fn session_timeout(&self) -> Duration {
        Duration::from_millis(self.session_timeout_ms.load(Ordering::Relaxed))
    }

    pub fn ping_interval(&self) -> Duration {
        Duration::from_millis(self.config.broker_heartbeat_interval_ms)
            .min(self.session_timeout() / 4)
    }

    pub async fn registered(&self) -> i64 {
        watch_for(self.epoch.subscribe(), |epoch| *epoch).await
    }

    /// Returns once no controller has been active for a whole `span`.
    pub async fn no_controller_for(&self, span: Duration) {
        let until_active_is = |wanted: bool| {
            watch_for(self.route.subscribe(), move |route| {
                (route.active.is_some() == wanted).then_some(())
            })
        };
        loop {
            until_active_is(false).await;
            if tokio::time::timeout(span, until_active_is(true)).await.is_err() {
                return;
            }
        }
    }

    /// The first failure is the one reported.
    pub fn fail(&self, fatal: Fatal) {
        self.fatal.send_modify(|first| {
            first.get_or_insert(fatal);
        });
    }

    pub fn link_trouble(&self) -> String {
        let troubles = self.troubles.lock();
        let texts: Vec<_> =
            troubles.values().flatten().map(|trouble| trouble.text.as_str()).collect();
        if texts.is_empty() { "waiting for an active controller".into() } else { texts.join("; ") }
    }

    /// Sends `request` to each active controller in turn until one answers.
    pub async fn call(&self, request: Request) -> Reply {
        // A leader's requests keep partitions available, so they do not queue behind clients'.
        let is_urgent = matches!(
            request,
            Request::AlterIsr(_) | Request::Resign(_) | Request::TakeOffline(_) | Request::Stop
        );
        let _permit = if is_urgent { None } else { self.in_flight.acquire().await.ok() };
        let mut is_retry = false;
        loop {
            let open =
                |route: &Route| route.active.clone().filter(|active| !active.calls.is_closed());
            let Active { calls, .. } = watch_for(self.route.subscribe(), open).await;
            let (reply, replied) = oneshot::channel();
            let exchange = async {
                calls.send(Call { request: request.clone(), is_retry, reply }).await.ok()?;
                replied.await.ok()
            };
            let superseded = watch_for(self.route.subscribe(), |route| {
                let active = route.active.as_ref();
                active.is_none_or(|active| !active.calls.same_channel(&calls)).then_some(None)
            });
            let answer = tokio::select! {
                biased;
                answer = exchange => answer,
                none = superseded => none,
            };
            if let Some((offset, reply)) = answer {
                let is_shown = |image: &Arc<Image>| (image.offset() >= offset).then_some(());
                watch_for(self.images.subscribe(), is_shown).await;
                return reply;
            }
            is_retry = true;
        }
    }
}
