//! A cluster that commits every decision at once, and the rules as short stories.

mod cluster;
mod configs;
mod cordons;
mod elections;
mod limits;
mod reassignment;
mod storage;
mod throttles;
mod topics;

use klamm_protocol::{Failure, NodeId, PartitionId, ResponseError};
use uuid::Uuid;

use crate::*;

const DEFAULTS: TopicDefaults =
    TopicDefaults { partitions: 1, replication_factor: None, announced_brokers: 0 };

/// The one partition of the topic that `Cluster::with_topic` creates.
const ORDERS: PartitionId = PartitionId { topic: Uuid::from_u128(u128::MAX), index: 0 };

#[derive(Default)]
struct Cluster {
    image: Image,
    postponed: Vec<PartitionId>,
    last_id: u128,
}

impl Cluster {
    /// Live brokers numbered from 1.
    fn of(brokers: NodeId) -> Self {
        let mut cluster = Self::default();
        cluster.decide(|draft| draft.found(Uuid::from_u128(7)));
        (1..=brokers).for_each(|id| cluster.restart(id, 0));
        cluster
    }

    /// Brokers 1 to 3, which all hold `ORDERS`, with min ISR 2.
    fn with_topic() -> Self {
        let mut cluster = Self::of(3);
        let topic = NewTopic { assignments: vec![(0, vec![1, 2, 3])], ..topic("orders") };
        let results =
            cluster.decide(|draft| draft.create_topics(&[(ORDERS.topic, topic)], DEFAULTS, false));
        assert!(results[0].is_ok());
        cluster
    }

    /// Commits through the stored form, and checks what must hold of every image.
    fn decide<T>(&mut self, decision: impl FnOnce(&mut Draft) -> T) -> T {
        let mut draft = Draft::new(&self.image, Policy::default());
        let reply = decision(&mut draft);
        self.postponed = draft.postponed().to_vec();
        let records = draft.into_records();
        if !records.is_empty() {
            let stored = encode_records(&records);
            self.image.replay(self.image.offset() + 1, decode_records(&stored).unwrap());
        }
        assert_eq!(Image::restore(&self.image.snapshot()).unwrap(), self.image);
        for state in self.image.topics().flat_map(|topic| &topic.partitions) {
            assert!(state.isr.iter().all(|id| self.image.is_live(*id) && !state.elr.contains(id)));
            assert!(state.leader.map_or(state.isr.is_empty(), |id| state.isr.contains(&id)));
            assert!(state.elr.is_empty() || state.isr.len() < state.min_isr);
            let members = [&state.isr, &state.elr, &state.adding, &state.removing];
            assert!(members.into_iter().flatten().all(|id| state.replicas.contains(id)));
            assert!(state.removed.iter().all(|id| !state.replicas.contains(id)));
        }
        reply
    }

    fn fresh_id(&mut self) -> Uuid {
        self.last_id += 1;
        Uuid::from_u128(self.last_id)
    }

    /// A new process on the broker's usual disk, whose log of `ORDERS` ends at `end_offset`.
    fn process(&mut self, id: NodeId, end_offset: i64) -> Process {
        Process {
            id,
            cluster_name: None,
            incarnation: self.fresh_id(),
            disk_id: Uuid::from_u128(id as u128),
            rack: None,
            endpoints: vec![Endpoint {
                listener: "PLAIN".into(),
                host: "localhost".into(),
                port: 1,
            }],
            settings: Configs::new(),
            logs: vec![(ORDERS, LogEnd { last_epoch: 0, end_offset })],
            damaged: Vec::new(),
            has_lost_directory: false,
        }
    }

    fn start(&mut self, process: &Process) {
        self.decide(|draft| draft.register(process, false)).unwrap();
        self.unfence(process.id);
    }

    fn restart(&mut self, id: NodeId, end_offset: i64) {
        let process = self.process(id, end_offset);
        self.start(&process);
    }

    fn fence(&mut self, ids: &[NodeId]) {
        self.decide(|draft| draft.fence(ids));
    }

    fn unfence(&mut self, id: NodeId) {
        self.decide(|draft| draft.unfence(id, draft.image().offset()));
    }

    fn orders(&self) -> &Partition {
        self.image.partition(ORDERS).unwrap()
    }

    /// The leader, the ISR and the ELR of `ORDERS`.
    fn roles(&self) -> (Option<NodeId>, Vec<NodeId>, Vec<NodeId>) {
        let Partition { leader, isr, mut elr, .. } = self.orders().clone();
        elr.sort_unstable();
        (leader, isr, elr)
    }

    /// What the leader of `ORDERS` would ask for now.
    fn isr_change(&self, isr: &[NodeId]) -> IsrChange {
        let Partition { leader_epoch, partition_epoch, .. } = *self.orders();
        let isr = isr.iter().map(|&id| (id, self.image.broker(id).unwrap().epoch)).collect();
        IsrChange { partition: ORDERS, leader_epoch, partition_epoch, isr }
    }

    fn alter_isr(&mut self, change: &IsrChange) -> Result<(), ResponseError> {
        code(self.decide(|draft| draft.alter_isr(change.isr[0].0, change)))
    }

    /// Asks for `target` as the replicas of `ORDERS`, or with none, cancels.
    fn reassign(&mut self, target: Option<&[NodeId]>) -> Result<(), ResponseError> {
        let target = target.map(<[_]>::to_vec);
        let request =
            Reassignment { partition: ORDERS, target, may_change_replication_factor: true };
        code(self.decide(|draft| draft.reassign(&request, false)))
    }

    /// The leader, which comes first, sets the ISR of `ORDERS`.
    fn sync(&mut self, isr: &[NodeId]) {
        self.alter_isr(&self.isr_change(isr)).unwrap();
    }

    fn elect(&mut self, election: Election) -> Result<(), ResponseError> {
        code(self.decide(|draft| draft.elect_leader(election, ORDERS)))
    }

    fn create(
        &mut self,
        topic: NewTopic,
        defaults: TopicDefaults,
    ) -> Result<CreatedTopic, ResponseError> {
        let id = self.fresh_id();
        code(self.decide(|draft| draft.create_topics(&[(id, topic)], defaults, false)).remove(0))
    }

    fn alter(
        &mut self,
        resource: ConfigResource,
        edits: &[(&str, ConfigEdit)],
    ) -> Result<(), ResponseError> {
        let edits = edits.iter().map(|(name, edit)| (name.to_string(), edit.clone())).collect();
        let change = ConfigChange { resource, replace_all: false, edits };
        code(self.decide(|draft| draft.alter_configs(&[change], false)).remove(0))
    }

    fn set_on_orders(&mut self, name: &str, value: &str) {
        self.alter(ConfigResource::Topic("orders".into()), &[(name, set(value))]).unwrap();
    }
}

fn topic(name: &str) -> NewTopic {
    NewTopic { name: name.into(), ..NewTopic::default() }
}

fn set(value: &str) -> ConfigEdit {
    ConfigEdit::Set(value.into())
}

fn code<T>(result: Result<T, Failure>) -> Result<T, ResponseError> {
    result.map_err(|failure| failure.code)
}
