use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use klamm_client::Partition;

use super::*;
use crate::State;

const ID: TopicId = TopicId::from_u128(7);

fn at(second: i64) -> Option<Time> {
    Some(Time(Timestamp::from_second(second).unwrap()))
}

fn values(pairs: &[(&str, &str)]) -> Values {
    pairs.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
}

struct Story {
    resource: KafkaTopic,
    observed: Observed,
}

impl Story {
    /// The manifests of `examples/`, with the cluster up and no topic yet.
    fn new() -> Self {
        let mut resource: KafkaTopic =
            serde_yaml::from_str(include_str!("../../../../examples/topic.yaml")).unwrap();
        resource.metadata.creation_timestamp = at(10);
        let cluster = serde_yaml::from_str(include_str!("../../../../examples/cluster.yaml"));
        let cluster = Some(cluster.unwrap());
        Self { resource, observed: Observed { cluster, rivals: vec![], found: Ok(None) } }
    }

    fn finding(partitions: usize, configs: &[(&str, &str)]) -> Self {
        let partition = Partition { replicas: vec![0, 1, 2], ..Partition::default() };
        let topic = Topic { id: ID, partitions: vec![partition; partitions], ..Topic::default() };
        let mut story = Self::new();
        story.observed.found = Ok(Some(Found { topic, configs: values(configs) }));
        story
    }

    /// A topic under `deletionPolicy: Delete`, whose resource has just been deleted.
    fn doomed() -> Self {
        let mut story = Self::finding(12, &[("retention.ms", "86400000")]);
        story.resource.spec.deletion_policy = DeletionPolicy::Delete;
        assert_eq!(story.pass().0, [Step::AddFinalizer]);
        story.resource.finalizers_mut().push(FINALIZER.into());
        story.resource.metadata.deletion_timestamp = at(99);
        story
    }

    fn found(&mut self) -> &mut Found {
        self.observed.found.as_mut().unwrap().as_mut().unwrap()
    }

    fn status(&self) -> &KafkaTopicStatus {
        self.resource.status.as_ref().unwrap()
    }

    fn add_rival(&mut self, created_second: i64, status: Option<KafkaTopicStatus>) {
        let mut rival = KafkaTopic::new("rival", self.resource.spec.clone());
        rival.spec.topic_name = Some("orders".into());
        rival.metadata.creation_timestamp = at(created_second);
        rival.status = status;
        assert!(are_rivals(&self.resource, &rival));
        self.observed.rivals.push(rival.into());
    }

    fn pass(&mut self) -> (Vec<Step>, Verdict) {
        let plan = plan(&self.resource, &self.observed);
        let steps = plan.steps().cloned().collect();
        self.resource.status = Some(plan.status);
        (steps, plan.verdict)
    }
}

#[test]
fn a_missing_topic_is_created() {
    let configs = values(&[("retention.ms", "86400000")]);
    let topic =
        NewTopic { name: "orders".into(), partitions: Some(12), replicas: Some(3), configs };
    let (steps, verdict) = Story::new().pass();
    assert_eq!((steps, verdict.state), (vec![Step::Create(topic)], State::Reconciling));
}

#[test]
fn a_matching_topic_is_adopted_with_no_write_and_no_finalizer() {
    let mut story = Story::finding(12, &[("retention.ms", "86400000"), ("segment.ms", "5000")]);
    let (steps, verdict) = story.pass();
    assert_eq!((steps, verdict.state), (vec![], State::Ready));
    assert_eq!(story.status().topic_id, Some(id_text(ID)));
}

#[test]
fn only_keys_that_the_spec_lists_or_once_listed_are_touched() {
    let change = |value: Option<&str>| {
        Step::Configure([("retention.ms".to_owned(), value.map(str::to_owned))].into())
    };
    let mut story = Story::finding(4, &[("retention.ms", "1"), ("segment.ms", "5000")]);
    assert_eq!(story.pass().0, [Step::Grow { partitions: 12 }, change(Some("86400000"))]);

    story.resource.spec.partitions = None;
    story.resource.spec.config.clear();
    assert_eq!(story.pass().0, [change(None)]);
    assert_eq!(story.pass().0, [change(None)], "a removal that failed is tried again");

    story.found().configs.remove("retention.ms");
    assert_eq!(story.pass().1.state, State::Ready);
    story.found().configs.insert("retention.ms".into(), "2".into());
    assert_eq!(story.pass().0, []);
}

#[test]
fn what_cannot_be_done_stalls_with_no_step_and_no_adoption() {
    type Edit = fn(&mut Story);
    let cases: [(Edit, &str); 6] = [
        (|story| story.resource.spec.partitions = Some(3), "PartitionsReduced"),
        (|story| story.resource.spec.replicas = Some(2), "ReplicasChanged"),
        (|story| story.found().topic.is_internal = true, "InternalTopic"),
        (|story| story.resource.spec.cluster_ref.namespace = Some("other".into()), "Forbidden"),
        (
            |story| story.resource.spec.config = serde_yaml::from_str("retention.m: 1").unwrap(),
            "InvalidSetting",
        ),
        (
            |story| (story.resource.spec.replicas, story.observed.found) = (Some(4), Ok(None)),
            "TooFewBrokers",
        ),
    ];
    for (edit, reason) in cases {
        let mut story = Story::finding(12, &[]);
        edit(&mut story);
        let (steps, verdict) = story.pass();
        assert_eq!((steps, verdict.state, verdict.reason), (vec![], State::Stalled, reason));
        assert_eq!(story.status().topic_id, None);
    }
}

#[test]
fn an_early_topic_waits_for_its_cluster() {
    let mut story = Story::new();
    story.observed.found = Err("no broker is ready".into());
    assert_eq!(story.pass().1.reason, "ClusterUnavailable");
    story.observed.cluster = None;
    let (steps, verdict) = story.pass();
    assert_eq!(
        (steps, verdict.state, verdict.reason),
        (vec![], State::Reconciling, "ClusterMissing")
    );
}

#[test]
fn the_holder_wins_a_conflict_and_then_the_earlier() {
    let held = KafkaTopicStatus { topic_id: Some(id_text(ID)), ..Default::default() };
    for (created_second, status, reason) in
        [(11, None, "Applying"), (9, None, "Conflict"), (11, Some(held), "Conflict")]
    {
        let mut story = Story::new();
        story.add_rival(created_second, status);
        assert_eq!(story.pass().1.reason, reason);
    }
}

#[test]
fn delete_acts_on_the_recorded_id_alone() {
    let mut story = Story::doomed();
    story.found().topic.id = TopicId::from_u128(8);
    assert_eq!(story.pass().0, [Step::Delete(ID), Step::RemoveFinalizer]);

    story.observed.found = Err("timed out".into());
    assert_eq!(story.pass().0, []);
}

#[test]
fn in_any_doubt_the_resource_goes_and_the_topic_stays() {
    let doubts: [fn(&mut Story); 6] = [
        |story| story.resource.spec.deletion_policy = DeletionPolicy::Retain,
        |story| story.resource.status = None,
        |story| story.found().topic.is_internal = true,
        |story| story.add_rival(11, None),
        |story| story.observed.cluster = None,
        |story| story.observed.cluster.as_mut().unwrap().metadata.deletion_timestamp = at(99),
    ];
    for doubt in doubts {
        let mut story = Story::doomed();
        doubt(&mut story);
        assert_eq!(story.pass().0, [Step::RemoveFinalizer]);
    }
}

#[test]
fn going_back_to_retain_drops_the_finalizer() {
    let mut story = Story::doomed();
    story.resource.metadata.deletion_timestamp = None;
    story.resource.spec.deletion_policy = DeletionPolicy::Retain;
    assert_eq!(story.pass().0, [Step::RemoveFinalizer]);
}

#[test]
fn a_refusal_is_final_unless_waiting_can_help() {
    let mut cluster = Story::new().observed.cluster.unwrap();
    assert!(is_final(ResponseError::TopicDeletionDisabled, None));
    for (ready_brokers, expected) in [(None, false), (Some(2), false), (Some(3), true)] {
        cluster.status.get_or_insert_default().ready_brokers = ready_brokers;
        assert_eq!(is_final(ResponseError::InvalidReplicationFactor, Some(&cluster)), expected);
        assert!(!is_final(ResponseError::RequestTimedOut, Some(&cluster)));
    }
}
