//! Evens out bytes without disturbing the counts: large replicas are traded for small ones.

use std::cmp::Reverse;

use super::layout::{Holdings, Layout, Scope};

/// A trade has to narrow the gap by this much, and by a quarter of what it copies.
const LEAST_GAIN_BYTES: i128 = 1 << 20;

/// A replica that could go to the other broker.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Offer {
    bytes: i128,
    copies: i8,
    partition: usize,
}

/// Returns whether anything moved.
pub fn even_out(layout: &mut Layout, scope: Scope) -> bool {
    let holdings = &mut layout.holdings(scope);
    let tolerance_bytes = layout.tolerance_bytes();
    let mut sources = layout.active.clone();
    let mut has_moved = false;
    while let Some(from) = sources.iter().copied().max_by_key(|&it| layout.brokers[it].bytes) {
        let mut targets = layout.active.clone();
        targets.retain(|&to| gap(layout, from, to) > tolerance_bytes);
        targets.sort_by_key(|&to| Reverse((layout.brokers[to].bytes, to)));
        let (mut tries, mut has_traded) = (layout.breadth, false);
        while let Some(to) = targets.pop().filter(|_| tries > 0 && !has_traded) {
            if !holdings[from].iter().any(|&partition| layout.keeps_racks(partition, from, to)) {
                targets.retain(|&other| layout.brokers[other].rack != layout.brokers[to].rack);
            } else if layout.brokers[to].room_bytes >= LEAST_GAIN_BYTES {
                has_traded = trade(layout, holdings, scope, [from, to], tolerance_bytes);
                tries -= 1;
            }
        }
        has_moved |= has_traded;
        sources.retain(|&broker| has_traded || broker != from);
    }
    has_moved
}

fn gap(layout: &Layout, from: usize, to: usize) -> i128 {
    layout.brokers[from].bytes - layout.brokers[to].bytes
}

/// Closes only part of the gap, since a third broker may be a better partner for the rest.
fn trade(
    layout: &mut Layout,
    holdings: &mut Holdings,
    scope: Scope,
    [from, to]: [usize; 2],
    tolerance_bytes: i128,
) -> bool {
    let mut large = offers(layout, &holdings[from], scope, from, to);
    let mut small = offers(layout, &holdings[to], scope, to, from).into_iter().peekable();
    let enough_bytes = (gap(layout, from, to) / 2).max(tolerance_bytes);
    let mut moved = Vec::new();
    while gap(layout, from, to) > enough_bytes {
        let room = |broker: usize| layout.brokers[broker].room_bytes;
        large.truncate(large.partition_point(|offer| offer.bytes <= room(to)));
        // A broker that has a replica more than the other needs none in return.
        let is_gift = layout.brokers[from].load.replicas > layout.brokers[to].load.replicas;
        let back = small.next_if(|offer| !is_gift && layout.has_room(offer.partition, from));
        let back_bytes = back.map(|offer| offer.bytes).or(is_gift.then_some(0));
        let best = back_bytes.and_then(|bytes| best_offer(&large, bytes, gap(layout, from, to)));
        let Some(at) = best else { break };
        let given = large.remove(at);
        layout.exchange(given.partition, from, to);
        moved.push((given.partition, to));
        if let Some(back) = back {
            layout.exchange(back.partition, to, from);
            moved.push((back.partition, from));
        }
    }
    if moved.is_empty() {
        return false;
    }
    moved.sort_unstable();
    for broker in [from, to] {
        holdings[broker].retain(|held| moved.binary_search_by_key(held, |it| it.0).is_err());
    }
    moved.into_iter().for_each(|(partition, broker)| holdings[broker].push(partition));
    true
}

/// Smallest first.
fn offers(layout: &Layout, held: &[usize], scope: Scope, from: usize, to: usize) -> Vec<Offer> {
    let free = held.iter().filter(|&&partition| {
        layout.keeps_racks(partition, from, to) && layout.allows(scope, partition, from, to)
    });
    let offers = free.map(|&partition| Offer {
        bytes: layout.bytes(partition),
        copies: layout.copies(partition, from, to),
        partition,
    });
    let mut offers: Vec<_> = offers.collect();
    offers.sort_unstable();
    offers
}

/// The position of the offer that comes closest to closing the gap, if it is worth copying.
fn best_offer(offers: &[Offer], back_bytes: i128, gap_bytes: i128) -> Option<usize> {
    let first_of = |bytes| offers.partition_point(|offer| offer.bytes < bytes);
    let above = first_of(back_bytes + gap_bytes / 2);
    let below = above.checked_sub(1).map(|at| first_of(offers[at].bytes));
    let gain = |at: usize| gap_bytes - (gap_bytes - 2 * (offers[at].bytes - back_bytes)).abs();
    let nearest = below.into_iter().chain((above < offers.len()).then_some(above));
    nearest
        .filter(|&at| gain(at) >= LEAST_GAIN_BYTES.max((offers[at].bytes + back_bytes) / 4))
        .min_by_key(|&at| (offers[at].copies, -gain(at)))
}
