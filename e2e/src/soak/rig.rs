//! Three nodes, each with a network namespace and a small filesystem, and what can be done to them.

use anyhow::Result;
use klamm_protocol::NodeId;
use rustix::process::Signal;

use super::plan::{Fault, Kind, NODES};
use crate::cluster::{Cluster, Disk, Host, Site};
use crate::suite::isolation;

const SETTINGS: [&str; 6] = [
    // Small, so that the journal wraps and is checkpointed every few seconds.
    "klamm.journal.bytes=8388608",
    "log.segment.bytes=1048576",
    "offsets.topic.num.partitions=3",
    "transaction.state.log.num.partitions=3",
    "group.initial.rebalance.delay.ms=0",
    "auto.create.topics.enable=false",
];

/// A broker with no space at all, in its reserve or outside it, is entitled to exit.
const SURVIVAL_BYTES: u64 = 32 << 20;

pub struct Rig {
    // Before the disks, which cannot be unmounted while a node runs.
    pub cluster: Cluster,
    disks: Vec<Disk>,
    paused: Vec<NodeId>,
}

impl Rig {
    pub fn start(site: &Site) -> Result<Self> {
        isolation::require("mount disks")?;
        let disks = (0..NODES).map(|id| Disk::create(&site.volume(id))).collect::<Result<_>>()?;
        let mut site = site.clone();
        site.settings.splice(..0, SETTINGS.map(str::to_owned));
        Ok(Self { cluster: Cluster::start_apart(&site, NODES)?, disks, paused: Vec::new() })
    }

    pub fn inflict(&mut self, Fault { kind, node: id, .. }: Fault) -> Result<()> {
        let (node, disk) = (&mut self.cluster.nodes[id as usize], &self.disks[id as usize]);
        match kind {
            Kind::Kill => node.end(Signal::KILL),
            Kind::KillAll => self.cluster.kill(),
            Kind::Shutdown => node.end(Signal::TERM),
            Kind::Pause => {
                self.paused.push(id);
                node.signal(Signal::STOP)
            }
            Kind::PowerCut => {
                // A machine without power closes no connection.
                node.signal(Signal::STOP)?;
                self.cluster.network()?.isolate(id)?;
                self.cluster.nodes[id as usize].end(Signal::KILL)?;
                disk.cut_power()?;
                disk.restore_power()
            }
            Kind::PowerCutAll => {
                self.cluster.kill()?;
                self.disks.iter().try_for_each(Disk::cut_power)?;
                self.disks.iter().try_for_each(Disk::restore_power)
            }
            Kind::Isolation => self.cluster.network()?.isolate(id),
            Kind::CutFromPeers => self.cluster.network()?.cut_from_peers(id),
            Kind::Deaf | Kind::Mute => {
                let (network, us) = (self.cluster.network()?, Host::Node(id));
                network.peers_of(id).into_iter().try_for_each(|peer| match kind {
                    Kind::Deaf => network.silence(peer, us),
                    _ => network.silence(us, peer),
                })
            }
            Kind::BrokenLink => self.cluster.network()?.cut(id, &[Host::Node((id + 1) % NODES)]),
            Kind::FullDisk => self.fill_disk(id),
            Kind::FullDiskAll => (0..NODES).try_for_each(|id| self.fill_disk(id)),
            Kind::Wipe => node.wipe(),
        }
    }

    /// To the last block, unless the node has yet to remake the reserve that it spent last time.
    fn fill_disk(&self, id: NodeId) -> Result<()> {
        let reserve_bytes = self.cluster.nodes[id as usize].reserve_bytes();
        self.disks[id as usize].fill(SURVIVAL_BYTES.saturating_sub(reserve_bytes))
    }

    /// Undoes every fault, and returns once all nodes answer. They may not have caught up.
    pub fn heal(&mut self) -> Result<()> {
        self.cluster.network()?.mend()?;
        self.disks.iter().try_for_each(Disk::free)?;
        for id in self.paused.drain(..) {
            self.cluster.nodes[id as usize].signal(Signal::CONT)?;
        }
        self.cluster.revive()
    }
}
