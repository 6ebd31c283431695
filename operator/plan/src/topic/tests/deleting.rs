use super::*;

impl Story {
    /// A topic under `deletionPolicy: Delete`, whose resource has just been deleted.
    fn doomed() -> Self {
        let mut story = Self::ready();
        story.resource.spec.deletion_policy = DeletionPolicy::Delete;
        assert!(story.pass().wants_finalizer);
        story.resource.metadata.deletion_timestamp = at(99);
        story
    }
}

#[test]
fn the_resource_stays_until_its_topic_is_seen_to_be_gone() {
    let mut story = Story::doomed();
    let plan = story.pass();
    assert_eq!((plan.steps, plan.wants_finalizer), (vec![Step::Delete(ID)], true));

    story.found = silence();
    let plan = story.pass();
    assert_eq!((plan.steps, plan.wants_finalizer), (vec![], true));
    assert!(plan.verdict.message.contains("set deletionPolicy to Retain"));

    story.found = Ok(None);
    assert!(!story.pass().wants_finalizer);
}

#[test]
fn in_any_doubt_the_resource_goes_and_the_topic_stays() {
    let doubts: [fn(&mut Story); 9] = [
        |story| story.resource.spec.deletion_policy = DeletionPolicy::Retain,
        |story| story.resource.status = None,
        |story| story.resource.finalizers_mut().clear(),
        |story| story.found().topic.id = TopicId::from_u128(8),
        |story| story.found().topic.is_internal = true,
        |story| story.add_rival("kafka", 11, false),
        |story| story.resource.metadata.namespace = Some("ungranted".into()),
        |story| story.cluster = None,
        |story| story.cluster().metadata.deletion_timestamp = at(99),
    ];
    for (index, doubt) in doubts.iter().enumerate() {
        let mut story = Story::doomed();
        doubt(&mut story);
        let plan = story.pass();
        assert_eq!((plan.steps, plan.wants_finalizer), (vec![], false), "doubt {index}");
    }
}

#[test]
fn a_forbidden_rival_does_not_keep_the_topic_alive() {
    let mut story = Story::doomed();
    story.add_rival("ungranted", 1, true);
    assert_eq!(story.pass().steps, [Step::Delete(ID)]);
}

#[test]
fn retaining_or_losing_a_conflict_drops_the_finalizer() {
    let changes: [fn(&mut Story); 2] = [
        |story| story.resource.spec.deletion_policy = DeletionPolicy::Retain,
        |story| story.add_rival("kafka", 1, true),
    ];
    for change in changes {
        let mut story = Story::doomed();
        story.resource.metadata.deletion_timestamp = None;
        change(&mut story);
        assert!(!story.pass().wants_finalizer);
    }
}
