//! A network namespace for each node, on a bridge in the run's own, where the clients are.

use std::fs::File;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU8, Ordering};

use anyhow::Result;
use klamm_protocol::NodeId;

use crate::process::Run;
use crate::suite::isolation;

/// No interface has this address. Packets sent to it vanish without an error, as on a cut cable.
const NOWHERE: &str = "02:ff:ff:ff:ff:ff";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Host {
    Clients,
    Node(NodeId),
}

pub struct Network {
    /// Keeps the scenarios of one run apart.
    subnet: u8,
    /// A file for each node, on which its namespace is mounted.
    namespaces: Vec<PathBuf>,
    silenced: Vec<(Host, Host)>,
}

impl Network {
    pub(super) fn create(directory: &Path, size: NodeId) -> Result<Self> {
        static SUBNETS: AtomicU8 = AtomicU8::new(0);
        isolation::require("build a network")?;
        let subnet = SUBNETS.fetch_add(1, Ordering::Relaxed);
        let mut network = Self { subnet, namespaces: Vec::new(), silenced: Vec::new() };
        let bridge = network.interface(Host::Clients);
        network.configure(Host::Clients, &format!("link add {bridge} type bridge"))?;
        network.raise(Host::Clients)?;
        for id in 0..size {
            let file = directory.join(format!("network-{id}"));
            File::create(&file)?;
            Command::new("unshare").arg(format!("--net={}", file.display())).arg("true").text()?;
            let (port, plug) = (format!("{bridge}-{id}"), network.interface(Host::Node(id)));
            network.namespaces.push(file.clone());
            Command::new("ip")
                .args(["link", "add", &port, "up", "master", &bridge, "type", "veth"])
                .args(["peer", "name", &plug, "netns"])
                .arg(file)
                .text()?;
            network.raise(Host::Node(id))?;
        }
        Ok(network)
    }

    pub(super) fn address(&self, host: Host) -> Ipv4Addr {
        let last = match host {
            Host::Clients => 254,
            Host::Node(id) => id as u8 + 1,
        };
        // From the range that is set aside for testing networks.
        Ipv4Addr::new(198, 18, self.subnet, last)
    }

    pub(super) fn namespace(&self, id: NodeId) -> &Path {
        &self.namespaces[id as usize]
    }

    /// Every node but `id`.
    pub fn peers_of(&self, id: NodeId) -> Vec<Host> {
        (0..self.namespaces.len() as NodeId).filter(|peer| *peer != id).map(Host::Node).collect()
    }

    /// Drops the packets that go in this one direction.
    pub fn silence(&mut self, from: Host, to: Host) -> Result<()> {
        self.silenced.push((from, to));
        self.direct(from, to, NOWHERE)
    }

    /// Drops the packets between a node and `others`, in both directions.
    pub fn cut(&mut self, id: NodeId, others: &[Host]) -> Result<()> {
        for &other in others {
            self.silence(Host::Node(id), other)?;
            self.silence(other, Host::Node(id))?;
        }
        Ok(())
    }

    pub fn cut_from_peers(&mut self, id: NodeId) -> Result<()> {
        self.cut(id, &self.peers_of(id))
    }

    pub fn isolate(&mut self, id: NodeId) -> Result<()> {
        self.cut_from_peers(id)?;
        self.cut(id, &[Host::Clients])
    }

    pub fn mend(&mut self) -> Result<()> {
        while let Some((from, to)) = self.silenced.pop() {
            self.direct(from, to, &self.hardware_address(to))?;
        }
        Ok(())
    }

    fn direct(&self, from: Host, to: Host, hardware_address: &str) -> Result<()> {
        let (address, interface) = (self.address(to), self.interface(from));
        self.configure(
            from,
            &format!(
                "neighbour replace {address} lladdr {hardware_address} dev {interface} nud permanent"
            ),
        )
    }

    fn raise(&self, host: Host) -> Result<()> {
        let (interface, address) = (self.interface(host), self.address(host));
        let hardware_address = self.hardware_address(host);
        self.configure(
            host,
            &format!(
                "link set lo up\n\
                 address add {address}/24 dev {interface}\n\
                 link set {interface} address {hardware_address} up"
            ),
        )
    }

    fn hardware_address(&self, host: Host) -> String {
        let [_, _, subnet, last] = self.address(host).octets();
        format!("02:00:00:00:{subnet:02x}:{last:02x}")
    }

    fn interface(&self, host: Host) -> String {
        match host {
            Host::Clients => format!("klamm{}", self.subnet),
            Host::Node(_) => "eth0".into(),
        }
    }

    /// Runs lines of `ip` commands on a host.
    fn configure(&self, host: Host, lines: &str) -> Result<()> {
        let mut ip = Command::new("ip");
        if let Host::Node(id) = host {
            ip = inside(self.namespace(id), &ip);
        }
        ip.args(["-batch", "-"]).feed(&format!("{lines}\n")).map(drop)
    }
}

/// The same command in a network namespace. It is still a single process.
pub(super) fn inside(namespace: &Path, command: &Command) -> Command {
    let mut entering = Command::new("nsenter");
    entering.arg(format!("--net={}", namespace.display()));
    entering.arg(command.get_program()).args(command.get_args());
    entering.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    entering
}

impl Drop for Network {
    fn drop(&mut self) {
        // If these fail, the end of the run's own namespaces does it.
        let _ = Command::new("umount").args(&self.namespaces).text();
        let bridge = self.interface(Host::Clients);
        let _ = self.configure(Host::Clients, &format!("link delete {bridge}"));
    }
}
