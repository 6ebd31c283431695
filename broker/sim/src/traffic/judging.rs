//! The end of a run: everything is read again, with each replica made leader in turn.

use klamm_checker::Place;
use klamm_protocol::NodeId;

use super::{Reading, Traffic, Work, groups, records, scratch, table};
use crate::client::{Client, Consumer, Cursor, Isolation, LATEST};
use crate::{Cluster, Topic};

const ISOLATIONS: [Isolation; 2] = [Isolation::Uncommitted, Isolation::Committed];

impl Traffic {
    /// Heals the cluster and lets the writes finish. Then judges what the running consumers read,
    /// and what new ones get from each replica.
    #[track_caller]
    pub fn finish(mut self, cluster: &mut Cluster) -> Work {
        cluster.recover();
        self.await_progress(cluster);
        self.shared.stop_writing.cancel();
        for writer in std::mem::take(&mut self.writers) {
            cluster.wait(writer);
        }
        scratch::clear_away(cluster);

        self.shared.stop_reading.cancel();
        let mut readings = [None, None];
        for (isolation, consumer) in std::mem::take(&mut self.consumers) {
            let reading: &mut Reading = readings[isolation as usize].get_or_insert_default();
            reading.extend(cluster.wait(consumer));
        }
        for (isolation, reading) in ISOLATIONS.into_iter().zip(readings) {
            reading.into_iter().for_each(|reading| self.judge(isolation, reading));
        }

        let replicas = self.settled_replicas(cluster);
        let rounds = replicas.iter().map(|(_, nodes)| nodes.len()).max().unwrap_or(0);
        for round in 1..=rounds {
            let turn = |(topic, nodes): &(Topic, Vec<NodeId>)| (*topic, nodes[round % nodes.len()]);
            cluster.make_leaders(&replicas.iter().map(turn).collect::<Vec<_>>());
            cluster.note(format_args!("judging leaders, round {round} of {rounds}"));
            let client = cluster.client();
            cluster.block_on(self.read_everything(client));
        }
        self.work()
    }

    /// The replicas of every partition that the traffic depends on, once they are all in sync.
    fn settled_replicas(&self, cluster: &mut Cluster) -> Vec<(Topic, Vec<NodeId>)> {
        let mut partitions = cluster.internal_partitions();
        partitions.extend(self.partitions.iter().chain(&self.table));
        let mut replicas = Vec::new();
        for topic in partitions {
            cluster.run_until("every replica is in sync", |cluster| {
                let partition = cluster.partition(topic);
                !partition.is_reassigning() && partition.isr.len() == partition.replicas.len()
            });
            replicas.push((topic, cluster.partition(topic).replicas.clone()));
        }
        replicas
    }

    async fn read_everything(&self, client: Client) {
        for isolation in ISOLATIONS {
            let mut reading = Reading::new();
            for &topic in &self.partitions {
                let offset = Cursor::new(client.clone(), topic).offset_at(LATEST).await;
                let latest = Place { partition: topic.index, offset };
                self.shared.tell(|history| history.latest_offset(latest));
                let mut consumer = Consumer::new(client.clone(), topic, isolation, 1 << 20);
                reading.extend(records::placed(topic, consumer.read_to(offset).await));
            }
            self.judge(isolation, reading);
        }
        groups::check_all(&client, self.partitions[0], &self.shared).await;
        if let Some(topic) = self.table {
            let found = table::read(client, topic).await;
            assert_eq!(found, *self.shared.table.lock(), "the compacted topic is not as written");
        }
    }

    fn judge(&self, isolation: Isolation, reading: Reading) {
        self.shared.tell(|history| match isolation {
            Isolation::Uncommitted => history.read_topic(reading),
            Isolation::Committed => history.read_committed_topic(reading),
        });
    }
}
