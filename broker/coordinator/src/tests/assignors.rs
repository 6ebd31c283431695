use klamm_protocol::PartitionId;

use super::*;
use crate::consumer::{Assignor, Candidate};

type Targets = Vec<Vec<PartitionId>>;

fn topic(id: u128, partition_count: usize) -> TopicShape {
    TopicShape { id: Uuid::from_u128(id), partition_count }
}

/// Also checks that each partition goes to exactly one of its subscribers.
fn assign(
    assignor: Assignor,
    subscriptions: &[Vec<TopicShape>],
    members: &[usize],
    previous: &[Vec<PartitionId>],
) -> Targets {
    let candidates = members.iter().enumerate().map(|(place, &subscription)| Candidate {
        subscription,
        previous: previous.get(place).map_or(&[], Vec::as_slice),
    });
    let targets = assignor.assign(subscriptions, &candidates.collect::<Vec<_>>());
    let mut given = BTreeSet::new();
    for (target, subscription) in targets.iter().zip(members) {
        for id in target {
            let topic = subscriptions[*subscription].iter().find(|topic| topic.id == id.topic);
            assert!((id.index as usize) < topic.unwrap().partition_count && given.insert(*id));
        }
    }
    let topics: BTreeSet<_> = subscriptions.iter().flatten().collect();
    assert_eq!(given.len(), topics.iter().map(|topic| topic.partition_count).sum::<usize>());
    targets
}

fn sizes(targets: &Targets) -> Vec<usize> {
    targets.iter().map(Vec::len).collect()
}

/// How many partitions those who stay have lost.
fn losses(before: &[Vec<PartitionId>], after: &Targets) -> usize {
    let pairs = before.iter().zip(after);
    pairs.map(|(old, new)| old.iter().filter(|id| !new.contains(id)).count()).sum()
}

#[test]
fn range_splits_topics_of_one_size_alike() {
    let subscriptions = [vec![topic(1, 5), topic(2, 5)], vec![topic(3, 1)]];
    let targets = assign(Assignor::Range, &subscriptions, &[0, 1, 0, 1], &[]);
    let indexes = targets.iter().map(|it| it.iter().map(|id| id.index).collect::<Vec<_>>());
    assert_eq!(Vec::from_iter(indexes), [&[0, 1, 2, 0, 1, 2][..], &[0], &[3, 4, 3, 4], &[]]);
}

#[test]
fn uniform_moves_the_least_among_thousands_of_members() {
    let subscriptions = [(1..=20).map(|id| topic(id, 1000)).collect()];
    let first = assign(Assignor::Uniform, &subscriptions, &[0; 4000], &[]);
    assert_eq!(sizes(&first), [5; 4000]);

    let grown = assign(Assignor::Uniform, &subscriptions, &[0; 5000], &first);
    assert_eq!((sizes(&grown), losses(&first, &grown)), (vec![4; 5000], 4000));

    let shrunk = assign(Assignor::Uniform, &subscriptions, &[0; 2500], &grown[..2500]);
    assert_eq!((sizes(&shrunk), losses(&grown[..2500], &shrunk)), (vec![8; 2500], 0));
}

#[test]
fn uniform_levels_a_chain_of_different_subscriptions() {
    let [one, two] = [topic(1, 6), topic(2, 6)];
    let before = assign(Assignor::Uniform, &[vec![one], vec![one, two]], &[0, 1], &[]);
    let subscriptions = [vec![one], vec![one, two], vec![two]];
    let after = assign(Assignor::Uniform, &subscriptions, &[0, 1, 2], &before);
    assert!(sizes(&after).iter().all(|size| (3..=5).contains(size)), "{:?}", sizes(&after));
    assert_eq!(assign(Assignor::Uniform, &subscriptions, &[0, 1, 2], &after), after);
}

#[test]
fn uniform_repairs_targets_that_overlap_or_are_out_of_date() {
    let old = assign(Assignor::Uniform, &[vec![topic(1, 6), topic(2, 2)]], &[0], &[]).remove(0);
    let targets = assign(Assignor::Uniform, &[vec![topic(1, 4)]], &[0, 0], &[old.clone(), old]);
    assert_eq!(sizes(&targets), [2, 2]);
}
