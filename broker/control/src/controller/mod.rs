//! A node's part in the quorum, and the controller that it becomes when it leads.

mod active;
mod feed;
mod link;
mod presence;
mod report;
mod transport;
mod voters;

use std::path::PathBuf;
use std::sync::Arc;

use klamm_config::BrokerConfig;
use klamm_host::Host;
use klamm_metadata::Image;
use klamm_peer::{Channel, Error, Link};
use klamm_quorum::{Quorum, QuorumOptions, StartError, Status};
use tokio::sync::{Semaphore, watch};
use tokio_util::sync::{CancellationToken, DropGuard};
use uuid::Uuid;

use self::active::Term;
use self::feed::{Feed, Machine};
use self::presence::Presence;
use self::transport::{Links, Roles};
use crate::Fatal;
use crate::settings::{self, ControllerSettings};

/// Each node keeps one link as a broker, and a voter has a few calls to another in flight.
const MAX_BROKER_LINKS: usize = 4096;
const MAX_QUORUM_LINKS: usize = 256;

/// A handle. The controller's tasks end at `shutdown`, or when the last handle is dropped.
#[derive(Clone)]
pub struct Controller {
    pub(crate) disk_id: Uuid,
    shared: Arc<Shared>,
    _running: Arc<DropGuard>,
}

struct Shared {
    settings: ControllerSettings,
    quorum: Quorum,
    feed: watch::Receiver<Feed>,
    presence: Presence,
    roles: Arc<Roles>,
    /// Set while this node is the active controller.
    term: watch::Sender<Option<Term>>,
    broker_links: Semaphore,
    quorum_links: Semaphore,
    stop: CancellationToken,
}

impl Controller {
    /// `cluster_id` is the cluster that the data directory has joined, if any.
    pub async fn start(
        host: Host,
        config: &BrokerConfig,
        disk_id: Uuid,
        cluster_id: Option<Uuid>,
        quorum_path: PathBuf,
    ) -> Result<Self, StartError> {
        let options = QuorumOptions {
            node_id: config.node_id,
            disk_id,
            directory: quorum_path,
            voters: settings::voters(config),
            expected_cluster_id: settings::expected_cluster_id(config).or(cluster_id),
            recover_from: config.klamm_recover_from.clone(),
            snapshot_interval_entries: QuorumOptions::SNAPSHOT_INTERVAL_ENTRIES,
        };
        let (machine, feed) = Machine::new();
        let roles = Roles::new(config.node_id, config.roles.broker);
        let links = Links::new(host.net.clone(), config.node_id, roles.clone());
        let settings = ControllerSettings::new(config);
        let shared = Arc::new(Shared {
            quorum: Quorum::start(host, options, machine, links).await?,
            feed,
            presence: Presence::new(settings.session_timeout),
            roles,
            settings,
            term: watch::Sender::new(None),
            broker_links: Semaphore::new(MAX_BROKER_LINKS),
            quorum_links: Semaphore::new(MAX_QUORUM_LINKS),
            stop: CancellationToken::new(),
        });
        let running = shared.clone();
        tokio::spawn(shared.stop.clone().run_until_cancelled_owned(async move {
            let (welcome, time) =
                (running.await_brokers_on_joining(), running.presence.keep_time());
            tokio::join!(biased; welcome, time, active::lead_when_elected(&running))
        }));
        Ok(Self { disk_id, _running: Arc::new(shared.stop.clone().drop_guard()), shared })
    }

    /// Serves a link that was accepted on the quorum or the controller channel, until it ends.
    pub async fn serve(&self, link: Link) {
        let (shared, peer) = (&self.shared, link.peer);
        let is_quorum = peer.channel == Channel::Quorum;
        let places = if is_quorum { &shared.quorum_links } else { &shared.broker_links };
        let serving = async {
            let _place =
                places.try_acquire().map_err(|_| Error::Refused("too many links".into()))?;
            match peer.channel {
                Channel::Quorum => transport::serve(&shared.quorum, &shared.roles, link).await,
                Channel::Controller => link::serve(shared, link).await,
                Channel::Replication | Channel::Transactions => Ok(()),
            }
        };
        if let Some(Err(error)) = shared.stop.run_until_cancelled(serving).await {
            let (node, channel) = (peer.identity.node_id, peer.channel);
            tracing::debug!(node, ?channel, %error, "a link ended");
        }
    }

    pub fn image(&self) -> Arc<Image> {
        self.shared.image()
    }

    pub(crate) fn quorum(&self) -> Quorum {
        self.shared.quorum.clone()
    }

    pub fn status(&self) -> Status {
        self.shared.quorum.status().borrow().clone()
    }

    pub fn cluster_id(&self) -> Option<Uuid> {
        self.status().cluster_id
    }

    /// Ready means voting and caught up, or observing. The error says what stands in the way.
    pub fn readiness(&self) -> Result<(), String> {
        self.status().blocker.map_or(Ok(()), Err)
    }

    /// The cluster's id, once this node has founded or joined it.
    pub async fn joined(&self) -> Uuid {
        self.shared.status_with(|status| status.cluster_id).await
    }

    pub async fn failed(&self) -> Fatal {
        Fatal::Quorum(self.shared.status_with(|status| status.failure.clone()).await)
    }

    /// Hands over the quorum's leadership, if this node has it, and stops.
    pub async fn shutdown(&self) {
        self.shared.quorum.shutdown().await;
        self.shared.stop.cancel();
    }
}

impl Shared {
    fn image(&self) -> Arc<Image> {
        self.feed.borrow().image.clone()
    }

    /// Brokers link to a new voter only once they hear of it, and it may lead before they have.
    async fn await_brokers_on_joining(&self) {
        let votes = |status: &Status| !status.observes || status.leading.is_some();
        loop {
            self.status_with(|status| (!votes(status)).then_some(())).await;
            self.status_with(|status| votes(status).then_some(())).await;
            self.presence.await_the_unseen();
        }
    }

    /// Waits until `pick` finds something in the quorum's status.
    async fn status_with<T>(&self, pick: impl Fn(&Status) -> Option<T>) -> T {
        crate::watch_for(self.quorum.status(), pick).await
    }
}
