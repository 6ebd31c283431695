//! Each node's listeners, and its `server.properties`.

use klamm_config::{Values, write_properties};
use klamm_protocol::NodeId;

use super::desired::Desired;
use super::layout::{CONTROLLER_PORT, DATA_PATH, HTTP_PORT, REPLICATION_PORT, is_broker};
use crate::settings::BrokerSettings;

const CONTROLLER: (&str, i32) = ("controller", CONTROLLER_PORT);
const REPLICATION: (&str, i32) = ("replication", REPLICATION_PORT);

impl<'a> Desired<'a> {
    pub fn file(&self, id: NodeId, settings: &BrokerSettings) -> String {
        let mut properties = settings.for_node(id);
        // A topic made by a client's first request would race its KafkaTopic.
        properties.entry("auto.create.topics.enable".into()).or_insert("false".into());
        // A broker should wait for its controllers, where giving up would only add a back-off.
        if !properties.contains_key("zookeeper.connection.timeout.ms") {
            let patience = properties.entry("initial.broker.registration.timeout.ms".into());
            patience.or_insert(i32::MAX.to_string());
        }
        let brokers = self.layout.cluster.spec.brokers.replicas;
        properties.insert("klamm.expected.brokers".into(), brokers.to_string());
        properties.extend(self.own_keys(id));
        write_properties(&properties)
    }

    pub fn own_keys(&self, id: NodeId) -> Values {
        let address = |id, port| format!("{}:{port}", self.layout.host(&self.layout.pod(id)));
        let list = |listeners: Vec<(&str, i32)>, rest: &dyn Fn(i32) -> String| {
            let entry =
                |(name, port): (&str, i32)| format!("{}:{}", name.to_uppercase(), rest(port));
            listeners.into_iter().map(entry).collect::<Vec<_>>().join(",")
        };
        let voters = self.identity.voters.iter();
        let voters: Vec<_> =
            voters.map(|id| format!("{id}@{}", address(*id, CONTROLLER_PORT))).collect();
        let roles = match (is_broker(id), self.identity.voters.contains(&id)) {
            (true, true) => "broker,controller",
            (true, false) => "broker",
            (false, _) => "controller",
        };
        let mut known = vec![CONTROLLER];
        let mut keys = vec![
            ("node.id", id.to_string()),
            ("process.roles", roles.into()),
            ("controller.quorum.voters", voters.join(",")),
            ("controller.listener.names", CONTROLLER.0.to_uppercase()),
            ("listeners", list(self.listeners(id), &|port| format!("//0.0.0.0:{port}"))),
            ("log.dirs", DATA_PATH.into()),
            ("klamm.http.address", format!("0.0.0.0:{HTTP_PORT}")),
        ];
        if is_broker(id) {
            known.extend(self.broker_listeners());
            let advertised =
                list(self.broker_listeners(), &|port| format!("//{}", address(id, port)));
            keys.push(("advertised.listeners", advertised));
            keys.push(("inter.broker.listener.name", REPLICATION.0.to_uppercase()));
        }
        keys.push(("listener.security.protocol.map", list(known, &|_| "PLAINTEXT".into())));
        keys.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
    }

    /// The names and ports on which node `id` listens.
    pub fn listeners(&self, id: NodeId) -> Vec<(&'a str, i32)> {
        let mut listeners = if is_broker(id) { self.broker_listeners() } else { vec![] };
        listeners.extend(self.identity.voters.contains(&id).then_some(CONTROLLER));
        listeners
    }

    pub fn broker_listeners(&self) -> Vec<(&'a str, i32)> {
        let for_clients = self.layout.cluster.spec.listeners.iter();
        for_clients.map(|one| (one.name.as_str(), one.port)).chain([REPLICATION]).collect()
    }
}
