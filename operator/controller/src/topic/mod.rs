//! KafkaTopics. There may be many thousands, so they do not get a pass each.
//!
//! This file feeds the watches into the catalog. Each cluster has one worker (`worker.rs`), which
//! takes its topics in batches: a few requests to the brokers for each batch (`brokers.rs`), and one
//! write for each resource whose status has changed (`report.rs`).

mod brokers;
mod catalog;
mod report;
mod worker;

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::sync::Arc;

use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt};
use klamm_api::{KafkaCluster, KafkaTopic};
use klamm_plan::cluster::Wishes;
use klamm_plan::topic::{self, Site};
use kube::runtime::reflector::ObjectRef;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Resource};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::sync::broadcast;
use tokio::task::JoinSet;

use self::catalog::{Catalog, Key, key_of};
use crate::Operator;
use crate::scope::Scope;

const KIND: &str = "KafkaTopic";
/// A page is decoded whole, with its `managedFields`.
const PAGE_SIZE: u32 = 250;

/// What the topics' controller shares with the clusters'.
pub struct Topics {
    catalog: Mutex<Catalog>,
    /// Clusters that should read their topics' wishes again.
    nudges: broadcast::Sender<Key>,
}

impl Topics {
    pub fn new() -> Self {
        Self { catalog: Mutex::default(), nudges: broadcast::Sender::new(1024) }
    }

    pub fn nudges(&self) -> impl Stream<Item = ObjectRef<KafkaCluster>> + use<> {
        // A cluster whose nudge is lost looks again by itself.
        let nudges = stream::unfold(self.nudges.subscribe(), |mut nudges| async move {
            match nudges.recv().await {
                Err(broadcast::error::RecvError::Closed) => None,
                nudge => Some((stream::iter(nudge.ok()), nudges)),
            }
        });
        nudges.flatten().map(|(namespace, name)| ObjectRef::new(&name).within(&namespace))
    }

    fn nudge(&self, cluster: &Key) {
        self.nudges.send(cluster.clone()).ok();
    }
}

impl Operator {
    /// What the cluster's KafkaTopics ask of their replicas. `None` while that is not known.
    pub fn wishes(&self, cluster: &KafkaCluster) -> Option<Wishes> {
        let site = Site::of(cluster, &self.environment)?;
        let catalog = self.topics.catalog.lock();
        let claims = catalog.groups.get(&key_of(cluster)).map(|group| &group.claims);
        catalog.is_loaded.then(|| claims.map(|it| topic::wishes(&site, it)).unwrap_or_default())
    }
}

/// Empties the catalog when a term as leader ends.
struct Term(Arc<Topics>);

impl Drop for Term {
    fn drop(&mut self) {
        *self.0.catalog.lock() = Catalog::default();
    }
}

enum Change<K> {
    Listed(K),
    Changed(K),
    Deleted(Key),
    /// Nothing else exists in the watch's scope.
    Complete(BTreeSet<Key>),
}

enum Heard {
    Cluster(Box<Change<KafkaCluster>>),
    Topic(Box<Change<KafkaTopic>>),
}

pub async fn run(operator: Operator, scopes: Vec<Scope>) {
    let term = Term(operator.topics.clone());
    let topics = term.0.clone();
    let _census = operator.metrics.count_with(move |tally| {
        for resource in topics.catalog.lock().resources.values() {
            let progress = resource.status.as_ref().map(|status| &status.progress);
            tally.add(KIND, resource.metadata.generation, progress);
        }
    });
    let watches = scopes.iter().flat_map(|scope| {
        let clusters = changes(scope.api(&operator.kubernetes)).map(Box::new).map(Heard::Cluster);
        let topics = changes(scope.api(&operator.kubernetes)).map(Box::new).map(Heard::Topic);
        [clusters.boxed(), topics.boxed()].map(|watch| (scope, watch))
    });
    let watches = watches.enumerate().map(|(index, (scope, watch))| {
        let scope = scope.clone();
        watch.map(move |heard| (index, scope.clone(), heard)).boxed()
    });
    let mut watches = stream::select_all(Vec::from_iter(watches));
    let mut loading = BTreeSet::from_iter(0..watches.len());
    let mut workers = JoinSet::new();

    loop {
        let (index, scope, heard) = tokio::select! {
            Some(next) = watches.next() => next,
            Some(ended) = workers.join_next() => match ended {
                Ok(()) => continue,
                Err(error) => return tracing::error!(%error, "a cluster's topics have no worker"),
            },
        };
        let mut catalog = term.0.catalog.lock();
        if record(&mut catalog, &operator, &scope, heard)
            && loading.remove(&index)
            && loading.is_empty()
        {
            catalog.is_loaded = true;
            catalog.sites.keys().for_each(|cluster| term.0.nudge(cluster));
        }
        if catalog.is_loaded {
            for cluster in catalog.new_groups.drain(..) {
                let is_watched = scopes.iter().any(|scope| scope.covers(&cluster.0));
                workers.spawn(worker::run(operator.clone(), cluster, is_watched));
            }
        }
    }
}

/// Returns whether the watch has listed everything.
fn record(catalog: &mut Catalog, operator: &Operator, scope: &Scope, heard: Heard) -> bool {
    let gone = |known: Vec<Key>, listed: BTreeSet<Key>| {
        known.into_iter().filter(move |key| scope.covers(&key.0) && !listed.contains(key))
    };
    match heard {
        Heard::Cluster(change) => match *change {
            Change::Listed(cluster) | Change::Changed(cluster) => {
                catalog.set_site(&key_of(&cluster), Site::of(&cluster, &operator.environment));
            }
            Change::Deleted(key) => catalog.set_site(&key, None),
            Change::Complete(listed) => {
                let known = catalog.sites.keys().cloned().collect();
                gone(known, listed).for_each(|key| catalog.set_site(&key, None));
                return true;
            }
        },
        Heard::Topic(change) => match *change {
            Change::Listed(resource) => catalog.listed(resource),
            Change::Changed(resource) => catalog.changed(resource),
            Change::Deleted(key) => catalog.remove(&key),
            Change::Complete(listed) => {
                let known = catalog.resources.keys().cloned().collect();
                gone(known, listed).for_each(|key| catalog.remove(&key));
                return true;
            }
        },
    }
    false
}

fn changes<K>(api: Api<K>) -> BoxStream<'static, Change<K>>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + 'static,
{
    let mut listed = BTreeSet::new();
    let events = watcher(api, watcher::Config::default().page_size(PAGE_SIZE)).default_backoff();
    let changes = events.filter_map(move |event| {
        std::future::ready(match event {
            Ok(watcher::Event::Init) => {
                listed.clear();
                None
            }
            Ok(watcher::Event::InitApply(object)) => {
                listed.insert(key_of(&object));
                Some(Change::Listed(object))
            }
            Ok(watcher::Event::InitDone) => Some(Change::Complete(std::mem::take(&mut listed))),
            Ok(watcher::Event::Apply(object)) => Some(Change::Changed(object)),
            Ok(watcher::Event::Delete(object)) => Some(Change::Deleted(key_of(&object))),
            // A namespace that was deleted, with our Role, must not hold up the others.
            Err(watcher::Error::InitialListFailed(kube::Error::Api(refusal)))
                if refusal.is_forbidden() =>
            {
                Some(Change::Complete(BTreeSet::new()))
            }
            Err(error) => {
                tracing::warn!(kind = %K::kind(&()), %error, "the watch has failed, and starts again");
                None
            }
        })
    });
    changes.boxed()
}
