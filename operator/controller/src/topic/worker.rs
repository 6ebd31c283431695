//! One cluster's topics, in batches. A cluster that is slow or silent holds up only its own worker.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use klamm_api::KafkaTopic;
use klamm_plan::State;
use klamm_plan::topic::{
    self, Absence, Budgets, Event, MOVING, Observed, Sighting, Site, TopicPlan,
};
use tokio::time::{Instant, sleep, timeout_at};

use super::KIND;
use super::brokers::Brokers;
use super::catalog::Key;
use super::report::report;
use crate::Operator;
use crate::reconcile::could_not;

/// Brokers cannot be watched, so this is how long drift can go unseen.
const SWEEP_EVERY: Duration = Duration::from_secs(30);
const RETRY_AFTER: Duration = Duration::from_secs(2);
/// Resources that are applied together arrive one by one, and this lets them share a batch.
const GATHERING: Duration = Duration::from_millis(100);
const BATCH_TOPICS: usize = 250;
const CONCURRENT_WRITES: usize = 8;
/// The pauses before each look at what was just changed. A broker may lag behind the controller.
const SETTLING_MS: [u64; 4] = [0, 50, 200, 750];

/// One resource on its way through a batch.
pub struct Pass {
    pub resource: Arc<KafkaTopic>,
    claims: Vec<Arc<KafkaTopic>>,
    pub plan: TopicPlan,
    /// Those of the first plan, whose steps were carried out.
    pub events: Vec<Event>,
    pub has_acted: bool,
    has_failed: bool,
}

/// What the batches of one round share.
struct Round<'a> {
    operator: &'a Operator,
    cluster: &'a Key,
    absence: Absence,
    brokers: &'a mut Brokers,
    budgets: Budgets,
}

/// Ends when the cluster has no KafkaTopic left.
pub async fn run(operator: Operator, cluster: Key, is_watched: bool) {
    let absence = if is_watched { Absence::Missing } else { Absence::Unwatched };
    let mut brokers = Brokers::default();
    let mut unsettled = BTreeSet::new();
    let (mut sweep_at, mut retry_at) = (Instant::now() + SWEEP_EVERY, Instant::now());
    loop {
        let now = Instant::now();
        let (due, wake) = {
            let mut catalog = operator.topics.catalog.lock();
            let group = catalog.groups.get_mut(&cluster).filter(|group| !group.claims.is_empty());
            let Some(group) = group else { return drop(catalog.groups.remove(&cluster)) };
            if now >= sweep_at {
                group.look_at_all();
                sweep_at = now + SWEEP_EVERY;
            }
            if now >= retry_at {
                group.due.append(&mut unsettled);
            }
            // The oldest first, so that they are the ones to get what is left of a budget.
            let mut due = Vec::from_iter(std::mem::take(&mut group.due));
            due.sort_by_cached_key(|name| {
                let claims = group.claims.get(name).into_iter().flatten();
                claims.map(|claim| claim.metadata.creation_timestamp.clone()).min()
            });
            (due, group.wake.clone())
        };

        brokers.forget_silence();
        let budgets = Budgets::default();
        let mut round = Round {
            operator: &operator,
            cluster: &cluster,
            absence,
            brokers: &mut brokers,
            budgets,
        };
        for names in due.chunks(BATCH_TOPICS) {
            unsettled.extend(round.batch(names).await);
        }
        if now >= retry_at {
            retry_at = Instant::now() + RETRY_AFTER;
        }
        let until = if unsettled.is_empty() { sweep_at } else { retry_at.min(sweep_at) };
        if timeout_at(until, wake.notified()).await.is_ok() {
            sleep(GATHERING).await;
        }
    }
}

impl Round<'_> {
    /// Returns the topics that are worth another look soon.
    async fn batch(&mut self, names: &[String]) -> Vec<String> {
        let operator = self.operator;
        let _timer = operator.metrics.pass_seconds.with_label_values(&[KIND]).start_timer();
        let (site, claims): (_, Vec<_>) = {
            let catalog = operator.topics.catalog.lock();
            let group = catalog.groups.get(self.cluster);
            let claims = names.iter().filter_map(|name| group?.claims.get(name).cloned());
            (catalog.sites.get(self.cluster).cloned(), claims.collect())
        };
        let site = site.as_deref();
        self.brokers.aim_at(site);
        let found = self.brokers.find(&Vec::from_iter(claims.iter().map(Vec::as_slice))).await;
        let mut passes = self.first_plans(site, &claims, &found);
        if let Some(site) = site {
            if self.budgets.is_count_wanted() && self.count_budgets(site).await {
                passes = self.first_plans(Some(site), &claims, &found);
            }
            self.carry_out(site, &mut passes).await;
            self.settle(site, &mut passes).await;
        }

        let is_moving = passes.iter().any(|pass| pass.plan.verdict.reason == MOVING);
        // Without an address there is nothing to retry: the cluster's watch says when there is one.
        let can_retry = site.is_some_and(|site| site.address.is_some());
        let reports = Vec::from_iter(passes.into_iter().map(|pass| async move {
            let is_waiting = pass.plan.verdict.state == State::Reconciling && can_retry;
            let name = pass.resource.topic_name().to_owned();
            (!report(operator, pass).await || is_waiting).then_some(name)
        }));
        let unsettled: Vec<_> =
            stream::iter(reports).buffer_unordered(CONCURRENT_WRITES).collect().await;
        if is_moving {
            operator.topics.nudge(self.cluster);
        }
        unsettled.into_iter().flatten().collect()
    }

    fn first_plans(
        &mut self,
        site: Option<&Site>,
        claims: &[Vec<Arc<KafkaTopic>>],
        found: &[Sighting],
    ) -> Vec<Pass> {
        let mut passes = Vec::new();
        for (claims, found) in claims.iter().zip(found) {
            let observed = Observed { site: site.ok_or(self.absence), claims, found };
            for resource in claims {
                let mut plan = topic::plan(resource, observed, &mut self.budgets);
                let (resource, claims) = (resource.clone(), claims.clone());
                let events = std::mem::take(&mut plan.events);
                passes.push(Pass {
                    resource,
                    claims,
                    plan,
                    events,
                    has_acted: false,
                    has_failed: false,
                });
            }
        }
        passes
    }

    async fn count_budgets(&mut self, site: &Site) -> bool {
        let Some(topics) = self.brokers.all_topics().await else { return false };
        let catalog = self.operator.topics.catalog.lock();
        let Some(group) = catalog.groups.get(self.cluster) else { return false };
        self.budgets = Budgets::count(site, &group.claims, &topics);
        true
    }

    async fn carry_out(&mut self, site: &Site, passes: &mut [Pass]) {
        let steps = passes.iter().enumerate().flat_map(|(index, pass)| {
            pass.plan
                .steps
                .iter()
                .map(move |step| (index, pass.resource.topic_name().to_owned(), step.clone()))
        });
        let steps = Vec::from_iter(steps);
        let asked = Vec::from_iter(steps.iter().map(|(_, name, step)| (name.as_str(), step)));
        let outcomes = self.brokers.carry_out(&asked, &self.operator.leadership).await;
        for ((index, _, step), outcome) in steps.iter().zip(outcomes) {
            let pass = &mut passes[*index];
            let topic = pass.resource.full_name();
            self.operator.metrics.count_step(KIND, outcome.is_ok());
            match outcome {
                Ok(true) => {
                    tracing::info!(topic, "done: {step}");
                    pass.has_acted = true;
                }
                Ok(false) => pass.events.clear(),
                Err(unanswered) => {
                    let is_final = unanswered.code.is_some_and(|code| site.is_final(code));
                    pass.plan.verdict = could_not(step, unanswered.cause, is_final);
                    tracing::debug!(topic, "{}", pass.plan.verdict.message);
                    pass.events.clear();
                    pass.has_failed = true;
                }
            }
        }
    }

    /// Plans again until the steps show, so that the outcome takes one write and not two.
    async fn settle(&mut self, site: &Site, passes: &mut [Pass]) {
        for pause_ms in SETTLING_MS {
            let waiting =
                passes.iter_mut().filter(|it| !it.has_failed && !it.plan.steps.is_empty());
            let waiting = Vec::from_iter(waiting);
            if waiting.is_empty() {
                return;
            }
            sleep(Duration::from_millis(pause_ms)).await;
            let claims = Vec::from_iter(waiting.iter().map(|pass| pass.claims.as_slice()));
            let found = self.brokers.find(&claims).await;
            for (pass, found) in waiting.into_iter().zip(&found) {
                let status = Some(pass.plan.status.clone());
                let resource = KafkaTopic { status, ..KafkaTopic::clone(&pass.resource) };
                let observed = Observed { site: Ok(site), claims: &pass.claims, found };
                pass.plan = topic::plan(&resource, observed, &mut self.budgets);
            }
        }
    }
}
