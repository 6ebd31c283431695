//! Chooses the brokers that hold each partition.
//!
//! Pure, and shared by the controller and the operator. It knows brokers only by id, rack and load.
//! This file places new partitions, and [`rebalance`] moves existing ones.

pub mod rebalance;

use std::collections::BTreeMap;

/// What a broker already holds, over all topics.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Load {
    /// Partitions of which it is the preferred leader.
    pub leaders: usize,
    pub replicas: usize,
}

#[derive(Clone, Debug)]
pub struct Broker<'a> {
    pub id: i32,
    pub rack: Option<&'a str>,
    pub load: Load,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{replicas} replicas cannot be placed on {brokers} brokers; ask for 1 to {brokers}")]
pub struct Unplaceable {
    pub replicas: usize,
    pub brokers: usize,
}

/// Places `added` partitions of a topic whose `existing` partitions stay where they are.
///
/// Each result lists its preferred leader first. In order of importance: a partition spans as many
/// racks as it can, the topic is spread evenly, a broker's partitions fail over to different
/// brokers, and the cluster is spread evenly.
pub fn assign(
    brokers: &[Broker<'_>],
    existing: &[&[i32]],
    added: usize,
    replicas: usize,
) -> Result<Vec<Vec<i32>>, Unplaceable> {
    if !(1..=brokers.len()).contains(&replicas) {
        return Err(Unplaceable { replicas, brokers: brokers.len() });
    }
    let mut spread = Spread::new(brokers, existing);
    // All leaders are counted first, so that followers fill the gaps they leave.
    let leaders: Vec<usize> = (0..added).map(|_| spread.next_leader()).collect();
    let partitions = leaders.into_iter().map(|leader| spread.replicas_led_by(leader, replicas));
    Ok(partitions.collect())
}

/// The best of `candidates` to join the `holders` of a partition: on a new rack, and then the idlest.
pub fn further_replica(candidates: &[Broker<'_>], holders: &[Broker<'_>]) -> Option<i32> {
    let rack_mates = |rack| holders.iter().filter(|holder| holder.rack == rack).count();
    let best = candidates.iter().min_by_key(|it| (rack_mates(it.rack), it.load.replicas));
    best.map(|broker| broker.id)
}

/// One topic's share of each broker. Brokers are named by their position in `brokers`.
struct Spread<'a> {
    brokers: &'a [Broker<'a>],
    topic: Vec<Load>,
    /// How often the second broker is next in line after the first.
    successions: BTreeMap<(usize, usize), usize>,
}

impl<'a> Spread<'a> {
    fn new(brokers: &'a [Broker<'a>], existing: &[&[i32]]) -> Self {
        let share = |broker: &Broker<'_>| Load {
            leaders: existing.iter().filter(|ids| ids.first() == Some(&broker.id)).count(),
            replicas: existing.iter().filter(|ids| ids.contains(&broker.id)).count(),
        };
        Self { brokers, topic: brokers.iter().map(share).collect(), successions: BTreeMap::new() }
    }

    fn next_leader(&mut self) -> usize {
        let leader = (0..self.brokers.len())
            .min_by_key(|&broker| {
                let cluster = self.brokers[broker].load;
                (self.topic[broker].leaders, cluster.leaders, cluster.replicas)
            })
            .expect("there is at least one broker");
        self.topic[leader].leaders += 1;
        self.topic[leader].replicas += 1;
        leader
    }

    fn replicas_led_by(&mut self, leader: usize, replicas: usize) -> Vec<i32> {
        let mut chosen = vec![leader];
        while chosen.len() < replicas {
            let follower = self.next_follower(&chosen);
            self.topic[follower].replicas += 1;
            chosen.push(follower);
        }
        let successor = (1..replicas).min_by_key(|&at| self.successions(leader, chosen[at]));
        if let Some(at) = successor {
            chosen.swap(1, at);
            *self.successions.entry((leader, chosen[1])).or_default() += 1;
        }
        chosen.into_iter().map(|broker| self.brokers[broker].id).collect()
    }

    fn next_follower(&self, chosen: &[usize]) -> usize {
        let (leader, count) = (chosen[0], self.brokers.len());
        (1..count)
            .map(|step| (leader + step) % count)
            .filter(|broker| !chosen.contains(broker))
            .min_by_key(|&broker| {
                let Broker { rack, load, .. } = self.brokers[broker];
                let rack_mates = chosen.iter().filter(|&&other| self.brokers[other].rack == rack);
                let in_topic = self.topic[broker].replicas;
                (rack_mates.count(), in_topic, self.successions(leader, broker), load.replicas)
            })
            .expect("there are as many brokers as replicas")
    }

    fn successions(&self, leader: usize, follower: usize) -> usize {
        self.successions.get(&(leader, follower)).copied().unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn brokers(count: i32) -> Vec<Broker<'static>> {
        (0..count).map(|id| Broker { id, rack: None, load: Load::default() }).collect()
    }

    /// The gap between the busiest and the idlest of `count` brokers.
    fn gap(count: i32, ids: impl Iterator<Item = i32> + Clone) -> usize {
        let shares = (0..count).map(|broker| ids.clone().filter(|id| *id == broker).count());
        shares.clone().max().unwrap() - shares.min().unwrap()
    }

    #[test]
    fn leaders_and_replicas_are_even_at_every_size() {
        for count in 1..=9 {
            for replicas in 1..=count.min(5) as usize {
                for added in 1..=40 {
                    let placed = assign(&brokers(count), &[], added, replicas).unwrap();
                    let case = format!("{added} x {replicas} on {count}: {placed:?}");
                    assert_eq!(placed.len(), added);
                    assert!(placed.iter().all(|ids| BTreeSet::from_iter(ids).len() == replicas));
                    assert!(gap(count, placed.iter().map(|ids| ids[0])) <= 1, "{case}");
                    assert!(gap(count, placed.iter().flatten().copied()) <= 2, "{case}");
                }
            }
        }
    }

    #[test]
    fn a_partition_spans_every_rack_even_when_racks_are_uneven() {
        let racks = ["a", "a", "a", "b", "b", "c"];
        let mut brokers = brokers(6);
        brokers.iter_mut().zip(racks).for_each(|(broker, rack)| broker.rack = Some(rack));
        for ids in assign(&brokers, &[], 24, 3).unwrap() {
            assert_eq!(BTreeSet::from_iter(ids.iter().map(|&id| racks[id as usize])).len(), 3);
        }
    }

    #[test]
    fn one_brokers_partitions_fail_over_to_different_brokers() {
        let placed = assign(&brokers(3), &[], 12, 3).unwrap();
        let successors = placed.iter().filter(|ids| ids[0] == 0).map(|ids| ids[1]);
        assert_eq!(successors.filter(|id| *id == 1).count(), 2);
    }

    #[test]
    fn a_small_topic_goes_to_the_idlest_broker() {
        let mut brokers = brokers(3);
        brokers[0].load = Load { leaders: 1, replicas: 1 };
        brokers[1].load = Load { leaders: 1, replicas: 1 };
        assert_eq!(assign(&brokers, &[], 1, 1).unwrap(), [[2]]);
    }

    #[test]
    fn growth_fills_the_brokers_that_the_topic_missed() {
        assert_eq!(assign(&brokers(4), &[&[0], &[2]], 2, 1).unwrap(), [[1], [3]]);
    }

    #[test]
    fn a_further_replica_goes_to_a_new_rack_before_an_idle_broker() {
        let on = |id, rack, replicas| Broker { id, rack, load: Load { leaders: 0, replicas } };
        let candidates = [on(1, Some("a"), 0), on(2, Some("b"), 9), on(3, Some("b"), 5)];
        assert_eq!(further_replica(&candidates, &[on(0, Some("a"), 1)]), Some(3));
        assert_eq!(further_replica(&[], &candidates), None);
    }

    #[test]
    fn more_replicas_than_brokers_are_refused() {
        assert_eq!(assign(&brokers(2), &[], 1, 3), Err(Unplaceable { replicas: 3, brokers: 2 }));
    }
}
