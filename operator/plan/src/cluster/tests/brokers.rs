//! A toy Kafka: partitions, reassignments, voters and dynamic settings, with no records.

use std::collections::{BTreeMap, BTreeSet};

use klamm_client::{
    Broker, ConfigChanges, Election, Partition, Quorum, QuorumMember, Reassignment, Topic,
    TopicPartition, Uuid,
};
use klamm_config::Values;
use klamm_placement::rebalance::Disk;
use klamm_protocol::NodeId;

use crate::cluster::{Kafka, Question, Report, Request};

pub const CLUSTER_ID: &str = "MkU3OEVBNTcwNTJENDM2Qg";
pub const PARTITION_BYTES: u64 = 1 << 30;
pub const RATE: &str = "follower.replication.throttled.rate";
pub const THROTTLED: &str = "follower.replication.throttled.replicas";

#[derive(Clone, Debug, PartialEq)]
pub struct Process {
    pub pod_uid: String,
    pub disk: u128,
    pub is_broker: bool,
    pub is_controller: bool,
    /// Its `controller.quorum.voters`.
    pub contacts: BTreeSet<NodeId>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Brokers {
    pub processes: BTreeMap<NodeId, Process>,
    /// Those that have found the quorum since they started.
    joined: BTreeSet<NodeId>,
    /// Each with the disk that it registered or votes with.
    pub registered: BTreeMap<NodeId, u128>,
    pub voters: BTreeMap<NodeId, u128>,
    pub leader: Option<NodeId>,
    pub topics: BTreeMap<String, Topic>,
    /// For a partition with no leader, the replicas that have all of its records.
    eligible: BTreeMap<TopicPartition, Vec<NodeId>>,
    pub reassignments: BTreeMap<TopicPartition, Reassignment>,
    pub settings: BTreeMap<Option<NodeId>, Values>,
    pub topic_settings: BTreeMap<String, Values>,
    /// What each disk has beside its replicas, in bytes. A disk holds 1000 partitions.
    pub ballast: BTreeMap<NodeId, u64>,
    /// Whether new replicas never fill, as under a slow throttle.
    pub are_moves_slow: bool,
    pub is_catching_up_slow: bool,
    pub copied_replicas: usize,
    pub lost: Vec<TopicPartition>,
}

impl Brokers {
    pub fn create(&mut self, name: &str, replicas: &[&[NodeId]]) {
        let partitions = replicas.iter().zip(0..).map(|(ids, index)| {
            let isr: Vec<_> = ids.iter().copied().filter(|id| self.is_live(*id)).collect();
            Partition { index, leader: isr.first().copied(), replicas: ids.to_vec(), isr }
        });
        let (partitions, is_internal) = (partitions.collect(), name.starts_with("__"));
        let topic = Topic { name: name.into(), is_internal, partitions, ..Topic::default() };
        self.topics.insert(name.into(), topic);
    }

    /// Round robin, on the brokers that are not cordoned.
    pub fn create_spread(&mut self, name: &str, partitions: usize, replicas: usize) {
        let is_open = |id: &NodeId| self.setting(Some(*id), "cordoned.log.dirs").is_none();
        let open: Vec<_> = self.registered.keys().copied().filter(is_open).collect();
        let ids = |first| open.iter().copied().cycle().skip(first).take(replicas.min(open.len()));
        let placed: Vec<Vec<_>> = (0..partitions).map(|first| ids(first).collect()).collect();
        self.create(name, &Vec::from_iter(placed.iter().map(Vec::as_slice)));
    }

    pub fn partitions(&self) -> impl Iterator<Item = &Partition> {
        self.topics.values().flat_map(|topic| &topic.partitions)
    }

    pub fn replicas_of(&self, topic: &str) -> Vec<Vec<NodeId>> {
        self.topics[topic].partitions.iter().map(|one| one.replicas.clone()).collect()
    }

    pub fn count_on(&self, id: NodeId) -> usize {
        self.partitions().filter(|partition| partition.replicas.contains(&id)).count()
    }

    pub fn setting(&self, broker: Option<NodeId>, key: &str) -> Option<&str> {
        self.settings.get(&broker)?.get(key).map(String::as_str)
    }

    pub fn is_live(&self, id: NodeId) -> bool {
        self.joined.contains(&id) && self.registered.contains_key(&id)
    }

    pub fn is_ready(&self, id: NodeId) -> bool {
        let is_behind = |(topic, one): (&String, &Partition)| {
            let moving = self.reassignments.get(&TopicPartition::new(topic, one.index));
            one.leader.is_some()
                && one.replicas.contains(&id)
                && !one.isr.contains(&id)
                && !moving.is_some_and(|moving| moving.adding.contains(&id))
        };
        let topics = self.topics.iter();
        let mut all =
            topics.flat_map(|(name, it)| it.partitions.iter().map(move |one| (name, one)));
        self.leader.is_some() && self.joined.contains(&id) && !all.any(is_behind)
    }

    pub fn votes(&self, id: NodeId) -> bool {
        let process = self.processes.get(&id).filter(|process| process.is_controller);
        process.is_some_and(|process| self.voters.get(&id) == Some(&process.disk))
    }

    /// Fences the nodes whose processes have ended.
    pub fn run(&mut self, processes: BTreeMap<NodeId, Process>) {
        self.joined.retain(|id| processes.get(id) == self.processes.get(id));
        self.processes = processes;
        let voting: Vec<_> = self.voters.keys().copied().filter(|id| self.votes(*id)).collect();
        let leader = self.leader.filter(|id| voting.contains(id));
        // Neither the first node nor the last, so that no order of a roll is right by chance.
        let leader = leader.or(voting.get(1).or(voting.first()).copied());
        self.leader = leader.filter(|_| voting.len() * 2 > self.voters.len());
        for topic in self.topics.values_mut() {
            for partition in topic.partitions.iter_mut().filter(|it| !it.isr.is_empty()) {
                let before = partition.isr.clone();
                partition.isr.retain(|id| self.joined.contains(id));
                let leader = partition.leader.filter(|id| partition.isr.contains(id));
                partition.leader = leader.or(partition.isr.first().copied());
                if partition.isr.is_empty() {
                    self.eligible.insert(TopicPartition::new(&topic.name, partition.index), before);
                }
            }
        }
    }

    /// A moment passes: nodes join, or else replicas catch up and moves end.
    pub fn tick(&mut self) {
        let founders = self.processes.values().next().map(|first| first.contacts.clone());
        if let Some(founders) = founders.filter(|_| self.voters.is_empty()) {
            let disks = founders.iter().map(|id| Some((*id, self.processes.get(id)?.disk)));
            self.voters = disks.collect::<Option<_>>().unwrap_or_default();
        }
        self.run(self.processes.clone());
        if self.leader.is_none() {
            return;
        }
        let joined = self.joined.clone();
        for (id, process) in
            self.processes.clone().into_iter().filter(|(id, _)| !joined.contains(id))
        {
            if !process.contacts.iter().any(|id| self.votes(*id)) {
                continue;
            }
            self.joined.insert(id);
            self.voters.entry(id).and_modify(|disk| *disk = process.disk);
            if process.is_broker && self.registered.insert(id, process.disk) != Some(process.disk) {
                self.eligible.values_mut().for_each(|ids| ids.retain(|other| *other != id));
            }
        }
        for topic in self.topics.values_mut() {
            for partition in &mut topic.partitions {
                let id = TopicPartition::new(&topic.name, partition.index);
                if partition.leader.is_none() {
                    let mut eligible = self.eligible.get(&id).into_iter().flatten().copied();
                    partition.leader = eligible.find(|id| joined.contains(id));
                    partition.isr = Vec::from_iter(partition.leader);
                    continue;
                }
                let adding = self.reassignments.get(&id).map(|moving| moving.adding.clone());
                for replica in partition.replicas.clone() {
                    let is_new = adding.as_ref().is_some_and(|adding| adding.contains(&replica));
                    let is_slow =
                        if is_new { self.are_moves_slow } else { self.is_catching_up_slow };
                    if joined.contains(&replica) && !partition.isr.contains(&replica) && !is_slow {
                        partition.isr.push(replica);
                        self.copied_replicas += usize::from(is_new);
                    }
                }
            }
        }
        self.complete_moves();
    }

    fn complete_moves(&mut self) {
        for (id, moving) in self.reassignments.clone() {
            if moving.target().iter().all(|replica| self.partition(&id).isr.contains(replica)) {
                self.end_move(&id, moving.target());
            }
        }
    }

    fn end_move(&mut self, id: &TopicPartition, replicas: Vec<NodeId>) {
        self.reassignments.remove(id);
        let partition = self.partition(id);
        partition.isr.retain(|replica| replicas.contains(replica));
        let leader = partition.leader.filter(|leader| replicas.contains(leader));
        partition.leader = leader.or(partition.isr.first().copied());
        partition.replicas = replicas;
    }

    pub fn partition(&mut self, id: &TopicPartition) -> &mut Partition {
        &mut self.topics.get_mut(&id.topic).unwrap().partitions[id.index as usize]
    }

    /// As anybody may.
    pub fn reassign(&mut self, id: &TopicPartition, target: &[NodeId]) {
        let before = self.partition(id).replicas.clone();
        let without = |all: &[NodeId], some: &[NodeId]| {
            Vec::from_iter(all.iter().copied().filter(|id| !some.contains(id)))
        };
        let (adding, removing) = (without(target, &before), without(&before, target));
        let replicas = [target, &removing].concat();
        self.partition(id).replicas.clone_from(&replicas);
        if !adding.is_empty() || !removing.is_empty() {
            self.reassignments.insert(id.clone(), Reassignment { replicas, adding, removing });
        }
        self.complete_moves();
    }

    /// As the operator does, which is held to its rules.
    pub fn serve(&mut self, request: &Request) {
        let alter = |values: &mut Values, changes: &ConfigChanges| {
            values.retain(|key, _| !changes.contains_key(key));
            values.extend(changes.iter().filter_map(|(key, it)| Some((key.clone(), it.clone()?))));
        };
        match request {
            Request::Configure { broker, changes } => {
                assert!(broker.is_none_or(|id| self.is_live(id)));
                alter(self.settings.entry(*broker).or_default(), changes);
            }
            Request::Throttle(topics) => topics.iter().for_each(|(topic, changes)| {
                alter(self.topic_settings.entry(topic.clone()).or_default(), changes);
            }),
            Request::Reassign(targets) => targets.iter().for_each(|(id, target)| {
                assert!(!self.reassignments.contains_key(id), "{id} is moving already");
                self.reassign(id, target);
                self.assert_throttled(id);
            }),
            Request::Cancel(partitions) => partitions.iter().for_each(|id| {
                self.end_move(id, self.reassignments[id].origin());
            }),
            Request::Elect(election, partitions) => partitions.iter().for_each(|id| {
                let partition = self.partition(id);
                let first = partition.replicas[0];
                if *election == Election::Unclean {
                    assert_eq!(partition.leader.replace(first), None);
                    partition.isr = vec![first];
                    self.lost.push(id.clone());
                } else if partition.isr.contains(&first) {
                    partition.leader = Some(first);
                }
            }),
            Request::AddVoter { id, directory_id, .. } => {
                assert_eq!(self.voters.insert(*id, directory_id.as_u128()), None);
                assert!(self.votes(*id), "node {id} cannot vote");
            }
            Request::RemoveVoter { id, directory_id } => {
                assert_eq!(self.voters.remove(id), Some(directory_id.as_u128()));
                self.run(self.processes.clone());
                assert!(self.leader.is_some(), "the quorum was lost with voter {id}");
            }
            Request::Unregister(id) => {
                assert!(!self.processes.contains_key(id) && self.count_on(*id) == 0);
                self.registered.remove(id).unwrap();
            }
        }
    }

    pub fn assert_throttled(&self, id: &TopicPartition) {
        for added in self.reassignments.get(id).into_iter().flat_map(|moving| &moving.adding) {
            let list = &self.topic_settings[&id.topic][THROTTLED];
            let entry = format!("{}:{added}", id.index);
            assert!(list.split(',').any(|one| one == entry || one == "*"), "{id}: {list}");
            assert!(self.setting(None, RATE).is_some(), "{id} is copied with no rate");
        }
    }

    pub fn view(&self) -> Result<Kafka, String> {
        let member = |id: NodeId, disk: u128, is_heard: bool| QuorumMember {
            id,
            directory_id: Uuid::from_u128(disk),
            lag: Some(0),
            last_heard_ms: Some(if is_heard { 60_000 } else { 0 }),
        };
        let observers = self.joined.iter().filter(|id| !self.voters.contains_key(id));
        let quorum = Quorum {
            leader: Some(self.leader.ok_or("the quorum has no leader")?),
            voters: self
                .voters
                .iter()
                .map(|(id, disk)| member(*id, *disk, self.votes(*id)))
                .collect(),
            observers: observers.map(|id| member(*id, self.processes[id].disk, true)).collect(),
            ..Quorum::default()
        };
        let broker = |id: NodeId| Broker {
            address: id.to_string(),
            rack: self.setting(Some(id), "broker.rack").map(str::to_owned),
            is_fenced: !self.is_live(id),
        };
        let report = |id: NodeId| {
            let total_bytes = 1000 * PARTITION_BYTES;
            let used =
                self.count_on(id) as u64 * PARTITION_BYTES + self.ballast.get(&id).unwrap_or(&0);
            Report {
                settings: self.settings.get(&Some(id)).cloned().unwrap_or_default(),
                disk: Some(Disk { total_bytes, free_bytes: total_bytes - used }),
            }
        };
        let ids = self.registered.keys().copied();
        Ok(Kafka {
            servers: String::new(),
            cluster_id: CLUSTER_ID.into(),
            brokers: ids.clone().map(|id| (id, broker(id))).collect(),
            topics: self.topics.clone(),
            reassignments: self.reassignments.clone(),
            quorum,
            shared_settings: self.settings.get(&None).cloned().unwrap_or_default(),
            reports: ids.filter(|id| self.is_live(*id)).map(|id| (id, report(id))).collect(),
            sizes: None,
            topic_settings: Ok(BTreeMap::new()),
        })
    }

    pub fn answer(&self, kafka: &mut Kafka, question: Question) {
        match question {
            Question::Sizes => {
                let ids = self.topics.values().flat_map(|topic| {
                    topic.partitions.iter().map(|one| TopicPartition::new(&topic.name, one.index))
                });
                kafka.sizes = Some(Ok(ids.map(|id| (id, PARTITION_BYTES)).collect()));
            }
            Question::TopicSettings(topics) => {
                let own = |topic: String| {
                    let values = self.topic_settings.get(&topic).cloned().unwrap_or_default();
                    (topic, values)
                };
                kafka.topic_settings.as_mut().unwrap().extend(topics.into_iter().map(own));
            }
        }
    }
}
