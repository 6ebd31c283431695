//! Who a node is, where it listens and who its controllers are, from the keys of Kafka 0.8 to 4.

use std::fmt;

use crate::BrokerConfig;
use crate::address::{Listener, Voter, host_and_port, is_loopback, is_wildcard, plain_host};
use crate::load::{Error, Input};
use crate::value::items;

const LOOPBACK: &str = "127.0.0.1";
const EVERY_INTERFACE: &str = "0.0.0.0";
/// Advertised for a listener on every interface, until the machine's name is known.
const UNNAMED_MACHINE: &str = "localhost.";

const VOTERS: &str = "controller.quorum.voters";
const BOOTSTRAP: &str = "controller.quorum.bootstrap.servers";
const ZOOKEEPER: &str = "zookeeper.connect";
const ADVERTISED: &str = "advertised.listeners";
const PROTOCOLS: &str = "listener.security.protocol.map";

/// What a node does. At least one holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Roles {
    pub broker: bool,
    pub controller: bool,
}

impl fmt::Display for Roles {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match (self.broker, self.controller) {
            (true, true) => "broker,controller",
            (true, false) => "broker",
            (false, _) => "controller",
        })
    }
}

impl BrokerConfig {
    /// Advertises the machine's name, as Kafka does, for each listener that is on every interface
    /// and has no advertised host. Until this is called, those advertise the local host.
    pub fn set_machine_name(&mut self, name: &str) {
        for listener in &mut self.advertised_listeners {
            if listener.host == UNNAMED_MACHINE {
                name.clone_into(&mut listener.host);
            }
        }
    }

    /// Whether clients are served on the listener of this name.
    pub fn serves_clients_on(&self, listener: &str) -> bool {
        self.advertised_listeners.iter().any(|advertised| advertised.name == listener)
    }

    /// Whether links from other nodes are accepted on the listener of this name.
    pub fn serves_peers_on(&self, listener: &str) -> bool {
        self.inter_broker_listener_name == listener || self.is_controller_listener(listener)
    }

    fn is_controller_listener(&self, listener: &str) -> bool {
        self.controller_listener_names.iter().any(|name| name == listener)
    }

    pub(crate) fn with_topology_of(self, other: &Self) -> Self {
        Self {
            node_id: other.node_id,
            roles: other.roles,
            listeners: other.listeners.clone(),
            advertised_listeners: other.advertised_listeners.clone(),
            controller_listener_names: other.controller_listener_names.clone(),
            inter_broker_listener_name: other.inter_broker_listener_name.clone(),
            voters: other.voters.clone(),
            cluster_name: other.cluster_name.clone(),
            log_dir: other.log_dir.clone(),
            ..self
        }
    }

    /// Fills in the derived fields. Each step builds on those before it.
    pub(crate) fn resolve_topology(&mut self, input: &mut Input) -> Result<(), Error> {
        let quorum_key = self.read_quorum(input)?;
        self.resolve_identity(input)?;
        self.resolve_listeners(input)?;
        self.refuse_secure_listeners(input)?;
        self.choose_interfaces(input);
        let advertised = self.resolve_advertised(input)?;
        self.resolve_inter_broker_listener(input)?;
        if self.roles.controller {
            self.find_own_vote(input, quorum_key, &advertised)?;
        }
        self.resolve_directory(input)?;
        self.resolve_http_address(input)
    }

    /// Returns the key that names the controllers.
    fn read_quorum(&mut self, input: &mut Input) -> Result<&'static str, Error> {
        input.note_superseded(VOTERS, &[BOOTSTRAP, ZOOKEEPER]);
        input.note_superseded(BOOTSTRAP, &[ZOOKEEPER]);
        let (key, voters) = if let Some(list) = input.get(VOTERS) {
            (VOTERS, parse_list(input, VOTERS, list, "id@host:port", Voter::parse)?)
        } else if let Some(list) = input.get(BOOTSTRAP) {
            (BOOTSTRAP, parse_list(input, BOOTSTRAP, list, "host:port", Voter::parse_address)?)
        } else if let Some(text) = input.get(ZOOKEEPER) {
            let (list, chroot) = text.split_once('/').unwrap_or((text, ""));
            self.cluster_name = Some(chroot.to_owned()).filter(|name| !name.is_empty());
            let parse = |item: &str| {
                Voter::parse_address(item).or_else(|| Voter::parse_address(&format!("{item}:2181")))
            };
            (ZOOKEEPER, parse_list(input, ZOOKEEPER, list, "host:port", parse)?)
        } else {
            return Ok(VOTERS);
        };
        if let Some(id) = repeated(voters.iter().filter_map(|voter| voter.id)) {
            return Err(input.refuse(key, format!("{key} has id {id} twice; list each voter once")));
        }
        self.voters = voters;
        Ok(key)
    }

    fn resolve_identity(&mut self, input: &Input) -> Result<(), Error> {
        let id = |key| input.get(key).and_then(|id| id.parse::<i32>().ok()).filter(|id| *id >= 0);
        self.node_id = match (id("node.id"), id("broker.id")) {
            (Some(node), Some(broker)) if node != broker => {
                let problem = format!("broker.id is {broker}, but node.id is {node}; remove one");
                return Err(input.refuse("broker.id", problem));
            }
            (Some(id), _) | (None, Some(id)) => id,
            (None, None) if self.voters.is_empty() => 1,
            (None, None) => {
                let problem = "node.id is not set; give each node of a cluster its own number";
                return Err(input.refuse("broker.id", problem));
            }
        };
        let is_voter = self.voters.iter().any(|voter| voter.id == Some(self.node_id));
        self.roles = match input.get("process.roles") {
            Some(roles) => {
                Roles { broker: roles.contains("broker"), controller: roles.contains("controller") }
            }
            None => Roles { broker: true, controller: is_voter || self.voters.is_empty() },
        };
        let problem = if self.roles.controller {
            return Ok(());
        } else if is_voter {
            format!(
                "process.roles lacks controller, but node {} is in {VOTERS}; \
                 add the role, or give this broker another node.id",
                self.node_id
            )
        } else if self.voters.is_empty() {
            format!("process.roles lacks controller, and none is named; set {VOTERS}")
        } else {
            return Ok(());
        };
        Err(input.refuse("process.roles", problem))
    }

    fn resolve_listeners(&mut self, input: &mut Input) -> Result<(), Error> {
        input.note_superseded("listeners", &["host.name", "port"]);
        let names = items(input.get("controller.listener.names").unwrap_or_default());
        self.controller_listener_names = names.map(str::to_ascii_uppercase).collect();
        self.listeners = match input.get("listeners") {
            Some(list) => parse_listeners(input, "listeners", list)?,
            None => vec![Listener {
                name: "PLAINTEXT".into(),
                host: older_host(input, "host.name")?.unwrap_or_default(),
                port: older_port(input, "port").unwrap_or(9092),
            }],
        };
        if !self.roles.broker && self.controller_listener_names.is_empty() {
            self.controller_listener_names =
                self.listeners.iter().map(|l| l.name.clone()).collect();
        }
        let addresses = self.listeners.iter().map(|listener| (&listener.host, listener.port));
        let (controller, other): (Vec<_>, Vec<_>) =
            self.listeners.iter().partition(|listener| self.is_controller_listener(&listener.name));
        let problem = match (self.roles, controller.first(), other.first(), repeated(addresses)) {
            (.., Some((_, port))) => format!("listeners has port {port} twice; give each its own"),
            (Roles { broker: true, .. }, _, None, _) => {
                "listeners has none for clients; add one, such as PLAINTEXT://:9092".into()
            }
            (Roles { broker: false, .. }, _, Some(Listener { name, .. }), _) => format!(
                "listener {name} is for clients, but this node is only a controller; \
                 set listeners to those in controller.listener.names"
            ),
            (Roles { controller: false, .. }, Some(Listener { name, .. }), ..) => format!(
                "listener {name} is in controller.listener.names, but this node is no controller; \
                 remove it from listeners"
            ),
            _ => return Ok(()),
        };
        Err(input.refuse("listeners", problem))
    }

    /// Serving in the clear what someone asked to protect would be worse than not starting.
    fn refuse_secure_listeners(&self, input: &Input) -> Result<(), Error> {
        let entry = |item: &str| {
            let (name, protocol) = item.split_once(':')?;
            Some((name.trim().to_ascii_uppercase(), protocol.trim().to_ascii_uppercase()))
        };
        let map = input
            .get(PROTOCOLS)
            .map(|list| parse_list(input, PROTOCOLS, list, "NAME:PROTOCOL", entry));
        let map = map.transpose()?;
        let names = self.listeners.iter().map(|listener| &listener.name);
        for name in names.chain(&self.controller_listener_names) {
            let mapped = map.iter().flatten().rfind(|(listener, _)| listener == name);
            let (key, protocol) = match (mapped, name.as_str()) {
                (Some((_, protocol)), _) => (PROTOCOLS, protocol.as_str()),
                (None, "PLAINTEXT" | "SSL" | "SASL_SSL" | "SASL_PLAINTEXT") => {
                    ("listeners", &**name)
                }
                (None, _) if map.is_none() || self.is_controller_listener(name) => continue,
                (None, _) => {
                    let problem =
                        format!("{PROTOCOLS} lacks listener {name}; add {name}:PLAINTEXT");
                    return Err(input.refuse(PROTOCOLS, problem));
                }
            };
            if protocol != "PLAINTEXT" {
                let problem = format!(
                    "listener {name} uses {protocol}, but Klamm has no TLS or SASL yet; \
                     remove the listener, or make it PLAINTEXT"
                );
                return Err(input.refuse(key, problem));
            }
        }
        Ok(())
    }

    /// A node without authentication opens to the network only when its settings imply that.
    fn choose_interfaces(&mut self, input: &mut Input) {
        let is_open = [ADVERTISED, "advertised.host.name", "advertised.port"]
            .iter()
            .any(|key| input.get(key).is_some())
            || self.voters.iter().any(|voter| !is_loopback(&voter.host));
        for listener in self.listeners.iter_mut().filter(|listener| listener.host.is_empty()) {
            listener.host = if is_open { EVERY_INTERFACE } else { LOOPBACK }.into();
            if !is_open {
                let Listener { name, port, .. } = listener;
                let text = format!(
                    "listener {name} takes connections only from this machine; to open it, set \
                     {ADVERTISED}={name}://HOST:{port} with a host that others can reach"
                );
                input.note("listeners", false, text);
            }
        }
    }

    /// Returns the advertised address of every listener, controller listeners included.
    fn resolve_advertised(&mut self, input: &mut Input) -> Result<Vec<Listener>, Error> {
        input.note_superseded(ADVERTISED, &["advertised.host.name", "advertised.port"]);
        let mut all = self.listeners.clone();
        for listener in all.iter_mut().filter(|listener| is_wildcard(&listener.host)) {
            listener.host = UNNAMED_MACHINE.into();
        }
        let (key, given) = match input.get(ADVERTISED) {
            Some(list) => (ADVERTISED, parse_listeners(input, ADVERTISED, list)?),
            None => {
                let host = older_host(input, "advertised.host.name")?.unwrap_or_default();
                let first =
                    all.iter().find(|listener| !self.is_controller_listener(&listener.name));
                let given = first.map(|Listener { name, port, .. }| Listener {
                    name: name.clone(),
                    host,
                    port: older_port(input, "advertised.port").unwrap_or(*port),
                });
                ("advertised.host.name", Vec::from_iter(given))
            }
        };
        for Listener { name, host, port } in given {
            if is_wildcard(&host) {
                let problem = format!("{key} has {host}, which nobody can dial; name this machine");
                return Err(input.refuse(key, problem));
            }
            let Some(listener) = all.iter_mut().find(|listener| listener.name == name) else {
                let problem = format!("{key} has {name}, but listeners does not; add it there");
                return Err(input.refuse(key, problem));
            };
            listener.port = port;
            if !host.is_empty() {
                listener.host = host;
            }
        }
        let for_clients =
            all.iter().filter(|listener| !self.is_controller_listener(&listener.name));
        self.advertised_listeners = for_clients.cloned().collect();
        Ok(all)
    }

    fn resolve_inter_broker_listener(&mut self, input: &Input) -> Result<(), Error> {
        const KEY: &str = "inter.broker.listener.name";
        let Some(first) = self.advertised_listeners.first() else { return Ok(()) };
        let name = match input.get(KEY) {
            Some(name) => name.to_ascii_uppercase(),
            None if self.serves_clients_on("PLAINTEXT") => "PLAINTEXT".into(),
            None => first.name.clone(),
        };
        if !self.serves_clients_on(&name) {
            let problem =
                format!("{KEY} is {name}, which is not a broker listener; try {}", first.name);
            return Err(input.refuse(KEY, problem));
        }
        self.inter_broker_listener_name = name;
        Ok(())
    }

    /// Makes sure that a controller knows every voter's id, its own among them.
    fn find_own_vote(
        &mut self,
        input: &Input,
        key: &str,
        advertised: &[Listener],
    ) -> Result<(), Error> {
        let own_id = Some(self.node_id);
        let peer_listeners = || {
            let all = self.listeners.iter().zip(advertised);
            all.filter(|(listener, _)| self.serves_peers_on(&listener.name))
        };
        let is_own = |voter: &Voter| {
            peer_listeners().any(|(bound, advertised)| {
                let is_at = |at: &Listener| at.port == voter.port && at.host == voter.host;
                is_at(bound)
                    || is_at(advertised)
                    || is_loopback(&voter.host) && bound.port == voter.port
            })
        };
        let problem = match self.voters.as_slice() {
            [] => {
                let own =
                    peer_listeners().min_by_key(|(at, _)| !self.is_controller_listener(&at.name));
                let own = own.map(|(Listener { host, port, .. }, _)| {
                    let host = if is_wildcard(host) { LOOPBACK } else { host };
                    Voter { id: own_id, host: host.into(), port: *port }
                });
                self.voters.extend(own);
                return Ok(());
            }
            // Were another node's address taken for its own, this one would found a second cluster.
            [voter @ Voter { id: None, .. }] if is_own(voter) => {
                self.voters[0].id = own_id;
                return Ok(());
            }
            [Voter { id: None, .. }, ..] => format!(
                "{key} names a controller other than this one, whose id it needs to know; \
                 list them all in {VOTERS}, as id@host:port"
            ),
            voters if voters.iter().any(|voter| voter.id == own_id) => return Ok(()),
            _ => format!(
                "{VOTERS} lacks this controller, node {}; add it, or set process.roles=broker",
                self.node_id
            ),
        };
        Err(input.refuse(key, problem))
    }

    fn resolve_directory(&mut self, input: &Input) -> Result<(), Error> {
        let key = if input.get("log.dirs").is_some() { "log.dirs" } else { "log.dir" };
        let directory = input.get(key).unwrap_or("./klamm-data");
        if directory.contains(',') {
            let problem = format!(
                "{key} lists several directories, but Klamm takes only one for now; \
                 keep one, or join the disks into one volume"
            );
            return Err(input.refuse(key, problem));
        }
        self.log_dir = directory.into();
        Ok(())
    }

    fn resolve_http_address(&mut self, input: &Input) -> Result<(), Error> {
        const KEY: &str = "klamm.http.address";
        let Some(address) = &mut self.klamm_http_address else { return Ok(()) };
        match host_and_port(address) {
            Some((host, _)) if host.is_empty() => address.insert_str(0, EVERY_INTERFACE),
            Some(_) => {}
            None => {
                let problem = format!("{KEY} is {address:?}; write it as host:port");
                return Err(input.refuse(KEY, problem));
            }
        }
        Ok(())
    }
}

fn parse_list<T>(
    input: &Input,
    key: &str,
    list: &str,
    form: &str,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<Vec<T>, Error> {
    let refuse =
        |item| input.refuse(key, format!("{key} has {item:?}; write each entry as {form}"));
    let parsed = items(list).map(|item| parse(item).ok_or_else(|| refuse(item)));
    let parsed = parsed.collect::<Result<Vec<T>, Error>>()?;
    if parsed.is_empty() { Err(refuse(list)) } else { Ok(parsed) }
}

fn parse_listeners(input: &Input, key: &str, list: &str) -> Result<Vec<Listener>, Error> {
    let listeners = parse_list(input, key, list, "NAME://host:port", Listener::parse)?;
    match repeated(listeners.iter().map(|listener| &listener.name)) {
        Some(name) => Err(input.refuse(key, format!("{key} has {name} twice; rename one"))),
        None => Ok(listeners),
    }
}

fn older_host(input: &Input, key: &str) -> Result<Option<String>, Error> {
    let refuse = |text| input.refuse(key, format!("{key} is {text:?}; give a host, with no port"));
    input.get(key).map(|text| plain_host(text).ok_or_else(|| refuse(text))).transpose()
}

fn older_port(input: &Input, key: &str) -> Option<u16> {
    input.get(key)?.parse().ok()
}

fn repeated<T: Ord + Copy>(items: impl Iterator<Item = T>) -> Option<T> {
    let mut seen = std::collections::BTreeSet::new();
    items.into_iter().find(|item| !seen.insert(*item))
}
