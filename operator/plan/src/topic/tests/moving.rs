use klamm_protocol::NodeId;

use super::*;
use crate::cluster::Replicas;

impl Story {
    fn wish(&self) -> Option<Replicas> {
        let mut wishes = wishes(&self.site().unwrap(), &self.claims());
        wishes.remove("orders").map(|wish| wish.replicas)
    }

    fn place(&mut self, index: usize, replicas: &[NodeId]) {
        self.found().topic.partitions[index].replicas = replicas.into();
    }

    fn begin_move(
        &mut self,
        index: usize,
        replicas: &[NodeId],
        adding: &[NodeId],
        removing: &[NodeId],
    ) {
        self.place(index, replicas);
        let (replicas, adding, removing) = (replicas.into(), adding.into(), removing.into());
        self.found().moves.insert(index as i32, Reassignment { replicas, adding, removing });
    }

    fn pin(&mut self, pins: &str) {
        let spec = &mut self.resource.spec;
        (spec.partitions, spec.replicas, spec.assignments) = (None, None, yaml(pins));
    }
}

#[test]
fn a_change_of_replicas_is_wished_for_and_followed() {
    let mut story = Story::ready();
    story.resource.spec.replicas = Some(2);
    assert_eq!(story.wish(), Some(Replicas::Count(2)));
    (0..5).for_each(|index| story.place(index, &[0, 1]));
    let plan = story.pass();
    assert_eq!((plan.steps, plan.verdict.reason), (vec![], MOVING));
    assert!(plan.verdict.message.starts_with("5 of 12 partitions"));
    assert_eq!(plan.status.partitions_to_move, Some(7));

    (5..12).for_each(|index| story.place(index, &[0, 1]));
    let plan = story.pass();
    assert_eq!((plan.verdict.state, plan.status.partitions_to_move), (State::Ready, None));
}

#[test]
fn a_replica_counts_once_it_is_copied_and_a_rebalance_is_no_change() {
    let mut story = Story::ready();
    story.begin_move(0, &[0, 1, 3, 2], &[3], &[2]);
    assert_eq!(story.pass().verdict.state, State::Ready);

    story.begin_move(0, &[0, 1, 2], &[2], &[]);
    let plan = story.pass();
    assert_eq!((plan.verdict.reason, plan.status.replicas), (MOVING, Some(2)));

    story.begin_move(0, &[0, 1, 2], &[], &[2]);
    assert_eq!(story.pass().verdict.reason, MOVING, "a move that the spec took back");
}

#[test]
fn pins_place_new_partitions_and_move_old_ones() {
    let mut story = Story::new();
    story.pin("[[2, 1], [1, 0]]");
    let [Step::Create(new)] = &story.pass().steps[..] else { panic!("nothing is created") };
    assert_eq!((new.partitions, new.replicas), (None, None));
    assert_eq!(new.assignments, [[2, 1], [1, 0]]);

    story.found = Story::finding(1, &[A_DAY]).found;
    story.place(0, &[1, 2]);
    let plan = story.pass();
    assert_eq!((plan.steps, plan.verdict.reason), (vec![], MOVING), "the order counts");
    assert_eq!(story.wish(), Some(Replicas::Pinned(vec![vec![2, 1], vec![1, 0]])));

    story.place(0, &[2, 1]);
    let growth = Growth { name: "orders".into(), total: 2, assignments: vec![vec![1, 0]] };
    assert_eq!(story.pass().steps, [Step::Grow(growth)]);
}

#[test]
fn replicas_that_cannot_be_had_stall() {
    type Edit = fn(&mut Story);
    let cases: [(Edit, &str); 5] = [
        (|story| story.resource.spec.replicas = Some(4), "TooFewBrokers"),
        (|story| story.pin("[[0, 7]]"), "InvalidAssignment"),
        (|story| story.pin("[[1, 1]]"), "InvalidAssignment"),
        (Story::make_external, "CannotMove"),
        (
            |story| {
                let warning = "KafkaTopic kafka/orders: broker 1 is full".to_owned();
                story.cluster().status.as_mut().unwrap().warnings.push(warning);
            },
            "CannotMove",
        ),
    ];
    for (edit, reason) in cases {
        let mut story = Story::finding(1, &[A_DAY]);
        (story.resource.spec.partitions, story.resource.spec.replicas) = (None, Some(2));
        edit(&mut story);
        assert_eq!(story.stall(), reason);
    }
}

#[test]
fn only_a_resource_that_manages_its_topic_has_a_wish() {
    assert_eq!(Story::new().wish(), None);
    let mut story = Story::ready();
    story.resource.spec.replicas = Some(4);
    assert_eq!(story.wish(), None, "the cluster has three brokers");
    story.resource.spec.replicas = Some(1);
    story.resource.metadata.namespace = Some("ungranted".into());
    assert_eq!(story.wish(), None);
}
