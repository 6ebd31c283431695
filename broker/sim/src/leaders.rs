//! Choosing who leads, as an administrator does: reorder the replicas, then ask for an election.

use std::time::Duration;

use klamm_protocol::NodeId;

use crate::client::{self, Refusal, insist};
use crate::{Cluster, Topic};

const MOST_ATTEMPTS: usize = 600;
const PAUSE: Duration = Duration::from_millis(50);

impl Cluster {
    /// Runs until `node` leads the partition, and has become its preferred replica.
    #[track_caller]
    pub fn make_leader(&mut self, topic: Topic, node: NodeId) {
        self.make_leaders(&[(topic, node)]);
    }

    #[track_caller]
    pub fn make_leaders(&mut self, wanted: &[(Topic, NodeId)]) {
        let client = self.client();
        for _ in 0..MOST_ATTEMPTS {
            let (mut targets, mut partitions) = (Vec::new(), Vec::new());
            for &(topic, node) in wanted {
                let mut replicas = self.partition(topic).target_replicas();
                if replicas[0] != node {
                    let position = replicas.iter().position(|replica| *replica == node);
                    replicas.rotate_left(position.unwrap_or(0));
                    replicas[0] = node;
                    targets.push((topic, Some(replicas)));
                }
                partitions.extend((self.leader(topic) != Some(node)).then_some(topic));
            }
            if targets.is_empty() && partitions.is_empty() {
                return;
            }
            let (reassign, elect) = (client::reassign(&targets), client::elect(&partitions));
            let asking = async {
                insist(&client, 1, &reassign, |it| Refusal::check(it.error_code)).await?;
                insist(&client, 2, &elect, |it| Refusal::check(it.error_code)).await
            };
            self.block_on(asking).expect("the controller takes the requests");
            self.run_for(PAUSE);
        }
        panic!("these never came to lead: {wanted:?}");
    }
}
