//! The plan for a KafkaCluster. `desired.rs` has its objects, and `roll.rs` its restarts.

mod checks;
mod children;
mod claims;
mod desired;
mod guard;
mod health;
mod identity;
mod layout;
mod observed;
mod pods;
mod properties;
mod roll;
mod step;
#[cfg(test)]
mod tests;
mod volumes;
mod wishes;

use k8s_openapi::jiff::Timestamp;
use klamm_api::{KafkaClusterStatus, ListenerStatus};

use self::children::Child;
use self::desired::{Desired, Workload};
use self::identity::Identity;
pub use self::layout::{CLUSTER_LABEL, Environment, Layout, MANAGED_BY};
pub use self::observed::Observed;
use self::roll::Roll;
pub use self::step::{Action, Kind, Step};
pub use self::wishes::{Replicas, Wish, Wishes};
use crate::settings::BrokerSettings;
use crate::{Plan, State, Verdict};

type Chains = Vec<Vec<Step>>;

/// At most one pod is stopped in a pass.
pub fn plan(layout: Layout, observed: &Observed, now: Timestamp) -> Plan<Step, KafkaClusterStatus> {
    let mut status = layout.cluster.status.clone().unwrap_or_default();
    status.ready_brokers = Some(layout.ready_addresses(&observed.pods).len() as i32);
    let mut chains = vec![];
    let verdict = checks::is_in_charge(layout, observed).and_then(|()| {
        chains.extend(volumes::keep_claims(layout, observed));
        let verdict = decide(layout, observed, now, &mut chains, &mut status);
        // Data is at stake, so this is reported before anything else that is wrong.
        claims::none_is_deleted(layout, observed)?;
        verdict
    });
    Plan { chains, status, verdict: verdict.unwrap_or_else(|blocker| blocker) }
}

/// Goes as far as it safely can. An error is what stopped it, and the steps until then stand.
fn decide(
    layout: Layout,
    observed: &Observed,
    now: Timestamp,
    chains: &mut Chains,
    status: &mut KafkaClusterStatus,
) -> Result<Verdict, Verdict> {
    let strays = volumes::strays(layout, observed);
    let identity = Identity::find(layout, observed, &strays)?;
    status.cluster_id.clone_from(&identity.cluster_id);
    chains.extend(volumes::protect(layout, observed, &identity));

    checks::spec_fits(layout, observed, &identity, &strays)?;
    status.voters.clone_from(&identity.voters);
    let desired = Desired { layout, identity: &identity };
    let record = desired.identity_map();
    // Services come before pods, whose first look-up would otherwise be cached as a failure.
    let mut surroundings = desired.services();
    surroundings.push(desired.budget());

    let settings = settings(layout, observed).inspect_err(|_| {
        // A running cluster stays as it is, but keeps what its pods need in order to run.
        if observed.children.keys().any(|(kind, _)| *kind == Kind::StatefulSet) {
            surroundings.retain(|one| observed.child(one.kind, &one.name).is_none());
            chains.extend(separately(surroundings.iter().chain([&record]), observed));
        }
    })?;
    chains.extend(separately(&surroundings, observed));
    status.image = Some(desired.image().to_owned());
    status.listeners = listeners(layout);

    // One chain: a StatefulSet that came before its old volumes would start on empty ones.
    let workloads: Vec<_> = layout.pools().map(|pool| desired.workload(pool, &settings)).collect();
    let mut launch: Vec<_> = record.step(observed).into_iter().collect();
    launch.extend(strays.iter().flat_map(|stray| volumes::rebind(layout, &identity, stray)));
    for Workload { config, stateful_set, .. } in &workloads {
        launch.extend([config, stateful_set].into_iter().filter_map(|one| one.step(observed)));
    }
    // A pod deleted before its StatefulSet has caught up would return with the old template.
    if !record.is_applied(observed) || !workloads.iter().all(|one| has_caught_up(one, observed)) {
        chains.push(launch);
        return Err(Verdict::reconciling("Applying", "applying the spec"));
    }

    let revisions: Vec<_> = (layout.pools().zip(&workloads))
        .flat_map(|(pool, workload)| pool.ids().map(|id| (id, workload.revision.clone())))
        .collect();
    let health = health::judge(layout, observed, now);
    let verdict = match roll::next(layout, observed, &revisions) {
        Roll::Restart(step, verdict) => {
            launch.push(step);
            verdict
        }
        Roll::Wait(verdict) if health.state == State::Ready => verdict,
        Roll::Wait(_) => health,
        Roll::Done => {
            if health.state == State::Ready {
                chains.extend(old_configs(observed, &record, &workloads));
            }
            health
        }
    };
    chains.push(launch);
    Ok(verdict)
}

fn settings(layout: Layout, observed: &Observed) -> Result<BrokerSettings, Verdict> {
    let Some(reference) = &layout.cluster.spec.config_ref else {
        return Ok(BrokerSettings::default());
    };
    let name = &reference.name;
    let config = observed.config.as_ref().ok_or_else(|| {
        let message = format!("waiting for KafkaBrokerConfig {name}; until then nothing changes");
        Verdict::reconciling("ConfigMissing", message)
    })?;
    BrokerSettings::read(&config.spec).map_err(|refusal| {
        let message = format!("KafkaBrokerConfig {name} is not applied: {refusal}");
        Verdict { message, ..refusal.into() }
    })
}

fn separately<'a>(children: impl IntoIterator<Item = &'a Child>, observed: &Observed) -> Chains {
    children.into_iter().filter_map(|child| Some(vec![child.step(observed)?])).collect()
}

fn has_caught_up(Workload { config, stateful_set, .. }: &Workload, observed: &Observed) -> bool {
    let is_seen = observed.child(Kind::StatefulSet, &stateful_set.name).is_some_and(|set| {
        set.data["status"]["observedGeneration"].as_i64() >= set.metadata.generation
    });
    is_seen && config.is_applied(observed) && stateful_set.is_applied(observed)
}

fn old_configs(observed: &Observed, record: &Child, workloads: &[Workload]) -> Chains {
    let in_use = |name: &String| {
        *name == record.name || workloads.iter().any(|one| one.config.name == *name)
    };
    let old = observed.children.iter().filter(|((kind, name), map)| {
        *kind == Kind::ConfigMap && !in_use(name) && children::was_applied(&map.metadata)
    });
    old.map(|(_, map)| vec![Step::delete(Kind::ConfigMap, &map.metadata)]).collect()
}

fn listeners(layout: Layout) -> Vec<ListenerStatus> {
    let host = layout.host(&layout.bootstrap());
    let status = layout.cluster.spec.listeners.iter().map(|listener| ListenerStatus {
        name: listener.name.clone(),
        bootstrap_servers: format!("{host}:{}", listener.port),
    });
    status.collect()
}
