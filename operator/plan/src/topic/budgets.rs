//! Counting each namespace's partitions against what the cluster's policy allows it.

use std::collections::BTreeMap;

use klamm_api::KafkaTopic;
use klamm_client::Topic;

use super::Site;
use super::claims::{self, Claims};
use super::refusal::Refusal;
use crate::Verdict;

/// It lasts for one round of plans, so that topics which come together cannot overspend together.
#[derive(Debug, Default)]
pub struct Budgets {
    /// By namespace. Counting needs all of the cluster's topics, so it waits until a plan asks.
    accounts: Option<BTreeMap<String, Account>>,
    is_count_wanted: bool,
}

#[derive(Debug, Default)]
struct Account {
    total: i64,
    by_topic: BTreeMap<String, i64>,
}

impl Account {
    fn enter(&mut self, topic: &str, partitions: i64) {
        self.total += partitions - self.by_topic.insert(topic.into(), partitions).unwrap_or(0);
    }
}

impl Budgets {
    /// If so, the plans are to be made again after [`Self::count`].
    pub fn is_count_wanted(&self) -> bool {
        self.is_count_wanted
    }

    /// A topic that nobody manages counts for whoever has its prefix. Otherwise deleting a
    /// resource that retains its topic would free the budget and not the partitions.
    pub fn count(site: &Site, claims: &Claims, topics: &[Topic]) -> Self {
        let mut accounts = BTreeMap::<_, Account>::new();
        for topic in topics.iter().filter(|topic| !topic.is_internal) {
            let owner = claims.get(&topic.name).and_then(|claims| claims::owner(site, claims));
            let holder = owner.filter(|owner| claims::holds_topic(owner));
            let payers = site.grants.iter().filter(|grant| match holder {
                _ if grant.max_partitions.is_none() => false,
                Some(holder) => holder.own_namespace() == grant.name,
                None => claims::is_under_a_prefix(grant, &topic.name),
            });
            for payer in payers {
                let account = accounts.entry(payer.name.clone()).or_default();
                account.enter(&topic.name, topic.partitions.len() as i64);
            }
        }
        Self { accounts: Some(accounts), is_count_wanted: false }
    }

    /// Books `partitions` for the resource's topic. What is booked already is never refused.
    pub(super) fn charge(
        &mut self,
        site: &Site,
        resource: &KafkaTopic,
        partitions: Option<i32>,
    ) -> Result<(), Verdict> {
        let namespace = resource.own_namespace();
        let Some(most) = site.grant(namespace).and_then(|grant| grant.max_partitions) else {
            return Ok(());
        };
        let partitions = partitions.ok_or(Refusal::Uncounted { namespace: namespace.into() })?;
        let Some(accounts) = &mut self.accounts else {
            self.is_count_wanted = true;
            let message = "waiting for the cluster to list its topics, to check the budget";
            return Err(Verdict::reconciling("Retrying", message));
        };
        let account = accounts.entry(namespace.into()).or_default();
        let booked = account.by_topic.get(resource.topic_name()).copied().unwrap_or(0);
        let total = account.total - booked + i64::from(partitions);
        if total > account.total && total > most.into() {
            return Err(Refusal::OverBudget { namespace: namespace.into(), total, most }.into());
        }
        account.enter(resource.topic_name(), partitions.into());
        Ok(())
    }
}
