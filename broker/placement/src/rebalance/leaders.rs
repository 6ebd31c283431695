//! Evens out preferred leaders by reordering replicas, which copies nothing.
//!
//! A busy broker may share no partition with an idle one, so leadership is passed along a chain.

use std::collections::VecDeque;

use super::Standing;
use super::layout::{Layout, Scope};

/// The partitions that one broker leads and another follows.
#[derive(Clone, Default)]
struct Link {
    count: usize,
    /// Those, and some that have changed leader since.
    partitions: Vec<usize>,
}

struct Links(Vec<Vec<Link>>);

pub fn even_out(layout: &mut Layout, scope: Scope) {
    let brokers = layout.brokers.len();
    let mut links = Links(vec![vec![Link::default(); brokers]; brokers]);
    layout.movable(scope).for_each(|partition| links.add(layout, partition));
    // Passing leadership between others never opens a chain for a busier broker that had none.
    let mut sources = layout.active.clone();
    while let Some(from) = sources.iter().copied().max_by_key(|&it| leaders(layout, it)) {
        let chain = links.chain_to_idlest(layout, from);
        let gap = leaders(layout, from) - leaders(layout, chain[0]);
        if gap < 2 {
            sources.retain(|&broker| broker != from);
            continue;
        }
        let narrowest = chain.windows(2).map(|hop| links.0[hop[1]][hop[0]].count).min();
        // Several at a time while the gap is wide, to save searching.
        for _ in 0..narrowest.unwrap_or(0).min(1 + gap as usize / 16) {
            chain.windows(2).for_each(|hop| links.pass(layout, hop[1], hop[0]));
        }
    }
}

fn leaders(layout: &Layout, broker: usize) -> i32 {
    layout.brokers[broker].load.leaders
}

impl Links {
    fn add(&mut self, layout: &Layout, partition: usize) {
        let Some((&leader, followers)) = layout.holders(partition).split_first() else { return };
        for &follower in followers {
            let link = &mut self.0[leader][follower];
            link.count += 1;
            link.partitions.push(partition);
        }
    }

    /// The shortest chain, from its far end back to `from`.
    fn chain_to_idlest(&self, layout: &Layout, from: usize) -> Vec<usize> {
        let mut previous = vec![None; layout.brokers.len()];
        let mut unseen: Vec<usize> = (0..layout.brokers.len()).collect();
        unseen.retain(|&it| it != from && layout.brokers[it].standing == Standing::Active);
        let (mut queue, mut idlest) = (VecDeque::from([from]), from);
        while let Some(broker) = queue.pop_front() {
            if leaders(layout, broker) < leaders(layout, idlest) {
                idlest = broker;
            }
            for next in unseen.extract_if(.., |next| self.0[broker][*next].count > 0) {
                previous[next] = Some(broker);
                queue.push_back(next);
            }
        }
        std::iter::successors(Some(idlest), |&broker| previous[broker]).collect()
    }

    /// Passes on one partition: one that spreads its topic's leaders, then one that moves anyway.
    fn pass(&mut self, layout: &mut Layout, from: usize, to: usize) {
        let listed = &mut self.0[from][to].partitions;
        let is_led = |partition: usize| layout.holders(partition)[0] == from;
        while listed.pop_if(|partition| !is_led(*partition)).is_some() {}
        let sample = listed.iter().rev().take(layout.breadth).copied().filter(|it| is_led(*it));
        let best = sample.min_by_key(|&partition| {
            let in_topic = |broker| layout.in_topic(partition, broker).leaders;
            let is_restored = layout.origin(partition).first() == Some(&to);
            (-(in_topic(from) - in_topic(to)).min(2), !is_restored, !layout.has_changed(partition))
        });
        let Some(partition) = best else { return };
        layout.holders(partition)[1..].iter().for_each(|&other| self.0[from][other].count -= 1);
        layout.exchange(partition, from, to);
        self.add(layout, partition);
    }
}
