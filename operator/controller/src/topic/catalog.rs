//! The KafkaTopics and their clusters as last heard of, grouped by cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use klamm_api::KafkaTopic;
use klamm_plan::topic::{Claims, Site};
use kube::ResourceExt;
use kube::api::ObjectMeta;
use tokio::sync::Notify;

/// A namespace and a name.
pub type Key = (String, String);

pub fn key_of(object: &impl ResourceExt) -> Key {
    (object.namespace().unwrap_or_default(), object.name_any())
}

#[derive(Default)]
pub struct Catalog {
    /// Until every watch has listed, what is absent here may well exist.
    pub is_loaded: bool,
    pub sites: BTreeMap<Key, Arc<Site>>,
    pub resources: BTreeMap<Key, Arc<KafkaTopic>>,
    /// By cluster, whether or not it exists.
    pub groups: BTreeMap<Key, Group>,
    /// The groups that have no worker yet.
    pub new_groups: Vec<Key>,
}

#[derive(Default)]
pub struct Group {
    pub claims: Claims,
    /// The topics to look at next.
    pub due: BTreeSet<String>,
    pub wake: Arc<Notify>,
}

impl Group {
    pub fn look_at(&mut self, topic: &str) {
        self.due.insert(topic.to_owned());
        self.wake.notify_one();
    }

    pub fn look_at_all(&mut self) {
        self.due.extend(self.claims.keys().cloned());
        self.wake.notify_one();
    }
}

impl Catalog {
    pub fn set_site(&mut self, cluster: &Key, site: Option<Site>) {
        if self.sites.get(cluster).map(Arc::as_ref) == site.as_ref() {
            return;
        }
        match site {
            Some(site) => self.sites.insert(cluster.clone(), site.into()),
            None => self.sites.remove(cluster),
        };
        if let Some(group) = self.groups.get_mut(cluster) {
            group.look_at_all();
        }
    }

    /// From a list. It is believed even if it is older, since etcd may have been restored.
    pub fn listed(&mut self, resource: KafkaTopic) {
        let resource = lean(resource);
        if self.resources.get(&key_of(&resource)).is_none_or(|old| **old != resource) {
            self.remove(&key_of(&resource));
            let topic = resource.topic_name().to_owned();
            self.insert(resource).look_at(&topic);
        }
    }

    /// From a watch, which also echoes our own writes, and late.
    pub fn changed(&mut self, resource: KafkaTopic) {
        if self.resources.get(&key_of(&resource)).is_none_or(|old| is_older(old, &resource)) {
            self.listed(resource);
        }
    }

    /// The reply to a write, so that the next plan builds on it whatever the watch's delay.
    pub fn written(&mut self, resource: KafkaTopic) {
        let Some(old) = self.resources.get(&key_of(&resource)) else { return };
        let is_our_change_alone = old.metadata.uid == resource.metadata.uid
            && old.metadata.generation == resource.metadata.generation
            && old.metadata.deletion_timestamp == resource.metadata.deletion_timestamp;
        if is_our_change_alone && is_older(old, &resource) {
            self.insert(lean(resource));
        } else {
            self.changed(resource);
        }
    }

    pub fn remove(&mut self, key: &Key) {
        let Some(old) = self.resources.remove(key) else { return };
        let group = self.group_of(&old);
        if let Some(claims) = group.claims.get_mut(old.topic_name()) {
            claims.retain(|claim| !Arc::ptr_eq(claim, &old));
            if claims.is_empty() {
                group.claims.remove(old.topic_name());
            }
        }
        // A rival may take over.
        group.look_at(old.topic_name());
    }

    /// A resource that it replaces must name the same cluster and topic.
    fn insert(&mut self, resource: KafkaTopic) -> &mut Group {
        let resource = Arc::new(resource);
        let old = self.resources.insert(key_of(&*resource), resource.clone());
        let group = self.group_of(&resource);
        let claims = group.claims.entry(resource.topic_name().into()).or_default();
        claims.retain(|claim| old.as_ref().is_none_or(|old| !Arc::ptr_eq(claim, old)));
        claims.push(resource);
        group
    }

    fn group_of(&mut self, resource: &KafkaTopic) -> &mut Group {
        let cluster = (resource.cluster_namespace().into(), resource.spec.cluster_ref.name.clone());
        self.groups.entry(cluster).or_insert_with_key(|cluster| {
            self.new_groups.push(cluster.clone());
            Group::default()
        })
    }
}

/// Versions that are not numbers cannot be compared, and then the later arrival wins.
fn is_older(old: &KafkaTopic, new: &KafkaTopic) -> bool {
    let version = |one: &KafkaTopic| one.metadata.resource_version.as_ref()?.parse::<u128>().ok();
    version(old).zip(version(new)).is_none_or(|(old, new)| old < new)
}

/// Annotations and `managedFields` are several times the size of all that plans read.
fn lean(mut resource: KafkaTopic) -> KafkaTopic {
    resource.metadata = ObjectMeta {
        annotations: None,
        labels: None,
        managed_fields: None,
        owner_references: None,
        ..resource.metadata
    };
    if let Some(status) = &mut resource.status {
        status.progress.conditions.shrink_to_fit();
    }
    resource
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn resource(version: u32, generation: u32, cluster: &str) -> KafkaTopic {
        let metadata = json!({
            "namespace": "a", "name": "orders", "annotations": {"bulky": "yes"},
            "resourceVersion": version.to_string(), "generation": generation,
        });
        let resource = json!({"metadata": metadata, "spec": {"clusterRef": {"name": cluster}}});
        serde_json::from_value(resource).unwrap()
    }

    /// The version held for the cluster, and whether a look was due, which is now taken.
    fn look(catalog: &mut Catalog, cluster: &str) -> (Option<String>, bool) {
        let group = catalog.groups.get_mut(&("a".into(), cluster.into())).unwrap();
        let claims = group.claims.values().flatten();
        assert!(
            claims.clone().count() <= 1 && claims.clone().all(|it| it.annotations().is_empty())
        );
        (claims.filter_map(|it| it.resource_version()).next(), group.due.remove("orders"))
    }

    #[test]
    fn our_own_write_causes_no_pass_and_outlasts_a_late_watch() {
        let mut catalog = Catalog::default();
        catalog.changed(resource(8, 1, "demo"));
        assert_eq!(look(&mut catalog, "demo"), (Some("8".into()), true));
        catalog.written(resource(10, 1, "demo"));
        catalog.changed(resource(9, 1, "demo"));
        catalog.changed(resource(10, 1, "demo"));
        assert_eq!(look(&mut catalog, "demo"), (Some("10".into()), false));

        catalog.written(resource(12, 2, "demo"));
        assert_eq!(look(&mut catalog, "demo"), (Some("12".into()), true), "the spec changed too");
        catalog.listed(resource(3, 1, "demo"));
        assert_eq!(look(&mut catalog, "demo"), (Some("3".into()), true));
    }

    #[test]
    fn a_resource_is_in_one_group_and_a_late_reply_does_not_revive_it() {
        let mut catalog = Catalog::default();
        catalog.changed(resource(1, 1, "typo"));
        catalog.changed(resource(2, 2, "demo"));
        assert_eq!(look(&mut catalog, "typo"), (None, true));
        assert_eq!(look(&mut catalog, "demo"), (Some("2".into()), true));

        catalog.remove(&("a".into(), "orders".into()));
        catalog.written(resource(3, 2, "demo"));
        assert_eq!(look(&mut catalog, "demo"), (None, true));
    }
}
