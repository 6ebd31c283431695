//! The quorum's messages over peer links: one call at a time on each link, and idle links kept.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use klamm_host::{Net, SocketOptions};
use klamm_peer::{Channel, Error, Identity, Link};
use klamm_protocol::NodeId;
use klamm_quorum::{Contact, Quorum, Transport};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

/// A link that has idled for longer may lead to a machine that has gone. A vote must not wait on it.
const MAX_IDLE: Duration = Duration::from_secs(2);

/// Ends a link whose caller has gone. Long enough for a snapshot to arrive.
const SERVE_TIMEOUT: Duration = Duration::from_secs(60);

/// Which voters are brokers too. The list of voters does not say, so each says it in its replies.
pub struct Roles {
    is_broker: bool,
    brokers: Mutex<BTreeSet<NodeId>>,
}

impl Roles {
    pub fn new(node_id: NodeId, is_broker: bool) -> Arc<Self> {
        let brokers = Mutex::new(is_broker.then_some(node_id).into_iter().collect());
        Arc::new(Self { is_broker, brokers })
    }

    pub fn brokers(&self) -> BTreeSet<NodeId> {
        self.brokers.lock().clone()
    }

    fn note(&self, voter: NodeId, is_broker: bool) {
        let mut brokers = self.brokers.lock();
        if is_broker {
            brokers.insert(voter);
        } else {
            brokers.remove(&voter);
        }
    }
}

pub struct Links {
    roles: Arc<Roles>,
    net: Arc<dyn Net>,
    node_id: NodeId,
    idle: Mutex<Vec<(Instant, Contact, Link)>>,
}

impl Links {
    pub fn new(net: Arc<dyn Net>, node_id: NodeId, roles: Arc<Roles>) -> Self {
        Self { roles, net, node_id, idle: Mutex::default() }
    }

    fn take_idle(&self, to: &Contact) -> Option<Link> {
        let mut idle = self.idle.lock();
        idle.retain(|(since, ..)| since.elapsed() < MAX_IDLE);
        let newest = idle.iter().rposition(|(_, contact, _)| contact == to)?;
        Some(idle.remove(newest).2)
    }

    async fn exchange(
        &self,
        to: &Contact,
        mut link: Link,
        request: &Bytes,
    ) -> Result<Bytes, Error> {
        link.send(request).await?;
        let (is_broker, reply) = link.receive().await?;
        self.roles.note(link.peer.identity.node_id, is_broker);
        self.idle.lock().push((Instant::now(), to.clone(), link));
        Ok(reply)
    }

    async fn connect(&self, Contact { node_id, address }: &Contact) -> Result<Link, Error> {
        // The quorum's own messages carry and check the cluster id.
        let us = Identity { node_id: self.node_id, cluster_id: None };
        let (address, options) = ((address.host.as_str(), address.port), SocketOptions::default());
        klamm_peer::connect(&*self.net, address, options, us, *node_id, Channel::Quorum).await
    }
}

impl Transport for Links {
    async fn call(&self, to: &Contact, request: Bytes) -> io::Result<Bytes> {
        // A kept link fails when the peer has restarted, which says nothing about a new one.
        if let Some(link) = self.take_idle(to)
            && let Ok(reply) = self.exchange(to, link, &request).await
        {
            return Ok(reply);
        }
        let link = self.connect(to).await.map_err(io::Error::other)?;
        self.exchange(to, link, &request).await.map_err(io::Error::other)
    }
}

pub async fn serve(quorum: &Quorum, roles: &Roles, mut link: Link) -> Result<(), Error> {
    loop {
        let exchange = async {
            let request = link.receive().await?;
            link.send(&(roles.is_broker, quorum.handle(request).await)).await
        };
        match timeout(SERVE_TIMEOUT, exchange).await {
            Ok(outcome) => outcome?,
            Err(_) => return Ok(()),
        }
    }
}
