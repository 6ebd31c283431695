//! What each partition needs whatever the load: its pins, its replica count, no leavers, and racks.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::layout::{Layout, Scope};
use super::{Cause, Obstacle, Partition, Standing, Wanted};

/// A partition gets all that it needs, or an obstacle.
pub fn satisfy(layout: &mut Layout, partitions: &[Partition<'_>]) -> Vec<Obstacle> {
    let mut order: Vec<usize> = layout.partitions().collect();
    order.retain(|&partition| match partitions[partition].wanted {
        Wanted::Count(count) if count != layout.holders(partition).len() => true,
        Wanted::Pinned(ids) if ids != partitions[partition].replicas => true,
        _ => layout.holders(partition).iter().any(|&broker| is_leaving(layout, broker)),
    });
    // Pins have no choice, and small partitions fit into what large ones leave.
    order.sort_by_cached_key(|&partition| {
        let Partition { wanted, bytes, .. } = partitions[partition];
        (!matches!(wanted, Wanted::Pinned(_)), Reverse(bytes))
    });
    let mut obstacles = Vec::new();
    for partition in order {
        let (count, wanted) = (layout.holders(partition).len(), partitions[partition].wanted);
        let chosen = match wanted {
            Wanted::AsIs => resized(layout, partition, count),
            Wanted::Count(wanted) => resized(layout, partition, wanted),
            Wanted::Pinned(ids) => pinned(layout, partition, ids),
        };
        let chosen = chosen.or_else(|cause| {
            obstacles.push(Obstacle { partition: Some(partition), cause: cause.clone() });
            // A replica count that cannot be had must not hold up a drain.
            if matches!(wanted, Wanted::Count(_)) {
                resized(layout, partition, count)
            } else {
                Err(cause)
            }
        });
        if let Ok(brokers) = chosen {
            layout.place(partition, &brokers);
        }
    }
    obstacles.sort_by_key(|obstacle| obstacle.partition);
    obstacles
}

/// Moves replicas off racks that hold two more of a partition than another rack does.
pub fn spread_over_racks(layout: &mut Layout) {
    let racks = layout.active.iter().map(|&broker| (layout.brokers[broker].rack, broker));
    let one_of_each_rack: BTreeMap<usize, usize> = racks.collect();
    for partition in layout.movable(Scope::All).collect::<Vec<_>>() {
        while let Some(from) = most_dispensable(layout, layout.holders(partition)) {
            let holders = layout.holders(partition);
            let crowd = layout.rack_mates(holders, from);
            let is_better = |&broker: &usize| layout.rack_mates(holders, broker) + 1 < crowd;
            if crowd == 1 || !one_of_each_rack.values().any(is_better) {
                break;
            }
            let Some(to) = best_addition(layout, partition, holders).filter(is_better) else {
                break;
            };
            layout.exchange(partition, from, to);
        }
    }
}

fn is_leaving(layout: &Layout, broker: usize) -> bool {
    layout.brokers[broker].standing == Standing::Leaving
}

fn resized(layout: &Layout, partition: usize, count: usize) -> Result<Vec<usize>, Cause> {
    if count == 0 {
        return Err(Cause::InvalidReplicas);
    }
    let mut chosen = layout.holders(partition).to_vec();
    chosen.retain(|&broker| !is_leaving(layout, broker));
    while chosen.len() > count {
        let is_absent = |&broker: &usize| layout.brokers[broker].standing == Standing::Unavailable;
        let dropped = chosen.iter().copied().find(is_absent).or(most_dispensable(layout, &chosen));
        chosen.retain(|&broker| Some(broker) != dropped);
    }
    while chosen.len() < count {
        let added = best_addition(layout, partition, &chosen);
        chosen.push(added.ok_or_else(|| shortage(layout, partition, &chosen, count))?);
    }
    Ok(chosen)
}

fn pinned(layout: &Layout, partition: usize, ids: &[i32]) -> Result<Vec<usize>, Cause> {
    let mut chosen = Vec::new();
    for &id in ids {
        let broker = layout.position(id).filter(|&broker| !is_leaving(layout, broker));
        let broker = broker.ok_or(Cause::PinnedToLeaver { broker: id })?;
        if chosen.contains(&broker) {
            return Err(Cause::InvalidReplicas);
        }
        if !layout.holders(partition).contains(&broker) {
            refusal(layout, partition, broker).map_or(Ok(()), Err)?;
        }
        chosen.push(broker);
    }
    if chosen.is_empty() { Err(Cause::InvalidReplicas) } else { Ok(chosen) }
}

/// On the most crowded rack, not the leader, and then the busiest.
fn most_dispensable(layout: &Layout, holders: &[usize]) -> Option<usize> {
    holders.iter().copied().max_by_key(|&broker| {
        let member = &layout.brokers[broker];
        (
            layout.rack_mates(holders, broker),
            broker != holders[0],
            member.load.replicas,
            member.bytes,
        )
    })
}

/// On the emptiest rack, and then the idlest.
fn best_addition(layout: &Layout, partition: usize, holders: &[usize]) -> Option<usize> {
    let candidates = layout.active.iter().copied();
    candidates.filter(|it| !holders.contains(it) && layout.has_room(partition, *it)).min_by_key(
        |&broker| {
            let (member, in_topic) = (&layout.brokers[broker], layout.in_topic(partition, broker));
            (
                layout.rack_mates(holders, broker),
                member.load.replicas,
                in_topic.replicas,
                member.bytes,
            )
        },
    )
}

/// Why a broker that stays cannot take the partition.
fn refusal(layout: &Layout, partition: usize, position: usize) -> Option<Cause> {
    let broker = layout.brokers[position].id;
    match layout.brokers[position].standing {
        Standing::Cordoned => Some(Cause::Cordoned { broker }),
        Standing::Unavailable => Some(Cause::Unavailable { broker }),
        _ if layout.has_room(partition, position) => None,
        _ => Some(Cause::NoRoom { broker, bytes: layout.bytes(partition) as u64 }),
    }
}

/// Why no broker can join the `chosen`.
fn shortage(layout: &Layout, partition: usize, chosen: &[usize], replicas: usize) -> Cause {
    let staying = (0..layout.brokers.len()).filter(|&broker| !is_leaving(layout, broker));
    let brokers = staying.clone().count();
    let mut others = staying.filter(|broker| brokers >= replicas && !chosen.contains(broker));
    let cause = others.find_map(|broker| refusal(layout, partition, broker));
    cause.unwrap_or(Cause::TooFewBrokers { replicas, brokers })
}
