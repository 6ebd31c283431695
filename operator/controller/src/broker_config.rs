//! Giving each KafkaBrokerConfig a status, whether or not a cluster uses it.

use std::convert::Infallible;

use klamm_api::{KafkaBrokerConfig, KafkaBrokerConfigStatus, Progress};
use klamm_plan::Plan;
use kube::runtime::{Controller, watcher};

use crate::Operator;
use crate::reconcile::{self, Error, Reconciler};
use crate::scope::Scope;

struct BrokerConfigs;

pub async fn run(operator: Operator, scope: Scope) {
    let controller = Controller::new(scope.api(&operator.kubernetes), watcher::Config::default());
    reconcile::run(controller, operator, BrokerConfigs).await;
}

impl Reconciler for BrokerConfigs {
    type Kind = KafkaBrokerConfig;
    type Status = KafkaBrokerConfigStatus;
    type Step = Infallible;

    fn progress(status: &mut Self::Status) -> &mut Progress {
        &mut status.progress
    }

    async fn observe_and_plan(
        &self,
        config: &KafkaBrokerConfig,
    ) -> kube::Result<Plan<Infallible, Self::Status>> {
        Ok(klamm_plan::broker_config::plan(config))
    }

    async fn apply(&self, _: &KafkaBrokerConfig, step: &Infallible) -> Result<(), Error> {
        match *step {}
    }
}
