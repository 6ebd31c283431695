//! The server-side assignors, which give every subscribed partition to one of its subscribers.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use klamm_config::BrokerConfig;
use klamm_protocol::{PartitionId, TopicId};

use super::TopicShape;

/// Members that subscribe alike are level after one pass, and others after a few.
const MOST_PASSES: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Assignor {
    /// Levels the members' partition counts, and moves as few partitions as that allows.
    Uniform,
    /// Cuts each topic into runs, so that topics of one size are split alike, as joins need.
    Range,
}

/// A member, as an assignor sees it.
pub(crate) struct Candidate<'a> {
    /// Its place in the list of subscriptions.
    pub subscription: usize,
    pub previous: &'a [PartitionId],
}

impl Assignor {
    pub fn name(self) -> &'static str {
        match self {
            Self::Uniform => "uniform",
            Self::Range => "range",
        }
    }

    /// Those that members may ask for, the default first.
    pub fn enabled(config: &BrokerConfig) -> impl Iterator<Item = Self> {
        config.group_consumer_assignors.split(',').map(|name| match name {
            "range" | "org.apache.kafka.coordinator.group.assignor.RangeAssignor" => Self::Range,
            _ => Self::Uniform,
        })
    }

    /// Returns each member's partitions, in order. Every subscription must be some member's.
    pub fn assign(
        self,
        subscriptions: &[Vec<TopicShape>],
        members: &[Candidate],
    ) -> Vec<Vec<PartitionId>> {
        let mut targets = match self {
            Self::Uniform => uniform(subscriptions, members),
            Self::Range => range(subscriptions, members),
        };
        targets.iter_mut().for_each(|target| target.sort_unstable());
        targets
    }
}

fn partition(topic: TopicId, index: usize) -> PartitionId {
    PartitionId { topic, index: index as i32 }
}

/// For each subscription, the places of its members.
fn subscribers(subscriptions: &[Vec<TopicShape>], members: &[Candidate]) -> Vec<Vec<usize>> {
    let mut subscribers = vec![Vec::new(); subscriptions.len()];
    for (place, member) in members.iter().enumerate() {
        subscribers[member.subscription].push(place);
    }
    subscribers
}

/// Topics that have the same subscribers, so that their partitions are interchangeable.
struct Pool {
    topics: Vec<TopicShape>,
    /// The places of the subscribers, in order.
    members: Vec<usize>,
    /// What each of `members` has from this pool.
    shares: Vec<Vec<PartitionId>>,
}

/// Those with the least choice of members come first.
fn pools(subscriptions: &[Vec<TopicShape>], members: &[Candidate]) -> Vec<Pool> {
    let mut by_topic = BTreeMap::<TopicShape, Vec<usize>>::new();
    for (subscription, topics) in subscriptions.iter().enumerate() {
        topics.iter().for_each(|topic| by_topic.entry(*topic).or_default().push(subscription));
    }
    let mut by_audience = BTreeMap::<Vec<usize>, Vec<TopicShape>>::new();
    for (topic, audience) in by_topic {
        by_audience.entry(audience).or_default().push(topic);
    }
    let subscribers = subscribers(subscriptions, members);
    let pools = by_audience.into_iter().map(|(audience, topics)| {
        let mut members: Vec<_> =
            audience.iter().flat_map(|it| &subscribers[*it]).copied().collect();
        members.sort_unstable();
        Pool { topics, shares: vec![Vec::new(); members.len()], members }
    });
    let mut pools: Vec<_> = pools.collect();
    pools.sort_by_key(|pool| pool.members.len());
    pools
}

fn range(subscriptions: &[Vec<TopicShape>], members: &[Candidate]) -> Vec<Vec<PartitionId>> {
    let mut targets = vec![Vec::new(); members.len()];
    for Pool { topics, members, .. } in pools(subscriptions, members) {
        for TopicShape { id, partition_count } in topics {
            let (each, spare) = (partition_count / members.len(), partition_count % members.len());
            let mut rest = (0..partition_count).map(|index| partition(id, index));
            for (rank, place) in members.iter().enumerate().take(partition_count) {
                targets[*place].extend(rest.by_ref().take(each + usize::from(rank < spare)));
            }
        }
    }
    targets
}

fn uniform(subscriptions: &[Vec<TopicShape>], members: &[Candidate]) -> Vec<Vec<PartitionId>> {
    let mut pools = pools(subscriptions, members);
    let mut loads = vec![0; members.len()];

    // Each topic's pool, and which of its partitions stay where they are.
    let mut kept = BTreeMap::new();
    for (number, pool) in pools.iter().enumerate() {
        kept.extend(
            pool.topics.iter().map(|it| (it.id, (number, vec![false; it.partition_count]))),
        );
    }
    for (place, member) in members.iter().enumerate() {
        for id in member.previous {
            if let Some((number, is_kept)) = kept.get_mut(&id.topic)
                && let Some(is_kept @ false) = is_kept.get_mut(id.index as usize)
                && let Ok(seat) = pools[*number].members.binary_search(&place)
            {
                *is_kept = true;
                pools[*number].shares[seat].push(*id);
                loads[place] += 1;
            }
        }
    }
    for pool in &mut pools {
        let mut free = Vec::new();
        for topic in &pool.topics {
            let indexes = kept[&topic.id].1.iter().enumerate().filter(|(_, is_kept)| !**is_kept);
            free.extend(indexes.map(|(index, _)| partition(topic.id, index)));
        }
        pool.deal(free, &mut loads);
    }
    for _ in 0..MOST_PASSES {
        if pools.iter_mut().map(|pool| pool.level(&mut loads)).sum::<usize>() == 0 {
            break;
        }
    }

    let mut targets = vec![Vec::new(); members.len()];
    for (place, share) in pools.into_iter().flat_map(|it| it.members.into_iter().zip(it.shares)) {
        targets[place].extend(share);
    }
    targets
}

impl Pool {
    /// Each seat, after the number of partitions that its member has from all pools.
    fn seats(&self, loads: &[usize]) -> impl Iterator<Item = (usize, usize)> {
        self.members.iter().enumerate().map(|(seat, place)| (loads[*place], seat))
    }

    /// Gives each partition to whoever has the fewest by then.
    fn deal(&mut self, free: Vec<PartitionId>, loads: &mut [usize]) {
        let mut takers: BinaryHeap<_> = self.seats(loads).map(Reverse).collect();
        for id in free {
            let mut taker = takers.peek_mut().expect("a pool has members");
            let Reverse((load, seat)) = &mut *taker;
            *load += 1;
            loads[self.members[*seat]] += 1;
            self.shares[*seat].push(id);
        }
    }

    /// Moves partitions from the fullest to the emptiest while that helps, and counts the moves.
    /// No giver falls low enough to take, nor the reverse, so each is kept current in one heap.
    fn level(&mut self, loads: &mut [usize]) -> usize {
        let mut takers: BinaryHeap<_> = self.seats(loads).map(Reverse).collect();
        let mut givers: BinaryHeap<_> = self.seats(loads).collect();
        let mut move_count = 0;
        while let Some((most, giver)) = givers.pop() {
            let mut emptiest = takers.peek_mut().expect("a pool has members");
            let Reverse((fewest, taker)) = *emptiest;
            if most <= fewest + 1 {
                break;
            }
            let Some(id) = self.shares[giver].pop() else { continue };
            self.shares[taker].push(id);
            loads[self.members[giver]] -= 1;
            loads[self.members[taker]] += 1;
            *emptiest = Reverse((fewest + 1, taker));
            givers.push((most - 1, giver));
            move_count += 1;
        }
        move_count
    }
}
