//! Controllers and sessions with no logs behind them, in paused time.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use klamm_config::BrokerConfig;
use klamm_control::{Controller, Home, Registration, Session};
use klamm_host::memory::{self, MemoryDisk};
use klamm_host::{Host, Listener, SocketOptions};
use klamm_metadata::{Image, NewTopic};
use klamm_peer::{Channel, Identity};
use klamm_protocol::NodeId;
use klamm_protocol::frame::FrameReader;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::timeout;
use uuid::Uuid;

use crate::net::{Cable, Plug};

/// Simulated time, so this only turns a hang into a failure.
pub const PATIENCE: Duration = Duration::from_secs(30);

pub struct Node {
    pub session: Session,
    controller: Option<Controller>,
    plug: Arc<Plug>,
    _tasks: JoinSet<()>,
}

impl Node {
    pub fn cable(&self, cable: Cable) {
        self.plug.cable.send_replace(cable);
    }

    pub async fn until(&self, what: &str, is_so: impl Fn(&Image) -> bool) -> Arc<Image> {
        let mut images = self.session.images();
        let image = timeout(PATIENCE, images.wait_for(|image| is_so(image))).await;
        image.unwrap_or_else(|_| panic!("never saw: {what}")).unwrap().clone()
    }

    pub async fn create(&self, name: &str, partitions: i32) -> Uuid {
        let topic =
            NewTopic { name: name.into(), partitions: Some(partitions), ..NewTopic::default() };
        self.session.create_topics(vec![topic], false, PATIENCE).await.remove(0).unwrap().id
    }

    pub async fn kill(self) {
        self.cable(Cable::Unplugged);
        if let Some(controller) = &self.controller {
            controller.shutdown().await;
        }
    }
}

/// Nodes 1 to `voters` are both controllers and brokers. Higher ids are only brokers.
pub struct Cluster {
    pub nodes: BTreeMap<NodeId, Node>,
    voters: NodeId,
    disks: BTreeMap<u128, Arc<MemoryDisk>>,
    network: Plug,
    seed: u64,
}

impl Cluster {
    pub async fn of(voters: NodeId, brokers: NodeId) -> Self {
        let network =
            Plug { listeners: Arc::default(), cable: watch::Sender::new(Cable::Connected) };
        let mut cluster =
            Self { nodes: BTreeMap::new(), voters, disks: BTreeMap::new(), network, seed: 0 };
        for id in 1..=brokers {
            cluster.start(id).await;
        }
        cluster.all_live().await;
        cluster
    }

    pub async fn all_live(&self) {
        for node in self.nodes.values() {
            timeout(PATIENCE, node.session.registered()).await.unwrap().unwrap();
        }
        for (id, node) in &self.nodes {
            let epoch = node.session.registered().await.unwrap();
            for observer in self.nodes.values() {
                let is_live = |image: &Image| {
                    image.broker(*id).is_some_and(|it| it.is_live() && it.epoch == epoch)
                };
                observer.until("every broker live", is_live).await;
            }
        }
    }

    /// The active controller, and some other node.
    pub fn active_and_other(&self) -> (NodeId, NodeId) {
        let active = self.nodes.values().find_map(|node| node.session.active_controller()).unwrap();
        (active, *self.nodes.keys().find(|id| **id != active).unwrap())
    }

    pub async fn kill(&mut self, id: NodeId) {
        self.nodes.remove(&id).unwrap().kill().await;
    }

    pub async fn start(&mut self, id: NodeId) {
        let node = self.spawn(id, id as u128, None).await;
        self.nodes.insert(id, node);
    }

    pub async fn spawn(&mut self, id: NodeId, disk: u128, cluster_id: Option<Uuid>) -> Node {
        self.seed += 1;
        let (config, disk_id) = (self.config(id), Uuid::from_u128(disk));
        let disk = self.disks.entry(disk).or_insert_with(|| MemoryDisk::new(0)).clone();
        let listeners = self.network.listeners.clone();
        let plug = Arc::new(Plug { listeners, cable: watch::Sender::new(Cable::Connected) });
        let host = Host { net: plug.clone(), ..memory::host(disk, self.seed) };
        let (mut tasks, mut controller) = (JoinSet::new(), None);
        if config.roles.controller {
            let started = Controller::start(host.clone(), &config, disk_id, None, "/quorum".into());
            let started = controller.insert(started.await.unwrap()).clone();
            let listener = host.net.listen("", port(id), SocketOptions::default()).await.unwrap();
            tasks.spawn(accept(id, started, listener));
        }
        let (logs, damaged) = (Vec::new(), Vec::new());
        let registration =
            Registration { disk_id, cluster_id, logs, damaged, has_lost_directory: false };
        let home = Home { folder: "/quorum".into(), controller: controller.clone() };
        let session = Session::start(host, &config, home, registration);
        let (applying, mut images) = (session.clone(), session.images());
        tasks.spawn(async move {
            while images.changed().await.is_ok() {
                applying.applied(applying.image().offset());
            }
        });
        Node { session, controller, plug, _tasks: tasks }
    }

    fn config(&self, id: NodeId) -> BrokerConfig {
        let voters: Vec<_> =
            (1..=self.voters).map(|id| format!("{id}@localhost:{}", port(id))).collect();
        let (mut roles, mut listeners) = ("broker", "PLAINTEXT://localhost:9092".to_owned());
        if id <= self.voters {
            roles = "broker,controller";
            listeners += &format!(",CONTROLLER://localhost:{}", port(id));
        }
        BrokerConfig::from_pairs([
            ("node.id", id.to_string().as_str()),
            ("process.roles", roles),
            ("listeners", &listeners),
            ("controller.listener.names", "CONTROLLER"),
            ("controller.quorum.voters", &voters.join(",")),
        ])
        .unwrap()
    }
}

fn port(id: NodeId) -> u16 {
    19_000 + id as u16
}

async fn accept(node_id: NodeId, controller: Controller, mut listener: Box<dyn Listener>) {
    let mut links = JoinSet::new();
    while let Ok(connection) = listener.accept().await {
        let controller = controller.clone();
        links.spawn(async move {
            let us = Identity { node_id, cluster_id: controller.cluster_id() };
            let (frames, channels) =
                (FrameReader::new(connection.reader), [Channel::Quorum, Channel::Controller]);
            if let Ok(link) = klamm_peer::accept(frames, connection.writer, us, &channels).await {
                controller.serve(link).await;
            }
        });
    }
}
