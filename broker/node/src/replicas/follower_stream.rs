//! A follower's end of the stream from one leader, for all the partitions that the two share.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use klamm_config::BrokerConfig;
use klamm_peer::{Channel, Error, Identity, Link, Receiver, Sender};
use klamm_protocol::NodeId;
use klamm_replication::messages::{ToFollower, ToLeader};
use klamm_storage::Class;
use tokio::sync::{Notify, mpsc};
use tokio::task::JoinSet;
use tokio::time::{MissedTickBehavior, interval, sleep, timeout};

use super::Replicas;
use super::following::{Errand, Upstream};
use crate::connection::socket_options;

const PING_INTERVAL: Duration = Duration::from_secs(1);
/// After a partition heals, TCP may wait minutes to retransmit. A new connection does not.
const MOST_SILENCE: Duration = Duration::from_secs(4);
const RECONNECT_BACKOFF: (Duration, Duration) = (Duration::from_millis(20), Duration::from_secs(1));
/// How long a partition that has stopped copying waits before it tries again.
const SETBACK_PAUSE: Duration = Duration::from_secs(2);

type Errands = mpsc::UnboundedReceiver<Errand>;

/// The streams to our leaders. Each ends when the last partition stops following on it.
#[derive(Default)]
pub(super) struct Upstreams {
    by_leader: BTreeMap<NodeId, mpsc::WeakUnboundedSender<Errand>>,
    tasks: JoinSet<()>,
}

impl Upstreams {
    pub fn to(&mut self, leader: NodeId, replicas: &Arc<Replicas>) -> Upstream {
        if let Some(stream) = self.by_leader.get(&leader).and_then(|stream| stream.upgrade()) {
            return stream;
        }
        while self.tasks.try_join_next().is_some() {}
        let (stream, errands) = mpsc::unbounded_channel();
        self.by_leader.insert(leader, stream.downgrade());
        self.tasks.spawn(replicas.clone().follow(leader, errands));
        stream
    }
}

/// Notices a stream that has gone silent, without a timer for each message.
pub(super) struct Pulse {
    heard: AtomicBool,
    limit: Duration,
}

impl Pulse {
    pub fn new(config: &BrokerConfig) -> Self {
        let limit = Duration::from_millis(config.replica_socket_timeout_ms);
        Self { heard: AtomicBool::new(false), limit: limit.clamp(2 * PING_INTERVAL, MOST_SILENCE) }
    }

    pub fn beat(&self) {
        self.heard.store(true, Ordering::Relaxed);
    }

    pub async fn stopped(&self) -> Result<Infallible, Error> {
        loop {
            sleep(self.limit).await;
            if !self.heard.swap(false, Ordering::Relaxed) {
                return Err(Error::Io(std::io::ErrorKind::TimedOut.into()));
            }
        }
    }
}

impl Replicas {
    async fn follow(self: Arc<Self>, leader: NodeId, mut errands: Errands) {
        let (least, most) = RECONNECT_BACKOFF;
        let mut backoff = least;
        while !errands.is_closed() {
            let began = tokio::time::Instant::now();
            let Err(error) = self.follow_once(leader, &mut errands).await;
            backoff = if began.elapsed() > 2 * most { least } else { most.min(backoff * 2) };
            if backoff == most {
                tracing::warn!(leader, %error, "cannot replicate from a leader; trying again");
            }
            sleep(backoff).await;
        }
    }

    async fn follow_once(
        &self,
        leader: NodeId,
        errands: &mut Errands,
    ) -> Result<Infallible, Error> {
        let (sender, receiver) = self.connect(leader, Channel::Replication).await?.split();
        // What was queued was meant for the last connection.
        while errands.try_recv().is_ok() {}
        if errands.is_closed() {
            return Err(Error::Closed);
        }
        self.all().iter().for_each(|partition| partition.on_reconnected(leader));
        let (pulse, setback) = (Pulse::new(&self.config), Notify::new());
        tokio::select! {
            biased;
            ended = self.run_errands(leader, sender, errands) => ended,
            ended = self.hear_leader(leader, receiver, &pulse, &setback) => ended,
            ended = self.outlast(&setback) => ended,
            ended = pulse.stopped() => ended,
        }
    }

    /// Opens a link to another broker.
    pub async fn connect(&self, node: NodeId, channel: Channel) -> Result<Link, Error> {
        let (image, listener) = (self.cluster().image(), &self.config.inter_broker_listener_name);
        let endpoint = image.broker(node).and_then(|broker| broker.endpoint(listener));
        let endpoint = endpoint.ok_or_else(|| {
            Error::Refused(format!(
                "it has no listener {listener}; give every broker the same inter.broker.listener.name"
            ))
        })?;
        let us = Identity { node_id: self.shared.node_id, cluster_id: Some(image.cluster_id()) };
        let (address, options) = ((&*endpoint.host, endpoint.port), socket_options(&self.config));
        klamm_peer::connect(&*self.host.net, address, options, us, Some(node), channel).await
    }

    async fn run_errands(
        &self,
        leader: NodeId,
        mut sender: Sender,
        errands: &mut Errands,
    ) -> Result<Infallible, Error> {
        let broker_epoch = *self.broker_epoch.get().expect("roles follow the registration");
        let connection = self.connections_made.fetch_add(1, Ordering::Relaxed);
        let mut pings = interval(PING_INTERVAL);
        pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let message = tokio::select! {
                biased;
                errand = errands.recv() => match errand.ok_or(Error::Closed)? {
                    Errand::Acknowledge(id) => self.get(id).and_then(|it| it.acknowledgement(leader)),
                    Errand::Complain(term) => Some(ToLeader::Unusable { term }),
                    Errand::Pause(term) => Some(ToLeader::Pause { term }),
                    Errand::Subscribe(id) => {
                        self.get(id).and_then(|it| it.subscription(leader, broker_epoch, connection))
                    }
                },
                _ = pings.tick() => Some(ToLeader::Ping { has_room: self.store.has_room() }),
            };
            message.inspect(|message| sender.queue(message, None));
            if errands.is_empty() {
                sender.flush().await?;
            }
        }
    }

    /// Ends the connection once a partition that has stopped copying may go on. On this one, what
    /// the leader sent before and after a new subscription could not be told apart.
    async fn outlast(&self, setback: &Notify) -> Result<Infallible, Error> {
        setback.notified().await;
        loop {
            sleep(SETBACK_PAUSE).await;
            if self.store.admit(Class::Replication).await.is_ok() {
                return Err(Error::Closed);
            }
        }
    }

    /// Waits for memory, and returns whether the disk has room. The stream stays up meanwhile, so
    /// that the leader knows the fault to be ours and not its own.
    async fn has_room(&self, class: Class, pulse: &Pulse) -> bool {
        loop {
            match timeout(PING_INTERVAL, self.store.admit(class)).await {
                Ok(admitted) => return admitted.is_ok(),
                Err(_waiting) => pulse.beat(),
            }
        }
    }

    async fn hear_leader(
        &self,
        leader: NodeId,
        mut receiver: Receiver,
        pulse: &Pulse,
        setback: &Notify,
    ) -> Result<Infallible, Error> {
        loop {
            let (message, batches) = receiver.receive_with_attached().await?;
            pulse.beat();
            match message {
                ToFollower::Records { term, log_start, high_watermark } => {
                    let Some(partition) = self.get(term.partition) else { continue };
                    let has_room = batches.is_empty()
                        || self.has_room(Class::Replication, pulse).await
                        || (klamm_metadata::is_internal_topic(partition.log.topic_name())
                            && self.has_room(Class::Internal, pulse).await);
                    let batches = has_room.then_some(batches);
                    if partition.on_records(leader, term, (log_start, high_watermark), batches) {
                        setback.notify_one();
                    }
                }
                ToFollower::Diverged { term, divergence } => {
                    self.get(term.partition).inspect(|it| it.on_diverged(leader, term, divergence));
                }
                ToFollower::Pong => {}
            }
        }
    }
}
